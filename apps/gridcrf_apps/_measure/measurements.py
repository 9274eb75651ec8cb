"""The columns of the objects' table, each as an array with a value for each object."""

import itertools
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import ConvexHull

from gridcrf_apps._measure import geometry
from gridcrf_apps._measure.calibration import Calibration
from gridcrf_apps._measure.geometry import Doubles, Numbers

Columns = dict[str, NDArray[Any]]

_ML_IN_A_CUBE = {"mm": 1e-3, "cm": 1.0}


def measure(numbers: Numbers, count: int, calibration: Calibration) -> Columns:
    """The objects are numbered from 1 to `count`, with no gaps."""
    n_axes, unit = numbers.ndim, calibration.unit
    size, outline = ("area", "perimeter") if n_axes == 2 else ("volume", "surface")
    pixels, centroids, covariances = geometry.ellipses(geometry.moments(numbers, count))
    spacings = calibration.spacings(numbers, count)

    columns: Columns = {size: pixels * spacings.prod(axis=1)}
    for axis, values in zip("zyx"[-n_axes:], (centroids * calibration.spacing).T, strict=True):
        columns[f"centroid_{axis}"] = values
    columns["unit"] = np.full(count, unit)
    power = "" if unit in ("", "pixel") else f"^{n_axes}"
    columns[f"{size}_unit"] = np.full(count, unit + power)
    if n_axes == 3 and unit in _ML_IN_A_CUBE:
        columns["volume_ml"] = columns[size] * _ML_IN_A_CUBE[unit]
    if calibration.map and calibration.map.transform:
        columns["map_x"], columns["map_y"] = calibration.map.transform.to_world(centroids).T[:2]

    columns |= _intensities(numbers, count, calibration)
    columns[outline] = _outlines(numbers, count, spacings)
    # The axes of the ellipse, or ellipsoid, that has the object's second moments.
    variances = np.linalg.eigvalsh(covariances * spacings[:, :, None] * spacings[:, None, :])
    lengths = 2 * np.sqrt((n_axes + 2) * variances.clip(0))
    names = ["major", "minor"] if n_axes == 2 else ["major", "middle", "minor"]
    columns |= {f"{name}_axis_length": lengths[:, -1 - at] for at, name in enumerate(names)}
    columns["solidity"] = np.minimum(pixels / _hull_sizes(numbers, count), 1)
    return columns


def _intensities(numbers: Numbers, count: int, calibration: Calibration) -> Columns:
    """Each channel's mean and sum, without no data. They are NaN if an object has none else."""
    means, sums = {}, {}
    for c, name in enumerate(calibration.channel_names):
        assert calibration.channels is not None
        channel = calibration.channels[..., c]
        values = np.ma.getdata(channel)
        is_known = (numbers > 0) & ~np.ma.getmaskarray(channel) & ~np.isnan(values)
        region = numbers[is_known] - 1
        known = np.bincount(region, minlength=count)
        total = np.where(known, np.bincount(region, values[is_known].astype(float), count), np.nan)
        means[f"mean_{name}"], sums[f"integrated_{name}"] = total / np.maximum(known, 1), total
    return means | sums


def _outlines(numbers: Numbers, count: int, spacings: Doubles) -> Doubles:
    """The perimeter or surface, that of holes included, by the Cauchy-Crofton formula."""
    crossings, outlines = geometry.crossings(numbers, count), np.zeros(count)
    finest = spacings.min(axis=1)
    shapes, which = np.unique((spacings / finest[:, None]).round(3), axis=0, return_inverse=True)
    for at, shape in enumerate(shapes):
        outlines[which == at] = crossings[which == at] @ geometry.crofton_weights(tuple(shape))
    return np.asarray(outlines * finest ** (numbers.ndim - 1))


def _hull_sizes(numbers: Numbers, count: int) -> Doubles:
    """In pixels, the convex hull of the middles of each object's pixels' sides.

    Through their corners, it would give a small disc a solidity well under 1.
    """
    is_end = numbers > 0  # Only a pixel at the end of a run along a row can touch the hull.
    inner = numbers[..., 1:-1]
    is_end[..., 1:-1] &= (inner != numbers[..., :-2]) | (inner != numbers[..., 2:])
    region = numbers[is_end]
    ends = np.argwhere(is_end)[np.argsort(region, kind="stable")]
    sides = np.concatenate([np.eye(numbers.ndim), -np.eye(numbers.ndim)]) / 2
    sizes = np.ones(count)
    starts = np.bincount(region, minlength=count + 1).cumsum()
    for at, (start, stop) in enumerate(itertools.pairwise(starts)):
        points = (ends[start:stop, None] - ends[start] + sides).reshape(-1, numbers.ndim)
        if numbers.ndim == 2:
            sizes[at] = cv2.contourArea(cv2.convexHull(points.astype(np.float32)))
        elif stop - start > 1:
            sizes[at] = ConvexHull(points).volume
    return sizes
