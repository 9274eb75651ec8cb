"""Real-valued pixels on a discrete lattice: a label picks one of a few candidate values."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane
from gridcrf._denoise.windows import label_moments, quadratic_costs
from gridcrf._models.grid import GridCRF
from gridcrf._models.pairwise import TruncatedQuadratic
from gridcrf.solvers import Gibbs, MeanField, SumProduct
from gridcrf.solvers._protocol import Solver
from gridcrf.solvers._registry import SOLVERS
from gridcrf.solvers._solve import Solution, solve


class Window(NamedTuple):
    """Label k stands for the value `middle + step * (k - size // 2)`."""

    middle: Plane
    step: Plane
    size: int


class Likelihood(NamedTuple):
    """What the damaged image says of each pixel.

    It is Gaussian, with no precision where a pixel is missing. Correlated noise has `couplings` on
    the edges to the right and down. Impulses have `outliers`: costs that are not Gaussian.
    """

    observed: Plane
    precision: Plane
    couplings: tuple[float, float] = (0.0, 0.0)
    outliers: Callable[[Plane, Plane], Plane] | None = None  # (values, their spacing) -> costs

    def costs(self, window: Window, square: Plane, linear: Plane) -> Plane:
        """(H, W, K) unary costs: `square * n**2 + linear * n` at n steps, plus the outliers'."""
        middle, step, size = window
        costs = quadratic_costs(square, linear, size)
        if self.outliers:
            for k in range(size):
                costs[..., k] += self.outliers(middle + step * (k - size // 2), step)
        return costs


class Belief(NamedTuple):
    mean: Plane  # From a solver without marginals, the value of least energy.
    variance: Plane


@dataclass(frozen=True)
class Inference:
    solver: Solver[Any]
    seed: int

    @functools.cached_property
    def has_marginals(self) -> bool:
        if isinstance(self.solver, MeanField | SumProduct):
            return True
        trial = GridCRF(np.zeros((2, 2, 3), np.float32), SQUARED_DISTANCE, np.ones((2, 2, 2), "f"))
        return solve(trial, self.solver, max_iter=1).marginals is not None

    def solve(self, crf: GridCRF, init: NDArray[Any] | None, sweeps: int) -> Solution:
        """Few sweeps keep each pixel's result local. Samplers and users' solvers set their own."""
        is_limited = type(self.solver) in SOLVERS.values() and not isinstance(self.solver, Gibbs)
        return solve(crf, self.solver, sweeps if is_limited else None, init=init, seed=self.seed)

    def believe(self, crf: GridCRF, window: Window, init: NDArray[Any], sweeps: int) -> Belief:
        solution = self.solve(crf, init, sweeps)
        if solution.marginals is None:
            mean, variance = solution.labels.astype(np.float32), np.zeros(crf.shape, np.float32)
        else:
            mean, variance = label_moments(np.ascontiguousarray(solution.marginals, np.float32))
        middle, step, size = window
        return Belief(middle + step * (mean - size // 2), step * step * variance)


SQUARED_DISTANCE = TruncatedQuadratic(1.0, np.inf)
