"""How the caller's choice of solver is run on each field of a tile."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import ArgumentError
from gridcrf._denoise.discrete import Candidates, diagonal_of
from gridcrf._denoise.filters import Plane
from gridcrf._denoise.network import Workspace
from gridcrf._models.gaussian import GaussianCRF
from gridcrf._models.grid import GridCRF
from gridcrf.solvers import ConjugateGradients, Gibbs, MeanField
from gridcrf.solvers._gaussian.chebyshev import Chebyshev
from gridcrf.solvers._protocol import Solver, UnsupportedModelError
from gridcrf.solvers._registry import SOLVERS
from gridcrf.solvers._solve import Solution, solve

_CANDIDATE_SWEEPS = 8


class Belief(NamedTuple):
    mean: Plane  # From a solver without marginals, the value of least energy.
    variance: Plane | None  # It may be left out unless `Inference.variance` asks for it.


@dataclass(frozen=True)
class Inference:
    """With no `solver`, a Gaussian field gets Chebyshev's iteration, and any other mean field."""

    solver: Solver[Any] | None = None
    seed: int = 0
    variance: bool = False  # Whether beliefs need one, if only a rough one.
    uncertainty: bool = False  # Whether the caller asked for it, so that it must be the solver's.
    tol: float = 0.015  # Of the first gradient. What is left is far below the noise that stays.
    max_iter: int = 1  # Of Chebyshev's steps. With one, all tiles take equally many.
    check: Callable[[int, int], object] | None = None  # It raises in order to cancel the work.
    workspace: Workspace | None = None  # It lasts for one image.

    def solve_gaussian(self, crf: GaussianCRF) -> Belief:
        solver, max_iter = (self.solver, None) if self.solver else (Chebyshev(), self.max_iter)
        is_linear = isinstance(solver, Chebyshev | ConjugateGradients)
        tol = self.tol if is_linear or self._is_sweeping else None
        try:
            found = solve(crf, solver, max_iter, tol, seed=self.seed, progress=self.check)
        except UnsupportedModelError:  # It only chooses among labels, as a graph cut does.
            candidates = Candidates.of(crf)
            labels = self.solve_grid(candidates.crf, candidates.middle, _CANDIDATE_SWEEPS).labels
            mean, variance = candidates.values(labels), None
        else:
            mean, variance = found.labels if found.mean is None else found.mean, found.variance
            if not is_linear:
                self._require(variance)
        if not (self.variance or self.uncertainty):
            return Belief(mean, None)
        return Belief(mean, 1 / diagonal_of(crf) if variance is None else variance)

    def solve_grid(self, crf: GridCRF, init: NDArray[Any] | None, sweeps: int) -> Solution:
        """Few sweeps keep each pixel's result local. Samplers and users' solvers set their own."""
        solver, max_iter = self.solver or MeanField(), sweeps if self._is_sweeping else None
        found = solve(crf, solver, max_iter, init=init, seed=self.seed, progress=self.check)
        self._require(found.marginals)
        return found

    @property
    def _is_sweeping(self) -> bool:
        is_ours = self.solver is None or type(self.solver) in SOLVERS.values()
        return is_ours and not isinstance(self.solver, Gibbs)

    def _require(self, marginals: NDArray[np.floating[Any]] | None) -> None:
        if self.uncertainty and marginals is None:
            raise ArgumentError(
                "uncertainty",
                "needs a solver with marginals (the default, mean-field, sum-product or gibbs), "
                f"got {type(self.solver).__name__.lower()}",
            )
