"""What a TIFF page's tags and description say, in whichever dialect."""

from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC, RESUNIT, TiffPage

from gridcrf.io._formats import photo_metadata as photo
from gridcrf.io._formats.tiff import geotiff, imagej, ome
from gridcrf.io._formats.tiff.exif import read_exif
from gridcrf.io._formats.tiff.layout import COLOUR_CHANNELS, IPTC_TAG, XMP_TAG, TiffLayout
from gridcrf.io._formats.tiff.vendors import copied, vendor_tags, vendor_transform
from gridcrf.io._metadata import Metadata

_UNITS_PER_INCH: dict[int, float] = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}


def read_layout(page: TiffPage, axes: str, said: dict[str, Any]) -> TiffLayout:
    """`said` has the fields that the description gives."""
    across, down = page.resolution
    resolution = (across, down) if "XResolution" in page.tags and across * down > 0 else None
    transform = geotiff.read_transform(page)
    if transform is None and "ome" in said:
        transform = ome.read_transform(ome.pixels_element(*said["ome"]))
    elif transform is None and "imagej" in said:
        transform = imagej.read_transform(said["imagej"], resolution)
    is_turned = page.tags.valueof("Orientation") in (5, 6, 7, 8)
    return TiffLayout(
        axes=axes,
        transform=transform or vendor_transform(page.parent),
        is_rgb=COLOUR_CHANNELS[PHOTOMETRIC(page.photometric)] == 3 if "S" in page.axes else None,
        lookup=page.colormap if _is_tinted(page) else None,
        resolution=(down, across) if resolution and is_turned else resolution,
        resolution_unit=page.resolutionunit,
        vendor_tags=vendor_tags(page)[0],
        geo_tags=tuple(copied(page, tag) for tag in page.tags if tag.code in geotiff.PLACE_TAGS),
        gdal=page.tags.valueof(geotiff.METADATA_TAG, ""),
        **said,
    )


def _is_tinted(page: TiffPage) -> bool:
    """ImageJ tints measured intensities through a palette that is a ramp. They are no indices."""
    if not page.parent.is_imagej or page.photometric != PHOTOMETRIC.PALETTE:
        return False
    steps = np.diff(np.asarray(page.colormap, int))
    return bool((steps >= 0).all() or (steps <= 0).all())


def read_metadata(page: TiffPage, layout: TiffLayout) -> Metadata:
    bands = page.samplesperpixel - (page.extrasamples[-1:] in ((1,), (2,)))  # Without alpha.
    names, time_step = geotiff.band_names(layout.gdal, bands), None
    calibration = geotiff.band_calibration(layout.gdal, bands)
    colours = imagej.channel_colours(layout.imagej or {})
    if layout.ome:
        pixels = ome.pixels_element(*layout.ome)
        colours = ome.channel_colours(pixels)
        names, time_step = ome.channel_names(pixels), ome.time_step(pixels)
    elif layout.imagej:
        names, time_step = imagej.channel_names(layout.imagej), imagej.time_step(layout.imagej)
        calibration = imagej.calibration(layout.imagej)
    blocks = {
        tag.code: copied(page, tag)[3] for tag in page.tags if tag.code in (XMP_TAG, IPTC_TAG)
    }
    if IPTC_TAG in blocks:  # It is bytes, whatever type the tag claims, so their order stays.
        page.parent.filehandle.seek(page.tags[IPTC_TAG].valueoffset)
        blocks[IPTC_TAG] = page.parent.filehandle.read(len(blocks[IPTC_TAG]))
    with open(page.parent.filehandle.path, "rb") as stream:  # noqa: PTH123
        exif = read_exif(stream)
    is_caption = not (page.is_shaped or page.is_imagej or page.is_ome)
    description = page.description if is_caption else page.description1
    scale = _UNITS_PER_INCH.get(layout.resolution_unit)
    return Metadata(
        icc=page.iccprofile,
        exif=exif,
        xmp=photo.take_orientation(None, blocks.get(XMP_TAG), page.shape)[2],
        iptc=blocks.get(IPTC_TAG),
        dpi=(page.resolution[0] * scale, page.resolution[1] * scale)
        if layout.resolution and scale
        else None,
        text={"Description": description} if description else {},
        channel_names=names,
        channel_colours=colours,
        time_step=time_step,
        calibration=calibration,
        native={"TIFF": layout},
        unread=("instrument tags that point into the old file",) * vendor_tags(page)[1],
    )


def white_level(page: TiffPage, layout: TiffLayout) -> float | None:
    """That of a photo is its dtype's. A scientific camera's 12 bits are often saved unscaled."""
    if layout.ome:
        return ome.white(ome.pixels_element(*layout.ome))
    if page.dtype is None or page.dtype.kind != "u":
        return 1 if page.iccprofile and page.dtype is not None and page.dtype.kind == "f" else None
    is_photo = page.iccprofile or (layout.is_rgb and not layout.geo_tags)
    if page.bitspersample > 8 and (is_photo or page.bitspersample % 8):
        stated = np.max(page.tags.valueof("MaxSampleValue", 0))
        return int(stated if stated > 255 else 2**page.bitspersample - 1)
    return None
