"""Objects are checked against geometry, and their table against what a spreadsheet would do."""

import csv

import numpy as np
import pytest
from scipy import ndimage

from gridcrf_apps import find_objects
from gridcrf_apps._measure.objects import write_table


def balls(shape, centres, radii, spacing=1):
    places = np.moveaxis(np.indices(shape), 0, -1) * spacing
    radii = np.broadcast_to(radii, len(centres))
    inside = [np.linalg.norm(places - c, axis=-1) <= r for c, r in zip(centres, radii, strict=True)]
    return np.any(inside, axis=0)


def count(mask, **options):
    found = find_objects(mask, split=True, **options)
    assert np.array_equal(found.numbers > 0, mask)
    assert [row["object"] for row in found.rows] == list(range(1, found.numbers.max() + 1))
    return len(found.rows)


def read(path):
    with path.open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.reader(stream))


def test_a_picture_is_measured_in_its_units():
    labels = np.zeros((8, 10), np.uint8)
    labels[1:3, 2:6], labels[3:6, 2:4], labels[7, 9] = 5, 200, 5
    image = np.stack(np.indices(labels.shape), axis=-1).astype(np.float16)
    found = find_objects(labels, image, spacing=(2, 0.5), unit="mm", channel_names=["y", "x"])
    names = ["object", "class", "area", "centroid_y", "centroid_x", "unit", "mean_y", "mean_x"]
    assert [[row[name] for name in names] for row in found.rows] == [
        [1, 5, 8, 3, 1.75, "mm", 1.5, 3.5],
        [2, 200, 6, 8, 1.25, "mm", 4, 2.5],
        [3, 5, 1, 14, 4.5, "mm", 7, 9],
    ]
    assert np.array_equal(np.array([0, 5, 200, 5])[found.numbers], labels)


def test_a_volume_has_a_volume_and_three_coordinates():
    ball = balls((20, 50, 50), [(20, 24, 26)], 15, (2, 1, 1))
    (row,) = find_objects(ball, ball * 7, spacing=(2, 1, 1)).rows
    assert row["volume"] == pytest.approx(4 / 3 * np.pi * 15**3, rel=0.02)
    assert [row[f"centroid_{axis}"] for axis in "zyx"] == pytest.approx([20, 24, 26])
    assert (row["mean_intensity"], row["unit"]) == (7, "")


def test_hidden_pixels_and_background_classes_are_no_objects():
    labels = np.ma.MaskedArray([[0, 0, 0, -1, 2, 3]], [[0, 1, 0, 0, 0, 0]])
    found = find_objects(labels, background={2, 3})
    assert found.numbers.tolist() == [[1, 0, 2, 3, 0, 0]]
    assert [row["class"] for row in found.rows] == [0, 0, -1]


@pytest.mark.parametrize("radius", [10, 20, 60])
def test_touching_discs_part_at_any_size(radius):
    centres = np.array([(2, 2), (2, 3.6), (3.1, 4.5)]) * radius
    mask = balls((6 * radius, 6 * radius), centres, np.array([1, 1, 0.65]) * radius)
    assert len(find_objects(mask).rows) == 1
    rows = find_objects(mask, split=True).rows
    found = sorted((row["centroid_x"], row["centroid_y"]) for row in rows)
    np.testing.assert_allclose(found, centres[:, ::-1], atol=0.15 * radius)


def test_a_packed_cluster_parts():
    ring = [(70 + 38 * np.sin(turn), 70 + 38 * np.cos(turn)) for turn in np.arange(6) * np.pi / 3]
    assert count(balls((140, 140), [(70, 70), *ring], 20)) == 7


def test_balls_part_across_thick_slices():
    spacing = (4, 1, 1)
    mask = balls((20, 40, 40), [(24, 20, 20), (50, 20, 20)], 16, spacing)
    assert count(mask, spacing=spacing) == 2


@pytest.mark.parametrize("seed", range(8))
def test_long_rough_and_holed_objects_stay_whole(seed):
    rng = np.random.default_rng(seed)
    y, x = np.indices((160, 160)) - 80
    turn = rng.uniform(0, np.pi)
    along, across = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
    roughness = ndimage.gaussian_filter(rng.normal(size=x.shape), 1.5)
    rough = np.hypot(along / 4, across) + roughness / roughness.std() < 15
    rod = (abs(along) < 70) & (abs(across) < 2.5)
    holed = (np.hypot(x, y) < 40) & ~balls(x.shape, rng.uniform(60, 100, (2, 2)), 3)
    for mask in (rough, rod, holed, np.ones_like(rod)):
        assert count(mask) == len(find_objects(mask).rows)


def test_names_stay_text(tmp_path):
    risky = ["=cmd|x", " @SUM(A1)", "-1", "1-2", "007", "1e5", "OCT4", "Sept-2", "TRUE", "3:30 pm"]
    plain = ["007.png", 'a,"b"\nc', "µm", "DAPI", "may"]
    write_table(tmp_path / "t.csv", [{"file": name, "class": -1} for name in risky + plain])
    expected = [f"'{name}" for name in risky] + plain
    assert read(tmp_path / "t.csv")[1:] == [[name, "-1"] for name in expected]
    assert (tmp_path / "t.csv").read_bytes().startswith(b"\xef\xbb\xbf")


def test_one_table_takes_every_column_and_always_has_a_header(tmp_path):
    path = tmp_path / "t.csv"
    write_table(path, [{"file": "caf\udce9", "area": 1.5}, {"volume": 2, "area": np.nan}])
    assert read(path) == [["file", "area", "volume"], ["caf\\udce9", "1.5", ""], ["", "", "2"]]
    write_table(path, [])
    assert read(path)[0][:3] == ["file", "object", "class"]
    nothing = np.zeros((2, 2, 2), int)
    find_objects(nothing, np.ones((2, 2, 2, 2)), channel_names=["a", "a"]).write_csv(path)
    (header,) = read(path)
    assert {"volume", "centroid_z", "mean_a_1", "mean_a_2"} < set(header)


@pytest.mark.parametrize(
    "bad",
    [
        {"labels": np.zeros((4, 4))},
        {"labels": np.zeros(4, int)},
        {"image": np.zeros((3, 4, 4))},
        {"spacing": (1, 1, 1)},
        {"spacing": (1, 0)},
        {"unit": 1},
        {"background": "sky"},
        {"channel_names": ["a"]},
    ],
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(bad))} must"):
        find_objects(**{"labels": np.zeros((4, 4), int)} | bad)
