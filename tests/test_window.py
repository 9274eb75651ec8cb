"""The window, driven by mouse and key events on a canvas that needs no display."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import tifffile
from matplotlib.backend_bases import KeyEvent, MouseEvent
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import gridcrf
from disc import disc_photo
from gridcrf import Scene
from gridcrf.io import read_mask, read_picture, read_strokes
from gridcrf_apps import Painter
from gridcrf_apps._gui.window import launch, panel
from gridcrf_apps._gui.window.album import Album, Page
from gridcrf_apps._gui.window.controls import Button, Slider
from gridcrf_apps._gui.window.files import Files
from gridcrf_apps._gui.window.window import Window
from gridcrf_apps.cli import main

ORANGE = [230, 159, 0]


def disc_page(folder, scribbles=None):
    files = Files(*(folder / f"{n}.png" for n in Files._fields[:3]), folder / "model.npz")
    photo = folder / "disc.png"
    return Page(photo, Painter(disc_photo()[0], scribbles), files, Album((photo,), folder))


class User:
    """Works in the image's (row, column), and sees only the canvas."""

    def __init__(self, page, dpi=100, overwrite=False, soft=True):
        self.canvas = FigureCanvasAgg(Figure((7, 6.7), dpi))
        self.window = window = Window(self.canvas.figure, page, overwrite, soft)
        self.editor, self.stage, self.filing = window.editor, window.stage, window.filing
        self.files, self.measures = page.files, window.panel.measures
        window.tick()

    @property
    def painter(self):
        return self.editor.painter

    def status(self):
        return self.window.panel.status()[0]

    def on_screen(self, row, column):
        viewport, (left, top) = self.stage.layout()
        down, across = viewport.to_frame(row + 0.5, column + 0.5)
        return left + across, top - down

    def mouse(self, name, point, **details):
        self.canvas.callbacks.process(name, MouseEvent(name, self.canvas, *point, **details))
        self.window.tick()

    def drag(self, *places, button=1, release=True):
        points = [self.on_screen(*place) for place in places]
        self.mouse("button_press_event", points[0], button=button)
        for point in points[1:]:
            self.mouse("motion_notify_event", point)
        if release:
            self.mouse("button_release_event", points[-1], button=button)

    def click(self, point):
        self.mouse("button_press_event", point, button=1)
        self.mouse("button_release_event", point, button=1)

    def push(self, name):
        buttons = (one for one in self.window.panel.controls if isinstance(one, Button))
        self.click(next(b for b in buttons if b.action.name == name).bounds.get_points().mean(0))

    def type(self, *keys):
        for key in keys:
            self.canvas.callbacks.process(
                "key_press_event", KeyEvent("key_press_event", self.canvas, key)
            )
        self.window.tick()

    def wait(self):
        while self.editor.worker.busy:
            time.sleep(0.002)
            self.window.tick()

    def screen(self):
        return np.array(self.canvas.buffer_rgba())[..., :3]

    def sees(self, row, column):
        x, y = self.on_screen(row, column)
        return self.screen()[-1 - int(y), int(x)].tolist()

    def paint_both(self):
        self.drag((30, 35), (30, 45))
        self.type("2")
        self.drag((4, 4), (4, 75))
        self.wait()


@pytest.fixture
def user(tmp_path):
    user = User(disc_page(tmp_path))
    yield user
    user.editor.worker.finish()


def test_the_overlay_follows_strokes_undo_and_redo(user):
    plain = user.sees(50, 10)
    assert "Paint a stroke on the object" in user.status()
    user.paint_both()
    tinted = user.sees(50, 10)
    assert tinted[2] > plain[2] + 20 and user.sees(30, 40) == ORANGE
    user.type("ctrl+z")
    user.wait()
    assert user.sees(50, 10) not in (plain, tinted) and "press 2" in user.status()
    user.push("Redo")
    user.wait()
    assert user.sees(50, 10) == tinted


