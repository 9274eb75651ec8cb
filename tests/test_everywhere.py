"""`scope="everywhere"`, and the `Segmenter` that it gives."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gridcrf
from gridcrf._segment import everywhere
from learning_sets import iou, spots

FIXTURES = Path(__file__).parent / "fixtures" / "v2"
IMAGE, TRUTH = spots()
STROKES = np.zeros(TRUTH.shape, np.uint8)
STROKES[15:18, 12:20] = STROKES[47:50, 44:52] = 3
STROKES[31:33, 10:60] = 7


@pytest.fixture(scope="module")
def scene():
    return gridcrf.Scene(IMAGE, scope="everywhere")


def test_strokes_on_two_spots_find_them_all(scene):
    found = scene.segment(STROKES)
    assert iou(found.labels == 3, TRUTH) > 0.88
    assert ndimage.label(found.labels == 3)[1] == ndimage.label(TRUTH)[1]
    assert_array_equal(found.classes[found.probabilities.argmax(axis=2)], found.labels)


def test_the_field_removes_specks():
    noisy = gridcrf.Scene(spots(photons=1.5)[0], scope="everywhere")
    pieces = [ndimage.label(noisy.segment(STROKES, strength=s).labels == 3)[1] for s in (0, 1)]
    assert pieces[0] > pieces[1]


def test_outlines_in_noise_are_round_and_not_boxy():
    """With four neighbours, a disc loses its four tips and grows four corners."""
    y, x = np.mgrid[-16:16, -16:16]
    found = gridcrf.segment(spots(photons=2)[0], STROKES, scope="everywhere", strength=2).labels
    average = (found == 3).reshape(3, 32, 4, 32).mean(axis=(0, 2))
    ring, turn = abs(np.hypot(y, x) - 9) < 2, np.cos(4 * np.arctan2(y, x))
    assert average[ring & (turn < -0.5)].mean() - average[ring & (turn > 0.5)].mean() < 0.04


def test_one_class_means_this_and_the_rest(scene):
    found = scene.segment(STROKES * (STROKES == 3))
    assert found.classes.tolist() == [0, 3] and iou(found.labels == 3, TRUTH) > 0.85


def test_a_stroke_is_obeyed_against_its_looks(scene):
    strokes = STROKES.copy()
    strokes[80, 80], strokes[64, 64] = 7, 3
    assert_array_equal(scene.segment(strokes).labels[strokes > 0], strokes[strokes > 0])


def test_a_correction_teaches_its_like():
    """Spots of a second colour are taken for the first until one of them is marked."""
    is_other = TRUTH & (np.indices(TRUTH.shape)[1] > 64)
    image = np.dstack([IMAGE, np.random.default_rng(0).poisson(1 + 6 * is_other)])
    scene, strokes = gridcrf.Scene(image, scope="everywhere"), STROKES.copy()
    assert np.mean(scene.segment(strokes).labels[is_other] == 3) > 0.5
    strokes[47:50, 77:84] = 7
    assert iou(scene.segment(strokes).labels == 3, TRUTH & ~is_other) > 0.85


def test_texture_alone_tells_classes_apart():
    rough = np.indices((96, 128))[1] // 32 % 2 == 1
    image = np.random.default_rng(0).normal(100, np.where(rough, 20, 5))
    strokes = np.zeros(rough.shape, int)
    strokes[20:70, 15:18], strokes[20:70, 47:50] = 1, 2
    assert iou(gridcrf.segment(image, strokes, scope="everywhere").labels == 2, rough) > 0.85


@pytest.mark.parametrize("brightness", [1, 4, 20])
def test_an_unmarked_object_of_any_brightness_keeps_its_size(brightness):
    y, x = np.mgrid[:96, :160]
    discs = [np.hypot(y - a, x - b) < 11 for a in (24, 72) for b in (20, 60, 100, 140)]
    light = ndimage.gaussian_filter(sum(discs[:-1]) + brightness * 1.0 * discs[-1], 1.5)
    image, strokes = np.random.default_rng(0).normal(light, 0.05), np.zeros(y.shape, np.uint8)
    strokes[22:27, 18:23] = strokes[22:27, 58:63] = 1
    strokes[47:50, 10:90] = 2
    found = gridcrf.segment(image, strokes, scope="everywhere").labels == 1
    assert iou(found[:48], sum(discs)[:48] > 0) > 0.85
    assert iou(found[48:, 120:], discs[-1][48:, 120:]) > 0.75


def test_a_large_image_is_previewed_small_and_segmented_in_tiles(scene, monkeypatch):
    monkeypatch.setattr(everywhere, "_PREVIEW_PIXELS", TRUTH.size // 4)
    monkeypatch.setattr(everywhere, "_TILE_SIDE", 64)
    large = gridcrf.Scene(IMAGE, scope="everywhere")
    assert iou(large.preview(STROKES).labels == 3, TRUTH[1::2, 1::2]) > 0.85
    labels = large.segment(STROKES).labels
    assert iou(labels == 3, scene.segment(STROKES).labels == 3) > 0.93
    assert np.mean(large.segmenter(STROKES).predict(IMAGE) == labels) > 0.999


def test_strokes_on_one_slice_label_a_volume():
    truth = np.stack([TRUTH & (3 <= z < 7 or z > 9) for z in range(12)])[:, :64, :64]
    volume = np.random.default_rng(0).poisson(1 + 5 * truth)
    strokes = np.zeros(truth.shape, np.uint8)
    strokes[5] = STROKES[:64, :64]
    scene = gridcrf.Scene(volume, scope="everywhere", spacing=(3, 1, 1))
    labels = scene.segment(strokes).labels
    assert iou(labels == 3, truth) > 0.85
    assert np.mean(scene.segmenter(strokes).predict(volume) == labels) > 0.995


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (3, 3), (40, 40, 5)])
@pytest.mark.parametrize("second", [0, 2])
def test_tiny_and_flat_images_keep_their_strokes(shape, second):
    strokes = np.zeros(shape[:2], int)
    strokes.flat[[0, -1]] = 1, second
    found = gridcrf.segment(np.ones(shape), strokes, scope="everywhere")
    assert_array_equal(found.labels[strokes > 0], strokes[strokes > 0])
    assert_allclose(found.probabilities.sum(axis=2), 1, rtol=1e-5)


def test_the_result_is_the_same_on_any_number_of_threads(scene, set_threads):
    expected = scene.segment(STROKES).probabilities
    set_threads(3)
    assert_array_equal(gridcrf.segment(IMAGE, STROKES, scope="everywhere").probabilities, expected)


def test_what_was_painted_is_saved_and_applied(scene, tmp_path):
    scene.segmenter(STROKES).save(tmp_path / "model.npz")
    model, (other, truth) = gridcrf.load(tmp_path / "model.npz"), spots(seed=1)
    assert np.mean(model.predict(IMAGE) == scene.segment(STROKES).labels) > 0.999
    assert iou(model.predict(other / 2) == 3, truth) > 0.85


@pytest.mark.parametrize("settings", [{"strength": 0}, {"strength": 4, "solver": "trws"}])
def test_a_saved_model_keeps_the_settings_that_were_seen(settings, tmp_path):
    noisy = spots(photons=1.5)[0]
    scene = gridcrf.Scene(noisy, scope="everywhere")
    scene.segmenter(STROKES, **settings).save(tmp_path / "model.npz")
    labels = gridcrf.load(tmp_path / "model.npz").predict(noisy)
    seen, usual = (scene.segment(STROKES, **each).labels for each in (settings, {}))
    assert np.mean(labels != seen) < 0.002 < np.mean(labels != usual)


def test_a_version_2_file_predicts_what_it_always_did():
    """Never make these files again: if this fails, users' saved models have changed too."""
    model = gridcrf.load(FIXTURES / "segmenter_painted.npz")
    with np.load(FIXTURES / "segmenter_painted_case.npz") as case:
        assert_allclose(model.predict_proba(case["image"]), case["probabilities"], atol=2e-3)
