"""Stacks of planes: the layout in which the tasks hold channels and classes.

A stack is (N, ...) float32. A plane has the two axes of a picture or the three of a volume.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._regions import Shape

Planes = NDArray[np.float32]
Mask = NDArray[np.bool_]


def channels_last(planes: Planes) -> Planes:
    return np.moveaxis(planes, 0, -1)


def pixel_axes(planes: NDArray[Any]) -> tuple[int, ...]:
    """All axes but the first."""
    return tuple(range(1, planes.ndim))


def normalised(planes: Planes) -> Planes:
    """Divide each plane by its sum. A plane of zeros stays as it is."""
    return np.asarray(planes / np.maximum(planes.sum(axis=pixel_axes(planes), keepdims=True), 1e-9))


def border_of(shape: Shape) -> Mask:
    """True on the outermost pixels of a lattice."""
    border = np.ones(shape, np.bool_)
    border[(slice(1, -1),) * len(shape)] = False
    return border
