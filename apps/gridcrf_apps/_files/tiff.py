"""TIFF, through tifffile: any depth, any number of channels, any number of pages."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TiffPage

from gridcrf_apps._files.depth import Pixels, rescale
from gridcrf_apps._files.picture import Picture, UnreadableError, check_size, split_alpha

_COLOUR_CHANNELS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,  # Only with JPEG compression, whose decoder gives RGB.
    PHOTOMETRIC.SEPARATED: 4,
}
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_UNITS_PER_INCH = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}
_CREDIT_TAGS = (271, 272, 306, 315, 33432)  # Make, model, date, artist, copyright.
_PLACE_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42113)  # GeoTIFF, and GDAL's "no data".
_MAX_SIDEWAYS_CHANNELS = 32
TILE = 512


@dataclass(frozen=True)
class _Layout:
    """What makes other programs open the written page as they opened the one that was read."""

    description: str = ""  # ImageJ, OME and tifffile keep a stack's axes and units here.
    planar: bool = False
    rgb: bool | None = None
    lookup: Pixels | None = None
    resolution: tuple[float, float] | None = None
    unit: int = RESUNIT.INCH
    tags: tuple[Any, ...] = ()


def read_tiff(path: Path) -> list[Picture]:
    """Decode every page except thumbnails and the lower levels of a pyramid."""
    with tifffile.TiffFile(path) as tiff:
        pages = full_pages(tiff)
        first, series = pages[0], tiff.series[0]
        values = series.size if series.is_truncated else sum(page.size for page in pages)
        check_size(values // first.samplesperpixel, values)

        if series.is_truncated:  # ImageJ writes one header for all the pages of a large stack.
            stack = series.asarray().reshape(-1, *first.shape)
            return [page_picture(first, samples) for samples in stack]
        if _is_sideways(series):
            return [Picture(series.asarray())]
        return [page_picture(page, page.asarray()) for page in pages]


def full_pages(tiff: tifffile.TiffFile) -> list[TiffPage]:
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


def _is_sideways(series: tifffile.TiffPageSeries) -> bool:
    """Spot ``tifffile.imwrite`` of an (H, W, C) array, which it stores as H pages of W x C."""
    return (
        series.kind == "shaped"
        and series.axes == "QYX"
        and series.shape[2] <= _MAX_SIDEWAYS_CHANNELS
        and series.shape[2] < min(series.shape[:2])
    )


def page_picture(page: TiffPage, samples: Pixels) -> Picture:
    """Interpret a page's samples, which are laid out as tifffile decodes them."""
    _check_supported(page)
    layout = _layout(page)
    if layout.planar:
        samples = np.moveaxis(samples, 0, -1)
    indexed = page.photometric == PHOTOMETRIC.PALETTE
    if page.bitspersample in range(2, 8) and not indexed:
        samples = rescale(samples, (0, 2**page.bitspersample - 1), np.uint8)

    last_sample = page.extrasamples[-1] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    picture = Picture(
        *split_alpha(samples, last_sample != EXTRASAMPLE.UNSPECIFIED),
        icc=page.iccprofile,
        lossy=page.compression in _JPEG,
        native={"TIFF": layout},
    )
    if layout.resolution and (scale := _UNITS_PER_INCH.get(RESUNIT(layout.unit))):
        picture = replace(picture, dpi=(layout.resolution[0] * scale, layout.resolution[1] * scale))

    if indexed and layout.lookup is None:
        indices = picture.pixels.astype(np.uint8) if samples.dtype == bool else picture.pixels
        picture = replace(picture, pixels=indices, palette=_palette(page))
    elif page.photometric == PHOTOMETRIC.SEPARATED:
        picture = replace(picture, coding="cmyk")
    elif page.photometric == PHOTOMETRIC.MINISWHITE:
        picture = replace(picture, coding="inverted")
    elif last_sample == EXTRASAMPLE.ASSOCALPHA:
        picture = replace(picture, coding="premultiplied")
    return picture.upright(page.tags.valueof("Orientation"))


def _check_supported(page: TiffPage) -> None:
    raw_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEG
    if raw_ycbcr or page.photometric not in _COLOUR_CHANNELS:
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


