"""Pooling, blurring and normalising stacks of planes, (N, H, W) float32."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._regions import Region, Shape

Planes = NDArray[np.float32]
Labels = NDArray[np.integer[Any]]

EVERYWHERE: Region = (slice(None), slice(None))

_LARGEST_COST = 50  # exp(-50) is nothing, and still a normal float32.


def shape_within(shape: Shape, pixels: float) -> Shape:
    """`shape`, scaled down if need be to about so many pixels."""
    scale = min(1.0, math.sqrt(pixels / math.prod(shape)))
    return tuple(max(1, round(length * scale)) for length in shape)


def cell_of(position: Any, length: int, cells: int) -> Any:
    """Which cell holds a pixel, when `length` pixels are pooled into `cells`."""
    return (2 * position + 1) * cells // (2 * length)


def pooled(planes: Planes, shape: Shape) -> Planes:
    """The mean over each cell of a coarser lattice."""
    for axis, cells in enumerate(shape, start=1):
        length = planes.shape[axis]
        if cells == length:
            continue
        sizes = np.bincount(cell_of(np.arange(length), length, cells))
        planes = np.add.reduceat(planes, np.cumsum(sizes) - sizes, axis)
        planes /= sizes[:, None] if axis == 1 else sizes
    return planes


def blurred(planes: Planes) -> Planes:
    """A binomial blur of axes 1 and 2, with a standard deviation of one step and a radius of 2."""
    planes = np.pad(planes, [(0, 0), (2, 2), (2, 2)] + [(0, 0)] * (planes.ndim - 3), "edge")
    for _ in range(4):
        planes = planes[:, 1:] + planes[:, :-1]
        planes = planes[:, :, 1:] + planes[:, :, :-1]
    planes /= 256
    return planes


def one_hot(labels: Labels, count: int) -> Planes:
    return np.equal(labels, np.arange(count)[:, None, None]).astype(np.float32)


def softmin(costs: Planes) -> Planes:
    """Probabilities in proportion to exp(-cost), over the first axis."""
    odds: Planes = costs.min(axis=0) - costs
    possible = odds > -_LARGEST_COST
    np.exp(np.maximum(odds, -_LARGEST_COST, out=odds), out=odds)
    odds *= possible
    odds /= odds.sum(axis=0)
    return odds


def channels_last(planes: Planes) -> Planes:
    return np.moveaxis(planes, 0, 2)


def shares(planes: Planes) -> Planes:
    """Each plane over its sum. An empty plane stays empty."""
    return np.asarray(planes / np.maximum(planes.sum(axis=(1, 2), keepdims=True), 1e-9))