@pytest.mark.parametrize("dpi", [100, 200])
def test_the_brush_lands_under_the_pointer_at_any_zoom(tmp_path, dpi):
    user = User(disc_page(tmp_path), dpi=dpi)
    fitted, held = user.stage.zoom, user.on_screen(30, 40)
    user.mouse("scroll_event", held, step=4)
    assert user.stage.zoom > 2 * fitted
    np.testing.assert_allclose(user.on_screen(30, 40), held, atol=2)
    target = user.on_screen(30, 45)
    user.drag((30, 40), (30, 45), button=3)
    np.testing.assert_allclose(user.on_screen(30, 40), target, atol=2)
    user.drag((28, 33))
    assert np.argwhere(user.painter.scribbles).tolist() == [[28, 33]]
    assert user.sees(28, 33) == ORANGE
    user.type("f")
    assert user.stage.zoom == fitted


def test_partial_redraws_add_up_to_a_full_one(user):
    user.paint_both()
    user.type("]", "]", "3")
    user.drag((50, 5), (55, 30), (40, 70), (70, 90), release=False)
    user.type("escape", "e")
    user.drag((4, 20), (20, 30), (30, 38), release=False)
    partial = user.screen()
    user.stage.marks_changed()
    user.canvas.draw()
    np.testing.assert_array_equal(partial, user.screen())


def test_the_brush_goes_on_while_the_solver_is_stuck(user, monkeypatch):
    user.wait()
    free, solved, preview = threading.Event(), [], Scene.preview

    def stuck(*arguments, **keywords):
        free.wait(60)
        solved.append(arguments[1])
        return preview(*arguments, **keywords)

    monkeypatch.setattr(Scene, "preview", stuck)
    for row in range(5, 55, 10):
        user.drag((row, 5), (row, 15))
        assert user.sees(row, 10) == ORANGE
    assert not solved
    free.set()
    user.wait()
    assert len(solved) <= 2 and solved[-1] is user.painter.scribbles


def test_eraser_box_and_nine_classes(user):
    for key in "123456789":
        user.type(key)
        user.drag((6 * int(key), 10))
    user.type("E")
    user.drag((50, 10), (59, 10))
    assert user.painter.classes == tuple(range(1, 9))
    user.type("c", "x")
    user.drag((70, 65), (8, 15))
    assert user.painter.box == (8, 15, 60, 66)
    user.wait()
    assert np.mean((user.painter.preview().labels == 1) != disc_photo()[1]) < 0.01
    user.drag((5, 5))
    assert user.painter.box is None


def test_solver_smoothness_and_views_switch_live(user):
    user.paint_both()
    assert "energy" not in user.measures()
    user.painter.solver = "gibbs"
    user.type("n")
    user.wait()
    before = user.measures().partition("energy")[2]
    assert "solver icm" in user.measures() and " ms" in user.measures()
    slider = [one for one in user.window.panel.controls if isinstance(one, Slider)][1]
    user.click(slider.bounds.max - 5)
    user.type("<")
    user.wait()
    assert (user.painter.solver, user.painter.strength) == ("icm", 7)
    assert user.measures().partition("energy")[2] != before
    seen = []
    for key in "uutp":
        user.type(key)
        seen.append(tuple(user.sees(50, 10)))
    assert len(set(seen)) == 4


def test_saving_and_reopening(user, tmp_path):
    user.paint_both()
    user.type("k", "s")
    user.wait()
    np.testing.assert_array_equal(read_mask(user.files.mask).labels, user.painter.segment().labels)
    assert user.files.cutout.exists() and user.painter.keep == {1, 2}
    user.drag((50, 10))
    user.type("s", "q")  # Its own files are replaced without a question, and closing waits.
    user.wait()
    assert user.filing.closing
    user.filing.finish()
    assert len(list(tmp_path.iterdir())) == 3

    again = User(disc_page(tmp_path))
    np.testing.assert_array_equal(again.painter.scribbles, user.painter.scribbles)
    assert "Reopened" in again.status()


def test_other_files_are_replaced_only_on_request(user, tmp_path):
    user.files.mask.write_text("precious")
    user.paint_both()
    user.type("s", "escape", "s", "k")
    user.wait()
    assert user.files.mask.read_text() == "precious"
    assert {path.stem for path in tmp_path.iterdir()} == {"mask", "mask_2", "cutout_2", "strokes_2"}
    user.filing.page = user.filing.page._replace(files=user.files)
    user.type("s", "r")
    user.wait()
    assert read_mask(user.files.mask).labels.shape == (60, 80)


