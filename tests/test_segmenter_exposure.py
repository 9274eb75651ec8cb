"""A `Segmenter` on images that are brighter or darker than those it learned from."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gridcrf
from gridcrf._learn import exposure
from learning_sets import iou, spots

IMAGE, TRUTH = spots(photons=40)
NEW, _ = spots(photons=40, seed=1)
EMPTY = np.random.default_rng(2).poisson(8, TRUTH.shape)


def fitted(image, **settings):
    return gridcrf.Segmenter(max_samples=1500, **settings).fit(image, TRUTH)


@pytest.fixture(scope="module")
def model():
    return fitted(IMAGE)


@pytest.mark.parametrize("gain", [0.1, 0.5, 4])
def test_a_gain_changes_nothing(model, gain):
    assert_allclose(model.predict_proba(gain * NEW), model.predict_proba(NEW), atol=1e-3)


def test_fewer_photons_and_an_offset_change_little(model):
    for image in spots(photons=20, seed=1)[0], NEW + 500, NEW / 2 + 100:
        assert iou(model.predict(image), TRUTH) > 0.9


@pytest.mark.parametrize("gain", [0.5, 1, 3])
def test_few_objects_or_none_are_not_stretched_into_more(model, gain):
    assert not model.predict(gain * EMPTY).any()
    one, truth = EMPTY.copy(), np.zeros_like(TRUTH)
    one[:32, :32], truth[:32, :32] = NEW[:32, :32], TRUTH[:32, :32]
    assert iou(model.predict(gain * one), truth) > 0.85


def test_a_bright_speck_does_not_dim_the_rest(model):
    specked = np.hstack([NEW] * 3)
    specked[14:18, 14:18] = 2000
    assert iou(model.predict(specked)[:, -128:], TRUTH) > 0.9


def test_an_image_that_is_all_object_is_not_taken_for_a_bright_background(model):
    reference, image = (
        model._model.colours.exposure,
        np.random.default_rng(0).poisson(48, (64, 64, 1)),
    )
    assert reference.correction(exposure.Exposure.of(image)) == pytest.approx((1, 0))


def test_dark_objects_on_a_bright_ground():
    model = fitted(200 - IMAGE)
    assert iou(model.predict((200 - NEW) / 2), TRUTH) > 0.9
    assert not model.predict(200 - EMPTY).any()


@pytest.mark.parametrize("varies", ["scene", "light"])
def test_exposure_is_matched_unless_it_makes_the_classes_less_alike(varies):
    """The spots are always as bright in the varied scenes, whose backgrounds differ."""
    rng = np.random.default_rng(0)
    images = [
        rng.poisson(np.where(TRUTH, 200, level) if varies == "scene" else level * (1 + 3 * TRUTH))
        for level in (20, 50, 80, 110)
    ]
    model = gridcrf.Segmenter(max_samples=500).fit(images, [TRUTH] * 4)
    same = np.allclose(*model.predict_proba([images[1], images[1] / 2]), atol=1e-3)
    assert same == (varies == "light")


def test_absolute_values_can_carry_the_meaning():
    model = fitted(IMAGE, match_exposure=False)
    assert iou(model.predict(NEW), TRUTH) > 0.9 and iou(model.predict(NEW + 500), TRUTH) < 0.5
    with pytest.raises(TypeError, match="match_exposure must be True or False"):
        fitted(IMAGE, match_exposure="no")
    assert not gridcrf.load(Path(__file__).parent / "fixtures/v1/segmenter.npz").match_exposure


@pytest.mark.parametrize("crop", [(512, 512), (40, 40)])
def test_chunks_share_the_exposure_of_the_whole_image(model, crop, monkeypatch):
    da, lazily = pytest.importorskip("dask.array"), pytest.importorskip("gridcrf.dask")
    monkeypatch.setitem(exposure._CROP, 2, crop)
    image = np.hstack([NEW, EMPTY, EMPTY, EMPTY, NEW / 3, NEW / 3]) / 2
    found = lazily.predict(model, da.from_array(image, (96, 256))).compute()
    assert_array_equal(found, model.predict(image))
