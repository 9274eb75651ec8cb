"""One pass of TRW-S over the lattice, forwards or backwards.

The two passes are mirror images, so one kernel makes both. A neighbour is *behind* a pixel if the
pass reaches it first, and else *ahead*. Only one message on each edge is ever needed again, so
`held` has a tile for each direction: what a pixel heard from behind in the last pass, and so from
ahead in this one. New messages travel through a few `recent` tiles, and from one strip to the next
through `seams`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.edge import Edge
from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.semirings import MIN_SUM, best
from gridcrf._engine.simd import (
    LANES,
    Vector,
    Vectors,
    aligned_zeros,
    full_like,
    lane_sum,
    maximum,
    minimum,
    prefetch,
    shift_down,
    shift_up,
    vectors,
    where,
)
from gridcrf._engine.terms import Term, spare_shape
from gridcrf._engine.tiles import argmin, copy
from gridcrf._model import OFFSETS
from gridcrf.solvers._diagonals import announce, wait_for

# A label whose belief is this dear is dropped. Sharing its cost out would swamp all the others.
FORBIDDING = 1e15

_RECENT = 4  # no neighbour is more than 3 places away
_PLACES_PER_ANNOUNCEMENT = 16
_VECTORS_AHEAD = 32


class Model(NamedTuple):
    """A model on `Diagonals`."""

    unary: NDArray[Any]
    weights: NDArray[Any]  # the strips twice: edges at their near ends, then at their far ends
    term: Term
    slope: int


class Pass(NamedTuple):
    """What a pass reads and writes. `seams` and `sums` count strips and places in its own order."""

    is_backward: bool
    chooses_labels: bool
    held: NDArray[Any]  # (strips, places, D, K, 16)
    seams: NDArray[Any]  # (strips + 1, places + 16 * slope, D, K + 1): what leaves the last lane
    labels: NDArray[Any]  # (strips, places, 16)
    sums: NDArray[np.float64]  # (strips, 2): the lower bound, and the size of its terms


class Scratch(NamedTuple):
    """One thread's tiles."""

    recent: NDArray[Any]  # (4, D, K + 1, 16): a message, and then its sender's label
    ahead: NDArray[Any]  # (D, K, 16)
    tiles: NDArray[Any]  # (3, K, 16)
    spare: NDArray[Any]


def make_scratch(directions: int, n_labels: int, dtype: np.dtype[Any]) -> Scratch:
    shapes = [(_RECENT, directions, n_labels + 1), (directions, n_labels), (3, n_labels)]
    tiles = [aligned_zeros((*shape, LANES), dtype) for shape in shapes]
    return Scratch(tiles[0], tiles[1], tiles[2], aligned_zeros(spare_shape(n_labels), dtype))


class _Site(NamedTuple):
    turn: int  # the strip and the place, counted in the order of the pass
    step: int
    strip: int  # and as they lie in memory
    place: int


@lean_kernel
def advance(
    model: Model, run: Pass, scratch: Scratch, turn: int, progress: NDArray[np.int64]
) -> bool:
    """Go on with a strip. Return False if the strip before it has fallen too far behind."""
    strips, places = model.unary.shape[:2]
    strip = strips - 1 - turn if run.is_backward else turn
    done = progress[turn + 1, 0]
    if done == 0:
        scratch.recent[:] = 0
    for start in range(done, places, _PLACES_PER_ANNOUNCEMENT):
        stop = min(start + _PLACES_PER_ANNOUNCEMENT, places)
        if not wait_for(progress, turn, min(stop + LANES * model.slope, places)):
            return False
        bound = size = 0.0
        for step in range(start, stop):
            site = _Site(turn, step, strip, places - 1 - step if run.is_backward else step)
            _receive(model, run, scratch, site)
            if run.chooses_labels:
                _choose_labels(model, run, scratch, site)
            terms, sizes = _send(model, run, scratch, site)
            bound, size = bound + lane_sum(terms), size + lane_sum(sizes)
        run.sums[turn, 0] += bound
        run.sums[turn, 1] += size
        announce(progress, turn, stop)
    return True


@inline
def _edge(model: Model, site: _Site, d: int, is_against: bool) -> Edge:
    strip = site.strip + is_against * len(model.unary)
    weight = vectors(model.weights)[strip, site.place, d]
    return Edge(weight, 2 * d + is_against, strip, site.place)