@pytest.mark.parametrize(
    ("keys", "closing", "written"),
    [
        (["q", "s"], True, ["strokes.png", "mask.png", "cutout.png"]),
        (["q", "d"], True, []),
        (["q", "escape"], False, ["strokes_unsaved_2.png"]),
    ],
)
def test_closing_never_drops_strokes_silently(user, tmp_path, capsys, keys, closing, written):
    (tmp_path / "strokes_unsaved.png").write_text("from last time")
    user.drag((30, 35), (30, 45))
    user.type(*keys)
    user.wait()
    assert user.filing.closing == closing
    user.filing.finish()
    assert {path.name for path in tmp_path.iterdir()} == {"strokes_unsaved.png", *written}
    printed = "".join(capsys.readouterr())
    for name in written[:1]:
        np.testing.assert_array_equal(read_strokes(tmp_path / name).labels, user.painter.scribbles)
        assert name in printed


def test_a_failed_save_is_shown_and_the_strokes_survive(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    user = User(disc_page(tmp_path / "$gone$"))
    user.paint_both()
    user.type("q", "s")
    user.wait()
    assert "cannot write" in user.status() and not user.filing.closing
    user.filing.finish()
    (rescued,) = tmp_path.glob("*/strokes_unsaved.png")
    np.testing.assert_array_equal(read_strokes(rescued).labels, user.painter.scribbles)


def test_strokes_with_other_class_numbers_take_the_first_keys(tmp_path):
    strokes = np.zeros((60, 80), int)
    strokes[30, 40], strokes[4, 4] = 7, 1000
    user = User(disc_page(tmp_path, strokes))
    user.type("2")
    user.drag((50, 10))
    user.wait()
    assert user.painter.scribbles[50, 10] == 1000 and user.painter.classes == (7, 1000)


@pytest.mark.parametrize("ending", ["close button", "signal", "failure"])
def test_however_the_window_ends_a_stroke_in_progress_is_kept(tmp_path, monkeypatch, ending):
    canvas, timers = FigureCanvasAgg(Figure((7, 6.7))), []
    new_timer = canvas.new_timer

    def show(block):
        MouseEvent("button_press_event", canvas, 480, 350, button=1)._process()
        if ending == "signal":
            signal.raise_signal(signal.SIGTERM)
        elif ending == "failure":
            monkeypatch.setattr(Window, "tick", lambda self: 1 / 0)
        timers[0]._on_timer()

    monkeypatch.setattr(canvas, "new_timer", lambda *a: timers.append(new_timer(*a)) or timers[0])
    monkeypatch.setattr(launch, "_new_figure", lambda title: canvas.figure)
    monkeypatch.setattr(launch.pyplot, "show", show)
    raised = {"signal": KeyboardInterrupt, "failure": ZeroDivisionError}.get(ending)
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(raised) if raised else contextlib.nullcontext():
        launch.open_window(disc_page(tmp_path), overwrite=False)
    assert read_strokes(tmp_path / "strokes_unsaved.png").labels.any()
    assert signal.getsignal(signal.SIGTERM) == handler


def test_a_window_too_small_for_the_picture_still_works(user):
    user.paint_both()
    user.canvas.figure.set_size_inches(1, 0.4)
    user.canvas.draw()
    user.type("+", "left", "f")
    assert user.stage.zoom > 0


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
    user = User(launch.folder_page(photos, results, {"strength": 2}))
    for _ in range(3):
        user.drag((30, 35), (30, 45))
        user.push("Next")
        user.type("enter")
        user.wait()
        assert not user.painter.classes and user.painter.strength == 2
    assert user.measures().startswith("face_mask.png (4 of 4)")
    stems, kinds = ("2", "10.bmp", "10.png"), ("mask", "cutout", "strokes")
    written = {path.name for path in (results or photos).iterdir() if path not in before}
    assert written == {f"{stem}_{kind}.png" for stem in stems for kind in kinds}
    assert all(path.read_bytes() == data for path, data in before.items())

    user.type("pagedown", "pageup")
    assert user.painter.classes == (1,) and user.status() == "Reopened 10.png_strokes.png."
    user.filing.finish()
    again = launch.folder_page(photos, results, {})
    assert again.album.photos == user.filing.page.album.photos
    if results:
        with pytest.raises(ValueError, match="only results"):
            launch.folder_page(results, None, {})


def test_turning_the_page_never_drops_strokes_unasked(photos):
    user = User(launch.folder_page(photos, None, {}))
    user.drag((30, 35), (30, 45))
    user.type("pagedown", "pagedown", "escape")
    assert user.filing.page.photo.name == "2.png" and user.painter.unsaved

    free = threading.Event()
    user.type("s")
    user.editor.worker.submit(free.set, print, print)
    assert free.wait(120)
    user.stage.press(user.on_screen(4, 4), "brush")  # Before the window hears of the save.
    user.window.finish_gesture()
    user.type("pagedown")
    user.wait()
    assert user.filing.question.title == "Save before going on?"
    user.type("d")
    user.wait()
    assert user.filing.page.photo.name == "10.bmp" and user.stage._result is None
    assert not read_strokes(photos / "2_strokes.png").labels[4, 4]
    user.type("pageup")
    assert not user.filing.unsaved
    user.type(">", "pagedown")
    assert user.filing.question and "not saved" in user.measures()


def test_what_cannot_be_painted_on_is_skipped_and_named(photos):
    (photos / "1.png").write_text("not a picture")
    np.save(photos / "3.npy", np.zeros((2, 9, 9, 9, 9)))
    tifffile.imwrite(photos / "4.tif", np.zeros((5, 9, 9), np.uint8), photometric="minisblack")
    user = User(launch.folder_page(photos, None, {}))
    user.type(" ")
    assert user.filing.page.photo.name == "10.bmp"
    assert all(word in user.status() for word in ("4.tif", "napari", "--scribbles"))


def test_open_goes_to_another_folder_and_saves_there(photos, tmp_path, monkeypatch):
    other = tmp_path / "2.png"
    other.write_bytes((photos / "2.png").read_bytes())
    user = User(launch.folder_page(photos, tmp_path / "out", {}))
    for chosen, results in (photos / "10.png", tmp_path / "out"), (other, tmp_path):
        monkeypatch.setattr(panel, "choose_photo", lambda *_, chosen=chosen: chosen)
        user.drag((30, 35))
        user.push("Open")
        user.type("d")
        assert (user.filing.page.photo, user.filing.page.files.mask.parent) == (chosen, results)


def test_a_deep_picture_with_a_pixel_size_is_visible_and_its_results_keep_the_size(tmp_path):
    grey = disc_photo()[0][..., 0].astype(np.uint16) + 20_000
    scale = {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "um"}}
    tifffile.imwrite(tmp_path / "cell.tif", grey, **scale)
    user = User(launch.folder_page(tmp_path, None, {}))
    assert abs(user.sees(30, 40)[0] - user.sees(50, 10)[0]) > 100
    user.type("{")
    assert abs(user.sees(30, 40)[0] - user.sees(50, 10)[0]) < 5
    user.paint_both()
    user.type("s")
    user.wait()
    for kind in "mask", "cutout":
        assert read_picture(tmp_path / f"cell_{kind}.tif").spacing.along("YX") == (0.25, 0.25)


