"""`gridcrf refine`."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import gridcrf
from gridcrf_apps.cli import main

TRUTH = np.hypot(*np.mgrid[-24:24, -32:32]) < 15
IMAGE = np.uint8(np.where(TRUTH[..., None], (200, 60, 40), (30, 90, 160)))
ROUGH = np.roll(TRUTH, 2, axis=1)
OBJECT = ndimage.gaussian_filter(ROUGH.astype(np.float32), 3).clip(0.01, 0.99)
SOFTMAX = np.dstack([1 - OBJECT, OBJECT])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("image.png")


def refine(arguments):
    return main(["refine", "image.png", "-o", "out.png", *arguments.split()])


def written(mode=None):
    with Image.open("out.png") as image:
        return np.asarray(image.convert(mode) if mode else image)


@pytest.mark.parametrize(
    ("array", "flags", "keywords"),
    [
        (SOFTMAX, "", {}),
        (SOFTMAX, "--strength 0", {"strength": 0}),
        (SOFTMAX[::4, ::4].astype(np.float16), "", {}),
        (OBJECT, "--solver icm", {"solver": "icm"}),
        (np.log(SOFTMAX), "--logits", {"logits": True}),
        (SOFTMAX.transpose(2, 0, 1), "--channels-first", {"channels_first": True}),
        (ROUGH * 5 + 2, "--confidence 0.8", {"confidence": 0.8}),
    ],
)
def test_the_command_gives_what_the_library_gives(array, flags, keywords):
    np.save("in.npy", array)
    assert refine(f"in.npy --save-probabilities out.npy {flags}") == 0
    expected = gridcrf.refine(array, IMAGE, **keywords)
    np.testing.assert_array_equal(written(), expected.labels)
    np.testing.assert_array_equal(np.load("out.npy"), expected.probabilities)


def test_a_grey_picture_is_probabilities_or_a_mask(capsys):
    Image.fromarray(np.uint8(OBJECT * 255)).save("soft.png")
    assert refine("soft.png") == 0
    assert (written() != TRUTH).sum() < (ROUGH != TRUTH).sum() / 2
    Image.fromarray(ROUGH * np.uint8(255)).save("hard.jpg")
    assert refine("hard.jpg --overwrite") == 0
    assert (written() != TRUTH * 255).sum() < (ROUGH != TRUTH).sum() / 2
    assert refine("hard.jpg --overwrite --as probabilities") == 0
    forms = [line.split("from ")[1] for line in capsys.readouterr().out.splitlines()]
    assert forms == ["probabilities", "a mask", "probabilities"]


def test_a_coloured_annotation_keeps_its_colours_and_loses_its_unknown():
    colours = np.uint8([(0, 128, 0), (192, 128, 0)])
    annotation = colours[TRUTH * 1]
    annotation[ndimage.binary_dilation(TRUTH, iterations=3) ^ ndimage.binary_erosion(TRUTH)] = 0
    Image.fromarray(annotation).save("annotation.png")
    assert refine("annotation.png --unknown black") == 0
    assert (written("RGB") == colours[TRUTH * 1]).all(axis=2).mean() > 0.995


def test_errors_name_flags_not_keywords(capsys):
    np.save("in.npy", np.log(SOFTMAX))
    assert refine("in.npy") == 1
    error = capsys.readouterr().err
    assert "--logits" in error
    assert "=" not in error


def test_auto_strength_reports_each_strengths_iou_and_uses_the_best(capsys):
    np.save("map.npy", SOFTMAX)
    Image.fromarray(np.uint8(TRUTH)).save("truth.png")

    def mean_iou(labels):
        pairs = [(labels == 0, ~TRUTH), (labels == 1, TRUTH)]
        return np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs])

    strengths = 0, 0.25, 0.5, 1, 2, 4
    scores = {s: mean_iou(gridcrf.refine(SOFTMAX, IMAGE, strength=s).labels) for s in strengths}
    assert refine("map.npy --truth truth.png --strength auto") == 0
    said = capsys.readouterr().out
    assert ", ".join(f"{s:g} gives {score:.3f}" for s, score in scores.items()) in said
    assert mean_iou(written()) == max(scores.values()) > scores[0]
