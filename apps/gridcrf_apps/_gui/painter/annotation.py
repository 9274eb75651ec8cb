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
class Annotation:
    """All that the user has drawn. It is immutable, so one thread can solve as another paints.

    Attributes
    ----------
    scribbles
        Each pixel's class, or 0 where it is unmarked.
    order
        The number of the stroke that painted each pixel, as `gridcrf.segment` takes it.
    box
        Around the object.
    serial
        Identifies this annotation. Undo and redo bring it back too.
    """

    scribbles: Array
    order: Array
    box: Box | None = None
    serial: int = field(default_factory=lambda: next(_serials))

    def __post_init__(self) -> None:
        self.scribbles.flags.writeable = self.order.flags.writeable = False

    @classmethod
    def at_once(cls, scribbles: Array, box: Box | None = None) -> "Annotation":
        """Strokes that have no order."""
        return cls(scribbles, np.zeros(scribbles.shape, np.uint8), box)

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> "Annotation":
        return cls.at_once(np.zeros(shape, np.uint8))

    @cached_property
    def classes(self) -> tuple[int, ...]:
        """The classes with strokes. A box adds 1 for its inside and 2 for its outside."""
        stroked = np.unique(self.scribbles[self.scribbles > 0]).tolist()
        return tuple(sorted({*stroked, *((1, 2) if self.box else ())}))

    def painted(self, scribbles: Array) -> "Annotation":
        """The annotation after one more stroke or erasure, which has led to `scribbles`."""
        pixels = np.flatnonzero(scribbles != self.scribbles)
        numbers = np.where(scribbles.take(pixels), int(self.order.max()) + 1, 0)
        return Annotation(scribbles, _with_values(self.order, pixels, narrowed(numbers)), self.box)

    def differences(self, other: "Annotation") -> Array:
        """The flat indices of the pixels whose class or order differs."""
        return np.flatnonzero((self.scribbles != other.scribbles) | (self.order != other.order))

    def equals(self, other: "Annotation") -> bool:
        return self.box == other.box and not self.differences(other).size


class _Patch(NamedTuple):
    """An annotation, stored as the pixels in which it differs from its neighbour in the history."""

    pixels: Array
    scribbles: Array
    order: Array
    box: Box | None
    serial: int

    @classmethod
    def of(cls, annotation: Annotation, pixels: Array) -> "_Patch":
        scribbles, order = annotation.scribbles.take(pixels), annotation.order.take(pixels)
        return cls(pixels, scribbles, order, annotation.box, annotation.serial)

    def applied_to(self, annotation: Annotation) -> Annotation:
        scribbles = _with_values(annotation.scribbles, self.pixels, self.scribbles)
        order = _with_values(annotation.order, self.pixels, self.order)
        return Annotation(scribbles, order, self.box, self.serial)


class History:
    """The present `annotation`, with unlimited undo and redo."""

    def __init__(self, annotation: Annotation) -> None:
        self.annotation = annotation
        self.past: list[_Patch] = []
        self.future: list[_Patch] = []

    def copy(self) -> "History":
        other = History(self.annotation)
        other.past, other.future = list(self.past), list(self.future)
        return other

    def record(self, annotation: Annotation) -> None:
        """Make `annotation` the present one, unless it is the same."""
        pixels = annotation.differences(self.annotation)
        if pixels.size or annotation.box != self.annotation.box:
            self.past.append(_Patch.of(self.annotation, pixels))
            self.future.clear()
            self.annotation = annotation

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
        self.record(self.annotation.painted(scribbles))

    def _distances(self, scribbles: Array, patches: list[_Patch]) -> Iterator[int]:
        """How many pixels differ from `scribbles`: now, and after each of the patches."""
        differs = self.annotation.scribbles != scribbles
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
        destination.append(_Patch.of(self.annotation, patch.pixels))
        self.annotation = patch.applied_to(self.annotation)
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
