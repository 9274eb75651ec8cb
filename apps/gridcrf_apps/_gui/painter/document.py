"""An image with its annotation, its settings and its results."""

import os
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar
from weakref import WeakMethod

from numpy.typing import ArrayLike

from gridcrf import Segmentation
from gridcrf_apps._gui.painter import arguments
from gridcrf_apps._gui.painter.annotation import Annotation, Array, Box, History, brushed
from gridcrf_apps._gui.painter.images import as_image
from gridcrf_apps._gui.painter.palette import Colours
from gridcrf_apps._gui.painter.saving import Outputs
from gridcrf_apps._gui.painter.settings import FileName, Scope, Settings, SolverChoice
from gridcrf_apps._gui.painter.solving import Progress, Scenes
from gridcrf_apps._gui.painter.stroke_files import (
    SavedStrokes,
    read_saved_strokes,
    write_strokes,
)
from gridcrf_apps._measure.background import usual_background

Value = TypeVar("Value")


class _Setting(Generic[Value]):
    """An attribute of a document that stands for the field of that name in its `settings`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, document: "Document | None", owner: type) -> Value:
        return getattr(document.settings if document else Settings(), self._name)  # type: ignore[no-any-return]

    def __set__(self, document: "Document", value: Value) -> None:
        changed: dict[str, Any] = {self._name: value}
        document.settings = document.settings._replace(**changed)


class Document:
    """The state that all front ends edit. The public `Painter` describes its arguments."""

    solver = _Setting[SolverChoice]()
    strength = _Setting[float]()
    seed = _Setting[int]()
    assist = _Setting[FileName | None]()
    scope = _Setting[Scope]()

    def __init__(
        self,
        image: ArrayLike | FileName,
        scribbles: ArrayLike | FileName | None = None,
        solver: SolverChoice = None,
        *,
        box: ArrayLike | None = None,
        strength: float | None = None,
        seed: int | None = None,
        assist: FileName | None = None,
        scope: Scope | None = None,
    ) -> None:
        self.image = as_image(image)
        self.colours: Colours = {}
        self._source = Path(image).resolve() if isinstance(image, str | os.PathLike) else None
        self._observers: list[WeakMethod[Callable[[], None]]] = []
        self._settings = Settings()
        self._keep: frozenset[int] | None = None
        self.history = History(Annotation.blank(self.shape))
        if scribbles is not None:
            self.load(scribbles)
        if box is not None:
            self.box = box
        self.settings = self.settings.overridden(
            solver=solver, strength=strength, seed=seed, assist=assist, scope=scope
        )
        arguments.check_settings(self.settings)
        self.history = History(self.annotation)
        self._saved = _key_of(self.snapshot())

    @property
    def shape(self) -> tuple[int, int]:
        """(H, W)."""
        height, width = self.image.plane_shape
        return height, width

    @cached_property
    def pixels(self) -> Array:
        """The image without its alpha. Missing pixels repeat their neighbours."""
        return self.image.filled()

    @cached_property
    def scenes(self) -> Scenes:
        return Scenes(self.pixels)

    @property
    def annotation(self) -> Annotation:
        return self.history.annotation

    @annotation.setter
    def annotation(self, annotation: Annotation) -> None:
        self.history.record(annotation)
        self._changed()

    @property
    def scribbles(self) -> Array:
        """The strokes, as a read-only (H, W) array that later strokes do not alter."""
        return self.annotation.scribbles

    @property
    def order(self) -> Array:
        """The number of the stroke that painted each pixel, as `gridcrf.segment` takes it."""
        return self.annotation.order

    @property
    def classes(self) -> tuple[int, ...]:
        """The classes that are marked. One alone means: this, and the rest."""
        return self.annotation.classes

    @property
    def box(self) -> Box | None:
        """(top, left, bottom, right) around the object, or None. Setting it can be undone."""
        return self.annotation.box

    @box.setter
    def box(self, box: ArrayLike | None) -> None:
        self.annotation = Annotation(self.scribbles, self.order, arguments.as_box(box, self.shape))

    @property
    def settings(self) -> Settings:
        """`solver`, `strength`, `seed`, `assist` and `scope` together."""
        return self._settings

    @settings.setter
    def settings(self, settings: Settings) -> None:
        self._settings = settings
        self._changed()

    @property
    def keep(self) -> frozenset[int]:
        """The classes that the cut-out keeps. Until it is set, or once set to None, the lowest."""
        return frozenset(self.classes[:1] or [1]) if self._keep is None else self._keep

    @keep.setter
    def keep(self, classes: Iterable[int] | None) -> None:
        self._keep = arguments.as_keep(classes)
        self._changed()

    @property
    def unsaved(self) -> bool:
        """Whether strokes or settings have changed since they were saved, loaded or given."""
        return _key_of(self.snapshot()) != self._saved and bool(self.classes)

    def snapshot(self) -> SavedStrokes:
        """What a file of strokes would hold now."""
        return SavedStrokes(self.annotation, self.colours, self.settings, self._keep)

    def observe(self, method: Callable[[], None]) -> None:
        """Call a bound method after every change, for as long as its object lives."""
        self._observers.append(WeakMethod(method))

    def paint(self, points: ArrayLike, label: int, *, radius: float = 4) -> None:
        """Drag a round brush of class `label` through (row, column) `points`, as one stroke."""
        self._stroke(points, arguments.as_class("label", label), radius)

    def erase(self, points: ArrayLike, *, radius: float = 4) -> None:
        """Like `paint`, but leave the pixels unmarked."""
        self._stroke(points, 0, radius)

    def clear(self) -> None:
        """Remove all strokes and the box. It can be undone."""
        self.annotation = Annotation.blank(self.shape)

    def undo(self) -> bool:
        """Take back the last change to the strokes or the box. Return whether there was one."""
        moved = self.history.undo()
        self._changed()
        return moved

    def redo(self) -> bool:
        """Repeat what was last undone. Return whether there was anything."""
        moved = self.history.redo()
        self._changed()
        return moved

    def load(self, scribbles: ArrayLike | FileName) -> None:
        """Start from an array of strokes, or from a file's strokes, box and settings."""
        if isinstance(scribbles, str | os.PathLike):
            saved = read_saved_strokes(Path(scribbles), self.image)
        else:
            saved = SavedStrokes(
                Annotation.at_once(arguments.as_scribbles(scribbles, self.shape)), {}
            )
        self.history.record(saved.annotation)
        self.colours = saved.colours
        if saved.settings:
            self._settings, self._keep = saved.settings, saved.keep
        self._saved = _key_of(self.snapshot())
        self._changed()

    def preview(self, *, progress: Progress | None = None) -> Segmentation:
        """Segment at no more than about 640x480 pixels' worth of resolution.

        The result also has the solver's `energy` and `seconds`. `progress` is called with
        `(done, total)`, and an exception that it raises stops the work.
        """
        return self.scenes.preview(self.annotation, self.settings, progress)

    def segment(self, *, progress: Progress | None = None) -> Segmentation:
        """Segment at full size, as `gridcrf.segment` does with these strokes in this order."""
        return deepcopy(self.scenes.segment(self.annotation, self.settings, progress))

    def save(
        self,
        *,
        mask: FileName | None = None,
        cutout: FileName | None = None,
        strokes: FileName | None = None,
        model: FileName | None = None,
        soft: bool = True,
        progress: Progress | None = None,
    ) -> list[str]:
        """Write any of these files, and replace those that exist.

        Parameters
        ----------
        mask
            The classes, at full size.
        cutout
            The image, transparent outside the classes in `keep`.
        strokes
            A PNG or TIFF that also holds the strokes' order, the box and the settings, and so gives
            the same mask again. It is written first, so that no failure of the rest can lose it.
        model
            A .npz for `gridcrf.load`. It finds what looks like the strokes, in other images too.
        soft
            Whether the cut-out's edge comes from `gridcrf.matte`.
        progress
            As in `preview`.

        Returns
        -------
        list of str
            A note on each conversion that a format needed.
        """
        outputs = Outputs.checked(
            self._source, mask=mask, cutout=cutout, strokes=strokes, model=model
        )
        state, settings, keep, notes = self.snapshot(), self.settings, self.keep, []
        if outputs.strokes:
            notes += write_strokes(outputs.strokes, state)
            self._saved = _key_of(state)
        if outputs.model:
            segmenter = self.scenes.segmenter(state.annotation, settings, progress)
            segmenter.class_colours_ = dict(state.colours)
            seen = self.scenes.preview(state.annotation, settings, progress).labels
            segmenter.background = usual_background(segmenter.classes_.tolist(), [seen])
            segmenter.save(outputs.model)
        if outputs.mask or outputs.cutout:
            labels = self.scenes.segment(state.annotation, settings, progress).labels
            notes += outputs.write_labels(labels, self.image, state.colours, keep, soft)
        return notes

    def _stroke(self, points: ArrayLike, label: int, radius: float) -> None:
        path, radius = arguments.as_points(points), arguments.as_amount("radius", radius)
        self.annotation = self.annotation.painted(brushed(self.scribbles, path, label, radius))

    def _changed(self) -> None:
        for observer in list(self._observers):
            if method := observer():
                method()


def _key_of(state: SavedStrokes) -> object:
    return state.annotation.serial, state.settings, state.keep
