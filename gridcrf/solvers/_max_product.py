"""Max-product belief propagation."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import checked_number
from gridcrf._engine import chain
from gridcrf._engine.jit import inline, kernel, lean_kernel
from gridcrf._engine.lattice import Lattice, Share, Sites
from gridcrf._engine.messages import Messages, find_cavities, send, start_messages
from gridcrf._engine.semirings import MIN_SUM
from gridcrf._engine.simd import Vector, Vectors, full_like, lane_max, lane_sum, maximum, vectors
from gridcrf._engine.stripes import refresh_ghost
from gridcrf._engine.tiles import argmin, copy, take
from gridcrf._model import OFFSETS, EdgeCosts, GridCRF, edge_costs, is_chain, pair_cost
from gridcrf.solvers._one_row import OneRow
from gridcrf.solvers._protocol import Estimate

_SETTLED = 1e-4


@dataclass
class _State:
    crf: GridCRF
    lattice: Lattice
    messages: Messages
    labels: NDArray[Any]  # where the next sweep decodes to
    best_labels: NDArray[Any]
    best_energy: float = np.inf  # less `lattice.removed`
    has_settled: bool = False

    def offer(self, labels: NDArray[np.int32]) -> None:
        energy = self.crf.energy(labels) - self.lattice.removed
        if energy < self.best_energy:
            self.best_labels, self.best_energy = self.lattice.pack_labels(labels), energy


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
        if is_chain(crf):
            return OneRow(crf)
        lattice = Lattice(crf, np.float32, tiles_per_site=crf.connectivity + 2)
        messages = start_messages(lattice, MIN_SUM, self.damping, init)
        state = _State(crf, lattice, messages, lattice.zeros(1), lattice.pack_labels(None))
        if init is not None:
            state.offer(init)
        return state

    def step(self, state: _State | OneRow) -> float:
        if isinstance(state, OneRow):
            state.answer = state.answer or _solve_chain(state)
            return 0.0
        changes, energies = state.lattice.sweep(_sweep, state.messages, state.labels)
        change, energy = float(changes.max()), float(energies.sum())
        if energy < state.best_energy:
            state.best_energy = energy
            state.labels, state.best_labels = state.best_labels, state.labels
        if change <= _SETTLED and not state.has_settled:
            state.has_settled = True
            state.offer(_decode_in_reading_order(state))
        return change

    def result(self, state: _State | OneRow) -> Estimate:
        if isinstance(state, OneRow):
            return state.answer or _solve_chain(state)
        return Estimate(state.lattice.unpack_labels(state.best_labels))


def _solve_chain(row: OneRow) -> Estimate:
    labels = chain.viterbi(*row.arrays()).astype(np.int32).reshape(row.crf.shape)
    return Estimate(labels, lower_bound=row.crf.energy(labels))


@inline
def _decode(
    sites: Sites, messages: Messages, labels: Vectors, y: int, x: int, tiles: Vectors
) -> Vector:
    """Choose a site's labels, and return what they add to the energy.

    A neighbour that has chosen counts by its label and not by its message, so that two neighbours
    cannot break a tie in opposite ways.
    """
    known, score = tiles[0], tiles[1]
    copy(sites.unary_at(y, x), known)
    for side in range(sites.n_sides()):
        if sites.comes_earlier(y, x, side):
            theirs = labels[sites.neighbour(y, x, side)][0]
            sites.term.add_given(sites.edge_at(y, x, side), theirs, known)
    so_far = known
    for side in range(sites.n_sides()):
        if not sites.comes_earlier(y, x, side):
            message = messages.incoming(sites, y, x, side)
            for k in range(len(score)):
                score[k] = so_far[k] + message[k]
            so_far = score
    label = labels[y, x, 0] = argmin(so_far)[0]
    refresh_ghost(labels, y, x)
    return take(known, label)


@lean_kernel
def _sweep(sites: Sites, share: Share, messages: Messages, labels: NDArray[Any]) -> None:
    tiles = vectors(share.tiles)
    for y in share.rows:
        change, energy = full_like(tiles[0, 0], 0.0), 0.0
        for x in sites.columns:
            find_cavities(sites, messages, y, x, tiles)
            change = maximum(send(sites, share, messages, y, x), change)
            energy += lane_sum(_decode(sites, messages, vectors(labels), y, x, tiles))
        share.by_row[0, y], share.by_row[1, y] = lane_max(change), energy


def _decode_in_reading_order(state: _State) -> NDArray[np.int32]:
    """Decode with each pixel next to one that has chosen.

    In a sweep, the pixels of the first colour choose alone, and could side with different minima of
    equal energy. This order prevents that, but is serial, so it waits until the messages settle.
    """
    sites, sent = state.lattice.sites, state.messages.sent
    ahead, (rows, columns) = sites.unary.copy(), sent.shape[:2]
    for side in range(0, len(sites.offsets), 2):
        dy, dx = sites.offsets[side]
        ahead[1:-1, 1:-1] += sent[1 + dy : rows - 1 + dy, 1 + dx : columns - 1 + dx, side + 1]
    return _choose_greedily(state.lattice.stripes.unpack(ahead, np.float32), edge_costs(state.crf))


@kernel
def _choose_greedily(ahead: NDArray[np.float32], costs: EdgeCosts) -> NDArray[np.int32]:
    height, width, count = ahead.shape
    labels, score = np.zeros((height, width), np.int32), np.empty(count)
    for y in range(height):
        for x in range(width):
            for k in range(count):
                score[k] = ahead[y, x, k]
            for d in range(len(costs[0])):
                row, column = y - OFFSETS[d][0], x - OFFSETS[d][1]
                if row >= 0 and 0 <= column < width:
                    for k in range(count):
                        score[k] += pair_cost(costs, (d, row, column), labels[row, column], k)
            for k in range(count):
                if score[k] < score[labels[y, x]]:
                    labels[y, x] = k
    return labels
