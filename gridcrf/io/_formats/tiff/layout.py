"""What a TIFF's reader hands to its writer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT

from gridcrf.io._axes import Array
from gridcrf.io._transform import Transform

Tag = tuple[int, int | str, int, Any]  # The code, type, count and value, as tifffile writes them.

COLOUR_CHANNELS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,  # Only with JPEG compression, whose decoder gives RGB.
    PHOTOMETRIC.SEPARATED: 4,
}
JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
XMP_TAG, IPTC_TAG = 700, 33723
OWN_TAG = 65310  # In the range that TIFF leaves to private use.

_IMAGEJ_ANONYMOUS = (
    "unit",
    "spacing",
    "finterval",
    "tunit",
    "mode",
    "LUTs",
    "Ranges",
    "min",
    "max",
)
_IMAGEJ_RICH = ("Info", "Plot", "ROI", "Overlays", "Properties", "Ranges")


@dataclass(frozen=True)
class TiffLayout:
    """What makes other programs open the written pages as they opened those that were read.

    Attributes
    ----------
    axes, transform
        As they were read. The `descriptions` of the pages hold only for these.
    imagej
        ImageJ's metadata, if it is ImageJ's file.
    is_ome, ome
        Whether it is an OME-TIFF; and its XML, with the number of this image in it.
    lookup
        The colour map through which ImageJ tints a measured channel.
    gdal
        GDAL's metadata, as XML.
    """

    axes: str | None = None
    transform: Transform | None = None
    descriptions: tuple[str, ...] = ()
    imagej: Mapping[str, Any] | None = None
    is_ome: bool = False
    ome: tuple[str, int] | None = None
    is_rgb: bool | None = None
    lookup: Array | None = None
    resolution: tuple[float, float] | None = None
    resolution_unit: int = RESUNIT.INCH
    vendor_tags: tuple[Tag, ...] = ()
    geo_tags: tuple[Tag, ...] = ()
    gdal: str = ""

    def contents(self) -> list[str]:
        present = {
            "vendor tags": self.vendor_tags,
            "projection's keys": self.geo_tags[2:] and not (self.transform and self.transform.crs),
            "ImageJ notes, overlays or display ranges": any(
                k in (self.imagej or {}) for k in _IMAGEJ_RICH
            ),
            "further OME annotations": self.ome and _has_annotations(self.ome[0]),
            "GDAL metadata items": any(
                "role=" not in item and "STATISTICS_" not in item and "AREA_OR" not in item
                for item in self.gdal.split("<Item")[1:]
            ),
        }
        return [name for name, value in present.items() if value]

    def anonymous(self) -> "TiffLayout":
        imagej = self.imagej and {k: self.imagej[k] for k in _IMAGEJ_ANONYMOUS if k in self.imagej}
        return replace(self, descriptions=(), imagej=imagej, ome=None, vendor_tags=(), gdal="")


def _has_annotations(xml: str) -> bool:
    marks = ("Instrument", "Annotation", "Experimenter", "ROI", "AcquisitionDate", "Description")
    return any(mark in xml for mark in (*marks, "Wavelength", "ExposureTime"))
