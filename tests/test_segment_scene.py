"""`gridcrf.Scene`: one class, corrections, undo and limits."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.io import imread

import gridcrf
from balls import THICK, ball, dice
from gridcrf._segment import pixel_field
from gridcrf_apps import sample_path
from pictures import DISC, PHOTO, assert_consistent, awkward_images, overlap

COFFEE = imread(sample_path("coffee.png"))[::2, ::2]


def dots(shape, *places):
    """From (row, column, class)."""
    strokes = np.zeros(shape[:2], np.uint8)
    for y, x, value in places:
        strokes[y - 1 : y + 2, x - 1 : x + 2] = value
    return strokes


def three_discs():
    y, x = np.ogrid[:70, :180]
    discs = [np.hypot(y - 35, x - centre) < 18 for centre in (30, 90, 150)]
    colours = np.where(np.any(discs, axis=0)[..., None], (190, 80, 60), (70, 110, 150))
    return np.random.default_rng(0).normal(colours, 8), discs


def test_one_class_means_this_and_the_rest():
    strokes = dots(DISC.shape, (30, 40, 7))
    result = gridcrf.segment(PHOTO, strokes)
    assert result.classes.tolist() == gridcrf.Scene(PHOTO).model(strokes)[1].tolist() == [0, 7]
    assert overlap(result.labels == 7, DISC) > 0.95
    assert_consistent(result)


def test_one_class_is_enough_in_a_volume():
    volume, truth = ball(THICK, 0.1)
    strokes = ndimage.binary_erosion(truth, iterations=2)
    assert dice(gridcrf.segment(volume, strokes, spacing=THICK).labels == 1, truth) > 0.9


@pytest.mark.parametrize("classes", [(1, 2), (2, 1)])
@pytest.mark.parametrize("order", [1, -1])
def test_object_and_background_may_come_in_any_order(classes, order):
    places = [(30, 40, classes[0]), (8, 8, classes[1])][::order]
    scene = gridcrf.Scene(PHOTO)
    scene.preview(dots(DISC.shape, places[0]))
    assert overlap(scene.segment(dots(DISC.shape, *places)).labels == classes[0], DISC) > 0.95


@pytest.mark.parametrize("classes", [(1, 2), (2, 1)])
def test_the_first_stroke_of_a_second_class_floods_nothing(classes):
    scene, strokes = gridcrf.Scene(COFFEE), dots(COFFEE.shape, (70, 145, classes[0]))
    before = scene.segment(strokes).labels == classes[0]
    strokes[5:8, 5:70] = classes[1]
    assert before.mean() < 0.5
    assert_array_equal(scene.segment(strokes).labels == classes[0], before)


def test_a_click_adds_its_object_and_not_all_that_look_like_it():
    image, discs = three_discs()
    scene, places = gridcrf.Scene(image), [(35, 30, 1), (5, 60, 2)]
    assert overlap(scene.segment(dots(image.shape, *places)).labels == 1, discs[0]) > 0.95
    labels = scene.segment(dots(image.shape, *places, (35, 150, 1))).labels
    assert overlap(labels == 1, discs[0] | discs[2]) > 0.95


@pytest.mark.parametrize("box", [None, (5, 30, 195, 250)])
def test_a_correction_only_grows_its_own_class_from_where_it_was_made(box):
    scene, places = gridcrf.Scene(COFFEE), [(70, 145, 1), (20, 20, 2)]
    before = scene.segment(dots(COFFEE.shape, *places), box=box).labels
    for y, x in (160, 120), (30, 150), (120, 70), (110, 210):
        value = 3 - before[y, x]
        places.append((y, x, value))
        result = scene.segment(dots(COFFEE.shape, *places), box=box)
        assert_consistent(result)
        after = result.labels
        assert after[y, x] == value and (after[after != before] == value).all()
        before = after
    parts, count = ndimage.label(after == 1, np.ones((3, 3)))
    assert box or len(np.unique(parts[dots(COFFEE.shape, *places) == 1])) == count


def test_undo_and_redo_give_the_same_results_again():
    scene, places = gridcrf.Scene(COFFEE), [(70, 145, 1), (20, 20, 2), (160, 120, 1), (120, 70, 2)]
    first = {n: scene.preview(dots(COFFEE.shape, *places[:n])) for n in (1, 2, 3, 4)}
    for n in 4, 3, 2, 1, 2, 3, 4:
        again = scene.segment(dots(COFFEE.shape, *places[:n]))
        assert_array_equal(again.probabilities, first[n].probabilities)
    others = dots(COFFEE.shape, *places[1:])
    assert_array_equal(scene.segment(others).labels, gridcrf.segment(COFFEE, others).labels)


def test_with_an_order_no_earlier_call_matters():
    places = [(70, 145, 1), (20, 20, 2), (160, 120, 1), (120, 70, 2), (30, 150, 1)]
    strokes = dots(COFFEE.shape, *places)
    order = dots(COFFEE.shape, *[(y, x, 10 * n) for n, (y, x, _) in enumerate(places)])
    expected = gridcrf.segment(COFFEE, strokes, order=order).probabilities
    assert (expected != gridcrf.segment(COFFEE, strokes).probabilities).any()

    scene = gridcrf.Scene(COFFEE)
    for count in range(1, len(places) + 1):
        in_turn = scene.segment(dots(COFFEE.shape, *places[:count]))
    assert_array_equal(in_turn.probabilities, expected)
    scene.preview(strokes, order=40 - order)
    assert_array_equal(scene.segment(strokes, order=order).probabilities, expected)
    scene.preview(strokes, strength=2)
    assert_array_equal(scene.segment(strokes).probabilities, expected)


def test_undoing_a_stroke_that_crossed_another_gives_the_mask_back():
    scene, places = gridcrf.Scene(COFFEE), [(70, 145, 1), (20, 20, 2), (160, 120, 1), (120, 70, 2)]
    for count in 2, 3, 4:
        before = scene.segment(dots(COFFEE.shape, *places[:count])).labels
    scene.segment(dots(COFFEE.shape, *places, (21, 21, 1)))
    assert_array_equal(scene.segment(dots(COFFEE.shape, *places)).labels, before)


@pytest.mark.parametrize("scope", ["object", "everywhere"])
def test_a_scene_owns_its_image_and_can_be_pickled(scope, monkeypatch):
    monkeypatch.setattr(pixel_field, "_PREVIEW_PIXELS", 1200)
    buffer, strokes = PHOTO.copy(), dots(DISC.shape, (30, 40, 1), (5, 5, 2))
    scene = gridcrf.Scene(buffer, scope=scope)
    expected = scene.segment(strokes, progress=lambda done, total: None).probabilities
    buffer[:] = 0
    for same in scene, pickle.loads(pickle.dumps(scene)):
        assert_array_equal(same.segment(strokes).probabilities, expected)


@pytest.mark.parametrize("scope", ["object", "everywhere"])
def test_a_cancelled_call_leaves_the_scene_usable(scope):
    strokes, seen = dots(DISC.shape, (30, 40, 1), (5, 5, 2)), []
    expected = gridcrf.segment(PHOTO, strokes, scope=scope, progress=lambda *at: seen.append(at))
    assert seen == sorted(seen) and seen[-1][0] == seen[-1][1]
    scene, calls = gridcrf.Scene(PHOTO, scope=scope), iter(range(2))
    with pytest.raises(InterruptedError):
        scene.segment(strokes, progress=lambda *_: next(calls, None) is None and cancel())
    assert_array_equal(scene.segment(strokes).probabilities, expected.probabilities)


def cancel():
    raise InterruptedError


def test_previews_during_a_stroke_do_not_change_its_result():
    results = []
    for ends in [200], range(110, 201, 30):
        scene, strokes = gridcrf.Scene(COFFEE), dots(COFFEE.shape, (70, 145, 1), (20, 20, 2))
        scene.preview(strokes)
        for end in ends:
            strokes[165, 100:end] = 1
            labels = scene.preview(strokes).labels
        results.append(labels)
    assert_array_equal(*results)


def test_the_model_is_that_of_the_corrected_preview():
    image, _ = three_discs()
    scene = gridcrf.Scene(image)
    scene.preview(dots(image.shape, (35, 30, 1), (5, 60, 2)))
    strokes = dots(image.shape, (35, 30, 1), (5, 60, 2), (35, 90, 1))
    labels, (crf, classes) = scene.preview(strokes).labels, scene.model(strokes)
    assert_array_equal(classes[gridcrf.solve(crf).labels], labels)


@pytest.mark.parametrize("preview_pixels", [310_000, 40])
def test_any_sequence_of_strokes_is_obeyed(monkeypatch, preview_pixels):
    monkeypatch.setattr(pixel_field, "_PREVIEW_PIXELS", preview_pixels)
    for rng, image in awkward_images(12):
        scene, strokes = gridcrf.Scene(image), np.zeros(image.shape[:2], int)
        for _ in range(7):
            strokes.flat[rng.integers(strokes.size, size=2)] = rng.integers(
                1, 4, rng.choice([1, 2])
            )
            result = scene.segment(strokes)
            assert_consistent(result)
            assert_array_equal(result.labels[strokes > 0], strokes[strokes > 0])


def test_threads_may_share_a_scene():
    scene = gridcrf.Scene(PHOTO)
    asked = [dots(DISC.shape, (30, 30 + n, 1), (3, 3 + n % 3, 2)) for n in range(12)]
    with ThreadPoolExecutor(4) as pool:
        assert all(overlap(r.labels == 1, DISC) > 0.95 for r in pool.map(scene.segment, asked))


def test_a_scene_keeps_no_tie_to_the_results_it_gave():
    scene, strokes = gridcrf.Scene(PHOTO), dots(DISC.shape, (30, 40, 1))
    scene.segment(strokes).labels[:] = 0
    assert overlap(scene.segment(strokes).labels, DISC) > 0.95


def test_limits_come_before_work_and_name_what_was_given(monkeypatch):
    with pytest.raises(ValueError, match=r"a 100000x100000 image .*GRIDCRF_MAX_GIB"):
        gridcrf.Scene(np.broadcast_to(np.float32(0), (100_000, 100_000)))
    monkeypatch.setenv("GRIDCRF_MAX_GIB", "0.01")
    monkeypatch.setattr(pixel_field, "_PREVIEW_PIXELS", 2000)
    with pytest.raises(ValueError, match="a 60x80 image in 400 classes"):
        gridcrf.segment(PHOTO, np.arange(DISC.size).reshape(DISC.shape) % 401)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"scope": "all"}, ValueError, 'scope must be "object" or "everywhere"'),
        ({"assist": True}, TypeError, "assist must be None"),
        ({"assist": "sam2", "scope": "everywhere"}, ValueError, "does not go with"),
        ({"assist": "sam2", "spacing": THICK}, ValueError, "assist is for pictures only"),
    ],
)
def test_options_that_cannot_work_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        gridcrf.Scene(PHOTO, **arguments)
