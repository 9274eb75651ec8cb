"""Tell a mask from a map of probabilities, where a file's type leaves that open."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridcrf._image.levels import full_scale
from gridcrf._labels.layout import has_constant_sum
from gridcrf.io._axes import Array
from gridcrf.io._image import Image
from gridcrf.io._labels.regions import NotAMaskError, Regions, as_one_page, find_regions

_CONTINUOUS = 2**31  # The number of levels of a map that is no mask at all.
_FEW_CLASSES, _SOME_CLASSES, _MANY_CLASSES = 4, 12, 32
# Anti-aliasing and JPEG blur an edge over about a pixel. A classifier's doubt is wider.
_MAX_BLUR_PIXELS = 2.5
_DOUBT = 24  # Of 255: more than JPEG's ripples.


class Verdict(NamedTuple):
    """Of one file or chunk. Among several, the one with the most `levels` tells the most."""

    levels: int
    is_soft: bool
    legend: Regions | None


def may_be_mask(overlay: Image) -> bool:
    """Whether it is one plane, or could be a painting."""
    is_painting = overlay.channels == 3 and overlay.array.dtype == np.uint8
    return not overlay.has_channels or (is_painting and not overlay.storage.is_array)


def classify(path: Path, overlay: Image, must_be_mask: bool) -> Verdict:
    """Raises for colours that are neither flat paint nor probabilities."""
    try:
        regions = find_regions(path, overlay)
    except NotAMaskError:
        if must_be_mask or (overlay.channels == 3 and not _is_grey_or_softmax(overlay.array)):
            raise
        return Verdict(_CONTINUOUS, True, None)
    if regions.kind == "numbers":
        return Verdict(len(regions.colours), _are_shades(regions), regions.legend())
    is_soft = _has_wide_edges(regions, overlay)
    return Verdict(_CONTINUOUS if is_soft else len(regions.colours), is_soft, regions.legend())


def _is_grey_or_softmax(pixels: Array) -> bool:
    """Whether 8-bit RGB is one grey map, or the probabilities of three classes."""
    is_grey = (pixels == pixels[..., :1]).all()
    is_whole = np.abs(pixels.sum(axis=-1, dtype=np.int16) - 255).mean() < 4
    return bool(is_grey or is_whole or has_constant_sum(pixels))


def _are_shades(regions: Regions) -> bool:
    """Probabilities change often and by small steps. Class numbers jump, at a few borders."""
    count = len(regions.colours)
    if count <= _FEW_CLASSES:
        return False
    labels = regions.labels.reshape(-1, regions.labels.shape[-1])
    steps = np.concatenate([np.diff(labels.astype(np.float32), axis=a).ravel() for a in (0, 1)])
    step = np.quantile(abs(steps[steps != 0]), 0.75)
    is_thin = np.median(np.diff(np.flatnonzero(np.diff(labels.ravel())))) <= _MAX_BLUR_PIXELS
    is_gradual = step <= max(1, (max(regions.colours) - min(regions.colours)) / 5)
    return bool(
        (is_thin and (is_gradual or count > _MANY_CLASSES)) or (count > _SOME_CLASSES and step <= 2)
    )


def _has_wide_edges(regions: Regions, overlay: Image) -> bool:
    """Whether more pixels lie between the recovered paints than blur would leave."""
    if not regions.approximate or overlay.alpha is not None:
        return False
    pixels = np.atleast_3d(as_one_page(overlay).displayed().array)
    if not _is_grey_or_softmax(pixels):
        return False
    labels = regions.labels.reshape(pixels.shape[:2])
    edge = (labels[1:] != labels[:-1]).sum() + (labels[:, 1:] != labels[:, :-1]).sum()
    paints = np.zeros((labels.max() + 1, 3), np.float32)
    paints[list(regions.colours)] = list(regions.colours.values())
    shades = pixels * np.float32(255 / full_scale(pixels.dtype))
    least = _DOUBT if overlay.storage.is_lossy else _DOUBT * np.ptp(shades) / 255
    doubtful = (np.abs(shades - paints[labels]).max(axis=2) > least).sum()
    return bool(doubtful > _MAX_BLUR_PIXELS * edge)
