"""`gridcrf.segment`, and the scene that the window keeps."""

import numpy as np
import pytest
from scipy import ndimage
from skimage.io import imread

import gridcrf
from gridcrf import Scene
from gridcrf._segment import pixel_field
from gridcrf.solvers._registry import SOLVERS
from gridcrf_apps import sample_path
from pictures import DISC, PHOTO, assert_consistent, awkward_images, overlap

BOX = (8, 18, 52, 62)


def strokes(inside=1, outside=2, dtype=np.uint8):
    marks = np.zeros(DISC.shape, dtype)
    marks[30, 36:44], marks[4, 5:30] = inside, outside
    return marks


@pytest.mark.parametrize("solver", [None, *SOLVERS, gridcrf.solvers.MeanField()])
def test_every_solver_finds_the_object_and_keeps_the_strokes(solver):
    marks = strokes()
    marks[55, 70] = 1  # Against all the evidence.
    result = gridcrf.segment(PHOTO, marks, solver)
    assert overlap(result.labels[:, :60] == 1, DISC[:, :60]) > 0.95
    assert (result.labels[:, 60:] == 1).sum() < 200  # A local solver leaves a patch around it.
    np.testing.assert_array_equal(result.labels[marks > 0], marks[marks > 0])
    assert_consistent(result)


@pytest.mark.parametrize(
    "image",
    [
        PHOTO[..., 0],
        PHOTO.astype(np.uint16) + 60_000,
        PHOTO * 1e-30,
        PHOTO * -1e200,
        (PHOTO / 255).astype(np.float16),
        np.dstack([PHOTO, np.full(DISC.shape, 255, np.uint8)]),
        np.dstack([*np.random.default_rng(0).normal(0, 40, (20, *DISC.shape)), PHOTO, PHOTO]),
        np.asfortranarray(PHOTO).astype(">i4"),
        DISC,
    ],
    ids=lambda image: f"{image.dtype}{image.shape}",
)
def test_any_depth_range_and_channels(image):
    assert overlap(gridcrf.segment(image, strokes()).labels == 1, DISC) > 0.95


def test_a_hot_pixel_does_not_flatten_the_image():
    image = PHOTO.astype(np.float32)
    image[50, 5] = 3e38
    assert overlap(gridcrf.segment(image, strokes()).labels == 1, DISC) > 0.95


def nuclei(gain):
    """Dim discs, of which two are `gain` times as bright, with strokes on two of the dim ones."""
    cells, offsets = np.divmod(np.indices((120, 120)), 30)
    numbers = (1 + np.ravel_multi_index(cells, (4, 4))) * (np.hypot(*(offsets - 15)) < 9)
    light = np.where(np.isin(numbers, (4, 13)), gain, numbers > 0)
    image = np.random.default_rng(0).poisson(100 + 100 * ndimage.gaussian_filter(1.0 * light, 1.2))
    marks = np.zeros(numbers.shape, np.uint8)
    marks[44:47, 41:49] = marks[74:77, 71:79] = 1
    marks[60, 10:110] = marks[10:50, 60] = 2
    return image, marks, numbers


@pytest.mark.parametrize("scope", ["object", "everywhere"])
def test_a_few_very_bright_objects_do_not_spoil_the_others(scope, tmp_path):
    image, marks, numbers = nuclei(gain=200)
    is_dim = ~ndimage.binary_dilation(np.isin(numbers, (4, 13)), iterations=7)
    truth = np.isin(numbers, (6, 11)) if scope == "object" else numbers > 0
    scene = Scene(image, scope=scope)
    labels = scene.segment(marks).labels
    assert overlap(labels[is_dim] == 1, truth[is_dim]) > 0.88
    if scope == "everywhere":
        scene.segmenter(marks).save(tmp_path / "model.npz")
        assert np.mean(gridcrf.load(tmp_path / "model.npz").predict(image / 2) == labels) > 0.995


