"""The smaller levels of an image pyramid, made anew from the full-size one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gridcrf.io._axes import is_lazy
from gridcrf.io._image import Image


def reduction(length: int, reduced_length: int) -> float:
    """How many pixels make one of the level: a whole number, if that explains both lengths."""
    whole = max(1, round(length / reduced_length))
    for factor in 2 ** round(np.log2(whole)), whole:
        if abs(length - factor * reduced_length) < factor:
            return int(factor)
    return length / reduced_length


def reduced(full: Any, axes: str, level: Mapping[str, int], image: Image) -> Any:
    """Shrink the samples of `image`, which may be lazy, to the lengths of a `level`."""
    # Neither classes nor marks for no data can be averaged.
    is_exact = image.storage.is_derived or image.nodata is not None or full.dtype.kind == "b"
    array = full
    for at, axis in enumerate(axes):
        length, wanted = full.shape[at], level.get(axis, full.shape[at])
        if wanted == length:
            continue
        factor = reduction(length, wanted)
        if is_exact or not isinstance(factor, int):
            centres = np.minimum((np.arange(wanted) + 0.5) * factor, length - 1).astype(int)
            array = array[(slice(None),) * at + (centres,)]
        else:
            array = _block_means(array, at, wanted, factor)
    is_rounded = array.dtype.kind == "f" and full.dtype.kind != "f"
    return (array.round() if is_rounded else array).astype(full.dtype)


def _block_means(array: Any, axis: int, length: int, factor: int) -> Any:
    padding = [(0, 0)] * array.ndim
    padding[axis] = 0, max(0, length * factor - array.shape[axis])
    array = np.pad(array, padding, mode="edge")[(slice(None),) * axis + (slice(length * factor),)]
    if is_lazy(array):
        import dask.array as da

        return da.coarsen(np.mean, array, {axis: factor})
    blocks = array.reshape(*array.shape[:axis], length, factor, *array.shape[axis + 1 :])
    return blocks.mean(axis=axis + 1, dtype=np.promote_types(array.dtype, np.float32))
