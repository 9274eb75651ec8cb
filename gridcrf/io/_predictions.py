"""A classifier's output on disk: probabilities, logits or a label mask."""

import logging
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np

from gridcrf.io._axes import rearranged
from gridcrf.io._depth import Pixels, full_scale
from gridcrf.io._masks import Mask, to_mask
from gridcrf.io._nodata import hiding
from gridcrf.io._partners import grid_orders, read_partner, upright
from gridcrf.io._picture import Picture
from gridcrf.io._reading import Loader
from gridcrf.io._regions import NotAMaskError, Regions, find_regions

Form = Literal["mask", "probabilities", "logits"]

_MAX_GREY_CLASSES = 32
# Anti-aliasing and JPEG blur an edge over about a pixel; a classifier's doubt is wider.
_MAX_BLUR_PIXELS = 2.5
_DOUBT = 24  # Of 255: more than JPEG's ripples.
_CERTAINTIES = (100, 255, 1000, 10_000)  # What writers multiply a probability by.
_OVERSHOOT = 1.05


def read_prediction(
    path: Path,
    image: Picture,
    form: Form | None = None,
    channels_first: bool = False,
    load: Loader | None = None,
) -> Mask | Pixels:
    """Return a mask, or scores with the classes last. By default the file decides which.

    Either has the axes of the image's grid, though perhaps not its lengths. In a lazy file, one
    plane of integers is a mask.
    """
    stored = _with_all_classes(read_partner(path, image, load), form)
    picture = _along(path, stored, image, channels_first)
    mask = _as_mask(path, picture, form) if form in (None, "mask") else None
    if mask is not None:
        labels = upright(path, mask.labels, stored.orientation, image, has_edges=True)
        return replace(mask, labels=labels)
    hidden, absent = picture.void(), picture.absent()
    scores = picture.displayed().pixels
    if picture.channels == 3 and not picture.is_array and (scores == scores[..., :1]).all():
        scores = scores[..., 0]  # A grey map, saved as RGB.
    scores = scores if absent is None else np.where(absent, 0, scores)
    if form != "logits":
        scores = scores / np.float32(_certainty(path, scores))
    scores = scores if scores.dtype.kind == "f" else scores.astype(np.float32)
    return upright(path, hiding(scores, hidden), stored.orientation, image, has_edges=True)


def _with_all_classes(picture: Picture, form: Form | None) -> Picture:
    """A probability map has no alpha, whatever its writer says. A painted layer may."""
    if picture.alpha is None or picture.palette is not None or form == "mask":
        return picture
    samples = picture.samples()
    is_opaque = (picture.alpha == full_scale(samples.dtype)).all()
    if _has_one_sum(samples) or (not is_opaque and (samples.dtype.kind == "f" or form == "logits")):
        return replace(picture, pixels=samples, alpha=None, coding="plain")
    return picture


def _along(path: Path, picture: Picture, image: Picture, channels_first: bool) -> Picture:
    """Find the axis of the classes, if there is one, and put the others in the image's order."""
    if not picture.is_guess and len(picture.grid) == len(image.grid):
        return replace(picture, leading=image.leading)
    views = _views(path, picture, image, channels_first)
    pixels = max(views, key=lambda view: _fit(view, image)) if views[1:] else views[0]
    native = {**picture.native, "NPY": None} if picture.is_guess else picture.native
    return replace(picture, pixels=pixels, alpha=None, leading=image.leading, native=native)


def _views(path: Path, picture: Picture, image: Picture, channels_first: bool) -> list[Pixels]:
    """Each way to read the array as the image's axes and then classes, the most usual first."""
    axes = image.leading + "YX"
    # With no axis to spare for classes, pages that a writer called channels are the image's.
    is_as_stored = picture.is_guess or len(picture.axes) == len(axes)
    array = picture.samples(picture.stored_axes if is_as_stored else None)
    orders = grid_orders(picture, axes, image)
    if array.ndim == len(axes):
        return [rearranged(array, order, axes) for order in orders]
    if array.ndim != len(axes) + 1:
        raise ValueError(
            f"{path} holds an array of shape {array.shape}, which does not go with an image of "
            f"{image.summary()}"
        )
    after_frames = len(image.series_shape)
    places = [after_frames] if channels_first else [len(axes), after_frames, 0]
    return [
        rearranged(array, f"{order[:at]}S{order[at:]}", f"{axes}S")
        for at, order in product(places, orders)
    ]