@inline
def _inbox(
    model: Model, run: Pass, scratch: Scratch, site: _Site, d: int
) -> tuple[Vectors, NDArray[Any]]:
    """Where the neighbours behind left their messages: in this strip, and in the one before."""
    sent_at = site.step - OFFSETS[d][1] - model.slope * OFFSETS[d][0]
    seam = run.seams[site.turn, sent_at + LANES * model.slope, d]
    return vectors(scratch.recent)[sent_at & (_RECENT - 1), d], seam


@inline
def _into_own_lane(run: Pass, d: int, sent: Vector, from_seam: float) -> Vector:
    if d == 0:
        return sent
    rest = full_like(sent, from_seam)
    return shift_down(sent, rest) if run.is_backward else shift_up(sent, rest)


@inline
def _receive(model: Model, run: Pass, scratch: Scratch, site: _Site) -> None:
    """Add up the belief, set aside the messages from ahead, and hold those from behind."""
    belief, so_far = vectors(scratch.tiles)[0], vectors(model.unary)[site.strip, site.place]
    # The processor does not foresee tiles that are read upwards but follow one another downwards.
    places_ahead = (1 + _VECTORS_AHEAD // len(belief)) * (-1 if run.is_backward else 1)
    for k in range(len(belief)):
        prefetch(so_far, k + places_ahead * len(belief))
    for d in range(len(scratch.ahead)):
        held, ahead = vectors(run.held)[site.strip, site.place, d], vectors(scratch.ahead)[d]
        sent, seam = _inbox(model, run, scratch, site, d)
        for k in range(len(belief)):
            prefetch(held, k + places_ahead * len(scratch.ahead) * len(belief))
            old, new = held[k], _into_own_lane(run, d, sent[k], seam[k])
            ahead[k], held[k] = old, new
            belief[k] = so_far[k] + (old + new)
        so_far = belief


@inline
def _choose_labels(model: Model, run: Pass, scratch: Scratch, site: _Site) -> None:
    """Neighbours behind count by their labels, so that no two break a tie in opposite ways."""
    score, ahead = vectors(scratch.tiles)[1], vectors(scratch.ahead)
    count = len(score)
    copy(vectors(model.unary)[site.strip, site.place], score)
    for d in range(len(ahead)):
        for k in range(count):
            score[k] += ahead[d, k]
        sent, seam = _inbox(model, run, scratch, site, d)
        theirs = _into_own_lane(run, d, sent[count], seam[count])
        model.term.add_given(_edge(model, site, d, not run.is_backward), theirs, score)
    vectors(run.labels)[site.strip, site.place] = argmin(score)[0]


@inline
def _share_of_belief(model: Model, site: _Site, directions: int) -> Vector:
    """1 over the number of monotonic chains through each pixel."""
    along = against = full_like(_edge(model, site, 0, False).weight, 0.0)
    for d in range(directions):
        along = where(_edge(model, site, d, False).weight != 0, along + 1, along)
        against = where(_edge(model, site, d, True).weight != 0, against + 1, against)
    return 1 / maximum(maximum(along, against), 1)


@inline
def _send(model: Model, run: Pass, scratch: Scratch, site: _Site) -> tuple[Vector, Vector]:
    """Send messages ahead. What is taken from them and from the belief adds to the bound."""
    tiles, ahead = vectors(scratch.tiles), vectors(scratch.ahead)
    belief, cavity, outgoing = tiles[0], tiles[1], tiles[2]
    share, least = _share_of_belief(model, site, len(ahead)), best(MIN_SUM, belief)
    # A pixel with no label left drops none, so that its neighbours can still choose.
    dropped = where(least < FORBIDDING, full_like(least, np.inf), 0.0)
    bound = size = minimum(least, FORBIDDING)
    recent, last_lane = site.step & (_RECENT - 1), 0 if run.is_backward else LANES - 1
    for d in range(len(ahead)):
        for k in range(len(belief)):
            shared = share * (belief[k] - least) - ahead[d, k]
            cavity[k] = where(belief[k] < FORBIDDING, shared, dropped)
        edge = _edge(model, site, d, run.is_backward)
        model.term.convolve(MIN_SUM, edge, cavity, outgoing, vectors(scratch.spare))
        message, taken = vectors(scratch.recent)[recent, d], best(MIN_SUM, outgoing)
        for k in range(len(outgoing)):
            message[k] = outgoing[k] - taken
        message[len(outgoing)] = vectors(run.labels)[site.strip, site.place]
        bound, size = bound + taken, size + abs(taken)
        if d > 0:
            for k in range(len(message)):
                run.seams[site.turn + 1, site.step, d, k] = scratch.recent[recent, d, k, last_lane]
    return bound, size
