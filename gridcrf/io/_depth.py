"""Which values are black and white in an array, and conversion between bit depths."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Pixels = NDArray[Any]

# Sensors of 10, 12 and 14 bits are saved in 16-bit files, without scaling.
_INTEGER_WHITES = (255, 1023, 4095, 16383, 65535)


def value_range(pixels: Pixels) -> tuple[float, float]:
    """Return the values of black and white: a customary range if one fits, else the extremes."""
    if pixels.dtype == np.bool_:
        return 0, 1
    if pixels.dtype == np.uint8:
        return 0, 255
    finite = np.isfinite(pixels)
    values = pixels if finite.all() else pixels[finite]
    if values.size == 0:
        return 0, 1
    low, high = float(values.min()), float(values.max())
    if pixels.dtype.kind == "f":
        whites = [white for white in (1, 255) if high > white / 16 or high == 0]
    else:
        whites = list(_INTEGER_WHITES)
    for white in whites:
        if low >= 0 and high <= white:
            return 0, white
    return (low, high) if low < high else (min(low, 0), max(high, 0))


def rescale(pixels: Pixels, limits: tuple[float, float], dtype: DTypeLike) -> Pixels:
    """Map `limits` onto the whole range of an unsigned `dtype`. NaN becomes black."""
    low, high = limits
    white = full_scale(np.dtype(dtype))
    result = np.empty(pixels.shape, dtype)
    for top in range(0, len(pixels), 256):  # In bands: a float64 copy of a photo is large.
        scaled = (pixels[top : top + 256].astype(np.float64) - low) / (high - low) * white
        result[top : top + 256] = np.nan_to_num(scaled).clip(0, white).round()
    return result


def to_8bit(pixels: Pixels) -> Pixels:
    """Scale pixels of any depth to 0-255, for display."""
    return pixels if pixels.dtype == np.uint8 else rescale(pixels, value_range(pixels), np.uint8)


def full_scale(dtype: np.dtype[Any]) -> float:
    """Return the value that means full opacity or full ink in `dtype`."""
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1
