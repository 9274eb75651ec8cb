"""The flags that count objects and place cut-outs, in `segment`, `refine` and `predict`."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import roifile
from PIL import Image

import gridcrf
from commands import DISC, in_folder, noisy, run, strokes_for, succeed  # noqa: F401

ROWS, COLUMNS = np.indices(DISC.shape)


def disc(row, column, radius):
    return np.hypot(ROWS - row, COLUMNS - column) < radius


def save(name, pixels):
    Path(name).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(name)


def table(name, *columns):
    with Path(name).open(newline="", encoding="utf-8-sig") as stream:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(stream)]


def pixels_of(name):
    return np.array(Image.open(name))


@pytest.fixture
def wells():
    """A model whose background is class 2, and pictures of which the first is crowded."""
    save("one.png", noisy(DISC, "u1"))
    save("strokes.png", strokes_for(DISC))
    save("a/crowded.png", noisy(~disc(20, 48, 14), "u1"))
    save("a/im.png", noisy(disc(20, 15, 10) | disc(20, 32, 10), "u1"))
    save("b/im.png", noisy(DISC & False, "u1"))
    succeed("segment one.png --scribbles strokes.png --everywhere --save-model m.npz")


def test_the_model_remembers_its_background_and_every_picture_has_a_row(wells):
    succeed("predict m.npz a b -o out --counts n.csv --objects t.csv --outlines all.geojson")
    counts = [("a/crowded.png", "1"), ("a/im.png", "1"), ("b/im.png", "0")]
    assert (
        table("n.csv", "file", "count") == counts == [*table("t.csv", "file", "class"), counts[2]]
    )
    features = json.loads(Path("all.geojson").read_text())["features"]
    assert [feature["properties"]["file"] for feature in features] == ["a/crowded.png", "a/im.png"]
    succeed("predict m.npz b -o none --counts none.csv --background 1 --background 2")
    assert table("none.csv", "file", "count") == [("im.png", "0")]


@pytest.mark.parametrize("flags", ["", "--split", "--exclude-border", "--split --background 7"])
def test_resume_gives_the_same_tables(wells, flags, capsys):
    command = f"predict m.npz a b -o out --objects t.csv --counts n.csv {flags}"
    succeed(f"{command} --outlines rois/{{name}}.zip")
    first = [Path(name).read_text() for name in ("t.csv", "n.csv")]
    count = dict(table("n.csv", "file", "count"))["a/im.png"]
    assert len(roifile.roiread("rois/im.zip")) == int(count)
    Path("out/im_2.png").unlink()
    Path("rois/im_2.zip").unlink()
    succeed(f"{command} --outlines rois/{{name}}.zip --resume")
    assert capsys.readouterr().out.count("kept from an earlier run") == 2
    assert [Path(name).read_text() for name in ("t.csv", "n.csv")] == first


def test_a_model_that_does_not_know_its_background_has_it_decided_once(wells, capsys):
    model = gridcrf.load("m.npz")
    model.background = None
    model.save("old.npz")
    succeed("predict old.npz one.png a/crowded.png -o out --objects t.csv")
    assert table("t.csv", "class") == [("1",), ("1",)]
    assert "Class 2 is the background" in capsys.readouterr().err


def test_what_is_left_out_leaves_the_mask_too_and_classes_are_counted_apart():
    labels = (disc(20, 12, 8) | disc(0, 30, 7)) + 2 * (disc(28, 36, 7) | disc(34, 22, 3))
    save("in.png", (40 + 90 * labels).astype("u1"))
    np.save("map.npy", np.eye(3, dtype="f4")[labels] * 0.97 + 0.01)
    succeed("refine in.png map.npy -o mask.png --min-size 40 --exclude-border --counts n.csv")
    np.testing.assert_array_equal(pixels_of("mask.png"), disc(20, 12, 8) + 2 * disc(28, 36, 7))
    assert table("n.csv", "count", "class_1", "class_2") == [("2", "1", "1")]


@pytest.mark.parametrize(
    ("backdrop", "left", "right"),
    [
        ("#ff0000", (255, 0, 0), (255, 0, 0)),
        ("9,9,9", 9, 9),
        ("wall.png", (0, 0, 255), (0, 255, 0)),
    ],
)
def test_a_cut_out_on_a_backdrop(backdrop, left, right):
    save("in.png", (60 + 120 * DISC).astype("u1"))
    save("strokes.png", strokes_for(DISC))
    stripes = np.uint8([[(255, 0, 0), (0, 0, 255), (0, 255, 0), (255, 0, 0)]])
    save("wall.png", stripes.repeat(80, axis=0).repeat(60, axis=1))  # Its red ends are cropped.
    command = "segment in.png --scribbles strokes.png --overwrite --cutout cut"
    succeed(f"{command}.png --backdrop {backdrop}", f"{command}.jpg --backdrop {backdrop}")
    cut = pixels_of("cut.png")
    assert (cut[2, 2] == left).all() and (cut[2, -3] == right).all() and (cut[20, 24] == 180).all()
    assert abs(pixels_of("cut.jpg").astype(int) - cut).mean() < 6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cutout c.jpg", "pass --backdrop"),
        ("--backdrop white", "go with --cutout"),
        ("--cutout c.jpg --backdrop missing.png", "is no file"),
        ("--cutout c.jpg --backdrop 300,0,0", "is no file"),
        ("--outlines o.shp", "must end in .geojson"),
        ("--outlines {name}.shp", "must end in .geojson"),
        ("--background 2", "goes with"),
        ("--counts t.csv --objects t.csv", "two outputs"),
    ],
)
def test_bad_usage(flags, message, capsys):
    save("in.png", noisy(DISC, "u1"))
    assert run(f"segment in.png --box 5,5,30,30 {flags}") == 2
    assert message in capsys.readouterr().err
