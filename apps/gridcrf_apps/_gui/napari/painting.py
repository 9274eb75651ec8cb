"""The Paint widget: strokes in a Labels layer, and a result that follows them."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, PushButton, SpinBox
from napari import Viewer
from napari.layers import Labels, Layer
from numpy.typing import NDArray

import gridcrf
from gridcrf_apps import Objects, find_objects
from gridcrf_apps._gui.napari.choosing import layer_box
from gridcrf_apps._gui.napari.folders import FolderForm
from gridcrf_apps._gui.napari.panel import (
    Delayed,
    Panel,
    add_labels,
    ask_where_to_save,
    row,
    slip_in,
    strength_slider,
)
from gridcrf_apps._gui.napari.stacks import Frame, Stack, levels_of
from gridcrf_apps._gui.napari.tables import ObjectTable
from gridcrf_apps._gui.napari.working import Job, Runner, notifying

_MODES: dict[str, dict[str, Any]] = {
    "Object": {},
    "Everywhere": {"scope": "everywhere"},
    "Assisted (downloads SAM 2)": {"assist": "sam2"},
}
_ROUGH = "A preview. The full size follows…"
_REST_SECONDS = 0.5  # The full size cannot be interrupted, so it waits for the brush to rest.


class Subject(NamedTuple):
    """All that a `Scene` is made from."""

    stack: Stack
    frame: Frame
    mode: str
    spacing: tuple[float, ...] | None
    edition: tuple[int, ...]  # It changes when a layer is given other data.

    def scene(self) -> gridcrf.Scene:
        return gridcrf.Scene(self.stack.read(self.frame), spacing=self.spacing, **_MODES[self.mode])


class Paint(Panel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.strokes = layer_box(self.viewer, Labels, nullable=True)
        self.new = PushButton(text="New", tooltip="Add an empty layer, and take up the brush.")
        self.mode = ComboBox(choices=list(_MODES), label="Mode")
        self.mode.tooltip = "What you marked; all that looks like it; or what a network sees there."
        self.strength = strength_slider()
        self.background = SpinBox(value=2, max=65535, label="Background")
        self.background.tooltip = "Strokes with this label mark what you do not want."
        self.split = CheckBox(text="Split touching")
        self.measure = PushButton(text="List objects")
        self.save = PushButton(text="Save model…")
        self.folder, self.extras = FolderForm(), Runner()
        strokes = row(self.strokes, self.new)
        strokes.label = "Strokes"
        self.lay_out(
            [strokes, self.mode, self.strength, self.background],
            [row(self.measure, self.split), self.save, self.extras, self.folder],
        )
        self.result: Layer | None = None
        self.table = ObjectTable(self.viewer)
        self._watched: Layer | None = None
        self._asked: tuple[object, NDArray[Any]] | None = None
        self._result_for: object = None
        self._is_final = False
        self._scene = functools.lru_cache(maxsize=1)(Subject.scene)

        self._soon = Delayed(self, self._follow, 30)
        for widget in *self.choice.widgets, self.strokes, self.mode, self.strength, self.background:
            widget.changed.connect(self._soon.ask)
        self.choice.image.changed.connect(self._drop_misfit)
        self.new.clicked.connect(self._add_strokes)
        self.measure.clicked.connect(self._list_objects)
        self.save.clicked.connect(self._save_model)

    def stop(self) -> None:
        self.strokes.value = None
        for runner in self.runner, self.extras, self.folder.runner:
            runner.cancel()

    def _drop_misfit(self, image: Layer | None) -> None:
        strokes = self.strokes.value
        if None not in (image, strokes) and strokes.data.shape != self.choice.stack().shape:
            self.strokes.value = None

    @notifying
    def _add_strokes(self) -> None:
        stack = self.choice.stack()
        stack.require_room(stack.shape)
        layer = add_labels(
            self.viewer, np.zeros(stack.shape, np.uint8), stack, "strokes", opacity=1
        )
        layer.mode, layer.brush_size = "paint", max(2, max(stack.shape[-2:]) // 80)
        self.strokes.reset_choices()
        self.strokes.value = layer

    def _watch(self, layer: Layer | None) -> None:
        """Undo has no event of its own, but it redraws the layer, as a change of slice does."""
        for name in "paint", "set_data":
            if self._watched is not None:
                self._watched.events[name].disconnect(self._soon.ask)
            if layer is not None:
                layer.events[name].connect(self._soon.ask)
        self._watched = layer

    def _painted(self) -> tuple[Subject, NDArray[Any]]:
        stack, layer = self.choice.stack(), self.strokes.value
        if layer is None or layer == self.result:
            raise ValueError("there are no strokes: press New, and paint on what you want")
        if layer.multiscale or layer.data.shape != stack.shape:
            raise ValueError(
                f"{layer.name} must have the shape of {stack.layer.name}, {stack.shape}, got "
                f"{layer.data.shape}: press New for a layer that fits"
            )
        frame = stack.frame_in(self.viewer)
        edition = tuple(id(levels_of(each)[0]) for each in stack.layers)
        subject = Subject(stack, frame, self.mode.value, stack.spacing, edition)
        return subject, np.array(layer.data[frame])

    @notifying
    def _follow(self) -> None:
        self._watch(None)
        if self.strokes.value is None or self.choice.image.value is None:
            self._asked = None
            self._scene.cache_clear()
            self.runner.cancel()
            return
        subject, strokes = self._painted()
        self._watch(self.strokes.value)
        strength, background = self.strength.value, self.background.value
        settings = subject, strength, background, self._watched
        if self._asked and self._asked[0] == settings and np.array_equal(self._asked[1], strokes):
            return
        self._asked, self._is_final = (settings, strokes), False

        def work(job: Job) -> Iterator[tuple[NDArray[Any], str]]:
            scene = self._scene(subject)
            job.pause()
            if not ((strokes != 0) & (strokes != background)).any():
                yield np.zeros_like(strokes), "Paint on what you want."
                return
            if scene.preview_shape != strokes.shape:
                rough = _without(scene.preview(strokes, strength=strength).labels, background)
                yield _enlarged(rough, strokes.shape), _ROUGH
                job.pause(_REST_SECONDS)
            labels = _without(scene.segment(strokes, strength=strength).labels, background)
            advice = f" Paint the background with label {background}." if labels.all() else ""
            yield labels, f"{np.count_nonzero(labels) / labels.size:.1%} is labelled.{advice}"

        self.runner.submit("Segmenting", work, functools.partial(self._show, subject))

    def _show(self, subject: Subject, outcome: tuple[NDArray[Any], str]) -> str:
        (labels, message), stack, layers = outcome, subject.stack, self.viewer.layers
        strokes = self._watched
        if strokes is None or strokes not in layers:
            return ""
        if self.result not in layers or self._result_for != (strokes, stack.shape):
            self._result_for = strokes, stack.shape
            empty = np.zeros(stack.shape, strokes.data.dtype)
            self.result = slip_in(self.viewer, empty, stack, "result", layers.index(strokes))
        assert self.result is not None
        self.result.data[subject.frame] = labels
        self.result.refresh()
        self._is_final = message != _ROUGH
        if self.table.numbers is not None and self.table.numbers.visible:
            self.table.numbers.visible, self.result.visible = False, True  # They are out of date.
        return message

    @notifying
    def _list_objects(self) -> None:
        stack, frame, *_ = self._painted()[0]
        if not self._is_final:
            raise ValueError("the result is not finished: wait, or paint again if it stopped")
        if self.result is None or not self.result.data[frame].any():
            raise ValueError("there are no objects yet: paint on one first")
        result, labels, split = self.result, self.result.data[frame].copy(), self.split.value
        names: dict[str, Any] = {"unit": stack.unit, "channel_names": stack.channel_names}

        def work(_: Job) -> Iterator[Objects]:
            yield find_objects(
                labels, stack.read(frame), spacing=stack.lengths, split=split, **names
            )

        def show(objects: Objects) -> str:
            self.table.display(objects, stack, frame, over=result)
            return f"Objects: {len(objects.rows):,}."

        self.extras.submit("Measuring", work, show)

    @notifying
    def _save_model(self) -> None:
        subject, strokes = self._painted()
        if not strokes.any():
            raise ValueError("there is nothing to learn from: paint some strokes first")
        if (path := ask_where_to_save(self, "model.npz")) is None:
            return

        def work(job: Job) -> Iterator[Path]:
            model = self._scene(subject).segmenter(strokes)
            job.pause()
            model.save(path)
            yield path

        def show(path: Path) -> str:
            self.folder.model.value = path
            return f"Saved {path.name}."

        self.extras.submit("Learning", work, show)


def _without(labels: NDArray[Any], background: int) -> NDArray[Any]:
    return np.where(labels == background, 0, labels)


def _enlarged(labels: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    for axis, side in enumerate(shape):
        labels = labels.take((2 * np.arange(side) + 1) * labels.shape[axis] // (2 * side), axis)
    return labels
