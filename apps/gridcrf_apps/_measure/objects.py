"""`find_objects` and `measure_objects`, and the table that they return."""

import operator
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage
from skimage.measure import label

from gridcrf import io
from gridcrf.support import ArgumentError, maskable_array, require_memory
from gridcrf_apps._measure import geometry, outlines
from gridcrf_apps._measure.calibration import Calibration
from gridcrf_apps._measure.geometry import Mask, Numbers
from gridcrf_apps._measure.measurements import measure
from gridcrf_apps._measure.spreadsheets import write_csv

_BYTES_PER_PIXEL = {False: 24, True: 120}  # Without and with splitting.
_BYTES_PER_OBJECT_PIXEL = 40
_SURROUNDINGS = 4  # The pixels around a class that splitting looks at.


@dataclass(frozen=True, eq=False, repr=False)
class Objects:
    """Numbered objects and their measurements.

    Attributes
    ----------
    numbers : integer array of the labels' shape
        Each pixel's object, from 1. It is 0 where there is none.
    rows : list of dict
        One for each object, in the order of their numbers. docs/counting.md defines the columns.
    columns : list of str
    """

    numbers: Numbers
    rows: list[dict[str, Any]]
    columns: list[str]
    _transform: io.Transform | None

    def __repr__(self) -> str:
        return f"<Objects: {len(self.rows)} rows of {', '.join(self.columns)}>"

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the rows. A name that a spreadsheet would convert gets an apostrophe in front."""
        write_csv(path, self.columns, self.rows)

    def write_outlines(self, path: str | os.PathLike[str]) -> None:
        """Write the outlines: a .geojson for QuPath and GIS tools, or a .zip for ImageJ.

        They have their holes and classes, and in GeoJSON their rows and a map's coordinates. A
        volume has an outline for each object in each slice.
        """
        traced = list(outlines.trace(self.numbers, self.rows, self._transform))
        outlines.write_outlines(Path(path), traced)


def find_objects(
    labels: ArrayLike,
    image: ArrayLike | io.Image | None = None,
    *,
    spacing: ArrayLike | None = None,
    unit: str | None = None,
    background: int | Collection[int] = 0,
    split: bool = False,
    min_size: float = 0,
    exclude_border: bool = False,
    channel_names: Sequence[str] | None = None,
) -> Objects:
    """Number and measure the connected regions of each class. Pixels join at corners too.

    Parameters
    ----------
    labels : (H, W) or (Z, H, W) integers
        Each pixel's class. What a masked array hides belongs to no object.
    image : array or gridcrf.io.Image, optional
        Of the labels' shape, with or without channels last. It gives each object's mean and
        integrated intensity, without masked values and NaN. An `Image` also supplies its
        calibration, its map coordinates, and the defaults of `spacing`, `unit` and `channel_names`.
    spacing : one number for each axis, optional
        A pixel's size. Centroids are measured from the centre of the first pixel.
    unit
        The name of the spacing's unit, for the table. Without either, it is "pixel".
    background
        The class, or classes, that are not objects.
    split
        Whether to separate objects that touch, by their shapes and the seams in `image`. A small
        network decides how many there are, and a CRF with the objects as labels draws the lines.
    min_size
        Leave out objects of fewer pixels than this, after splitting.
    exclude_border
        Leave out objects that touch the border or no data, since they are partly unseen.
    channel_names
        They name the columns, as in `mean_DAPI`.
    """
    classes = _checked_integers("labels", labels)
    if not isinstance(min_size, int | float | np.number) or not min_size >= 0:
        raise ArgumentError("min_size", f"must be a number of pixels, 0 or more, got {min_size!r}")
    calibration = Calibration.of(classes.shape, image, spacing, unit, channel_names)
    hidden = np.ma.getmaskarray(classes)
    if isinstance(image, io.Image) and (nodata := image.nodata_pixels()) is not None:
        hidden = hidden | nodata
    classes = np.ma.getdata(classes)
    is_object = ~np.isin(classes, _checked_background(background)) & ~hidden
    _require_memory(is_object, bool(split))

    codes = np.zeros(classes.shape, np.int32)  # Each class from 1, since class 0 may be an object.
    codes[is_object] = np.searchsorted(np.unique(classes[is_object]), classes[is_object]) + 1
    numbers = _split(codes, calibration) if split else label(codes)
    is_kept = np.bincount(numbers.ravel()) >= min_size
    if exclude_border:
        is_kept[numbers[geometry.border_of(codes.shape) | ndimage.binary_dilation(hidden)]] = False
    is_kept[0] = False
    numbers = (is_kept * is_kept.cumsum()).astype(np.int32)[numbers]

    kinds = np.zeros(is_kept.sum() + 1, classes.dtype)
    kinds[numbers[is_object]] = classes[is_object]
    return _table(numbers, np.arange(len(kinds)), kinds[1:], calibration)


def measure_objects(
    numbers: ArrayLike,
    image: ArrayLike | io.Image | None = None,
    *,
    classes: ArrayLike | None = None,
    spacing: ArrayLike | None = None,
    unit: str | None = None,
    channel_names: Sequence[str] | None = None,
) -> Objects:
    """Measure objects that are numbered already. None is joined, split or given another number.

    Parameters
    ----------
    numbers : (H, W) or (Z, H, W) integers
        Each pixel's object, or 0 for none. There may be gaps between the numbers.
    classes : integer, or integers of that shape, optional
        An object takes the commonest class of its pixels. By default, every object is of class 1.
    image, spacing, unit, channel_names
        As for `find_objects`.
    """
    given = np.ma.filled(_checked_integers("numbers", numbers), 0)
    if given.min() < 0:
        raise ArgumentError("numbers", f"must be 0 or more, got {given.min()}")
    calibration = Calibration.of(given.shape, image, spacing, unit, channel_names)
    is_object = given > 0
    _require_memory(is_object, False)
    names = np.r_[0, np.unique(given[is_object]).astype(np.int64)]
    places = np.searchsorted(names, given)

    if classes is None or np.ndim(classes) == 0:
        kind = 1 if classes is None else operator.index(classes)  # type: ignore[arg-type]
        return _table(places, names, np.full(len(names) - 1, kind), calibration)
    classes = np.ma.getdata(_checked_integers("classes", classes))
    if classes.shape != given.shape:
        raise ArgumentError("classes", f"must have shape {given.shape}, got {classes.shape}")
    return _table(places, names, _commonest(places[is_object], classes[is_object]), calibration)


def write_table(
    path: str | os.PathLike[str], rows: Sequence[Mapping[str, object]], *, overwrite: bool = True
) -> None:
    """Write the rows of many files, with every column that any of them has."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    columns = columns or ["file", *find_objects([[0]]).columns]
    write_csv(path, columns, rows, overwrite=overwrite)


