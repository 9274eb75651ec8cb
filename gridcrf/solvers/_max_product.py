"""Max-product belief propagation."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import checked_number
from gridcrf._engine import chain
from gridcrf._engine.colouring import earlier_sides
from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.simd import (
    Vector,
    Vectors,
    any_lane,
    full_like,
    lane_max,
    lane_sum,
    maximum,
    prefetch,
    vectors,
)
from gridcrf._models.costs import Costs, Labels
from gridcrf._models.grid import GridCRF
from gridcrf.solvers._one_row import OneRow
from gridcrf.solvers._protocol import Estimate
from gridcrf.solvers._sweep.activity import FOR_ALL_SIDES, NO_NEWS, Activity, before_first_sweep
from gridcrf.solvers._sweep.lattice import Lattice, Share, Sites
from gridcrf.solvers._sweep.messages import Messages, start_messages, update
from gridcrf.solvers._sweep.semirings import MIN_SUM
from gridcrf.solvers._sweep.tiles import argmin, take

_SETTLED = 1e-4


class _Decoded(NamedTuple):
    """The latest labelling, and each site's part of its energy."""

    labels: NDArray[Any]
    energies: NDArray[np.float64]
    earlier: NDArray[np.bool_]  # (colour, fours, 4): the sides whose neighbours choose first


@dataclass
class _State:
    crf: GridCRF
    lattice: Lattice
    messages: Messages
    activity: Activity
    latest: _Decoded
    best_labels: NDArray[Any]
    best_energy: float = np.inf  # less `lattice.removed`
    latest_is_best: bool = False  # The next sweep copies it, each row on the core that holds it.
    has_settled: bool = False

    def offer(self, labels: NDArray[np.int32]) -> None:
        energy = self.crf.energy(labels) - self.lattice.removed
        if energy < self.best_energy:
            self.best_labels, self.best_energy = self.lattice.pack_labels(labels), energy
            self.latest_is_best = False


@dataclass(frozen=True, kw_only=True)
class MaxProduct:
    """Loopy belief propagation for a minimum (Pearl 1988), which keeps the best labelling seen.

    On a chain this is the Viterbi algorithm, exact after one iteration. `tol` is the largest change
    of a message, in the units of the costs.

    Parameters
    ----------
    damping : float
        The share of the old message that an update keeps. It calms a run that oscillates.
    """

    damping: float = 0.0

    max_iter: ClassVar[int] = 100
    tol: ClassVar[float] = _SETTLED

    def __post_init__(self) -> None:
        checked_number("damping", self.damping, low=0, high=0.999)

    def start(self, crf: GridCRF, init: NDArray[np.int32] | None, seed: int) -> _State | OneRow:
        if crf._stencil.is_chain:
            return OneRow(crf)
        lattice = Lattice(crf, np.float32, tiles_per_site=2 * len(crf.offsets) + 2)
        messages = start_messages(lattice, MIN_SUM, self.damping, init)
        labels, activity = lattice.pack_labels(None), before_first_sweep(lattice)
        earlier = earlier_sides(lattice.stripes.stencil)
        earlier = np.pad(earlier, [(0, 0), (0, earlier.shape[1] % 4)]).reshape(len(earlier), -1, 4)
        latest = _Decoded(lattice.zeros(1), np.zeros(labels.shape[:2]), earlier)
        state = _State(crf, lattice, messages, activity, latest, labels)
        if init is not None:
            state.offer(init)
        return state

    def step(self, state: _State | OneRow) -> float:
        if isinstance(state, OneRow):
            state.answer = state.answer or _solve_chain(state)
            return 0.0
        backup = state.best_labels if state.latest_is_best else state.best_labels[:0]
        changes, energies = state.lattice.sweep(
            _sweep, state.messages, state.activity, state.latest, backup
        )
        change, energy = float(changes.max()), float(energies.sum())
        state.latest_is_best = energy < state.best_energy
        state.best_energy = min(state.best_energy, energy)
        if change <= _SETTLED and not state.has_settled:
            state.has_settled = True
            state.offer(_decode_in_reading_order(state))
        return change

    def result(self, state: _State | OneRow) -> Estimate:
        if isinstance(state, OneRow):
            return state.answer or _solve_chain(state)
        best = state.latest.labels if state.latest_is_best else state.best_labels
        return Estimate(state.lattice.unpack_labels(best))


def _solve_chain(row: OneRow) -> Estimate:
    labels = chain.viterbi(*row.arrays())[row.along].astype(np.int32).reshape(row.crf.shape)
    energy = row.crf.energy(labels)
    if energy == np.inf:  # So is every other, and the path may run through forbidden labels.
        labels = row.crf.unary.argmin(axis=-1).astype(np.int32)
    return Estimate(labels, lower_bound=energy)


