"""The napari widgets, on a viewer's model: no display and no OpenGL. See test_napari_window.py."""

import csv
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from PIL import Image

pytest.importorskip("napari")

import dask.array as da
from napari.components import ViewerModel
from napari.qt import get_qapp
from napari.utils.notifications import notification_manager
from npe2 import PluginManifest
from qtpy.QtWidgets import QWidget

import gridcrf
from gridcrf_apps._gui.napari import painting, tables
from gridcrf_apps._gui.napari.denoising import Denoise
from gridcrf_apps._gui.napari.painting import Paint
from gridcrf_apps._gui.napari.refining import Refine
from gridcrf_apps._gui.napari.working import Runner
from viewers import CENTRES, cells, overlap, settle

PLACE = {"scale": (0.5, 0.25), "translate": (7, -3), "rotate": 30, "units": "um"}


class Windowless(ViewerModel):
    @property
    def window(self):
        return SimpleNamespace(add_dock_widget=lambda widget, **_: QWidget())


@pytest.fixture(scope="module", autouse=True)
def application():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "QT_QPA_PLATFORM", "offscreen")
        return get_qapp()


@pytest.fixture
def errors():
    """The notifications so far. A test takes out those that it expects."""
    notification_manager.records.clear()
    yield notification_manager.records
    assert [record.message for record in notification_manager.records] == []


@pytest.fixture
def viewer(errors):
    return Windowless()


def press(button, *runners):
    button.native.click()
    settle(*runners)


def assert_in_place(layer, image, corner=0):
    for pixel in np.eye(image.ndim + 1, image.ndim) * 9:
        np.testing.assert_allclose(layer.data_to_world(pixel), image.data_to_world(pixel + corner))
    assert layer.units == image.units


def test_the_manifest_is_valid():
    command = [sys.executable, "-c", "import npe2.cli; npe2.cli.main()", "validate", "gridcrf"]
    assert "valid!" in subprocess.check_output(command, encoding="utf-8")
    PluginManifest.from_distribution("gridcrf").validate_imports()


def test_split_channels_are_denoised_together(viewer):
    image = np.dstack([cells(0)[0], cells(1)[0]])
    layers = viewer.add_image(
        image, channel_axis=2, name=["a", "b"], **PLACE | {"units": ["um"] * 2}
    )
    panel = Denoise(viewer)
    panel.strength.value = 1.5
    press(panel.run, panel.runner)
    found = [viewer.layers[f"{name} denoised"] for name in "ab"]
    expected = gridcrf.denoise(image, strength=1.5)
    assert np.array_equal(np.dstack([layer.data for layer in found]), expected)
    assert_in_place(found[1], layers[1])
    assert found[1].colormap.name == layers[1].colormap.name


