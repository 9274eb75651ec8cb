"""Pooling, blurring and normalising stacks of planes, (N, ...) float32."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._image.blur import blur
from gridcrf._regions import Shape, Spacing, length_for, steps_for

Planes = NDArray[np.float32]
Labels = NDArray[np.integer[Any]]

_LARGEST_COST = 50  # exp(-50) is nothing, and still a normal float32.


class Grid(NamedTuple):
    """The pixels of an image, or coarser cells that cover it."""

    shape: Shape
    spacing: Spacing

    def coarsened(self, cells: float) -> "Grid":
        """About so many cells, if there are more. Thick slices are the last to be merged."""
        side = max(1.0, length_for(math.prod(self.shape) / cells, self.spacing))
        shape = (n * min(1, step / side) for n, step in zip(self.shape, self.spacing, strict=True))
        return Grid(
            tuple(max(1, round(length)) for length in shape),
            tuple(max(1.0, step / side) for step in self.spacing),
        )


def cell_of(position: Any, length: int, cells: int) -> Any:
    """Which cell holds a pixel, when `length` pixels are pooled into `cells`."""
    return (2 * position + 1) * cells // (2 * length)


def frame_of(shape: Shape) -> NDArray[np.bool_]:
    frame = np.ones(shape, np.bool_)
    frame[(slice(1, -1),) * len(shape)] = False
    return frame


def pooled(planes: Planes, shape: Shape) -> Planes:
    """The mean over each cell of a coarser lattice."""
    for axis, cells in enumerate(shape, start=1):
        length = planes.shape[axis]
        if cells == length:
            continue
        sizes = np.bincount(cell_of(np.arange(length), length, cells))
        planes = np.add.reduceat(planes, np.cumsum(sizes) - sizes, axis)
        planes /= sizes.reshape(-1, *[1] * (len(shape) - axis))
    return planes


def blurred(planes: Planes, spacing: Spacing) -> Planes:
    """With a standard deviation of one step of the finest axis."""
    return blur(planes, steps_for(1, spacing, least=0), "edge")


def one_hot(labels: Labels, count: int) -> Planes:
    return np.equal.outer(np.arange(count), labels).astype(np.float32)


def softmin(costs: Planes) -> Planes:
    """Probabilities in proportion to exp(-cost), over the first axis."""
    odds: Planes = costs.min(axis=0) - costs
    possible = odds > -_LARGEST_COST
    np.exp(np.maximum(odds, -_LARGEST_COST, out=odds), out=odds)
    odds *= possible
    odds /= odds.sum(axis=0)
    return odds


def channels_last(planes: Planes) -> Planes:
    return np.moveaxis(planes, 0, -1)


def pixel_axes(planes: NDArray[Any]) -> tuple[int, ...]:
    return tuple(range(1, planes.ndim))


def shares(planes: Planes) -> Planes:
    """Each plane over its sum. An empty plane stays empty."""
    return np.asarray(planes / np.maximum(planes.sum(axis=pixel_axes(planes), keepdims=True), 1e-9))
