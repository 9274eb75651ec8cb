"""Sum-product belief propagation."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import checked_number, require_memory
from gridcrf._engine import chain
from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.simd import LANES, full_like, lane_max, lane_sum, maximum, vectors, where
from gridcrf._models.grid import GridCRF, edge_costs
from gridcrf.solvers._one_row import OneRow
from gridcrf.solvers._protocol import Estimate
from gridcrf.solvers._sweep.activity import NO_NEWS, USUAL_LEAD, Activity, before_first_sweep
from gridcrf.solvers._sweep.lattice import Lattice, Share, Sites
from gridcrf.solvers._sweep.messages import (
    OUTGOING,
    Messages,
    find_cavities,
    start_messages,
    update,
)
from gridcrf.solvers._sweep.semirings import LOG_SUM, PROBABILITIES, Semiring, dot, total
from gridcrf.solvers._sweep.terms import largest_edge_cost
from gridcrf.solvers._sweep.tiles import exponentiate

# How far below 1, in nats, the product of a pixel's messages may fall and still leave all the
# digits of a marginal that matters.
_SAFE_RANGE = {np.float32: 68.0, np.float64: 680.0}


@dataclass
class _State:
    crf: GridCRF
    lattice: Lattice
    messages: Messages
    activity: Activity


@dataclass(frozen=True, kw_only=True)
class SumProduct:
    """Loopy belief propagation for marginals (Pearl 1988; Yedidia, Freeman and Weiss 2005).

    `log_z` is Bethe's estimate, and `labels` are the most probable ones. On a chain this is the
    forward-backward algorithm, exact after one iteration. `tol` is the largest change of a message.

    Parameters
    ----------
    damping : float
        The share of the old message that an update keeps. It calms a run that oscillates.
    edge_marginals : bool
        Also give the joint marginals of each edge's two labels.
    """

    damping: float = 0.0
    edge_marginals: bool = False

    max_iter: ClassVar[int] = 100
    tol: ClassVar[float] = 1e-4

    def __post_init__(self) -> None:
        checked_number("damping", self.damping, low=0, high=0.999)

    def start(self, crf: GridCRF, init: NDArray[np.int32] | None, seed: int) -> _State | OneRow:
        if self.edge_marginals:
            size = 8 * len(crf.offsets) * crf.unary.size * crf.n_labels
            require_memory(2 * size, f"edge_marginals of {crf!r}")
        if crf._stencil.is_chain:
            return OneRow(crf)
        ring, dtype = _fastest_safe_arithmetic(crf)
        lattice = Lattice(crf, dtype, tiles_per_site=3 * len(crf.offsets) + 2)
        messages = start_messages(lattice, ring, self.damping, init)
        return _State(crf, lattice, messages, before_first_sweep(lattice))

    def step(self, state: _State | OneRow) -> float:
        if isinstance(state, OneRow):
            state.answer = state.answer or self._solve_chain(state)
            return 0.0
        change, _ = state.lattice.sweep(_sweep, state.messages, state.activity)
        return float(change.max())

    def result(self, state: _State | OneRow) -> Estimate:
        if isinstance(state, OneRow):
            return state.answer or self._solve_chain(state)
        lattice, messages = state.lattice, state.messages
        marginals = lattice.zeros(lattice.n_labels)
        facing_back = _cavities(state, parity=1)
        free_energy, _ = lattice.sweep(_beliefs, messages, facing_back, marginals)
        log_z = -float(free_energy.sum()) - lattice.removed
        return Estimate(
            lattice.unpack_labels(lattice.least_labels(marginals, sign=-1.0)),
            lattice.stripes.unpack(marginals, np.float32),
            _edge_marginals(state) if self.edge_marginals else None,
            log_z,
        )

    def _solve_chain(self, row: OneRow) -> Estimate:
        posterior = chain.forward_backward(*row.arrays(), self.edge_marginals)
        marginals = posterior.marginals[row.along].reshape(row.crf.unary.shape)
        pairs, count = None, row.crf.n_labels
        if self.edge_marginals:
            pairs = np.zeros((len(row.crf.offsets), *row.crf.shape, count, count))
            pairs[row.direction].reshape(-1, count, count)[row.along][:-1] = (
                posterior.edge_marginals
            )
        return Estimate(
            marginals.argmax(axis=-1).astype(np.int32), marginals, pairs, posterior.log_z
        )


def _fastest_safe_arithmetic(crf: GridCRF) -> tuple[Semiring, type]:
    for dtype, safe_range in _SAFE_RANGE.items():
        if 2 * len(crf.offsets) * largest_edge_cost(crf) < safe_range:
            return PROBABILITIES, dtype
    return LOG_SUM, np.float32


def _cavities(state: _State, parity: int) -> NDArray[Any]:
    """(rows, columns, D, K, 16): the cavities that look along (0) or against (1) each direction."""
    out = state.lattice.zeros(len(state.crf.offsets), state.crf.n_labels)
    flat = out.reshape(*out.shape[:2], -1, LANES)
    state.lattice.sweep(_store_cavities, state.messages, parity, flat)
    return out


def _edge_marginals(state: _State) -> NDArray[np.float32]:
    along, against = (
        state.lattice.stripes.unpack(_cavities(state, parity), np.float64) for parity in (0, 1)
    )
    if state.messages.ring.holds_probabilities():
        with np.errstate(divide="ignore"):
            along, against = -np.log(along), -np.log(against)
    weights, tables = edge_costs(state.crf)
    pairs = np.zeros(tables.shape, np.float32)
    for d in range(len(pairs)):
        here, there = state.crf._stencil.ends(d)
        weight = weights[d][here][..., None, None].astype(np.float64)
        with np.errstate(over="ignore"):
            cost = (weight * np.where(weight != 0, tables[d][here], 0)).clip(-1e300, 1e300)
        cost += along[here][..., d, :, None] + against[there][..., d, None, :]
        odds = np.exp(cost.min(axis=(-2, -1), keepdims=True) - cost)
        pairs[d][here] = odds / odds.sum(axis=(-2, -1), keepdims=True)
    return pairs


@lean_kernel
def _sweep(sites: Sites, share: Share, messages: Messages, activity: Activity) -> None:
    site = 0
    for y in share.rows:
        largest = full_like(sites.unary_at(y, 0)[0], 0.0)
        for x in sites.columns:
            news = NO_NEWS
            if not activity.is_settled(sites, y, x):
                site, lead = activity.visit(site, y, x)
                change, news = update(sites, share, messages, y, x, lead)
                largest = maximum(change, largest)
            activity.post(sites, y, x, news)
        share.by_row[0, y] = lane_max(largest)


@lean_kernel
def _store_cavities(
    sites: Sites, share: Share, messages: Messages, parity: int, out: NDArray[Any]
) -> None:
    """Each is divided by the sum of the site's belief."""
    ring, tiles = messages.ring, vectors(share.by_side)
    count = len(tiles[0])
    for y in share.rows:
        for x in sites.columns:
            find_cavities(sites, share, messages, y, x, USUAL_LEAD)
            scale = ring.inverse(dot(ring, tiles[0], messages.incoming(sites, y, x, 0)))
            for d in range(sites.n_sides() // 2):
                for k in range(count):
                    vectors(out)[y, x, d * count + k] = ring.times(tiles[2 * d + parity, k], scale)
            sites.refresh_ghosts(vectors(out), y, x)


@lean_kernel
def _beliefs(
    sites: Sites, share: Share, messages: Messages, facing_back: NDArray[Any], out: NDArray[Any]
) -> None:
    """Marginals, and Bethe's -log Z = -sum of log Z_p - sum over edges of log (Z_pq / Z_p Z_q)."""
    ring, tiles, outgoing = messages.ring, vectors(share.by_side), vectors(share.tiles)[OUTGOING]
    for y in share.rows:
        in_row = 0.0
        for x in sites.columns:
            find_cavities(sites, share, messages, y, x, USUAL_LEAD)
            first, belief = messages.incoming(sites, y, x, 0), vectors(out)[y, x]
            own = ring.to_cost(dot(ring, tiles[0], first))
            at_site = own
            for side in range(0, sites.n_sides(), 2):
                edge = sites.edge_at(y, x, side)
                sites.term.convolve(ring, edge, tiles[side], outgoing, vectors(share.spare))
                theirs = vectors(facing_back)[sites.neighbour(y, x, side)][side // 2]
                joint = ring.to_cost(dot(ring, outgoing, theirs))
                at_site += where(edge.weight != 0, joint - own, 0.0)
            in_row += lane_sum(at_site)

            for k in range(len(belief)):
                belief[k] = ring.times(tiles[0, k], first[k])
            mass = total(ring, belief) if ring.holds_probabilities() else exponentiate(belief, 1.0)
            for k in range(len(belief)):
                belief[k] /= mass
        share.by_row[0, y] = in_row
