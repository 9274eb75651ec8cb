"""Conditional random fields as differentiable PyTorch layers, for training a network through them.

Tensors have PyTorch's layout: (N, channels, H, W) or (N, channels, Z, H, W).
"""

from importlib.util import find_spec as _find_spec

from gridcrf._checks import missing_extra as _missing_extra

if _find_spec("torch") is None:
    raise _missing_extra("torch", "gridcrf.torch")

from gridcrf.torch._gaussian import gaussian_mean
from gridcrf.torch._layer import CRF
from gridcrf.torch._loss import CRFLoss
from gridcrf.torch._mean_field import mean_field

__all__ = ["CRF", "CRFLoss", "gaussian_mean", "mean_field"]
