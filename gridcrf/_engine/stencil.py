"""Who neighbours whom."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import checked_integer
from gridcrf._engine.jit import inline_methods

Offsets = tuple[tuple[int, ...], ...]
Region = tuple[slice, ...]

_SIDES = ((0, 1), (1, 0))
_FACES = ((0, 0, 1), (0, 1, 0), (1, 0, 0))
_FACE_DIAGONALS = ((0, 1, 1), (0, 1, -1), (1, 0, 1), (1, 0, -1), (1, 1, 0), (1, -1, 0))
_CORNERS = ((1, 1, 1), (1, 1, -1), (1, -1, 1), (1, -1, -1))
# The offsets that each connectivity stands for.
NEIGHBOURHOODS: dict[int, Offsets] = {
    4: _SIDES,
    8: (*_SIDES, (1, 1), (1, -1)),
    6: _FACES,
    18: _FACES + _FACE_DIAGONALS,
    26: _FACES + _FACE_DIAGONALS + _CORNERS,
}
_MOST_OFFSETS = 30_000  # A graph cut numbers a pixel's arcs with 16 bits.


@inline_methods
class Numbering(NamedTuple):
    """A stencil as kernels see it. Pixels and rows are numbered in reading order, from 0."""

    depth: int  # 1 for a picture
    height: int
    width: int
    moves: NDArray[np.intp]  # (D, 3): planes, rows and columns
    steps: NDArray[np.intp]  # (D,): from a pixel's number to its neighbour's

    def joined(self, row: int, d: int, way: int) -> tuple[int, int]:
        """The range of a row's pixels that have a neighbour along (1) or against (-1) `d`."""
        z, y = divmod(row, self.height)
        dz, dy, dx = way * self.moves[d, 0], way * self.moves[d, 1], way * self.moves[d, 2]
        first = row * self.width
        if self.steps[d] == 0 or not (0 <= z + dz < self.depth and 0 <= y + dy < self.height):
            return first, first
        return first + max(0, -dx), first + self.width - max(0, dx)


@dataclass(frozen=True)
class Stencil:
    """The edges of a lattice: direction `d` joins each pixel `p` to `p + offsets[d]`."""

    shape: tuple[int, ...]
    offsets: Offsets

    def __len__(self) -> int:
        return len(self.offsets)

    @cached_property
    def moves(self) -> NDArray[np.intp]:
        """(D, axes): the offsets, with zeros for each that is too long to join any two pixels."""
        nowhere = (0,) * len(self.shape)
        return np.array([o if self._fits(o) else nowhere for o in self.offsets], np.intp)

    @property
    def has_edges(self) -> NDArray[np.bool_]:
        """For each direction."""
        return np.asarray(self.moves.any(axis=1))

    @property
    def reach(self) -> list[int]:
        """The longest move along each axis."""
        return [int(move) for move in abs(self.moves).max(axis=0)]

    @cached_property
    def numbering(self) -> Numbering:
        depth, height, width = (1, *self.shape)[-3:]
        moves = np.zeros((len(self), 3), np.intp)
        moves[:, -len(self.shape) :] = self.moves
        steps = moves @ np.array([height * width, width, 1], np.intp)
        return Numbering(depth, height, width, moves, steps)

    @property
    def is_chain(self) -> bool:
        """Whether the pixels form one line, with each joined to the next and to no other."""
        size, steps = math.prod(self.shape), abs(self.numbering.steps)
        return size == 1 or (size in self.shape and bool(steps.sum() == 1))

    def ends(self, d: int) -> tuple[Region, Region]:
        """Index a lattice with these to get the pixels at the two ends of a direction's edges."""
        near, far = [], []
        for length, move in zip(self.shape, self.offsets[d], strict=True):
            count = max(length - abs(move), 0)
            low, high = slice(0, count), slice(length - count, length)
            near.append(low if move >= 0 else high)
            far.append(high if move >= 0 else low)
        return tuple(near), tuple(far)

    def clear_outside(self, by_edge: NDArray[Any]) -> None:
        """Zero the entries of a (D, *shape, ...) array whose edge would leave the lattice."""
        for d, plane in enumerate(by_edge):
            for axis, inside in enumerate(self.ends(d)[0]):
                along = plane.swapaxes(0, axis)
                along[: inside.start] = along[inside.stop :] = 0

    def transposed(self, axes: Sequence[int]) -> "Stencil":
        """The same edges, for `array.transpose(axes)`."""
        shape, *offsets = (tuple(row[a] for a in axes) for row in (self.shape, *self.offsets))
        return Stencil(shape, tuple(offsets))

    def _fits(self, offset: tuple[int, ...]) -> bool:
        return all(abs(move) < length for move, length in zip(offset, self.shape, strict=True))


def checked_neighbours(
    n_axes: int, connectivity: int | None, offsets: Iterable[Iterable[int]] | None
) -> tuple[int | None, Offsets]:
    """A model's `connectivity`, which is None if the offsets are the caller's, and its offsets."""
    if connectivity is None and offsets is not None:
        return None, _checked_offsets(offsets, n_axes)
    count = 2 * n_axes if connectivity is None else checked_integer("connectivity", connectivity)
    # `dataclasses.replace` hands a model's own offsets back, also with a new connectivity.
    if offsets is not None and not any(offsets is each for each in NEIGHBOURHOODS.values()):
        raise ValueError("give connectivity or offsets, not both")
    if count not in NEIGHBOURHOODS or len(NEIGHBOURHOODS[count][0]) != n_axes:
        expected = "4 or 8" if n_axes == 2 else "6, 18 or 26"
        raise ValueError(f"connectivity must be {expected}, got {count} for a {n_axes}-D lattice")
    return count, NEIGHBOURHOODS[count]


def _checked_offsets(value: Iterable[Iterable[int]], n_axes: int) -> Offsets:
    expected = f"offsets must be a list of steps such as {list(NEIGHBOURHOODS[2 * n_axes])}"
    if isinstance(value, set | frozenset):
        raise TypeError(f"{expected}, got a set, which has no order")
    try:
        steps = [tuple(step) for step in value]
    except TypeError:
        raise TypeError(f"{expected}, got {value!r}") from None
    if not 0 < len(steps) <= _MOST_OFFSETS:
        raise ValueError(f"offsets must hold from 1 to {_MOST_OFFSETS} steps, got {len(steps)}")
    found: dict[tuple[int, ...], None] = {}
    for step in steps:
        if any(isinstance(move, bool) or not isinstance(move, numbers.Integral) for move in step):
            raise TypeError(f"offsets must be integers, got {step}")
        offset, back = tuple(map(int, step)), tuple(-int(move) for move in step)
        if len(offset) != n_axes:
            raise ValueError(f"offsets must have {n_axes} numbers, one for each axis, got {offset}")
        if not any(offset):
            raise ValueError(f"offsets must lead to another pixel, got {offset}")
        if offset in found or back in found:
            came = f"{offset} twice" if offset in found else f"both {back} and {offset}"
            raise ValueError(f"offsets must name each edge once, got {came}")
        found[offset] = None
    return tuple(found)
