"""What all the front ends share: viewports, frames, and solving in the background."""

import threading

import numpy as np
import pytest

from disc import disc_photo
from gridcrf import Scene
from gridcrf_apps import Painter
from gridcrf_apps._gui.painter.annotation import Annotation, History
from gridcrf_apps._gui.painter.editor import Editor
from gridcrf_apps._gui.painter.rendering import BACKDROP
from gridcrf_apps._gui.painter.viewport import Viewport


def started(painter):
    editor = Editor(painter)
    editor.start()
    editor.worker.wait()
    return editor


def settled_frame(editor, viewport, view="overlay"):
    for _ in range(3):  # The preview, the full size and the soft edge.
        editor.worker.wait()
        editor.frame(viewport, view)
    return editor.frame(viewport, view)


@pytest.mark.parametrize("shape", [(300, 4000), (4000, 300), (2, 40_000), (1, 1)])
def test_any_shape_fits_and_zooms_down_to_its_own_pixels(shape):
    image = np.random.default_rng(0).integers(100, 256, size=shape, dtype=np.uint8)
    editor, fitted = Editor(Painter(image)), Viewport.fitted(shape, (64, 96))
    assert editor.frame(fitted, "photo")[31:33, 48].max() >= 100
    corner = fitted.zoomed(8 / fitted.zoom).panned(shape, (0, 0))
    frame = editor.frame(corner, "photo")[..., 0]
    for point in np.ndindex(8, 12):
        row, column = np.floor(corner.to_image(8 * np.array(point) + 4.5)).astype(int)
        is_inside = 0 <= row < shape[0] and 0 <= column < shape[1]
        assert frame[8 * point[0] + 4, 8 * point[1] + 4] == (
            image[row, column] if is_inside else BACKDROP
        )


def test_zoom_keeps_the_place_under_the_pointer():
    fitted = Viewport.fitted((600, 800), (300, 400))
    zoomed = fitted.zoomed(3, (100, 250))
    assert zoomed.zoom == 1.5 and zoomed.to_image((100, 250)) == pytest.approx((200, 500))
    assert zoomed.zoomed(0) == fitted and fitted.resized((30, 40)).zoom == 0.05


def test_zoom_shows_the_full_size_outline_one_pixel_wide():
    rows, columns = np.indices((900, 1200))
    is_left = columns < 601 + rows // 7 % 5
    painter = Painter(np.where(is_left, np.uint8(60), np.uint8(180)))
    painter.paint([(100, 100), (800, 300)], 1)
    painter.paint([(100, 1000), (800, 900)], 2)
    editor, fitted = started(painter), Viewport.fitted(painter.shape, (240, 320))
    settled_frame(editor, fitted)
    assert editor.result.labels.shape < painter.shape
    close = fitted._replace(top=430, left=580, zoom=8)
    is_outline = (settled_frame(editor, close) == 255).all(axis=2)[4::8]
    assert (is_outline.sum(axis=1) == 1).all()
    edges = (painter.segment().labels[430:460] == 1).sum(axis=1)
    np.testing.assert_array_equal(is_outline.argmax(axis=1), 8 * (edges - 580))


@pytest.fixture
def stuck(monkeypatch):
    """A solver that runs until it is cancelled, and the event of its start."""
    running = threading.Event()

    def preview(*_arguments, progress, **_keywords):
        running.set()
        for _ in range(6000):
            progress(0, 1)
            threading.Event().wait(0.01)

    monkeypatch.setattr(Scene, "preview", preview)
    return running


def test_cancel_stops_the_solver_and_the_next_change_solves_again(stuck, monkeypatch):
    editor = started(Painter(disc_photo()[0]))
    editor.document.paint((30, 40), 1)
    assert stuck.wait(60) and editor.activity() == "Solving…"
    editor.cancel()
    editor.worker.wait()
    assert editor.result is None and editor.status("overlay").text.startswith("Cancelled")
    monkeypatch.undo()
    editor.document.paint((5, 5), 2)
    editor.worker.wait()
    assert editor.result.labels[30, 40] == 1 and "outline" in editor.status("overlay").text


def test_a_new_stroke_replaces_the_running_solve(stuck, monkeypatch):
    editor = started(Painter(disc_photo()[0]))
    editor.document.paint((30, 40), 1)
    assert stuck.wait(60)
    monkeypatch.undo()
    editor.document.paint((5, 5), 2)
    editor.worker.wait()
    assert editor.result.classes.tolist() == [1, 2] and not editor.status("overlay").is_error


def test_a_failure_is_shown_in_place_of_the_result():
    editor = started(Painter(disc_photo()[0], box=(8, 15, 52, 65)))
    assert editor.result
    editor.document.scope = "everywhere"
    editor.worker.wait()
    text, is_error = editor.status("overlay")
    assert editor.result is None and is_error and "remove the box" in text


def test_a_history_recognises_the_undo_of_another_program():
    rng, history = np.random.default_rng(0), History(Annotation.blank((6, 7)))
    states = [history.annotation]
    for label in range(1, 6):
        history.follow(np.where(rng.random((6, 7)) < 0.3, label, history.annotation.scribbles))
        states.append(history.annotation)
    for at in 4, 1, 2, 5, 0, 3, 3:
        history.follow(states[at].scribbles.copy())
        assert (
            history.annotation.equals(states[at]) and history.annotation.serial == states[at].serial
        )
