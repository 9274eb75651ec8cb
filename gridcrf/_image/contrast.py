"""Contrast-sensitive edge weights: a boundary is cheap where the image has an edge.

The scale belongs to the whole image and the weights are local, so tiles that share a scale agree.
Images are (H, W, C) or (Z, H, W, C) floats with any strides; channels stored as planes are fastest.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.stencil import NEIGHBOURHOODS, Numbering, Stencil
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._regions import Shape, Spacing

Floats = NDArray[np.float32]

_LARGEST_EXPONENT = 30  # Beyond it, weights become denormal numbers, which are slow.


@lru_cache(maxsize=64)
def stencil_of(shape: Shape, connectivity: int) -> Stencil:
    return Stencil(shape, NEIGHBOURHOODS[connectivity])


def edge_lengths(connectivity: int, spacing: Spacing | None = None) -> Floats:
    """(D, 1, ...): how far apart the pixels are in each direction."""
    offsets = np.array(NEIGHBOURHOODS[connectivity])
    lengths = np.linalg.norm(offsets * np.array(spacing or 1), axis=1)
    return np.asarray(lengths, np.float32).reshape(-1, *[1] * offsets.shape[1])


def squared_differences(image: Floats, connectivity: int) -> Floats:
    """(D, ...) squared colour distances across edges; 0 where an edge would leave the lattice."""
    *shape, channels = image.shape
    planes = np.ascontiguousarray(np.moveaxis(image, -1, 0), np.float32).reshape(channels, -1)
    numbering = stencil_of(tuple(shape), connectivity).numbering
    squares = np.empty((connectivity // 2, planes.shape[1]), np.float32)
    parallel_map(
        lambda band: _write_squares(planes, numbering, band, squares),
        row_bands(math.prod(shape[:-1]), shape[-1] * channels),
    )
    return squares.reshape(-1, *shape)


@lean_kernel
def _write_squares(
    planes: Floats, numbering: Numbering, band: tuple[int, int], squares: Floats
) -> None:
    for y in range(*band):
        for d in range(len(squares)):
            squares[d, y * numbering.width : (y + 1) * numbering.width] = 0
            first, last = numbering.joined(y, d, 1)
            row = squares[d, first:last]
            for channel in range(len(planes)):
                near, far = planes[channel, first:], planes[channel, first + numbering.steps[d] :]
                for x in range(len(row)):
                    row[x] += (near[x] - far[x]) * (near[x] - far[x])


def mean_contrast(image: Floats) -> np.float32:
    """The mean squared distance between pixels that share a face."""
    return np.float32(squared_differences(image, 2 * (image.ndim - 1)).mean())


def contrast_scale(*parts: Floats) -> float:
    """Twice the mean contrast (Rother et al. 2004); 1 if flat."""
    return 2 * float(np.mean(list(map(mean_contrast, parts)))) or 1.0


def contrast_weights(
    image: Floats,
    scale: float,
    connectivity: int,
    floor: float = 0.0,
    spacing: Spacing | None = None,
) -> Floats:
    """(D, ...) weights, `(floor + exp(-squared distance / scale)) / length of the edge`."""
    weights, lengths = squared_differences(image, connectivity), edge_lengths(connectivity, spacing)

    def convert(direction: int) -> None:
        plane = weights[direction]
        np.minimum(plane, _LARGEST_EXPONENT * scale, out=plane)
        plane /= -scale
        np.exp(plane, out=plane)
        plane += floor
        plane /= lengths[direction]

    parallel_map(convert, range(len(weights)))
    return weights
