"""Images on a screen, and results as pictures in a notebook."""

import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import gridcrf
from gridcrf.support import PALETTE, contrast_limits, for_screen


def decoded(png):
    return np.asarray(Image.open(io.BytesIO(png), formats=["PNG"]))


def shown_restoration(image, std=None):
    found = gridcrf.Restoration(image=image, std=std, noise="", sigma=1, gain=None, rate=None)
    return decoded(found._repr_png_())


@pytest.fixture
def photo():
    return np.random.default_rng(0).integers(256, size=(256, 300, 3), dtype=np.uint8)


def test_a_restoration_shows_its_image_and_its_uncertainty(photo):
    np.testing.assert_array_equal(shown_restoration(photo), photo)
    std = np.ones(photo.shape, np.float32)
    std[:100] = 5
    shown = shown_restoration(photo, std)
    np.testing.assert_array_equal(shown[:, :300], photo)
    assert shown[[0, -1], -1, 0].tolist() == [255, 51]


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("has_colour", [False, True])
def test_a_volume_shows_its_middle_plane(photo, axis, has_colour):
    plane = photo if has_colour else photo[..., 0]
    volume = np.stack([plane if z == 3 else 0 * plane for z in range(7)], axis)
    np.testing.assert_array_equal(shown_restoration(volume)[..., 0], photo[..., 0])


@pytest.mark.parametrize(
    ("values", "greys"),
    [
        (np.uint16([1000, 1000, 1005]), [0, 0, 255]),
        (np.float32([-1e-9, np.nan, 1e-9]), [0, 0, 255]),
        (np.array([True, False, True]), [255, 0, 255]),
        (np.float32([7, 7, 7]), [255, 255, 255]),
        (np.float32([np.nan] * 3), [0, 0, 0]),
    ],
)
def test_any_depth_is_stretched(values, greys):
    assert shown_restoration(values[None])[0, [0, 128, -1], 0].tolist() == greys


def test_a_large_picture_is_shown_small():
    assert shown_restoration(np.broadcast_to(np.uint8(0), (3, 20_000))).shape == (1, 640, 3)


@pytest.mark.parametrize("depth", [(), (3,)])
def test_a_segmentation_has_the_colours_of_a_mask_file(depth):
    classes = np.array([*range(9), 200, -5, 70_000])
    labels = np.broadcast_to(np.repeat(classes, 25), (*depth, 256, 300))
    probabilities = np.float32(labels[..., None] == classes)
    probabilities[..., :100, :, :] = 1 / 12
    shown = decoded(gridcrf.Segmentation(labels, classes, probabilities)._repr_png_())
    np.testing.assert_array_equal(shown[0, :250:25], PALETTE[classes[:10]])
    assert len(np.unique(shown[0, :300], axis=0)) == 12
    assert shown[[0, -1], -1, 0].tolist() == [255, 0]


def test_the_library_shows_results_without_matplotlib_or_the_apps():
    script = """
import sys, numpy as np, gridcrf
gridcrf.Restoration
gridcrf.Segmentation(np.ones((2, 2), int), np.ones(1, int), np.ones((2, 2, 1)))._repr_png_()
sys.exit(" ".join({"matplotlib", "gridcrf_apps"} & set(sys.modules)) or 0)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("saturated", [0.002, 0.05])
def test_saturated_pixels_do_not_darken_the_rest(saturated):
    ramp = np.tile(np.arange(100, 600, dtype=np.uint16), (256, 1))
    ramp[np.random.default_rng(0).random(ramp.shape) < saturated] = 65535
    assert np.median(shown_restoration(ramp)[:, 250]) == pytest.approx(128, abs=3)


def test_only_a_dark_8_bit_picture_is_stretched(photo):
    assert contrast_limits(photo // 2) == [(0, 255)] * 3
    assert for_screen(photo // 10).mean() > 100
    assert contrast_limits(photo // 10, stretch=False) == [(0, 255)] * 3


def test_an_alpha_channel_is_not_shown_as_a_stain(photo):
    rgba = np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)])
    np.testing.assert_array_equal(for_screen(rgba), photo)
    np.testing.assert_allclose(for_screen(rgba / 255), photo, atol=4)
    assert abs(for_screen(rgba[..., [3, 0, 1, 2]] / 255) - 1.0 * photo).mean() > 30
