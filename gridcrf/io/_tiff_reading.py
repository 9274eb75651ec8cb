"""TIFF, through tifffile: any depth, any number of channels, any number of pages."""

import math
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TiffPage

from gridcrf.io import _geotiff as geotiff
from gridcrf.io import _imagej as imagej
from gridcrf.io import _ome as ome
from gridcrf.io._axes import UnreadableError, lettered
from gridcrf.io._depth import Pixels
from gridcrf.io._stored import Stored
from gridcrf.io._tiff_array import TiffArray, TiffSource
from gridcrf.io._tiff_layout import COLOUR_CHANNELS, JPEG, Layout

_UNITS_PER_INCH: dict[int, float] = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}
_CREDIT_TAGS = (271, 272, 306, 315, 33432)  # Make, model, date, artist, copyright.
_CODINGS: dict[int, str] = {PHOTOMETRIC.SEPARATED: "cmyk", PHOTOMETRIC.MINISWHITE: "inverted"}
_WITHOUT_AXES = ("generic", "uniform", "svs", "ndpi")  # Kinds of tifffile's series.
_MAX_SIDEWAYS_CHANNELS = 32


def open_tiff(path: Path) -> list[Stored]:
    """Every page except thumbnails and the lower levels of a pyramid, as few arrays as can be."""
    source = TiffSource.of(path)
    with source.open() as tiff:
        pages = _full_pages(tiff)
        if named := _named_series(tiff):
            found = [_series(source, tiff, number) for number in named]
        else:
            found = [_run(source, list(run)) for _, run in groupby(pages, _kind)]
        if len(pages) == 1:
            found = [found[0]._replace(valid=_internal_mask(source, tiff, pages[0]))]
        if source.ome_xml:
            remarks = ("it is one file of an OME set, and only its own pages are read",)
            found = [each._replace(about=replace(each.about, remarks=remarks)) for each in found]
        return found


def _internal_mask(source: TiffSource, tiff: tifffile.TiffFile, image: TiffPage) -> Stored | None:
    """GDAL's way to mark pixels without data, where no value is free to stand for them."""
    for page in (each.aspage() for each in tiff.pages):
        if page.is_mask and page.shape == (image.imagelength, image.imagewidth):
            array = TiffArray(source, (page.index,), page.shape, "YX", np.dtype(page.dtype), None)
            return Stored.of(array, "YX", pieces=_pieces(page))
    return None


def _full_pages(tiff: tifffile.TiffFile) -> list[TiffPage]:
    """List the pages of a whole file, except thumbnails and the lower levels of a pyramid."""
    pages = [page.aspage() for page in tiff.pages]
    _check_complete(tiff, pages)
    if tiff.is_svs or tiff.is_ndpi:  # Slide scanners don't mark their smaller pages.
        return pages[:1]
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)]
    if not pages:
        raise UnreadableError("holds only a preview; if it is a camera's raw file, develop it")
    return pages


def _check_complete(tiff: tifffile.TiffFile, pages: list[TiffPage]) -> None:
    """Refuse a file that was cut short, of which tifffile would return the part that is left."""
    handle = tiff.filehandle
    handle.seek(tiff.pages.next_page_offset or 0)
    if not pages or any(handle.read(tiff.tiff.offsetsize)):
        raise EOFError(f"page {len(pages) + 1} is missing")
    for page in pages:
        if max(np.add(page.dataoffsets, page.databytecounts), default=math.inf) > handle.size:
            raise EOFError("some of its pixels are missing")
    if (tiff.imagej_metadata or {}).get("images", 1) > max(
        len(pages), tiff.series[0].size // pages[0].size
    ):
        raise EOFError("some of its pages are missing")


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
    tags = (
        page.tags.valueof(name) for name in ("Orientation", "ExtraSamples", "InterColorProfile")
    )
    colours = page.colormap.tobytes() if page.colormap is not None else None
    return page.shape, page.axes, page.dtype, page.photometric, page.resolution, colours, *tags


def _run(source: TiffSource, pages: list[TiffPage]) -> Stored:
    tiff = pages[0].parent
    # What a description says of axes, or of other files, is not true of bare pages.
    is_bare = tiff.is_ome or tiff.is_imagej
    return _stored(
        source,
        tuple(page.index for page in pages),
        pages[0],
        [("P", len(pages))] * (len(pages) > 1),
        descriptions=() if is_bare else tuple(page.description for page in pages),
    )


