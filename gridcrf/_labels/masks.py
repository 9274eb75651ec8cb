"""What the values of a mask stand for: classes, numbered objects, or neither."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from skimage import measure

from gridcrf._checks import ArgumentError
from gridcrf._labels.probabilities import Labels
from gridcrf._regions import tiles, whole

MOST_CLASSES = 1024

_GREY_LEVELS = 64  # More values than this, up to white, are more likely a picture than a mask.
_FEWEST_OBJECTS = 12  # Fewer values are always classes.
_MOST_UNLIKE_CLASSES = 128  # Up to so many values are classes if their areas differ widely.
_LIKE_AREAS = 4  # Objects of one kind have quartiles of area within this factor.
_MOST_PIECES = 2  # For each object, on average.
_LEAST_AREA = 4
_TILE_SIDE = {2: 1024, 3: 128}


def whole_numbers(name: str, array: NDArray[Any]) -> Labels:
    """`array` with an integer dtype. Fractions are refused."""
    if array.dtype.kind == "f":
        wrong = ~(np.abs(array) < np.float64(2**53)) | (array != np.round(array))
        if wrong.any():
            raise ArgumentError(name, f"must hold whole numbers, got {array[wrong][0]:g}")
        return array.astype(np.int64)
    return array.astype(np.uint8) if array.dtype.kind == "b" else array


def mask_values(masks: list[ArrayLike], unknown: float | None) -> Labels:
    """The sorted values of some masks, without `unknown`."""
    found = np.unique(np.concatenate([_run_values(np.ma.compressed(mask)) for mask in masks]))
    if found.dtype.kind == "b":
        found = np.array([False, True])
    values = whole_numbers("probabilities", found[found != unknown])
    if len(values) == 0:
        raise ArgumentError(
            "probabilities", f"must have some labels, got only the unknown value {unknown:g}"
        )
    return values


def numbers_objects(masks: list[NDArray[Any]], values: Labels, unknown: float | None) -> bool:
    """Whether a mask numbers objects: it has many values, of about one piece each and like sizes.

    Organs or the parts of a face are one piece each too, but they are few or of unlike sizes.
    """
    has_gaps = unknown is not None or any(map(np.ma.is_masked, masks))
    count = np.count_nonzero(values)
    if count < _FEWEST_OBJECTS or (has_gaps and 0 not in values):
        return False
    seen = pieces = 0
    areas = np.zeros(len(values), np.int64)
    for mask in masks:
        for tile in tiles(whole(mask.shape), _TILE_SIDE[mask.ndim]):
            part = np.ma.filled(mask[tile], 0)
            part = np.where(part == unknown, 0, part).astype(np.int64)
            numbers, sizes = np.unique(part[part != 0], return_counts=True)
            areas[values.searchsorted(numbers)] += sizes
            seen += len(numbers)
            pieces += measure.label(part, return_num=True)[1]
    if pieces > _MOST_PIECES * seen or areas.sum() < _LEAST_AREA * pieces:
        return False
    small, large = np.quantile(areas[areas > 0], [0.25, 0.75]) if seen else (1, 1)
    return bool(count > _MOST_UNLIKE_CLASSES or large <= _LIKE_AREAS * small)


def check_classes(classes: Labels, may_be_greys: bool) -> None:
    """Refuse a mask that has too many classes, or that looks like probabilities in 8 or 16 bits."""
    many = classes.dtype.kind == "u" and len(classes) > _GREY_LEVELS
    if may_be_greys and many and classes[-2] > 0.8 * np.iinfo(classes.dtype).max:
        raise ArgumentError(
            "probabilities",
            f"has {len(classes)} different values: divide it by "
            f"{np.iinfo(classes.dtype).max} if they are probabilities, or set confidence= if they "
            "are classes",
        )
    if len(classes) > MOST_CLASSES:
        raise ArgumentError(
            "probabilities",
            f"may have up to {MOST_CLASSES} classes, unless it numbers objects, got "
            f"{len(classes)}: if the values are probabilities, scale them to floats from 0 to 1",
        )


def _run_values(mask: NDArray[Any]) -> NDArray[Any]:
    """The first value of each run, which leaves far less to sort."""
    flat = mask.ravel()
    return np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]])
