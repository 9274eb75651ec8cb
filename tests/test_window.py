"""The window in Tk, on a virtual screen, under mouse and key events."""

import contextlib
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("tkinter")

import tkinter as tk

from disc import disc_photo
from gridcrf.io import read_strokes
from gridcrf_apps._gui.window import launch
from gridcrf_apps._gui.window.window import Window
from gridcrf_apps.cli import main
from screens import virtual_screen

ORANGE = 230, 159, 0
WINDOWS = []  # Kept alive, since Tk aborts if another thread collects it as garbage.


@pytest.fixture(scope="module", autouse=True)
def screen():
    with virtual_screen():
        yield


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(disc_photo()[0]).save("disc.png")
    return Path("disc.png")


def descendants(widget):
    for child in widget.winfo_children():
        yield from (child, *descendants(child))


class User:
    """Works in the image's (row, column), and sees only the canvas."""

    def __init__(self, window):
        self.window, self.root, self.canvas = window, window.root, window.canvas
        WINDOWS.append(window)
        self.root.update()
        self.root.focus_force()
        self.wait()

    @property
    def document(self):
        return self.window.workspace.current.document

    def wait(self):
        for _ in range(3):
            self.window.workspace.editor.worker.wait()
            self.root.update()
            self.window.tick()
        assert self.window.failure is None

    def on_screen(self, place):
        y, x = self.canvas.viewport.to_screen(np.add(place, 0.5))
        return {"x": int(x), "y": int(y)}

    def drag(self, *places, button=1, release=True):
        points = list(map(self.on_screen, places))
        self.canvas.event_generate(f"<ButtonPress-{button}>", **points[0])
        for point in points[1:]:
            self.canvas.event_generate("<Motion>", **point)
        if release:
            self.canvas.event_generate(f"<ButtonRelease-{button}>", **points[-1])
        self.wait()

    def type(self, *keys):
        for key in keys:
            self.root.event_generate(f"<{'Key-' * ('-' not in key)}{key}>")
        self.wait()

    def push(self, name):
        buttons = (one for one in descendants(self.root) if "button" in one.winfo_class().lower())
        next(button for button in buttons if str(button["text"]) == name).invoke()
        self.wait()

    def sees(self, *place):
        point, image = self.on_screen(place), self.canvas.itemcget("frame", "image")
        return tuple(map(int, self.root.tk.call(image, "get", point["x"], point["y"])))

    def paint_both(self):
        self.drag((30, 35), (30, 45))
        self.type("2")
        self.drag((4, 4), (4, 75))


@pytest.fixture
def start(photo):
    root = tk.Tk()
    yield lambda scribbles=None, **options: User(
        Window(root, launch.open_photo(photo, scribbles), **options)
    )
    root.destroy()


def test_the_overlay_follows_strokes_undo_and_redo(start):
    user = start()
    plain = user.sees(50, 10)
    assert user.window.status().text == "Paint a stroke on the object."
    user.paint_both()
    tinted = user.sees(50, 10)
    assert tinted[2] > plain[2] + 20 and user.sees(30, 40) == ORANGE
    user.type("Control-z")
    assert user.sees(50, 10) not in (plain, tinted) and "another class" in user.window.status().text
    user.push("Redo")
    assert user.sees(50, 10) == tinted
    user.push("Clear")
    assert user.sees(50, 10) == plain


def test_the_brush_lands_under_the_pointer_at_any_zoom(start):
    user = start()
    fitted, held = user.canvas.viewport, user.on_screen((30, 40))
    user.drag((30, 40), button=4)
    user.canvas.event_generate("<MouseWheel>", delta=120, **held)
    user.type("plus")
    assert user.canvas.viewport.zoom > 2 * fitted.zoom
    target = user.on_screen((30, 45))
    user.drag((30, 40), (30, 45), button=3)
    assert user.on_screen((30, 40)) == pytest.approx(target, abs=2)
    user.drag((28, 33))
    assert np.argwhere(user.document.scribbles).tolist() == [[28, 33]]
    assert user.sees(28, 33) == ORANGE
    user.type("f")
    assert user.canvas.viewport == fitted


def test_the_ring_shows_the_brush_and_escape_abandons_a_stroke(start):
    user = start()
    user.type("bracketright")
    user.drag((50, 5), (55, 30), release=False)
    left, _, right, _ = user.canvas.coords("ring")
    assert right - left == user.canvas.brush_size == 14 and user.canvas.find_withtag("gesture")
    user.type("Escape")
    user.canvas.event_generate("<ButtonRelease-1>")
    assert not user.document.classes and not user.canvas.find_withtag("gesture")