def test_a_lazy_film_is_denoised_frame_by_frame_and_keeps_its_alpha(viewer):
    film = np.stack([np.dstack([cells(4 * t + c)[0] // 5 for c in range(4)]) for t in range(2)])
    film = film.astype(np.uint8)
    viewer.add_image(da.from_array(film, chunks=50), rgb=True, axis_labels=("t", "y", "x"))
    panel = Denoise(viewer)
    press(panel.run, panel.runner)
    result = viewer.layers[-1]
    assert result.rgb
    assert np.array_equal(result.data[1, ..., :3], gridcrf.denoise(film[1, ..., :3]))
    assert np.array_equal(result.data[..., 3], film[..., 3])


def test_the_preview_covers_what_is_in_view_and_follows_the_strength(viewer):
    image = np.tile(cells()[0], (5, 5))
    layer = viewer.add_image(image, **PLACE)
    layer.corner_pixels = np.array([[100, 200], [399, 459]])  # as the canvas would
    panel = Denoise(viewer)
    panel.preview.value = True
    for strength in 1, 0.5:
        panel.strength.value = strength
        settle(panel.runner)
        _, preview = viewer.layers
        expected = gridcrf.denoise(image[100:400, 200:460], strength=strength)
        assert np.array_equal(preview.data, expected)
    assert_in_place(preview, layer, (100, 200))
    panel.preview.value = False
    settle(panel.runner)
    assert list(viewer.layers) == [layer]


def test_strokes_lead_to_a_table_a_model_and_a_folder_of_masks(
    viewer, errors, tmp_path, monkeypatch
):
    for module in painting, tables:
        monkeypatch.setattr(module, "ask_where_to_save", lambda _, name: tmp_path / name)
    image, truth = cells()
    layer = viewer.add_image(image, name="=nuclei", **PLACE | {"scale": (0.5, 0.5)})
    panel = Paint(viewer)
    press(panel.new, panel.runner)
    strokes = viewer.layers.selection.active
    strokes.brush_size = 9
    strokes.paint(CENTRES[0], 1)
    strokes.paint((50, 60), 2)
    settle(panel.runner)
    assert viewer.layers.selection.active is strokes
    assert_in_place(panel.result, layer)
    first = panel.result.data.copy()
    assert first[CENTRES[0]] == 1 and first[50, 60] == 0
    strokes.paint(CENTRES[2], 3)
    settle(panel.runner)
    assert panel.result.data[CENTRES[2]] == 3
    strokes.undo()
    panel.mode.value = "Everywhere"
    settle(panel.runner)
    assert overlap(panel.result.data == 1, truth) > 0.85

    panel.split.value = True
    press(panel.measure, panel.extras)
    press(panel.table.save)
    with (tmp_path / "objects.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert len(rows) == panel.table.numbers.data.max() == len(CENTRES)
    assert float(rows[0]["area"]) == pytest.approx(np.pi * 6**2, rel=0.15)
    assert float(rows[0]["mean_=nuclei"]) == pytest.approx(900, rel=0.1)
    assert rows[0]["unit"] == "micrometer"

    press(panel.save, panel.extras)
    folder = panel.folder
    folder.images.value, folder.masks.value = tmp_path / "images", tmp_path / "masks"
    folder.images.value.mkdir()
    tifffile.imwrite(folder.images.value / "other.tif", cells(1)[0][::-1])
    press(folder.run, folder.runner)
    assert folder.runner.status.value.startswith("Masks written: 1.")
    assert overlap(np.asarray(Image.open(tmp_path / "masks/other.png")) == 1, truth[::-1]) > 0.85
    press(folder.run, folder.runner)
    assert "nothing to do" in errors.pop().message
    (folder.images.value / "torn.png").write_bytes(b"\x89PNG")
    press(folder.run, folder.runner)
    assert "torn.png" in errors.pop().message


def test_a_large_picture_shows_a_preview_first(viewer):
    image, truth = (np.kron(each, np.ones((6, 6), each.dtype)) for each in cells())
    viewer.add_image(image)
    panel, seen = Paint(viewer), []
    press(panel.new, panel.runner)
    panel.result.events.set_data.connect(lambda: seen.append(panel.result.data == 1))
    strokes = panel.strokes.value
    strokes.data[144, 110:180], strokes.data[300, 20:760], strokes.data[20:300, 260] = 1, 2, 2
    strokes.refresh()
    settle(panel.runner)
    rough, final = (each[:290, :250] for each in seen)
    assert overlap(rough, final) > 0.95 and overlap(final, truth[:290, :250]) > 0.9


def test_a_volume_in_time_is_painted_in_the_frame_on_show(viewer):
    z, y, x = np.indices((12, 48, 48))
    ball = np.sqrt((3 * z - 18) ** 2 + (y - 24) ** 2 + (x - 24) ** 2) < 13
    film = ball + np.random.default_rng(0).normal(0, 0.1, (2, *ball.shape))
    viewer.add_image(film, scale=(60, 3, 1000, 1000), units=("s", "um", "nm", "nm"))
    viewer.dims.set_current_step(0, 1)
    panel = Paint(viewer)
    press(panel.new, panel.runner)
    strokes = panel.strokes.value
    strokes.data[1, 6, 24, 18:30], strokes.data[1, 6, 3, 4:44] = 1, 2
    strokes.refresh()
    settle(panel.runner)
    expected = gridcrf.segment(film[1], strokes.data[1], spacing=(3, 1, 1)).labels == 1
    assert np.array_equal(panel.result.data[1], expected) and overlap(expected, ball) > 0.8
    assert not panel.result.data[0].any()


def test_a_coarse_level_is_refined_from_classes_on_an_axis_of_their_own(viewer):
    image, truth = cells()
    fine = viewer.add_image([np.kron(image, np.ones((2, 2), image.dtype)), image], **PLACE)
    rough = 0.2 + 0.6 * truth[::5, ::5]
    prediction = viewer.add_image(np.stack([1 - rough, rough]))
    panel = Refine(viewer)
    panel.choice.image.value, panel.prediction.value = fine, prediction
    panel.choice.level.value = 1
    press(panel.run, panel.runner)
    result = viewer.layers[-1]
    assert np.array_equal(result.data, gridcrf.refine(np.dstack([1 - rough, rough]), image).labels)
    np.testing.assert_allclose(result.data_to_world((3, 4)), fine.data_to_world((6.5, 8.5)))


def test_mistakes_are_notifications(viewer, errors):
    denoise, paint, refine = Denoise(viewer), Paint(viewer), Refine(viewer)
    press(denoise.run)
    assert "no image" in errors.pop().message
    viewer.add_image(da.zeros((3000, 1000, 1000), chunks=(1, -1, -1)), contrast_limits=(0, 1))
    for button, message in [(denoise.run, "too large"), (paint.save, "no strokes")]:
        press(button)
        assert message in errors.pop().message
    viewer.layers.clear()
    viewer.add_image(cells()[0])
    scores = viewer.add_image(cells()[0] / 10.0)
    refine.reset_choices()
    refine.choice.image.value, refine.prediction.value = viewer.layers[0], scores
    press(refine.run, refine.runner)
    assert "logits" in errors.pop().message
    assert refine.runner.status.value == "Refining failed." and len(viewer.layers) == 2


def test_work_is_off_the_gui_thread_and_only_the_last_job_shows(errors):
    runner, shown = Runner(), []

    def endless(job):
        job.pause(60)
        yield "too late"

    def failing(_):
        raise RuntimeError("out of luck")

    runner.submit("First", endless, shown.append)
    runner.submit("Second", endless, shown.append)
    runner.submit("Third", lambda _: [threading.current_thread()], shown.append)
    settle(runner)
    assert len(shown) == 1 and shown[0] is not threading.main_thread()
    runner.submit("Fourth", endless, shown.append)
    press(runner.stop, runner)
    assert len(shown) == 1 and runner.status.value == "Cancelled."
    runner.submit("Fifth", failing, shown.append)
    settle(runner)
    assert errors.pop().message == "out of luck"
