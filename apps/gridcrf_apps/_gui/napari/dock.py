"""What the three dock widgets have in common."""

from collections.abc import Callable, Sequence
from pathlib import Path

from magicgui.widgets import Container, FloatSlider, Widget
from napari import Viewer
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QFileDialog, QSlider

from gridcrf_apps._gui.napari.choosing import ImageChoice
from gridcrf_apps._gui.napari.working import Runner


class Dock(Container):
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

    def __init__(self, dock: Widget, slot: Callable[[], None], milliseconds: int) -> None:
        super().__init__(dock.native, singleShot=True, interval=milliseconds, timeout=slot)

    def ask(self) -> None:
        self.start()


def ask_where_to_save(parent: Widget, name: str, *suffixes: str) -> Path | None:
    """A file with the ending of `name`, or with one of the other `suffixes`."""
    endings = Path(name).suffix, *suffixes
    dialog = QFileDialog(parent.native, "Save", filter=" ".join(f"*{end}" for end in endings))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(endings[0])  # Added before it asks whether to replace a file.
    dialog.selectFile(name)
    return Path(dialog.selectedFiles()[0]) if dialog.exec() else None


def ask_what_to_open(parent: Widget) -> Path | None:
    name, _ = QFileDialog.getOpenFileName(parent.native, "Open")
    return Path(name) if name else None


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
