"""Conditional random fields as differentiable PyTorch layers, for training a network through them.

Tensors have PyTorch's layout: (N, channels, H, W) or (N, channels, Z, H, W).
"""

# ruff: noqa: E402
from gridcrf._extras import require_extra as _require_extra

_require_extra("torch", "gridcrf.torch")

from gridcrf.torch._gaussian import gaussian_mean
from gridcrf.torch._layer import CRF
from gridcrf.torch._loss import CRFLoss
from gridcrf.torch._mean_field import mean_field

__all__ = ["CRF", "CRFLoss", "gaussian_mean", "mean_field"]
