"""The widget without a browser, and the example notebooks."""

import io
import json
import sys
import time

import numpy as np
import pytest
from PIL import Image

import gridcrf
from gridcrf_apps import Painter, compare, sample_path
from manual import ROOT


def decoded(png):
    return np.asarray(Image.open(io.BytesIO(png), formats=["PNG"]))


def test_a_comparison_shows_its_figure():
    unary = np.random.default_rng(0).standard_normal((20, 24, 2), np.float32)
    found = compare(gridcrf.GridCRF(unary, gridcrf.Potts(1.0)), "icm")
    icm_orange = (decoded(found._repr_png_())[..., :3] == (0xE6, 0x9F, 0)).all(axis=2)
    assert icm_orange.sum() > 1000


@pytest.fixture
def painter():
    image = np.random.default_rng(0).integers(40, size=(40, 60, 3), dtype=np.uint8)
    image[:, 30:] += 150
    return Painter(image)


def send(widget, view="overlay", **command):
    """As the browser would, and again once the solving is over. Returns the last frame."""
    frames, request = [], {"id": "", "view": view, "viewport": [40, 60, 0, 0, 1]}
    widget.send = lambda _content, buffers: frames.extend(buffers)
    for message in request | command, request, request:
        widget._handle_custom_msg(message, [])
        widget._editor.worker.wait()
    return decoded(frames[-1])


def status(widget):
    return widget.get_state()["_state"]["statuses"]["overlay"]


def test_the_widget_hands_commands_to_its_painter(painter):
    pytest.importorskip("anywidget")
    widget = painter.widget()
    send(widget, do="paint", points=[[5, 10], [35, 10]], label=1, radius=2)
    frame = send(widget, do="paint", points=[[5, 50], [35, 50]], label=2, radius=2)
    np.testing.assert_array_equal(widget.mask, np.tile(np.repeat([1, 2], 30), (40, 1)))
    np.testing.assert_array_equal(frame, painter.picture())
    np.testing.assert_array_equal(send(widget, "cutout"), painter.picture("cutout"))
    assert send(widget, "photo", do="contrast", contrast=5).mean() > painter.pixels.mean() + 30

    send(widget, do="erase", points=[[0, 10], [39, 10]], radius=5)
    assert painter.classes == (2,)
    for command, classes in ("undo", (1, 2)), ("redo", (2,)), ("clear", ()):
        send(widget, do=command)
        assert painter.classes == classes
    assert status(widget) == ("Paint a stroke on the object.", False)


def test_the_widget_shows_an_error_until_the_next_change(painter):
    pytest.importorskip("anywidget")
    widget = painter.widget()
    send(widget, do="save")
    assert status(widget) == ("the widget has no command 'save'", True)
    send(widget, do="paint", points=[[5, 5]], label=1, radius=2)
    assert not status(widget).is_error


def test_all_widgets_follow_their_painter(painter):
    pytest.importorskip("anywidget")
    one, other = painter.widget(), painter.widget(["<b>cell</b>"])
    revision = other.get_state()["_state"]["revision"]
    frame = send(one, do="paint", points=[[5, 5]], label=1, radius=2)
    assert other.get_state()["_state"]["revision"] > revision
    np.testing.assert_array_equal(send(other), frame)
    painter.paint([(5, 50)], 7)
    assert other.get_state()["_state"]["classes"] == [
        {"label": 1, "name": "<b>cell</b>", "colour": "#e69f00"},
        {"label": 7, "name": "class 7", "colour": "#d55e00"},
    ]


def test_a_cell_that_runs_again_keeps_its_strokes(painter, monkeypatch, tmp_path):
    pytest.importorskip("anywidget")

    def run(*arguments, cell=str(tmp_path)):
        running = cell, str(time.monotonic_ns())
        monkeypatch.setattr("gridcrf_apps._gui.notebook.reruns._running_cell", lambda: running)
        return Painter(*arguments).widget().painter

    image = painter.pixels
    run(image).paint((5, 5), 1)
    assert not run(image, cell="another").classes and not run(image[::-1]).classes
    assert run(image).classes == (1,)
    again = run(image)
    assert again.classes == (1,) and again.unsaved
    # Other strokes in the cell's code come after unsaved work, and before saved work.
    given = 2 * np.eye(40, 60, dtype=int)
    again = run(image, given)
    assert again.classes == (1,) and again.undo() and again.classes == (2,)
    again.paint((5, 5), 3)
    again.save(strokes=tmp_path / "strokes.png")
    assert run(image, 2 * given).classes == (4,)


@pytest.mark.parametrize("names", ["cell", [], [1, 2], 3, ["a"] * 256])
def test_bad_class_names(painter, names):
    with pytest.raises((TypeError, ValueError), match="class_names must"):
        painter.widget(names)


def test_a_missing_extra_is_named_in_one_line(painter, monkeypatch):
    monkeypatch.setitem(sys.modules, "anywidget", None)
    with pytest.raises(ModuleNotFoundError, match=r'\A.*"notebook" extra.*\Z'):
        painter.widget()


@pytest.mark.parametrize(
    ("name", "results"),
    [("denoise", ["clean.png"]), ("segment", ["mask.png"]), ("compare", ["solvers.gif"])],
)
def test_the_examples_run_and_show_pictures(name, results, tmp_path, monkeypatch):
    pytest.importorskip("anywidget")
    from IPython.core.formatters import DisplayFormatter

    monkeypatch.chdir(tmp_path)
    notebook = json.loads((ROOT / "examples" / f"{name}.ipynb").read_text(encoding="utf-8"))
    names, kinds = {}, set()
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            assert cell["outputs"] == []
            *statements, value = cell["source"]  # Each cell's last line is what it shows.
            exec("".join(statements), names)
            kinds |= set(DisplayFormatter().format(eval(value, names))[0])
    assert "image/png" in kinds
    assert all((tmp_path / result).stat().st_size for result in results)


def test_running_the_example_again_goes_on_from_its_saved_strokes(tmp_path, monkeypatch):
    pytest.importorskip("anywidget")
    monkeypatch.chdir(tmp_path)
    painter = Painter(sample_path("coffee.png"))
    painter.paint([(130, 240), (150, 290)], 1)
    painter.save(strokes="strokes.png", mask="mask.png")
    before = {name: (tmp_path / name).read_bytes() for name in ("strokes.png", "mask.png")}
    notebook = json.loads((ROOT / "examples" / "segment.ipynb").read_text(encoding="utf-8"))
    cells = [cell["source"] for cell in notebook["cells"] if cell["cell_type"] == "code"]
    exec("\n".join(map("".join, cells)), {})
    assert {name: (tmp_path / name).read_bytes() for name in before} == before
