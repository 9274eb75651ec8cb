"""The strokes, the order in which they were made, and the box, with undo."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Box = tuple[int, int, int, int]  # top, left, bottom, right

MAX_CLASS = 65535
_SUBPIXEL_BITS = 4
_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Marks:
    """All that the user has drawn. Marks are immutable, so one thread can solve as another paints.

    Attributes
    ----------
    scribbles
        Each pixel's class, or 0 where it is unmarked.
    order
        The number of the stroke that painted each pixel, as `gridcrf.segment` takes it.
    box
        Around the object.
    serial
        Identifies these marks. Undo and redo bring it back with them.
    """

    scribbles: Array
    order: Array
    box: Box | None = None
    serial: int = field(default_factory=lambda: next(_serials))

    def __post_init__(self) -> None:
        self.scribbles.flags.writeable = self.order.flags.writeable = False

    @classmethod
    def at_once(cls, scribbles: Array, box: Box | None = None) -> "Marks":
        """Strokes that have no order."""
        return cls(scribbles, np.zeros(scribbles.shape, np.uint8), box)

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> "Marks":
        return cls.at_once(np.zeros(shape, np.uint8))

    @cached_property
    def classes(self) -> tuple[int, ...]:
        """The classes with strokes. A box adds 1 for its inside and 2 for its outside."""
        stroked = np.unique(self.scribbles[self.scribbles > 0]).tolist()
        return tuple(sorted({*stroked, *((1, 2) if self.box else ())}))

    def painted(self, scribbles: Array) -> "Marks":
        """The marks after one more stroke or erasure, which has led to `scribbles`."""
        pixels = np.flatnonzero(scribbles != self.scribbles)
        numbers = np.where(scribbles.take(pixels), int(self.order.max()) + 1, 0)
        return Marks(scribbles, _with_values(self.order, pixels, narrowed(numbers)), self.box)

    def differences(self, other: "Marks") -> Array:
        """The flat indices of the pixels whose class or order differs."""
        return np.flatnonzero((self.scribbles != other.scribbles) | (self.order != other.order))

    def equals(self, other: "Marks") -> bool:
        return self.box == other.box and not self.differences(other).size


class _Patch(NamedTuple):
    """Marks, stored as the pixels in which they differ from their neighbours in the history."""

    pixels: Array
    scribbles: Array
    order: Array
    box: Box | None
    serial: int

    @classmethod
    def of(cls, marks: Marks, pixels: Array) -> "_Patch":
        scribbles, order = marks.scribbles.take(pixels), marks.order.take(pixels)
        return cls(pixels, scribbles, order, marks.box, marks.serial)

    def applied_to(self, marks: Marks) -> Marks:
        scribbles = _with_values(marks.scribbles, self.pixels, self.scribbles)
        order = _with_values(marks.order, self.pixels, self.order)
        return Marks(scribbles, order, self.box, self.serial)


class History:
    """The present `marks`, with unlimited undo and redo."""

    def __init__(self, marks: Marks) -> None:
        self.marks = marks
        self.past: list[_Patch] = []
        self.future: list[_Patch] = []

    def copy(self) -> "History":
        other = History(self.marks)
        other.past, other.future = list(self.past), list(self.future)
        return other

    def record(self, marks: Marks) -> None:
        """Make `marks` the present ones, unless they are the same."""
        pixels = marks.differences(self.marks)
        if pixels.size or marks.box != self.marks.box:
            self.past.append(_Patch.of(self.marks, pixels))
            self.future.clear()
            self.marks = marks

    def undo(self) -> bool:
        return self._move(self.past, self.future)

    def redo(self) -> bool:
        return self._move(self.future, self.past)

    def follow(self, scribbles: Array) -> None:
        """Catch up with a front end that has an undo of its own, and reports only its pixels.

        If the history has held these `scribbles`, go back or forward to them, which restores their
        order. Otherwise they are a new stroke.
        """
        for patches, move in (self.past, self.undo), (self.future, self.redo):
            for steps, n_different in enumerate(self._distances(scribbles, patches)):
                if not n_different:
                    for _ in range(steps):
                        move()
                    return
        self.record(self.marks.painted(scribbles))

    def _distances(self, scribbles: Array, patches: list[_Patch]) -> Iterator[int]:
        """How many pixels differ from `scribbles`: now, and after each of the patches."""
        differs = self.marks.scribbles != scribbles
        count = int(np.count_nonzero(differs))
        yield count
        for patch in reversed(patches):
            patched = patch.scribbles != scribbles.take(patch.pixels)
            count += int(patched.sum()) - int(differs.take(patch.pixels).sum())
            differs.put(patch.pixels, patched)
            yield count

    def _move(self, source: list[_Patch], destination: list[_Patch]) -> bool:
        if not source:
            return False
        patch = source.pop()
        destination.append(_Patch.of(self.marks, patch.pixels))
        self.marks = patch.applied_to(self.marks)
        return True


def brushed(scribbles: Array, points: Array, label: int, radius: float) -> Array:
    """A copy with a round brush dragged through (row, column) points, at least one pixel wide."""
    painted = scribbles.astype(np.promote_types(scribbles.dtype, np.min_scalar_type(label)))
    width = min(max(round(2 * radius) - 1, 1), 2**15 - 1)
    # The thinnest line runs between whole pixels, so that it includes the ones pointed at.
    bits = _SUBPIXEL_BITS if width > 1 else 0
    path = np.rint(points[[0, *range(len(points))], ::-1] * 2**bits).astype(np.int32)
    cv2.polylines(painted, [np.ascontiguousarray(path)], False, (label,), width, cv2.LINE_8, bits)
    return painted


def narrowed(numbers: Array) -> Array:
    """Whole numbers of at least 0, in the smallest type that holds them."""
    return numbers.astype(np.min_scalar_type(int(numbers.max(initial=0))), copy=False)


def _with_values(array: Array, pixels: Array, values: Array) -> Array:
    result = array.astype(np.promote_types(array.dtype, values.dtype))
    result.put(pixels, values)
    return result
