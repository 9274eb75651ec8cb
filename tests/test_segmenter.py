"""`gridcrf.Segmenter`, as its users meet it."""

import copy
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage, special
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.multiclass import OutputCodeClassifier

import gridcrf
from gridcrf import Segmenter
from gridcrf._learn import examples
from learning_sets import accuracy, blobs

FIXTURES = Path(__file__).parent / "fixtures" / "v1"
IMAGES, MASKS = blobs(4)
NEW, TRUTH = blobs(2, seed=1)


def quick(**settings):
    return Segmenter(**{"max_samples": 1500} | settings)


@pytest.fixture(scope="module")
def fitted():
    return quick(max_samples=4000).fit(IMAGES, MASKS)


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def test_a_noisier_image_is_not_taken_for_a_new_texture():
    rng = np.random.default_rng(0)
    masks = ndimage.gaussian_filter(rng.normal(size=(6, 96, 96)), (0, 12, 12)) > 0
    mottled = masks * ndimage.gaussian_filter(rng.normal(0, 40, masks.shape), (0, 1, 1))
    model = quick(max_samples=8000).fit(list(rng.normal(mottled[:4], 8)), list(masks[:4]))
    assert model.score(list(rng.normal(mottled[4:], 13)), list(masks[4:])) > 0.7


def test_it_labels_new_images(model):
    labels, probabilities = model.predict(NEW[0]), model.predict_proba(NEW[0])
    assert np.mean(labels == TRUTH[0]) > 0.93
    assert probabilities.shape == (*labels.shape, 3)
    np.testing.assert_allclose(probabilities.sum(axis=2), 1, rtol=1e-5)
    np.testing.assert_array_equal(probabilities.argmax(axis=2), labels)
    assert probabilities.max(axis=2).mean() == pytest.approx(np.mean(labels == TRUTH[0]), abs=0.04)
    np.testing.assert_array_equal(model.predict(NEW)[0], labels)
    assert 0.85 < model.score(NEW, TRUTH) < 1
    assert model.compatibility_.shape == (2, 3, 3) and model.contrast_weights_.shape == (2, 5)


@pytest.mark.parametrize("objective", ["pseudo-likelihood", "likelihood"])
def test_the_field_mends_a_noisy_unary(objective):
    model = quick(features="channels", objective=objective).fit(IMAGES, MASKS)
    assert accuracy(model.predict(NEW), TRUTH) > 0.92
    assert accuracy(model.set_params(strength=0).predict(NEW), TRUTH) < 0.8


@pytest.mark.parametrize("solver", ["icm", "sum-product", "graph-cut", gridcrf.solvers.MeanField()])
def test_any_solver_predicts(model, solver):
    model.set_params(solver=solver)
    assert np.mean(model.predict(NEW[0]) == TRUTH[0]) > 0.9
    assert np.mean(model.predict_proba(NEW[0]).argmax(axis=2) == TRUTH[0]) > 0.9


def test_scikit_learn_conventions(model):
    twin = clone(model)
    assert twin.get_params() == model.get_params()
    for use in twin.predict, twin.predict_proba, twin.save:
        with pytest.raises(NotFittedError):
            use(NEW[0])
    expected = model.predict_proba(NEW[0])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(NEW[0]), expected)
    assert cross_val_score(quick(features="channels"), IMAGES, MASKS, cv=2).min() > 0.75


def test_cross_val_predict_takes_images_of_one_size():
    images, masks = (np.stack([each[:48] for each in part]) for part in (IMAGES, MASKS))
    found = cross_val_predict(quick(features="channels"), images, masks, cv=2)
    assert np.mean(found == masks) > 0.85


def test_a_fit_repeats_on_any_number_of_threads_and_reports_progress(model, set_threads):
    set_threads(3)
    calls = []
    again = clone(model).fit(iter(IMAGES), iter(MASKS), progress=lambda *call: calls.append(call))
    np.testing.assert_array_equal(again.predict_proba(NEW[0]), model.predict_proba(NEW[0]))
    assert calls == sorted(calls) and len(calls) > 20 and calls[-1][0] == calls[-1][1]


@pytest.mark.parametrize("objective", ["pseudo-likelihood", "likelihood"])
def test_strokes_on_one_image_with_odd_class_values(objective):
    values = np.array([-7, 300, 12], np.int16)
    strokes = np.full(MASKS[0].shape, 255, np.int16)
    strokes[4::8] = values[MASKS[0][4::8]]
    model = quick(objective=objective).fit(IMAGES[0], strokes, ignore=255)
    labels = model.predict(IMAGES[0])
    assert model.classes_.tolist() == [-7, 12, 300] and labels.dtype == np.int16
    assert np.mean(labels == values[MASKS[0]]) > 0.88
    assert model.score(IMAGES[0], strokes) > 0.9