@pytest.mark.parametrize("padding", [-3024, 30_000])
def test_padding_far_from_the_other_values_does_not_hide_the_object(padding):
    scan = np.random.default_rng(0).normal(40 + 60 * DISC, 12).round()
    scan[np.hypot(*np.mgrid[-30:30, -40:40]) > 40] = padding
    marks = strokes()
    marks[4], marks[8, 25:55] = 0, 2
    assert overlap(gridcrf.segment(scan, marks).labels == 1, DISC) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_soft_tissues_are_told_apart_beside_air_and_bone(seed):
    y, x = np.mgrid[:96, :96]
    units, organ = np.where(np.hypot(y - 48, x - 48) < 36, 40, -1000), np.hypot(y - 48, x - 38) < 12
    units[organ], units[np.hypot(y - 64, x - 54) < 5] = 120, 700
    marks = np.zeros(units.shape, np.uint8)
    marks[47:50, 32:44], marks[30:33, 50:70], marks[40:56, 16:18], marks[5, 40:60] = 1, 2, 2, 2
    scan = np.random.default_rng(seed).normal(units, 20)
    assert overlap(gridcrf.segment(scan, marks).labels == 1, organ) > 0.9


def test_glints_leave_no_holes_or_specks():
    labels = gridcrf.segment(imread(sample_path("coffee.png")), box=(10, 65, 398, 490)).labels
    assert [ndimage.label(labels == k, np.ones((3, 3)))[1] for k in (0, 1)] == [1, 1]


def test_one_pixel_strokes_with_any_class_values():
    marks = np.zeros(DISC.shape, np.int16)
    marks[30, 40], marks[2, 2] = 1000, 7
    result = gridcrf.segment(PHOTO, marks)
    assert result.classes.tolist() == [7, 1000]
    assert result.labels.dtype == np.int16
    assert overlap(result.labels == 1000, DISC) > 0.95


def test_many_classes():
    rng = np.random.default_rng(0)
    truth = np.kron(np.arange(30).reshape(5, 6), np.ones((16, 16), int))
    image = rng.uniform(0, 255, (30, 3))[truth] + rng.normal(0, 5, (*truth.shape, 3))
    marks = np.zeros_like(truth)
    marks[8::16, 8::16] = truth[8::16, 8::16] + 1
    assert (gridcrf.segment(image, marks).labels == truth + 1).mean() > 0.99


def test_texture_alone_tells_regions_apart():
    image = np.random.default_rng(0).normal(size=DISC.shape) * np.where(DISC, 1, 0.15)
    assert overlap(gridcrf.segment(image, strokes()).labels == 1, DISC) > 0.85


def test_a_flat_image_is_divided_between_the_strokes():
    marks = np.zeros((40, 60), int)
    marks[:, 5], marks[:, 54] = 1, 2
    labels = gridcrf.segment(np.zeros(marks.shape), marks).labels
    assert (labels[:, :25] == 1).all()
    assert (labels[:, 35:] == 2).all()


def test_a_box_gives_labels_0_and_1():
    result = gridcrf.segment(PHOTO, box=BOX)
    assert result.classes.tolist() == [0, 1]
    assert overlap(result.labels, DISC) > 0.95
    assert_consistent(result)


@pytest.mark.parametrize("box", [(0, 0, 60, 80), (-5, -5.5, 1e9, 70)])
def test_a_box_may_reach_past_the_image(box):
    assert overlap(gridcrf.segment(PHOTO, box=box).labels, DISC) > 0.95


def test_background_that_only_the_frame_reaches_is_not_the_object():
    arch = np.zeros((90, 120), bool)
    arch[20:, 20:100], arch[40:, 35:85] = True, False
    ground = np.random.default_rng(0).normal(0, 8, (*arch.shape, 3))
    ground[40:, 35:85] += (0, 4, 0)  # in the arch's shade
    photo = np.where(arch[..., None], (190, 80, 60), (70, 110, 150)) + ground
    assert overlap(gridcrf.segment(photo, box=(10, 10, 90, 110)).labels, arch) > 0.95


def test_nothing_outside_a_box_is_the_object_unless_stroked():
    marks = np.zeros(DISC.shape, np.uint8)
    marks[30, 50] = 1
    labels = gridcrf.segment(PHOTO, marks, box=(8, 18, 52, 40)).labels
    assert np.argwhere(labels[:, 40:] == 1).tolist() == [[30, 10]]
    assert overlap(labels[:, :40] == 1, DISC[:, :40]) > 0.9


