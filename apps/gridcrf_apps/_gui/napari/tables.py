"""The table of objects, in a dock of its own, and the layer that numbers them."""

import numpy as np
from magicgui.widgets import Container, PushButton, Table
from napari import Viewer
from napari.layers import Layer

from gridcrf_apps import Objects
from gridcrf_apps._gui.napari.panel import ask_where_to_save, slip_in
from gridcrf_apps._gui.napari.stacks import Frame, Stack
from gridcrf_apps._gui.napari.working import notifying

_MOST_ROWS = 2000  # Qt fills a table cell by cell. The file has them all.


class ObjectTable(Container):
    def __init__(self, viewer: Viewer) -> None:
        self.cells, self.save = Table(), PushButton()
        super().__init__(widgets=[self.cells, self.save], labels=False)
        self.cells.read_only = True
        self.cells.native.verticalHeader().hide()
        self.numbers: Layer | None = None
        self._viewer = viewer
        self.save.clicked.connect(self._save)

    def display(self, objects: Objects, stack: Stack, frame: Frame, over: Layer) -> None:
        self._objects, layers = objects, self._viewer.layers
        self.cells.value = objects.rows[:_MOST_ROWS]
        if self.native.parent() is None:
            self._dock = self._viewer.window.add_dock_widget(self, name="Objects", area="bottom")
        self._dock.show()
        self.save.text = f"Save all {len(objects.rows):,} rows…"
        if self.numbers in layers:
            layers.remove(self.numbers)
        numbers = np.zeros(stack.shape, objects.numbers.dtype)
        numbers[frame] = objects.numbers
        place = layers.index(over) + 1 if over in layers else len(layers)
        self.numbers, over.visible = slip_in(self._viewer, numbers, stack, "objects", place), False

    @notifying
    def _save(self) -> None:
        if path := ask_where_to_save(self, "objects.csv"):
            self._objects.write_csv(path)
            self.save.text = f"Saved {len(self._objects.rows):,} rows. Save again…"
