"""`find_objects`, and the table that it returns."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from skimage import measure

from gridcrf.support import maskable_array, plain_array, require_memory
from gridcrf_apps._measure.splitting import split_at_necks
from gridcrf_apps._measure.spreadsheets import write_csv

_BYTES_PER_PIXEL = {False: 24, True: 120}  # Without and with splitting.


@dataclass(frozen=True, eq=False, repr=False)
class Objects:
    """What `find_objects` found.

    Attributes
    ----------
    numbers : int32 array of the labels' shape
        Each pixel's object, from 1. It is 0 where there is none.
    rows : list of dict
        For each object: `object`, `class`, `area` or `volume`, `centroid_z` in a volume,
        `centroid_y`, `centroid_x`, the `unit` of length, and each channel's mean intensity.
    """

    numbers: NDArray[np.int32]
    rows: list[dict[str, Any]]
    _columns: list[str]

    def __repr__(self) -> str:
        return f"<Objects: {len(self.rows)} rows of {', '.join(self._columns)}>"

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the rows. A name that a spreadsheet would convert gets an apostrophe in front."""
        write_csv(path, self._columns, self.rows)


def find_objects(
    labels: ArrayLike,
    image: ArrayLike | None = None,
    *,
    spacing: ArrayLike | None = None,
    unit: str | None = None,
    background: int | Collection[int] = 0,
    split: bool = False,
    channel_names: Sequence[str] | None = None,
) -> Objects:
    """Number and measure the connected regions of each class. Pixels join at corners too.

    Parameters
    ----------
    labels : (H, W) or (Z, H, W) integers
        Each pixel's class. What a masked array hides belongs to no object.
    image : array of that shape, with or without channels last, optional
        It gives the columns `mean_intensity`, or `mean_1`, `mean_2`... for several channels.
    spacing : one number for each axis, optional
        A pixel's size. Centroids are measured from the centre of the first pixel.
    unit
        The name of the spacing's unit, for the table. Without either, it is "pixel".
    background
        The class, or classes, that are not objects.
    split
        Whether to separate round objects that touch, by a watershed of the distance to their
        edge. A neck parts two if it is narrower than the smaller by a fifth, and by two pixels.
    channel_names
        They name the columns, as in `mean_DAPI`.
    """
    classes = _checked_labels(labels)
    lengths = _checked_lengths(spacing, classes.ndim)
    channels = None if image is None else _checked_channels(image, classes.shape)
    means = _mean_columns(channel_names, 0 if channels is None else channels.shape[-1])
    if unit is None:
        unit = "pixel" if spacing is None else ""
    elif not isinstance(unit, str):
        raise TypeError(f"unit must be a name such as 'mm', got {type(unit).__name__}")
    require_memory(classes.size * _BYTES_PER_PIXEL[bool(split)], f"labels of shape {classes.shape}")

    numbers = _connected_regions(classes, _checked_background(background))
    if split:
        numbers = split_at_necks(numbers, lengths)
    columns, rows = [*_shape_columns(classes.ndim), *means], []
    for region in measure.regionprops(numbers, channels, spacing=lengths):
        kind = int(classes[tuple(region.coords[0])])
        geometry = map(float, (region.area, *region.centroid))
        intensities = np.atleast_1d(region.intensity_mean).tolist() if means else []
        values = (region.label, kind, *geometry, unit, *intensities)
        rows.append(dict(zip(columns, values, strict=True)))
    return Objects(numbers, rows, columns)


def write_table(path: str | os.PathLike[str], rows: Sequence[Mapping[str, object]]) -> None:
    """Write the rows of many files, with every column that any of them has."""
    columns = dict.fromkeys(column for row in rows for column in row)
    write_csv(path, list(columns) or ["file", *_shape_columns(2)], rows)


def _connected_regions(classes: NDArray[Any], background: NDArray[Any]) -> NDArray[np.int32]:
    values = np.ma.getdata(classes)
    wanted = ~np.isin(values, background) & ~np.ma.getmaskarray(classes)
    codes = np.zeros(values.shape, np.int32)  # Class 0 may be an object.
    codes[wanted] = np.searchsorted(np.unique(values[wanted]), values[wanted]) + 1
    return np.asarray(measure.label(codes), np.int32)


def _shape_columns(n_axes: int) -> list[str]:
    centroid = [f"centroid_{axis}" for axis in "zyx"[-n_axes:]]
    return ["object", "class", "area" if n_axes == 2 else "volume", *centroid, "unit"]


def _mean_columns(names: Sequence[str] | None, n_channels: int) -> list[str]:
    if names is None:
        names = ["intensity"] if n_channels == 1 else [str(n + 1) for n in range(n_channels)]
    if isinstance(names, str) or len(names) != n_channels:
        raise ValueError(
            f"channel_names must be a name for each of the image's {n_channels} channels, got "
            f"{names!r:.60}"
        )
    if len(set(names)) < n_channels:  # Microscopes do repeat them.
        names = [f"{name}_{number}" for number, name in enumerate(names, start=1)]
    return [f"mean_{name}" for name in names]


def _checked_labels(labels: ArrayLike) -> NDArray[Any]:
    array = maskable_array("labels", labels)
    if array.dtype.kind == "f":
        raise TypeError(f"labels must be integers, got dtype {array.dtype}")
    if array.ndim not in (2, 3) or array.size == 0:
        raise ValueError(
            f"labels must have shape (H, W) or (Z, H, W) with no empty axis, got {array.shape}"
        )
    return array


def _checked_lengths(spacing: ArrayLike | None, n_axes: int) -> tuple[float, ...]:
    lengths = np.ones(n_axes) if spacing is None else plain_array("spacing", spacing)
    if lengths.shape != (n_axes,) or not (np.isfinite(lengths) & (lengths > 0)).all():
        raise ValueError(
            f"spacing must be a finite number above 0 for each of the labels' {n_axes} axes, got "
            f"{spacing!r:.60}"
        )
    return tuple(map(float, lengths))


def _checked_channels(image: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    array = plain_array("image", image)
    if shape not in (array.shape, array.shape[:-1]) or array.size == 0:
        raise ValueError(
            f"image must have the labels' shape {shape}, with or without channels last, got "
            f"{array.shape}"
        )
    if array.dtype.kind == "f":  # Sums in single precision drift over a large object.
        array = array.astype(np.float64, copy=False)
    return array.reshape(*shape, -1)


def _checked_background(background: int | Collection[int]) -> NDArray[Any]:
    classes = np.array(list(background) if np.iterable(background) else [background])
    if classes.size and classes.dtype.kind not in "biu":
        raise TypeError(f"background must be a class or several, got {background!r:.60}")
    return classes
