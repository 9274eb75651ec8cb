"""The layer under the tasks, for pictures and volumes, against SciPy and plain loops."""

import math

import numpy as np
import pytest
from scipy import ndimage

from gridcrf._checks import checked_spacing
from gridcrf._engine.stencil import NEIGHBOURHOODS
from gridcrf._image.blur import blur
from gridcrf._image.contrast import contrast_weights
from gridcrf._regions import grown, shape_of, sides_for, squares, tiles, whole


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("border", ["symmetric", "edge"])
@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (2, 1, 1, 9), (1, 3, 7, 2), (2, 6, 30, 41)])
@pytest.mark.parametrize("steps", [(1, 1), (2, 2), (16, 16), (0, 1, 2), (3, 1, 0), (1, 2, 0, 1)])
def test_blur_is_a_binomial_filter_with_holes(rng, shape, steps, border):
    expected = array = rng.random(shape, np.float32)
    for axis, step in enumerate(steps, start=len(shape) - len(steps)):
        taps = np.bincount(step * np.arange(5), [1, 4, 6, 4, 1]) / 16
        margins = [(2 * step * (other == axis),) * 2 for other in range(len(shape))]
        filtered = ndimage.convolve1d(np.pad(expected, margins, border), taps, axis)
        expected = filtered.take(2 * step + np.arange(shape[axis]), axis)
    np.testing.assert_allclose(blur(array, steps, border), expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [(1, 4, 3), (3, 1, 1), (3, 4, 5)])
def test_a_volumes_contrast_weights_follow_their_formula(rng, shape):
    image, spacing = rng.random((*shape, 2), np.float32), (3, 1, 1.5)
    weights, voxels = contrast_weights(image, 0.7, 26, 0.1, spacing), set(np.ndindex(shape))
    for plane, offset in zip(weights, NEIGHBOURHOODS[26], strict=True):
        for p in voxels:
            if (q := tuple(np.add(p, offset))) in voxels:
                likeness = 0.1 + np.exp(-np.sum((image[p] - image[q]) ** 2) / 0.7)
                length = math.hypot(*np.multiply(offset, spacing))
                assert plane[p] == pytest.approx(likeness / length, rel=1e-5)


@pytest.mark.parametrize("cut", [tiles, squares])
def test_tiles_cover_a_volume_once(cut):
    region, counts = whole((7, 10, 9), (1, 2, 3)), np.zeros((8, 12, 12), int)
    for tile in cut(region, (2, 5, 4)):
        assert np.less_equal(shape_of(tile), (2, 5, 4)).all()
        counts[tile] += 1
    assert (counts[region] == 1).all() and counts.sum() == 7 * 10 * 9
    assert grown(np.s_[2:3, 5:6, 4:11], (0, 2, 3), region) == np.s_[2:3, 3:8, 3:12]


@pytest.mark.parametrize(
    ("spacing", "sides"),
    [((1, 1), (64, 64)), ((8, 1, 1), (4, 32, 32)), ((1, 1e6, 1), (64, 1, 64))],
)
def test_a_box_keeps_its_pixels_and_is_as_near_a_cube_as_it_can_be(spacing, sides):
    assert sides_for(4096, spacing) == sides


def test_spacing_has_no_unit():
    assert checked_spacing(np.float32([2.4, 0.8, 0.8])) == checked_spacing([3e-9, 1e-9, 1e-9])
    assert checked_spacing([6, 2, 3]) == (3, 1, 1.5)


@pytest.mark.parametrize(
    "spacing", [1, (1, 1), (1, 0, 1), (1, -1, 1), (1, np.nan, 1), (np.inf, 1, 1), (1e9, 1, 1), "1"]
)
def test_a_bad_spacing_is_named(spacing):
    with pytest.raises((ValueError, TypeError), match="spacing must"):
        checked_spacing(spacing)