def test_contrast_and_opacity_change_only_what_is_shown(tmp_path):
    dark = disc_photo()[0] // 8
    user = User(disc_page(tmp_path)._replace(painter=Painter(dark)))
    stretched = user.sees(50, 10)
    user.type("{")
    assert user.sees(50, 10) == dark[50, 10].tolist() and max(stretched) > 3 * dark[50, 10].max()
    user.paint_both()
    user.type(*"((((")
    assert user.sees(50, 10) == dark[50, 10].tolist()
    user.type(*")" * 10, "}", "s")
    user.wait()
    assert user.sees(50, 10) == user.stage.colours[2, :3].tolist()
    np.testing.assert_array_equal(read_picture(user.files.cutout).pixels[30, 40], dark[30, 40])


@pytest.mark.parametrize("hard", [False, True])
def test_the_cut_out_is_shown_as_it_is_saved(tmp_path, monkeypatch, hard):
    monkeypatch.chdir(tmp_path)
    alpha = np.clip((22 - np.hypot(*np.ogrid[-30:30, -40:40])) / 8, 0, 1)[..., None]
    Image.fromarray((alpha * [200, 0, 0] + (1 - alpha) * [0, 0, 200]).astype("u1")).save("a.png")
    users = []
    monkeypatch.setattr(launch, "open_window", lambda p, o, soft: users.append(User(p, soft=soft)))
    assert main(["segment", "a.png", *["--hard"] * hard]) == 0
    (user,) = users
    user.paint_both()
    user.type("t", "s")
    user.wait()
    with Image.open("a_cutout.png") as saved:
        row = np.asarray(saved)[35].astype(float)
    opacity = row[:, 3] / 255
    assert ((opacity > 0.1) & (opacity < 0.9)).any() != hard
    # The chequerboard's greys are 200 and 235.
    expected = row[:, :3] * opacity[:, None] + 217 * (1 - opacity[:, None])
    assert np.abs([user.sees(35, column) for column in range(80)] - expected).max() < 30


