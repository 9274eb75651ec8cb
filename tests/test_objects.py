"""Objects are checked against geometry, and their table against what a spreadsheet would do."""

import csv
import tracemalloc

import numpy as np
import pytest
from scipy import ndimage
from skimage import measure, segmentation

from gridcrf import io
from gridcrf_apps import find_objects, measure_objects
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


def test_shapes_are_measured_as_scikit_image_measures_them():
    rng = np.random.default_rng(0)
    image = ndimage.gaussian_filter(rng.normal(size=(120, 150)), 5)
    found = find_objects(image > 0.03, image, min_size=60)
    regions = measure.regionprops(found.numbers, image)
    assert len(regions) > 5
    for row, region in zip(found.rows, regions, strict=True):
        assert row["major_axis_length"] == pytest.approx(region.axis_major_length)
        assert row["minor_axis_length"] == pytest.approx(region.axis_minor_length)
        assert row["integrated_intensity"] == pytest.approx(region.image_intensity.sum())
        assert row["perimeter"] == pytest.approx(region.perimeter_crofton, rel=0.002)
        assert row["solidity"] == pytest.approx(region.solidity, abs=0.05)


@pytest.mark.parametrize("spacing", [(0.5, 0.5), (1.2, 0.4), (0.5, 0.5, 0.5), (2, 0.5, 0.5)])
def test_a_ball_has_its_true_outline_and_axes_at_any_spacing(spacing):
    n_axes = len(spacing)
    ball = balls(tuple(int(34 / s) for s in spacing), [(16.3,) * n_axes], 14, spacing)
    (row,) = find_objects(ball, spacing=spacing, unit="mm").rows
    lengths = [value for name, value in row.items() if name.endswith("axis_length")]
    assert lengths == pytest.approx([28] * n_axes, rel=0.02) and row["solidity"] > 0.93
    if n_axes == 2:
        assert row["perimeter"] == pytest.approx(28 * np.pi, rel=0.02)
        assert row["area_unit"] == "mm^2"
    else:
        assert row["surface"] == pytest.approx(28**2 * np.pi, rel=0.03)
        assert row["volume_ml"] == pytest.approx(11.494, rel=0.02)


def test_no_data_is_left_out_of_means_and_sums():
    image = np.ma.MaskedArray([[1, 3, 50, np.nan, 0, 9]], [[0, 0, 1, 0, 0, 1]])
    rows = find_objects([[1, 1, 1, 1, 0, 1]], image).rows
    assert [rows[0][name] for name in ("area", "mean_intensity", "integrated_intensity")] == [
        4,
        2,
        4,
    ]
    assert np.isnan([rows[1]["mean_intensity"], rows[1]["integrated_intensity"]]).all()


def test_small_objects_and_those_on_the_border_or_beside_no_data_can_be_left_out():
    labels = np.ma.zeros((9, 12), int)
    labels[0, :5], labels[2, 2], labels[4:6, 2:4], labels[4:6, 7:9] = 1, 2, 3, 4
    labels[4, 9] = np.ma.masked

    def classes(**options):
        found = find_objects(labels, **options)
        assert [row["object"] for row in found.rows] == np.unique(found.numbers)[1:].tolist()
        return [row["class"] for row in found.rows]

    assert classes(min_size=4) == [1, 3, 4]
    assert classes(exclude_border=True) == [2, 3]
    assert classes(min_size=9, exclude_border=True, split=True) == []


def test_numbered_objects_keep_their_numbers():
    numbers = np.array([[7, 7, 7, 2**40, 0, 7]])
    found = measure_objects(numbers, classes=[[3, 5, 5, 3, 9, 5]])
    assert [(r["object"], r["class"], r["area"]) for r in found.rows] == [(7, 5, 4), (2**40, 3, 1)]
    np.testing.assert_array_equal(found.numbers, numbers)
    assert measure_objects(0 * numbers, classes=numbers).rows == []


