"""Loopy belief propagation in any semiring: the update that sum-product and max-product share.

A site keeps the messages that it sends, one tile for each side, scaled so that the best label has
cost 0. Its neighbours read them from there, so no two sites ever write to one place.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, inline_methods, lean_kernel
from gridcrf._engine.simd import (
    Vector,
    Vectors,
    any_lane,
    full_like,
    maximum,
    prefetch,
    shift_down,
    shift_up,
    vectors,
    where,
)
from gridcrf.solvers._sweep.activity import FOR_ITSELF, NO_NEWS, USUAL_LEAD, for_side
from gridcrf.solvers._sweep.edge import Four
from gridcrf.solvers._sweep.lattice import Lattice, Share, Sites
from gridcrf.solvers._sweep.semirings import Semiring

OUTGOING, _PRODUCT = range(2)  # tiles of a share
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
def find_cavities(
    sites: Sites, share: Share, messages: Messages, y: int, x: int, lead: int
) -> None:
    """Put in `share.by_side` the site's belief without the message from each side.

    They come from partial products. Dividing a belief by a message would fail at +inf.
    Meanwhile, this asks for the memory that the site `lead` places further on will need.
    """
    ring, unary, tiles = messages.ring, sites.unary_at(y, x), vectors(share.by_side)
    base, ahead = unary, lead * sites.n_sides() * len(unary)
    if len(tiles) > 4:
        _gather_other_fours(sites, share, messages, y, x)
    for first in range(0, len(tiles), 4):
        if len(tiles) > 4:
            base = tiles[first]
        a, b, c, d = messages.four_incoming(sites, y, x, first)
        for k in range(len(base)):
            prefetch(unary, k + lead * len(unary))
            prefetch(a, k + ahead)
            prefetch(b, k + ahead)
            prefetch(c, k + ahead)
            prefetch(d, k + ahead)
            ak, bk, ck, dk = a[k], b[k], c[k], d[k]
            with_ab = ring.times(base[k], ring.times(ak, bk))
            with_cd = ring.times(base[k], ring.times(ck, dk))
            tiles[first, k], tiles[first + 1, k] = ring.times(with_cd, bk), ring.times(with_cd, ak)
            tiles[first + 2, k] = ring.times(with_ab, dk)
            tiles[first + 3, k] = ring.times(with_ab, ck)


@inline
def _gather_other_fours(sites: Sites, share: Share, messages: Messages, y: int, x: int) -> None:
    """Put in each four's first tile the unary costs times the messages of all the other fours."""
    ring, tiles, product = messages.ring, vectors(share.by_side), vectors(share.tiles)[_PRODUCT]
    before = sites.unary_at(y, x)
    for first in range(0, len(tiles), 4):
        a, b, c, d = messages.four_incoming(sites, y, x, first)
        for k in range(len(before)):
            heard = ring.times(ring.times(a[k], b[k]), ring.times(c[k], d[k]))
            tiles[first, k], tiles[first + 1, k] = before[k], heard
            product[k] = ring.times(before[k], heard)
        before = product
    after = tiles[len(tiles) - 3]  # what the last four heard
    for first in range(len(tiles) - 8, -1, -4):
        for k in range(len(after)):
            tiles[first, k] = ring.times(tiles[first, k], after[k])
            after[k] = ring.times(after[k], tiles[first + 1, k])


@inline
def update(
    sites: Sites, share: Share, messages: Messages, y: int, x: int, lead: int
) -> tuple[Vector, int]:
    """Renew the messages that a site sends. Return the largest changes, and the site's news."""
    find_cavities(sites, share, messages, y, x, lead)
    change, news = _send(sites, share, messages, y, x, lead)
    if news and messages.damping:  # The messages have gone only part of their way.
        news |= FOR_ITSELF
    return change, news


@inline
def _send(
    sites: Sites, share: Share, messages: Messages, y: int, x: int, lead: int
) -> tuple[Vector, int]:
    """Turn the cavities in `share.by_side` into messages."""
    ring, tiles, spare = messages.ring, vectors(share.by_side), vectors(share.spare)
    outgoing, zero = vectors(share.tiles)[OUTGOING], full_like(tiles[0, 0], 0.0)
    # Asking for a later site bit by bit, amid the arithmetic, hides most of the wait for memory.
    ahead = lead * sites.n_sides() * len(outgoing)
    largest, news = zero, NO_NEWS
    for side in range(sites.n_sides()):
        edge, message = sites.edge_at(y, x, side), vectors(messages.sent)[y, x, side]
        values, scale, floor = sites.term.message(ring, edge, tiles[side], outgoing, spare)
        prefetch(vectors(sites.weights)[edge.y, edge.x], (side + lead * sites.n_sides()) >> 1)
        change = zero
        for k in range(len(message)):
            prefetch(message, k + ahead)
            new, old = ring.plus(ring.times(values[k], scale), floor), message[k]
            change = maximum(abs(old - new) - _ROUNDING * new, change)
            message[k] = new + messages.damping * (old - new)
        largest, news = maximum(change, largest), news | for_side(side) * any_lane(change > 0)
    _refresh_ghosts(sites, vectors(messages.sent)[y], x)
    return largest, news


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
            _send(sites, share, messages, y, x, USUAL_LEAD)
