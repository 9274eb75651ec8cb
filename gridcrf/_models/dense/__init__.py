"""The fully connected CRF, and the high-dimensional Gaussian filter behind it.

Inside this package, pixels are numbered flat, and a pixel's K values lie side by side.
"""

from gridcrf._models.dense.kernel import Kernel
from gridcrf._models.dense.model import DenseCRF

__all__ = ["DenseCRF", "Kernel"]
