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

from gridcrf._engine.jit import inline, lean_kernel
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
from gridcrf.solvers._diagonals import Diagonals, announce, wait_for
from gridcrf.solvers._sweep.edge import Edge
from gridcrf.solvers._sweep.semirings import MIN_SUM, best
from gridcrf.solvers._sweep.terms import Term, spare_shape
from gridcrf.solvers._sweep.tiles import argmin, copy

# A label whose belief is this dear is dropped. Sharing its cost out would swamp all the others.
FORBIDDING = 1e15

_PLACES_PER_ANNOUNCEMENT = 16
_VECTORS_AHEAD = 32
_IS_REVERSED, _DROP, _DELAY, _CHANNEL = range(4)  # the columns of `Model.routes`


class Model(NamedTuple):
    """A model on `Diagonals`."""

    unary: NDArray[Any]
    weights: NDArray[Any]  # the strips twice: edges at their earlier ends, then at their later
    term: Term
    slope: int
    routes: NDArray[np.intp]  # (D, 4)


def make_routes(layout: Diagonals) -> tuple[NDArray[np.intp], int]:
    """`Model.routes`, and the channels in a seam: one for each lane that sends out of a strip."""
    leaving = np.minimum(layout.drops, LANES)
    columns = layout.is_reversed, layout.drops, layout.delays, leaving.cumsum() - leaving
    return np.stack(columns, axis=1), int(leaving.sum())


class Pass(NamedTuple):
    """What a pass reads and writes. `seams` and `sums` count strips and places in its own order."""

    is_backward: bool
    chooses_labels: bool
    held: NDArray[Any]  # (strips, places, D, K, 16)
    seams: NDArray[Any]  # (strips + 1, places + 1, channels, K + 1); first strip, last place: 0
    labels: NDArray[Any]  # (strips, places, 16)
    sums: NDArray[np.float64]  # (strips, 2): the lower bound, and the size of its terms


class Scratch(NamedTuple):
    """One thread's tiles."""

    recent: NDArray[Any]  # (a power of 2, D, K + 1, 16): a message, and then its sender's label
    ahead: NDArray[Any]  # (D, K, 16)
    tiles: NDArray[Any]  # (3, K, 16)
    spare: NDArray[Any]


def recent_places(layout: Diagonals) -> int:
    return 1 << int(layout.delays.max()).bit_length()


def make_scratch(layout: Diagonals, n_labels: int, dtype: np.dtype[Any]) -> Scratch:
    recent, directions = recent_places(layout), len(layout.delays)
    shapes = [(recent, directions, n_labels + 1), (directions, n_labels), (3, n_labels)]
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
def _edge(model: Model, site: _Site, d: int, is_backward: bool) -> Edge:
    strip = site.strip + is_backward * len(model.unary)
    weight = vectors(model.weights)[strip, site.place, d]
    return Edge(weight, 2 * d + (is_backward ^ model.routes[d, _IS_REVERSED]), strip, site.place)


@inline
def _inbox(model: Model, scratch: Scratch, site: _Site, d: int) -> Vectors:
    """The messages that this strip sent from behind, which `_receive` shifts into their lanes."""
    sent_at = site.step - model.routes[d, _DELAY]
    return vectors(scratch.recent)[sent_at & (len(scratch.recent) - 1), d]


@inline
def _seam(model: Model, site: _Site, d: int, lane: int) -> tuple[np.uintp, ...]:
    """Where in `seams` an earlier strip left the message to one of the first lanes."""
    back, places = (model.routes[d, _DROP] - lane + LANES - 1) // LANES, model.unary.shape[1]
    sent_at = site.step - model.routes[d, _DELAY] + back * LANES * model.slope
    strip, place = max(site.turn + 1 - back, 0), min(np.uintp(sent_at), np.uintp(places))
    return np.uintp(strip), place, np.uintp(model.routes[d, _CHANNEL] + lane)


@inline
def _shifted(run: Pass, sent: Vector, from_seam: float) -> Vector:
    """One lane further on."""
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
    seam = run.seams[0, 0, 0]
    for d in range(len(scratch.ahead)):
        held, ahead = vectors(run.held)[site.strip, site.place, d], vectors(scratch.ahead)[d]
        sent, drop = _inbox(model, scratch, site, d), model.routes[d, _DROP]
        if drop:
            # A message that skips rows goes all but the last lane of its way in place.
            for lane in range(min(drop, LANES) - 1, 0, -1):
                seam = run.seams[_seam(model, site, d, lane)]
                for k in range(len(sent)):
                    sent[k] = _shifted(run, sent[k], seam[k])
            seam = run.seams[_seam(model, site, d, 0)]
            if run.chooses_labels:
                sent[len(belief)] = _shifted(run, sent[len(belief)], seam[len(belief)])
        for k in range(len(belief)):
            prefetch(held, k + places_ahead * len(scratch.ahead) * len(belief))
            old, new = held[k], _shifted(run, sent[k], seam[k]) if drop else sent[k]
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
        theirs = _inbox(model, scratch, site, d)[count]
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
    recent = site.step & (len(scratch.recent) - 1)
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
        drop = model.routes[d, _DROP]
        for lane in range(min(drop, LANES)):
            sender = (drop - 1 - lane if run.is_backward else lane - drop) & (LANES - 1)
            channel = np.uintp(model.routes[d, _CHANNEL] + lane)
            seam = run.seams[np.uintp(site.turn + 1), np.uintp(site.step), channel]
            for k in range(len(message)):
                seam[k] = scratch.recent[np.uintp(recent), d, k, sender]
    return bound, size
