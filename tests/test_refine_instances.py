"""`refine` on a mask of numbered objects."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gridcrf
from gridcrf._refine import instances
from gridcrf._refine.nearest import NONE, two_nearest
from pictures import assert_consistent, overlap


def cells(counts, pitch, radius, dtype=np.uint16):
    """Balls on a grid, which touch if they are large enough. Neighbours differ in brightness."""
    index, offset = np.divmod(np.indices(np.multiply(counts, pitch)), pitch)
    is_inside = np.linalg.norm(offset - (pitch - 1) / 2, axis=0) <= radius
    truth = (3 * np.ravel_multi_index(index, counts) + 1) * is_inside
    image = is_inside * (100 + 40 * (index.sum(axis=0) % 2))
    return truth.astype(dtype), np.random.default_rng(0).normal(image, 6)


@pytest.mark.parametrize("spacing", [(1, 1), (2.5, 1, 1.5)])
def test_the_two_nearest_objects_are_those_of_one_distance_transform_each(spacing):
    rng, shape, reach = np.random.default_rng(0), (9, 23, 17)[-len(spacing) :], 5.15
    objects = np.where(rng.random(shape) < 0.1, rng.integers(6, size=shape), NONE).astype("i4")
    each = np.array([ndimage.distance_transform_edt(objects != k, spacing) for k in range(6)])
    pair, distances = two_nearest(objects, spacing, reach)
    assert_allclose(distances, np.sort(each, axis=0)[:2].clip(max=reach), rtol=1e-5)
    is_found = pair != NONE
    assert_array_equal(is_found, distances < reach - 1e-3)
    assert_allclose(np.take_along_axis(each, pair, 0)[is_found], distances[is_found], rtol=1e-5)
    assert (pair[0] != pair[1])[is_found[0]].all()


@pytest.mark.parametrize("counts", [(1, 2), (2, 3), (9, 12)])
def test_numbers_are_refined_as_well_as_0_and_1(counts):
    truth, image = cells(counts, 26, 8)
    rough = np.roll(truth, 2, axis=0)
    found = gridcrf.refine(rough, image, objects=None if truth.max() > 36 else True)
    assert_array_equal(found.labels > 0, gridcrf.refine(rough > 0, image).labels)
    assert found.labels.dtype == truth.dtype and np.mean(found.labels != truth) < 0.005
    assert_array_equal(found.classes, np.unique(truth))
    assert_consistent(found)
    assert_allclose(found.uncertainty, 2 * (1 - found.probabilities.max(axis=2)), atol=1e-6)
    assert_array_equal(pickle.loads(pickle.dumps(found)).labels, found.labels)


@pytest.mark.parametrize("radius", [11, 99])  # The second leaves no background.
def test_borders_between_touching_objects_move_to_the_image(radius):
    truth, image = cells((5, 6), 20, radius)
    rough = ndimage.shift(truth, (2, -2), order=0, mode="nearest")
    before, after = (
        np.mean((labels != truth)[(labels > 0) & (truth > 0)])
        for labels in (rough, gridcrf.refine(rough, image).labels)
    )
    assert before > 0.05 and after < 0.2 * before
    assert_array_equal(gridcrf.refine(rough, image, strength=0).labels, rough)


def test_an_object_that_the_image_does_not_show_is_kept():
    truth, image = cells((4, 4), 26, 8)
    rough = np.roll(truth, 2, axis=0)
    rough[24:28, 24:28] = 999
    assert not gridcrf.refine(rough > 0, image).labels[24:28, 24:28].any()
    assert_array_equal(gridcrf.refine(rough, image).labels == 999, rough == 999)


def test_small_unknown_and_8_bit_masks():
    truth, image = cells((9, 9), 26, 8, np.uint8)  # Its values go up to 241, as greys would.
    gaps = truth.copy()
    gaps[::13] = 255
    for given, unknown in [
        (truth[1::2, 1::2], None),
        (gaps, 255),
        (np.ma.masked_equal(gaps, 255), None),
    ]:
        assert np.mean(gridcrf.refine(given, image, unknown=unknown).labels != truth) < 0.02


def test_a_volume():
    truth, volume = cells((2, 3, 3), 16, 6)
    found = gridcrf.refine(np.roll(truth, 2, axis=2), volume, spacing=(1, 1, 1)).labels
    assert overlap(found, truth) > 0.95 and (found == truth)[found * truth > 0].all()


def test_thousands_of_objects_take_no_more_memory(monkeypatch):
    truth, image = cells((40, 50), 14, 5)
    monkeypatch.setenv("GRIDCRF_MAX_GIB", "0.1")
    gridcrf.refine(truth[:60, :60], image[:60, :60])  # Compiling takes memory too.
    tracemalloc.start()
    found = gridcrf.refine(truth, image)
    assert found.uncertainty.shape == truth.shape
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * truth.size and np.mean(found.labels != truth) < 0.01
    with pytest.raises(ValueError, match="2001 classes"):
        _ = found.probabilities


def test_tiles_and_chunks_agree_with_the_whole(monkeypatch):
    truth, image = cells((4, 20), 20, 11)
    rough = np.roll(truth, (2, -2), (0, 1))
    whole = gridcrf.refine(rough, image).labels
    monkeypatch.setattr(instances, "_TILE_PIXELS", 50**2)
    assert np.mean(gridcrf.refine(rough, image).labels != whole) < 2e-3
    da, lazy = (pytest.importorskip(name) for name in ("dask.array", "gridcrf.dask"))
    assert np.mean(lazy.refine(rough, da.from_array(image, 130)).compute() != whole) < 2e-3
