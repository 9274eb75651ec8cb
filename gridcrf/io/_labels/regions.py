"""Split one mask file into its regions, and note how the file tells them apart."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from gridcrf._image.levels import full_scale, rescale, to_8bit
from gridcrf._labels.palette import PALETTE
from gridcrf.io._axes import Array
from gridcrf.io._image import Image, without_palette
from gridcrf.io._labels import paint
from gridcrf.io._samples import samples, with_samples

Colour = tuple[int, int, int]

BLACK: Colour = (0, 0, 0)
WHITE: Colour = (255, 255, 255)
# Greys below this are too dark to paint with, so a file with no others holds class numbers.
DARKEST_PAINT = 64
CLEAR: Colour = (-1, -1, -1)  # Stands for transparency among the colours.
_NO_CLASS = -(2**15)  # Stands for no data in a mask of floats.
_JPEG_DRIFT = 6
_OWN_PALETTE_ENTRIES = 16


class NotAMaskError(ValueError):
    """The file has continuous tones, like a photograph or a map of probabilities."""


class Regions(NamedTuple):
    """The `labels` of one file, and the colour of each; a plain number is that grey.

    With the kind ``"colours"`` the labels are arbitrary. ``"own"`` is a palette that gridcrf wrote.
    `approximate` says that the colours were recovered from blurred or compressed paint.
    """

    labels: Array
    colours: dict[int, Colour]
    kind: Literal["numbers", "palette", "own", "colours"]
    approximate: bool = False
    nodata: int | None = None

    def legend(self) -> "Regions":
        """Without the labels, which a numbering does not need."""
        return self._replace(labels=np.empty(0))


def find_regions(path: Path, image: Image) -> Regions:
    """Return the regions of `image`, which was read from `path`, in the shape of its grid."""
    page = as_one_page(image)
    nodata, absent = page.nodata, page.nodata_values()
    if (greatest := image.storage.greatest) and page.array.dtype == np.uint8:
        # Reading scaled the numbers of a file with a few bits up to 255.
        page = replace(page, array=np.rint(page.array * (greatest / 255)).astype(np.uint8))
    if absent is not None and page.array.dtype.kind == "f":
        nodata = _NO_CLASS
        page = replace(page, array=np.where(absent, nodata, page.array))
    regions = _regions(path, page)
    has_nodata = absent is not None and regions.kind != "colours"
    labels = regions.labels.reshape(image.grid)
    regions = regions._replace(labels=labels, nodata=int(nodata or 0) if has_nodata else None)
    return regions if image.hidden is None else _without(regions, image.hidden)


def as_one_page(image: Image) -> Image:
    """All the pages as one tall picture. Those of a stack are numbers, and not paint."""
    stack = samples(image)
    tall = stack.reshape(-1, *stack.shape[len(image.leading) + 1 :])
    storage = replace(image.storage, is_array=image.storage.is_array or bool(image.leading))
    page = Image(tall, metadata=image.metadata, nodata=image.nodata, storage=storage)
    return with_samples(page, tall, image.alpha is not None)


def _without(regions: Regions, hidden: Array) -> Regions:
    if regions.kind == "colours" or not hidden.any():
        return regions
    code = _NO_CLASS if regions.nodata is None else regions.nodata
    labels = np.where(hidden, np.int64(code), regions.labels)
    colours = {k: regions.colours.get(k, (k, k, k)) for k in _distinct(labels)}
    return regions._replace(labels=labels, colours=colours, nodata=code)


def _regions(path: Path, picture: Image) -> Regions:
    if picture.storage.palette is not None:
        return _indexed(path, picture, picture.storage.palette)
    picture = picture.displayed()
    if picture.channels not in (1, 3):
        raise NotAMaskError(f"{path} has {picture.channels} channels, but a mask has 1 or 3")
    if picture.alpha is not None and picture.alpha.min() < full_scale(picture.alpha.dtype):
        regions = _painted(path, picture)
        # Translucent paint loses its exact colour to rounding.
        translucent = (picture.alpha > 0) & (picture.alpha < full_scale(picture.alpha.dtype))
        return regions._replace(approximate=regions.approximate or bool(translucent.any()))
    pixels = np.atleast_3d(picture.array)
    if pixels.dtype == np.bool_ and picture.channels == 1:
        labels = pixels[..., 0].astype(np.uint8)
        return Regions(labels, {k: (BLACK, WHITE)[k] for k in _distinct(labels)}, "palette")
    if picture.channels == 3 and not (pixels == pixels[..., :1]).all():
        return _painted(path, replace(picture, array=pixels, alpha=None))

    grey = pixels[..., 0]
    bright = grey.max() >= DARKEST_PAINT if grey.dtype == np.uint8 else grey.max() == 65535
    if picture.storage.is_lossy and not bright and grey.any():
        raise ValueError(f"{path} holds class numbers that JPEG has blurred; save the mask as PNG")
    if bright and not picture.storage.is_array:
        regions = _painted(path, replace(picture, array=grey, alpha=None))
        if regions.approximate:
            return regions
    return _numbers(path, grey)


def _distinct(labels: Array) -> list[int]:
    return [int(label) for label in np.unique(labels)]


def _numbers(path: Path, values: Array) -> Regions:
    if values.dtype.kind == "f":
        if not (np.isfinite(values) & (values == values.round())).all():
            raise NotAMaskError(f"{path} holds fractions, but a mask holds whole class numbers")
        values = values.astype(np.int64)
    return Regions(np.array(values), {k: (k, k, k) for k in _distinct(values)}, "numbers")


def is_own_palette(palette: Array) -> bool:
    """Whether gridcrf wrote it. Some of its colours may be the user's."""
    is_full = palette.shape == PALETTE.shape
    return bool(is_full and (palette == PALETTE).all(axis=1).sum() >= _OWN_PALETTE_ENTRIES)


