"""Read a TIFF: any depth, any number of channels, any number of pages."""

import json
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPage

from gridcrf.io._axes import Array, normalised_axes
from gridcrf.io._formats.own_metadata import with_own_record
from gridcrf.io._formats.tiff import geotiff, tags
from gridcrf.io._formats.tiff.array import TiffArray, TiffSource
from gridcrf.io._formats.tiff.integrity import check_complete
from gridcrf.io._formats.tiff.layout import COLOUR_CHANNELS, JPEG, OWN_TAG
from gridcrf.io._messages import UnreadableError
from gridcrf.io._metadata import Storage
from gridcrf.io._stored import StoredImage

_CODINGS: dict[int, Any] = {PHOTOMETRIC.SEPARATED: "cmyk", PHOTOMETRIC.MINISWHITE: "inverted"}
_WITHOUT_AXES = ("generic", "uniform", "svs", "ndpi")  # Kinds of tifffile's series.
_MAX_SIDEWAYS_CHANNELS = 32


def open_file(path: Path, _series: str | None) -> list[StoredImage]:
    """Every page except thumbnails and the lower levels of a pyramid, as few arrays as can be."""
    source = TiffSource.of(path)
    with source.open() as tiff:
        everything = [page.aspage() for page in tiff.pages]
        check_complete(tiff, everything)
        pages = _full_pages(tiff, everything)
        if named := _named_series(tiff):
            found = [_named(source, tiff, number) for number in named]
        else:
            found = [_run(source, list(run)) for _, run in groupby(pages, _kind)]
        first = found[0]
        if len(pages) == 1:
            first = replace(first, valid=_internal_mask(source, everything, pages[0]))
        if len(found) == 1:
            levels = _levels(tiff, everything, pages)
            first = replace(first, metadata=replace(first.metadata, levels=levels))
        with suppress(ValueError, TypeError):  # Another program may use the same private tag.
            first = with_own_record(first, json.loads(pages[0].tags.valueof(OWN_TAG, "{}")))
        remarks = (
            "it is one file of an OME set, and only its own pages are read",
        ) * source.is_in_set
        if tiff.ome_metadata and not any(each.metadata.native["TIFF"].ome for each in found):
            remarks += ("its OME-XML does not describe its pages, so they are read without it",)
        return [replace(each, remarks=remarks) for each in (first, *found[1:])]


def _full_pages(tiff: tifffile.TiffFile, pages: list[TiffPage]) -> list[TiffPage]:
    if tiff.is_svs or tiff.is_ndpi:  # Slide scanners don't mark their smaller pages.
        return pages[:1]
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)]
    if not pages or pages[0].is_dng:
        raise UnreadableError(
            "holds only a preview or a sensor's data; give a camera's raw file its own suffix, "
            "such as .dng"
        )
    return pages


def _internal_mask(
    source: TiffSource, pages: list[TiffPage], image: TiffPage
) -> StoredImage | None:
    """GDAL's way to mark pixels without data, where no value is free to stand for them."""
    for page in pages:
        if page.is_mask and page.shape == (image.imagelength, image.imagewidth):
            array = TiffArray(source, (page.index,), page.shape, 2, np.dtype(page.dtype))
            return StoredImage(array, Storage(axes="YX"), pieces=_pieces(page))
    return None


def _levels(
    tiff: tifffile.TiffFile, everything: list[TiffPage], pages: list[TiffPage]
) -> tuple[dict[str, int], ...]:
    """The sizes of a pyramid's levels. A thumbnail or a slide's label is none."""
    full, smaller = pages[0], [level.keyframe for level in tiff.series[0].levels[1:]]
    smaller += [page.aspage() for page in full.pages or ()]
    if len(pages) == 1:
        smaller += [page for page in everything[1:] if page.is_tiled and not page.is_mask]
    sizes = {(page.imagelength, page.imagewidth) for page in smaller if page.dtype == full.dtype}
    aspect = full.imagelength / full.imagewidth
    return tuple(
        {"Y": height, "X": width}
        for height, width in sorted(sizes, reverse=True)
        if width < full.imagewidth and abs(height - width * aspect) <= 1 + aspect
    )


def _named_series(tiff: tifffile.TiffFile) -> list[int]:
    """The series that a description gives axes to, if all their pages are in this file."""
    found = {n: each for n, each in enumerate(tiff.series) if not each.keyframe.is_reduced}
    if any(each.kind in _WITHOUT_AXES or None in each.pages for each in found.values()):
        return []
    if any(each.keyframe.parent is not tiff or each.is_multifile for each in found.values()):
        return []
    is_appended = len(found) > 1 and all(len(each.pages) == 1 for each in found.values())
    return [] if is_appended and not tiff.is_ome else list(found)


def _kind(page: TiffPage) -> tuple[Any, ...]:
    others = (
        page.tags.valueof(name) for name in ("Orientation", "ExtraSamples", "InterColorProfile")
    )
    colours = page.colormap.tobytes() if page.colormap is not None else None
    return page.shape, page.axes, page.dtype, page.photometric, page.resolution, colours, *others


