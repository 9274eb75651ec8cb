"""What conjugate gradients and multigrid ask of a matrix."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from gridcrf._engine.padded_rows import Indices
from gridcrf._engine.simd import aligned_zeros
from gridcrf._engine.threads import parallel_map
from gridcrf._models.gaussian import Floats

_RUNS_IN_A_BLOCK = 1 << 13
# Jacobi's step length times the largest eigenvalue. Below 2, the step shrinks every error.
_SMOOTHING = 1.6


class NoMinimumError(ValueError):
    """The energy of a Gaussian field has no minimum, or more than one."""

    def __init__(self, reason: str = "the energy falls without end in some direction") -> None:
        super().__init__(reason)

    def __str__(self) -> str:
        return (
            f"the field has no single minimum: {self.args[0]}. Raise the precision, or the weights "
            "that are 0 or less"
        )


class Matrix(ABC):
    """A symmetric matrix `A`: a graph Laplacian plus a precision on the diagonal.

    Vectors are flat arrays. Kernels take them in runs of 16 entries, and visit only the runs that
    hold an unknown. Every other entry of a vector is 0.

    Attributes
    ----------
    scale : vector
        One over the diagonal of `A`, and 0 at an entry that is not an unknown.
    damping : float
        A length of Jacobi's step that is safe for this matrix.
    """

    def __init__(self, runs: Indices, scale: Floats, largest_eigenvalue: float) -> None:
        self.scale, self.damping = scale, min(1.0, _SMOOTHING / largest_eigenvalue)
        self._blocks = blocks_of(runs)

    @abstractmethod
    def multiply(self, x: Floats, out: Floats) -> float:
        """Put `A x` in `out`, and return its dot product with `x`."""

    def zeros(self, *leading: int) -> Floats:
        """One vector of zeros, or a stack of them."""
        return aligned_zeros((*leading, len(self.scale)), self.scale.dtype)

    def run(self, kernel: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Call `kernel(runs, *arguments)` on each block of runs, and return what the calls do."""
        return parallel_map(lambda runs: kernel(runs, *arguments), self._blocks)


def blocks_of(runs: Indices) -> list[Indices]:
    """Equal shares of work. They do not depend on the number of threads, so no sum does either."""
    count = math.ceil(len(runs) / _RUNS_IN_A_BLOCK)
    return np.array_split(runs, count + count % 2) if count > 1 else [runs]
