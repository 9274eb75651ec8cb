"""`refine` with a spacing."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import gridcrf
from balls import THICK, ball, dice
from gridcrf._refine import field

VOLUME, TRUTH = ball(THICK, 0.3)
LOGITS = np.float32(np.random.default_rng(1).normal(3 * TRUTH - 1.5, 1.5))
SOFTMAX = expit(np.stack([-LOGITS, LOGITS], axis=-1))


def refined(values, volume=VOLUME, spacing=THICK, **keywords):
    return gridcrf.refine(values, volume, spacing=spacing, **keywords)


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)])
def test_it_cleans_a_volume_whichever_axis_is_thick(axes):
    arrays = expit(LOGITS).transpose(axes), VOLUME.transpose(axes)
    found = refined(*arrays, np.take(THICK, axes))
    assert dice(LOGITS > 0, TRUTH) < 0.7 and dice(found.labels == 1, TRUTH.transpose(axes)) > 0.95
    assert_array_equal(found.probabilities.argmax(axis=3), found.labels)
    assert_allclose(found.probabilities.sum(axis=3), 1, atol=1e-5)
    assert found.uncertainty.shape == found.labels.shape


@pytest.mark.parametrize(
    ("values", "keywords"),
    [
        (SOFTMAX, {}),
        (SOFTMAX[None], {}),
        (LOGITS[..., None], {"logits": True}),
        (np.moveaxis(SOFTMAX, 3, 0), {"channels_first": True}),
    ],
)
def test_every_form_gives_the_same_labels(values, keywords):
    assert np.mean(refined(values, **keywords).labels == refined(expit(LOGITS)).labels) > 0.999


def test_a_small_map_is_stretched_along_every_axis():
    coarse = TRUTH.reshape(5, 2, 16, 2, 17, 2).mean(axis=(1, 3, 5))
    assert dice(refined(coarse).labels == 1, TRUTH) > 0.9


def test_slices_without_labels_are_filled_in():
    mask = np.where(TRUTH, 7, 3)
    mask[1::2] = 255
    found = refined(mask, unknown=255)
    assert found.classes.tolist() == [3, 7] and dice(found.labels[1::2] == 7, TRUTH[1::2]) > 0.85
    assert_array_equal(refined(np.ma.masked_equal(mask, 255)).labels, found.labels)


def test_only_near_slices_overrule_one_that_differs():
    odd = np.full((9, 12, 12), 0.3)
    odd[4] = 0.7
    assert not refined(odd, 0 * odd, (1, 1, 1)).labels.any()
    assert_array_equal(refined(odd, 0 * odd, (500, 1, 1)).labels, odd > 0.5)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 5, 6), (5, 1, 6), (5, 6, 1)])
def test_flat_volumes(shape):
    assert_array_equal(refined(np.full(shape, 0.9), np.ones(shape)).labels, np.ones(shape))


def test_tiles_agree_with_the_whole_volume_and_bound_the_memory(monkeypatch, set_threads):
    def labels_and_peak():
        tracemalloc.start()
        labels, peak = refined(softmax, volume).labels, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return labels, peak

    softmax, volume = np.tile(SOFTMAX, (2, 2, 2, 1)), np.tile(VOLUME, (2, 2, 2))
    set_threads(1)
    refined(SOFTMAX)  # Compiling takes memory too.
    whole, at_once = labels_and_peak()
    monkeypatch.setattr(field, "_TILE_SIDE", 80)
    tiled, in_tiles = labels_and_peak()
    assert np.mean(tiled == whole) > 0.999 and in_tiles < 0.7 * at_once


@pytest.mark.parametrize(
    ("values", "keywords", "message"),
    [
        (SOFTMAX, {"spacing": (1, 1)}, "spacing must"),
        (SOFTMAX, {"volume": VOLUME[0]}, "since spacing is given"),
        (TRUTH[0], {}, r"\(Z, H, W, K\)"),
        (TRUTH.T, {}, "axes swapped"),
        (np.moveaxis(SOFTMAX, 3, 0), {}, "pass channels_first=True"),
        (SOFTMAX, {"unknown": 0}, r"\(Z, H, W\) mask"),
    ],
)
def test_errors_name_the_cause(values, keywords, message):
    with pytest.raises(ValueError, match=message):
        refined(values, **keywords)


def test_a_result_past_the_memory_limit_is_refused(monkeypatch):
    monkeypatch.setenv("GRIDCRF_MAX_GIB", "1e-5")
    with pytest.raises(ValueError, match="10x32x34"):
        refined(SOFTMAX)
