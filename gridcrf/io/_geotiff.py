"""GeoTIFF's tags, and GDAL's."""

import math
import re
from typing import Any

from tifffile import TiffPage

from gridcrf.io._axes import Spacing

PLACE_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
METADATA_TAG, NODATA_TAG = 42112, 42113
_GEOGRAPHIC = 2
_LINEAR_UNITS = {9001: "m", 9002: "ft", 9003: "US survey ft"}
_ITEM = re.compile(r"[ \t]*<Item\b([^>]*)>([^<]*)</Item>\n?")


def pixel_size(page: TiffPage) -> Spacing:
    keys = page.geotiff_tags or {}
    if (matrix := keys.get("ModelTransformation")) is not None:
        width, height = (math.hypot(matrix[0][axis], matrix[1][axis]) for axis in (0, 1))
    else:
        width, height, *_ = page.tags.valueof("ModelPixelScaleTag", (0, 0))
    unit = _LINEAR_UNITS.get(
        keys.get("ProjLinearUnitsGeoKey", 9001 if "GTModelTypeGeoKey" in keys else 0)
    )
    if keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC:
        unit = "degree"
    return Spacing.of({"Y": (abs(height), unit), "X": (abs(width), unit)})


def nodata_value(page: TiffPage) -> float | None:
    """On a map, NaN is no data even if no tag says so."""
    if (text := page.tags.valueof(NODATA_TAG)) not in (None, ""):
        return float(text.replace(",", "."))
    is_map = any(code in page.tags for code in PLACE_TAGS)
    return math.nan if is_map and page.dtype is not None and page.dtype.kind == "f" else None


def band_names(metadata: str) -> tuple[str, ...]:
    return tuple(text for about, text in _ITEM.findall(metadata) if 'role="description"' in about)


def gdal_tags(metadata: str, nodata: float | None, is_derived: bool) -> list[tuple[Any, ...]]:
    """Statistics would be stale, and what is said of a band does not hold for a mask."""

    def kept(item: re.Match[str]) -> str:
        is_stale = 'name="STATISTICS_' in item[1] or (is_derived and "sample=" in item[1])
        return "" if is_stale else item[0]

    texts = {METADATA_TAG: _ITEM.sub(kept, metadata)}
    texts[NODATA_TAG] = "" if nodata is None else repr(float(nodata)).removesuffix(".0")
    return [(code, "s", 0, text.encode()) for code, text in texts.items() if text]