def test_everywhere_finds_the_twin_and_saves_its_model(tmp_path):
    image, disc = (np.concatenate([each, each], axis=1) for each in disc_photo())
    user = User(disc_page(tmp_path)._replace(painter=Painter(image, box=(5, 5, 55, 70))))
    user.paint_both()
    user.push("Everywhere")
    user.wait()
    assert "no box" in user.status()
    user.type("x")
    user.drag((5, 5))
    user.type("s")
    user.wait()
    for labels in read_mask(user.files.mask).labels, gridcrf.load(user.files.model).predict(image):
        assert np.mean((labels == 1) != disc) < 0.03


def test_a_network_is_announced_and_its_failure_leads_back_to_the_object_mode(user, monkeypatch):
    user.paint_both()
    tinted, free = user.sees(50, 10), threading.Event()

    def offline(image, assist, scope):
        free.wait(60)
        raise OSError(f"cannot load the network {assist}")

    monkeypatch.setattr("gridcrf_apps._gui.painter.painter.Scene", offline)
    monkeypatch.setattr("gridcrf_apps._gui.window.editor._PATIENCE_SECONDS", 0)
    user.push("Assisted")
    assert "sam2" in user.status() and "downloads" in user.status()
    free.set()
    user.wait()
    assert user.status() == "cannot load the network sam2"
    assert user.editor.mode == "object" and user.sees(50, 10) == tinted


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["-o", "mask.png"], "-o is a folder"), (["--box", "1,1,9,9"], "for one image")],
)
def test_a_folder_refuses_what_is_for_one_image(photos, monkeypatch, capsys, flags, cause):
    monkeypatch.chdir(photos)
    assert main(["segment", ".", *flags]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("has_cache", [True, False])
def test_a_child_compiles_the_kernels_unless_there_is_no_cache(tmp_path, has_cache):
    decorator = "kernel" if has_cache else "numba.njit"
    (tmp_path / "twice.py").write_text(
        f"import numba\nfrom gridcrf._engine.jit import kernel\n@{decorator}\n"
        "def twice(x):\n    return 2 * x\n"
    )
    script = (
        "from numba.core import event; from twice import twice\n"
        "from gridcrf_apps._gui.window.worker import Worker\n"
        "worker = Worker()\n"
        "with event.install_recorder('numba:run_pass') as passes:\n"
        "    worker.submit(lambda: (twice(2), twice(0.25)), print, print)\n"
        "    while worker.busy: worker._jobs[0][0].exception(); worker.deliver()\n"
        "worker.finish(); print(bool(passes.buffer))"
    )
    paths = os.pathsep.join([str(tmp_path), *sys.path])
    settings = os.environ | {"PYTHONPATH": paths, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True)
    assert done.stdout.decode().splitlines() == ["(4, 0.5)", str(not has_cache)], done.stderr
