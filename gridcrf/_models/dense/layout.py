"""The layout of K values at each of N pixels or vertices.

They are *rows* of shape (N, B, 8): a place's values lie side by side, padded to B whole vectors.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gridcrf._engine.simd import HALF_LANES, aligned_empty, aligned_zeros
from gridcrf._models.dense.simplices import Floats

Span = tuple[int, int]

_VALUES_IN_THE_CACHE = 1 << 16
_HUGE_PAGE = 1 << 21


def paged_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """`np.empty` that, if large, lies wholly in huge pages where the system has them.

    NumPy asks for those, but its arrays begin and end in small ones, which are slow to first touch.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _HUGE_PAGE // 4:
        return aligned_empty(shape, dtype)
    raw = np.empty(size + -size % _HUGE_PAGE + _HUGE_PAGE, np.uint8)
    start = -raw.ctypes.data % _HUGE_PAGE
    return raw[start : start + size].view(dtype).reshape(shape)


def zero_rows(count: int, width: int) -> Floats:
    return aligned_zeros((count, -(-width // HALF_LANES), HALF_LANES), np.float32)


def empty_rows(count: int, width: int) -> Floats:
    return paged_empty((count, -(-width // HALF_LANES), HALF_LANES), np.float32)


def flat(rows: Floats) -> Floats:
    """A view with two axes, whose last holds the values and then the padding."""
    return rows.reshape(len(rows), -1)


def runs(count: int, length: int) -> list[Span]:
    """Cut range(count) in a way that does not depend on the number of threads."""
    return [(start, min(start + length, count)) for start in range(0, count, length)]


def cached_runs(rows: Floats) -> list[slice]:
    """Runs of rows that are short enough to stay in the cache from one kernel to the next."""
    return [slice(*run) for run in runs(len(rows), max(1, _VALUES_IN_THE_CACHE // rows[0].size))]