def test_areas_on_a_wide_map_are_true_on_the_ground():
    """Pixels of a tenth of a degree, from 70 degrees north to the equator."""
    matrix = [[0.1, 0, 0, 0.05], [0, -0.1, 0, 69.95], [0, 0, 1, 0], [0, 0, 0, 1]]
    labels = np.zeros((700, 20), np.uint8)
    labels[95:105, :10] = labels[200:, 5:15] = 1
    image = io.Image(labels, "YX", io.Transform(matrix, "degree", "map", "EPSG:4326"))
    small, tall = find_objects(labels, image).rows
    for row, latitudes in (small, (59.5, 60.5)), (tall, (0, 50)):
        on_a_sphere = 6.371e6**2 * np.radians(1) * np.diff(np.sin(np.radians(latitudes)))[0]
        assert (row["area"], row["area_unit"]) == (pytest.approx(on_a_sphere, rel=0.007), "m^2")
    assert (small["map_x"], small["map_y"]) == pytest.approx((0.5, 60))


@pytest.mark.parametrize("split", [False, True])
def test_slanted_fibres_take_no_more_memory_than_level_ones(split):
    def peak(mask):
        tracemalloc.start()
        assert len(find_objects(mask, mask * 1.0, split=split).rows) == measure.label(mask).max()
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    y, x = np.indices((400, 400))
    assert peak((y + x) % 12 < 5)[0] < 2 * peak(y % 12 < 5)[0]


@pytest.mark.parametrize("colour", [(1,), (-1,), (-0.2, -1, 0.3)])
def test_seams_part_objects_that_have_no_necks_in_any_colour(colour):
    rng = np.random.default_rng(0)
    centres = 20 + 20 * np.argwhere(np.ones((4, 4))) + rng.uniform(-2, 2, (16, 2))
    distances = np.linalg.norm(np.indices((100, 100)).T[..., None, :] - centres, axis=-1)
    truth = (1 + distances.argmin(axis=-1)) * (distances.min(axis=-1) < 17)
    light = (truth > 0) * (1 - 0.5 * segmentation.find_boundaries(truth))
    image = rng.normal(ndimage.gaussian_filter(light, 1)[..., None] * colour, 0.05)
    found = find_objects(truth > 0, image, split=True)
    assert len(found.rows) == 16 > count(truth > 0)
    agreeing = [np.bincount(found.numbers[truth == number]).max() for number in range(1, 17)]
    assert sum(agreeing) > 0.95 * np.count_nonzero(truth)


def test_the_line_between_two_discs_is_straight_at_any_angle():
    for turn in np.radians([0, 20, 45, 65]):
        across = np.array([np.sin(turn), np.cos(turn)])
        mask = balls((120, 120), [60 - 20 * across, 60 + 20 * across], 25)
        numbers = find_objects(mask, split=True).numbers
        sides = (np.moveaxis(np.indices(mask.shape), 0, -1) - 60) @ across
        assert len(np.unique(numbers[mask & (sides > 1.5)])) == 1
        assert len(np.unique(numbers[mask & (sides < -1.5)])) == 1 == numbers.max() - 1


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (1, 6, 6), (3, 3, 3), (30, 30)])
def test_any_small_mask_can_be_split(shape):
    rng = np.random.default_rng(0)
    for share in 0, 0.3, 0.8, 1:
        mask = rng.random(shape) < share
        for image in None, np.zeros(shape), np.full(shape, np.nan), rng.normal(size=shape):
            assert count(mask, image=image) >= measure.label(mask).max()


@pytest.mark.parametrize("radius", [10, 20, 60])
def test_touching_discs_part_at_any_size(radius):
    centres = np.array([(2, 2), (2, 3.6), (3.1, 4.5)]) * radius
    mask = balls((6 * radius, 6 * radius), centres, np.array([1, 1, 0.65]) * radius)
    assert len(find_objects(mask).rows) == 1
    rows = find_objects(mask, split=True).rows
    found = sorted((row["centroid_x"], row["centroid_y"]) for row in rows)
    np.testing.assert_allclose(found, centres[:, ::-1], atol=0.15 * radius)


def test_very_large_noisy_objects_part_only_at_their_neck_and_a_speck_survives():
    mask = balls((420, 720), [(210, 210), (210, 510)], 190)
    mask[1, 1] = True
    image = np.random.default_rng(0).normal(mask, 0.5)
    speck, *discs = sorted(row["area"] for row in find_objects(mask, image, split=True).rows)
    assert speck == 1 and discs == pytest.approx([mask.sum() / 2] * 2, rel=0.02)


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
        {"min_size": -1},
        {"min_size": "10"},
    ],
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(bad))} must"):
        find_objects(**{"labels": np.zeros((4, 4), int)} | bad)
