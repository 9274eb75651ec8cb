"""The window, driven by mouse and key events on a canvas that needs no display."""

import contextlib
import signal
import threading
import time

import numpy as np
import pytest
from matplotlib.backend_bases import KeyEvent, MouseEvent
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from disc import disc_photo
from gridcrf._segment import Scene
from gridcrf_apps import Painter
from gridcrf_apps._files import read_mask, read_strokes
from gridcrf_apps._window import launch
from gridcrf_apps._window.controls import Button, Slider
from gridcrf_apps._window.files import Files
from gridcrf_apps._window.window import Window

ORANGE = [230, 159, 0]


class User:
    """Works in the image's (row, column), and sees only the canvas."""

    def __init__(self, folder, scribbles=None, dpi=100, overwrite=False):
        self.canvas = FigureCanvasAgg(Figure((7, 6.7), dpi))
        self.painter = Painter(disc_photo()[0], scribbles)
        self.files = Files(*(folder / f"{name}.png" for name in Files._fields))
        self.window = Window(self.canvas.figure, self.painter, self.files, overwrite)
        self.editor, self.stage = self.window.editor, self.window.stage
        self.window.tick()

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
    user = User(tmp_path)
    yield user
    user.editor.worker.finish()


def test_the_overlay_follows_strokes_undo_and_redo(user):
    plain = user.sees(50, 10)
    assert "Paint on the object" in user.editor.status()[0]
    user.paint_both()
    tinted = user.sees(50, 10)
    assert tinted[2] > plain[2] + 20 and user.sees(30, 40) == ORANGE
    assert "energy" in user.editor.measures() and " ms" in user.editor.measures()
    user.type("ctrl+z")
    user.wait()
    assert user.sees(50, 10) == plain and "press 2" in user.editor.status()[0]
    user.push("Redo")
    user.wait()
    assert user.sees(50, 10) == tinted


@pytest.mark.parametrize("dpi", [100, 200])
def test_the_brush_lands_under_the_pointer_at_any_zoom(tmp_path, dpi):
    user = User(tmp_path, dpi=dpi)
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
    before = user.editor.measures().partition("energy")[2]
    user.push("icm")
    slider = [one for one in user.window.panel.controls if isinstance(one, Slider)][1]
    user.click(slider.bounds.max - 5)
    user.type("<")
    user.wait()
    assert (user.painter.solver, user.painter.strength) == ("icm", 7)
    assert user.editor.measures().partition("energy")[2] != before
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
    assert user.editor.closing
    user.editor.finish()
    assert len(list(tmp_path.iterdir())) == 3

    again = User(tmp_path)
    np.testing.assert_array_equal(again.painter.scribbles, user.painter.scribbles)
    assert "Reopened" in again.editor.status()[0]


def test_other_files_are_replaced_only_on_request(user, tmp_path):
    user.files.mask.write_text("precious")
    user.paint_both()
    user.type("s", "escape", "s", "k")
    user.wait()
    assert user.files.mask.read_text() == "precious"
    assert {path.stem for path in tmp_path.iterdir()} == {"mask", "mask_2", "cutout_2", "strokes_2"}
    user.editor.files = user.files
    user.type("s", "r")
    user.wait()
    assert read_mask(user.files.mask).labels.shape == (60, 80)


@pytest.mark.parametrize(
    ("keys", "closing", "written"),
    [
        (["q", "s"], True, ["strokes.png"]),
        (["q", "d"], True, []),
        (["q", "escape"], False, ["strokes_unsaved_2.png"]),
    ],
)
def test_closing_never_drops_strokes_silently(user, tmp_path, capsys, keys, closing, written):
    (tmp_path / "strokes_unsaved.png").write_text("from last time")
    user.drag((30, 35), (30, 45))
    user.type(*keys)
    user.wait()
    assert user.editor.closing == closing
    user.editor.finish()
    assert {path.name for path in tmp_path.iterdir()} == {"strokes_unsaved.png", *written}
    printed = "".join(capsys.readouterr())
    for name in written:
        np.testing.assert_array_equal(read_strokes(tmp_path / name).labels, user.painter.scribbles)
        assert name in printed


def test_a_failed_save_is_shown_and_the_strokes_survive(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    user = User(tmp_path / "$gone$")
    user.paint_both()
    user.type("q", "s")
    user.wait()
    assert "cannot write" in user.editor.status()[0] and not user.editor.closing
    user.editor.finish()
    (rescued,) = tmp_path.glob("*/strokes_unsaved.png")
    np.testing.assert_array_equal(read_strokes(rescued).labels, user.painter.scribbles)


def test_strokes_with_other_class_numbers_take_the_first_keys(tmp_path):
    strokes = np.zeros((60, 80), int)
    strokes[30, 40], strokes[4, 4] = 7, 1000
    user = User(tmp_path, strokes)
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
    files = Files(*(tmp_path / f"{name}.png" for name in Files._fields))
    raised = {"signal": KeyboardInterrupt, "failure": ZeroDivisionError}.get(ending)
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(raised) if raised else contextlib.nullcontext():
        launch.open_window(Painter(disc_photo()[0]), "photo", files, overwrite=False)
    assert read_strokes(tmp_path / "strokes_unsaved.png").labels.any()
    assert signal.getsignal(signal.SIGTERM) == handler


def test_a_window_too_small_for_the_picture_still_works(user):
    user.paint_both()
    user.canvas.figure.set_size_inches(1, 0.4)
    user.canvas.draw()
    user.type("+", "left", "f")
    assert user.stage.zoom > 0
