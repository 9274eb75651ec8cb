"""The order of the strokes: inferred from a series of calls, and named for a cache."""

import hashlib

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from gridcrf._image.planes import Mask
from gridcrf._segment.scribbles import Scribbles

_MOST_PIXELS = 4_000_000  # Stroked ones, over all the calls that are remembered.
_TOUCHING = 1.8  # Pixels that share a corner are closer than this.


class CallHistory:
    """Numbers strokes by the call that brought them, for a caller who passes no `order`."""

    def __init__(self) -> None:
        self._calls: list[Scribbles] = []

    def ordered(self, scribbles: Scribbles) -> Scribbles:
        """`scribbles`, as the latest call whose pixels are all still marked and one more stroke."""
        calls = self._calls
        repeated = [index for index, call in enumerate(calls) if _is_same(call, scribbles)]
        if repeated:  # Such as after an undo.
            del calls[repeated[-1] + 1 :]
            return scribbles._replace(order=calls[-1].order)
        while calls and not _is_covered(calls[-1], scribbles):
            calls.pop()
        if calls:
            scribbles = _after(calls[-1], scribbles)
        calls.append(scribbles)
        while calls[2:] and sum(len(call.labels) for call in calls) > _MOST_PIXELS:
            del calls[0]
        return scribbles


def stroke_keys(scribbles: Scribbles) -> dict[int, bytes]:
    """For each stroke's number in turn, a digest of that stroke and all before it."""
    digest, keys = hashlib.blake2b(repr(scribbles.box).encode()), {}
    if scribbles.box:
        keys[0] = digest.digest()
    drawn = np.argsort(scribbles.order, kind="stable")
    rows = np.column_stack([_flat(scribbles), scribbles.values.astype(np.int64)])[drawn]
    numbers, starts = np.unique(scribbles.order[drawn], return_index=True)
    for number, stroke in zip(numbers.tolist(), np.split(rows, starts)[1:], strict=True):
        digest.update(repr((len(stroke), len(keys), number == 0)).encode() + stroke.tobytes())
        keys[number] = digest.digest()
    return keys


def _flat(scribbles: Scribbles) -> NDArray[np.intp]:
    return np.asarray(np.ravel_multi_index(tuple(scribbles.positions), scribbles.shape))


def _is_same(one: Scribbles, other: Scribbles) -> bool:
    is_alike = one.box == other.box and np.array_equal(one.positions, other.positions)
    return is_alike and np.array_equal(one.values, other.values)


def _is_covered(earlier: Scribbles, later: Scribbles) -> bool:
    """Whether the box is the same, and nothing has been erased."""
    return earlier.box == later.box and bool(np.isin(_flat(earlier), _flat(later)).all())


def _after(earlier: Scribbles, later: Scribbles) -> Scribbles:
    """`later`, with the next number for the pixels that are new or have another class."""
    old = _flat(later).searchsorted(_flat(earlier))
    is_kept = later.values[old] == earlier.values
    is_new = np.ones(len(later.labels), np.bool_)
    is_new[old[is_kept]] = False
    last = earlier.order.max(initial=0)
    # A stroke counts as one, however often it was previewed while it was drawn.
    goes_on = _continues(earlier.only(earlier.order == last), later, is_new)
    order = np.full(len(is_new), last + (not goes_on))
    order[old[is_kept]] = earlier.order[is_kept]
    return later._replace(order=order)


def _continues(stroke: Scribbles, scribbles: Scribbles, is_new: Mask) -> bool:
    """Whether the new pixels touch the stroke, and all have one class with it."""
    new = scribbles.only(is_new)
    if not len(stroke.labels) or len(np.union1d(stroke.values, new.values)) != 1:
        return False
    tree = KDTree(stroke.positions.T, balanced_tree=False, compact_nodes=False)
    return bool(np.isfinite(tree.query(new.positions.T, distance_upper_bound=_TOUCHING)[0]).any())