@pytest.mark.parametrize(("seed", "contrast"), [(0, 3.0), (0, 5.0), (1, 5.0), (2, 5.0)])
def test_a_rare_class_is_found_even_if_one_image_has_it(seed, contrast):
    rng = np.random.default_rng(seed)
    masks = np.zeros((6, 64, 64), bool)
    masks[0, 10:16, 20:26] = masks[5, 40:46, 8:14] = True
    images = rng.normal(masks * contrast)
    labels = quick().fit(images[:5], masks[:5]).predict(images[5])
    assert labels.dtype == bool and (labels & masks[5]).sum() > 0.6 * (labels | masks[5]).sum()


def test_own_probabilities_follow_the_edges_of_their_image():
    def pairs(seed):
        (images, masks), rng = blobs(4, noise=5, seed=seed), np.random.default_rng(seed)
        scores = [rng.normal(np.eye(3)[mask], 1.5) for mask in masks]
        return list(zip((special.softmax(s, axis=2) for s in scores), images, strict=True)), masks

    (train, masks), (test, truth) = pairs(0), pairs(1)
    guided = quick(features="probabilities").fit(train, masks)
    blind = quick(features="probabilities").fit([own for own, _ in train], masks)
    assert guided.predict(test[0]).shape == truth[0].shape
    assert guided.score(test, truth) > blind.score([own for own, _ in test], truth) + 0.02


@pytest.mark.parametrize(
    "settings",
    [
        {"classifier": RandomForestClassifier(5, random_state=0), "features": "channels"},
        {"classifier": RidgeClassifier(100)},
        {"classifier": OutputCodeClassifier(RidgeClassifier(100), code_size=6, random_state=0)},
        {"features": np.sqrt},
    ],
)
def test_own_code_works_and_pickles_but_cannot_be_saved(settings, tmp_path):
    model = pickle.loads(pickle.dumps(quick(**settings).fit(IMAGES, MASKS)))
    assert accuracy(model.predict(NEW), TRUTH) > 0.87
    for _ in range(2):  # Resetting the settings does not change what was fitted.
        with pytest.raises(ValueError, match="your own classifier or feature function"):
            model.save(tmp_path / "model.npz")
        model.set_params(classifier=None, features="multiscale")
    assert not list(tmp_path.iterdir())


def test_depth_and_layout_do_not_matter(model):
    image, expected = NEW[0], model.predict_proba(NEW[0])
    for same in (
        image / 255,
        np.float32(image),
        image * np.uint16(257),
        np.asfortranarray(image),
        image.tolist(),
    ):
        np.testing.assert_allclose(model.predict_proba(same), expected, atol=1e-3)


def test_grey_and_grey_saved_as_rgb_are_one_thing():
    greys = [image[..., 0] for image in IMAGES]
    rgbs, masks = [np.dstack([grey] * 3) for grey in greys], [mask == 0 for mask in MASKS]
    for model in (
        quick().fit(greys, masks),
        quick().fit([greys[0], rgbs[1] / 255, *greys[2:]], masks),
    ):
        np.testing.assert_array_equal(model.predict(greys[0]), model.predict(rgbs[0]))
        assert accuracy(model.predict(greys), masks) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (1, 30), (9, 1), (2, 3)])
@pytest.mark.parametrize("value", [0, 1e-30, -1e30])
def test_tiny_and_extreme_images_give_probabilities(model, shape, value):
    image = np.random.default_rng(0).random((*shape, 3)) * value
    np.testing.assert_allclose(model.predict_proba(image).sum(axis=2), np.ones(shape), rtol=1e-5)


@pytest.mark.parametrize("features", ["multiscale", "channels"])
@pytest.mark.parametrize("scale", [0, 1e-20, 1e30])
def test_two_pixels_are_enough_to_fit(features, scale):
    image, mask = np.array([[-scale, scale]]), np.array([[4.0, 2.0]])
    model = quick(features=features).fit([image], [mask], ignore=np.nan)
    assert np.isfinite(model.predict_proba(image)).all()
    assert scale == 0 or model.predict(image).tolist() == mask.tolist()


