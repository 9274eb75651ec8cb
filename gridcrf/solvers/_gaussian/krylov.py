"""The iteration of flexible conjugate gradients (Notay 2000), for one right-hand side.

Each direction is made conjugate to the one before it explicitly. So the preconditioner may change
from step to step, as a multigrid cycle does that uses this iteration on its coarser levels.
"""

from collections.abc import Callable

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.padded_rows import Indices
from gridcrf._engine.simd import full_like, lane_sum, load, store
from gridcrf._models.gaussian import Floats
from gridcrf.solvers._gaussian.matrix import Matrix, NoMinimumError

# Given a residual and Jacobi's estimate of the error, it improves that estimate in place.
Preconditioner = Callable[[Floats, Floats], None]


class Krylov:
    """A run towards the solution of `A x = b`.

    Fill `x`, and `residual` with `b - A x`. Then call `restart`, and `step` as often as needed.
    `size` is the sum of `residual**2 / diagonal`.
    """

    def __init__(self, matrix: Matrix, improve: Preconditioner | None = None) -> None:
        self._matrix, self._improve = matrix, improve
        self.x, self.residual, self._error, self._direction, self._product = matrix.zeros(5)
        self.size = self._curvature = self._overlap = 0.0

    def restart(self) -> None:
        self._curvature = 0.0
        self._move(0.0)

    def step(self) -> None:
        matrix, direction = self._matrix, self._direction
        if self.size == 0:
            return
        if self._improve:
            self._improve(self.residual, self._error)
            if self._curvature:
                self._overlap = sum(matrix.run(_dot, self._error, self._product))
        carry = -self._overlap / self._curvature if self._curvature else 0.0
        slope = sum(matrix.run(_turn, self._error, carry, direction, self.residual))
        self._curvature = matrix.multiply(direction, self._product)
        if self._curvature < 0:
            raise NoMinimumError
        self._move(slope / self._curvature if self._curvature else 0.0)

    def _move(self, length: float) -> None:
        vectors = self._direction, self._product, self.x, self.residual, self._error
        sums = self._matrix.run(_advance, length, self._matrix.scale, *vectors)
        self.size, self._overlap = map(sum, zip(*sums, strict=True))


@lean_kernel
def _dot(runs: Indices, a: Floats, b: Floats) -> float:
    total = full_like(load(a, 0), 0.0)
    for at in runs:
        total += load(a, at) * load(b, at)
    return lane_sum(total)


@lean_kernel
def _turn(runs: Indices, error: Floats, carry: float, direction: Floats, residual: Floats) -> float:
    """Choose the next direction, and return the energy's downhill slope along it."""
    slope = full_like(load(error, 0), 0.0)
    for at in runs:
        new = load(error, at) + carry * load(direction, at)
        store(direction, at, new)
        slope += new * load(residual, at)
    return lane_sum(slope)


@lean_kernel
def _advance(
    runs: Indices,
    length: float,
    scale: Floats,
    direction: Floats,
    product: Floats,
    x: Floats,
    residual: Floats,
    error: Floats,
) -> tuple[float, float]:
    """Move along the direction, and estimate the error that is left by Jacobi's rule.

    Returns that estimate's dot products with the residual and with `product`.
    """
    size = overlap = full_like(load(x, 0), 0.0)
    for at in runs:
        store(x, at, load(x, at) + length * load(direction, at))
        left = load(residual, at) - length * load(product, at)
        estimate = left * load(scale, at)
        store(residual, at, left)
        store(error, at, estimate)
        size += estimate * left
        overlap += estimate * load(product, at)
    return lane_sum(size), lane_sum(overlap)
