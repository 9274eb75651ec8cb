"""The plugin in a real viewer, on a screen of its own, with a real pointer and keys.

Run with ``pytest -m slow``. Screenshots go to pytest's tmp_path. On Debian it needs:

    xvfb xdotool libgl1 libegl1 libgl1-mesa-dri libfontconfig1 libdbus-1-3 libxkbcommon-x11-0
    libxcb-cursor0 libxcb-icccm4 libxcb-keysyms1 libxcb-shape0
"""

import csv
import shutil
import subprocess

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.data import coins

pytest.importorskip("napari")

import napari
from napari.qt import get_qapp
from napari.utils.notifications import notification_manager
from qtpy.QtCore import QPoint, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from gridcrf_apps import image_quality, sample_path
from screens import virtual_screen
from viewers import CENTRES, cells, overlap, settle

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def application():
    if not shutil.which("xdotool"):
        pytest.skip("needs xdotool")
    if QApplication.instance():
        pytest.skip("Qt has started without a screen: run the slow tests apart from the rest")
    with virtual_screen(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("QT_QPA_PLATFORM", "xcb")
        yield get_qapp()


class User:
    def __init__(self, viewer, folder):
        self.viewer, self.folder = viewer, folder

    def does(self, *words):
        with subprocess.Popen(["xdotool", *map(str, words)]) as child:
            while child.poll() is None:
                QTest.qWait(20)
        QTest.qWait(100)

    def opens(self, name):
        panel = self.viewer.window.add_plugin_dock_widget("gridcrf", name)[1]
        QTest.qWait(300)
        self.viewer.reset_view()
        return panel

    def clicks(self, widget, across=0.1):
        QTest.qWait(200)  # The layout moves when a progress bar comes or goes.
        native = getattr(widget, "native", widget)
        at = native.mapToGlobal(QPoint(int(across * native.width()), native.height() // 2))
        self.does("mousemove", at.x(), at.y(), "click", 1)

    def chooses(self, box, text):
        self.clicks(box)
        self.does("type", text)
        self.does("key", "Return")

    def picks_file(self, button, path):
        """The dialog has an event loop of its own, and no window manager gives it the keys."""

        def answer():
            if dialog := QApplication.activeModalWidget():
                timer.stop()
                self.does("windowfocus", int(dialog.winId()))
                self.does("type", path)
                self.does("key", "Return")
                if dialog.isVisible():
                    dialog.reject()

        timer = QTimer(interval=500, timeout=answer)
        timer.start()
        self.clicks(button)
        self.does("windowfocus", int(button.native.window().winId()))

    def drags(self, layer, *pixels):
        canvas, camera = self.viewer.window._qt_viewer.canvas.native, self.viewer.scene.camera
        middle = canvas.mapToGlobal(canvas.rect().center())
        for index, pixel in enumerate(pixels):
            y, x = np.subtract(layer.data_to_world(pixel)[-2:], camera.center[-2:]) * camera.zoom
            self.does("mousemove", middle.x() + round(x), middle.y() + round(y))
            if index == 0:
                self.does("mousedown", 1)
        self.does("mouseup", 1)

    def looks(self, name):
        QTest.qWait(300)
        screen = np.asarray(self.viewer.screenshot(canvas_only=False, flash=False))
        Image.fromarray(screen).save(self.folder / f"{name}.png")


@pytest.fixture
def user(application, tmp_path):
    viewer = napari.Viewer()
    viewer.window.set_geometry(0, 0, 1280, 860)
    viewer.window.activate()
    notification_manager.records.clear()
    yield User(viewer, tmp_path)
    viewer.close()
    assert [record.message for record in notification_manager.records] == []


def test_denoise_with_a_preview(user):
    (noisy,) = user.viewer.open(sample_path("chelsea_noisy.png"))
    panel = user.opens("Denoise")
    user.viewer.scene.camera.zoom *= 3
    user.clicks(panel.preview)
    settle(panel.runner)
    preview = user.viewer.layers[-1]
    before, corner = preview.data.copy(), preview.translate.copy()
    assert before.size < noisy.data.size
    user.drags(noisy, (150, 260), (150, 220), (150, 190))
    settle(panel.runner)
    assert preview.translate[1] > corner[1] + 30
    before = preview.data.copy()
    user.clicks(panel.strength, across=0.4)
    settle(panel.runner)
    assert panel.strength.value > 1.2 and preview.data.std() < before.std()
    user.looks("preview")
    user.clicks(panel.run)
    settle(panel.runner)
    _, result = user.viewer.layers
    clean = np.asarray(Image.open(sample_path("chelsea.png")))
    assert image_quality(result.data, clean).psnr > image_quality(noisy.data, clean).psnr + 5


def test_paint_a_photo_and_refine_the_result(user):
    (photo,) = user.viewer.open(sample_path("coffee.png"))
    panel = user.opens("Paint")
    user.clicks(panel.new)
    settle(panel.runner)
    user.drags(photo, (130, 240), (150, 290), (130, 340))
    settle(panel.runner)
    first = panel.painting.result.data.copy()
    assert first[145, 270] == 1 and first[350, 550] == 0
    user.does("key", "equal", "equal")
    user.drags(photo, (280, 130), (330, 180), (360, 260))
    settle(panel.runner)
    assert panel.painting.result.data[330, 180] == 3
    user.looks("photo")
    user.does("key", "ctrl+z")
    settle(panel.runner)
    assert np.array_equal(panel.painting.result.data, first)

    # A correction close up, in a widget that was closed and opened again.
    strokes = panel.strokes.value
    user.viewer.window.remove_dock_widget(panel.native)
    strokes.name, strokes.selected_label, strokes.brush_size = "mine", 1, 3
    panel = user.opens("Paint")
    user.viewer.scene.camera.center, user.viewer.scene.camera.zoom = (90, 410), 8
    user.drags(photo, (80, 408), (100, 404))
    settle(panel.runner)
    seen = panel.painting.result.data.copy()
    assert seen[90, 406] == 1 and panel.strokes.value is strokes
    user.looks("close")
    user.picks_file(panel.save, user.folder / "strokes")
    user.viewer.layers.remove(panel.painting.result)
    user.viewer.layers.remove(strokes)
    user.picks_file(panel.open, user.folder / "strokes.png")
    settle(panel.runner)
    assert np.array_equal(panel.painting.result.data, seen)

    user.viewer.window.remove_dock_widget(panel.native)
    refine = user.opens("Refine")
    user.clicks(refine.run)
    assert "choose the prediction" in notification_manager.records.pop().message
    user.looks("error")
    user.chooses(refine.prediction, "coffee r")
    user.clicks(refine.run)
    settle(refine.runner)
    refined = user.viewer.layers["coffee refined"].data
    assert overlap(refined == 1, seen == 1) > 0.8


def test_count_coins(user):
    layer = user.viewer.add_image(coins(), name="coins")
    panel = user.opens("Paint")
    user.chooses(panel.mode, "Every")
    user.clicks(panel.new)
    user.drags(layer, (44, 32), (54, 44), (62, 58))
    user.drags(layer, (256, 160), (266, 172), (262, 188))
    user.does("key", "equal")
    user.drags(layer, (15, 15), (20, 72), (88, 72), (160, 75), (228, 75), (228, 210), (290, 210))
    settle(panel.runner)
    user.clicks(panel.measure)
    table = panel.painting.table
    settle(table.listed.runner)
    user.viewer.reset_view()
    user.drags(layer, (125, 205))
    assert table.selected == [table.listed.layer.data[125, 205]]
    user.looks("coins")
    assert len(table.listed.layer.features) == 24
    user.clicks(table.delete)
    settle(table.listed.runner)
    assert len(table.listed.layer.features) == 23


def test_from_two_strokes_in_a_volume_to_a_table_and_a_folder(user, tmp_path):
    def volume(seed):
        return np.stack([cells(seed + z)[0] for z in range(6)])

    layer = user.viewer.add_image(volume(0), name="cells", scale=(2, 0.5, 0.5), units="um")
    panel = user.opens("Paint")
    user.chooses(panel.mode, "Every")
    user.clicks(panel.new)
    z = user.viewer.dims.current_step[0]
    user.drags(layer, (z, 16, 20), (z, 24, 32), (z, 32, 20))
    user.does("key", "equal")
    user.drags(layer, (z, 50, 10), (z, 42, 30), (z, 20, 45), (z, 52, 70), (z, 50, 120))
    settle(panel.runner)
    assert overlap(panel.painting.result.data == 1, np.stack([cells()[1]] * 6)) > 0.85

    user.clicks(panel.measure)
    table = panel.painting.table
    user.clicks(table.split_all)
    settle(table.listed.runner)
    user.looks("objects")
    user.picks_file(table.save, tmp_path / "table")
    with (tmp_path / "table.csv").open() as stream:
        volumes = [float(row["volume"]) for row in csv.DictReader(stream)]
    assert volumes == pytest.approx([12 * np.pi * 6**2] * len(CENTRES), rel=0.2)

    user.picks_file(panel.learn, tmp_path / "model.npz")
    settle(panel.learner)
    (tmp_path / "in").mkdir()
    calibration = {"resolution": (2, 2), "metadata": {"axes": "ZYX", "spacing": 2, "unit": "um"}}
    tifffile.imwrite(tmp_path / "in/a.tif", volume(9), imagej=True, **calibration)
    for field, name in (panel.models.images, "in"), (panel.models.masks, "out"):
        user.clicks(field)
        user.does("type", tmp_path / name)
    user.clicks(panel.models.to_folder)
    user.clicks(panel.models.runner.stop)
    settle(panel.models.runner)
    assert panel.models.runner.status.value == "Cancelled." and not list(tmp_path.glob("out/*"))
    user.clicks(panel.models.to_folder)
    user.looks("busy")
    settle(panel.models.runner)
    assert overlap(tifffile.imread(tmp_path / "out/a.tif")[3] == 1, cells()[1]) > 0.85