def _table(
    places: Numbers, names: Numbers, kinds: NDArray[Any], calibration: Calibration
) -> Objects:
    """`places` numbers the objects with no gaps, and indexes the `names` that they go by."""
    columns = {"object": names[1:], "class": kinds.astype(np.int64)}
    columns |= measure(places, len(kinds), calibration)
    cells = zip(*(values.tolist() for values in columns.values()), strict=True)
    rows = [dict(zip(columns, row, strict=True)) for row in cells]
    numbers = (names.astype(np.int32) if names[-1] < 2**31 else names)[places]
    transform = calibration.map.transform if calibration.map else None
    return Objects(numbers, rows, list(columns), transform)


def _split(codes: Numbers, calibration: Calibration) -> Numbers:
    """Each class is split by itself, since its objects have their own size and colour."""
    from gridcrf_apps._measure.splitting import split_touching  # It imports the solvers.

    numbers, count = np.zeros_like(codes), 0
    for code, box in enumerate(ndimage.find_objects(codes), start=1):
        box = geometry.grown(box, _SURROUNDINGS)
        mask, image = codes[box] == code, None
        if calibration.channels is not None:
            image = calibration.channels[box]
            if np.ma.is_masked(image):
                image = np.ma.filled(image.astype(np.float32), np.nan)
        found = split_touching(mask, image, calibration.spacing)[mask]
        numbers[box][mask] = count + found
        count += int(found.max())
    return numbers


def _commonest(places: Numbers, classes: NDArray[Any]) -> NDArray[Any]:
    """For each place from 1, its most frequent class."""
    kinds, codes = np.unique(classes, return_inverse=True)
    pairs, counts = np.unique(places.astype(np.int64) * len(kinds) + codes, return_counts=True)
    place, code = np.divmod(pairs[np.argsort(-counts, kind="stable")], max(len(kinds), 1))
    return np.asarray(kinds[code[np.unique(place, return_index=True)[1]]])


def _require_memory(is_object: Mask, split: bool) -> None:
    needed = is_object.size * _BYTES_PER_PIXEL[split]
    needed += int(np.count_nonzero(is_object)) * _BYTES_PER_OBJECT_PIXEL
    require_memory(needed, f"labels of shape {is_object.shape}")


def _checked_integers(name: str, value: ArrayLike) -> NDArray[Any]:
    array = maskable_array(name, value)
    if array.dtype.kind == "f":
        raise TypeError(f"{name} must be integers, got dtype {array.dtype}")
    if array.ndim not in (2, 3) or array.size == 0:
        problem = f"must have shape (H, W) or (Z, H, W) with no empty axis, got {array.shape}"
        raise ArgumentError(name, problem)
    return array


def _checked_background(background: int | Collection[int]) -> NDArray[Any]:
    classes = np.array(list(background) if np.iterable(background) else [background])
    if classes.size and classes.dtype.kind not in "biu":
        raise TypeError(f"background must be a class or several, got {background!r:.60}")
    return classes
