"""What has been painted on each image. It belongs to the image's layer, and outlives the widget."""

from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from napari import Viewer
from napari.layers import Layer

from gridcrf_apps._gui.napari.hand_edits import ClassEdits
from gridcrf_apps._gui.napari.layers import slip_in
from gridcrf_apps._gui.napari.stacks import Frame, Stack
from gridcrf_apps._gui.napari.tables import ObjectTable
from gridcrf_apps._gui.painter.annotation import Annotation, Array, History
from gridcrf_apps._gui.painter.arguments import as_scribbles
from gridcrf_apps._gui.painter.settings import Settings
from gridcrf_apps._gui.painter.stroke_files import SavedStrokes, holds_strokes, read_saved_strokes


class Painting:
    """One image's strokes, settings and results. Each frame has its own order of strokes.

    Attributes
    ----------
    strokes, result
        The layer that the user paints in, and the one that follows it.
    latest
        The layer whose objects are to be listed: `result`, or a newer one from a saved model.
    background
        The class that is left out of the result.
    """

    def __init__(self, viewer: Viewer) -> None:
        self._layers = viewer.layers
        self.settings, self.background = Settings(), 2
        self.strokes: Layer | None = None
        self.result: Layer | None = None
        self.latest: Layer | None = None
        self.table: ObjectTable | None = None
        self.is_final = True  # False while `result` holds a preview.
        self._histories: dict[Frame, History] = {}
        self._edits: dict[Frame, ClassEdits] = {}
        self._hidden: list[Layer] = []

    def use_strokes(self, layer: Layer | None) -> None:
        """Paint in `layer`. If it was opened from a file of strokes, take their order too."""
        if layer is self.strokes:
            return
        self.strokes, self.result, self._histories = layer, None, {}
        path = layer is not None and layer.source.path and Path(layer.source.path)
        if path and path.is_file() and holds_strokes(path):
            self.restore((), read_saved_strokes(path))

    def restore(self, frame: Frame, saved: SavedStrokes) -> None:
        self._histories[frame] = History(saved.annotation)
        self.settings = saved.settings or self.settings

    def annotation(self, frame: Frame) -> Annotation:
        """The strokes that the layer holds now, in the order in which they appeared."""
        assert self.strokes is not None
        pixels, history = np.asarray(self.strokes.data[frame]), self._histories.get(frame)
        if history is None or history.annotation.scribbles.shape != pixels.shape:
            history = History(Annotation.at_once(as_scribbles(pixels, pixels.shape)))
            self._histories[frame] = history
        elif not np.array_equal(pixels, history.annotation.scribbles):
            history.follow(as_scribbles(pixels, pixels.shape))
        return history.annotation

    def show(self, viewer: Viewer, stack: Stack, frame: Frame, labels: Array, final: bool) -> None:
        """Put a frame's labels in the result, but for the pixels that were edited by hand."""
        assert self.strokes is not None
        if (
            self.result is None
            or self.result not in self._layers
            or self.result.data.shape != stack.shape
        ):
            empty = np.zeros(stack.shape, self.strokes.data.dtype)
            self.result, self._edits = slip_in(viewer, empty, stack, "result", self.strokes), {}
        current = self.result.data[frame]
        if frame not in self._edits:
            # Frames of another length are from before "A volume" was changed.
            self._edits = {at: edits for at, edits in self._edits.items() if len(at) == len(frame)}
            self._edits[frame] = ClassEdits(current)
        self.result.data[frame] = self._edits[frame].merge(labels, current)
        self.result.refresh()
        self.latest, self.is_final = self.result, final
        if self.table and self.table.listed.source is self.result:
            self.table.is_source_final = final
            self.table.follow()

    def put_away(self) -> None:
        """Hide the layers and the table, while another image is painted on."""
        own = [self.strokes, self.result, self.latest, *(self.table.layers if self.table else [])]
        self._hidden = [layer for layer in own if layer is not None and layer.visible]
        for layer in self._hidden:
            layer.visible = False
        if self.table:
            self.table.hide_dock()

    def bring_back(self) -> None:
        for layer in self._hidden:
            layer.visible = True
        if self._hidden and self.strokes in self._layers:
            self._layers.selection.active = self.strokes
        self._hidden = []


_paintings: WeakKeyDictionary[Layer, Painting] = WeakKeyDictionary()


def painting_of(viewer: Viewer, stack: Stack) -> Painting:
    """The channels of one image share a painting."""
    for layer in stack.layers:
        if layer in _paintings:
            return _paintings[layer]
    viewer.layers.events.removed.connect(_forget)
    return _paintings.setdefault(stack.layer, Painting(viewer))


def _forget(event: Any) -> None:
    """A painting refers to its image, and so would keep it in memory."""
    _paintings.pop(event.value, None)