def _indexed(path: Path, picture: Image, palette: Array) -> Regions:
    labels = np.array(picture.array)
    own = is_own_palette(palette)
    used = _distinct(labels)
    if not own and len(used) > 4 and palette[used].max() >= DARKEST_PAINT:
        regions = _painted(path, without_palette(picture))  # A soft brush, saved as GIF or PNG-8?
        if regions.approximate:
            return regions
    colours = {label: _colour(palette[label]) for label in used}
    if picture.alpha is not None:
        colours |= dict.fromkeys(_distinct(labels[picture.alpha == 0]), CLEAR)
    return Regions(labels, colours, "own" if own else "palette")


def _painted(path: Path, picture: Image) -> Regions:
    straight = np.atleast_3d(to_8bit(picture.array))
    image = straight
    if picture.alpha is not None:
        alpha = rescale(picture.alpha, (0, full_scale(picture.alpha.dtype)), np.uint8)[..., None]
        image = np.dstack([(straight * alpha.astype(np.uint16) // 255).astype(np.uint8), alpha])
    image = np.ascontiguousarray(image)

    found = paint.indexed_colours(image)
    approximate = picture.storage.is_lossy or paint.is_blurred(image, found)
    if approximate:
        recovered = paint.recover(image, found)
        if recovered is None:
            raise NotAMaskError(
                f"{path} has {len(found.colours):,} shades, like a photograph; a mask needs a few "
                "flat colours, on black, on white or on a transparent layer"
            )
        found = recovered

    labels = found.rows.astype(np.min_scalar_type(len(found.colours)))
    colours = {label: _unmixed(found.colours[label], approximate) for label in _distinct(labels)}
    return Regions(labels, colours, "colours", approximate)


def _unmixed(sample: Array, approximate: bool) -> Colour:
    """Return the colour of a grey or RGB sample, with or without premultiplied alpha."""
    if len(sample) in (2, 4):
        if sample[-1] <= (paint.SAME_PAINT if approximate else 0):
            return CLEAR
        sample = np.ceil(sample[:-1] * 255.0 / sample[-1]).clip(0, 255)
    if approximate:
        sample = np.select([sample <= _JPEG_DRIFT, sample >= 255 - _JPEG_DRIFT], [0, 255], sample)
    return _colour(np.broadcast_to(sample, 3))


def _colour(rgb: Array) -> Colour:
    return int(rgb[0]), int(rgb[1]), int(rgb[2])
