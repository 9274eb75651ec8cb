"""`assist`. A stand-in for the network needs no PyTorch, and the last tests use the real one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage.io import imread

import gridcrf
from gridcrf._segment import pixel_field, sam_labeller
from gridcrf._segment.sam_prompts import as_rgb, prompt_points
from gridcrf_apps import sample_path
from pictures import DISC, PHOTO, assert_consistent, awkward_images, overlap


class Discs:
    """Sees a disc of radius 0.2 around each point that is inside, and ignores the others."""

    def __init__(self, name, rgb):
        self.prompts = Discs.prompts = []
        Discs.pictures += 1

    def masks(self, prompt, several):
        self.prompts.append(prompt)
        centres = (
            prompt.points[prompt.is_inside] if prompt.corners is None else [prompt.corners.mean(0)]
        )
        y, x = (np.mgrid[:256, :256] + 0.5) / 256
        away = np.min([np.hypot(y - a, x - b) for a, b in centres], axis=0)
        return np.float32([(100 * (0.2 - away)).clip(-8, 8)]), np.ones(1, np.float32)


@pytest.fixture
def discs(monkeypatch):
    monkeypatch.setattr(sam_labeller, "Sam", Discs)
    Discs.pictures = 0


def disc(y, x, radius=20):
    return np.hypot(*np.mgrid[-y : 100 - y, -x : 100 - x]) < radius


def test_the_network_gives_several_classes_and_sees_the_picture_once(discs):
    scene, strokes = gridcrf.Scene(np.zeros((100, 100)), "sam2"), np.zeros((100, 100), int)
    strokes[30, 25] = 5
    assert overlap(scene.segment(strokes).labels, disc(30, 25)) > 0.9
    strokes[70, 70], strokes[2, 97] = 3, 1
    result = scene.segment(strokes)
    assert overlap(result.labels == 5, disc(30, 25)) > 0.9
    assert overlap(result.labels == 3, disc(70, 70)) > 0.9
    assert_consistent(result)
    assert Discs.pictures == 1


def test_the_field_moves_the_networks_outline_to_the_edge(discs, monkeypatch):
    monkeypatch.setattr(pixel_field, "_PREVIEW_PIXELS", 2500)
    truth = disc(50, 50, 21.5)
    labels = gridcrf.segment(truth, disc(50, 50, 2), assist="sam2").labels
    assert overlap(labels, truth) > 0.98 > 0.9 > overlap(disc(50, 50), truth)


def test_a_click_outside_does_not_take_the_whole_object(discs, monkeypatch):
    class Timid(Discs):
        """Given a point outside, its single answer shrinks to a speck."""

        def masks(self, prompt, several):
            masks, scores = super().masks(prompt, several)
            if not prompt.is_inside.all():
                masks = masks if several else masks - 7.9
                masks[..., 165:] = -8
            return masks, scores

    monkeypatch.setattr(sam_labeller, "Sam", Timid)
    scene, strokes = gridcrf.Scene(np.zeros((100, 100)), "sam2"), np.zeros((100, 100), int)
    strokes[50, 50] = 1
    scene.segment(strokes)
    strokes[50, 68] = 2
    assert overlap(scene.segment(strokes).labels == 1, disc(50, 50) & (np.arange(100) < 65)) > 0.9


def test_a_box_becomes_a_prompt(discs):
    labels = gridcrf.segment(np.zeros((100, 100)), box=(10, 30, 60, 90), assist="sam2").labels
    assert_allclose(Discs.prompts[0].corners, [[0.1, 0.3], [0.6, 0.9]])
    assert overlap(labels, disc(35, 60)) > 0.9


def test_strokes_hold_whatever_the_network_says(discs):
    for rng, image in awkward_images(8):
        scene, strokes = gridcrf.Scene(image, "sam2"), np.zeros(image.shape[:2], int)
        for _ in range(5):
            strokes.flat[rng.integers(strokes.size)] = rng.integers(1, 4)
            result = scene.segment(strokes)
            assert_consistent(result)
            assert_array_equal(result.labels[strokes > 0], strokes[strokes > 0])


def test_a_dot_is_one_point_and_a_line_is_several():
    line = np.column_stack([np.full(61, 0.5), np.linspace(0.2, 0.8, 61)])
    dot = 0.1 + np.argwhere(np.ones((3, 3))) / 100
    points = prompt_points(np.vstack([line, dot]), np.repeat([1, 2], [61, 9]))
    assert_allclose(points[:2], [[0.5, 0.5], [0.11, 0.11]])
    assert 3 <= len(points[2:]) <= 6 and (points[2:, 0] == 0.5).all()


@pytest.mark.parametrize(
    ("image", "channels"),
    [
        (PHOTO, [0, 1, 2]),
        (PHOTO[..., 1:2], [1, 1, 1]),
        (PHOTO.astype(np.uint16) * 9 + 500, [0, 1, 2]),
        (PHOTO[..., :1] * 1e200, [0, 0, 0]),
        (np.dstack([PHOTO, np.full(DISC.shape, 255, np.uint8)]), [0, 1, 2]),
        (PHOTO.repeat(7, axis=2), [0, 1, 2]),
    ],
)
def test_any_picture_becomes_red_green_and_blue(image, channels):
    rgb = as_rgb(image)
    assert rgb.dtype == np.float32 and 0 <= rgb.min() < 0.3 < 0.5 < rgb.max() <= 1
    for plane, channel in zip(rgb, channels, strict=True):
        assert np.corrcoef(plane.ravel(), PHOTO[..., channel].ravel())[0, 1] > 0.999


def test_a_folder_with_no_network_is_an_error(tmp_path):
    pytest.importorskip("transformers")
    with pytest.raises(OSError, match="cannot load the network"):
        gridcrf.Scene(PHOTO, tmp_path)


def test_one_click_finds_the_cup_with_the_real_network(capfd):
    pytest.importorskip("transformers")
    image = imread(sample_path("coffee.png"))
    drawn = np.asarray(Image.open(sample_path("coffee_strokes.png")))
    cup = gridcrf.segment(image, drawn).labels == 1
    scene, strokes = gridcrf.Scene(image, "sam2"), np.zeros(cup.shape, int)
    strokes[140, 290] = 1
    drink = scene.segment(strokes).labels == 1
    assert drink.mean() > 0.03 and cup[drink].mean() > 0.95
    boxed = scene.segment(box=(10, 65, 398, 490)).labels == 1  # the saucer, with or without its cup
    assert boxed[cup].mean() > 0.5 and cup[boxed].mean() > 0.95
    assert overlap(scene.segment(drawn).labels == 1, cup) > 0.8
    assert all(line.startswith("Downloading") for line in capfd.readouterr().err.splitlines())
