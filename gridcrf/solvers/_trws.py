"""Sequential tree-reweighted message passing: a labelling, and a bound on how far it is off."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import require_memory
from gridcrf._engine.simd import LANES
from gridcrf._engine.stencil import Stencil
from gridcrf._models.grid import GridCRF, edge_weights
from gridcrf._models.pairwise import DistanceTerm
from gridcrf.solvers._diagonals import Diagonals
from gridcrf.solvers._max_product import MaxProduct
from gridcrf.solvers._one_row import OneRow
from gridcrf.solvers._protocol import Estimate
from gridcrf.solvers._sweep.terms import largest_edge_cost, pack_edges, table_values
from gridcrf.solvers._trws_sweep import (
    FORBIDDING,
    Model,
    Pass,
    advance,
    make_routes,
    make_scratch,
    recent_places,
)

# Messages grow as large as an edge's cost, and are subtracted from one another.
_SMALLEST_EDGE_IN_FLOAT32, _LARGEST_EDGE_IN_FLOAT32 = 1e-20, 1e6
_ROUNDINGS_PER_TERM = 4


class _Run:
    """The messages, the best labelling so far, and the best bound."""

    def __init__(self, crf: GridCRF, init: NDArray[np.int32] | None) -> None:
        edge, self._unit = largest_edge_cost(crf), 1.0
        if edge > _LARGEST_EDGE_IN_FLOAT32:
            crf, self._unit = _in_a_fitting_unit(crf)
        is_moderate = edge == 0 or _SMALLEST_EDGE_IN_FLOAT32 <= edge <= _LARGEST_EDGE_IN_FLOAT32
        layout, dtype = Diagonals(crf._stencil), np.dtype("f4" if is_moderate else "f8")
        directions, count = len(crf.offsets), crf.n_labels
        routes, channels = make_routes(layout)
        workers = layout.count_workers(count * LANES)
        per_pixel = (1 + directions + channels / 8) * count + 4 * directions
        recent = workers * recent_places(layout) * directions * (count + 1) * LANES
        size = layout.size * per_pixel + recent + table_values(crf, 4 * layout.size)
        require_memory(size * dtype.itemsize, f"solving {crf!r}")

        def pack_both_ends(by_edge: NDArray[Any], scale: float) -> NDArray[Any]:
            ends = _at_both_ends(crf._stencil, layout.is_reversed, by_edge)
            return np.concatenate([layout.pack(end, dtype, scale) for end in ends])

        unary, removed = layout.pack_costs(crf.unary, dtype)
        edges = pack_edges(crf, dtype, pack_both_ends)
        self._crf, self._layout, self._removed = crf, layout, removed + edges.removed
        # The bound leaves out dropped labels, and a labelling with one costs at least this.
        self._highest_bound = FORBIDDING + edges.lowest * (1 + 1e-12)
        self._model = Model(unary, edges.weights, edges.term, layout.slope, routes)

        held, labels = layout.zeros((directions, count), dtype), layout.zeros((), dtype)
        seams = (layout.strips + 1, layout.places + 1, max(channels, 1), count + 1)
        sums = np.zeros((layout.strips, 2))
        self._passes = [
            Pass(is_backward, not is_backward, held, np.zeros(seams, dtype), labels, sums)
            for is_backward in (True, False)
        ]
        self._scratch = [make_scratch(layout, count, dtype) for _ in range(workers)]

        self.labels = np.zeros(crf.shape, np.int32) if init is None else init
        self._energy = np.inf if init is None else crf.energy(init)
        self._bound = -np.inf

    @property
    def lower_bound(self) -> float:
        return self._bound * self._unit

    def iterate(self) -> float:
        """Pass backwards and forwards, and return the relative gap."""
        for run in self._passes:
            self._sweep(run)
        # Which direction chooses the better labels depends on the model, so they take turns.
        self._passes = [run._replace(chooses_labels=not run.chooses_labels) for run in self._passes]
        labels = self._layout.unpack(run.labels, np.int32)
        energy = self._crf.energy(labels)
        if energy <= self._energy:
            self.labels, self._energy = labels, energy

        bound, size = map(float, run.sums.sum(axis=0))
        floats = np.finfo(run.held.dtype)
        rounding = _ROUNDINGS_PER_TERM * float(floats.eps) * size
        rounding += float(floats.tiny) * self._model.weights.size  # what may have underflowed
        bound = min(bound - rounding, self._highest_bound) + self._removed
        last_digits = 1e-14 * abs(bound)
        self._bound = max(self._bound, min(bound - last_digits, self._energy))

        gap = self._energy - self._bound
        if gap <= 2 * (rounding + last_digits):
            return 0.0
        return min(1.0, gap / max(abs(self._energy - self._removed), gap))

    def _sweep(self, run: Pass) -> None:
        def advance_strip(worker: int, turn: int, progress: NDArray[np.int64]) -> bool:
            return advance(self._model, run, self._scratch[worker], turn, progress)

        run.sums[:] = 0
        self._layout.sweep(advance_strip, len(self._scratch))


def _in_a_fitting_unit(crf: GridCRF) -> tuple[GridCRF, float]:
    """A huge cost counts as a ban, but only beside small ones. Here is the unit of the smallest."""

    def finest(costs: NDArray[Any], axes: int | tuple[int, ...]) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = costs - costs.min(axis=axes, keepdims=True)
        return float(gaps.min(initial=np.inf, where=gaps > 0))

    term, weights = crf.pairwise, edge_weights(crf)
    tables = term._profile(crf.n_labels)[None] if isinstance(term, DistanceTerm) else term
    lightest = float(abs(weights).min(initial=np.inf, where=weights != 0))
    smallest = min(finest(crf.unary, -1), lightest * finest(tables, (-2, -1)))
    if not _LARGEST_EDGE_IN_FLOAT32 < smallest < np.inf:
        return crf, 1.0
    unit = np.exp2(math.floor(math.log2(smallest)) - 1.0)  # A power of two loses no digit.
    return replace(crf, unary=crf.unary / unit, weights=weights / unit), float(unit)


def _at_both_ends(
    stencil: Stencil, is_reversed: NDArray[np.bool_], by_edge: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A (*shape, D, ...) array with each entry at its edge's earlier end, and then at its later."""
    earlier, later = np.zeros_like(by_edge), np.zeros_like(by_edge)
    for d in range(len(stencil)):
        (near, far), at = stencil.ends(d), (slice(None),) * len(stencil.shape) + (d,)
        first, second = (far, near) if is_reversed[d] else (near, far)
        earlier[first][at] = later[second][at] = by_edge[near][at]
    return earlier, later


