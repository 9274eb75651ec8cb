"""From GeoTIFF's keys to a coordinate reference system that pyproj understands, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gridcrf.io._formats.tiff.layout import Tag

KEYS_TAG, ASCII_TAG = 34735, 34737

_PROJECTED, _GEOGRAPHIC, _USER_DEFINED = 1, 2, 32767
_PIXEL_IS_AREA, _PIXEL_IS_POINT = 1, 2
_UNITS = {9001: ("m", 1), 9002: ("ft", 0.3048), 9003: ("US survey ft", 1200 / 3937)}
_WKT_PREFIX = "ESRI PE String = "  # How a system with no EPSG code may be written out in full.
# PROJ's names for the projections' codes, and for their parameters' keys.
_PROJECTIONS = {1: "tmerc", 7: "merc", 8: "lcc", 9: "lcc", 10: "laea", 11: "aea", 12: "aeqd"}
_PROJECTIONS |= {14: "stere", 15: "stere", 16: "sterea", 17: "eqc", 24: "sinu", 28: "cea"}
_LAMBERT_ONE_PARALLEL, _POLAR = 9, 15
_PARAMETERS = {
    "lat_0": ("NatOriginLat", "FalseOriginLat", "CenterLat"),
    "lon_0": ("NatOriginLong", "FalseOriginLong", "CenterLong", "StraightVertPoleLong"),
    "lat_1": ("StdParallel1",),
    "lat_2": ("StdParallel2",),
    "lat_ts": ("StdParallel1",),
    "k_0": ("ScaleAtNatOrigin", "ScaleAtCenter"),
    "x_0": ("FalseEasting", "FalseOriginEasting"),
    "y_0": ("FalseNorthing", "FalseOriginNorthing"),
}


def is_pixel_a_point(keys: Mapping[str, Any]) -> bool:
    """Whether the tie points are at pixels' centres, and not at their corners."""
    return bool(keys.get("GTRasterTypeGeoKey") == _PIXEL_IS_POINT)


def read_unit(keys: Mapping[str, Any]) -> str | None:
    if keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC:
        return "degree"
    code = keys.get("ProjLinearUnitsGeoKey")
    return _UNITS[code][0] if code in _UNITS else None


def read_crs(keys: Mapping[str, Any]) -> str | None:
    """None if the keys name no system, or a projection that is not listed here."""
    if not keys:
        return None
    import pyproj

    is_geographic = keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC
    code = _code(keys, "GeographicType" if is_geographic else "ProjectedCSType")
    texts = [text for text in keys.values() if isinstance(text, str) and _WKT_PREFIX in text]
    try:
        if code or texts:
            crs = f"EPSG:{code}" if code else texts[0].split(_WKT_PREFIX)[1].rstrip("|")
            return pyproj.CRS(crs).srs
        return _user_defined(keys, is_geographic)
    except pyproj.exceptions.CRSError:
        return None


def _code(keys: Mapping[str, Any], name: str) -> int | None:
    code = int(keys.get(f"{name}GeoKey", 0))
    return code if 0 < code < _USER_DEFINED else None


def _user_defined(keys: Mapping[str, Any], is_geographic: bool) -> str | None:
    import pyproj
    from pyproj.crs import ProjectedCRS

    if code := _code(keys, "GeographicType"):
        earth = pyproj.CRS(code)
    elif major := keys.get("GeogSemiMajorAxisGeoKey"):
        flattening = 1 / (keys.get("GeogInvFlatteningGeoKey") or np.inf)
        minor = keys.get("GeogSemiMinorAxisGeoKey", major * (1 - flattening))
        earth = pyproj.CRS(proj="longlat", a=major, b=minor)
    else:
        return None
    if is_geographic:
        return earth.to_wkt()
    if keys.get("ProjLinearUnitsGeoKey", 9001) not in _UNITS:
        return None
    metres = _UNITS[keys.get("ProjLinearUnitsGeoKey", 9001)][1]
    if (code := _code(keys, "Projection")) and metres == 1:
        return ProjectedCRS(
            f"urn:ogc:def:coordinateOperation:EPSG::{code}", geodetic_crs=earth
        ).to_wkt()
    if keys.get("ProjCoordTransGeoKey") not in _PROJECTIONS:
        return None
    plane: Any = pyproj.CRS(_proj_parameters(keys, metres))
    system = {"cartesian_cs": plane.coordinate_system, "geodetic_crs": earth}
    return ProjectedCRS(plane.coordinate_operation, **system).to_wkt()


def _proj_parameters(keys: Mapping[str, Any], metres: float) -> dict[str, Any]:
    kind = keys["ProjCoordTransGeoKey"]
    found = {
        name: keys[f"Proj{key}GeoKey"] * (metres if name in ("x_0", "y_0") else 1)
        for name, spellings in _PARAMETERS.items()
        for key in spellings
        if f"Proj{key}GeoKey" in keys
    }
    if kind == _LAMBERT_ONE_PARALLEL:
        found["lat_1"] = found.get("lat_0", 0)
    elif kind == _POLAR and abs(latitude := found.get("lat_0", 90)) != 90:  # That of true scale.
        found |= {"lat_ts": latitude, "lat_0": np.copysign(90, latitude).item()}
    return {"proj": _PROJECTIONS[kind], "to_meter": metres, **found}


def key_tags(text: str) -> list[Tag]:
    """The tags that name a system: by its EPSG code, or else in full."""
    import pyproj

    crs, tags = pyproj.CRS(text), list[Tag]()
    model, code = _GEOGRAPHIC if crs.is_geographic else _PROJECTED, crs.to_epsg()
    keys = [(1024, 0, 1, model if code else _USER_DEFINED), (1025, 0, 1, _PIXEL_IS_AREA)]
    if code:
        keys.append((2048 if crs.is_geographic else 3072, 0, 1, code))
    else:
        citation = f"{_WKT_PREFIX}{crs.to_wkt('WKT1_ESRI')}|".encode()
        keys.append((3073, ASCII_TAG, len(citation), 0))
        tags.append((ASCII_TAG, "s", 0, citation))
    directory = np.ravel([(1, 1, 0, len(keys)), *keys]).tolist()
    return [*tags, (KEYS_TAG, "H", len(directory), directory)]