def _run(source: TiffSource, pages: list[TiffPage]) -> StoredImage:
    """Pages that are alike, and whose axes nothing names."""
    tiff = pages[0].parent
    # What a description says of axes, or of other files, is not true of bare pages.
    is_bare = tiff.is_ome or tiff.is_imagej or tiff.is_svs
    said = {"descriptions": () if is_bare else tuple(page.description for page in pages)}
    leading = [("P", len(pages))] * (len(pages) > 1)
    return _stored(source, tuple(page.index for page in pages), pages[0], leading, None, said)


def _named(source: TiffSource, tiff: tifffile.TiffFile, number: int) -> StoredImage:
    series = tiff.series[number]
    page = series.keyframe
    sizes = [each for each in zip(series.axes, series.shape, strict=True) if each[1] > 1]
    leading = sizes[: len(sizes) - sum(length > 1 for length in page.shape)]
    said: dict[str, Any] = {}
    if series.kind == "shaped":
        said["descriptions"] = (page.description.replace(', "truncated": true', ""),)
    elif series.kind == "ome":
        said |= {"is_ome": True, "ome": (tiff.ome_metadata, number)}
    elif series.kind == "imagej":
        said["imagej"] = tiff.imagej_metadata
    letters = "".join(axis for axis, _ in sizes)
    if series.kind == "shaped" and _is_sideways(letters, [length for _, length in sizes]):
        letters = letters[:-3] + "YXS"
    is_complete = len(letters) == len(leading) + page.ndim
    return _stored(source, number, page, leading, letters if is_complete else None, said)


def _is_sideways(letters: str, shape: list[int]) -> bool:
    """`tifffile.imwrite` stores an (H, W, C) array as H pages of W x C."""
    most = _MAX_SIDEWAYS_CHANNELS if len(shape) == 3 else 4
    return letters.endswith("QYX") and shape[-1] < min(*shape[-3:-1], most + 1)


def _pieces(page: TiffPage) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return page.rowsperstrip, page.imagewidth


def _stored(
    source: TiffSource,
    members: int | tuple[int, ...],
    page: TiffPage,
    leading: list[tuple[str, int]],
    letters: str | None,
    said: dict[str, Any],
) -> StoredImage:
    """`said` is what the description tells, as fields of a `TiffLayout`."""
    _check_supported(page)
    names = "".join(axis for axis, _ in leading) + page.axes
    axes = normalised_axes(letters if letters and {"Y", "X"} <= set(letters) else names)
    if not axes.endswith(page.axes):  # Its pages are not pictures, and are not written back so.
        said.pop("descriptions", None)
    layout = tags.read_layout(page, axes, said)
    metadata = tags.read_metadata(page, layout)

    is_indexed = page.photometric == PHOTOMETRIC.PALETTE
    is_shallow = page.bitspersample in range(2, 8) and not is_indexed
    greatest = 2**page.bitspersample - 1 if is_shallow else None
    dtype = np.dtype(np.uint8 if is_indexed and page.dtype == bool else page.dtype)
    shape = (*(length for _, length in leading), *page.shape)
    last = page.extrasamples[-1] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    is_premultiplied = last == EXTRASAMPLE.ASSOCALPHA
    may_be_alpha = last == EXTRASAMPLE.UNASSALPHA and "S" in axes
    orientation = page.tags.valueof("Orientation", 1)
    storage = Storage(
        axes=axes,
        is_guess=axes != names or bool(set(names) - set("TZCYXS")),
        coding="premultiplied" if is_premultiplied else _CODINGS.get(page.photometric, "plain"),
        palette=_palette(page) if is_indexed and layout.lookup is None else None,
        white=tags.white_level(page, layout),
        greatest=greatest,
        orientation=int(orientation) if orientation in range(2, 9) else 1,
        is_lossy=page.compression in JPEG,
    )
    return StoredImage(
        TiffArray(source, members, shape, page.ndim, dtype, greatest),
        storage,
        metadata,
        layout.transform,
        geotiff.nodata_value(page),
        has_alpha=is_premultiplied or (None if may_be_alpha else False),
        pieces=_pieces(page),
    )


def _check_supported(page: TiffPage) -> None:
    raw_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in JPEG
    if raw_ycbcr or page.photometric not in COLOUR_CHANNELS:
        coding = getattr(page.photometric, "name", page.photometric)
        raise UnreadableError(f"codes its colours as {coding}; save it as grey, RGB or CMYK")
    inks = page.samplesperpixel - len(page.extrasamples)
    if page.photometric == PHOTOMETRIC.SEPARATED and inks != 4:
        raise UnreadableError(f"is separated into {inks} inks; save it as grey, RGB or CMYK")
    if page.imagedepth > 1:
        raise UnreadableError("holds a volume in one page; save it with a page for each slice")
    if page.dtype is None or page.dtype.kind not in "biuf":
        raise UnreadableError(f"holds samples of type {page.dtype}, not real numbers")


def _palette(page: TiffPage) -> Array:
    colours = np.asarray(page.colormap).T
    # The standard asks for 16 bits, but some programs write 8.
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
