"""The network and the field behind `segment`, each against a plain computation."""

import sys

import numpy as np
import pytest
from scipy import ndimage

import gridcrf
from gridcrf._segment import stroke_field, unet
from gridcrf._segment.features import ClassPrompt, Features
from manual import ROOT
from pictures import DISC, PHOTO

SHAPES = [(1, 1), (1, 9), (21, 34), (1, 2, 3), (17, 19, 18)]


def prompted(shape):
    rng = np.random.default_rng(0)
    colours = ndimage.gaussian_filter(rng.standard_normal((2, *shape), np.float32), 1)
    own, rivals = np.zeros((2, *shape), bool)
    own.flat[own.size // 2], rivals.flat[0] = True, rivals.size > 1
    previous, nothing = rng.uniform(-1, 1, shape).astype("f4"), np.zeros(shape, "f4")
    spacing = (2.0, 1.0, 1.0)[-len(shape) :]
    return Features(colours, shape, spacing), ClassPrompt(own, rivals, previous, nothing, nothing)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_layer_is_a_correlation_in_each_plane(shape):
    x = np.random.default_rng(0).standard_normal((*shape, 16), np.float32)
    with np.load(unet.weights_path(len(shape))) as stored:
        filters, bias = np.float64(stored["down_1"]), stored["down_1_bias"]
    filters = filters.reshape(3, 3, 16, -1).transpose(3, 2, 0, 1)
    planes = [(0, 1)] if len(shape) == 2 else [(1, 2), (0, 2), (0, 1)]
    expected = np.tile(np.float64(bias), (*shape, 1))
    for out, channel in np.ndindex(filters.shape[:2]):
        for axes in planes:
            taps = np.expand_dims(filters[out, channel], [*set(range(len(shape))) - set(axes)])
            expected[..., out] += ndimage.correlate(x[..., channel], taps, mode="constant") / len(
                planes
            )
    found = unet._compiled_layers(len(shape)).convolved("down_1", x)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES[2::2])
def test_training_runs_the_same_model_that_is_shipped(shape, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(sys, "path", [str(ROOT / "training"), *sys.path])
    import stroke_network

    with np.load(unet.weights_path(len(shape))) as stored:
        parameters = {name: torch.from_numpy(stored[name]).float() for name in stored}
    network, (features, prompt) = stroke_network.TorchLayers(parameters), prompted(shape)
    with torch.no_grad():
        [expected] = stroke_network.log_odds(
            network, [features], [prompt], [features.is_background(prompt)], tol=1e-5
        )
    np.testing.assert_allclose(stroke_field.log_odds(features, prompt, 1), expected, atol=0.05)


@pytest.mark.parametrize("shape", SHAPES[1:])
def test_the_field_holds_the_strokes_and_spreads_them(shape):
    features, prompt = prompted(shape)
    alone, joined = (stroke_field.log_odds(features, prompt, strength) for strength in (0, 1e3))
    for odds in alone, joined:
        assert odds[prompt.own] == stroke_field.GAIN == -odds[prompt.rivals]
    assert abs(np.diff(joined, 2)).mean() < abs(np.diff(alone, 2)).mean()


def test_the_classes_numbers_do_not_matter_where_the_background_is_plain():
    strokes = np.zeros(DISC.shape, int)
    strokes[30, 36:44], strokes[4, 5:30] = 1, 2
    noisy = PHOTO + np.random.default_rng(1).normal(0, 30, PHOTO.shape)
    one, other = (gridcrf.segment(noisy, each) for each in (strokes, (3 - strokes) % 3))
    np.testing.assert_array_equal(one.labels, 3 - other.labels)


@pytest.mark.parametrize("first", [1, 2])
def test_of_two_like_objects_the_one_drawn_first_is_not_the_background(first):
    image = np.hstack([PHOTO, PHOTO[:, ::-1]])
    strokes = np.zeros(image.shape[:2], int)
    strokes[29:32, 39:42], strokes[29:32, 118:121] = 1, 2
    labels = gridcrf.segment(image, strokes, order=1 * (strokes != first)).labels
    assert 0.08 < np.mean(labels == first) < 0.13
