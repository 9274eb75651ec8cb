"""Tell opacity from a measurement. Many writers tag any second or fourth band as alpha."""

import numpy as np

from gridcrf._image.levels import full_scale
from gridcrf.io._axes import Array

_CROP = 256
_ROUNDING = 2  # The second difference that rounding leaves in a smooth ramp of integers.


def looks_like_alpha(band: Array) -> bool:
    """Opacity is mostly none or full, or else smooth. A measured (..., H, W) band has texture."""
    page = band[tuple(length // 2 for length in band.shape[:-2])]
    corners = (np.maximum(np.subtract(page.shape, _CROP), 0) * step // 4 for step in (1, 2, 3))
    crops = np.array([np.asarray(page[y : y + _CROP, x : x + _CROP]) for y, x in corners], float)
    full = full_scale(band.dtype)
    if not 0 <= crops.min() <= crops.max() <= full:
        return False
    between = (crops > 0) & (crops < full)
    if 2 * between.sum() <= np.count_nonzero(crops) or crops.shape[-1] < 4:
        return True
    if np.abs(np.diff(crops)).mean() > full / 4:  # No scene leaps like that, but a dither does.
        return True
    least = max(_ROUNDING * (band.dtype.kind != "f"), 0.004 * np.ptp(crops))
    bends = np.diff(crops, 2)
    zigzags = (bends[..., 1:] * bends[..., :-1] < -(least**2)) & between[..., 1:-2]
    return bool(zigzags.sum() < 0.04 * between.sum())
