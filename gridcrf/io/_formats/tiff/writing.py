"""Write a TIFF with lossless compression, and with its pyramid if the source had one."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import tifffile
from PIL.ExifTags import Base
from tifffile import EXTRASAMPLE, FILETYPE, PHOTOMETRIC

from gridcrf.io._axes import Array, is_lazy
from gridcrf.io._conversion import with_depth
from gridcrf.io._formats import photo_metadata as photo
from gridcrf.io._formats.tiff import dialect, exif, ome
from gridcrf.io._formats.tiff.array import close_files
from gridcrf.io._formats.tiff.dialect import PagePlan
from gridcrf.io._formats.tiff.layout import COLOUR_CHANNELS, IPTC_TAG, XMP_TAG, Tag
from gridcrf.io._image import Image
from gridcrf.io._messages import warn
from gridcrf.io._pyramid import reduced
from gridcrf.io._samples import samples
from gridcrf.io._stored import Target

_TILE = 512


def write_file(target: Target, images: list[Image]) -> None:
    plans = dialect.plan([_in_known_dtype(target, image) for image in images], target.is_ome)
    source = images[0].metadata.native.get("TIFF")
    is_imagej = "".join(plans[0].layout.descriptions).startswith("ImageJ")
    if source and source.imagej and not is_imagej and not images[0].storage.is_derived:
        for name in replace(source, vendor_tags=(), geo_tags=(), gdal="").contents():
            warn(target.path, f"the input's {name} were not copied")
    is_big = sum(image.array.nbytes for image in images) > 2**31
    photo_tags, directories = _photo_tags(target, plans[0], is_big)
    plans[0] = plans[0]._replace(first_tags=(*plans[0].first_tags, *photo_tags))
    with ExitStack() as scratch:
        pyramids = [_pyramid(target, plan, scratch) for plan in plans]
        with target.open() as stream:
            with tifffile.TiffWriter(stream, bigtiff=is_big, byteorder="<") as tiff:
                for plan, levels in zip(plans, pyramids, strict=True):
                    _write_pages(tiff, plan, levels)
            exif.append_directories(stream, directories)
            close_files()


def _in_known_dtype(target: Target, image: Image) -> Image:
    array = image.array
    if array.dtype == np.bool_ and not is_lazy(array):
        return with_depth(target, ("bool", "uint8"), image)
    if not target.is_ome or array.dtype.name in ome.DTYPES:
        return image
    dtype = "float32"
    if array.dtype.kind != "f":
        dtype = "int32" if int(array.min()) >= -(2**31) and int(array.max()) < 2**31 else "float64"
    warn(target.path, f"OME-TIFF holds no {array.dtype} values, so they were stored as {dtype}")
    return image.astype(dtype)


def _photo_tags(target: Target, plan: PagePlan, is_big: bool) -> tuple[list[Tag], dict[int, Any]]:
    """XMP, IPTC and EXIF as tags, and EXIF's directories."""
    metadata, descriptions = plan.image.metadata, plan.layout.descriptions
    text = {key: value for key, value in metadata.text.items() if value not in descriptions}
    taken = [Base.ImageDescription] if any(descriptions[:1]) else []
    tags, directories = exif.exif_tags(photo.exif_with_text(target, metadata, text, taken), is_big)
    if metadata.xmp:
        tags.append((XMP_TAG, "B", len(metadata.xmp), metadata.xmp))
    if metadata.iptc:
        tags.append((IPTC_TAG, 7, len(metadata.iptc), metadata.iptc))
    return tags, directories


def _pyramid(target: Target, plan: PagePlan, scratch: ExitStack) -> list[Any]:
    """The samples of each level. Lazy ones go to disk, since the encoder takes them in order."""
    image, axes = plan.image, dialect.page_axes(plan.image)
    full = samples(image, axes)
    planes = [{axis: level[axis] for axis in "YX"} for level in image.metadata.levels]
    if not is_lazy(full):
        return [full, *(reduced(full, axes, level, image) for level in planes)]
    import dask.array as da

    from gridcrf.io._chunks import scratch_folder, store

    folder = scratch.enter_context(scratch_folder(target.path))
    levels = [store(folder / "0", full, _TILE, target.compute)]
    for number, level in enumerate(planes, start=1):
        smaller = reduced(da.from_zarr(levels[0]), axes, level, image)
        levels.append(store(folder / str(number), smaller, _TILE, target.compute))
    return levels


