"""Results as pictures, the widget without a browser, and the example notebooks."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import gridcrf
from gridcrf.io import PALETTE
from gridcrf_apps import Painter, compare
from manual import ROOT


def decoded(png):
    return np.asarray(Image.open(io.BytesIO(png), formats=["PNG"]))


def shown_restoration(image, std=None):
    found = gridcrf.Restoration(image=image, std=std, noise="", sigma=1, gain=None, rate=None)
    return decoded(found._repr_png_())


@pytest.fixture
def photo():
    return np.random.default_rng(0).integers(256, size=(256, 300, 3), dtype=np.uint8)


def test_a_restoration_shows_its_image_and_its_uncertainty(photo):
    np.testing.assert_array_equal(shown_restoration(photo), photo)
    std = np.ones(photo.shape, np.float32)
    std[:100] = 5
    shown = shown_restoration(photo, std)
    np.testing.assert_array_equal(shown[:, :300], photo)
    assert shown[[0, -1], -1, 0].tolist() == [255, 51]


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("has_colour", [False, True])
def test_a_volume_shows_its_middle_plane(photo, axis, has_colour):
    plane = photo if has_colour else photo[..., 0]
    volume = np.stack([plane if z == 3 else 0 * plane for z in range(7)], axis)
    np.testing.assert_array_equal(shown_restoration(volume)[..., 0], photo[..., 0])


@pytest.mark.parametrize(
    ("values", "greys"),
    [
        (np.uint16([1000, 1001, 1005]), [0, 51, 255]),
        (np.float32([-1e-9, np.nan, 1e-9]), [0, 0, 255]),
        (np.array([True, False, True]), [255, 0, 255]),
        (np.float32([7, 7, 7]), [0, 0, 0]),
        (np.float32([np.nan] * 3), [0, 0, 0]),
    ],
)
def test_any_depth_is_stretched(values, greys):
    assert shown_restoration(values[None])[0, [0, 128, -1], 0].tolist() == greys


def test_a_large_picture_is_shown_small():
    assert shown_restoration(np.broadcast_to(np.uint8(0), (3, 20_000))).shape == (1, 640, 3)


@pytest.mark.parametrize("depth", [(), (3,)])
def test_a_segmentation_has_the_colours_of_a_mask_file(depth):
    classes = np.array([*range(10), -5, 70_000])
    labels = np.broadcast_to(np.repeat(classes, 25), (*depth, 256, 300))
    probabilities = np.float32(labels[..., None] == classes)
    probabilities[..., :100, :, :] = 1 / 12
    shown = decoded(gridcrf.Segmentation(labels, classes, probabilities)._repr_png_())
    np.testing.assert_array_equal(shown[0, :250:25], PALETTE[:10])
    assert len(np.unique(shown[0, :300], axis=0)) == 12
    assert shown[[0, -1], -1, 0].tolist() == [255, 0]


def test_the_library_shows_results_without_matplotlib_or_the_apps():
    script = """
import sys, numpy as np, gridcrf
gridcrf.Restoration
gridcrf.Segmentation(np.ones((2, 2), int), np.ones(1, int), np.ones((2, 2, 1)))._repr_png_()
sys.exit(" ".join({"matplotlib", "gridcrf_apps"} & set(sys.modules)) or 0)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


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


def send(widget, **command):
    """As the browser would. Returns the state that it would get back."""
    widget._handle_custom_msg(command | {"id": "latest"}, [])
    return widget.get_state()


def test_the_widget_hands_commands_to_its_painter(painter):
    pytest.importorskip("anywidget")
    widget = painter.widget()
    send(widget, do="paint", points=[[5, 10], [35, 10]], label=1, radius=2)
    state = send(widget, do="paint", points=[[5, 50], [35, 50]], label=2, radius=2)
    assert (state["_answered"], state["_error"]) == ("latest", "")
    np.testing.assert_array_equal(widget.mask, np.tile(np.repeat([1, 2], 30), (40, 1)))
    np.testing.assert_array_equal(decoded(state["_picture"]), painter.picture())
    state = send(widget, do="show", view="cutout")
    np.testing.assert_array_equal(decoded(state["_picture"]), painter.picture("cutout"))

    send(widget, do="erase", points=[[0, 10], [39, 10]], radius=5)
    assert painter.classes == (2,)
    for command, classes in ("undo", (1, 2)), ("redo", (2,)), ("clear", ()):
        send(widget, do=command)
        assert painter.classes == classes


def test_the_widget_shows_an_error_until_the_next_command(painter):
    pytest.importorskip("anywidget")
    widget = painter.widget()
    state = send(widget, do="paint", points=[[5, 5]], label=0, radius=2)
    assert "label must" in state["_error"] and state["_answered"] == "latest"
    assert "no command 'save'" in send(widget, do="save")["_error"]
    assert send(widget, do="undo")["_error"] == ""


def test_a_class_painted_from_python_gets_a_button(painter):
    pytest.importorskip("anywidget")
    widget = painter.widget(["<b>cell</b>"])
    painter.paint([(5, 5)], 7)
    widget.refresh()
    assert widget.get_state()["_classes"] == [
        {"label": 1, "name": "<b>cell</b>", "colour": "#e69f00"},
        {"label": 7, "name": "class 7", "colour": "#d55e00"},
    ]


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
