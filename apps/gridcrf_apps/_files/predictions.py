"""A classifier's output on disk: probabilities, logits or a label mask."""

from pathlib import Path
from typing import Literal

import numpy as np

from gridcrf_apps._files.depth import Pixels, full_scale
from gridcrf_apps._files.masks import Mask, to_mask
from gridcrf_apps._files.picture import Picture
from gridcrf_apps._files.reading import load_array, read_pages
from gridcrf_apps._files.regions import NotAMaskError, Regions, find_regions

Form = Literal["mask", "probabilities"]

_MAX_GREY_CLASSES = 32
# Anti-aliasing and JPEG blur an edge over about a pixel; a classifier's doubt is wider.
_MAX_BLUR_PIXELS = 2.5
_DOUBT = 24  # Of 255: more than JPEG's ripples.


def read_prediction(path: Path, form: Form | None = None) -> Mask | Pixels:
    """Return a mask, or an array of scores for `gridcrf.refine`. By default the file decides."""
    picture = _stacked(path)
    if form == "mask":
        return to_mask(find_regions(path, picture))
    if form is None and _may_be_mask(picture):
        try:
            regions = find_regions(path, picture)
        except NotAMaskError:
            if picture.channels == 3 and not _sums_to_one(picture.pixels):
                raise
        else:
            if not _is_soft(regions, picture):
                return to_mask(regions)
    scores = picture.displayed().pixels
    if scores.ndim == 3 and scores.shape[2] == 3 and (scores == scores[..., :1]).all():
        scores = scores[..., 0]  # A grey map, saved as RGB.
    return as_scores(scores)


def as_scores(scores: Pixels) -> Pixels:
    """Return floats, with the white of an unsigned type as 1."""
    if scores.dtype.kind in "ub":
        return scores / np.float32(full_scale(scores.dtype))
    return scores if scores.dtype.kind == "f" else scores.astype(np.float32)


def _stacked(path: Path) -> Picture:
    """Return an array as it is, less any batch axis, or a file's pages as channels."""
    if path.suffix.lower() == ".npy":
        array = load_array(path)
        while array.ndim > 2 and len(array) == 1:
            array = array[0]
        return Picture(array[..., 0] if array.shape[2:] == (1,) else array, native={"NPY": False})
    first, *others = pages = read_pages(path)
    if not others:
        return first
    if any(page.pixels.shape != first.shape for page in pages):
        raise ValueError(f"{path} has pages that are not one grey map for each class")
    return Picture(np.dstack([page.pixels for page in pages]), native={"NPY": False})


def _may_be_mask(picture: Picture) -> bool:
    if picture.pixels.ndim == 2:
        return True
    return (
        picture.channels == 3 and picture.pixels.dtype == np.uint8 and "NPY" not in picture.native
    )


def _sums_to_one(pixels: Pixels) -> bool:
    """Say whether 8-bit RGB is one grey map, or the probabilities of three classes."""
    grey = (pixels == pixels[..., :1]).all()
    return bool(grey or np.abs(pixels.sum(axis=2, dtype=np.int16) - 255).mean() < 4)


def _is_soft(regions: Regions, picture: Picture) -> bool:
    """Say whether levels that could be read as classes are more like probabilities."""
    labels = regions.labels
    edge = (labels[1:] != labels[:-1]).sum() + (labels[:, 1:] != labels[:, :-1]).sum()
    if regions.kind == "numbers":
        if labels.dtype.kind != "u" or len(regions.colours) <= _MAX_GREY_CLASSES:
            return False
        runs = np.diff(np.flatnonzero(np.diff(labels.ravel())))
        return bool(
            labels.max() > full_scale(labels.dtype) / 2 or np.median(runs) <= _MAX_BLUR_PIXELS
        )
    pixels = np.atleast_3d(picture.displayed().pixels)
    if not regions.approximate or picture.alpha is not None or not _sums_to_one(pixels):
        return False
    paints = np.zeros((labels.max() + 1, 3), np.float32)
    paints[list(regions.colours)] = list(regions.colours.values())
    shades = pixels * np.float32(255 / full_scale(pixels.dtype))
    doubtful = (np.abs(shades - paints[labels]).max(axis=2) > _DOUBT).sum()
    return bool(doubtful > _MAX_BLUR_PIXELS * edge)
