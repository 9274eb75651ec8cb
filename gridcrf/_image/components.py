"""Principal components of an image's channels, for any number of axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.threads import parallel_map

Array = NDArray[Any]

_PIXELS_AT_ONCE = 1 << 15  # A run of this length stays in the cache.
_FEW_COMPONENTS = 6  # BLAS would wake its threads for next to nothing.
_LARGEST_COMPONENT = 1e6  # Its fourth power is still a float32.


def principal_axes(covariance: Array, most: int) -> tuple[Array, Array]:
    """The largest variances in falling order, and their (N, C) unit axes."""
    variances, vectors = np.linalg.eigh(covariance)
    return variances[::-1][:most], vectors.T[::-1][:most]


def projected(pixels: Array, axes: Array, centred: Callable[[Array], Array]) -> NDArray[np.float32]:
    """(..., C) pixels as (N, ...) planes. `centred` prepares each (C, n) run of them for `axes`."""
    *shape, channels = pixels.shape
    planes = np.empty((len(axes), *shape), np.float32)
    step = max(1, _PIXELS_AT_ONCE // math.prod(shape[1:]))

    def convert(top: int) -> None:
        run = centred(np.moveaxis(pixels[top : top + step], -1, 0).copy().reshape(channels, -1))
        mixed = axes @ run if len(axes) > _FEW_COMPONENTS else np.einsum("pc,cn->pn", axes, run)
        part = planes[:, top : top + step]
        mixed.reshape(part.shape).clip(-_LARGEST_COMPONENT, _LARGEST_COMPONENT, out=part)

    parallel_map(convert, range(0, shape[0], step))
    return planes
