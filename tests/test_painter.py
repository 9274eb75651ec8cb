"""`Painter`, and `gridcrf segment` without its window."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import gridcrf
from disc import disc_photo
from gridcrf.io import read_mask
from gridcrf_apps import Painter, sample_path
from gridcrf_apps.cli import main


@pytest.fixture
def painter():
    painter = Painter(disc_photo()[0])
    painter.paint([(30, 35), (30, 45)], 1, radius=2)
    painter.paint([(4, 4), (4, 75)], 2, radius=2)
    return painter


def test_strokes_give_what_segment_gives(painter):
    image, disc = disc_photo()
    expected = gridcrf.segment(image, painter.scribbles, order=painter.order).labels
    np.testing.assert_array_equal(painter.preview().labels, expected)
    np.testing.assert_array_equal(painter.segment().labels, expected)
    assert np.mean((expected == 1) != disc) < 0.01


@pytest.mark.parametrize("radius", [1.5, 2, 4, 9, 20])
def test_the_brush_is_round_and_leaves_no_gaps(radius):
    painter = Painter(np.zeros((60, 100)))
    painter.paint([(30, 25), (30, 75)], 3, radius=radius)
    rows, columns = np.indices(painter.shape)
    distance = np.hypot(rows - 30, columns - columns.clip(25, 75))
    assert (painter.scribbles[distance <= radius - 1] == 3).all()
    assert not painter.scribbles[distance > radius + 1].any()


def test_a_dot_of_one_pixel_and_strokes_off_the_image():
    painter = Painter(np.zeros((5, 7)))
    painter.paint((-50, -50), 1)
    assert not painter.undo()
    painter.paint((2, 3), 1000, radius=0)
    assert np.argwhere(painter.scribbles == 1000).tolist() == [[2, 3]]
    painter.paint([(-1e6, 0), (1e6, 0)], 1, radius=0)
    assert painter.scribbles[:, 0].all() and painter.classes == (1, 1000)
    painter.paint((2, 3), 2, radius=1e9)
    assert (painter.scribbles == 2).all()


def test_undo_and_redo_retrace_any_history():
    rng, painter = np.random.default_rng(0), Painter(np.zeros((20, 30)))
    states = [(painter.scribbles, painter.box, painter.order)]
    for step in range(40):
        points = rng.uniform(0, 20, (3, 2))
        if step % 10 == 9:
            painter.clear()
        elif step % 10 == 4:
            painter.box = (1, 2, 10, step)
        elif step % 3:
            painter.paint(points, int(rng.choice([1, 7, 1000])))
        else:
            painter.erase(points)
        if painter.scribbles is not states[-1][0] or painter.box != states[-1][1]:
            states.append((painter.scribbles, painter.box, painter.order))
    assert len(states) > 30
    for move, expected in (painter.undo, states[-2::-1]), (painter.redo, states[1:]):
        for state in expected:
            assert move()
            np.testing.assert_equal((painter.scribbles, painter.box, painter.order), state)
        assert not move()
    painter.undo()
    painter.paint((5, 5), 9)
    assert not painter.redo()


def test_unsaved_follows_the_history(painter, tmp_path):
    assert painter.unsaved
    painter.save(mask=tmp_path / "mask.png")
    assert painter.unsaved
    painter.save(strokes=tmp_path / "strokes.png")
    assert not painter.unsaved
    painter.undo()
    assert painter.unsaved
    painter.redo()
    assert not painter.unsaved


@pytest.mark.parametrize("label", [3, 255, 1000])
def test_saved_files_read_back_and_repeat_the_result(painter, tmp_path, label):
    image, _ = disc_photo()
    Image.fromarray(image).save(tmp_path / "photo.png")
    painter.paint((55, 70), label)
    painter.box = (8, 15, 52, 65)
    files = {name: tmp_path / f"{name}.png" for name in ("mask", "cutout", "strokes")}
    painter.save(**files, soft=False)
    labels = painter.segment().labels
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.png").labels, labels)
    with Image.open(tmp_path / "cutout.png") as cutout:
        opaque = np.dstack([image, np.full(labels.shape, 255)])
        np.testing.assert_array_equal(cutout, opaque * (labels == 1)[..., None])

    again = Painter(tmp_path / "photo.png", tmp_path / "strokes.png")
    np.testing.assert_equal((again.scribbles, again.box), (painter.scribbles, painter.box))
    assert not again.unsaved
    flags = ["--scribbles", str(tmp_path / "strokes.png"), "-o", str(tmp_path / "again.png")]
    assert main(["segment", str(tmp_path / "photo.png"), *flags]) == 0
    np.testing.assert_array_equal(read_mask(tmp_path / "again.png").labels, labels)


def test_strokes_are_saved_even_if_the_rest_fails(painter, tmp_path):
    painter.strength = -1
    with pytest.raises(ValueError, match="strength"):
        painter.save(mask=tmp_path / "mask.png", strokes=tmp_path / "strokes.png")
    assert [path.name for path in tmp_path.iterdir()] == ["strokes.png"]


def test_one_class_is_enough_and_an_empty_cut_out_is_noted(painter, tmp_path):
    painter.undo()
    assert painter.save(mask=tmp_path / "mask.png", cutout=tmp_path / "cut.png") == []
    assert np.mean(read_mask(tmp_path / "mask.png").labels != disc_photo()[1]) < 0.02
    painter.keep = [5]
    assert "is empty" in painter.save(cutout=tmp_path / "cut.png")[0]


def test_the_mode_can_be_changed(painter):
    usual = painter.preview()
    painter.scope = "everywhere"
    expected = gridcrf.segment(disc_photo()[0], painter.scribbles, scope="everywhere")
    np.testing.assert_array_equal(painter.preview().probabilities, expected.probabilities)
    assert not np.array_equal(usual.probabilities, expected.probabilities)
    painter.assist = "sam2"
    with pytest.raises(ValueError, match="assist"):
        painter.preview()


def test_settings_take_effect_and_a_preview_can_be_cancelled(painter):
    usual = painter.preview()
    assert painter.preview() is usual
    painter.strength = 3
    with pytest.raises(ZeroDivisionError):
        painter.preview(progress=lambda done, total: 1 / 0)
    assert painter.preview().energy != usual.energy
    painter.segment().labels[:] = 0  # The caller's own copy.
    np.testing.assert_array_equal(painter.preview().labels, painter.segment().labels)


@pytest.fixture
def cup():
    """A real photo with corrections, whose order matters."""
    painter = Painter(np.asarray(Image.open(sample_path("coffee.png")))[::3, ::3], strength=2)
    painter.paint([(22, 78), (41, 94), (25, 116)], 1, radius=2)
    painter.paint([(11, 11), (70, 14), (122, 33)], 2, radius=2)
    painter.paint([(41, 47), (78, 35), (116, 70), (114, 125)], 1, radius=2)
    painter.paint([(11, 155), (70, 186), (122, 166)], 2, radius=2)
    painter.paint([(80, 83), (86, 122)], 3, radius=2)
    painter.erase([(70, 14)], radius=5)
    return painter


def test_undo_gives_back_exactly_the_mask_before(cup):
    before = cup.segment()
    cup.paint([(33, 4), (30, 22)], 1, radius=2)  # It crosses a stroke of class 2.
    assert (cup.segment().labels != before.labels).any()
    cup.undo()
    np.testing.assert_array_equal(cup.segment().probabilities, before.probabilities)


@pytest.mark.parametrize("name", ["strokes.png", "strokes.tif"])
def test_saved_strokes_are_a_label_image_that_gives_the_same_mask(cup, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(cup.pixels).save("photo.png")
    cup.keep, cup.solver = [1, 3], "mean-field"
    assert cup.save(strokes=name) == []
    seen = cup.segment().labels
    assert (Painter("photo.png", cup.scribbles).segment().labels != seen).any()
    with Image.open(name) as plain:
        np.testing.assert_array_equal(plain, cup.scribbles)

    again = Painter("photo.png", name)
    assert (again.strength, again.solver, again.keep) == (2, "mean-field", {1, 3})
    np.testing.assert_array_equal(again.segment().labels, seen)
    assert main(["segment", "photo.png", "--scribbles", name, "--cutout=c.png", "--hard"]) == 0
    np.testing.assert_array_equal(np.asarray(Image.open("c.png"))[..., 3] > 0, seen != 2)
    np.testing.assert_array_equal(read_mask(Path("photo_mask.png")).labels, seen)

    weaker = Painter("photo.png", name, strength=0).segment().labels
    assert main(["segment", "photo.png", "--scribbles", name, "--strength=0", "-o", "0.png"]) == 0
    np.testing.assert_array_equal(read_mask(Path("0.png")).labels, weaker)
    assert (weaker != seen).any()


def test_strokes_from_before_the_order_was_saved_keep_their_box():
    painter = Painter(disc_photo()[0], Path(__file__).parent / "fixtures/strokes/exif_box.png")
    assert painter.box == (8, 15, 52, 65) and not painter.order.any()
    assert np.bincount(painter.scribbles.ravel()).tolist() == [4694, 63, 43]


def rewritten(path, change):
    """As an editor would that keeps text chunks. `change` gets the image and the metadata."""
    with Image.open(path) as image:
        image.load()
    contents, text = json.loads(image.text["gridcrf"]), PngInfo()
    change(image, contents)
    text.add_text("gridcrf", json.dumps(contents))
    image.save(path, pnginfo=text)
    return path


def test_strokes_that_another_program_added_come_first(painter, tmp_path):
    painter.save(strokes=tmp_path / "s.png")
    painter.load(rewritten(tmp_path / "s.png", lambda image, _: image.putpixel((70, 50), 3)))
    assert painter.scribbles[50, 70] == 3
    assert painter.order[[50, 30, 4], [70, 40, 40]].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "damage",
    [{"gridcrf": 2}, {"order": [1, 10**9]}, {"order": [-1]}, {"settings": {"a": 1}}, {"box": [1]}],
)
def test_damaged_metadata_is_named(painter, tmp_path, damage):
    painter.save(strokes=tmp_path / "s.png")
    with pytest.raises(ValueError, match=r"s\.png: cannot read the order"):
        painter.load(rewritten(tmp_path / "s.png", lambda _, contents: contents.update(damage)))


def test_a_file_of_strokes_names_no_network_of_the_user(painter, tmp_path):
    painter.assist = "private/folder"
    (note,) = painter.save(strokes=tmp_path / "s.png")
    assert "assist" in note and b"private" not in (tmp_path / "s.png").read_bytes()


def test_a_saved_model_keeps_the_strength(tmp_path):
    rng = np.random.default_rng(0)
    truth = disc_photo()[1]
    image = rng.normal(100 + 30 * truth, 25).clip(0, 255).astype(np.uint8)
    strokes = np.where(np.arange(60)[:, None] % 15 == 0, 2 - truth, 0)
    painter = Painter(image, strokes, strength=0, scope="everywhere")
    painter.save(model=tmp_path / "model.npz")
    later = gridcrf.load(tmp_path / "model.npz").predict(image)
    assert np.mean((later != painter.segment().labels)[strokes == 0]) < 0.005


def test_rgba_arrays_and_palette_images_keep_their_colours(tmp_path):
    photo = disc_photo()[0]
    rgba = np.dstack([photo, np.full((60, 80), 255, np.uint8)])
    np.testing.assert_array_equal(Painter(rgba).picture(), photo)
    indexed = Image.fromarray(photo).quantize(16)
    indexed.save(tmp_path / "indexed.png")
    for image in indexed, tmp_path / "indexed.png":
        np.testing.assert_array_equal(Painter(image).picture(), indexed.convert("RGB"))
    rgba[..., 3] = photo[..., 0]  # A fourth measurement.
    assert Painter(rgba).pixels.shape == (60, 80, 4)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_dark_picture_with_saturated_pixels_is_visible(dtype):
    dark = (disc_photo()[0][..., 0] // 10).astype(dtype)
    dark[0, :10] = np.iinfo(dtype).max
    shown = Painter(dark).picture().astype(int)
    assert shown[30, 40, 0] - shown[50, 10, 0] > 150


def test_errors_speak_of_what_the_user_did(painter):
    painter.clear()
    with pytest.raises(ValueError, match=r"^nothing is painted yet"):
        painter.segment()


def test_a_large_image_has_a_small_preview_in_which_thin_strokes_show():
    image = disc_photo()[0].repeat(20, axis=0).repeat(20, axis=1)
    painter = Painter(image)
    painter.paint([(601, 700), (601, 900)], 1, radius=0)
    painter.paint([(50, 50), (50, 1500)], 2, radius=0)
    picture = painter.picture("photo")
    assert picture.shape[:2] == painter.preview().labels.shape < painter.shape
    assert (picture == (230, 159, 0)).all(axis=2).sum() >= 75
    assert painter.segment().labels.shape == painter.shape


@pytest.mark.parametrize("shape", [(1, 2), (9, 1), (6, 7, 2), (6, 7, 5)])
@pytest.mark.parametrize("dtype", [bool, np.uint16, np.float64])
def test_any_image_can_be_pictured(shape, dtype):
    painter = Painter((1000 * np.random.default_rng(0).random(shape)).astype(dtype)[::-1])
    assert Image.open(io.BytesIO(painter._repr_png_())).size == shape[1::-1]
    painter.paint((0, 0), 1, radius=0)
    painter.paint((shape[0] - 1, shape[1] - 1), 2, radius=0)
    for view in "overlay", "uncertainty", "cutout", "photo":
        assert painter.picture(view).shape == (*shape[:2], 3)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda p: p.paint([], 1), "points"),
        (lambda p: p.paint((1, np.nan), 1), "points"),
        (lambda p: p.paint((1, 1), 0), "label must be at least 1"),
        (lambda p: p.paint((1, 1), 70_000), "label must be at most"),
        (lambda p: p.erase((1, 1), radius=-1), "radius"),
        (lambda p: setattr(p, "box", (5, 5, 1, 1)), "top < bottom"),
        (lambda p: p.load(np.ones((3, 3), int)), r"\(60, 80\)"),
        (lambda p: p.load(np.full((60, 80), 0.5)), "whole numbers"),
        (lambda p: p.load(np.full((60, 80), -1)), "whole numbers"),
        (lambda p: p.load(np.full((60, 80), np.nan)), "whole numbers"),
        (lambda p: Painter(np.zeros(5)), "image must have shape"),
        (lambda p: Painter(np.ma.masked_equal(np.eye(3), 1)), "masked"),
        (lambda p: p.picture("mask"), "view must be"),
        (lambda p: p.save(), "needs a file"),
        (lambda p: p.save(mask="a.png", strokes="a.png"), "another for each"),
        (lambda p: p.save(cutout="a.jpg"), "cutout must be"),
    ],
)
def test_bad_arguments_change_nothing(painter, misuse, message):
    before = painter.scribbles
    with pytest.raises(ValueError, match=message):
        misuse(painter)
    assert painter.scribbles is before and painter.box is None


def test_the_sample_strokes_cut_out_the_cup(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["segment", "--scribbles", str(sample_path("coffee_strokes.png"))]
    assert main(command) == 0
    labels = read_mask(tmp_path / "coffee_mask.png").labels
    assert labels[120, 290] == labels[200, 140] == 1
    assert labels[200, 570] == labels[390, 10] == 2
    assert main(command) == 1  # It would replace the mask.


def test_a_box_gives_0_and_1_and_the_cut_out_keeps_what_is_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, disc = disc_photo()
    Image.fromarray(image).save("photo.png")
    command = ["segment", "photo.png", "--box", "8,15,52,65", "--overwrite", "--cutout", "cut.png"]
    for flags, kept in ([], disc), (["--keep", "0"], ~disc):
        assert main(command + flags) == 0
        assert np.mean(read_mask(tmp_path / "photo_mask.png").labels != disc) < 0.01
        with Image.open("cut.png") as cutout:
            assert np.mean((np.asarray(cutout)[..., 3] > 127) != kept) < 0.01


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["--box", "1,2,3"], 2, "top,left,bottom,right"),
        (["--box", "a,b,c,d"], 2, "whole numbers"),
        (["--box", "9,9,1,1"], 2, "top < bottom"),
        (["--box", "1,1,9,9", "--scribbles", "one.png"], 2, "not both"),
        (["--box", "1,1,9,9", "-o", "mask.jpg"], 2, "must end in"),
        (["--box", "1,1,9,9", "--keep", "1"], 2, "--cutout"),
        (["--box", "1,1,9,9", "--keep", "5", "--cutout", "c.png"], 1, "classes 0, 1"),
        (["--box", "100,100,200,200"], 1, "must overlap"),
        (["--scribbles", "one.png", "--window", "--unknown", "1"], 2, "no window"),
        (["--scribbles", "small.png"], 1, "4x3 pixels, but the image is 80x60"),
    ],
)
def test_failures_are_explained(tmp_path, monkeypatch, capsys, flags, code, cause):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(disc_photo()[0]).save("photo.png")
    Image.fromarray(np.eye(60, 80, dtype=np.uint8)).save("one.png")
    Image.new("L", (4, 3)).save("small.png")
    assert main(["segment", "photo.png", *flags]) == code
    assert cause in capsys.readouterr().err
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a display")
def test_with_no_display_the_command_points_to_scribbles(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "gridcrf_apps", "segment"],
        cwd=tmp_path,
        env=os.environ | {"DISPLAY": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "cannot open the window" in done.stderr and "--scribbles" in done.stderr
    assert len(done.stderr.splitlines()) == 1
