"""Separate round objects that touch, at the necks between them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import measure, morphology, segmentation

_WIDEST_NECK = 0.8  # Of the smaller object's width. Equal discs part at 1.2 radii between centres.
_CONVEX = 0.85  # A hole's share of its convex hull.


def split_at_necks(numbers: NDArray[np.int32], spacing: tuple[float, ...]) -> NDArray[np.int32]:
    """Number the parts of each numbered region, from 1."""
    parts, count = np.zeros_like(numbers), 0
    for number, box in enumerate(ndimage.find_objects(numbers), start=1):
        # No margin past the picture's border: what is cut off there is not a neck.
        around = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
        inside = numbers[around] == number
        found = _parts(inside, spacing)[inside]
        parts[around][inside] = count + np.unique(found, return_inverse=True)[1] + 1
        count = parts[around].max()
    return parts


def _parts(inside: NDArray[np.bool_], spacing: tuple[float, ...]) -> NDArray[Any]:
    solid = _without_inclusions(inside)
    if solid.all():
        return solid
    radius = ndimage.distance_transform_edt(solid, sampling=spacing)
    # Each peak is lowered by what a neck must take off it, and at least by a pixel's roughness.
    # Peaks that no such neck parts then flood into one plateau (Vincent, 1993).
    lowered = np.clip(radius - min(spacing), 0, _WIDEST_NECK * radius)
    plateaus = morphology.local_maxima(morphology.reconstruction(lowered, radius))
    centres = measure.label(plateaus & solid)
    if centres.max() < 2:
        return solid
    return np.asarray(segmentation.watershed(-radius, centres, inside.ndim, mask=solid))


def _without_inclusions(inside: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Fill pinholes and nucleoli, but not the concave gaps that a cluster of discs encloses."""
    solid: NDArray[np.bool_] = ndimage.binary_fill_holes(inside)
    if inside.ndim == 2:  # Between balls, the gaps are open.
        for hole in measure.regionprops(measure.label(solid & ~inside, connectivity=1)):
            if hole.solidity < _CONVEX:
                solid[hole.slice] &= ~hole.image
    return solid
