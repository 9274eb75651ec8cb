"""What each axis of an array means, as one letter.

T is time, Z depth, Y the row and X the column. In a file, C is a channel on a page of its own, and
S is a sample that is stored with its pixel, as the colours of a photo are. The `UNNAMED` letters
are for pages of unknown meaning. The functions here keep a Dask array lazy.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf.io._messages import UnreadableError

Array = NDArray[Any]

UNNAMED = "PQRUVW"


def normalised_axes(names: str) -> str:
    """Give an unnamed letter to each axis that is unknown or repeated. YXC becomes YXS."""
    others = iter(UNNAMED * 9)
    letters = "".join(
        name if name in "TZCYXS" and name not in names[:at] else next(others)
        for at, name in enumerate(names)
    )
    if len(set(letters)) < len(letters):
        raise UnreadableError(f"has {len(names)} axes, which is too many for an image")
    return letters[:-1] + "S" if letters.endswith("YXC") and "S" not in letters else letters


def guessed_axes(shape: tuple[int, ...]) -> str:
    """Tell (N, H, W) from (H, W, C): channels are few, or at least not the width of an image."""
    if len(shape) == 2:
        return "YX"
    first, second, last = shape[-3:]
    is_stack = last > 4 and first != second and (first < min(second, last) or second == last)
    return normalised_axes(("YX" if is_stack else "YXS").rjust(len(shape), "?"))


def rearranged(array: Array, axes: str, wanted: str) -> Array:
    """Transpose `array` from `axes` to `wanted`. Axes that come or go have a length of 1."""
    array = array[tuple(slice(None) if axis in wanted else 0 for axis in axes)]
    kept = [axis for axis in axes if axis in wanted]
    array = array.transpose([kept.index(axis) for axis in wanted if axis in kept])
    return array[tuple(slice(None) if axis in kept else None for axis in wanted)]


def orientation_steps(orientation: int) -> tuple[bool, int, int]:
    """How to undo an EXIF orientation: whether to transpose, then the steps down and across."""
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return orientation > 4, down, across


def turned(array: Array, orientation: int, row_axis: int = 0) -> Array:
    """Undo an EXIF orientation on `row_axis` and the next axis."""
    is_transposed, down, across = orientation_steps(orientation)
    array = array.swapaxes(row_axis, row_axis + 1) if is_transposed else array
    return array[*[slice(None)] * row_axis, ::down, ::across].copy()


def is_lazy(array: object) -> bool:
    """Whether it is a Dask array."""
    return not isinstance(array, np.ndarray) and hasattr(array, "map_blocks")


def size_text(shape: tuple[int, ...]) -> str:
    """A grid's size with the width first, such as ``640x480``."""
    return "x".join(map(str, shape[::-1]))
