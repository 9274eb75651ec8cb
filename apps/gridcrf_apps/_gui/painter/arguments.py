"""What a `Painter` must know of its arguments to store them. `gridcrf.Scene` checks the rest."""

import operator
from collections.abc import Iterable
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from gridcrf.support import ArgumentError, checked_solver, plain_array
from gridcrf_apps._gui.painter.annotation import MAX_CLASS, Array, Box, narrowed
from gridcrf_apps._gui.painter.settings import Scope, Settings

_FARTHEST = 2**22  # OpenCV draws with 32-bit coordinates.


def as_scribbles(scribbles: ArrayLike, shape: tuple[int, ...]) -> Array:
    """A copy in 8 or 16 bits."""
    given = plain_array("scribbles", np.ma.filled(np.ma.asarray(scribbles), 0))
    if given.shape != shape:
        raise ArgumentError("scribbles", f"must have the image's shape {shape}, got {given.shape}")
    with np.errstate(invalid="ignore"):
        strokes = given.astype(np.uint16, "C")
    if (lost := given[strokes != given]).size:
        problem = f"must be whole numbers from 0 to {MAX_CLASS}, got {lost[0]}"
        raise ArgumentError("scribbles", problem)
    return narrowed(strokes)


def as_box(box: ArrayLike | None, shape: tuple[int, ...]) -> Box | None:
    """In whole pixels of the image."""
    if box is None:
        return None
    sides = plain_array("box", box).astype(np.float64)
    if sides.shape == (4,) and np.isfinite(sides).all() and (sides[:2] < sides[2:]).all():
        corners = np.clip([np.floor(sides[:2]), np.ceil(sides[2:])], 0, shape)
        top, left, bottom, right = map(int, corners.flat)
        if top < bottom and left < right:
            return top, left, bottom, right
    raise ArgumentError(
        "box",
        "must be (top, left, bottom, right) with top < bottom and left < right, and must "
        f"overlap the image's {shape[0]} rows and {shape[1]} columns, got {box!r:.60}",
    )


def as_points(points: ArrayLike) -> Array:
    array = plain_array("points", points).astype(np.float64)
    if array.shape[-1:] != (2,) or array.ndim > 2 or array.size == 0:
        problem = f"must be one or more (row, column) pairs, got shape {array.shape}"
        raise ArgumentError("points", problem)
    if not (np.abs(array) <= _FARTHEST).all():
        problem = f"must be within {_FARTHEST:,} of 0, got {np.abs(array).max():g}"
        raise ArgumentError("points", problem)
    return array.reshape(-1, 2)


def as_amount(name: str, value: float) -> float:
    number = plain_array(name, value)
    if number.ndim or not 0 <= number < np.inf:
        raise ArgumentError(name, f"must be a finite number of at least 0, got {value}")
    return float(number)


def as_class(name: str, label: Any) -> int:
    try:
        number = operator.index(label)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {type(label).__name__}") from None
    if not 1 <= number <= MAX_CLASS:
        limit = "least 1" if number < 1 else f"most {MAX_CLASS}"
        raise ArgumentError(name, f"must be at {limit}, got {number}")
    return number


def as_keep(classes: Iterable[int] | None) -> frozenset[int] | None:
    return None if classes is None else frozenset(as_class("keep", label) for label in classes)


def check_settings(settings: Settings) -> None:
    if settings.solver is not None:
        checked_solver(settings.solver)
    as_amount("strength", settings.strength)
    as_amount("seed", settings.seed)
    if settings.scope not in get_args(Scope):
        problem = f'must be "object" or "everywhere", got {settings.scope!r:.60}'
        raise ArgumentError("scope", problem)
