"""The napari widgets, on a viewer's model: no display and no OpenGL. See test_napari_window.py."""

import csv
import os
import subprocess
import sys
import threading
from fnmatch import fnmatch
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

pytest.importorskip("napari")

import dask.array as da
from napari.components import ViewerModel
from napari.qt import get_qapp
from napari.utils.notifications import notification_manager
from npe2 import PluginManager, PluginManifest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QWidget

import gridcrf
from gridcrf import io
from gridcrf.support import PALETTE
from gridcrf_apps import Painter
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
        PluginManager.instance().discover()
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


def test_split_channels_are_denoised_together_and_never_mixed(viewer):
    image = np.dstack([cells(0)[0], cells(1)[0]])
    layers = viewer.add_image(
        image, channel_axis=2, name=["a", "b"], **PLACE | {"units": ["um"] * 2}
    )
    panel = Denoise(viewer)
    panel.strength.value = 1.5
    press(panel.run, panel.runner)
    found = [viewer.layers[f"{name} denoised"] for name in "ab"]
    expected = gridcrf.denoise(image, strength=1.5, colour=False)
    assert np.array_equal(np.dstack([layer.data for layer in found]), expected)
    assert_in_place(found[1], layers[1])
    assert found[1].colormap.name == layers[1].colormap.name


