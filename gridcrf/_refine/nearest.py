"""The two objects that are nearest to each pixel."""

import math

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._image.planes import Planes
from gridcrf._regions import Spacing

ObjectIndices = NDArray[np.int32]
NONE = -1


def two_nearest(
    objects: ObjectIndices, spacing: Spacing, reach: float
) -> tuple[ObjectIndices, Planes]:
    """The nearest object and the second nearest, and their distances, as two (2, ...) arrays.

    An object is NONE if there is none within `reach`. Squared distances add up over the axes, so
    one pass along each is exact.
    """
    found = np.stack([objects, np.full_like(objects, NONE)])
    squares = np.where(found == NONE, np.float32(reach**2), np.float32(0))
    for axis, step in enumerate(spacing):
        lines = 2, -1, objects.shape[axis], math.prod(objects.shape[axis + 1 :])
        before = found.reshape(lines), squares.reshape(lines)
        found, squares = before[0].copy(), before[1].copy()
        _scan_axis(*before, np.float32(step), found, squares)
    return found.reshape(2, *objects.shape), np.sqrt(squares).reshape(2, *objects.shape)


@lean_kernel
def _scan_axis(
    offered: ObjectIndices,
    at_squares: Planes,
    step: np.float32,
    found: ObjectIndices,
    squares: Planes,
) -> None:
    _, blocks, length, width = found.shape
    for b in range(blocks):
        for i in range(length):
            for x in range(width):
                first, second = found[0, b, i, x], found[1, b, i, x]
                least, next_least = squares[0, b, i, x], squares[1, b, i, x]
                for away in range(1, length):
                    extra = np.float32(away * step) ** 2
                    if extra >= next_least:
                        break
                    for j in (i - away, i + away):
                        for rank in range(2 if 0 <= j < length else 0):
                            other, square = (
                                offered[rank, b, j, x],
                                at_squares[rank, b, j, x] + extra,
                            )
                            if square >= next_least:
                                break
                            if other == first:
                                least = min(least, square)
                            elif square < least:
                                first, second, least, next_least = other, first, square, least
                            else:
                                second, next_least = other, square
                found[0, b, i, x], found[1, b, i, x] = first, second
                squares[0, b, i, x], squares[1, b, i, x] = least, next_least