def _layout(page: TiffPage) -> _Layout:
    # ImageJ tints measured intensities through a palette that is a ramp. Those are not indices.
    tinted = page.parent.is_imagej and page.photometric == PHOTOMETRIC.PALETTE
    steps = np.diff(np.asarray(page.colormap, int)) if tinted else None
    ramp = steps is not None and bool((steps >= 0).all() or (steps <= 0).all())
    turned = page.tags.valueof("Orientation") in (5, 6, 7, 8)
    x, y = page.resolution
    return _Layout(
        description=page.description.replace('"truncated": true', '"truncated": false'),
        planar=page.axes.startswith("S"),
        rgb=_COLOUR_CHANNELS[PHOTOMETRIC(page.photometric)] == 3,
        lookup=page.colormap if ramp else None,
        resolution=((y, x) if turned else (x, y))
        if "XResolution" in page.tags and x * y > 0
        else None,
        unit=page.resolutionunit,
        tags=tuple(_extra_tag(tag) for tag in page.tags if tag.code in _CREDIT_TAGS + _PLACE_TAGS),
    )


def _extra_tag(tag: tifffile.TiffTag) -> tuple[Any, ...]:
    value = tag.value.encode() if isinstance(tag.value, str) else tag.value
    return tag.code, tag.dtype, tag.count, value


def write_tiff(stream: BinaryIO, pages: list[Picture], stores: Sequence[Any] = ()) -> None:
    """Encode pages of any kind, with lossless compression.

    With `stores`, each page's samples are read from one of those, and written a tile at a time.
    """
    big = sum(page.pixels.nbytes for page in pages) > 2**31
    with tifffile.TiffWriter(stream, bigtiff=big) as tiff:
        for number, page in enumerate(pages):
            _write_page(tiff, page, stores[number] if stores else None)


def _tiles(store: Any, planar: bool) -> Iterator[Pixels]:
    for planes in [(plane,) for plane in range(store.shape[2])] if planar else [()]:
        for top in range(0, store.shape[0], TILE):
            band = store[top : top + TILE, :, *planes]
            yield from (band[:, left : left + TILE] for left in range(0, band.shape[1], TILE))


def _write_page(tiff: tifffile.TiffWriter, picture: Picture, store: Any) -> None:
    layout = picture.native.get("TIFF", _Layout(resolution=picture.dpi))
    samples = picture.samples()
    if samples.shape[2:] == (1,):
        samples = samples[..., 0]
    colormap = layout.lookup if picture.palette is None else picture.palette.T.astype("u2") * 257
    photometric = _photometric(picture, layout) if colormap is None else PHOTOMETRIC.PALETTE
    extras = [EXTRASAMPLE.UNSPECIFIED] * (picture.channels - _COLOUR_CHANNELS[photometric])
    if picture.alpha is not None:
        premultiplied = picture.coding == "premultiplied"
        extras.append(EXTRASAMPLE.ASSOCALPHA if premultiplied else EXTRASAMPLE.UNASSALPHA)
    samples = np.moveaxis(samples, -1, 0) if layout.planar else samples
    tiff.write(
        samples if store is None else _tiles(store, layout.planar),
        shape=samples.shape,
        dtype=samples.dtype,
        tile=None if store is None else (TILE, TILE),
        photometric=photometric,
        planarconfig="separate" if layout.planar else "contig" if samples.ndim == 3 else None,
        extrasamples=extras or None,
        colormap=colormap,
        compression="zlib",
        iccprofile=picture.icc,
        resolution=layout.resolution,
        resolutionunit=layout.unit if layout.resolution else None,
        description=layout.description.encode() or None,
        metadata=None,
        extratags=layout.tags,
    )


def _photometric(picture: Picture, layout: _Layout) -> PHOTOMETRIC:
    if picture.coding == "cmyk":
        return PHOTOMETRIC.SEPARATED
    if picture.coding == "inverted":
        return PHOTOMETRIC.MINISWHITE
    rgb = picture.channels == 3 if layout.rgb is None else layout.rgb
    return PHOTOMETRIC.RGB if rgb else PHOTOMETRIC.MINISBLACK
