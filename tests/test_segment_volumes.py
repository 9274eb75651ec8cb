"""`segment` with a spacing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gridcrf
from balls import THICK, ball, dice
from gridcrf._segment import pixel_field


def strokes(truth):
    """On the object's widest slice alone: its core is 5, and the frame is 9."""
    drawn, z = np.zeros(truth.shape, np.uint8), truth.sum(axis=(1, 2)).argmax()
    drawn[z] = 9
    drawn[z, 1:-1, 1:-1] = 0
    drawn[z][ndimage.binary_erosion(truth[z], iterations=4)] = 5
    return drawn


@pytest.mark.parametrize("preview_pixels", [10**6, 4000])
@pytest.mark.parametrize(
    ("spacing", "axes"), [((1, 1, 1), (0, 1, 2)), (THICK, (0, 1, 2)), (THICK, (1, 2, 0))]
)
def test_strokes_on_one_slice_label_the_volume(spacing, axes, preview_pixels, monkeypatch):
    monkeypatch.setattr(pixel_field, "_PREVIEW_PIXELS", preview_pixels)
    monkeypatch.setattr(pixel_field, "_TILE_SIDE", 50)
    volume, truth = ball(spacing, 0.2)
    volume, truth, drawn = (array.transpose(axes) for array in (volume, truth, strokes(truth)))
    drawn[-1, -2, -3] = 5  # against all the evidence
    found = gridcrf.segment(volume, drawn, spacing=np.take(spacing, axes))
    assert dice(found.labels == 5, truth) > 0.93
    assert_array_equal(found.labels[drawn > 0], drawn[drawn > 0])
    assert_array_equal(found.classes[found.probabilities.argmax(axis=3)], found.labels)
    assert_allclose(found.probabilities.sum(axis=3), 1, atol=1e-5)


def test_in_a_blank_volume_the_nearer_stroke_wins():
    drawn = np.zeros((12, 12, 12), int)
    drawn[0, :, :3], drawn[-1, :, -3:] = 1, 2
    for spacing, label in ((10, 1, 1), 1), ((1, 1, 10), 2):
        found = gridcrf.segment(0 * drawn, drawn, spacing=spacing, strength=0.1)
        assert found.labels[1, 6, -2] == label


@pytest.mark.parametrize("shape", [(2, 1, 1), (1, 5, 6), (5, 1, 6), (5, 6, 1)])
def test_flat_volumes_with_channels(shape):
    drawn = np.zeros(shape, int)
    drawn.flat[[0, -1]] = 1, 2
    labels = gridcrf.segment(np.stack([drawn, -drawn], axis=3), drawn, spacing=THICK).labels
    assert labels.shape == shape and labels.flat[[0, -1]].tolist() == [1, 2]


def test_errors_name_the_cause():
    volume, truth = ball(THICK)
    with pytest.raises(ValueError, match="box is for pictures only"):
        gridcrf.segment(volume, box=(0, 0, 5, 5), spacing=THICK)
    with pytest.raises(ValueError, match=r"shape \(10, 32, 34\)"):
        gridcrf.segment(volume, strokes(truth)[0], spacing=THICK)
    with pytest.raises(ValueError, match="spacing must"):
        gridcrf.segment(volume, strokes(truth), spacing=(0, 1, 1))