def test_eraser_box_and_nine_classes(start):
    user = start()
    for key in "123456789":
        user.type(key)
        user.drag((6 * int(key), 10))
    user.type("E")
    user.drag((50, 10), (59, 10))
    assert user.document.classes == tuple(range(1, 9))
    user.type("c", "x")
    user.drag((70, 65), (8, 15))
    assert user.document.box == (8, 15, 60, 66)
    user.drag((5, 5))
    assert user.document.box is None


def test_solver_smoothness_mode_and_views_switch_live(start):
    user = start()
    user.paint_both()
    assert "energy" not in user.window.measures()
    user.document.solver = "gibbs"
    user.type("n")
    before = user.window.measures().partition("energy")[2]
    assert "solver icm" in user.window.measures()
    slider = [one for one in descendants(user.root) if one.winfo_class() == "TScale"][1]
    slider.set(slider["to"])
    user.type("less")
    assert (user.document.solver, user.document.strength) == ("icm", 7)
    assert user.window.measures().partition("energy")[2] != before
    seen = set()
    for key in "uutp":
        user.type(key)
        seen.add(user.sees(50, 10))
    assert len(seen) == 4
    user.type("m")
    assert user.document.scope == "everywhere"
    user.push("Object")
    assert user.document.scope == "object"


def test_strokes_with_other_class_numbers_take_the_first_keys(start):
    strokes = np.zeros((60, 80), np.uint16)
    strokes[30, 40], strokes[4, 4] = 7, 1000
    np.save("strokes.npy", strokes)
    user = start(Path("strokes.npy"))
    user.push("1000")
    user.drag((50, 10))
    assert user.document.scribbles[50, 10] == 1000 and user.document.classes == (7, 1000)


def test_contrast_and_opacity_change_only_what_is_shown(start, photo):
    dark = disc_photo()[0] // 8
    Image.fromarray(dark).save(photo)
    user = start()
    assert max(user.sees(50, 10)) > 3 * dark[50, 10].max()
    user.type("braceleft")
    user.paint_both()
    user.type(*["parenleft"] * 4)
    assert user.sees(50, 10) == tuple(dark[50, 10])
    user.type(*["parenright"] * 10, "braceright", "s")
    assert user.sees(50, 10) == (0, 0x72, 0xB2)
    np.testing.assert_array_equal(
        np.asarray(Image.open("disc_cutout.png"))[30, 40, :3], dark[30, 40]
    )


@pytest.mark.parametrize("soft", [False, True])
def test_the_cut_out_is_shown_as_it_is_saved(start, photo, soft):
    alpha = np.clip((22 - np.hypot(*np.ogrid[-30:30, -40:40])) / 8, 0, 1)[..., None]
    Image.fromarray((alpha * [200, 0, 0] + (1 - alpha) * [0, 0, 200]).astype("u1")).save(photo)
    user = start(soft=soft)
    user.paint_both()
    user.type("t", "s")
    with Image.open("disc_cutout.png") as saved:
        row = np.asarray(saved)[35].astype(float)
    opacity = row[:, 3] / 255
    assert ((opacity > 0.1) & (opacity < 0.9)).any() == soft
    # The chequerboard's greys are 200 and 235.
    expected = row[:, :3] * opacity[:, None] + 217 * (1 - opacity[:, None])
    assert np.abs([user.sees(35, column) for column in range(80)] - expected).max() < 30


@pytest.mark.parametrize("ending", ["destroyed", "signal", "signal in a dialog", "failure"])
def test_however_the_window_ends_a_stroke_in_progress_is_kept(photo, monkeypatch, ending):
    run = Window.run

    def paint_and_end(window):
        User(window).drag((30, 35), (30, 45), release=ending == "signal in a dialog")
        if ending == "signal in a dialog":
            window.root.after(10, window.commands.files[0].run)
        ends = {"destroyed": window.root.destroy, "failure": lambda: 1 / 0}
        window.root.after(300, ends.get(ending, lambda: signal.raise_signal(signal.SIGTERM)))
        run(window)

    monkeypatch.setattr(Window, "run", paint_and_end)
    raised = {"destroyed": None, "failure": ZeroDivisionError}.get(ending, KeyboardInterrupt)
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(raised) if raised else contextlib.nullcontext():
        launch.open_window(photo)
    assert read_strokes(Path("disc_strokes_unsaved.png")).labels[30, 40] == 1
    assert signal.getsignal(signal.SIGTERM) == handler


def test_flags_replace_only_their_own_saved_settings(monkeypatch):
    def save(window):
        user = User(window)
        user.paint_both()
        user.type("s", "q")
        seen.append((user.document.strength, user.document.seed))
        window.root.destroy()

    seen = []
    monkeypatch.setattr(Window, "run", save)
    for flags in ["--strength", "3"], ["--seed", "5"], ["--strength", "1"]:
        assert main(["segment", "disc.png", "--overwrite", *flags]) == 0
    assert seen == [(3, 0), (3, 5), (1, 5)]
