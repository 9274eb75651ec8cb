"""Naive mean field."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.elementary import log
from gridcrf._engine.jit import inline, lean_kernel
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
from gridcrf._models.costs import Costs, sum_by_rows
from gridcrf._models.grid import GridCRF
from gridcrf.solvers._protocol import Estimate
from gridcrf.solvers._sweep.lattice import Lattice, Share, Sites
from gridcrf.solvers._sweep.terms import largest_edge_cost
from gridcrf.solvers._sweep.tiles import copy, exponentiate, read_ahead

_COST, _BLEND, _ZEROS = range(3)  # tiles of a share; nothing writes to the last
# Beyond this, float32's rounding would make the bound loose, and a ceiling on costs untrue.
_LARGEST_EDGE_IN_FLOAT32 = 1e4
_NEGLIGIBLE = 1e-12


@dataclass
class _State:
    crf: GridCRF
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
            return _State(crf, lattice, lattice.stripes.pack(certain, np.float32))
        marginals = lattice.zeros(crf.n_labels)
        lattice.sweep(_ignore_edges, marginals)
        return _State(crf, lattice, marginals)

    def step(self, state: _State) -> float:
        change, _ = state.lattice.sweep(_sweep, state.marginals)
        return float(change.max())

    def result(self, state: _State) -> Estimate:
        lattice = state.lattice
        marginals = lattice.stripes.unpack(state.marginals, np.float32)
        # Near the fixed point, rounding would make the bound wobble in its last digits.
        state.bound = max(state.bound, _bound(state, marginals))
        labels = lattice.unpack_labels(lattice.least_labels(state.marginals, sign=-1.0))
        return Estimate(labels, marginals, log_z=state.bound)


def _bound(state: _State, marginals: NDArray[np.float32]) -> float:
    """Entropy less expected energy, lowered by as much as rounding may have raised it."""
    crf, lattice = state.crf, state.lattice
    pixels, count, edge = math.prod(crf.shape), crf.n_labels, largest_edge_cost(crf)
    if edge <= _LARGEST_EDGE_IN_FLOAT32:
        free_energy = float(lattice.sweep(_free_energy, state.marginals)[0].sum())
        terms = abs(free_energy) + pixels * (1 + 2 * math.log(count))
        size = (2 + count / 4) * terms + pixels * len(crf.offsets) * edge
        free_energy += float(np.finfo(np.float32).eps) * size + lattice.removed
    else:
        # Any marginals give a bound. A trace of probability on a huge cost would ruin it.
        kept = np.where(marginals > _NEGLIGIBLE, marginals, np.float64(0)).reshape(-1, count)
        kept /= kept.sum(axis=1, keepdims=True)
        free_energy = sum_by_rows(_exact_free_energy, crf._costs, count, kept)
    return -free_energy - 1e-12 * (abs(free_energy) + pixels)


@inline
def _expected_costs(
    sites: Sites, share: Share, marginals: Vectors, y: int, x: int, base: Vectors
) -> Vectors:
    """`base` plus the mean cost of each label with the neighbours."""
    tiles = vectors(share.tiles)
    before = tiles[_ZEROS]
    for first in range(0, sites.n_sides(), 4):
        theirs = sites.four_neighbours(marginals, y, x, first)
        sites.term.collect(sites.four_edges(y, x, first), theirs, before, tiles[_BLEND])
        before = tiles[_BLEND]
    sites.term.expect(tiles[_BLEND], base, tiles[_COST], vectors(share.spare))
    return tiles[_COST]


@inline
def _store_softmax(sites: Sites, cost: Vectors, marginals: Vectors, y: int, x: int) -> Vector:
    """Returns the largest change."""
    scale, mine = 1 / exponentiate(cost, 1.0), marginals[y, x]
    change = full_like(scale, 0.0)
    for k in range(len(cost)):
        probability = cost[k] * scale
        change = maximum(abs(probability - mine[k]), change)
        mine[k] = probability
    sites.refresh_ghosts(marginals, y, x)
    return change


@lean_kernel
def _ignore_edges(sites: Sites, share: Share, marginals: NDArray[Any]) -> None:
    cost = vectors(share.tiles)[_COST]
    for y in share.rows:
        for x in sites.columns:
            copy(sites.unary_at(y, x), cost)
            _store_softmax(sites, cost, vectors(marginals), y, x)


@lean_kernel
def _sweep(sites: Sites, share: Share, packed: NDArray[Any]) -> None:
    marginals = vectors(packed)
    for y in share.rows:
        change = full_like(marginals[y, 0, 0], 0.0)
        # A row of the first colour is on new ground. The sweep comes back for those between.
        is_new = sites.colours[y, sites.ghosts] == 0
        for x in sites.columns:
            read_ahead(sites.unary_at(y, x))
            if is_new:
                read_ahead(marginals[y, x])
                read_ahead(marginals[y + 1, x])
            if len(sites.upcoming):
                sites.read_planes_ahead(marginals[y, x])
                sites.read_planes_ahead(sites.unary_at(y, x))
                sites.read_planes_ahead(vectors(sites.weights)[y, x])
            cost = _expected_costs(sites, share, marginals, y, x, sites.unary_at(y, x))
            change = maximum(_store_softmax(sites, cost, marginals, y, x), change)
        share.by_row[0, y] = lane_max(change)


@lean_kernel
def _free_energy(sites: Sites, share: Share, packed: NDArray[Any]) -> None:
    marginals, zeros = vectors(packed), vectors(share.tiles)[_ZEROS]
    for y in share.rows:
        in_row = 0.0
        for x in sites.columns:
            edges = _expected_costs(sites, share, marginals, y, x, zeros)
            unary, at_site = sites.unary_at(y, x), zeros[0]
            for k in range(len(unary)):
                q = marginals[y, x, k]
                # Each edge is seen from both of its ends.
                at_site += where(q > 0, q * (unary[k] + 0.5 * edges[k] + log(q)), 0.0)
            in_row += lane_sum(at_site)
        share.by_row[0, y] = in_row


@lean_kernel
def _exact_free_energy(
    costs: Costs, start: int, stop: int, q: NDArray[np.float64], out: NDArray[np.float64]
) -> None:
    """The same from the model's own costs. With strong edges, most probabilities are 0."""
    width, count = costs.pixels.width, q.shape[1]
    for row in range(start, stop):
        total = 0.0
        for p in range(row * width, (row + 1) * width):
            for a in range(count):
                if q[p, a] > 0:
                    total += q[p, a] * (costs.unary[p, a] + math.log(q[p, a]))
        for d, step in enumerate(costs.pixels.steps):
            for p in range(*costs.pixels.joined(row, d, 1)):
                for a in range(count):
                    for b in range(count if q[p, a] > 0 else 0):
                        if q[p + step, b] > 0:
                            total += q[p, a] * q[p + step, b] * costs.pair(d, p, a, b)
        out[row] = total
