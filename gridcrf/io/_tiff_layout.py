"""What a TIFF's reader hands to its writer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT

from gridcrf.io._axes import Spacing
from gridcrf.io._depth import Pixels

COLOUR_CHANNELS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,  # Only with JPEG compression, whose decoder gives RGB.
    PHOTOMETRIC.SEPARATED: 4,
}
JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)


@dataclass(frozen=True)
class Layout:
    """What makes other programs open the written pages as they opened those that were read."""

    descriptions: tuple[str, ...] = ()  # Of each page. They hold for these axes and this spacing.
    axes: str | None = None
    spacing: Spacing = field(default_factory=Spacing)
    imagej: Mapping[str, Any] | None = None
    ome: tuple[str, int] | None = None  # The XML, and which of its images this is.
    rgb: bool | None = None
    lookup: Pixels | None = None
    resolution: tuple[float, float] | None = None
    unit: int = RESUNIT.INCH
    credits: tuple[Any, ...] = ()
    place: tuple[Any, ...] = ()  # GeoTIFF's tags.
    gdal: str = ""
