"""Conjugate gradients, the default solver of a Gaussian field."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.threads import parallel_map
from gridcrf._models.gaussian import GaussianCRF
from gridcrf.solvers._gaussian.krylov import Krylov
from gridcrf.solvers._gaussian.minimum import checked_system
from gridcrf.solvers._gaussian.multigrid import Cycle, Hierarchy, needs_multigrid
from gridcrf.solvers._gaussian.system import TOLERANCE, System
from gridcrf.solvers._protocol import Estimate

_WORTH_A_THREAD = 1 << 14  # pixels


@dataclass
class _State:
    system: System
    channels: list[Krylov]


@dataclass(frozen=True, kw_only=True)
class ConjugateGradients:
    """The minimum of a `GaussianCRF`, which is also its mean (Hestenes and Stiefel 1952).

    The energy never rises. `tol` is the length of the energy's gradient, as a share of its length
    at the field's `mean`, with each pixel's entry divided by the root of its diagonal entry.

    Parameters
    ----------
    multigrid : bool, optional
        Whether to precondition by algebraic multigrid, and not by the diagonal alone. By default,
        only if wide holes or weak precisions would make the diagonal slow.
    """

    multigrid: bool | None = None

    max_iter: ClassVar[int] = 10_000
    tol: ClassVar[float] = TOLERANCE

    def start(self, crf: GaussianCRF, init: NDArray[Any] | None, seed: int) -> _State:
        system, hierarchy = checked_system(crf), None
        if needs_multigrid(system) if self.multigrid is None else self.multigrid:
            # A region that hangs on very weak edges would move with float32's rounding errors.
            if system.scale.dtype != np.float64:
                system = System(crf, np.float64)
            hierarchy = Hierarchy(system)
        channels = [Krylov(system, Cycle(hierarchy) if hierarchy else None) for _ in system.rhs]
        if init is not None:
            for run, correction in zip(channels, system.correction(init), strict=True):
                run.x[:] = correction
                system.multiply(run.x, run.residual)
        for run, rhs in zip(channels, system.rhs, strict=True):
            np.subtract(rhs, run.residual, out=run.residual)
            run.restart()
        return _State(system, channels)

    def step(self, state: _State) -> float:
        system, count = state.system, len(state.channels)
        unsettled = [run for run in state.channels if system.relative(count * run.size)]
        if system.rows.length < _WORTH_A_THREAD:
            for run in unsettled:
                run.step()
        else:
            parallel_map(Krylov.step, unsettled)
        return system.relative(sum(run.size for run in state.channels))

    def result(self, state: _State) -> Estimate:
        values = state.system.values(np.stack([run.x for run in state.channels]))
        return Estimate(values, mean=values)
