"""What a `Painter` must know of its arguments to store them. `gridcrf.Scene` checks the rest."""

import operator
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gridcrf.io import Picture, read_picture
from gridcrf.io._depth import Pixels
from gridcrf.io._names import suffix_of
from gridcrf.support import checked_solver, plain_array
from gridcrf_apps._gui.painter.rendering import MAX_CLASS, Box, Shape

FileName = str | os.PathLike[str]

_FARTHEST = 2**22  # OpenCV draws with 32-bit coordinates.


def as_picture(image: ArrayLike | FileName) -> Picture:
    if not isinstance(image, str | os.PathLike):
        pixels = plain_array("image", image)
        if pixels.ndim not in (2, 3) or not pixels.size:
            raise ValueError(f"image must have shape (H, W) or (H, W, C), got {pixels.shape}")
        return Picture(pixels.copy())
    picture = read_picture(Path(image))
    if picture.leading:
        raise ValueError(
            f"{image} is a stack ({picture.summary()}): paint on it in napari, or pass "
            "gridcrf segment its strokes with --scribbles FILE"
        )
    return picture.displayed()


def as_strokes(scribbles: ArrayLike, shape: Shape) -> Pixels:
    """A copy in 8 or 16 bits."""
    given = plain_array("scribbles", np.ma.filled(np.ma.asarray(scribbles), 0))
    if given.shape != shape:
        raise ValueError(f"scribbles must have the image's shape {shape}, got {given.shape}")
    with np.errstate(invalid="ignore"):
        strokes = given.astype(np.uint16, "C")
    if (lost := given[strokes != given]).size:
        raise ValueError(f"scribbles must be whole numbers from 0 to {MAX_CLASS}, got {lost[0]}")
    return strokes.astype(np.min_scalar_type(strokes.max()), copy=False)


def as_box(box: ArrayLike | None, shape: Shape) -> Box | None:
    """In whole pixels of the image."""
    if box is None:
        return None
    sides = plain_array("box", box).astype(np.float64)
    if sides.shape == (4,) and np.isfinite(sides).all() and (sides[:2] < sides[2:]).all():
        corners = np.clip([np.floor(sides[:2]), np.ceil(sides[2:])], 0, shape)
        top, left, bottom, right = map(int, corners.flat)
        if top < bottom and left < right:
            return top, left, bottom, right
    raise ValueError(
        "box must be (top, left, bottom, right) with top < bottom and left < right, and must "
        f"overlap the image's {shape[0]} rows and {shape[1]} columns, got {box!r:.60}"
    )


def as_points(points: ArrayLike) -> Pixels:
    array = plain_array("points", points).astype(np.float64)
    if array.shape[-1:] != (2,) or array.ndim > 2 or array.size == 0:
        raise ValueError(f"points must be one or more (row, column) pairs, got shape {array.shape}")
    if not (np.abs(array) <= _FARTHEST).all():
        raise ValueError(f"points must be within {_FARTHEST:,} of 0, got {np.abs(array).max():g}")
    return array.reshape(-1, 2)


def as_amount(name: str, value: float) -> float:
    number = plain_array(name, value)
    if number.ndim or not 0 <= number < np.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, got {value}")
    return float(number)


def check_settings(solver: Any, strength: float, seed: int) -> None:
    if solver is not None:
        checked_solver(solver)
    as_amount("strength", strength)
    as_amount("seed", seed)


def as_class(name: str, label: Any) -> int:
    try:
        number = operator.index(label)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {type(label).__name__}") from None
    if not 1 <= number <= MAX_CLASS:
        limit = "least 1" if number < 1 else f"most {MAX_CLASS}"
        raise ValueError(f"{name} must be at {limit}, got {number}")
    return number


def as_path(name: str, file: FileName | None, suffixes: tuple[str, ...]) -> Path | None:
    if file is not None and suffix_of(Path(file)) not in suffixes:
        raise ValueError(
            f"{name} must be a file name that ends in {', '.join(suffixes)}, got {file}"
        )
    return None if file is None else Path(file)
