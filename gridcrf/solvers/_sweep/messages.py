"""Loopy belief propagation in any semiring: the update that sum-product and max-product share.

A site keeps the messages that it sends, one tile for each side, scaled so that the best label has
cost 0. Its neighbours read them from there, so no two sites ever write to one place.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, inline_methods, lean_kernel
from gridcrf._engine.simd import (
    Vectors,
    full_like,
    lane_max,
    maximum,
    prefetch,
    shift_down,
    shift_up,
    vectors,
    where,
)
from gridcrf.solvers._sweep.activity import Activity
from gridcrf.solvers._sweep.edge import Four
from gridcrf.solvers._sweep.lattice import ROWS_AHEAD, Lattice, Share, Sites
from gridcrf.solvers._sweep.semirings import Semiring

OUTGOING, _BEFORE = range(2)  # tiles of a share
# A change within float32's last digits is rounding, however large the message.
_ROUNDING = 1e-6
# How much `init` favours its labels. Certainty would make propagation as short-sighted as ICM.
_HINT = 1.0


@inline_methods
class Messages(NamedTuple):
    ring: Semiring
    sent: NDArray[Any]  # (rows, columns, side, K, 16)
    damping: float

    def incoming(self, sites: Sites, y: int, x: int, side: int) -> Vectors:
        return vectors(self.sent)[sites.neighbour(y, x, side)][side ^ 1]

    def four_incoming(self, sites: Sites, y: int, x: int, first: int) -> Four[Vectors]:
        a, b, c, d = sites.four_neighbours(vectors(self.sent), y, x, first)
        if first + 2 < sites.n_sides():
            return a[first + 1], b[first], c[first + 3], d[first + 2]
        silence = vectors(self.sent)[0, 0, 0]  # The first row is blank.
        return a[first + 1], b[first], silence, silence


def start_messages(
    lattice: Lattice, ring: Semiring, damping: float, init: NDArray[np.int32] | None
) -> Messages:
    """Bring the unary costs into the semiring, and make flat messages, or those of `init`."""
    sent = lattice.zeros(len(lattice.sites.offsets), lattice.n_labels)
    messages = Messages(ring, sent, float(damping))
    if ring.holds_probabilities():
        sent[np.delete(np.arange(len(sent)), lattice.stripes.rows)] = 1
        lattice.sweep(_to_probabilities, messages)
    if init is not None:
        lattice.sweep(_send_labels, messages._replace(damping=0.0), lattice.pack_labels(init))
    return messages


@inline
def find_cavities(sites: Sites, share: Share, messages: Messages, y: int, x: int) -> None:
    """Put in `share.by_side` the site's belief without the message from each side.

    They come from partial products. Dividing a belief by a message would fail at +inf.
    """
    ring, unary, tiles = messages.ring, sites.unary_at(y, x), vectors(share.by_side)
    last, before = len(tiles) - 4, vectors(share.tiles)[_BEFORE]
    # A four's first tile gathers the unary costs and the fours after it.
    base = unary
    for first in range(last, 0, -4):
        a, b, c, d = messages.four_incoming(sites, y, x, first)
        for k in range(len(base)):
            heard = ring.times(ring.times(a[k], b[k]), ring.times(c[k], d[k]))
            tiles[first - 4, k] = ring.times(base[k], heard)
        base = tiles[first - 4]
    for first in range(0, last + 1, 4):
        base = tiles[first] if first < last else unary
        a, b, c, d = messages.four_incoming(sites, y, x, first)
        for k in range(len(base)):
            ab, cd = ring.times(a[k], b[k]), ring.times(c[k], d[k])
            others = ring.times(base[k], before[k]) if first else base[k]
            if first < last:
                heard = ring.times(ab, cd)
                before[k] = ring.times(before[k], heard) if first else heard
            with_ab, with_cd = ring.times(others, ab), ring.times(others, cd)
            cavities = (
                ring.times(with_cd, b[k]),
                ring.times(with_cd, a[k]),
                ring.times(with_ab, d[k]),
                ring.times(with_ab, c[k]),
            )
            tiles[first, k], tiles[first + 1, k], tiles[first + 2, k], tiles[first + 3, k] = (
                cavities
            )


@inline
def update(
    sites: Sites, share: Share, messages: Messages, activity: Activity, y: int, x: int
) -> float:
    """Renew the messages that a site sends, and return the largest change."""
    find_cavities(sites, share, messages, y, x)
    change = _send(sites, share, messages, y, x)
    activity.record(sites, y, x, change > 0)
    return change


@inline
def _send(sites: Sites, share: Share, messages: Messages, y: int, x: int) -> float:
    """Turn the cavities in `share.by_side` into messages, and return the largest change."""
    ring, tiles, spare = messages.ring, vectors(share.by_side), vectors(share.spare)
    outgoing = vectors(share.tiles)[OUTGOING]
    unary, change = sites.unary_at(y, x), full_like(tiles[0, 0], 0.0)
    # Asking for later rows bit by bit, amid the arithmetic, hides most of the wait for memory.
    sites.read_planes_ahead(vectors(sites.weights)[y, x])
    ahead = ROWS_AHEAD * messages.sent.shape[1] * len(unary)
    for side in range(sites.n_sides()):
        edge, message = sites.edge_at(y, x, side), vectors(messages.sent)[y, x, side]
        values, scale, floor = sites.term.message(ring, edge, tiles[side], outgoing, spare)
        for k in range(len(message)):
            prefetch(message, k + ahead * sites.n_sides())
            prefetch(unary, k + ahead)
            new, old = ring.plus(ring.times(values[k], scale), floor), message[k]
            change = maximum(abs(new - old) - _ROUNDING * new, change)
            message[k] = (1 - messages.damping) * new + messages.damping * old
        if len(sites.upcoming) and abs(sites.offsets[side, 0]) > ROWS_AHEAD:  # from another plane
            incoming = messages.incoming(sites, y, x, side)
            for k in range(len(message)):
                prefetch(incoming, k + ahead * sites.n_sides())
    _refresh_ghosts(sites, vectors(messages.sent)[y], x)
    return lane_max(change)


@inline
def _refresh_ghosts(sites: Sites, row: Vectors, x: int) -> None:
    """Only a message that leaves its stripe is ever read from a ghost."""
    left, right = sites.ghosts_of(x)
    for side in range(sites.n_sides() if left != right else 0):
        message, dx = row[x, side], sites.offsets[side, 1]
        if dx > 0 and left != x:
            for k in range(len(message)):
                row[left, side, k] = shift_up(message[k], row[left, side, k])
        elif dx < 0 and right != x:
            for k in range(len(message)):
                row[right, side, k] = shift_down(message[k], row[right, side, k])


@lean_kernel
def _to_probabilities(sites: Sites, share: Share, messages: Messages) -> None:
    for y in share.rows:
        for x in range(sites.unary.shape[1]):
            unary, sent = sites.unary_at(y, x), vectors(messages.sent)[y, x]
            for k in range(len(unary)):
                unary[k] = messages.ring.from_cost(unary[k])
                for side in range(len(sent)):
                    sent[side, k] = full_like(unary[k], 1.0)


@lean_kernel
def _send_labels(sites: Sites, share: Share, messages: Messages, labels: NDArray[Any]) -> None:
    tiles = vectors(share.by_side)
    for y in share.rows:
        for x in sites.columns:
            label = vectors(labels)[y, x, 0]
            for side in range(sites.n_sides()):
                for k in range(len(tiles[side])):
                    hint = where(label == k, full_like(label, 0.0), _HINT)
                    tiles[side, k] = messages.ring.from_cost(hint)
            _send(sites, share, messages, y, x)
