"""How the window saves, goes from photo to photo and closes. None of this needs a display."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import gridcrf
from disc import disc_photo
from gridcrf import io
from gridcrf_apps._gui.window.launch import open_folder, open_photo
from gridcrf_apps._gui.window.workspace import Workspace
from gridcrf_apps.cli import main

YES, NO, CANCEL = True, False, None


class User(Workspace):
    """Gives the `answers` in turn. A question beyond them is an error."""

    def __init__(self, current, *answers):
        self.answers = list(answers)
        super().__init__(current, lambda *_question: self.answers.pop(0))

    @property
    def document(self):
        return self.current.document

    def paint(self):
        self.document.paint([(30, 35), (30, 45)], 1, radius=2)
        self.document.paint([(4, 4), (4, 75)], 2, radius=2)

    def wait(self):
        self.editor.worker.wait()
        self.poll()

    def status(self):
        return self.editor.status("overlay").text


@pytest.fixture
def photo(tmp_path, monkeypatch):
    """The results go in an empty current folder."""
    Image.fromarray(disc_photo()[0]).save(tmp_path / "disc.png")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    return tmp_path / "disc.png"


def written(photo):
    return {path.name for path in (photo.parent / "here").iterdir()}


def test_saving_and_reopening_give_the_same_mask(photo):
    user = User(open_photo(photo))
    user.paint()
    user.document.strength, user.document.keep = 3, [2]
    user.save()
    user.wait()
    user.document.paint((50, 10), 3)
    user.save()  # Its own files are replaced without a question, and closing waits.
    user.quit()
    assert not user.closing
    user.wait()
    assert user.closing
    user.finish()
    assert written(photo) == {"disc_mask.png", "disc_cutout.png", "disc_strokes.png"}

    again = User(open_photo(photo))
    assert again.status() == "Reopened disc_strokes.png." and not again.unsaved
    assert (again.document.strength, again.document.keep) == (3, {2})
    saved = io.read_mask(user.current.files.mask).labels
    np.testing.assert_array_equal(again.document.segment().labels, saved)


def test_other_files_are_replaced_only_on_request(photo):
    user = User(open_photo(photo), CANCEL, NO, YES)
    files = user.current.files
    files.mask.write_text("precious")
    user.paint()
    for _ in range(2):
        user.save()
        user.wait()
    assert files.mask.read_text() == "precious"
    assert written(photo) == {"disc_mask.png", *(f"disc_{k}_2.png" for k in files._fields[:3])}
    user.current = user.current._replace(files=files)
    user.save()
    user.wait()
    assert io.read_mask(files.mask).labels.shape == (60, 80)


@pytest.mark.parametrize(
    ("answer", "closing", "names"),
    [
        (YES, True, ["disc_strokes.png", "disc_mask.png", "disc_cutout.png"]),
        (NO, True, []),
        (CANCEL, False, ["disc_strokes_unsaved_2.png"]),
    ],
)
def test_closing_never_drops_strokes_silently(photo, capsys, answer, closing, names):
    user, here = User(open_photo(photo), answer), photo.parent / "here"
    (here / "disc_strokes_unsaved.png").write_text("from last time")
    user.paint()
    user.quit()
    user.wait()
    assert user.closing == closing
    user.finish()
    assert written(photo) == {"disc_strokes_unsaved.png", *names}
    printed = "".join(capsys.readouterr())
    for name in names[:1]:
        np.testing.assert_array_equal(io.read_strokes(here / name).labels, user.document.scribbles)
        assert name in printed


def test_a_failed_save_is_shown_and_the_strokes_survive(photo, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "gone").mkdir()
    user = User(open_photo(photo, mask=tmp_path / "gone" / "a.png"), YES)
    (tmp_path / "gone").rmdir()
    user.paint()
    user.quit()
    user.wait()
    assert "cannot write" in user.status() and not user.closing
    user.finish()
    (rescued,) = tmp_path.glob("*/a_strokes_unsaved.png")
    np.testing.assert_array_equal(io.read_strokes(rescued).labels, user.document.scribbles)


def test_everywhere_finds_the_twin_and_saves_its_model(photo):
    image, disc = (np.concatenate([each, each], axis=1) for each in disc_photo())
    Image.fromarray(image).save(photo)
    user = User(open_photo(photo))
    user.paint()
    user.document.scope = "everywhere"
    user.save()
    user.wait()
    files = user.current.files
    for labels in io.read_mask(files.mask).labels, gridcrf.load(files.model).predict(image):
        assert np.mean((labels == 1) != disc) < 0.03


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    for name in "2.png", "10.png", "10.bmp", "face_mask.png":
        Image.fromarray(disc_photo()[0]).save(folder / name)
    return folder


@pytest.mark.parametrize("results", [None, "out/new"])
def test_a_folder_is_cut_out_photo_by_photo_and_its_results_are_no_photos(photos, results):
    results = results and photos / results
    before = {path: path.read_bytes() for path in photos.iterdir()}
    user = User(open_folder(photos, results), YES, YES, YES)
    user.document.strength = 2
    for _ in range(3):
        user.paint()
        user.turn(1)
        user.wait()
        assert not user.document.classes and user.document.strength == 2
    assert user.title == "face_mask.png (4 of 4)" and not user.can_turn(1)
    stems, kinds = ("2", "10.bmp", "10.png"), ("mask", "cutout", "strokes")
    new = {path.name for path in (results or photos).iterdir() if path not in before}
    assert new == {f"{stem}_{kind}.png" for stem in stems for kind in kinds}
    assert all(path.read_bytes() == data for path, data in before.items())

    user.document.strength = 5
    user.turn(-1)
    assert user.status() == "Reopened 10.png_strokes.png." and user.document.strength == 2
    user.finish()
    assert open_folder(photos, results).photo_folder.photos == user.current.photo_folder.photos
    if results:
        with pytest.raises(ValueError, match="only results"):
            open_folder(results)


def test_turning_the_page_never_drops_changes_unasked(photos):
    user = User(open_folder(photos), CANCEL, NO, CANCEL)
    user.paint()
    user.turn(1)
    assert user.current.photo.name == "2.png" and user.unsaved
    user.save()
    user.editor.worker.wait()
    user.document.paint((50, 10), 3)  # Before the window hears of the save.
    user.turn(1)
    user.wait()
    assert user.current.photo.name == "10.bmp" and user.answers == [CANCEL]
    user.turn(-1)
    assert user.document.classes == (1, 2) and not user.unsaved
    user.document.strength = 3
    user.turn(1)
    assert user.current.photo.name == "2.png" and not user.answers


def test_what_cannot_be_painted_on_is_skipped_and_named(photos):
    (photos / "1.png").write_text("not a picture")
    np.save(photos / "3.npy", np.zeros((2, 9, 9, 9, 9)))
    tifffile.imwrite(photos / "4.tif", np.zeros((5, 9, 9), np.uint8), photometric="minisblack")
    user = User(open_folder(photos))
    user.turn(1)
    assert user.current.photo.name == "10.bmp"
    assert all(word in user.status() for word in ("4.tif", "napari", "--scribbles"))


def test_open_goes_to_another_folder_and_saves_there(photos, tmp_path):
    other = tmp_path / "2.png"
    other.write_bytes((photos / "2.png").read_bytes())
    user = User(open_folder(photos, tmp_path / "out"))
    for chosen, results in (photos / "10.png", tmp_path / "out"), (other, tmp_path):
        user.open(chosen)
        assert (user.current.photo, user.current.files.mask.parent) == (chosen, results)


@pytest.mark.parametrize("alone", [False, True])
def test_the_results_of_a_picture_with_a_pixel_size_keep_it(tmp_path, monkeypatch, alone):
    monkeypatch.chdir(tmp_path)
    grey = disc_photo()[0][..., 0].astype(np.uint16) + 20_000
    scale = {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um"}}
    tifffile.imwrite(tmp_path / "cell.tif", grey, **scale)
    user = User(open_photo(tmp_path / "cell.tif") if alone else open_folder(tmp_path))
    user.paint()
    user.save()
    user.wait()
    for kind in "mask", "cutout":
        assert "at 0.25x0.25" in io.read(tmp_path / f"cell_{kind}.tif").summary()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["-o", "mask.png"], "-o is a folder"), (["--box", "1,1,9,9"], "for one image")],
)
def test_a_folder_refuses_what_is_for_one_image(photos, monkeypatch, capsys, flags, cause):
    monkeypatch.chdir(photos)
    assert main(["segment", ".", *flags]) == 2
    assert cause in capsys.readouterr().err
