"""Objects' outlines, as GeoJSON for QuPath and GIS tools, or as a zip of ImageJ's ROIs.

An outline follows the edges of the pixels, so filling it gives the object back exactly. The point
(0, 0) is the top left corner of the first pixel, as it is in QuPath and ImageJ.
"""

import json
import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import measure

from gridcrf import io
from gridcrf.support import ArgumentError, atomic_write, class_colours
from gridcrf_apps._measure.geometry import Doubles, Mask, Numbers

SUFFIXES = (".geojson", ".json", ".zip")

Polygon = list[Doubles]  # Rings of (x, y), without the closing point: the outer one, then holes.

_LARGEST_ROI_PLACE, _LARGEST_ROI_SIDE = 60_535, 32_767  # What ImageJ's 16-bit fields hold.
_MOVE_TO, _LINE_TO, _CLOSE = 0, 1, 4  # The segments of an ImageJ shape.


class Outline(NamedTuple):
    """One object in one plane. `row` is its row of the table, perhaps with a `file` and `frame`."""

    polygons: list[Polygon]
    row: Mapping[str, Any]
    z: int | None
    transform: io.Transform | None  # Of a map.


def trace(
    numbers: Numbers, rows: Sequence[Mapping[str, Any]], transform: io.Transform | None
) -> Iterator[Outline]:
    """`rows` has one for each number that occurs. A volume is traced slice by slice."""
    transform = transform if transform and transform.space == "map" else None
    places = np.searchsorted([0, *(row["object"] for row in rows)], numbers)
    for z, plane in enumerate(places) if numbers.ndim == 3 else [(None, places)]:
        for place, box in enumerate(ndimage.find_objects(plane), start=1):
            if box:
                polygons = list(_polygons(plane[box] == place, (box[1].start, box[0].start)))
                yield Outline(polygons, rows[place - 1], z, transform)


def write_outlines(path: Path, outlines: Sequence[Outline], overwrite: bool = True) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise ArgumentError("path", f"must end in .geojson, or in .zip for ImageJ, got {path}")
    with atomic_write(path, overwrite=overwrite) as stream:
        (_write_rois if path.suffix.lower() == ".zip" else _write_geojson)(stream, outlines)


def _polygons(mask: Mask, corner: tuple[int, int]) -> Iterator[Polygon]:
    """Pieces that meet only at corners are polygons of their own, or a ring would touch itself."""
    pieces, _ = ndimage.label(mask)
    for number, box in enumerate(ndimage.find_objects(pieces), start=1):
        contours = measure.find_contours(np.pad(pieces[box] == number, 1), 0.5, "high")
        shift = np.add(corner, (box[1].start, box[0].start)) - 0.5
        rings = [_corners(contour)[:, ::-1] + shift for contour in contours]
        yield sorted(rings, key=lambda ring: -abs(_signed_area(ring)))


def _corners(contour: Doubles) -> Doubles:
    """A closed contour joins the middles of pixels' edges. Each of its slants cuts one corner."""
    before, after = contour[:-1], contour[1:]
    return np.asarray(np.where(before % 1, before, after)[(before != after).all(axis=1)])


def _signed_area(ring: Doubles) -> float:
    x, y = (ring - ring[0]).T
    return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def _write_geojson(stream: IO[bytes], outlines: Sequence[Outline]) -> None:
    """A map keeps its own coordinates, if one code names them. Else they become WGS 84 degrees."""
    collection: dict[str, Any] = {"type": "FeatureCollection"}
    systems = {outline.transform.crs if outline.transform else None for outline in outlines}
    to_degrees = {}
    if any(systems):
        import pyproj

        if None in systems:
            raise ValueError("maps and plain pictures cannot share a GeoJSON file: write one each")
        flat = {name: pyproj.CRS(name).to_2d() for name in systems}
        codes = {crs.to_authority() for crs in flat.values()}
        if len(codes) == 1 and (code := codes.pop()):
            name = "urn:ogc:def:crs:{}::{}".format(*code)
            if code != ("EPSG", "4326"):  # GeoJSON's own, but with the latitude first.
                collection["crs"] = {"type": "name", "properties": {"name": name}}
        else:
            for system, crs in flat.items():
                to_degrees[system] = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    collection["features"] = [_feature(outline, to_degrees) for outline in outlines]
    stream.write(json.dumps(collection, separators=(",", ":"), allow_nan=False).encode())