def test_tiles_and_chunks_agree_with_the_whole_image(model, monkeypatch):
    (image,), _ = blobs(1, (40, 700), seed=2)
    expected, plan = model.predict_proba(image), model._plan(image)
    halo = plan.halo[1]
    for start, share in (256, 1), (331, 0.99):  # Only a multiple of 256 gives the same tiles.
        view = plan.view(image[:, start - halo :])
        chunk = plan.run(view, probabilities=True, origin=(0, start - halo))[:, halo:]
        assert np.isclose(chunk, expected[:, start:], atol=1e-3).mean() >= share
    small = model._model.geometry._replace(tile=(150, 150), block_values=8 * 256**2)
    monkeypatch.setattr(model, "_model", model._model._replace(geometry=small))
    np.testing.assert_allclose(model.predict_proba(image), expected, atol=1e-3)


def test_memory_does_not_grow_with_the_training_set(monkeypatch):
    class Repeated:
        def __init__(self, array, count):
            self.array, self.count = array, count

        def __len__(self):
            return self.count

        def __getitem__(self, index):
            return self.array.copy()

    def peak(count):
        tracemalloc.start()
        model.fit(Repeated(image, count), Repeated(mask, count))
        _, highest = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return highest

    (image,), (mask,) = blobs(1, (96, 96))
    model = quick(features="channels", classifier=RidgeClassifier()).fit(image, mask)
    monkeypatch.setattr(examples, "_MOST_TILES", 1)
    assert peak(60) < peak(4) + 20 * image.nbytes


def test_a_saved_model_predicts_exactly_as_before(model, tmp_path):
    model.background = (0, 2)
    model.set_params(strength=2).save(tmp_path / "model.npz")
    loaded = gridcrf.load(tmp_path / "model.npz")
    assert loaded.background == (0, 2)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict_proba(NEW[0]), model.predict_proba(NEW[0]))


@pytest.mark.parametrize("name", ["hinges", "classes", "fine_compatibility", "colour_axes"])
def test_a_file_whose_arrays_disagree_is_refused(name, tmp_path):
    with np.load(FIXTURES / "segmenter.npz") as arrays:
        np.savez(tmp_path / "model.npz", **{**arrays, name: arrays[name][:-1]})
    with pytest.raises(ValueError, match="damaged"):
        gridcrf.load(tmp_path / "model.npz")


def test_a_version_1_file_predicts_what_it_always_did():
    """Never make these files again: if this fails, users' saved models have changed too."""
    model = gridcrf.load(FIXTURES / "segmenter.npz")
    with np.load(FIXTURES / "segmenter_case.npz") as case:
        np.testing.assert_allclose(
            model.predict_proba(case["image"]), case["probabilities"], atol=2e-3
        )


@pytest.mark.parametrize(
    ("images", "masks", "message"),
    [
        ([], [], "at least one"),
        (IMAGES, MASKS[:3], "4 images and 3 masks"),
        ("photos", MASKS, "images must be a sequence of arrays"),
        (IMAGES[:2], [MASKS[0], MASKS[1].T], r"masks\[1\].*got shape \(64, 49\)"),
        (IMAGES[:1], IMAGES[:1], "one class for each pixel"),
        (IMAGES[:1], [MASKS[0] / 2], "whole numbers, got 0.5"),
        (IMAGES[:1], [MASKS[0] * 0], "at least two classes"),
        (IMAGES[:1], [np.arange(48 * 64).reshape(48, 64)], "at most 256 classes"),
        ([IMAGES[0], IMAGES[1][..., :2]], MASKS[:2], r"images\[1\] must have 3 channel"),
        ([IMAGES[0] * np.nan], MASKS[:1], r"images\[0\] must be finite"),
    ],
)
def test_bad_data_is_named_and_the_model_survives(model, images, masks, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(images, masks)
    assert model.classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "setting",
    [
        {"features": "sift"},
        {"features": "probabilities"},
        {"features": lambda image: image[1:]},
        {"classifier": RidgeClassifier},
        {"classifier": Ridge()},
        {"classifier": "forest"},
        {"objective": "hinge"},
        {"balance": 2},
        {"l2": -1},
        {"max_samples": 0},
        {"solver": "best"},
        {"strength": np.nan},
        {"seed": 0.5},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises((ValueError, TypeError), match=next(iter(setting))):
        Segmenter(**setting).fit(IMAGES, MASKS)


def test_a_bad_image_to_predict_is_named(model, monkeypatch):
    with pytest.raises(ValueError, match=r"images\[1\] must have 3 channel.*got 4"):
        model.predict([NEW[0], np.zeros((5, 5, 4))])
    with pytest.raises(ValueError, match="not ignored"):
        model.score(NEW, TRUTH, ignore=[0, 1, 2])
    monkeypatch.setenv("GRIDCRF_MAX_GIB", "1e-6")
    with pytest.raises(ValueError, match="GRIDCRF_MAX_GIB"):
        model.predict_proba(NEW[0])
