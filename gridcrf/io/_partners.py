"""Lay a mask, strokes or a network's output on the grid of the image that they go with."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridcrf.io._axes import rearranged, turned
from gridcrf.io._depth import Pixels
from gridcrf.io._picture import Picture
from gridcrf.io._reading import Loader, check_same_size, read_picture

_GLANCE = 64
_SQUARE = 0.05  # In the logarithm of the aspect.
_CLEARLY_BETTER = 0.05  # In correlation.


def read_partner(path: Path, image: Picture | None, load: Loader | None = None) -> Picture:
    picture = read_picture(path, load=load)
    if image is not None and load is None and "NIFTI" in picture.native.keys() & image.native:
        from gridcrf.io._nifti import oriented_like

        return oriented_like(picture, image)
    return picture


def on_grid(
    path: Path, picture: Picture, image: Picture, fewest_axes: int | None = None
) -> Picture:
    """With the image's leading axes, or only its last ones, if `fewest_axes` allows that."""
    for count in range(len(image.grid), (fewest_axes or len(image.grid)) - 1, -1):
        axes, grid = (image.leading + "YX")[-count:], image.grid[-count:]
        found = _with_grid(picture, axes, grid, image)
        if found is None and image.orientation > 4:
            found = _with_grid(picture, axes, (*grid[:-2], grid[-1], grid[-2]), image)
        if found is not None:
            return found
    check_same_size(path, picture.grid, image.grid)
    return picture


def grid_orders(picture: Picture, axes: str, image: Picture) -> list[str]:
    """How a partner's array may hold these axes. A bare one was made from the image's own."""
    stored = "".join(axis for axis in image.stored_axes if axis in axes)
    return [stored, axes] if picture.is_guess and "TIFF" not in picture.native else [axes]


def _with_grid(
    picture: Picture, axes: str, grid: tuple[int, ...], image: Picture
) -> Picture | None:
    array, sizes = picture.samples(picture.stored_axes), dict(zip(axes, grid, strict=True))
    is_named = picture.grid == grid
    if picture.is_guess or not is_named:
        for order in grid_orders(picture, axes, image):
            if array.shape == tuple(sizes[axis] for axis in order):
                pixels = rearranged(array, order, axes)
                return replace(picture, pixels=pixels, alpha=None, leading=axes[:-2])
    return replace(picture, leading=axes[:-2]) if is_named else None


def upright(path: Path, values: Pixels, own_turn: int, image: Picture, has_edges: bool) -> Pixels:
    """Turn (..., h, w) or (..., h, w, K) `values` that were made for a photo's stored pixels."""
    if image.orientation == 1 or own_turn != 1 or image.leading:
        return values
    other = turned(values, image.orientation)
    if _has_telling_shape(values, image):
        is_stored = abs(_aspect(other) - _aspect(image)) < abs(_aspect(values) - _aspect(image))
    elif has_edges:
        edges = _edges(image.pixels)
        is_stored = edges @ _edges(other) > edges @ _edges(values) + _CLEARLY_BETTER
    else:
        is_stored = False
    if is_stored:
        logging.getLogger(__name__).info(
            f"{path}: it fits the photo before its EXIF rotation, so it was turned upright too."
        )
    elif has_edges:
        logging.getLogger(__name__).info(
            f"{path}: it is taken to fit the photo after its EXIF rotation."
        )
    return other if is_stored else values


def _aspect(picture: Pixels | Picture) -> float:
    return math.log(picture.shape[0] / picture.shape[1])


def _has_telling_shape(values: Pixels, image: Picture) -> bool:
    """Whether a quarter turn would show in it: not so if either is about square."""
    is_swapped = values.shape[:2] == image.shape[::-1] != image.shape
    are_oblong = min(abs(_aspect(values)), abs(_aspect(image))) > _SQUARE
    return image.orientation > 4 and (is_swapped or are_oblong)


def _edges(values: Pixels) -> Pixels:
    """Where a small copy changes, as a vector with a mean of 0 and a length of 1."""
    import cv2

    planes = np.nan_to_num(np.atleast_3d(np.asarray(values, np.float32)), posinf=0, neginf=0)
    if planes.shape[2] > 4:  # The winning class says more than the scores of the losers.
        planes = np.float32(planes == planes.max(axis=2, keepdims=True))  # type: ignore[assignment]
    small = (
        cv2.resize(planes[..., c], (_GLANCE, _GLANCE), interpolation=cv2.INTER_AREA)
        for c in range(planes.shape[2])
    )
    strength = np.sqrt(sum(np.square(np.gradient(plane)).sum(axis=0) for plane in small))
    edges = cv2.GaussianBlur(strength, (0, 0), 1).ravel()
    edges -= edges.mean()
    return np.asarray(edges / (np.linalg.norm(edges) or 1))
