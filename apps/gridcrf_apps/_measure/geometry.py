"""Sums over numbered regions, in any number of axes and in memory linear in the pixels."""

import itertools
import math
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

Doubles = NDArray[np.float64]
Numbers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Box = tuple[slice, ...]


@cache
def steps(n_axes: int) -> tuple[tuple[int, ...], ...]:
    """The steps to a pixel's neighbours, at corners too, with one of each opposite pair."""
    every = itertools.product((-1, 0, 1), repeat=n_axes)
    return tuple(step for step in every if step > (0,) * n_axes)


def neighbour_slices(n_axes: int) -> Iterator[tuple[Box, Box]]:
    """For each of the `steps`, the pixels that have such a neighbour, and those neighbours."""
    sides = {-1: slice(1, None), 0: slice(None), 1: slice(None, -1)}
    for step in steps(n_axes):
        yield tuple(sides[move] for move in step), tuple(sides[-move] for move in step)


@lru_cache(maxsize=256)
def crofton_weights(spacing: tuple[float, ...]) -> Doubles:
    """For each of the `steps`, the length or area of outline that one crossed edge stands for.

    A unit of flat outline with normal n crosses |n . step| / (a pixel's volume) edges of each
    direction. The weights make that add up to 1 for every n, as nearly as they can. This is the
    Cauchy-Crofton formula, for pixels of any shape.
    """
    if len(spacing) == 2:
        turns = np.linspace(0, np.pi, 180, endpoint=False)
        normals = np.column_stack([np.sin(turns), np.cos(turns)])
    else:  # Evenly spread over a half sphere, by the golden angle.
        heights, angles = (np.arange(1000) + 0.5) / 1000, np.pi * (3 - 5**0.5) * np.arange(1000)
        rings = np.sqrt(1 - heights**2)
        normals = np.column_stack([heights, rings * np.sin(angles), rings * np.cos(angles)])
    crossings = abs(normals @ (np.array(steps(len(spacing))) * spacing).T) / math.prod(spacing)
    weights = nnls(crossings, np.ones(len(normals)))[0]
    return np.asarray(weights / (crossings @ weights).mean())


def crossings(numbers: Numbers, count: int) -> Doubles:
    """(count, steps): how many edges leave each region, over the picture's border too."""
    sizes, leaving = np.bincount(numbers.ravel(), minlength=count + 1), []
    for near, far in neighbour_slices(numbers.ndim):
        within = numbers[near][(numbers[near] == numbers[far]) & (numbers[near] > 0)]
        leaving.append(2.0 * (sizes - np.bincount(within, minlength=count + 1)))
    return np.column_stack(leaving)[1:]


def moments(numbers: Numbers, count: int) -> Doubles:
    """(count, 1 + axes, 1 + axes): each region's sum of v v^T, where v is (1, *a pixel's index).

    The moments of two regions add up to those of their union.
    """
    where = np.nonzero(numbers)
    region = numbers[where] - 1
    factors: list[Any] = [1.0, *where]
    sums = np.empty((count, len(factors), len(factors)))
    for i, j in itertools.combinations_with_replacement(range(len(factors)), 2):
        terms = np.multiply(factors[i], factors[j], dtype=float) if j else None
        sums[:, i, j] = sums[:, j, i] = np.bincount(region, terms, count)
    return sums


def ellipses(sums: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """From `moments`, each region's number of pixels, centroid and covariance, in pixels."""
    sizes = sums[:, 0, 0]
    centroids = sums[:, 0, 1:] / sizes[:, None]
    squares = sums[:, 1:, 1:] / sizes[:, None, None]
    return sizes, centroids, squares - centroids[:, :, None] * centroids[:, None, :]


def ball_volume(n_axes: int) -> float:
    """Of a disc or a ball of radius 1."""
    return float(math.pi ** (n_axes / 2) / math.gamma(n_axes / 2 + 1))


def ellipticity(sums: Doubles) -> Doubles:
    """A region's size over that of the ellipse with its moments: 1 for an ellipse, else less."""
    sizes, _, covariances = ellipses(sums)
    n_axes = covariances.shape[-1]
    spread = (n_axes + 2) * (covariances + np.eye(n_axes) / 12)  # A pixel is a square, not a point.
    return np.asarray(sizes / (ball_volume(n_axes) * np.sqrt(np.linalg.det(spread))))


def border_of(shape: tuple[int, ...]) -> Mask:
    """The outermost pixels. An axis of length 1 has none, or every pixel would be one."""
    border = np.zeros(shape, bool)
    for axis in np.flatnonzero(np.array(shape) > 1):
        np.moveaxis(border, axis, 0)[[0, -1]] = True
    return border


def grown(box: Box, margins: Any) -> Box:
    """A box with a margin along each axis."""
    pairs = zip(box, np.broadcast_to(margins, len(box)).tolist(), strict=True)
    return tuple(slice(max(side.start - margin, 0), side.stop + margin) for side, margin in pairs)