def _fit(view: Pixels, image: Picture) -> tuple[bool, bool, float]:
    """Best is the image's own grid, then classes that sum to one, then the least distortion."""
    grids, own = [image.grid], view.shape[: len(image.grid)]
    if image.orientation > 4:
        grids.append((*image.grid[:-2], *image.shape[::-1]))
    # Networks keep the aspect, or make a square.
    distortion = min(np.ptp(np.log(own) - np.log(grid)) for grid in [*grids, (1,)])
    return own in grids, view.ndim > len(own) and _has_one_sum(view), -round(float(distortion), 2)


def _has_one_sum(scores: Pixels) -> bool:
    sample = np.asarray(scores[tuple(slice(None, None, n // 16 + 1) for n in scores.shape[:-1])])
    with np.errstate(all="ignore"):
        sums = sample.sum(axis=-1, dtype=np.float64)
    sums = sums[np.isfinite(sums)]
    return bool(sums.size and sample.min() >= 0 and 0 < sums.max() < _OVERSHOOT * sums.min())


def _certainty(path: Path, scores: Pixels) -> float:
    """The value that stands for a probability of 1."""
    full = full_scale(scores.dtype) if scores.dtype.kind in "ub" else 1
    low, high = float(np.min(scores)), float(np.max(scores))
    scale = next((white for white in _CERTAINTIES if high <= white), full)
    # Below half of that, no class would be found anywhere: the values are likelier something else.
    if low < 0 or high <= max(scale / 2, _OVERSHOOT) or scale == full:
        return full
    logging.getLogger(__name__).info(
        f"{path}: its values reach {high:g}, and are read on a scale of 0 to {scale}."
    )
    return scale


def _as_mask(path: Path, picture: Picture, form: Form | None) -> Mask | None:
    if not isinstance(picture.pixels, np.ndarray):
        if form is None and (picture.pixels.dtype.kind == "f" or picture.has_channels):
            return None
        palette = () if picture.palette is None else picture.palette.tolist()
        nodata = picture.nodata if picture.pixels.dtype.kind != "f" else None
        return Mask(picture.pixels, dict(enumerate(map(tuple, palette))), nodata)
    if form == "mask":
        return to_mask(find_regions(path, picture))
    is_painting = picture.channels == 3 and picture.pixels.dtype == np.uint8
    if picture.has_channels and (picture.is_array or not is_painting):
        return None
    try:
        regions = find_regions(path, picture)
    except NotAMaskError:
        if picture.channels == 3 and not _sums_to_one(picture.pixels):
            raise
        return None
    return None if _is_soft(regions, picture) else to_mask(regions)


def _sums_to_one(pixels: Pixels) -> bool:
    """Say whether 8-bit RGB is one grey map, or the probabilities of three classes."""
    grey = (pixels == pixels[..., :1]).all()
    return bool(
        grey or np.abs(pixels.sum(axis=2, dtype=np.int16) - 255).mean() < 4 or _has_one_sum(pixels)
    )


def _is_soft(regions: Regions, picture: Picture) -> bool:
    """Say whether levels that could be read as classes are more like probabilities."""
    labels = regions.labels.reshape(-1, regions.labels.shape[-1])
    edge = (labels[1:] != labels[:-1]).sum() + (labels[:, 1:] != labels[:, :-1]).sum()
    if regions.kind == "numbers":
        if len(regions.colours) <= _MAX_GREY_CLASSES:
            return False
        # Numbered objects are wide, and their numbers jump at their borders.
        runs = np.diff(np.flatnonzero(np.diff(labels.ravel())))
        steps = np.concatenate([np.diff(labels.astype(float), axis=a).ravel() for a in (0, 1)])
        return bool(
            np.median(runs) <= _MAX_BLUR_PIXELS or np.quantile(abs(steps[steps != 0]), 0.75) <= 2
        )
    pixels = np.atleast_3d(picture.flat().displayed().pixels)
    if not regions.approximate or picture.alpha is not None or not _sums_to_one(pixels):
        return False
    paints = np.zeros((labels.max() + 1, 3), np.float32)
    paints[list(regions.colours)] = list(regions.colours.values())
    shades = pixels * np.float32(255 / full_scale(pixels.dtype))
    least = _DOUBT if picture.lossy else _DOUBT * np.ptp(shades) / 255
    doubtful = (np.abs(shades - paints[labels]).max(axis=2) > least).sum()
    return bool(doubtful > _MAX_BLUR_PIXELS * edge)
