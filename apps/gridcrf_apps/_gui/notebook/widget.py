"""The kernel's half of the widget: it hands the browser's commands to a `Painter`."""

from pathlib import Path
from typing import Any, cast

import imagecodecs
import traitlets
from anywidget import AnyWidget

from gridcrf.io._depth import Pixels
from gridcrf_apps._gui.painter.painter import Painter
from gridcrf_apps._gui.painter.rendering import View
from gridcrf_apps._terminal import describe, printable

_HERE = Path(__file__).parent


class PainterWidget(AnyWidget):
    """See `Painter.widget`. The strokes live in `painter`, and the browser only shows them."""

    # As text, because anywidget would start a thread to watch a path.
    _esm = (_HERE / "widget.js").read_text(encoding="utf-8")
    _css = (_HERE / "widget.css").read_text(encoding="utf-8")

    _shape = traitlets.Tuple().tag(sync=True)
    _classes = traitlets.List[dict[str, object]]().tag(sync=True)
    _view = traitlets.Unicode("overlay").tag(sync=True)
    _picture = traitlets.Bytes().tag(sync=True)
    _error = traitlets.Unicode().tag(sync=True)
    _answered = traitlets.Unicode().tag(sync=True)  # The id of the last command in the picture.

    def __init__(self, painter: Painter, names: dict[int, str], colours: Pixels) -> None:
        self.painter, self._names, self._colours = painter, names, colours
        super().__init__(_shape=painter.shape)
        self.refresh()
        self.on_msg(self._answer)

    @property
    def mask(self) -> Pixels:
        """Each pixel's class, at full size, for the strokes painted so far."""
        return self.painter.segment().labels

    def refresh(self) -> None:
        """Show the painter as it is now."""
        self._classes = [
            {
                "label": label,
                "name": printable(self._names.get(label, f"class {label}")),
                "colour": "#" + self._colours[label, :3].tobytes().hex(),
            }
            for label in sorted({*self._names, *self.painter.classes})
        ]
        picture = self.painter.picture(cast(View, self._view))
        self._picture = bytes(imagecodecs.png_encode(picture, level=1))

    def __repr__(self) -> str:
        height, width = self.painter.shape
        return f"<A widget to paint on {width}x{height} pixels. It needs a running notebook.>"

    def _answer(self, _widget: object, command: dict[str, Any], _buffers: object) -> None:
        with self.hold_sync():
            self._error = ""
            try:
                self._obey(command)
                self.refresh()
            except Exception as error:  # No cell is running, so a traceback would not be seen.
                self._error = describe(error)
            self._answered = command["id"]

    def _obey(self, command: dict[str, Any]) -> None:
        match command:
            case {"do": "paint", "points": points, "label": label, "radius": radius}:
                self.painter.paint(points, label, radius=radius)
            case {"do": "erase", "points": points, "radius": radius}:
                self.painter.erase(points, radius=radius)
            case {"do": "undo"}:
                self.painter.undo()
            case {"do": "redo"}:
                self.painter.redo()
            case {"do": "clear"}:
                self.painter.clear()
            case {"do": "show", "view": view}:
                self._view = view
            case _:
                raise ValueError(f"the widget has no command {command.get('do')!r}")
