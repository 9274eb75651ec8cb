"""Pixels with no measurement: kept out of the work, and put back afterwards."""

from typing import Any

import numpy as np

from gridcrf.io._depth import Pixels
from gridcrf.io._picture import Picture


def measured(frame: Picture) -> Pixels:
    """The pixels, where each absent value repeats the nearest real one and so draws no edge."""
    absent: Any = frame.absent()
    if absent is None:
        return frame.pixels
    values: Any = frame.with_channel_axis()
    absent = absent if frame.has_channels else absent[..., None]
    if isinstance(values, np.ndarray):
        filled = _nearest(values, absent, 0)
    else:
        typical = np.nan_to_num(float(np.nanmean(np.where(absent, np.nan, values))))
        filled = values.map_blocks(_nearest, absent, typical, dtype=values.dtype)
    return filled if frame.has_channels else filled[..., 0]


def _nearest(values: Pixels, absent: Pixels, typical: float) -> Pixels:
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


def with_nodata(result: Pixels, frame: Picture) -> Pixels:
    """A denoised frame that has no data where `frame` has none, and nowhere else."""
    code, absent = frame.nodata, frame.absent()
    if code is not None:
        if result.dtype.kind == "f":
            beside = np.nextafter(result, frame.pixels)
        else:
            beside = np.where(frame.pixels > code, result + 1, result - 1)
        result = np.where(result == code, beside, result)
    return result if absent is None else np.where(absent, frame.pixels, result)


def hiding(values: Pixels, hidden: Pixels | None) -> Pixels:
    """As a masked array, if anything is `hidden`. That has no axis of channels."""
    if hidden is None:
        return values
    hidden = hidden if values.ndim == hidden.ndim else hidden[..., None]
    if not isinstance(values, np.ndarray) or not isinstance(hidden, np.ndarray):
        import dask.array as da

        return da.ma.masked_where(da.broadcast_to(hidden, values.shape), values)
    return np.ma.masked_where(np.broadcast_to(hidden, values.shape), values)