@inline
def _decode(
    sites: Sites, messages: Messages, latest: _Decoded, y: int, x: int, tiles: Vectors
) -> Vector:
    """Choose a site's labels, and return what they add to the energy.

    A neighbour that has chosen counts by its label and not by its message, so that two neighbours
    cannot break a tie in opposite ways.
    """
    known, score = sites.unary_at(y, x), sites.unary_at(y, x)
    labels, earlier = (
        vectors(latest.labels),
        latest.earlier[sites.colours[np.uintp(y), np.uintp(x)]],
    )
    for first in range(0, sites.n_sides(), 4):
        edges, theirs = sites.four_edges(y, x, first), sites.four_labels(labels, y, x, first)
        heard = messages.four_incoming(sites, y, x, first)
        at = np.uintp(first >> 2)
        chosen = earlier[at, 0], earlier[at, 1], earlier[at, 2], earlier[at, 3]
        if chosen[0] == chosen[1] and chosen[2] == chosen[3]:
            # As on most stencils. The compiler keeps two tests out of the loop, but not four.
            pairs = chosen[0], chosen[0], chosen[2], chosen[2]
            _add_sides(sites, edges, theirs, heard, pairs, known, score, tiles)
        else:
            _add_sides(sites, edges, theirs, heard, chosen, known, score, tiles)
        known, score = tiles[0], tiles[1]
    label = labels[y, x, 0] = argmin(score)[0]
    sites.refresh_ghosts(labels, y, x)
    return take(known, label)


@inline
def _add_sides(
    sites: Sites,
    edges: Any,
    theirs: Any,
    heard: Any,
    chosen: Any,
    known: Vectors,
    score: Vectors,
    tiles: Vectors,
) -> None:
    for k in range(len(known)):
        given = guessed = full_like(known[k], 0.0)
        for i in range(4):
            if chosen[i]:
                given += sites.term.given(edges[i], k, theirs[i])
            else:
                guessed += heard[i][k]
        tiles[0, k], tiles[1, k] = known[k] + given, score[k] + (given + guessed)


@lean_kernel
def _sweep(
    sites: Sites,
    share: Share,
    messages: Messages,
    activity: Activity,
    latest: _Decoded,
    backup: NDArray[Any],
) -> None:
    """The labels of the sweep before are copied to `backup`, unless that is empty."""
    tiles, labels, site = vectors(share.tiles), vectors(latest.labels), 0
    for y in share.rows:
        largest, energy, energies = full_like(tiles[0, 0], 0.0), 0.0, latest.energies[y]
        for x in sites.columns:
            if len(backup):
                vectors(backup)[y, x, 0] = labels[y, x, 0]
            news = NO_NEWS
            if not activity.is_settled(sites, y, x):
                site, lead = activity.visit(site, y, x)
                prefetch(labels[y, x], lead)
                change, news = update(sites, share, messages, y, x, lead)
                largest, before = maximum(change, largest), labels[y, x, 0]
                energies[np.uintp(x)] = lane_sum(_decode(sites, messages, latest, y, x, tiles))
                news |= FOR_ALL_SIDES * any_lane(labels[y, x, 0] != before)
            activity.post(sites, y, x, news)
            energy += energies[np.uintp(x)]
        share.by_row[0, y], share.by_row[1, y] = lane_max(largest), energy


def _decode_in_reading_order(state: _State) -> NDArray[np.int32]:
    """Decode with each pixel next to one that has chosen.

    In a sweep, the pixels of the first colour choose alone, and could side with different minima of
    equal energy. This order prevents that, but is serial, so it waits until the messages settle.
    """
    stripes, sites, costs = state.lattice.stripes, state.lattice.sites, state.crf._costs
    ahead, ghosts = sites.unary.copy(), stripes.ghosts
    top, bottom, right = stripes.rows[0], stripes.rows[-1] + 1, ghosts + stripes.columns
    for d, step in enumerate(costs.pixels.steps):
        side = 2 * d + int(step < 0)
        dy, dx = sites.offsets[side]
        senders = state.messages.sent[top + dy : bottom + dy, ghosts + dx : right + dx]
        ahead[top:bottom, ghosts:right] += senders[:, :, side ^ 1]
    labels = np.zeros(state.crf.shape, np.int32)
    scores = stripes.unpack(ahead, np.float32).reshape(costs.unary.shape)
    spans, score = np.empty((len(costs.weights), 2), np.intp), np.empty(state.crf.n_labels)
    _choose_greedily(costs, scores, spans, score, labels.reshape(-1))
    return labels


@lean_kernel
def _choose_greedily(
    costs: Costs,
    ahead: NDArray[np.float32],
    spans: NDArray[np.intp],
    score: NDArray[np.float64],
    labels: Labels,
) -> None:
    """`spans` and `score` are scratch space."""
    width, steps = costs.pixels.width, costs.pixels.steps
    for row in range(len(labels) // width):
        for d, step in enumerate(steps):
            spans[d, 0], spans[d, 1] = costs.pixels.joined(row, d, -np.sign(step))
        for p in range(row * width, (row + 1) * width):
            for k in range(len(score)):
                score[k] = ahead[p, k]
            for d, step in enumerate(steps):
                if spans[d, 0] <= p < spans[d, 1]:
                    q = p - abs(step)
                    theirs = labels[q]
                    for k in range(len(score)):
                        score[k] += (
                            costs.pair(d, q, theirs, k) if step > 0 else costs.pair(d, p, k, theirs)
                        )
            for k in range(len(score)):
                if score[k] < score[labels[p]]:
                    labels[p] = k
