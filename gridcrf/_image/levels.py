"""Which values are black and white in an array, and conversion between such scales."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# Sensors of 10, 12 and 14 bits are saved in 16-bit files, without scaling.
_SENSOR_WHITES = (255, 1023, 4095, 16383, 65535)
# What white may be in an array of each dtype, the most usual first. Others are taken as floats are.
_DTYPE_WHITES = {"bool": (1,), "uint8": (255,), "uint16": (65535, 255)}
_FLOAT_WHITES = (1, 255, 65535)
_ROWS_AT_ONCE = 256  # A float64 copy of a whole photo would be large.


def full_scale(dtype: np.dtype[Any]) -> float:
    """The value that means white, or full opacity, in `dtype`: its greatest integer, or 1."""
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1


def value_range(pixels: NDArray[Any], white: float | None = None) -> tuple[float, float]:
    """The values of black and white: a customary range if one fits the pixels, else their extremes.

    Integers run from 0 to the least of 255, 1023, 4095, 16383 and 65535 that holds them. Floats run
    from 0 to 1 or to 255, if they reach a sixteenth of that. NaN and infinity are left out. A known
    `white`, such as a file states, takes the place of that guess.
    """
    if white is not None:
        return 0, white
    if pixels.dtype.name in ("bool", "uint8"):
        return 0, _DTYPE_WHITES[pixels.dtype.name][0]
    finite = np.isfinite(pixels)
    values = pixels if finite.all() else pixels[finite]
    if values.size == 0:
        return 0, 1
    low, high = float(values.min()), float(values.max())
    whites: Iterable[int] = _SENSOR_WHITES
    if pixels.dtype.kind == "f":
        whites = (top for top in _FLOAT_WHITES[:2] if high > top / 16 or high == 0)
    for top in whites:
        if low >= 0 and high <= top:
            return 0, top
    return (low, high) if low < high else (min(low, 0), max(high, 0))


def to_unit_range(pixels: NDArray[Any]) -> NDArray[np.float32]:
    """Scale finite pixels to 0-1, where white is 1 or 255, or the brightest pixel beyond those.

    Saved models with DINOv2 features depend on these numbers.
    """
    black, brightest = min(float(pixels.min()), 0), float(pixels.max())
    white = max(brightest, 1 if pixels.dtype != np.uint8 and brightest < 2 else 255)
    return np.asarray((pixels.astype(np.float32) - black) / (white - black), np.float32)


def rescale(pixels: NDArray[Any], limits: tuple[float, float], dtype: DTypeLike) -> NDArray[Any]:
    """Map the (black, white) `limits` onto the range of an unsigned `dtype`. NaN becomes black."""
    low, high = limits
    white = full_scale(np.dtype(dtype))
    result = np.empty(pixels.shape, dtype)
    for top in range(0, len(pixels), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        scaled = (pixels[rows].astype(np.float64) - low) / (high - low) * white
        result[rows] = np.nan_to_num(scaled).clip(0, white).round()
    return result


def to_8bit(pixels: NDArray[Any], white: float | None = None) -> NDArray[np.uint8]:
    """Scale pixels of any depth from their `value_range` to 0-255."""
    limits = value_range(pixels, white)
    is_ready = pixels.dtype == np.uint8 and limits == (0, 255)
    return pixels if is_ready else rescale(pixels, limits, np.uint8)


def unit_ratio(dtype: str, level: float, other_dtype: str, other_level: float) -> float:
    """The factor that brings an image to the units of another, such as 257 from 8 to 16 bits.

    Each image is given by its dtype's name and a typical level, such as its mean. The levels decide
    only where the dtypes leave it open, as with floats that may run to 1 or to 255. Saved models
    depend on these numbers.
    """
    own, other = (_DTYPE_WHITES.get(name, _FLOAT_WHITES) for name in (dtype, other_dtype))
    if own == other:
        return 1.0
    ratios = [wanted / given for wanted in other for given in own]
    if not (level and other_level):
        return ratios[0]
    # 255 and 257 are too close to tell apart by brightness, so the more usual one is preferred.
    best = min(ratios, key=lambda ratio: abs(math.log(abs(ratio * level / other_level))))
    return next(ratio for ratio in ratios if math.isclose(ratio, best, rel_tol=0.01))
