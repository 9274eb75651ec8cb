"""Choose how a new TIFF describes itself: as its source did, by ImageJ, by OME, or plainly."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tifffile import RESUNIT

from gridcrf.io._formats.own_metadata import is_more_than_sizes, own_record
from gridcrf.io._formats.tiff import geotiff, imagej, ome
from gridcrf.io._formats.tiff.layout import OWN_TAG, Tag, TiffLayout
from gridcrf.io._image import Image
from gridcrf.io._samples import sample_axes, samples, stored_axes


class PagePlan(NamedTuple):
    """An image, the length of each axis in the pages' order, and the layout that is true of it."""

    image: Image
    sizes: dict[str, int]
    layout: TiffLayout
    first_tags: tuple[Tag, ...]


def page_axes(image: Image) -> str:
    """The order in which a TIFF holds the image: its source's, if that ends in whole pages."""
    if re.fullmatch("[^YXS]*(S?YX|YXS)", stored_axes(image)):
        return stored_axes(image)
    return sample_axes(image).replace("YXC", "CYX")


def plan(images: Sequence[Image], as_ome: bool) -> list[PagePlan]:
    parts: list[ome.Part] = []
    for image in images:
        axes = page_axes(image)
        sizes = dict(zip(axes, samples(image, axes).shape, strict=True))
        if as_ome:  # OME has no axis for pages of unknown meaning.
            free = iter([letter for letter in "ZT" if letter not in axes] + list(axes))
            sizes = {a if a in "TZCYXS" else next(free): n for a, n in sizes.items()}
        parts.append((image, sizes))
    header, tags = _header(parts, as_ome)
    return [_planned(part, header, tags, is_first=not at) for at, part in enumerate(parts)]


def _layout_of(image: Image) -> TiffLayout:
    layout: TiffLayout = image.metadata.native.get(
        "TIFF", TiffLayout(resolution=image.metadata.dpi)
    )
    return layout


def _is_as_read(image: Image, sizes: Sequence[str]) -> bool:
    """Whether it has the planes of its source. OME-XML can also be told of an added alpha."""
    layout = _layout_of(image)
    now, then = "".join(sizes), layout.axes or ""
    if layout.ome:
        now, then = now.replace("S", ""), then.replace("S", "")
    return now == then and not image.storage.is_derived


def _header(parts: Sequence[ome.Part], as_ome: bool) -> tuple[str, tuple[Tag, ...]]:
    """ImageJ's or OME's description of the whole file, with its tags, if the file needs one."""
    first, sizes = parts[0]
    layout, is_as_read = _layout_of(first), all(_is_as_read(i, list(s)) for i, s in parts)
    if (
        layout.ome
        and is_as_read
        and len(re.findall(r"<(\w+:)?Pixels\b", layout.ome[0])) <= len(parts)
    ):
        return ome.rewritten(layout.ome[0], parts), ()

    has_meaning = set(sizes) & set("TZC") or first.transform
    is_still_true = is_as_read and layout.descriptions and first.transform == layout.transform
    needs_header = has_meaning and not (first.is_map or is_still_true)
    wants_ome = as_ome or layout.is_ome
    fits_imagej = len(parts) == 1 and imagej.holds(sizes, first.array.dtype)
    is_imagej = layout.imagej is not None
    if fits_imagej and not (wants_ome or first.metadata.levels) and (needs_header or is_imagej):
        return imagej.described(first, sizes, layout.imagej or {})
    if (wants_ome or needs_header) and all(ome.holds(s, i.array.dtype) for i, s in parts):
        return ome.described(parts), ()
    return "", ()


def _planned(part: ome.Part, header: str, header_tags: tuple[Tag, ...], is_first: bool) -> PagePlan:
    image, sizes = part
    layout, transform, is_imagej = _layout_of(image), image.transform, header.startswith("ImageJ")
    if header:
        layout = replace(layout, descriptions=(header,) * is_first)
    elif not (_is_as_read(image, list(sizes)) and layout.descriptions):
        shaped = json.dumps({"shape": list(sizes.values()), "axes": "".join(sizes)})
        layout = replace(layout, descriptions=(shaped,) * bool(image.leading or "C" in sizes))
    if transform and is_imagej:
        resolution = 1 / transform.sizes["X"], 1 / transform.sizes["Y"]
        layout = replace(layout, resolution=resolution, resolution_unit=RESUNIT.NONE)
    is_georeferenced = transform is not None and transform.space == "map"
    if transform and is_georeferenced and transform != layout.transform:
        layout = replace(layout, geo_tags=geotiff.place_tags(transform))

    standard = {"text"}  # What the file holds without gridcrf's own record.
    if is_georeferenced or (header and not is_more_than_sizes(transform)):
        standard.add("transform")
    if header:
        standard |= {"time_step"} | ({"channel_names"} if "C" in sizes else set())
    gdal = layout.gdal
    if not gdal and not is_imagej:
        named = image.metadata if image.is_map else replace(image.metadata, channel_names=())
        gdal = geotiff.gdal_metadata(named, image.channels)
    if image.is_map:
        standard.add("channel_names")
    tags = [
        *header_tags * is_first,
        *geotiff.gdal_tags(gdal, image.nodata, bool(image.metadata.calibration)),
    ]
    if record := own_record(image, standard):
        tags.append((OWN_TAG, "s", 0, json.dumps(record)))
    return PagePlan(image, dict(sizes), layout, tuple(tags))
