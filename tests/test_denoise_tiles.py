"""Tiles and chunks give what the whole image gives."""

import pickle
import threading
from itertools import pairwise, product

import numpy as np
import pytest
from skimage.io import imread

import gridcrf
from gridcrf._denoise.arguments import checked_options
from gridcrf._denoise.chunks import ChunkPlan
from gridcrf._denoise.field import LearnedField
from gridcrf._denoise.sample import even_regions
from gridcrf_apps import sample_path

RNG = np.random.default_rng(0)
CLEAN = imread(sample_path("camera.png"))[60:263, 150:361]
GREY = imread(sample_path("camera_noisy.png"))[60:263, 150:361]
CASES = {
    "grey": (GREY, {}),
    "colour": (imread(sample_path("chelsea_noisy.png"))[:150, 100:270], {}),
    "gaps": (np.where(RNG.random(GREY.shape) < 0.2, np.nan, GREY), {}),
    "poisson": (RNG.poisson(CLEAN / 8) * 8.0, {"noise": "poisson"}),
    "impulse": (np.where(RNG.random(GREY.shape) < 0.1, 255, CLEAN), {"noise": "impulse"}),
    "binary": (imread(sample_path("horse_noisy.png"))[:203, :211], {}),
    "drift": (RNG.normal(CLEAN, np.linspace(4, 30, 211)), {}),
    "mosaic": (RNG.normal(CLEAN * np.tile([[0.5, 1], [1, 0.7]], (102, 106))[:203, :211], 9), {}),
    "zoomed": (GREY[:70, :72].repeat(3, 0).repeat(3, 1)[1:204, 2:213], {}),
    "icm": (GREY, {"solver": "icm"}),
}


def plan_for(image, **settings):
    image, options = np.atleast_3d(image)[None], checked_options(**settings)
    return ChunkPlan.of(lambda regions: [[image[each] for each in regions]], image.shape, options)


@pytest.mark.parametrize("case", CASES)
def test_ragged_chunks_are_within_a_grey_level_of_the_whole(case):
    image, settings = CASES[case]
    plan = pickle.loads(pickle.dumps(plan_for(image, **settings)))
    whole = gridcrf.denoise(image, **settings)
    spans = pairwise([0, 101, len(image)]), pairwise([0, 3, 110, image.shape[1]])
    for (top, bottom), (left, right) in product(*spans):
        halo = plan.halo[1]
        y, x = max(top - halo, 0), max(left - halo, 0)
        chunk = plan.denoise(image[None, y : bottom + halo, x : right + halo], origin=(0, y, x))[0]
        kept = chunk[top - y : bottom - y, left - x : right - x].astype(float)
        differs = np.abs(kept - whole[top:bottom, left:right]) > 1
        assert not differs.any()


def test_tiles_leave_no_seams_and_report_progress(monkeypatch, set_threads):
    image, calls = GREY.astype(float), []
    whole = gridcrf.denoise(image)
    monkeypatch.setattr(LearnedField, "tile_side", 128)
    set_threads(1)
    tiled = gridcrf.denoise(image, progress=lambda *call: calls.append(call))
    np.testing.assert_allclose(tiled, whole, atol=0.3)
    assert list(dict.fromkeys(calls)) == [(0, 1), *((done, 4) for done in range(5))]
    set_threads(3)
    np.testing.assert_array_equal(gridcrf.denoise(image), tiled)


def test_an_exception_from_progress_stops_the_work_within_its_tile():
    class Cancelled(Exception):
        pass

    started = threading.Event()

    class Stubborn:
        """It never converges, so only cancelling can end it."""

        max_iter = 10**9

        def start(self, crf, init, seed):
            started.set()

        def step(self, state):
            return 1.0

        def result(self, state):
            raise AssertionError

    def cancel(done, total):
        if started.is_set():
            raise Cancelled

    with pytest.raises(Cancelled):
        gridcrf.denoise(GREY, solver=Stubborn(), progress=cancel)
    for thread in threading.enumerate():
        if thread.name == "gridcrf denoise":
            thread.join(60)
            assert not thread.is_alive()


def test_a_tall_tile_is_halved_on_any_number_of_threads(set_threads):
    image, calls = np.vstack([GREY, GREY]).astype(float), []
    set_threads(1)
    halved = gridcrf.denoise(image, progress=lambda *call: calls.append(call))
    assert list(dict.fromkeys(calls)) == [(0, 1), (0, 2), (1, 2), (2, 2)]
    set_threads(3)
    np.testing.assert_array_equal(gridcrf.denoise(image), halved)


@pytest.mark.parametrize(
    "shape", [(1, 1), (769, 769), (4000, 6000, 3), (1, 10**7), (10**6, 50), (900, 900, 200)]
)
def test_the_sample_is_small_and_its_crops_are_alike(shape):
    image = np.atleast_3d(np.broadcast_to(0, shape))[None]
    crops = [image[region] for region in even_regions(image.shape)]
    assert len({crop.shape for crop in crops}) == 1
    assert 0 < sum(crop.size for crop in crops) < 8e6


def test_a_large_image_is_judged_by_its_sample():
    image = np.random.default_rng(0).normal(0, 3, (40, 20_000))
    assert gridcrf.restore(image, strength=0).sigma == pytest.approx(3, rel=0.05)


def test_a_chunk_that_is_unlike_the_sample():
    blank = plan_for(np.zeros((40, 40), np.uint8), sigma=25)
    result = blank.denoise(GREY[None]).astype(float)
    assert np.std(result - CLEAN) < np.std(GREY.astype(float) - CLEAN) / 2
    assert result.mean() == pytest.approx(GREY.mean(), abs=1)
    assert np.isfinite(plan_for(GREY).denoise(np.full((1, 20, 20), np.nan), origin=(0, 3, 5))).all()
    with pytest.raises(ValueError, match="has other values"):
        plan_for(CASES["binary"][0]).denoise(GREY[None])


@pytest.mark.parametrize("lazy", [False, True])
def test_a_small_subject_on_an_empty_field_is_found(lazy):
    image = np.zeros((2400, 2400), np.uint8)
    subject = np.s_[140:260, 140:260]  # Between the evenly spread windows.
    image[subject] = GREY[:120, :120]
    assert not any(image[region[1:]].any() for region in even_regions((1, *image.shape, 1)))
    if lazy:
        import dask.array as da

        from gridcrf.dask import denoise

        result = denoise(da.from_array(image, 300))[subject].compute()
    else:
        assert gridcrf.restore(image, strength=0).sigma == pytest.approx(25, rel=0.15)
        result = gridcrf.denoise_crops(image, [subject])[0][0].image
    assert np.std(result - CLEAN[:120, :120].astype(float)) < 12


def test_a_preview_shows_what_the_whole_image_would_get():
    image, window = CASES["colour"][0], np.s_[70:110, 90:130]
    crops = gridcrf.denoise_crops(image, [window], [0.5, 2])[0]
    for crop, strength in zip(crops, [0.5, 2], strict=True):
        whole = gridcrf.denoise(image, strength=strength)
        np.testing.assert_allclose(crop.image.astype(int), whole[window], atol=1)