@dataclass(frozen=True)
class TRWS:
    """Sequential tree-reweighted message passing (Kolmogorov 2006), for a minimum of any model.

    An iteration passes over the pixels against reading order and then along it. The result is the
    best labelling seen, `init` included, and a `lower_bound` that never falls. `tol` is the gap
    between the two, as a share of the energy that is left once each pixel's and each table's least
    cost is taken away. A run that has converged is therefore proved to be that close to the
    minimum.

    Messages are float32, or float64 if the dearest edge costs more than 1e6 or less than 1e-20.
    The bound is lowered by an allowance for their rounding, and a gap within twice that allowance
    counts as closed.
    """

    max_iter: ClassVar[int] = 200
    tol: ClassVar[float] = 1e-6

    def start(self, crf: GridCRF, init: NDArray[np.int32] | None, seed: int) -> _Run | OneRow:
        # A chain is a single tree, on which TRW-S is the Viterbi algorithm.
        return OneRow(crf) if crf._stencil.is_chain else _Run(crf, init)

    def step(self, state: _Run | OneRow) -> float:
        return MaxProduct().step(state) if isinstance(state, OneRow) else state.iterate()

    def result(self, state: _Run | OneRow) -> Estimate:
        if isinstance(state, OneRow):
            return MaxProduct().result(state)
        return Estimate(state.labels.copy(), lower_bound=state.lower_bound)
