"""How near an image is to a clean reference."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf.support import value_range

_WINDOW = 7
_BAND_ROWS = 256


class Quality(NamedTuple):
    """PSNR in decibels (infinite for equal images), and SSIM (NaN under 7 x 7 pixels)."""

    psnr: float
    ssim: float

    def __str__(self) -> str:
        return f"PSNR {self.psnr:.2f} dB, SSIM {self.ssim:.4f}"


def image_quality(
    image: ArrayLike, reference: ArrayLike, *, data_range: float | None = None
) -> Quality:
    """Score an image against a clean one, as ``gridcrf denoise --reference`` does.

    Parameters
    ----------
    image, reference
        (H, W) or (H, W, C), of one shape and in the same units. Values that either masks, as a
        NumPy masked array, are not scored.
    data_range
        White minus black. By default it comes from `reference`: 255 for 8 bits; for deeper
        integers the least of 255, 1023, 4095, 16383 and 65535 that holds them; 1 or 255 for floats
        on those scales; otherwise the greatest value minus the least.

    Returns
    -------
    Quality
        ``psnr`` and ``ssim``. SSIM is scikit-image's, with its 7 x 7 window, averaged by channel.
    """
    from scipy import ndimage
    from skimage.metrics import structural_similarity

    image, reference = np.atleast_3d(image), np.atleast_3d(reference)
    if image.shape != reference.shape or image.ndim != 3 or image.size == 0:
        raise ValueError(
            "image and reference must be (H, W) or (H, W, C) arrays of one shape; "
            f"got {image.shape} and {reference.shape}"
        )
    hidden = np.ma.getmaskarray(image) | np.ma.getmaskarray(reference)
    image, reference = np.ma.getdata(image), np.ma.getdata(reference)
    known = reference[~hidden] if hidden.any() else reference
    if known.size == 0:
        raise ValueError("image and reference have no value that neither masks")
    low, high = value_range(known) if data_range is None else (0, data_range)
    if not 0 < high - low < math.inf:
        raise ValueError(f"data_range must be a positive number; got {data_range}")

    def bands(rows: slice) -> list[NDArray[Any]]:
        # In bands, because SSIM makes a dozen float64 copies of what it is given.
        pair = (np.where(hidden[rows], 0, pixels[rows]) for pixels in (image, reference))
        return [pixels.astype(np.float64) / (high - low) for pixels in pair]

    tops = range(0, len(image), _BAND_ROWS)
    squared_error = sum(
        np.square(np.subtract(*bands(slice(top, top + _BAND_ROWS)))).sum() for top in tops
    )
    psnr = math.inf if squared_error == 0 else -10 * math.log10(squared_error / known.size)
    if min(image.shape[:2]) < _WINDOW:
        return Quality(psnr, math.nan)

    total, count, inner = 0.0, 0, slice(_WINDOW // 2, -(_WINDOW // 2))
    for top in range(0, len(image) - _WINDOW + 1, _BAND_ROWS):
        rows = slice(top, top + _BAND_ROWS + _WINDOW - 1)
        local = structural_similarity(*bands(rows), data_range=1, channel_axis=2, full=True)[1]
        is_whole = ~ndimage.maximum_filter(hidden[rows], (_WINDOW, _WINDOW, 1))[inner, inner]
        total, count = total + local[inner, inner][is_whole].sum(), count + is_whole.sum()
    return Quality(psnr, float(total / count) if count else math.nan)
