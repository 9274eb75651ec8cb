"""The Paint widget: strokes in a Labels layer, and a result that follows them."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from magicgui.widgets import ComboBox, PushButton, SpinBox
from napari import Viewer
from napari.layers import Labels, Layer

from gridcrf_apps._gui.napari.choosing import LayerBox
from gridcrf_apps._gui.napari.dock import (
    Delayed,
    Dock,
    ask_what_to_open,
    ask_where_to_save,
    row,
    strength_slider,
)
from gridcrf_apps._gui.napari.layers import PLACEMENT_EVENTS, add_labels, colormap
from gridcrf_apps._gui.napari.models import ModelForm
from gridcrf_apps._gui.napari.paintings import Painting, painting_of
from gridcrf_apps._gui.napari.stacks import Frame, Stack
from gridcrf_apps._gui.napari.tables import ObjectTable
from gridcrf_apps._gui.napari.working import Runner, ViewerTask, notifying
from gridcrf_apps._gui.painter.annotation import MAX_CLASS, Annotation, Array
from gridcrf_apps._gui.painter.solving import Scenes
from gridcrf_apps._gui.painter.stroke_files import SavedStrokes, read_saved_strokes, write_strokes

_MODES = {"Object": "object", "Everywhere": "everywhere", "Assisted (downloads SAM 2)": "assisted"}


class Subject(NamedTuple):
    """All that `Scenes` are made from."""

    stack: Stack
    frame: Frame
    spacing: tuple[float, ...] | None
    edition: tuple[int, ...]

    def scenes(self) -> Scenes:
        return Scenes(self.stack.read(self.frame), self.spacing)


class Paint(Dock):
    """Its controls show and change the `painting` of the chosen image."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.strokes = LayerBox(self.viewer, Labels, nullable=True, label="Strokes")
        self.new = PushButton(text="New", tooltip="Add an empty layer, and take up the brush.")
        self.open, self.save = PushButton(text="Open…"), PushButton(text="Save…")
        self.mode = ComboBox(choices=list(_MODES.items()), label="Mode")
        self.mode.tooltip = "What you marked; all that looks like it; or what a network sees there."
        self.strength = strength_slider()
        self.background = SpinBox(max=MAX_CLASS, label="Background")
        self.background.tooltip = "Strokes with this label mark what you do not want."
        self.measure, self.learn = PushButton(text="List objects"), PushButton(text="Save model…")
        self.models, self.learner = ModelForm(self.choice.stack, self._show_prediction), Runner()
        self._controls: list[Any] = [self.strokes, self.mode, self.strength, self.background]
        self.lay_out(
            [self.strokes, row(self.new, self.open, self.save), *self._controls[1:]],
            [row(self.measure, self.learn), self.learner, self.models],
        )
        self.painting = Painting(self.viewer)  # Of no image yet.
        self._watched: list[Any] = []
        self._asked: object = None
        self._scenes = functools.lru_cache(maxsize=1)(Subject.scenes)

        self._soon = Delayed(self, self._follow, 30)
        self.choice.image.changed.connect(self._change_image)
        for widget in self.choice.widgets:
            widget.changed.connect(self._soon.ask)
        for widget in self._controls:
            widget.changed.connect(self._read_controls)
        self.new.clicked.connect(self._add_strokes)
        self.open.clicked.connect(self._open_strokes)
        self.save.clicked.connect(self._save_strokes)
        self.measure.clicked.connect(self._list_objects)
        self.learn.clicked.connect(self._save_model)
        self._change_image()

    def stop(self) -> None:
        self._soon.stop()
        self._watch([])
        self.choice.image.changed.disconnect(self._change_image)
        self.painting = Painting(self.viewer)
        for runner in self.runner, self.learner, self.models.runner:
            runner.cancel()

    def _change_image(self) -> None:
        image = self.choice.image.value
        painting = (
            Painting(self.viewer)
            if image is None
            else painting_of(self.viewer, self.choice.stack())
        )
        if painting is not self.painting:
            self.runner.cancel()
            self.runner.status.value, self._asked = "", None
            self.painting.put_away()
            self.painting = painting
            painting.bring_back()
        self._show_controls()

    def _show_controls(self) -> None:
        painting = self.painting
        strokes = painting.strokes if painting.strokes in self.viewer.layers else None
        values = strokes, painting.settings.mode, painting.settings.strength, painting.background
        self.strength.max = max(self.strength.max, painting.settings.strength)
        for widget, value in zip(self._controls, values, strict=True):
            with widget.changed.blocked():
                if widget is self.strokes:
                    widget.reset_choices()
                widget.value = value
        self._soon.ask()

    @notifying
    def _read_controls(self) -> None:
        painting = self.painting
        settings = painting.settings.in_mode(self.mode.value)
        if abs(self.strength.value - settings.strength) > 1e-3:  # The slider rounds.
            settings = settings._replace(strength=self.strength.value)
        painting.settings, painting.background = settings, self.background.value
        if self.strokes.value is not painting.strokes:
            painting.use_strokes(self.strokes.value)
            self._show_controls()
        self._soon.ask()

    @notifying
    def _add_strokes(self) -> None:
        self._new_strokes(self.choice.stack())
        self._show_controls()

    def _new_strokes(self, stack: Stack, dtype: Any = np.uint8) -> Layer:
        stack.require_room(stack.shape)
        layer = add_labels(self.viewer, np.zeros(stack.shape, dtype), stack, "strokes", opacity=1)
        layer.mode, layer.brush_size = "paint", max(2, max(stack.shape[-2:]) // 80)
        self.painting.use_strokes(layer)
        return layer

    @notifying
    def _open_strokes(self) -> None:
        stack = self.choice.stack()
        if (path := ask_what_to_open(self)) is None:
            return
        saved, frame = read_saved_strokes(path), stack.frame_in(self.viewer)
        scribbles, shape = saved.annotation.scribbles, stack.shape[len(frame) :]
        if scribbles.shape != shape:
            raise ValueError(
                f"{path.name} has the shape {scribbles.shape}, but {stack.layer.name} has {shape}"
            )
        layer = self._new_strokes(stack, scribbles.dtype)
        layer.data[frame], layer.colormap = scribbles, colormap(saved.colours)
        layer.refresh()
        self.painting.restore(frame, saved)
        self._show_controls()

    @notifying
    def _save_strokes(self) -> None:
        annotation = self._painted()[1]
        names = ("strokes.png", ".tif") if annotation.scribbles.ndim == 2 else ("strokes.tif",)
        if path := ask_where_to_save(self, *names):
            write_strokes(path, SavedStrokes(annotation, {}, self.painting.settings))
            self.runner.status.value = f"Saved {path.name}."

    def _watch(self, events: list[Any]) -> None:
        for event in self._watched:
            event.disconnect(self._soon.ask)
        for event in events:
            event.connect(self._soon.ask)
        self._watched = events

    def _painted(self) -> tuple[Subject, Annotation]:
        stack, layer = self.choice.stack(), self.painting.strokes
        if layer is None or layer not in self.viewer.layers:
            raise ValueError("there are no strokes: press New, and paint on what you want")
        if layer.multiscale or layer.data.shape != stack.shape:
            raise ValueError(
                f"{layer.name} must have the shape of {stack.layer.name}, {stack.shape}, got "
                f"{layer.data.shape}: press New for a layer that fits"
            )
        frame = stack.frame_in(self.viewer)
        return Subject(stack, frame, stack.spacing, stack.edition), self.painting.annotation(frame)

    @notifying
    def _follow(self) -> None:
        painting, strokes = self.painting, self.painting.strokes
        self._watch([])
        if strokes is None or strokes not in self.viewer.layers:
            self._asked = None
            self._scenes.cache_clear()
            self.runner.cancel()
            return
        subject, annotation = self._painted()
        # Undo has no event of its own, but it redraws the layer, as a change of slice does.
        image_events = (subject.stack.layer.events[name] for name in ("data", *PLACEMENT_EVENTS))
        self._watch([strokes.events.paint, strokes.events.set_data, *image_events])
        settings, background = painting.settings, painting.background
        if self._asked == (question := (subject, annotation.serial, settings, background)):
            return
        self._asked = question

        def work(task: ViewerTask) -> Iterator[tuple[Array, bool]]:
            scenes, shape = self._scenes(subject), annotation.scribbles.shape
            scene = scenes.scene(settings, task.progress)
            if set(annotation.classes) <= {background}:
                yield np.zeros(shape, np.uint8), True
                return
            if scene.preview_shape != shape:
                yield (
                    _enlarged(scenes.preview(annotation, settings, task.progress).labels, shape),
                    False,
                )
            yield scenes.segment(annotation, settings, task.progress).labels, True

        def show(outcome: tuple[Array, bool]) -> str:
            labels, is_final = np.where(outcome[0] == background, 0, outcome[0]), outcome[1]
            if strokes is painting.strokes and strokes in self.viewer.layers:
                painting.show(self.viewer, subject.stack, subject.frame, labels, is_final)
            return (
                _summary(labels, annotation, background) if is_final else "The full size follows…"
            )

        self.runner.submit("Segmenting", work, show)

    def _show_prediction(
        self, stack: Stack, labels: Array, background: tuple[int, ...] | None
    ) -> str:
        painting = painting_of(self.viewer, stack)
        if background is None:  # A model with no class 0 was learned from strokes.
            background = (painting.background,) if labels.all() else ()
        left_out = sorted(set(background) - {0})
        labels = np.where(np.isin(labels, left_out), 0, labels)
        note = f" Left out as background: {', '.join(map(str, left_out))}." if left_out else ""
        painting.latest = add_labels(self.viewer, labels, stack, "predicted")
        return f"Applied, as the layer {painting.latest.name}.{note}"

    @notifying
    def _list_objects(self) -> None:
        stack, painting, layers = self.choice.stack(), self.painting, self.viewer.layers
        source, table = painting.latest, painting.table
        if source is None or source not in layers or source.data.shape != stack.shape:
            raise ValueError("there are no objects yet: paint on one, or apply a model")
        if source is painting.result and not painting.is_final and not self.runner.busy:
            self._asked = None  # The full size was cancelled.
            self._soon.ask()
        if table is None or not table.listed.suits(stack, source):
            if table:
                table.hide_dock()
            table = painting.table = ObjectTable(self.viewer, stack, source)
        table.listed.stack = stack
        table.is_source_final = source is not painting.result or painting.is_final
        table.open()

    @notifying
    def _save_model(self) -> None:
        (subject, annotation), settings = self._painted(), self.painting.settings
        background = self.painting.background
        if not annotation.scribbles.any():
            raise ValueError("there is nothing to learn from: paint some strokes first")
        if (path := ask_where_to_save(self, "model.npz")) is None:
            return

        def work(task: ViewerTask) -> Iterator[Path]:
            model = self._scenes(subject).segmenter(annotation, settings, task.progress)
            if background in annotation.classes:
                model.background = (background,)
            task.pause()
            model.save(path)
            yield path

        def show(path: Path) -> str:
            self.models.model.value = path
            return f"Saved {path.name}."

        self.learner.submit("Learning", work, show)


def _summary(labels: Array, annotation: Annotation, background: int) -> str:
    if not labels.any():
        return "Paint on what you want."
    box = " The box of the saved strokes applies too." if annotation.box else ""
    advice = f" Paint the background with label {background}." if labels.all() else ""
    return f"{np.count_nonzero(labels) / labels.size:.1%} is labelled.{box}{advice}"


def _enlarged(labels: Array, shape: tuple[int, ...]) -> Array:
    for axis, side in enumerate(shape):
        labels = labels.take((2 * np.arange(side) + 1) * labels.shape[axis] // (2 * side), axis)
    return labels
