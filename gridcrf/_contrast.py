"""Contrast-sensitive edge weights: a boundary is cheap where the image has an edge.

The scale belongs to the whole image and the weights are local, so tiles that share a scale agree.
Images are (H, W, C) floats with any strides; channels stored as planes are fastest.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.threads import parallel_map
from gridcrf._model import OFFSETS, edge_ends

Floats = NDArray[np.float32]

# (4, 1, 1): how far apart the pixels are in each direction.
EDGE_LENGTHS = np.array([math.hypot(*offset) for offset in OFFSETS], np.float32).reshape(-1, 1, 1)
_LARGEST_EXPONENT = 30  # Beyond it, weights become denormal numbers, which are slow.


def squared_differences(image: Floats, connectivity: int) -> Floats:
    """(D, H, W) squared colour distances across edges; 0 where an edge would leave the lattice."""
    squares = np.zeros((connectivity // 2, *image.shape[:2]), np.float32)

    def fill(direction: int) -> None:
        near, far = edge_ends(direction)
        for plane in np.moveaxis(image, 2, 0):
            difference = plane[near] - plane[far]
            squares[direction][near] += np.square(difference, out=difference)

    parallel_map(fill, range(len(squares)))
    return squares


def contrast_scale(*parts: Floats) -> float:
    """Twice the mean squared distance between 4-neighbours (Rother et al. 2004); 1 if flat."""
    return 2 * float(np.mean([squared_differences(part, 4).mean() for part in parts])) or 1.0


def contrast_weights(image: Floats, scale: float, connectivity: int, floor: float = 0.0) -> Floats:
    """(D, H, W) weights, `(floor + exp(-squared distance / scale)) / length of the edge`."""
    weights = squared_differences(image, connectivity)

    def convert(direction: int) -> None:
        plane = weights[direction]
        np.minimum(plane, _LARGEST_EXPONENT * scale, out=plane)
        plane /= -scale
        np.exp(plane, out=plane)
        plane += floor
        plane /= EDGE_LENGTHS[direction]

    parallel_map(convert, range(len(weights)))
    return weights
