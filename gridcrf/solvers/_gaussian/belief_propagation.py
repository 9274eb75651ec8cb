"""Gaussian belief propagation (Weiss and Freeman 2001).

A message is a Gaussian: a precision, and for each channel that precision times a mean. A Gaussian's
peak is at its mean, so sum-product and max-product send the same messages. If they converge the
means are exact. The variances are exact on a chain or a tree.

Each row is swept to the right and back, so a chain is solved in one iteration, as by Kalman's
filter and smoother. Rows that share no edge are swept at the same time.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.padded_rows import Indices
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._models.gaussian import GaussianCRF
from gridcrf.solvers._gaussian.minimum import checked_system
from gridcrf.solvers._gaussian.system import TOLERANCE, System
from gridcrf.solvers._protocol import Estimate, UnsupportedModelError

Doubles = NDArray[np.float64]

_DIVERGED = 1e8  # A change this many times the first one.


@dataclass
class _State:
    system: System
    # A pixel has 2 D sides: along each offset, and then against each.
    steps: Indices  # (2 D,)
    weights: Doubles  # (length, 2 D)
    own: Doubles  # (length, 1 + C): each pixel's own term, laid out like a message
    messages: Doubles  # (length, 2 D, 1 + C): what comes in on each side
    beliefs: Doubles  # (length, 1 + C): the variance, and each channel's mean
    first_change: float = 0.0


@dataclass(frozen=True)
class GaussianBeliefPropagation:
    """`tol` bounds the move of the means, measured as for ICM, and each variance's relative one."""

    damping: float
    gives_log_z: bool

    max_iter: ClassVar[int] = 1000
    tol: ClassVar[float] = TOLERANCE

    def start(self, crf: GaussianCRF, init: NDArray[Any] | None, seed: int) -> _State:
        system = checked_system(crf, np.float64)
        forward, sides = system.rows.steps, 2 * len(system.weights)
        system.require_vectors((sides + 2) * (len(system.rhs) + 2), np.float64)
        steps = np.concatenate([forward, -forward])
        weights = np.column_stack([*system.weights, *map(np.roll, system.weights, forward)])
        # The first messages are those of neighbours that are fixed at their starting values.
        x = system.correction(init).T
        messages = np.empty((*weights.shape, 1 + x.shape[1]))
        messages[..., 0] = weights
        for side, step in enumerate(steps):
            messages[:, side, 1:] = weights[:, side, None] * np.roll(x, -step, axis=0)
        own, beliefs = np.column_stack([system.precision, *system.rhs]), np.c_[system.scale, x]
        return _State(system, steps, weights, own, messages, np.ascontiguousarray(beliefs))

    def step(self, state: _State) -> float:
        rows, is_chain = state.system.rows, state.system.crf._stencil.is_chain
        is_rightward = np.tile(rows.is_along_rows, 2) & (state.steps > 0)
        graph, damping = (state.steps, state.weights, state.own), 0.0 if is_chain else self.damping

        def sweep(starts: Indices) -> Doubles:
            changes, total = np.zeros((len(starts), 2)), np.empty(state.own.shape[1])
            plan = starts, rows.width, is_rightward, float(damping)
            _sweep_rows(*plan, *graph, state.messages, state.beliefs, total, changes)
            return changes

        by_row = []
        for starts in rows.rows_by_colour:
            bands = row_bands(len(starts), rows.width * state.messages[0].size)
            by_row += parallel_map(sweep, [starts[a:b] for a, b in bands])
        moves, rescalings = np.concatenate(by_row).T
        change = state.system.relative(moves.sum()) + rescalings.max()
        state.first_change = state.first_change or change
        if not change < math.inf or change > _DIVERGED * state.first_change:
            raise UnsupportedModelError(
                "belief propagation diverges on this field, as it can where weights are negative: "
                'use "conjugate-gradients", "icm" or "mean-field", which always converge'
            )
        return 0.0 if is_chain else change

    def result(self, state: _State) -> Estimate:
        system, log_z = state.system, None
        # A row's beliefs were last taken before its neighbours answered.
        free = np.flatnonzero(system.is_free)
        totals = state.own[free] + state.messages[free].sum(axis=1)
        beliefs = system.zeros(totals.shape[1])
        beliefs[0, free], beliefs[1:, free] = 1 / totals[:, 0], totals[:, 1:].T / totals[:, 0]
        values, variance = system.values(beliefs[1:]), system.for_each_channel(beliefs[0])
        if self.gives_log_z:
            log_z = system.log_z(values, _bethe_log_determinant(state, beliefs[0]))
        return Estimate(values, log_z=log_z, mean=values, variance=variance)


def _bethe_log_determinant(state: _State, variance: Doubles) -> float:
    """That of independent pixels, corrected for each edge by the belief about its two pixels."""
    is_free, directions = state.system.is_free, len(state.steps) // 2
    with np.errstate(invalid="ignore", divide="ignore"):  # Unsettled beliefs may have no integral.
        total = -np.log(variance[is_free]).sum()
        for d, step in enumerate(state.steps[:directions]):
            i = np.flatnonzero(is_free & np.roll(is_free, -step) & (state.weights[:, d] != 0))
            j, weight = i + step, state.weights[i, d]
            near = 1 / variance[i] - state.messages[i, d, 0]
            far = 1 / variance[j] - state.messages[j, d + directions, 0]
            total += np.log((near * far + weight * (near + far)) * variance[i] * variance[j]).sum()
    return float(total)


@lean_kernel
def _sweep_rows(
    starts: Indices,
    width: int,
    is_rightward: NDArray[np.bool_],
    damping: float,
    steps: Indices,
    weights: Doubles,
    own: Doubles,
    messages: Doubles,
    beliefs: Doubles,
    total: Doubles,
    changes: Doubles,
) -> None:
    """Going right, a pixel sends to the right. Coming back, it sends on all its other sides."""
    sides = len(steps)
    for row, start in enumerate(starts):
        for visit in range(2 * width):
            is_going_right = visit < width
            at = start + (visit if is_going_right else 2 * width - 1 - visit)
            if own[at, 0] == math.inf:
                continue
            for k in range(len(total)):
                total[k] = own[at, k]
                for side in range(sides):
                    total[k] += messages[at, side, k]
            for side in range(sides):
                if is_rightward[side] == is_going_right and weights[at, side] != 0:
                    opposite = side - sides // 2  # A negative index counts from the end.
                    sent = messages[at + steps[side], opposite]
                    _send(total, messages[at, side], weights[at, side], damping, sent)
            if not is_going_right:
                _record(total, beliefs[at], changes[row])


@inline
def _send(total: Doubles, received: Doubles, weight: float, damping: float, sent: Doubles) -> None:
    """Pass on what a pixel has heard from all its other sides, weakened by the edge."""
    curvature = total[0] - received[0] + weight
    share = weight / curvature if curvature > 0 else math.nan
    for k in range(len(total)):
        sent[k] = damping * sent[k] + (1 - damping) * share * (total[k] - received[k])


@inline
def _record(total: Doubles, belief: Doubles, changes: Doubles) -> None:
    variance = 1 / total[0] if total[0] > 0 else math.nan
    for k in range(1, len(total)):
        changes[0] += total[0] * (total[k] * variance - belief[k]) ** 2
        belief[k] = total[k] * variance
    changes[1] = max(changes[1], abs(belief[0] * total[0] - 1))
    belief[0] = variance
