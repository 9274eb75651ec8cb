"""The table of objects, in a dock of its own. A row and its object select each other."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, Container, Label, PushButton, SpinBox
from napari import Viewer
from napari.layers import Layer
from qtpy.QtCore import QAbstractTableModel, QItemSelectionModel, Qt
from qtpy.QtWidgets import QTableView

from gridcrf_apps._gui.napari.dock import Delayed, ask_where_to_save, row
from gridcrf_apps._gui.napari.layers import PLACEMENT_EVENTS, keep_in_place
from gridcrf_apps._gui.napari.objects import ObjectLayer
from gridcrf_apps._gui.napari.stacks import Stack
from gridcrf_apps._gui.napari.working import notifying, plain_label

_SELECT_ROWS = QItemSelectionModel.SelectionFlag.Select | QItemSelectionModel.SelectionFlag.Rows


class _Features(QAbstractTableModel):
    """A layer's `features`, as Qt's views take them. The method names are Qt's."""

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self._layer, self.rows = layer, layer.features
        self._sorting = 0, Qt.SortOrder.AscendingOrder

    def reload(self) -> None:
        self.sort(*self._sorting)

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        self._sorting, rows = (column, order), self._layer.features
        self.beginResetModel()
        self.rows = rows.drop(columns="index", errors="ignore")
        if 0 <= column < self.rows.shape[1]:
            ascending = order == Qt.SortOrder.AscendingOrder
            self.rows = self.rows.sort_values(self.rows.columns[column], ascending=ascending)
        self.endResetModel()

    def rowCount(self, _parent: object = None) -> int:
        return len(self.rows)

    def columnCount(self, _parent: object = None) -> int:
        return len(self.rows.columns)

    def data(self, index: Any, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        value = self.rows.iat[index.row(), index.column()]
        return f"{value:.6g}" if isinstance(value, float) else str(value)

    def headerData(self, section: int, orientation: Any, role: int = 0) -> str | None:
        is_title = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return str(self.rows.columns[section]) if is_title else None


class ObjectTable(Container):
    """Lists the objects of the labels in `source`. It follows them even when its dock is closed.

    Attributes
    ----------
    is_source_final
        Set it to False while `source` holds only a preview, and then call `follow`.
    """

    def __init__(self, viewer: Viewer, stack: Stack, source: Layer) -> None:
        self.viewer, self.is_source_final = viewer, True
        self.listed = ObjectLayer(viewer, stack, source, self._show_rows)
        self.heading = plain_label()
        self.split_all = CheckBox(text="Split touching")
        self.min_size = SpinBox(max=2**31 - 1, tooltip="In pixels. Smaller objects are left out.")
        self.exclude_border = CheckBox(text="Not on the border")
        self.delete, self.merge = PushButton(text="Delete"), PushButton(text="Merge")
        self.split, self.forget = PushButton(text="Split"), PushButton(text="Forget edits")
        self.save, self.outlines = PushButton(text="Save table…"), PushButton(text="Save outlines…")
        options = self.split_all, self.exclude_border, Label(value="Least size"), self.min_size
        buttons = self.delete, self.merge, self.split, self.forget, self.save, self.outlines
        super().__init__(
            widgets=[row(self.heading, *options), row(*buttons), self.listed.runner], labels=False
        )
        self.listed.runner.status.hide()
        self._features, self.view = _Features(self.listed.layer), QTableView()
        self._set_up_view()
        self._rings: Layer | None = None
        self._dock: Any = None

        self._soon = Delayed(self, self.follow, 50)
        self._connect(stack, source)
        self.delete.clicked.connect(self._delete)
        self.merge.clicked.connect(self._merge)
        self.split.clicked.connect(self._split)
        self.forget.clicked.connect(self._forget)
        self.save.clicked.connect(self._save_table)
        self.outlines.clicked.connect(self._save_outlines)

    @property
    def layers(self) -> list[Layer]:
        return [each for each in (self.listed.layer, self._rings) if each in self.viewer.layers]

    @property
    def selected(self) -> list[int]:
        """The numbers of the objects whose rows are selected."""
        rows = [index.row() for index in self.view.selectionModel().selectedRows()]
        return self._features.rows["object"].iloc[rows].tolist() if rows else []

    def select(self, numbers: list[int]) -> None:
        self.view.clearSelection()
        for at in np.flatnonzero(np.isin(self._features.rows.get("object", []), numbers)):
            self.view.selectionModel().select(self._features.index(at, 0), _SELECT_ROWS)
            self.view.scrollTo(self._features.index(at, 0))

    def open(self) -> None:
        """Show the dock, and the objects in place of their classes."""
        if self.native.parent() is None:
            name = self.listed.layer.name
            self._dock = self.viewer.window.add_dock_widget(self, name=name, area="bottom")
        self._dock.show()
        self.listed.layer.visible, self.listed.source.visible = True, False
        self.viewer.layers.selection.active = self.listed.layer
        self.follow(retry=True)

    def hide_dock(self) -> None:
        if self.native.parent() is not None:
            self._dock.hide()

    def follow(self, retry: bool = False) -> None:
        if self.is_source_final and self.listed.layer in self.viewer.layers:
            options = {
                "split": self.split_all.value,
                "min_size": self.min_size.value,
                "exclude_border": self.exclude_border.value,
            }
            self.listed.update(options, retry)
        else:
            self.listed.outdate()

    def _set_up_view(self) -> None:
        view = self.view
        view.setModel(self._features)
        view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        view.verticalHeader().hide()
        view.setSortingEnabled(True)
        view.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        view.selectionModel().selectionChanged.connect(self._ring_selected)
        view.selectionModel().currentRowChanged.connect(self._centre_on)
        self._features.modelReset.connect(self._ring_selected)
        self.native.layout().insertWidget(2, view)

    def _connect(self, stack: Stack, source: Layer) -> None:
        """Undo has no event of its own, but it redraws its layer."""
        layer, layer_events = self.listed.layer, ("paint", "set_data", "data")
        image_events = "data", "name", *PLACEMENT_EVENTS
        events = [each.events[name] for each in (source, layer) for name in layer_events]
        events += [image.events[name] for image in stack.layers for name in image_events]
        events += [self.viewer.dims.events.point, self.viewer.layers.events.removed]
        for event in events:
            event.connect(self._soon.ask)
        for option in self.split_all, self.min_size, self.exclude_border:
            option.changed.connect(self._soon.ask)
        layer.events.selected_label.connect(self._select_picked)
        layer.mouse_drag_callbacks.append(self._select_clicked)

    def _show_rows(self) -> None:
        objects, frame = self.listed.objects, self.listed.frame
        self._features.reload()
        self.view.resizeColumnsToContents()
        for button in self.delete, self.merge, self.split, self.save, self.outlines:
            button.enabled = objects is not None
        if objects is None:
            self.heading.value = "Out of date. If nothing is running, press List objects."
        else:
            place = f" in frame {', '.join(map(str, frame))}" if frame else ""
            self.heading.value = f"Objects{place}: {len(objects.rows):,}."

    def _select_picked(self) -> None:
        self.select([self.listed.layer.selected_label])

    def _select_clicked(self, layer: Layer, event: Any) -> Iterator[None]:
        """A click selects an object, and with Shift one more. A drag pans as usual."""
        start, earlier = np.array(event.pos), self.selected if "Shift" in event.modifiers else []
        yield
        while event.type == "mouse_move":
            yield
        if layer.mode == "pan_zoom" and np.abs(event.pos - start).max() < 4:
            ray = {"view_direction": event.view_direction, "dims_displayed": event.dims_displayed}
            self.select([*earlier, layer.get_value(event.position, world=True, **ray) or 0])

    def _centres(self, rows: list[int]) -> Any:
        """In the pixels of the layer."""
        stack, frame = self.listed.stack, self.listed.frame
        columns = [f"centroid_{axis}" for axis in "zyx"[-stack.n_axes :]]
        centres = self._features.rows.iloc[rows][columns].to_numpy() / stack.lengths
        return np.column_stack([np.tile(frame, (len(rows), 1)), centres])

    def _ring_selected(self) -> None:
        layers, stack = self.viewer.layers, self.listed.stack
        rows = [index.row() for index in self.view.selectionModel().selectedRows()]
        if rows and self._rings not in layers:
            selection, name = list(layers.selection), f"{stack.layer.name} selected"
            looks = {"face_color": "transparent", "border_color": "white", "border_width": 0.1}
            rings = self.viewer.add_points(
                ndim=len(stack.shape), name=name, **stack.placement(), **looks
            )
            self._rings, layers.selection = keep_in_place(rings, stack), selection
        if self._rings is not None:
            self._rings.data = self._centres(rows) if rows else np.empty((0, len(stack.shape)))
            self._rings.size = max(stack.shape[-2:]) / 25

    def _centre_on(self, index: Any) -> None:
        if index.isValid() and self.view.hasFocus():
            place, dims = (
                self.listed.layer.data_to_world(self._centres([index.row()])[0]),
                self.viewer.dims,
            )
            dims.point = (*dims.point[: dims.ndim - len(place)], *place)
            self.viewer.scene.camera.center = [dims.point[axis] for axis in dims.displayed]

    def _chosen(self, least: int) -> list[int]:
        if len(self.selected) < least:
            some = "an object" if least == 1 else "two objects or more, with Shift"
            raise ValueError(f"select {some}: click in the table or in the picture")
        return self.selected

    @notifying
    def _delete(self) -> None:
        self.listed.delete(self._chosen(1))
        self.follow()

    @notifying
    def _merge(self) -> None:
        self.listed.merge(self._chosen(2))
        self.follow()

    @notifying
    def _split(self) -> None:
        for number in self._chosen(1):
            self.listed.split(number)
        self.follow()

    def _forget(self) -> None:
        self.listed.forget_edits()
        self.follow()

    @notifying
    def _save_table(self) -> None:
        if (objects := self.listed.objects) and (path := ask_where_to_save(self, "objects.csv")):
            objects.write_csv(path)
            self.heading.value = f"Saved {len(objects.rows):,} rows in {path.name}."

    @notifying
    def _save_outlines(self) -> None:
        objects = self.listed.objects
        if objects and (path := ask_where_to_save(self, "outlines.geojson", ".zip")):
            objects.write_outlines(path)
            self.heading.value = f"Saved {len(objects.rows):,} outlines in {path.name}."