def _series(source: TiffSource, tiff: tifffile.TiffFile, number: int) -> Stored:
    series = tiff.series[number]
    page = series.keyframe
    sizes = [each for each in zip(series.axes, series.shape, strict=True) if each[1] > 1]
    leading = sizes[: len(sizes) - sum(length > 1 for length in page.shape)]
    kept: dict[str, Any] = {}
    if series.kind == "shaped":
        kept["descriptions"] = (page.description.replace(', "truncated": true', ""),)
    elif series.kind == "ome":
        kept["ome"] = tiff.ome_metadata, number
    elif series.kind == "imagej":
        kept["imagej"] = tiff.imagej_metadata
    letters = "".join(axis for axis, _ in sizes)
    if series.kind == "shaped" and _is_sideways(letters, [length for _, length in sizes]):
        letters = letters[:-3] + "YXS"
    is_complete = len(letters) == len(leading) + page.ndim
    return _stored(source, number, page, leading, letters if is_complete else None, **kept)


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
    letters: str | None = None,
    **kept: Any,
) -> Stored:
    _check_supported(page)
    names = "".join(axis for axis, _ in leading) + page.axes
    axes = lettered(letters if letters and {"Y", "X"} <= set(letters) else names)
    if not axes.endswith(page.axes):  # Its pages are not pictures, and are not written back so.
        kept.pop("descriptions", None)
    layout = _layout(page, axes, kept)
    is_indexed = page.photometric == PHOTOMETRIC.PALETTE
    white = 2**page.bitspersample - 1 if page.bitspersample in range(2, 8) else None
    dtype = np.dtype(np.uint8 if is_indexed and page.dtype == bool else page.dtype)
    shape = (*(length for _, length in leading), *page.shape)
    array = TiffArray(source, members, shape, page.axes, dtype, None if is_indexed else white)

    last = page.extrasamples[-1] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    is_premultiplied = last == EXTRASAMPLE.ASSOCALPHA
    scale = _UNITS_PER_INCH.get(layout.unit)
    return Stored.of(
        array,
        axes,
        is_premultiplied or (None if last == EXTRASAMPLE.UNASSALPHA and "S" in axes else False),
        _pieces(page),
        coding="premultiplied" if is_premultiplied else _CODINGS.get(page.photometric, "plain"),
        palette=_palette(page) if is_indexed and layout.lookup is None else None,
        icc=page.iccprofile,
        dpi=tuple(x * scale for x in page.resolution) if layout.resolution and scale else None,
        lossy=page.compression in JPEG,
        native={"TIFF": layout},
        is_guess=axes != names or bool(set(names) - set("TZCYXS")),
        spacing=layout.spacing,
        nodata=geotiff.nodata_value(page),
        orientation=page.tags.valueof("Orientation", 1),
        channel_names=_channel_names(layout),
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


def _palette(page: TiffPage) -> Pixels:
    colours = np.asarray(page.colormap).T
    # The standard asks for 16 bits, but some programs write 8.
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _layout(page: TiffPage, axes: str, kept: dict[str, Any]) -> Layout:
    # ImageJ tints measured intensities through a palette that is a ramp. Those are not indices.
    tinted = page.parent.is_imagej and page.photometric == PHOTOMETRIC.PALETTE
    steps = np.diff(np.asarray(page.colormap, int)) if tinted else None
    ramp = steps is not None and bool((steps >= 0).all() or (steps <= 0).all())
    x, y = page.resolution
    resolution = (x, y) if "XResolution" in page.tags and x * y > 0 else None
    if "ome" in kept:
        spacing = ome.voxel_size(*kept["ome"])
    elif "imagej" in kept:
        spacing = imagej.voxel_size(kept["imagej"], resolution)
    else:
        spacing = geotiff.pixel_size(page)
    is_turned = page.tags.valueof("Orientation") in (5, 6, 7, 8)
    return Layout(
        axes=axes,
        spacing=spacing,
        rgb=COLOUR_CHANNELS[PHOTOMETRIC(page.photometric)] == 3 if "S" in page.axes else None,
        lookup=page.colormap if ramp else None,
        resolution=(y, x) if resolution and is_turned else resolution,
        unit=page.resolutionunit,
        credits=_extra_tags(page, _CREDIT_TAGS),
        place=_extra_tags(page, geotiff.PLACE_TAGS),
        gdal=page.tags.valueof(geotiff.METADATA_TAG, ""),
        **kept,
    )


def _channel_names(layout: Layout) -> tuple[str, ...]:
    if layout.ome:
        return ome.channel_names(*layout.ome)
    return imagej.channel_names(layout.imagej) if layout.imagej else geotiff.band_names(layout.gdal)


def _extra_tags(page: TiffPage, codes: tuple[int, ...]) -> tuple[Any, ...]:
    return tuple(
        (tag.code, tag.dtype, tag.count, value.encode() if isinstance(value, str) else value)
        for tag in page.tags
        if tag.code in codes and (value := tag.value) is not None
    )
