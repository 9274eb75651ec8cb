"""What the user has marked: strokes, a box, or both."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import ArgumentError, maskable_array, plain_array
from gridcrf._image.planes import Mask, Planes
from gridcrf._image.resampling import cell_of
from gridcrf._labels.masks import MOST_CLASSES, whole_numbers
from gridcrf._labels.probabilities import Labels
from gridcrf._regions import Region, Shape, shape_of


class Box(NamedTuple):
    """Rows top to bottom - 1 and columns left to right - 1, as in a slice."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def inside(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)


class Scribbles(NamedTuple):
    """Stroked pixels, listed in reading order, and perhaps a box. Label k stands for `classes[k]`.

    With a box, label 0 is the object inside it and label 1 the background around it.
    """

    shape: Shape
    classes: Labels
    positions: NDArray[np.intp]  # (axes, N)
    labels: Labels  # (N,)
    order: Labels  # (N,): the number of each pixel's stroke
    box: Box | None

    @property
    def values(self) -> Labels:
        """(N,): the class of each stroked pixel."""
        return self.classes[self.labels]

    def only(self, chosen: Mask) -> "Scribbles":
        """Some of the stroked pixels, with the same labels and box."""
        return self._replace(
            positions=self.positions[:, chosen],
            labels=self.labels[chosen],
            order=self.order[chosen],
        )

    def up_to(self, number: int) -> "Scribbles":
        """What had been drawn after that stroke, without the classes that came later."""
        drawn = self.only(self.order <= number)
        classes = _classes_of(drawn.values, self.box)
        return drawn._replace(classes=classes, labels=classes.searchsorted(drawn.values))

    def newest(self) -> "Scribbles":
        """The last stroke alone."""
        return self.only(self.order == self.order.max(initial=0))._replace(box=None)

    def background(self) -> int | None:
        """Its label, where a box or a single class says which it is."""
        return 1 if self.box else 0 if self.classes[0] == 0 else None

    def with_rest(self) -> "Scribbles":
        """If only one class is marked, class 0 comes before it and stands for the rest."""
        if len(self.classes) > 1:
            return self
        return self._replace(classes=np.insert(self.classes, 0, 0), labels=self.labels + 1)

    def cells(self, shape: Shape) -> tuple[NDArray[np.intp], ...]:
        """Where the stroked pixels lie on a grid over the image."""
        return tuple(map(cell_of, self.positions, self.shape, shape))

    def counts(self, shape: Shape) -> Planes:
        """(K, ...): the stroked pixels of each class in each cell of a grid over the image.

        A cell that lies wholly outside the box, and has no stroke, counts as one of background.
        """
        counts = np.zeros((len(self.classes), *shape), np.float32)
        np.add.at(counts, (self.labels, *self.cells(shape)), np.float32(1))
        if self.box:
            outside = np.asarray(~counts.any(axis=0))
            outside[self.box_on(shape).inside] = False
            counts[1] += outside
        return counts

    def box_on(self, shape: Shape) -> Box:
        """The cells that the box touches."""
        assert self.box
        top, left = map(cell_of, self.box[:2], self.shape, shape)
        bottom, right = map(cell_of, (self.box.bottom - 1, self.box.right - 1), self.shape, shape)
        return Box(top, left, bottom + 1, right + 1)

    def within(self, window: Region) -> "Scribbles":
        """The scribbles in a part of the image."""
        start = np.array([side.start for side in window])
        shape = shape_of(window)
        band = slice(*np.searchsorted(self.positions[0], [window[0].start, window[0].stop]))
        positions = self.positions[:, band] - start[:, None]
        kept = ((positions.T >= 0) & (shape > positions.T)).all(axis=1)
        box = self.box and Box(*np.clip(np.reshape(self.box, (2, 2)) - start, 0, shape).flat)
        in_band = Scribbles(
            shape, self.classes, positions, self.labels[band], self.order[band], box
        )
        return in_band.only(kept)


def constrained(costs: Planes, counts: Planes) -> Planes:
    """`costs`, but a site with strokes can only take one of their classes."""
    return np.where((counts == 0) & counts.any(axis=0), np.float32(np.inf), costs)


def checked_scribbles(
    scribbles: ArrayLike | None, box: ArrayLike | None, order: ArrayLike | None, shape: Shape
) -> Scribbles:
    """The arguments of `segment`, for an image of `shape`."""
    if len(shape) > 2 and box is not None:
        raise ArgumentError("box", "is for pictures only: draw strokes on some slices of a volume")
    if scribbles is None and box is None:
        raise ValueError(
            "there is nothing to segment from: pass scribbles, with a stroke on the object, "
            "or box=(top, left, bottom, right) around the object"
        )
    checked = None if box is None else _checked_box(box, shape)
    strokes = _checked_plane("scribbles", scribbles, shape)
    positions = np.array(np.unravel_index(np.flatnonzero(strokes != 0), shape))
    values = strokes[*positions]
    classes = _classes_of(values, checked)
    if len(classes) == 0:
        raise ArgumentError(
            "scribbles",
            "has no strokes: mark some pixels of the object with a class, such as 1 "
            "(0 means unmarked)",
        )
    if len(classes) > MOST_CLASSES:
        raise ArgumentError(
            "scribbles",
            f"may have up to {MOST_CLASSES} classes, got {len(classes)} classes: each value above "
            "0 is a class, so strokes must not be blurred or interpolated",
        )
    numbers = _checked_plane("order", order, shape)[*positions].astype(np.int64)
    return Scribbles(shape, classes, positions, classes.searchsorted(values), numbers, checked)


def _classes_of(values: Labels, box: Box | None) -> Labels:
    """With a box, classes 1 and 2 are always there, as the object and the background."""
    return np.union1d(values, np.array([1, 2] if box else [], values.dtype))


def _checked_plane(name: str, plane: ArrayLike | None, shape: Shape) -> Labels:
    """A whole number for each pixel. What is hidden or not given is 0."""
    if plane is None:
        return np.broadcast_to(np.uint8(0), shape)
    array = np.ma.filled(maskable_array(name, plane), 0)
    if array.shape != shape:
        raise ArgumentError(
            name,
            f"must have one number for each pixel of the image, shape {shape}, got shape "
            f"{array.shape}",
        )
    array = whole_numbers(name, array)
    if array.min() < 0:
        raise ArgumentError(name, f"must be 0 or more at each pixel, got {array.min()}")
    return array


def _checked_box(box: ArrayLike, shape: Shape) -> Box:
    """The part of `box` that lies in the image, grown to whole pixels."""
    sides = plain_array("box", box).astype(np.float64)
    if sides.shape != (4,) or not np.isfinite(sides).all():
        raise ArgumentError("box", f"must be four numbers (top, left, bottom, right), got {box!r}")
    came = "(" + ", ".join(f"{side:g}" for side in sides) + ")"
    if (sides[:2] >= sides[2:]).any():
        raise ArgumentError(
            "box",
            f"must be (top, left, bottom, right) with top < bottom and left < right, got {came}",
        )
    start, stop = np.clip([np.floor(sides[:2]), np.ceil(sides[2:])], 0, shape).astype(int)
    if (start >= stop).any():
        raise ArgumentError(
            "box",
            f"must overlap the image's {shape[0]} rows and {shape[1]} columns, got "
            f"(top, left, bottom, right) = {came}",
        )
    return Box(*start.tolist(), *stop.tolist())
