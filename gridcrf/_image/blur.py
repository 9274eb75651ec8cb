"""The binomial blur, for any number of axes.

With its taps spread apart it is a step of the undecimated ("a trous") pyramid, whose cost does not
grow with its scale.
"""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, kernel
from gridcrf._regions import Spacing, steps_for

Plane: TypeAlias = NDArray[np.float32]


def blur(
    array: Plane, steps: Sequence[int], border: Literal["symmetric", "edge"] = "symmetric"
) -> Plane:
    """The filter 1 4 6 4 1 along the last axes, two or more, with its taps `steps` apart on each.

    A step of 0 leaves its axis alone. `border` is as in `np.pad`.
    """
    shape, mirrors = array.shape, border == "symmetric"
    array = np.ascontiguousarray(array, np.float32)
    for axis in range(-len(steps), -2):
        if steps[axis]:
            stack = array.reshape(-1, shape[axis], math.prod(shape[axis + 1 :]))
            array = _blur_planes(stack, steps[axis], 0, mirrors)
    return _blur_planes(array.reshape(-1, *shape[-2:]), steps[-2], steps[-1], mirrors).reshape(
        shape
    )


def smoothed(planes: Plane, spacing: Spacing) -> Plane:
    """A blur whose standard deviation is one step of the finest axis."""
    return blur(planes, steps_for(1, spacing, least=0), "edge")


@kernel
def _blur_planes(stack: Plane, down: int, across: int, mirrors: bool) -> Plane:
    _, height, width = stack.shape
    result = np.empty_like(stack)
    row = np.empty(width + 4 * across, np.float32)
    middle = row[2 * across : 2 * across + width]
    shifted = row, row[across:], row[2 * across :], row[3 * across :], row[4 * across :]
    for z, plane in enumerate(stack):
        for y in range(height):
            taps = (
                plane[inside(y - 2 * down, height, mirrors)],
                plane[inside(y - down, height, mirrors)],
                plane[y],
                plane[inside(y + down, height, mirrors)],
                plane[inside(y + 2 * down, height, mirrors)],
            )
            _binomial(taps, middle if across else result[z, y])
            if across:
                for x in range(2 * across):
                    row[x] = middle[inside(x - 2 * across, width, mirrors)]
                    row[2 * across + width + x] = middle[inside(width + x, width, mirrors)]
                _binomial(shifted, result[z, y])
    return result


@inline
def inside(index: int, length: int, mirrors: bool) -> int:
    if not mirrors:
        return min(max(index, 0), length - 1)
    while not 0 <= index < length:
        index = -1 - index if index < 0 else 2 * length - 1 - index
    return index


@inline
def _binomial(taps: tuple[Plane, Plane, Plane, Plane, Plane], out: Plane) -> None:
    a, b, c, d, e = taps
    for x in range(len(out)):
        total = a[x] + e[x] + np.float32(4) * (b[x] + d[x]) + np.float32(6) * c[x]
        out[x] = total * np.float32(1 / 16)
