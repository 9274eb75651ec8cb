"""GeoTIFF's tags, and GDAL's."""

import html
import math
import re
from typing import Any

import numpy as np
from tifffile import TiffPage

from gridcrf.io._formats.tiff import geokeys
from gridcrf.io._formats.tiff.layout import Tag
from gridcrf.io._metadata import Metadata
from gridcrf.io._transform import Transform, from_map_corner, map_corner

_SCALE, _TIE_POINTS, _MATRIX = 33550, 33922, 34264
PLACE_TAGS = (_SCALE, _TIE_POINTS, _MATRIX, geokeys.KEYS_TAG, 34736, geokeys.ASCII_TAG, 50844)
METADATA_TAG, NODATA_TAG = 42112, 42113

_ITEM = re.compile(r"[ \t]*<Item\b([^>]*)>([^<]*)</Item>\n?")


def read_transform(page: TiffPage) -> Transform | None:
    """None if the page has no georeference, or only a sensor's model."""
    affine = _affine(page)
    if affine is None:
        return None
    keys = page.geotiff_tags or {}
    if geokeys.is_pixel_a_point(keys):
        affine[:, 2] -= affine[:, :2].sum(axis=1) / 2
    return from_map_corner(affine, geokeys.read_unit(keys), geokeys.read_crs(keys))


def _affine(page: TiffPage) -> Any:
    """The (2, 3) matrix from (column, row, 1) to the map."""
    if (matrix := page.tags.valueof(_MATRIX)) is not None:
        return np.reshape(matrix, (4, 4))[np.ix_([0, 1], [0, 1, 3])].astype(float)
    ties = np.reshape(page.tags.valueof(_TIE_POINTS, ()), (-1, 6))
    if (scale := page.tags.valueof(_SCALE)) is not None:
        column, row, _, x, y, _ = ties[0] if len(ties) else np.zeros(6)
        width, height = scale[:2]
        return np.array([[width, 0, x - column * width], [0, -height, y + row * height]])
    if len(ties) < 3:
        return None
    places = np.column_stack([ties[:, :2], np.ones(len(ties))])  # Ground control points.
    return np.linalg.lstsq(places, ties[:, 3:5])[0].T


def place_tags(transform: Transform) -> tuple[Tag, ...]:
    """The tags for a map that did not come from a GeoTIFF."""
    (a, b, x), (c, d, y) = map_corner(transform).tolist()
    tags: list[Tag] = [(_MATRIX, "d", 16, (a, b, 0, x, c, d, 0, y, *[0] * 7, 1))]
    if b == c == 0 and a > 0 > d:
        tags = [(_SCALE, "d", 3, (a, -d, 0)), (_TIE_POINTS, "d", 6, (0, 0, 0, x, y, 0))]
    return (*tags, *(geokeys.key_tags(transform.crs) if transform.crs else ()))


def nodata_value(page: TiffPage) -> float | None:
    """On a map, NaN is no data even if no tag says so."""
    if (text := page.tags.valueof(NODATA_TAG)) not in (None, ""):
        return float(text.replace(",", "."))
    is_map = any(code in page.tags for code in PLACE_TAGS)
    return math.nan if is_map and page.dtype is not None and page.dtype.kind == "f" else None


def _by_band(xml: str, role: str) -> dict[int, str]:
    items = ((about, text) for about, text in _ITEM.findall(xml) if f'role="{role}"' in about)
    found = ((re.search(r'sample="(\d+)"', about), text) for about, text in items)
    # GDAL escapes a value twice.
    return {int(band[1]): html.unescape(html.unescape(text)) for band, text in found if band}


def band_names(xml: str, bands: int) -> tuple[str, ...]:
    names = _by_band(xml, "description")
    return tuple(names.get(band, "") for band in range(bands)) if names else ()


def band_calibration(xml: str, bands: int) -> tuple[tuple[float, float], ...]:
    slopes, offsets = _by_band(xml, "scale"), _by_band(xml, "offset")
    pairs = tuple((float(slopes.get(n, 1)), float(offsets.get(n, 0))) for n in range(bands))
    return pairs if set(pairs) != {(1, 0)} else ()


def gdal_tags(xml: str, nodata: float | None, is_calibrated: bool) -> list[Tag]:
    """Statistics would be stale, and so would a calibration that has been applied."""
    stale = re.compile("STATISTICS_" if is_calibrated else 'STATISTICS_|role="(scale|offset)"')
    texts = {
        METADATA_TAG: _ITEM.sub(lambda item: "" if stale.search(item[1]) else item[0], xml),
        NODATA_TAG: "" if nodata is None else repr(float(nodata)).removesuffix(".0"),
    }
    return [(code, "s", 0, text.encode()) for code, text in texts.items() if text]


def gdal_metadata(metadata: Metadata, bands: int) -> str:
    """The bands' names and calibration, as GDAL's XML."""
    pairs = metadata.calibration * (bands if len(metadata.calibration) == 1 else 1)
    by_role = {
        "description": [html.escape(html.escape(name)) for name in metadata.channel_names],
        "scale": [repr(slope) for slope, _ in pairs],
        "offset": [repr(offset) for _, offset in pairs],
    }
    items = "".join(
        f'<Item name="{role.upper()}" sample="{band}" role="{role}">{text}</Item>'
        for role, texts in by_role.items()
        for band, text in enumerate(texts)
        if text
    )
    return items and f"<GDALMetadata>{items}</GDALMetadata>"
