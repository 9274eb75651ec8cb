"""Samples of a large image, from which a task estimates what all its tiles must share."""

import math
from itertools import product
from typing import Any

from numpy.typing import NDArray

from gridcrf._regions import Region, Shape, whole


def sample_windows(shape: Shape, sides: Shape, across: int = 3, align: int = 1) -> list[Region]:
    """Windows of one shape, spread evenly over a lattice, or the whole lattice if it is small.

    Each axis gets `across` windows of its side, or is taken whole if they would cover it. Windows
    start at multiples of `align`.
    """
    if math.prod(shape) <= math.prod(sides) * across ** len(shape):
        return [whole(shape)]

    def spans(length: int, side: int) -> list[slice]:
        if length <= across * side:
            return [slice(0, length)]
        centres = (length * (2 * i + 1) // (2 * across) for i in range(across))
        starts = ((centre - side // 2) // align * align for centre in centres)
        return [slice(start, start + side) for start in starts]

    return list(product(*map(spans, shape, sides)))


def sample_pixels(image: NDArray[Any], count: int) -> NDArray[Any]:
    """At most about `count` evenly spaced pixels of a (..., C) image, as (N, C) float64."""
    side = round(count ** (1 / (image.ndim - 1)))
    some = image[tuple(slice(None, None, -(-length // side)) for length in image.shape[:-1])]
    return some.reshape(-1, image.shape[-1]).astype(float)