def _feature(outline: Outline, to_degrees: dict[Any, Any]) -> dict[str, Any]:
    def coordinates(ring: NDArray[Any], is_hole: bool) -> Any:
        if outline.transform is None:
            ring = ring.astype(int)
        else:
            ring = outline.transform.to_world(ring[:, ::-1] - 0.5)
            if conversion := to_degrees.get(outline.transform.crs):
                ring = np.column_stack(conversion.transform(*ring.T))
        ring = ring[::-1] if (_signed_area(ring) > 0) == is_hole else ring  # Holes run clockwise.
        return [*ring.tolist(), ring[0].tolist()]

    polygons = [[coordinates(ring, at > 0) for at, ring in enumerate(p)] for p in outline.polygons]
    shape: dict[str, Any] = {"type": "MultiPolygon", "coordinates": polygons}
    if len(polygons) == 1:
        shape = {"type": "Polygon", "coordinates": polygons[0]}
    row = outline.row
    if outline.z is not None or "frame" in row:
        shape["plane"] = {"c": -1, "z": outline.z or 0, "t": row.get("frame", 1) - 1}
    properties = {
        "objectType": "detection",
        "name": str(row["object"]),
        "classification": {"name": f"class {row['class']}", "color": _colour(row)},
        **{k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()},
    }
    return {"type": "Feature", "geometry": shape, "properties": properties}


def _write_rois(stream: IO[bytes], outlines: Sequence[Outline]) -> None:
    has_files = len({outline.row.get("file") for outline in outlines}) > 1
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for outline in outlines:
            row = outline.row
            parts = [
                has_files and str(row["file"]).encode(errors="replace").decode().replace("/", "_"),
                "frame" in row and f"frame {row['frame']}",
                outline.z is not None and f"slice {outline.z + 1}",
                f"object {row['object']}, class {row['class']}",
            ]
            name = ", ".join(part for part in parts if part)
            archive.writestr(f"{name}.roi", _roi(outline, name))


def _roi(outline: Outline, name: str) -> bytes:
    """One ring is a traced ROI. Holes or several pieces need a composite shape."""
    from roifile import ROI_TYPE, ImagejRoi

    rings = [ring.astype(np.int32) for polygon in outline.polygons for ring in polygon]
    first, last = np.concatenate(rings).min(axis=0), np.concatenate(rings).max(axis=0)
    if last.max() > _LARGEST_ROI_PLACE or (last - first).max() > _LARGEST_ROI_SIDE:
        raise ValueError(f"{name} is beyond the coordinates that ImageJ's ROIs hold: use .geojson")
    roi = ImagejRoi(name=name, stroke_color=bytes([255, *_colour(outline.row)]))
    (roi.left, roi.top), (roi.right, roi.bottom) = first.tolist(), last.tolist()
    if len(rings) == 1:
        roi.roitype, roi.n_coordinates = ROI_TYPE.TRACED, len(rings[0])
        roi.integer_coordinates = rings[0] - first
    else:
        path: list[Any] = []
        for ring in rings:
            kinds = [_MOVE_TO] + [_LINE_TO] * (len(ring) - 1)
            path += [*np.column_stack([kinds, ring]).ravel(), _CLOSE]
        roi.roitype, roi.shape_roi_size = ROI_TYPE.RECT, len(path)
        roi.multi_coordinates = np.array(path, np.float32)
    z, frame = None if outline.z is None else outline.z + 1, outline.row.get("frame")
    if z and frame:
        roi.z_position, roi.t_position = z, frame
    else:  # ImageJ takes a stack with one axis by a single position.
        roi.position = z or frame or 0
    roi.group = outline.row["class"] if 0 <= outline.row["class"] < 256 else 0
    return bytes(roi.tobytes())


def _colour(row: Mapping[str, Any]) -> list[int]:
    return [int(value) for value in class_colours(np.array(row["class"]))]
