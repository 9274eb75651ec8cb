"""The widget in real browsers, under a mouse, a pen and fingers: `pytest -m slow`.

It needs the packages `notebook` and `selenium`, and on the PATH `chromium` with `chromedriver` and
`firefox` with `geckodriver`. Pen and touch are emulated pointer events.

Screenshots go to pytest's temporary folder. The tests of one browser share a notebook.
"""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("anywidget")
pytest.importorskip("notebook")
pytest.importorskip("selenium")

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

from browsers import Notebook, jupyter_server, start_browser
from gridcrf_apps import Painter

pytestmark = pytest.mark.slow

HEIGHT, WIDTH = 120, 180
ORANGE = [230, 159, 0]
MARKUP = "<img src=data:, onerror=window.ran=1>"
CELLS = [
    f"""import numpy as np
from gridcrf_apps import Painter
image = np.random.default_rng(0).integers(40, size=({HEIGHT}, {WIDTH}, 3), dtype=np.uint8)
image[:, {WIDTH // 2}:] += 150
widget = Painter(image).widget(["dark", {MARKUP!r}])
widget""",
    "widget.painter.widget()",
]
PAGES = {"lab": "lab/tree", "notebook": "notebooks"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jupyter")
    with jupyter_server(folder) as (address, token):
        yield folder, address, token


@pytest.fixture(scope="module", params=["chromium-lab", "firefox-notebook"])
def opened(request, server):
    (browser, page), (folder, address, token) = request.param.split("-"), server
    path = folder / request.param / "paint.ipynb"
    path.parent.mkdir()
    url = f"{address}{PAGES[page]}/{request.param}/{path.name}?token={token}"
    with start_browser(browser, downloads=path.parent) as driver:
        notebook = Notebook(driver, url, path, CELLS, (HEIGHT, WIDTH))
        notebook.run(0)
        yield notebook


@pytest.fixture
def notebook(opened, request):
    opened.settle()
    opened.set("brush", 10)
    for name in "Clear", "Fit", "dark":
        opened.click(name)
    yield opened
    opened.driver.save_screenshot(opened.path.with_name(f"{request.node.name}.png"))


def strokes(notebook):
    return np.array(notebook.evaluate("widget.painter.scribbles"))


def middle(marked):
    return np.argwhere(marked).mean(axis=0)


def pen_stroke(notebook, start, end, button=0):
    pen = {"pointerType": "pen", "pointerId": 7, "button": button}
    for kind, place in ("down", start), ("move", end), ("up", end):
        notebook.emit(kind, place, **pen)


@pytest.mark.parametrize("device", ["mouse", "pen", "touch"])
def test_strokes_give_a_mask_in_python(notebook, device):
    for name, column in ("dark", 30), (MARKUP, 140):
        notebook.click(name)
        if device == "pen":
            pen_stroke(notebook, (20, column), (100, column))
        else:
            notebook.drag([(20, column), (60, column), (100, column)], device=device)
    found = strokes(notebook)
    np.testing.assert_allclose(middle(found == 1), (60, 30), atol=0.5)
    np.testing.assert_allclose(middle(found == 2), (60, 140), atol=0.5)
    assert (notebook.evaluate("widget.mask") == np.repeat([1, 2], WIDTH // 2)).all()
    red, _, blue = notebook.colour_at((60, 60))
    assert red > blue + 50  # The overlay has come back.
    assert not notebook.find_all(".gridcrf-painter img")  # The class's name has stayed text.


def test_brush_eraser_and_the_keys_of_undo(notebook):
    notebook.drag([(20, 30), (100, 30)])
    thin = strokes(notebook)
    notebook.set("brush", 60)
    notebook.drag([(20, 30), (100, 30)])
    assert strokes(notebook).sum() > 4 * thin.sum() > 0
    notebook.press(Keys.CONTROL, "z")
    np.testing.assert_array_equal(strokes(notebook), thin)
    notebook.click("Redo")
    pen_stroke(notebook, (20, 30), (60, 30), button=5)  # With the pen's eraser.
    assert strokes(notebook)[[40, 90], 30].tolist() == [0, 1]
    ActionChains(notebook.driver).send_keys("x").perform()  # The notebook would cut the cell.
    assert notebook.script("return panel.model.toJSON().cells.map((cell) => cell.source)") == CELLS


def test_strokes_land_where_they_are_seen_after_zooming_and_panning(notebook):
    notebook.click("Zoom in")
    notebook.drag([(60, 90), (40, 70)], button=2)
    notebook.drag([(20, 20)])
    np.testing.assert_allclose(middle(strokes(notebook)), (50, 65), atol=1)


def test_a_pinch_zooms_and_paints_nothing(notebook):
    # Firefox's driver has only one finger.
    for kind, spread in ("down", 20), ("move", 40), ("up", 40):
        for finger, side in (8, -1), (9, 1):
            notebook.emit(kind, (60, 90 + side * spread), pointerType="touch", pointerId=finger)
    notebook.drag([(20, 20)], device="touch")
    np.testing.assert_allclose(middle(strokes(notebook)), (40, 55), atol=1)


def test_a_hand_beside_the_pen_is_ignored(notebook):
    hand = {"pointerType": "touch", "pointerId": 8}
    notebook.emit("down", (100, 150), **hand)
    pen_stroke(notebook, (20, 30), (100, 30))
    notebook.emit("up", (100, 150), **hand)
    np.testing.assert_allclose(middle(strokes(notebook)), (60, 30), atol=0.5)


def test_the_wheel_zooms_on_the_pointer(notebook):
    origin = ScrollOrigin.from_viewport(*notebook.on_screen((20, 20)))
    for _ in range(2):
        wheel = ActionChains(notebook.driver).key_down(Keys.CONTROL)
        wheel.scroll_from_origin(origin, 0, -120).key_up(Keys.CONTROL).perform()
    notebook.drag([(100, 100)])
    np.testing.assert_allclose(middle(strokes(notebook)), (60, 60), atol=1)


def test_neither_shift_enter_nor_running_the_cell_loses_strokes(notebook):
    notebook.drag([(20, 30), (100, 30)])
    painted, first = strokes(notebook), notebook.evaluate("id(widget)")
    notebook.click("Fit")
    notebook.press(Keys.SHIFT, Keys.ENTER)
    assert notebook.evaluate("id(widget)") == first and "strokes stay" in notebook.status()
    notebook.run(0)
    assert notebook.evaluate("id(widget)") != first and "are kept" in notebook.status()
    np.testing.assert_array_equal(strokes(notebook), painted)


def test_two_widgets_stay_in_step(notebook):
    notebook.run(1)
    notebook.until(lambda: len(notebook.find_all(".gridcrf-painter canvas")) == 2)
    notebook.script("await panel.content.scrollToItem(0, 'start')")
    notebook.drag([(20, 30), (100, 30)])
    notebook.until(lambda: notebook.colour_at((60, 30), widget=1) == ORANGE)
    notebook.script("panel.content.widgets[1].model.outputs.clear()")


def test_strokes_and_a_picture_outlive_the_kernel(notebook):
    """It comes last, as it ends the kernel."""

    def saved_picture():
        notebook.script("await panel.context.save()")
        outputs = json.loads(notebook.path.read_text())["cells"][0]["outputs"]
        png = base64.b64decode("".join(outputs[-1]["data"]["image/png"]))
        return np.asarray(Image.open(io.BytesIO(png)))

    notebook.drag([(20, 50), (100, 50)])
    painted = strokes(notebook)
    notebook.until(lambda: saved_picture()[60, 50].tolist() == ORANGE)
    assert not any(still.is_displayed() for still in notebook.find_all("[class^=gridcrf-still]"))

    notebook.script("await panel.sessionContext.restartKernel()")
    notebook.drag([(20, 140), (100, 140)])
    notebook.until(lambda: "kernel does not answer" in notebook.status())
    notebook.click("Download strokes")
    download = notebook.path.with_name("strokes.png")
    notebook.until(lambda: download.exists() and download.stat().st_size)
    np.testing.assert_array_equal(Painter(np.zeros((HEIGHT, WIDTH)), download).scribbles, painted)

    notebook.script("await panel.context.save()")
    notebook.load()
    stills = notebook.until(lambda: notebook.find_all(".jp-OutputArea img"))
    assert stills[0].is_displayed()
