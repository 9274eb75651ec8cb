"""TIFF with lossless compression, described as its source was: by ImageJ, by OME, or plainly."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, FILETYPE, PHOTOMETRIC, RESUNIT

from gridcrf.io import _geotiff as geotiff
from gridcrf.io import _imagej as imagej
from gridcrf.io import _ome as ome
from gridcrf.io._depth import Pixels
from gridcrf.io._picture import Picture
from gridcrf.io._tiff_layout import COLOUR_CHANNELS, Layout

TILE = 512


def page_axes(picture: Picture) -> str:
    """The order in which a TIFF holds the picture: its source's, if that ends in whole pages."""
    if re.fullmatch("[^YXS]*(S?YX|YXS)", picture.stored_axes):
        return picture.stored_axes
    return picture.axes.replace("YXC", "CYX")


def write_tiff(
    stream: BinaryIO, pictures: Sequence[Picture], as_ome: bool, stores: Sequence[Any] = ()
) -> None:
    """With `stores`, which have `page_axes`, samples are read from those a tile at a time."""
    parts = [_part(picture) for picture in pictures]
    header, first_tags = _header(parts, as_ome)
    big = sum(picture.pixels.nbytes for picture in pictures) > 2**31
    with tifffile.TiffWriter(stream, bigtiff=big, byteorder="<") as tiff:
        for number, (picture, sizes) in enumerate(parts):
            layout, axes = _true_layout(picture, sizes, header), "".join(sizes)
            descriptions = (header,) * (number == 0) if header else layout.descriptions
            tags = *first_tags, *geotiff.gdal_tags(layout.gdal, picture.nodata, picture.is_derived)
            samples = stores[number] if stores else picture.samples(axes)
            own = re.sub("[^YXS]", "", axes)
            options = _options(picture, layout, own)
            for at, index in enumerate(np.ndindex(samples.shape[: -len(own)])):
                tiff.write(
                    _tiles(samples, index, own) if stores else samples[index],
                    shape=samples.shape[-len(own) :],
                    dtype=samples.dtype,
                    tile=(TILE, TILE) if stores else None,
                    description="".join(descriptions[at : at + 1]).encode() or None,
                    extratags=(*layout.credits, *layout.place, *(() if at else tags)),
                    **options,
                )
            if picture.hidden is not None and picture.alpha is None and not picture.leading:
                _write_internal_mask(tiff, ~picture.hidden)


def _write_internal_mask(tiff: tifffile.TiffWriter, valid: Pixels) -> None:
    tiff.write(
        _tiles(valid, (), "YX"),
        shape=valid.shape,
        dtype=bool,
        photometric=PHOTOMETRIC.MASK,
        tile=(TILE, TILE),
        compression="zlib",
        subfiletype=FILETYPE.MASK,
        metadata=None,
    )


def _part(picture: Picture) -> ome.Part:
    axes = page_axes(picture)
    return picture, dict(zip(axes, picture.samples(axes).shape, strict=True))


def _layout_of(picture: Picture) -> Layout:
    layout: Layout = picture.native.get("TIFF", Layout(resolution=picture.dpi))
    return layout


def _header(parts: Sequence[ome.Part], as_ome: bool) -> tuple[str, tuple[Any, ...]]:
    """ImageJ's or OME's description of the whole file, with its tags, if the file needs one."""
    first, sizes = parts[0]
    layout, is_as_read = _layout_of(first), all(_is_as_read(*part) for part in parts)
    if layout.ome and is_as_read and layout.ome[0].count("<Pixels") <= len(parts):
        return ome.rewritten(layout.ome[0], parts), ()

    has_meaning = set(sizes) & set("TZC") or first.spacing.sizes
    is_still_true = is_as_read and layout.descriptions and first.spacing == layout.spacing
    is_said = layout.place or is_still_true
    needs_words, wants_ome = has_meaning and not is_said, as_ome or layout.ome
    fits_imagej = len(parts) == 1 and imagej.holds(sizes, first.pixels.dtype)
    if fits_imagej and not wants_ome and (needs_words or layout.imagej):
        return imagej.described(first, sizes, layout.imagej or {})
    if (wants_ome or needs_words) and all(ome.holds("".join(each)) for _, each in parts):
        return ome.described(parts, layout.ome), ()
    return "", ()


def _true_layout(picture: Picture, sizes: Mapping[str, int], header: str) -> Layout:
    """That of its source, less what is not true of the picture or goes against the `header`."""
    layout = _layout_of(picture)
    if not _is_as_read(picture, sizes):
        shaped = json.dumps({"shape": list(sizes.values()), "axes": "".join(sizes)})
        layout = replace(layout, descriptions=(shaped,) * bool(picture.leading))
    if picture.spacing.sizes and header.startswith("ImageJ"):
        across, down = picture.spacing.along("XY")
        layout = replace(layout, resolution=(1 / across, 1 / down), unit=RESUNIT.NONE)
    return layout


def _is_as_read(picture: Picture, sizes: Mapping[str, int]) -> bool:
    """Whether it has the planes of its source. OME-XML can also be told of an added alpha."""
    layout = _layout_of(picture)
    now, then = "".join(sizes), layout.axes or ""
    if layout.ome:
        now, then = now.replace("S", ""), then.replace("S", "")
    return now == then and not picture.is_derived


def _tiles(store: Any, page: tuple[int, ...], axes: str) -> Iterator[Pixels]:
    height = store.shape[len(page) + axes.index("Y")]
    for plane in np.ndindex(store.shape[len(page) : len(page) + axes.index("Y")]):
        for top in range(0, height, TILE):
            band = np.asarray(store[*page, *plane, top : top + TILE])
            yield from (band[:, left : left + TILE] for left in range(0, band.shape[1], TILE))


def _options(picture: Picture, layout: Layout, axes: str) -> dict[str, Any]:
    channels = picture.channels if "S" in axes else 1
    colormap = None if picture.is_derived or channels > 1 else layout.lookup
    if picture.palette is not None:
        colormap = picture.palette.T.astype("u2") * 257
    elif picture.pixels.dtype.kind != "u":
        colormap = None
    if colormap is not None:
        photometric = PHOTOMETRIC.PALETTE
    elif picture.coding in ("cmyk", "inverted"):
        photometric = PHOTOMETRIC.SEPARATED if picture.coding == "cmyk" else PHOTOMETRIC.MINISWHITE
    else:
        is_rgb = channels == 3 if layout.rgb is None or picture.is_derived else layout.rgb
        photometric = PHOTOMETRIC.RGB if is_rgb and channels >= 3 else PHOTOMETRIC.MINISBLACK
    extras = [EXTRASAMPLE.UNSPECIFIED] * (channels - COLOUR_CHANNELS[photometric])
    if picture.alpha is not None:
        premultiplied = picture.coding == "premultiplied"
        extras.append(EXTRASAMPLE.ASSOCALPHA if premultiplied else EXTRASAMPLE.UNASSALPHA)
    return {
        "photometric": photometric,
        "planarconfig": {"SYX": "separate", "YXS": "contig"}.get(axes),
        "extrasamples": extras or None,
        "colormap": colormap,
        "compression": "zlib",
        "iccprofile": picture.icc,
        "resolution": layout.resolution,
        "resolutionunit": layout.unit if layout.resolution else None,
        "metadata": None,
    }
