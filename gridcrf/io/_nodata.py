"""Pixels with no measurement: find them, fill them for the work, and put them back afterwards."""

import math
from typing import Any

import numpy as np

from gridcrf.io._axes import Array, is_lazy

_ROUNDED_EXTREME = 1e30  # Files give the least float32 with anything from 6 to 17 digits.


def equals_nodata(pixels: Array, nodata: float) -> Array:
    """Where the value is `nodata`, or NaN."""
    absent: Array = pixels == nodata
    if pixels.dtype.kind == "f":
        absent |= np.isnan(pixels)
        if abs(nodata) > _ROUNDED_EXTREME:
            absent |= pixels * math.copysign(1, nodata) > _ROUNDED_EXTREME
    return absent


def filled_from_nearest(values: Any, absent: Any) -> Any:
    """Give each absent one of the (..., C) values the nearest real value of its channel."""
    if not is_lazy(values):
        return _nearest(values, absent, 0)
    typical = np.nan_to_num(float(np.nanmean(np.where(absent, np.nan, values))))
    return values.map_blocks(_nearest, absent, typical, dtype=values.dtype)


def _nearest(values: Array, absent: Array, typical: float) -> Array:
    """A channel with no real value is filled with `typical`."""
    from scipy import ndimage

    filled, known_for = values.copy(), None
    for c in range(values.shape[-1]):
        gaps = absent[..., c]
        if gaps.all():
            filled[..., c] = typical
        elif gaps.any():
            if known_for is None or not np.array_equal(gaps, known_for):
                known_for = gaps
                nearest = ndimage.distance_transform_edt(gaps, None, False, True)[:, gaps]
            filled[..., c][gaps] = values[..., c][tuple(nearest)]
    return filled


def with_nodata(result: Array, source: Array, absent: Array | None, nodata: float | None) -> Array:
    """Give `result` no data where `source` is `absent`, and nowhere else."""
    if nodata is not None and not math.isnan(nodata):
        # A result that lands on the mark by chance moves one step back towards its source.
        if result.dtype.kind == "f":
            beside = np.nextafter(result, source.astype(result.dtype))
        else:
            beside = np.where(source > nodata, result + 1, result - 1)
        result = np.where(result == nodata, beside, result)
    return result if absent is None else np.where(absent, source.astype(result.dtype), result)


def masked(values: Array, hidden: Array | None) -> Array:
    """`values` as a masked array, if anything is `hidden`. That may lack the channel axis."""
    if hidden is None:
        return values
    hidden = hidden if values.ndim == hidden.ndim else hidden[..., None]
    if is_lazy(values) or is_lazy(hidden):
        import dask.array as da

        result: Array = da.ma.masked_where(da.broadcast_to(hidden, values.shape), values)
    else:
        result = np.ma.masked_where(np.broadcast_to(hidden, values.shape), values)
    return result