def test_more_strength_gives_shorter_outlines():
    noisy = PHOTO + np.random.default_rng(1).normal(0, 150, PHOTO.shape)
    found = [gridcrf.segment(noisy, strokes(), strength=s).labels for s in (0, 1)]
    rough, smooth = (np.count_nonzero(np.diff(labels)) for labels in found)
    assert smooth < min(rough / 1.1, 1.1 * np.count_nonzero(np.diff(DISC)))


@pytest.mark.parametrize("preview_pixels", [310_000, 40])
def test_awkward_images_give_valid_repeatable_results(monkeypatch, preview_pixels):
    monkeypatch.setattr(pixel_field, "_PREVIEW_PIXELS", preview_pixels)
    monkeypatch.setattr(pixel_field, "_TILE_SIDE", 16)
    for rng, image in awkward_images(30):
        shape = image.shape[:2]
        marks = rng.integers(1, 5, shape) * (rng.random(shape) < rng.choice([0.02, 0.3, 1]))
        boxed = len(np.unique(marks[marks > 0])) < 2 or rng.random() < 0.2
        box = (0, 0, *rng.integers(1, np.add(shape, 1))) if boxed else None
        result = gridcrf.segment(image, marks, box=box)
        assert_consistent(result)
        np.testing.assert_array_equal(result.labels[marks > 0], marks[marks > 0])
        again = gridcrf.segment(image.copy(), marks, box=box)
        np.testing.assert_array_equal(again.probabilities, result.probabilities)


@pytest.mark.parametrize("marks", [{"scribbles": strokes()}, {"scribbles": None, "box": BOX}])
def test_a_large_image_has_a_small_preview_and_an_exact_outline(monkeypatch, marks):
    monkeypatch.setattr(pixel_field, "_PREVIEW_PIXELS", 300)
    monkeypatch.setattr(pixel_field, "_TILE_SIDE", 32)
    large = Scene(PHOTO)
    assert large.preview(**marks).labels.shape == large.preview_shape == (15, 20)
    assert overlap(large.segment(**marks).labels == 1, DISC) > 0.99


def test_the_preview_solves_the_stroke_model_whatever_came_before():
    kept = Scene(PHOTO)
    kept.preview(strokes(2, 1), "icm")
    preview, (crf, classes) = kept.preview(strokes(3, 9)), Scene(PHOTO).model(strokes(3, 9))
    solution = gridcrf.solve(crf)
    np.testing.assert_array_equal(preview.labels, classes[solution.labels])
    assert preview.energy == pytest.approx(solution.energy)


def test_uncertainty_is_highest_where_the_image_does_not_help():
    marks = np.zeros((40, 60), int)
    marks[:, 5], marks[:, 54] = 1, 2
    doubt = gridcrf.segment(np.zeros(marks.shape), marks).uncertainty
    assert (doubt[marks > 0] == 0).all()
    assert doubt[:, 25:35].mean() > 2 * doubt[:, :10].mean()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "pass scribbles.* or box="),
        ({"scribbles": strokes(0, 0)}, "no strokes: mark"),
        ({"scribbles": strokes().T}, r"\(60, 80\), got shape \(80, 60\)"),
        ({"scribbles": strokes(1, -1, int)}, "got -1"),
        ({"scribbles": strokes(1, 0.5, float)}, "whole numbers, got 0.5"),
        ({"scribbles": strokes(1, np.nan, float)}, "whole numbers, got nan"),
        ({"box": (1, 2, 3)}, "four numbers"),
        ({"box": (30, 10, 20, 40)}, "top < bottom"),
        ({"box": (70, 0, 90, 10)}, "overlap the image"),
        ({"box": BOX, "strength": -1}, "strength must be"),
        ({"box": BOX, "solver": "magic"}, "solver must be one of"),
        ({"box": BOX, "image": PHOTO * np.nan}, "image must be finite"),
    ],
)
def test_errors_say_what_to_change(arguments, message):
    with pytest.raises(ValueError, match=message):
        gridcrf.segment(**{"image": PHOTO, **arguments})


def test_too_many_classes_are_refused_at_once():
    with pytest.raises(ValueError, match="4800 classes"):
        gridcrf.segment(PHOTO, np.arange(1, DISC.size + 1).reshape(DISC.shape))