def test_a_lazy_film_is_denoised_together_or_frame_by_frame_and_keeps_its_alpha(viewer):
    film = np.stack([np.dstack([cells(4 * t + c)[0] // 5 for c in range(4)]) for t in range(2)])
    film = film.astype(np.uint8)
    viewer.add_image(da.from_array(film, chunks=50), rgb=True, axis_labels=("t", "y", "x"))
    panel = Denoise(viewer)
    press(panel.run, panel.runner)
    together = gridcrf.denoise(film[..., :3], frames=True)
    assert np.array_equal(viewer.layers[-1].data[..., :3], together)
    panel.frames.value = False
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


@pytest.fixture
def dialogs(tmp_path, monkeypatch):
    for module in painting, tables:
        monkeypatch.setattr(module, "ask_where_to_save", lambda _, name, *__: tmp_path / name)
    monkeypatch.setattr(painting, "ask_what_to_open", lambda _: tmp_path / "strokes.png")


def dab(panel, *dabs):
    """Each is a place and a label, and is answered before the next."""
    strokes = panel.strokes.value
    for place, label in dabs:
        strokes.brush_size = 9
        strokes.paint(place, label)
        settle(panel.runner)
    return panel.painting.result.data.copy()


def started(viewer, mode="object"):
    panel = Paint(viewer)
    panel.mode.value = mode
    press(panel.new, panel.runner)
    dab(panel, (CENTRES[0], 1), ((50, 60), 2))
    return panel


def listed(panel):
    press(panel.measure)
    settle(panel.painting.table.listed.runner)
    return panel.painting.table


def rename(panel, layer, name):
    layer.name = name
    panel.reset_choices()  # as napari does for a docked widget


def test_strokes_lead_to_a_table_a_model_and_a_folder_of_masks(viewer, errors, tmp_path, dialogs):
    image, truth = cells()
    layer = viewer.add_image(image, name="=nuclei", **PLACE | {"scale": (0.5, 0.5)})
    panel = started(viewer)
    strokes, result = panel.strokes.value, panel.painting.result
    assert viewer.layers.selection.active is strokes
    assert_in_place(result, layer)
    np.testing.assert_allclose(255 * result.get_color(1)[:3], PALETTE[1], atol=0.5)
    first = result.data.copy()
    assert first[CENTRES[0]] == 1 and first[50, 60] == 0
    assert dab(panel, (CENTRES[2], 3))[CENTRES[2]] == 3
    strokes.undo()
    settle(panel.runner)
    np.testing.assert_array_equal(result.data, first)
    panel.mode.value = "everywhere"
    settle(panel.runner)
    assert overlap(result.data == 1, truth) > 0.85

    table = listed(panel)
    table.split_all.value = True
    settle(table.listed.runner)
    press(table.save)
    with (tmp_path / "objects.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert len(rows) == len(table.listed.layer.features) == len(CENTRES)
    assert float(rows[0]["area"]) == pytest.approx(np.pi * 6**2, rel=0.15)
    assert float(rows[0]["mean_=nuclei"]) == pytest.approx(900, rel=0.1)
    assert rows[0]["unit"].casefold() == "µm".casefold()  # Unicode has two such letters.

    press(panel.learn, panel.learner)
    folder = panel.models
    panel.choice.image.value = viewer.add_image(cells(2)[0][:, ::-1], name="next")
    press(folder.to_layer, folder.runner)
    assert overlap(viewer.layers["next predicted"].data > 0, truth[:, ::-1]) > 0.85
    assert len(listed(panel).listed.objects.rows) == len(CENTRES) - 1
    folder.images.value, folder.masks.value = tmp_path / "images", tmp_path / "masks"
    folder.images.value.mkdir()
    tifffile.imwrite(folder.images.value / "other.tif", cells(1)[0][::-1])
    press(folder.to_folder, folder.runner)
    assert folder.runner.status.value.startswith("Masks written: 1.")
    assert overlap(np.asarray(Image.open(tmp_path / "masks/other.png")) == 1, truth[::-1]) > 0.85
    press(folder.to_folder, folder.runner)
    assert "nothing to do" in errors.pop().message
    (folder.images.value / "torn.png").write_bytes(b"\x89PNG")
    press(folder.to_folder, folder.runner)
    assert "torn.png" in errors.pop().message


def test_layers_are_followed_by_identity_and_paint_reopens_as_it_was(viewer):
    viewer.add_image(np.zeros((9, 9)), name="first")
    image = viewer.add_image(cells()[0])
    denoise, panel = Denoise(viewer), started(viewer, "everywhere")
    strokes, result = panel.strokes.value, panel.painting.result
    for widget in denoise, panel:
        rename(widget, image, "renamed")
        assert widget.choice.image.value is image
    rename(panel, strokes, "mine")
    assert dab(panel, (CENTRES[2], 3))[CENTRES[2]] == 3

    panel.stop()
    again = Paint(viewer)
    assert (again.choice.image.value, again.strokes.value) == (image, strokes)
    assert again.mode.value == "everywhere"
    strokes.undo()
    settle(again.runner)
    assert result.data[CENTRES[2]] == 1 and len(viewer.layers) == 4

    table = listed(again)
    area = table.listed.layer.features["area"][0]
    image.scale, image.translate = (2, 2), (5, 5)
    settle(table.listed.runner)
    for layer in strokes, result, table.listed.layer:
        assert_in_place(layer, image)
    assert table.listed.layer.features["area"][0] == 4 * area


def test_each_picture_keeps_its_own_strokes_and_result(viewer):
    one = viewer.add_image(cells()[0])
    panel = started(viewer)
    strokes, result = panel.strokes.value, panel.painting.result
    before = result.data.copy()
    panel.choice.image.value = viewer.add_image(cells(1)[0][::-1])
    settle(panel.runner)
    assert panel.strokes.value is None and not strokes.visible
    press(panel.new, panel.runner)
    panel.strength.value = 2
    assert dab(panel, ((75, 24), 1))[75, 24] == 1
    panel.choice.image.value = one
    settle(panel.runner)
    assert panel.strokes.value is strokes and result.visible and panel.strength.value == 1
    np.testing.assert_array_equal(result.data, before)


def test_saved_strokes_give_the_same_result_here_and_in_a_painter(viewer, tmp_path, dialogs):
    image = cells()[0]
    viewer.add_image(image)
    panel = started(viewer)
    panel.strength.value = 2
    seen = dab(panel, (CENTRES[2], 3), (CENTRES[3], 1))
    press(panel.save)
    painter = Painter(image, tmp_path / "strokes.png")
    assert painter.strength == 2 and painter.order.max() == 4
    labels = painter.segment().labels
    np.testing.assert_array_equal(np.where(labels == 2, 0, labels), seen)

    panel.choice.image.value = viewer.add_image(image)
    press(panel.open, panel.runner)
    np.testing.assert_array_equal(panel.painting.result.data, seen)
    panel.choice.image.value = viewer.add_image(image)
    (opened,) = viewer.open(tmp_path / "strokes.png", plugin="gridcrf")
    panel.reset_choices()
    panel.strokes.value = opened
    settle(panel.runner)
    assert panel.strength.value == 2
    np.testing.assert_array_equal(panel.painting.result.data, seen)


def test_edits_of_single_objects_change_no_other_and_survive_strokes(viewer, errors):
    viewer.add_image(cells()[0])
    panel = started(viewer, "everywhere")
    table = listed(panel)
    layer, runner = table.listed.layer, table.listed.runner

    def numbers():
        settle(panel.runner, runner)
        assert sorted(layer.features["index"]) == np.unique(layer.data)[1:].tolist()
        return [int(layer.data[centre]) for centre in CENTRES]

    a, b, c, pair, _ = numbers()
    before = layer.data.copy()
    table.select([a])
    table.delete.native.click()
    assert layer.features.empty and "Out of date" in table.heading.value
    assert numbers() == [0, b, c, pair, pair]
    np.testing.assert_array_equal(layer.data, np.where(before == a, 0, before))
    table.select([b])
    press(table.split)
    assert "erase a line" in errors.pop().message
    table.select([b, c])
    press(table.merge, runner)
    table.select([pair])
    press(table.split, runner)
    edited = numbers()
    assert edited[:3] == [0, min(b, c), min(b, c)] and len(set(edited)) == 4
    layer.undo()
    assert numbers()[3:] == [pair, pair]
    layer.redo()

    panel.painting.result.paint((90, 60), 1)  # An edit of the classes.
    dab(panel, ((10, 60), 2), (CENTRES[1], 1))
    assert numbers() == edited and layer.data[90, 60] and not layer.data[before == a].any()
    press(table.forget, runner)
    assert all(numbers())


def test_the_table_sorts_and_is_linked_to_the_picture(viewer):
    viewer.add_image(cells()[0], scale=(2, 2))
    table = listed(started(viewer, "everywhere"))
    layer = table.listed.layer
    table.view.sortByColumn(list(layer.features).index("area"), Qt.SortOrder.DescendingOrder)
    table.view.selectRow(0)
    assert table.selected == [layer.data[CENTRES[3]]]
    layer.selected_label = layer.data[CENTRES[1]]  # as the picker does
    assert table.selected == [layer.selected_label]
    np.testing.assert_allclose(table.layers[1].data, [CENTRES[1]], atol=1)


def test_the_reader_keeps_the_scale_and_opens_masks_as_labels(viewer, tmp_path):
    image, mask = cells()
    transform = io.Transform(np.diag([-0.25, -0.5, -3, 1]), "mm", "patient")
    scan = io.Image(np.stack([image] * 4), "ZYX", transform)
    io.write(tmp_path / "scan.nii.gz", scan)
    (layer,) = viewer.open(tmp_path / "scan.nii.gz", plugin="gridcrf")
    assert layer.name == "scan" and layer.scale.tolist() == [3, 0.5, 0.25]
    assert str(layer.units[0]) == "millimeter" and type(layer).__name__ == "Image"

    labels = np.stack([mask + np.uint8(1)] * 4)
    for name, like in ("a.nii.gz", scan), ("a.tif", scan), ("a.png", None):
        io.write_mask(tmp_path / name, labels if like else labels[0], like=like)
        (opened,) = viewer.open(tmp_path / name, plugin="gridcrf")
        assert type(opened).__name__ == "Labels" and (opened.data == labels).all()
        assert like is None or opened.scale.tolist() == [3, 0.5, 0.25]

    io.write_mask(tmp_path / "numbered.nii", labels * np.uint8(100), like=scan)
    assert type(viewer.open(tmp_path / "numbered.nii", plugin="gridcrf")[0]).__name__ == "Labels"

    photons = np.random.default_rng(0).poisson(0.8, (2, 40, 50)).astype(np.uint8)
    tifffile.imwrite(tmp_path / "two.tif", photons, imagej=True, metadata={"axes": "CYX"})
    tifffile.imwrite(tmp_path / "one.tif", photons[0])
    layers = viewer.open([tmp_path / "two.tif", tmp_path / "one.tif"], plugin="gridcrf")
    assert [(type(each).__name__, each.data.shape) for each in layers] == [("Image", (40, 50))] * 3

    (reader,) = PluginManifest.from_distribution("gridcrf").contributions.readers
    for suffix in io.suffixes("readable"):
        assert any(fnmatch(f"a{suffix}", pattern) for pattern in reader.filename_patterns), suffix


@pytest.mark.parametrize("turn", [0, 0.2])
def test_scans_lie_as_radiologists_view_them_however_they_are_stored(viewer, tmp_path, turn):
    cos, sin = np.cos(turn), np.sin(turn)
    affine = [[cos, -sin, 0, -40], [sin, cos, 0, 12], [0, 0, 3, 7], [0, 0, 0, 1]]
    stored = nibabel.Nifti1Image(
        np.float32(np.random.default_rng(0).random((9, 8, 5))), np.array(affine)
    )
    nibabel.save(stored, tmp_path / "ras.nii")
    nibabel.save(stored.slicer[::-1, 2:, ::-1], tmp_path / "flipped_part.nii")
    whole, part = viewer.open(
        [tmp_path / "ras.nii", tmp_path / "flipped_part.nii"], plugin="gridcrf"
    )
    assert (whole.data == stored.get_fdata().T).all()  # The voxels keep the file's order.
    # The file's axes run to the right, the front and the head: leftwards, upwards and away.
    assert whole.scale == pytest.approx([-3, -1, -1])
    for voxel in (0, 0, 0), (4, 5, 8), (1, 3, 2):
        same = np.rint(whole.world_to_data(part.data_to_world(voxel))).astype(int)
        assert whole.data[*same] == part.data[voxel]


def test_strokes_on_a_flipped_scan_give_a_result_in_its_place(viewer):
    image, truth = cells()
    layer = viewer.add_image(np.stack([image] * 3), scale=(-3, -1, -1), translate=(5, 40, -12))
    panel = Paint(viewer)
    panel.choice.volume.value, panel.mode.value = False, "everywhere"
    viewer.dims.point = layer.data_to_world((2, 0, 0))
    press(panel.new, panel.runner)
    panel.painting.strokes.paint((2, *CENTRES[0]), 1)
    panel.painting.strokes.paint((2, 50, 60), 2)
    settle(panel.runner)
    assert_in_place(panel.painting.result, layer)
    assert overlap(panel.painting.result.data[2] == 1, truth) > 0.8


def test_a_prediction_of_a_part_is_placed_by_its_translation(viewer):
    image, truth = cells()
    viewer.add_image(image, scale=(2, 2))
    part = viewer.add_labels(truth[50:, :60].astype(np.uint8), scale=(2, 2), translate=(100, 0))
    panel = Refine(viewer)
    panel.prediction.value = part
    press(panel.run, panel.runner)
    refined = viewer.layers[-1].data
    assert overlap(refined[50:, :60] == 1, truth[50:, :60]) > 0.9 and not refined[:45].any()


def test_a_large_picture_shows_a_preview_first(viewer):
    image, truth = (np.kron(each, np.ones((6, 6), each.dtype)) for each in cells())
    viewer.add_image(image)
    panel, seen = Paint(viewer), []
    press(panel.new, panel.runner)
    result = panel.painting.result
    result.events.set_data.connect(lambda: seen.append(result.data == 1))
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
    assert np.array_equal(panel.painting.result.data[1], expected) and overlap(expected, ball) > 0.8
    assert not panel.painting.result.data[0].any()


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
    for button, message in [(denoise.run, "too large"), (paint.learn, "no strokes")]:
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
