"""What the user has marked, and the history of it."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from gridcrf.io._depth import Pixels
from gridcrf_apps._gui.painter.rendering import Box, Shape

_SUBPIXEL_BITS = 4
_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Marks:
    """Strokes and a box. They never change, so one thread can solve while another paints.

    Marks that undo or redo brings back have the `serial` that they had before.
    """

    strokes: Pixels
    box: Box | None = None
    serial: int = field(default_factory=_serials.__next__)

    def __post_init__(self) -> None:
        self.strokes.flags.writeable = False

    @cached_property
    def classes(self) -> tuple[int, ...]:
        """Those with strokes; and with a box, 1 for its inside and 2 for its outside."""
        stroked = np.flatnonzero(np.bincount(self.strokes[self.strokes > 0])).tolist()
        return tuple(sorted({*stroked, *((1, 2) if self.box else ())}))


class _Step(NamedTuple):
    """How to get back to other marks. It holds only the pixels that differ."""

    places: Pixels
    values: Pixels
    box: Box | None
    serial: int


class History:
    """The present `marks`, with unlimited undo and redo."""

    def __init__(self, marks: Marks) -> None:
        self.marks = marks
        self.past: list[_Step] = []
        self.future: list[_Step] = []

    def record(self, marks: Marks) -> None:
        """Go on to new marks, unless they are the same."""
        old = self.marks
        places = np.flatnonzero(marks.strokes != old.strokes)
        if places.size or marks.box != old.box:
            self.past.append(_Step(places, old.strokes.take(places), old.box, old.serial))
            self.future.clear()
            self.marks = marks

    def undo(self) -> bool:
        return self._travel(self.past, self.future)

    def redo(self) -> bool:
        return self._travel(self.future, self.past)

    def _travel(self, source: list[_Step], destination: list[_Step]) -> bool:
        if not source:
            return False
        old, step = self.marks, source.pop()
        destination.append(_Step(step.places, old.strokes.take(step.places), old.box, old.serial))
        strokes = old.strokes.astype(np.promote_types(old.strokes.dtype, step.values.dtype))
        strokes.put(step.places, step.values)
        self.marks = Marks(strokes, step.box, step.serial)
        return True


def brush(strokes: Pixels, points: Pixels, label: int, radius: float) -> None:
    """Drag a round brush through (row, column) points. A radius under 1 draws one pixel wide."""
    width = min(max(round(2 * radius) - 1, 1), 2**15 - 1)
    # A line of one pixel is drawn between whole pixels, so that it includes the ones pointed at.
    bits = _SUBPIXEL_BITS if width > 1 else 0
    path = np.rint(points[[0, *range(len(points))], ::-1] * 2**bits).astype(np.int32)
    cv2.polylines(strokes, [np.ascontiguousarray(path)], False, (label,), width, cv2.LINE_8, bits)


def blank(shape: Shape) -> Marks:
    return Marks(np.zeros(shape, np.uint8))
