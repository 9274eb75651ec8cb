"""Naive mean field."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.elementary import log
from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.lattice import Lattice, Share, Sites
from gridcrf._engine.simd import (
    Vector,
    Vectors,
    full_like,
    lane_max,
    lane_sum,
    maximum,
    vectors,
    where,
)
from gridcrf._engine.stripes import refresh_ghost
from gridcrf._engine.tiles import copy, exponentiate
from gridcrf._model import GridCRF
from gridcrf.solvers._protocol import Estimate


@dataclass
class _State:
    lattice: Lattice
    marginals: NDArray[Any]
    bound: float = -np.inf


@dataclass(frozen=True)
class MeanField:
    """Fit independent pixels to the model: each takes the softmax of its expected costs.

    No update can lower the bound `log_z` = entropy - expected energy. `labels` are the most
    probable ones, and `tol` is the largest change of a probability in a sweep.
    """

    max_iter: ClassVar[int] = 100
    tol: ClassVar[float] = 1e-4

    def start(self, crf: GridCRF, init: NDArray[np.int32] | None, seed: int) -> _State:
        lattice = Lattice(crf, np.float32, tiles_per_site=2)
        if init is not None:
            certain = init[..., None] == np.arange(crf.n_labels)
            return _State(lattice, lattice.stripes.pack(certain, np.float32))
        marginals = lattice.zeros(crf.n_labels)
        lattice.sweep(_ignore_edges, marginals)
        return _State(lattice, marginals)

    def step(self, state: _State) -> float:
        change, _ = state.lattice.sweep(_sweep, state.marginals)
        return float(change.max())

    def result(self, state: _State) -> Estimate:
        lattice = state.lattice
        free_energy, _ = lattice.sweep(_free_energy, state.marginals)
        # Near the fixed point, rounding would make the bound wobble in its last digits.
        state.bound = max(state.bound, -float(free_energy.sum()) - lattice.removed)
        return Estimate(
            lattice.unpack_labels(lattice.least_labels(state.marginals, sign=-1.0)),
            lattice.stripes.unpack(state.marginals, np.float32),
            log_z=state.bound,
        )


@inline
def _expected_edge_costs(
    sites: Sites, share: Share, marginals: Vectors, y: int, x: int, stride: int
) -> Vectors:
    """The mean cost of each label over every side, or with stride 2, over the edges kept here."""
    blend, cost = vectors(share.tiles)[0], vectors(share.tiles)[1]
    for k in range(len(blend)):
        blend[k] = full_like(blend[k], 0.0)
    for side in range(0, sites.n_sides(), stride):
        theirs = marginals[sites.neighbour(y, x, side)]
        sites.term.collect(sites.edge_at(y, x, side), theirs, blend)
    sites.term.expect(blend, cost, vectors(share.spare))
    return cost


@inline
def _store_softmax(cost: Vectors, marginals: Vectors, y: int, x: int) -> Vector:
    """Returns the largest change."""
    scale, mine = 1 / exponentiate(cost, 1.0), marginals[y, x]
    change = full_like(scale, 0.0)
    for k in range(len(cost)):
        probability = cost[k] * scale
        change = maximum(abs(probability - mine[k]), change)
        mine[k] = probability
    refresh_ghost(marginals, y, x)
    return change


@lean_kernel
def _ignore_edges(sites: Sites, share: Share, marginals: NDArray[Any]) -> None:
    cost = vectors(share.tiles)[0]
    for y in share.rows:
        for x in sites.columns:
            copy(sites.unary_at(y, x), cost)
            _store_softmax(cost, vectors(marginals), y, x)


@lean_kernel
def _sweep(sites: Sites, share: Share, packed: NDArray[Any]) -> None:
    marginals = vectors(packed)
    for y in share.rows:
        change = full_like(marginals[y, 1, 0], 0.0)
        for x in sites.columns:
            cost, unary = (
                _expected_edge_costs(sites, share, marginals, y, x, 1),
                sites.unary_at(y, x),
            )
            for k in range(len(cost)):
                cost[k] += unary[k]
            change = maximum(_store_softmax(cost, marginals, y, x), change)
        share.by_row[0, y] = lane_max(change)


@lean_kernel
def _free_energy(sites: Sites, share: Share, packed: NDArray[Any]) -> None:
    marginals = vectors(packed)
    for y in share.rows:
        in_row = 0.0
        for x in sites.columns:
            cost, unary = (
                _expected_edge_costs(sites, share, marginals, y, x, 2),
                sites.unary_at(y, x),
            )
            at_site = full_like(cost[0], 0.0)
            for k in range(len(cost)):
                q = marginals[y, x, k]
                at_site += where(q > 0, q * (unary[k] + cost[k] + log(q)), 0.0)
            in_row += lane_sum(at_site)
        share.by_row[0, y] = in_row
