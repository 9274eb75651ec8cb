"""Jacobi's iteration with Chebyshev's acceleration (Golub and Varga 1961), for anchored fields.

Its step lengths are fixed beforehand. So unlike conjugate gradients it needs no sums over the
lattice: a pixel depends only on those within `degree` edges, and tiles of an image agree. It also
lets all the iterations run in one pass through memory, each a row behind the one before.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.padded_rows import Indices
from gridcrf._engine.simd import LANES, full_like, lane_sum, load, store, where
from gridcrf._models.gaussian import Floats, GaussianCRF
from gridcrf.solvers._gaussian.minimum import checked_system
from gridcrf.solvers._gaussian.system import TOLERANCE, System
from gridcrf.solvers._protocol import Estimate, UnsupportedModelError


@dataclass
class _State:
    system: System
    current: Floats  # (C, length)
    previous: Floats


@dataclass(frozen=True, kw_only=True)
class Chebyshev:
    """The minimum of a `GaussianCRF` with no negative weights. `tol` is as for conjugate gradients.

    Parameters
    ----------
    degree : int
        The iterations in one step.
    radius : float
        The factor by which one of Jacobi's iterations is expected to shrink the error. If that is
        too hopeful, more steps are needed.
    """

    degree: int = 10
    radius: float = 0.88

    max_iter: ClassVar[int] = 1000
    tol: ClassVar[float] = TOLERANCE

    def start(self, crf: GaussianCRF, init: NDArray[Any] | None, seed: int) -> _State:
        system = checked_system(crf)
        if not system.is_dominant:
            raise UnsupportedModelError("Chebyshev's iteration needs weights of 0 or more")
        return _State(system, system.correction(init), system.correction(None))

    def step(self, state: _State) -> float:
        system, lengths = state.system, [1.0, 2 / (2 - self.radius**2)]
        while len(lengths) < self.degree:
            lengths.append(1 / (1 - self.radius**2 * lengths[-1] / 4))
        terms = system.weights, system.rows.steps, system.scale, system.rows.margin
        size = sum(
            _iterate(*terms, np.array(lengths[: self.degree]), *vectors)
            for vectors in zip(system.rhs, state.current, state.previous, strict=True)
        )
        if self.degree % 2:
            state.current, state.previous = state.previous, state.current
        return system.relative(size)

    def result(self, state: _State) -> Estimate:
        values = state.system.values(state.current)
        return Estimate(values, mean=values)


@lean_kernel
def _iterate(
    weights: Floats,
    steps: Indices,
    scale: Floats,
    margin: int,
    lengths: NDArray[np.float64],
    rhs: Floats,
    current: Floats,
    previous: Floats,
) -> float:
    """Each iteration overwrites the one before last. Returns the residual that the last one saw."""
    end, zero = len(rhs) - margin, full_like(load(rhs, 0), 0.0)
    size, lag = zero, max(margin, LANES)  # No edge is longer than the margin.
    for front in range(margin, end + len(lengths) * lag, lag):
        x, older = current, previous
        for k in range(len(lengths)):
            for at in range(max(front - k * lag, margin), min(front - (k - 1) * lag, end), LANES):
                pull, inverse = load(rhs, at), load(scale, at)
                for d in range(len(steps)):
                    before = at - steps[d]
                    pull += load(weights, (d, at)) * load(x, at + steps[d])
                    pull += load(weights, (d, before)) * load(x, before)
                start = load(older, at) if k else zero
                store(older, at, start + lengths[k] * (inverse * pull - start))
                if k == len(lengths) - 1:
                    change = inverse * pull - load(x, at)
                    size += where(inverse > 0, change * change / inverse, 0.0)
            x, older = older, x
    return lane_sum(size)
