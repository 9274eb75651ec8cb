"""Outlines are read back and filled, which must give the objects again."""

import json

import numpy as np
import pytest
import roifile
from scipy import ndimage

from gridcrf import io
from gridcrf_apps import find_objects, measure_objects


def tangle(shape=(40, 50)):
    """Two classes with holes, islands in holes, corners that touch, and objects on the border."""
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 0.7)
    labels = np.digitize(noise, [-0.05, 0.45]).astype(np.uint8)
    return np.array([0, 3, 200], np.uint8)[labels]


def filled(rings, shape):
    """By the even-odd rule: each upright edge flips the pixels to its right."""
    inside = np.zeros(shape, bool)
    for ring in rings:
        ring = np.array(ring).round().astype(int)
        for (x, y), (_, next_y) in zip(ring, np.roll(ring, -1, axis=0), strict=True):
            inside[min(y, next_y) : max(y, next_y), x:] ^= True
    return inside


def polygons_of(feature):
    shape = feature["geometry"]
    return [shape["coordinates"]] if shape["type"] == "Polygon" else shape["coordinates"]


def area(ring):
    x, y = np.transpose(ring)
    return (x[:-1] @ y[1:] - y[:-1] @ x[1:]) / 2


def test_geojson_has_valid_rings_holes_and_classes(tmp_path):
    found = find_objects(tangle(), np.full((40, 50), np.nan))
    found.write_outlines(tmp_path / "o.geojson")
    features = json.loads((tmp_path / "o.geojson").read_text())["features"]
    assert {feature["geometry"]["type"] for feature in features} == {"Polygon", "MultiPolygon"}
    for feature, row in zip(features, found.rows, strict=True):
        rings = [ring for polygon in polygons_of(feature) for ring in polygon]
        np.testing.assert_array_equal(filled(rings, (40, 50)), found.numbers == row["object"])
        assert sum(map(area, rings)) == row["area"] == feature["properties"]["area"]
        assert all(
            ring[0] == ring[-1] and len({*map(tuple, ring)}) == len(ring) - 1 for ring in rings
        )
        assert feature["properties"]["classification"]["name"] == f"class {row['class']}"
        assert feature["properties"]["mean_intensity"] is None


@pytest.mark.parametrize("shape", [(40, 50), (3, 20, 25)])
def test_imagej_rois(tmp_path, shape):
    labels = tangle(shape)
    found = measure_objects(7 * find_objects(labels).numbers, classes=labels)
    found.write_outlines(tmp_path / "RoiSet.zip")
    rois, numbers = roifile.roiread(tmp_path / "RoiSet.zip"), np.zeros(shape, int)
    assert {roi.composite for roi in rois} == {False, True}
    for roi in rois:
        plane = (roi.position - 1,) if len(shape) == 3 else ()
        inside = filled(roi.coordinates(multi=True), shape[-2:])
        numbers[plane][inside] += int(roi.name.split("object ")[1].split(",")[0])
        assert (labels[plane][inside] == roi.group).all()
    np.testing.assert_array_equal(numbers, found.numbers)


@pytest.mark.parametrize(
    ("crs", "written"),
    [("EPSG:32633", "urn:ogc:def:crs:EPSG::32633"), ("+proj=laea +lat_0=41 +lon_0=7.5", None)],
)
def test_a_maps_outlines_lie_on_the_map(tmp_path, crs, written):
    rasterio = pytest.importorskip("rasterio")
    from rasterio import features, warp

    corner = rasterio.Affine(10, 2, 5e5, 1, -10, 4e5)
    matrix = np.eye(4)
    matrix[:2, [0, 1, 3]] = np.reshape(corner * corner.translation(0.5, 0.5), (3, 3))[:2]
    found = find_objects(tangle(), io.Image(tangle(), "YX", io.Transform(matrix, "m", "map", crs)))
    found.write_outlines(tmp_path / "o.geojson")
    document = json.loads((tmp_path / "o.geojson").read_text())
    assert document.get("crs", {}).get("properties", {}).get("name") == written
    shapes = [
        (warp.transform_geom(written or "EPSG:4326", crs, f["geometry"]), f["properties"]["object"])
        for f in document["features"]
    ]
    np.testing.assert_array_equal(
        features.rasterize(shapes, (40, 50), transform=corner), found.numbers
    )


def test_no_objects_and_what_cannot_be_written(tmp_path):
    nothing = find_objects(np.zeros((3, 3), int))
    nothing.write_outlines(tmp_path / "o.geojson")
    assert json.loads((tmp_path / "o.geojson").read_text())["features"] == []
    with pytest.raises(ValueError, match=r"path must end in \.geojson"):
        nothing.write_outlines(tmp_path / "o.shp")
    with pytest.raises(ValueError, match=r"use \.geojson"):
        find_objects(np.ones((1, 40_000), int)).write_outlines(tmp_path / "o.zip")
    assert not (tmp_path / "o.zip").exists()
