"""One step of the undecimated ("a trous") pyramid, whose cost does not grow with its scale."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, kernel

Plane: TypeAlias = NDArray[np.float32]


@kernel
def blur(plane: Plane, step: int) -> Plane:
    """The binomial filter 1 4 6 4 1 along both axes, taps `step` apart, mirrored at the borders."""
    height, width = plane.shape
    result = np.empty_like(plane)
    row = np.empty(width + 4 * step, np.float32)
    middle = row[2 * step : 2 * step + width]
    margin = np.concatenate((np.arange(-2 * step, 0), np.arange(width, width + 2 * step)))
    source = np.array([_mirrored(x, width) for x in margin])
    for y in range(height):
        above = plane[_mirrored(y - 2 * step, height)], plane[_mirrored(y - step, height)]
        below = plane[_mirrored(y + step, height)], plane[_mirrored(y + 2 * step, height)]
        _binomial((above[0], above[1], plane[y], below[0], below[1]), middle)
        for i in range(len(margin)):
            row[2 * step + margin[i]] = middle[source[i]]
        _binomial((row, row[step:], row[2 * step :], row[3 * step :], row[4 * step :]), result[y])
    return result


@inline
def _mirrored(index: int, length: int) -> int:
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


@inline
def _binomial(taps: tuple[Plane, Plane, Plane, Plane, Plane], out: Plane) -> None:
    a, b, c, d, e = taps
    for x in range(len(out)):
        total = a[x] + e[x] + np.float32(4) * (b[x] + d[x]) + np.float32(6) * c[x]
        out[x] = total * np.float32(1 / 16)
