"""What the three dock widgets have in common."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from magicgui.widgets import Container, FloatSlider, Widget
from napari import Viewer
from napari.layers import Layer
from napari.utils import CyclicLabelColormap
from numpy.typing import NDArray
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog, QSlider

from gridcrf_apps._gui.napari.choosing import ROLE, ImageChoice
from gridcrf_apps._gui.napari.stacks import Stack
from gridcrf_apps._gui.napari.working import Runner

# napari's own first colour is a dark brown, which is lost on most pictures.
_COLOURS = "lime", "magenta", "deepskyblue", "yellow", "orangered", "cyan", "orange", "slateblue"


class Panel(Container):
    """An image to choose, some controls, and a runner for the work."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(labels=False)
        self.viewer, self.choice, self.runner = viewer, ImageChoice(viewer), Runner(steady=True)

    def lay_out(self, controls: Sequence[Widget], below: Sequence[Widget] = ()) -> None:
        self.extend([form(*self.choice.widgets, *controls), self.runner, *below])
        self.native.layout().addStretch()
        self.choice.watch(self.viewer)
        self.native_parent_changed.connect(self._reparented)

    def stop(self) -> None:
        """The dock was closed, and nothing may go on that the user cannot cancel."""
        self.runner.cancel()

    def _reparented(self) -> None:
        if self.native.parent() is None:
            self.stop()


class Delayed(QTimer):
    """Calls a slot once a burst of events is over."""

    def __init__(self, panel: Panel, slot: Callable[[], None], milliseconds: int) -> None:
        super().__init__(panel.native, singleShot=True, interval=milliseconds, timeout=slot)

    def ask(self) -> None:
        self.start()


def add_labels(viewer: Viewer, data: NDArray[Any], stack: Stack, role: str, **looks: Any) -> Layer:
    name, metadata = f"{stack.layer.name} {role}", {ROLE: role}
    looks |= {"colormap": CyclicLabelColormap(colors=["transparent", *_COLOURS])}
    return viewer.add_labels(data, name=name, metadata=metadata, **stack.placement(), **looks)


def slip_in(viewer: Viewer, data: NDArray[Any], stack: Stack, role: str, place: int) -> Layer:
    """Add an overlay at a place in the list, and leave the brush in the user's hand."""
    layers, selected = viewer.layers, list(viewer.layers.selection)
    layer = add_labels(viewer, data, stack, role, opacity=0.45)
    layers.move(layers.index(layer), place)
    layers.selection = selected
    return layer


def ask_where_to_save(parent: Widget, name: str) -> Path | None:
    suffix = Path(name).suffix
    dialog = QFileDialog(parent.native, "Save", filter=f"*{suffix}")
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix)  # Added before it asks whether to replace a file.
    dialog.selectFile(name)
    return Path(dialog.selectedFiles()[0]) if dialog.exec() else None


def form(*widgets: Widget) -> Container:
    rows = Container(widgets=widgets)
    rows.margins = 0, 0, 0, 0
    return rows


def row(*widgets: Widget) -> Container:
    beside = Container(widgets=widgets, layout="horizontal", labels=False, label="")
    beside.margins = 0, 0, 0, 0
    return beside


def strength_slider(label: str = "Strength") -> FloatSlider:
    slider = FloatSlider(value=1, min=0, max=3, step=0.05, label=label, tooltip="More is smoother.")
    track = slider.native.findChild(QSlider)
    track.setPageStep(5 * track.singleStep())  # Or a click beside the handle does next to nothing.
    return slider