def _write_pages(tiff: tifffile.TiffWriter, plan: PagePlan, levels: list[Any]) -> None:
    image, layout = plan.image, plan.layout
    axes = re.sub("[^YXS]", "", "".join(plan.sizes))
    options = _options(plan, axes)
    is_tiled = len(levels) > 1 or not isinstance(levels[0], np.ndarray)
    # GDAL expects a map's smaller levels as further pages, and OME below each page.
    is_ome = "".join(layout.descriptions[:1]).endswith("OME>")
    as_pages = image.is_map and not is_ome and len(plan.sizes) == len(axes)

    def write(array: Any, index: tuple[int, ...], **more: Any) -> None:
        tiff.write(
            _tiles(array, index, axes) if is_tiled else array[index],
            shape=array.shape[-len(axes) :],
            dtype=array.dtype,
            tile=(_TILE, _TILE) if is_tiled else None,
            **options | more,
        )

    for at, index in enumerate(np.ndindex(levels[0].shape[: -len(axes)])):
        tags = [*layout.geo_tags, *(() if at else (*plan.first_tags, *layout.vendor_tags))]
        write(
            levels[0],
            index,
            description="".join(layout.descriptions[at : at + 1]).encode() or None,
            software=False,
            extratags=tags,
            subifds=None if as_pages else len(levels) - 1 or None,
        )
        for level in levels[1:]:
            write(level, index, subfiletype=FILETYPE.REDUCEDIMAGE)
    if image.hidden is not None and image.alpha is None and not image.leading:
        _write_internal_mask(tiff, ~image.hidden)


def _write_internal_mask(tiff: tifffile.TiffWriter, valid: Array) -> None:
    tiff.write(
        _tiles(valid, (), "YX"),
        shape=valid.shape,
        dtype=bool,
        photometric=PHOTOMETRIC.MASK,
        tile=(_TILE, _TILE),
        compression="zlib",
        subfiletype=FILETYPE.MASK,
        metadata=None,
    )


def _tiles(array: Any, page: tuple[int, ...], axes: str) -> Iterator[Array]:
    """A page's tiles in the file's order, read a band at a time."""
    row_axis = len(page) + axes.index("Y")
    for plane in np.ndindex(array.shape[len(page) : row_axis]):
        for top in range(0, array.shape[row_axis], _TILE):
            band = np.asarray(array[*page, *plane, top : top + _TILE])
            yield from (band[:, left : left + _TILE] for left in range(0, band.shape[1], _TILE))


def _options(plan: PagePlan, axes: str) -> dict[str, Any]:
    """What tifffile must know of a page with these `axes`."""
    image, layout, storage = plan.image, plan.layout, plan.image.storage
    channels, colormap = image.channels if "S" in axes else 1, None
    if storage.palette is not None:
        colormap = storage.palette.T.astype("u2") * 257
    elif image.array.dtype.kind == "u" and channels == 1 and not storage.is_derived:
        colormap = layout.lookup
    if colormap is not None:
        photometric = PHOTOMETRIC.PALETTE
    elif storage.coding in ("cmyk", "inverted"):
        photometric = PHOTOMETRIC.SEPARATED if storage.coding == "cmyk" else PHOTOMETRIC.MINISWHITE
    else:
        is_rgb = channels == 3 if layout.is_rgb is None or storage.is_derived else layout.is_rgb
        photometric = PHOTOMETRIC.RGB if is_rgb and channels >= 3 else PHOTOMETRIC.MINISBLACK
    extras = [EXTRASAMPLE.UNSPECIFIED] * (channels - COLOUR_CHANNELS[photometric])
    if image.alpha is not None:
        is_premultiplied = storage.coding == "premultiplied"
        extras.append(EXTRASAMPLE.ASSOCALPHA if is_premultiplied else EXTRASAMPLE.UNASSALPHA)
    return {
        "photometric": photometric,
        "planarconfig": {"SYX": "separate", "YXS": "contig"}.get(axes),
        "extrasamples": extras or None,
        "colormap": colormap,
        "compression": "zlib",
        "iccprofile": image.metadata.icc,
        "resolution": layout.resolution,
        "resolutionunit": layout.resolution_unit if layout.resolution else None,
        "metadata": None,
    }
