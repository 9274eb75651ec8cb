"""Checks of arguments. Each error names the argument, what was expected and what came."""

import math
import numbers
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._regions import PICTURE, Spacing

Progress = Callable[[int, int], object]

_MEMORY_VARIABLE = "GRIDCRF_MAX_GIB"
_DEFAULT_GIB = 8.0
_MOST_ELONGATED = 1e6


class ArgumentError(ValueError):
    """A bad value for one argument. The message is the argument's name and then the problem.

    A front end can put the name of a file or a flag in the argument's place.
    """

    def __init__(self, argument: str, problem: str) -> None:
        super().__init__(argument, problem)
        self.argument, self.problem = argument, problem

    def __str__(self) -> str:
        return f"{self.argument} {self.problem}"


def real_array(name: str, value: ArrayLike) -> NDArray[Any]:
    """`value` as an array of booleans, integers or floats, without a copy if it is one.

    The mask of a masked array is dropped, so the caller must have seen to it.
    """
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ArgumentError(name, f"must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        came = f"dtype {array.dtype}" if array.ndim else type(value).__name__
        raise TypeError(f"{name} must be an array of real numbers, got {came}")
    return array


def plain_array(name: str, value: ArrayLike) -> NDArray[Any]:
    """`real_array`, for an argument in which a hidden value would have no meaning."""
    refuse_masked(name, value)
    return real_array(name, value)


def maskable_array(name: str, value: ArrayLike) -> NDArray[Any]:
    """`real_array`, but a masked array that hides something keeps its mask."""
    array = real_array(name, value)
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        return np.ma.MaskedArray(array, np.ma.getmaskarray(value))
    refuse_masked(name, value)  # in a list
    return array


def refuse_masked(name: str, value: object) -> None:
    """NumPy would drop the mask of a masked array without a word, and read what it hides."""
    parts = value if isinstance(value, list | tuple) else [value]
    may_hide = any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, parts)))
    if may_hide and any(map(np.ma.is_masked, parts)):
        raise ArgumentError(
            name,
            "must have a value everywhere, got a masked array that hides some: fill them "
            "in first, for example with its method filled()",
        )


def refuse_where(name: str, array: NDArray[Any], wrong: NDArray[np.bool_], expected: str) -> None:
    """If any entry is `wrong`, raise an error that shows the first."""
    if wrong.any():
        index = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
        value = "NaN" if np.isnan(array[index]) else array[index]
        raise ArgumentError(name, f"must be {expected}, got {value} at index {index}")


def checked_labelling(
    name: str, labels: ArrayLike, shape: tuple[int, ...], n_labels: int
) -> NDArray[np.int32]:
    """A C-ordered copy of a label for each site of a lattice."""
    array = plain_array(name, labels)
    if array.dtype.kind == "f":
        raise TypeError(f"{name} must be integers, got dtype {array.dtype}")
    if array.shape != shape:
        raise ArgumentError(name, f"must have the lattice's shape {shape}, got {array.shape}")
    if array.min() < 0 or array.max() >= n_labels:
        raise ArgumentError(
            name, f"must be from 0 to {n_labels - 1}, got {array.min()} to {array.max()}"
        )
    return np.array(array, np.int32, order="C")


def checked_spacing(spacing: ArrayLike | None) -> Spacing:
    """A pixel's relative length along each axis: two ones for None, or a volume's three."""
    if spacing is None:
        return PICTURE
    lengths = plain_array("spacing", spacing).astype(np.float64)
    if lengths.shape != (3,) or not (np.isfinite(lengths) & (lengths > 0)).all():
        raise ArgumentError(
            "spacing",
            "must be a voxel's size as three finite numbers (z, y, x) above 0, or None for "
            f"a picture, got {spacing!r:.60}",
        )
    if lengths.max() / _MOST_ELONGATED > lengths.min():
        raise ArgumentError(
            "spacing", f"must be in one unit for all three axes, got {spacing!r:.60}"
        )
    # Rounded, so that neither the unit nor a file's float32 decides how a length is rounded.
    return tuple(round(length, 4) for length in (lengths / lengths.min()).tolist())


def axis_names(n_axes: int) -> str:
    return "H, W" if n_axes == 2 else "Z, H, W"


def size_names(n_axes: int) -> str:
    return "height and width" if n_axes == 2 else "depth, height and width"


def checked_image(image: ArrayLike, name: str = "image", n_axes: int = 2) -> NDArray[Any]:
    """A non-empty picture or volume of real numbers, with or without channels, as it came."""
    array, axes = real_array(name, image), axis_names(n_axes)
    if array.ndim - n_axes not in (0, 1) or array.size == 0:
        reason = "" if n_axes == 2 else ", since spacing is given"
        raise ArgumentError(
            name,
            f"must have shape ({axes}) or ({axes}, C) with no empty axis{reason}, got "
            f"{array.shape}",
        )
    return array


def checked_channels(image: ArrayLike, name: str, n_axes: int) -> NDArray[Any]:
    """`checked_image`, with nothing hidden, and with a last axis of channels even if it is grey."""
    refuse_masked(name, image)
    array = checked_image(image, name, n_axes)
    return array if array.ndim > n_axes else array[..., None]


def checked_number(
    name: str, value: object, low: float = -math.inf, high: float = math.inf, *, finite: bool = True
) -> float:
    """A real number from `low` to `high`, both included."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {type(value).__name__}")
    number = float(value)
    if math.isnan(number) or number == -math.inf or (finite and number == math.inf):
        expected = "a finite number" if finite else "a finite number or +inf"
        raise ArgumentError(name, f"must be {expected}, got {number}")
    if not low <= number <= high:
        expected = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise ArgumentError(name, f"must be {expected}, got {number:g}")
    return number


def checked_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r:.60}")
    return bool(value)


def checked_integer(name: str, value: object, low: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {type(value).__name__}")
    if int(value) < low:
        raise ArgumentError(name, f"must be at least {low}, got {value}")
    return int(value)


def checked_progress(progress: Progress | None) -> Progress:
    """The caller's `(done, total)` callable, or one that does nothing."""
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a callable (done, total), got {type(progress).__name__}")
    return progress or (lambda done, total: None)


def require_memory(size: float, what: str) -> None:
    """Refuse `size` bytes past the limit, before anything is allocated."""
    setting = os.environ.get(_MEMORY_VARIABLE, _DEFAULT_GIB)
    try:
        limit = float(setting)
    except ValueError:
        raise ValueError(f"{_MEMORY_VARIABLE} must be a number of GiB, got {setting!r}") from None
    if size > limit * 2**30:
        raise ValueError(
            f"{what} needs {size / 2**30:.3g} GiB of memory, and the limit is {limit:g} GiB: use "
            f"fewer labels, work on smaller pieces, or raise it by setting {_MEMORY_VARIABLE}"
        )
