"""The kernel's half of the widget: it obeys the browser's commands, and draws its frames.

Each message from the browser names a viewport and may hold a command. It is answered at once with a
frame. Solving goes on in the background, and a new `_state` tells the browser to ask again.
"""

import base64
import secrets
from collections.abc import Iterable
from pathlib import Path
from threading import RLock, Timer
from typing import Any

import imagecodecs
import traitlets
from anywidget import AnyWidget
from IPython.display import display, update_display

from gridcrf.support import ArgumentError
from gridcrf_apps._gui.notebook.reruns import take_over_strokes
from gridcrf_apps._gui.painter.annotation import Array
from gridcrf_apps._gui.painter.arguments import as_amount
from gridcrf_apps._gui.painter.document import Document
from gridcrf_apps._gui.painter.editor import Editor
from gridcrf_apps._gui.painter.palette import hex_colour
from gridcrf_apps._gui.painter.rendering import BACKDROP, CONTRASTS, VIEW_NAMES
from gridcrf_apps._gui.painter.stroke_files import encode_png
from gridcrf_apps._gui.painter.viewport import MAX_ZOOM, Viewport
from gridcrf_apps._terminal import printable

_USUAL_NAMES = "object", "background"
_MOST_NAMES = 255
_REST_SECONDS = 0.3  # After the last change, before the copies that outlive the kernel are made.
_KEPT = "Your strokes from the last run of this cell are kept. Undo takes them back."


def _source(*names: str) -> str:
    """As text, because anywidget would start a thread to watch a path."""
    return "\n".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names)


class PainterWidget(AnyWidget):
    """See `Painter.widget`. The strokes live in `painter`, and the browser only shows them."""

    _esm = _source("stage.js", "gestures.js", "kernel.js", "widget.js")
    _css = _source("widget.css")

    _constants = traitlets.Dict().tag(sync=True)
    _state = traitlets.Dict().tag(sync=True)
    _overview = traitlets.Bytes().tag(sync=True)  # A JPEG of the whole picture, under the frames.
    _strokes = traitlets.Bytes().tag(sync=True)  # The file of strokes, to download.

    def __init__(self, painter: Document, class_names: Iterable[str] | None) -> None:
        self.painter, self._names = painter, dict(enumerate(_checked_names(class_names), start=1))
        self._lock = RLock()
        self._rest: Timer | None = None
        self._still_id = f"gridcrf-still-{secrets.token_hex(8)}"
        self._has_still = False
        constants: dict[str, object] = {
            "shape": painter.shape,
            "views": VIEW_NAMES,
            "contrasts": CONTRASTS,
        }
        constants |= {"maxZoom": MAX_ZOOM, "backdrop": BACKDROP, "still": self._still_id}
        super().__init__(_constants=constants)
        self.on_msg(self._answer)
        has_kept_strokes = take_over_strokes(painter)
        self._editor = Editor(painter, self._publish)
        self._editor.start()
        if has_kept_strokes:
            self._editor.say(_KEPT)

    @property
    def mask(self) -> Array:
        """Each pixel's class, at full size, for the strokes painted so far."""
        return self.painter.segment().labels

    def refresh(self) -> None:
        """Draw the picture again. The widget does so by itself whenever its painter changes."""
        self._editor.update()

    def __repr__(self) -> str:
        height, width = self.painter.shape
        return f"<A widget to paint on {width}x{height} pixels. It needs a running notebook.>"

    def _ipython_display_(self) -> None:
        """Show the widget, and then a still picture for the saved notebook, which it hides."""
        bundle = self._repr_mimebundle_()
        assert bundle is not None
        display(bundle[0], metadata=bundle[1], raw=True)  # type: ignore[no-untyped-call]
        if self.painter.classes:
            self._editor.worker.wait()
        with self._lock:
            display(self._still(), raw=True, display_id=self._still_id)  # type: ignore[no-untyped-call]
            self._has_still = True

    def _still(self) -> dict[str, str]:
        picture = self._editor.frame(Viewport.filled(self.painter.shape), "overlay")
        self._overview = bytes(imagecodecs.jpeg8_encode(picture, level=90))
        jpeg, png = (
            base64.b64encode(data).decode()
            for data in (self._overview, imagecodecs.png_encode(picture, level=1))
        )
        source, words = f"data:image/jpeg;base64,{jpeg}", "The strokes and their result"
        html = f'<img class="{self._still_id}" alt="{words}" src="{source}">'
        return {"text/html": html, "image/png": png}

    def _publish(self) -> None:
        editor, painter = self._editor, self.painter
        with self._lock:
            self._state = {
                "revision": editor.revision,
                "activity": editor.activity(),
                "statuses": {view: editor.status(view) for view in VIEW_NAMES},
                "classes": list(map(self._describe, sorted({*self._names, *painter.classes}))),
                "contrast": editor.renderer.contrast,
                "undo": bool(painter.history.past),
                "redo": bool(painter.history.future),
                "clear": bool(painter.classes),
            }
            if self._rest:
                self._rest.cancel()
            self._rest = Timer(_REST_SECONDS, self._leave_copies)
            self._rest.daemon = True
            self._rest.start()

    def _leave_copies(self) -> None:
        """Send the browser what it needs if the kernel goes: the strokes, and a picture."""
        self._strokes, still = encode_png(self.painter.snapshot()), self._still()
        with self._lock:
            if self._has_still:
                update_display(still, raw=True, display_id=self._still_id)  # type: ignore[no-untyped-call]

    def _describe(self, label: int) -> dict[str, object]:
        name = printable(self._names.get(label, f"class {label}"))
        return {"label": label, "name": name, "colour": hex_colour(self.painter.colours, label)}

    def _answer(self, _widget: object, request: dict[str, Any], _buffers: object) -> None:
        frames = []
        try:
            if "do" in request:
                self._obey(request)
            height, width, top, left, zoom = request["viewport"]
            viewport = Viewport(self.painter.shape, (height, width), top, left, zoom)
            frame = self._editor.frame(viewport, request["view"])
            frames.append(imagecodecs.png_encode(frame, level=1))
        except Exception as error:  # No cell is running, so a traceback would not be seen.
            self._editor.fail(error)
        self.send({"id": request["id"]}, frames)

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
            case {"do": "cancel"}:
                self._editor.cancel()
            case {"do": "contrast", "contrast": contrast}:
                self._editor.renderer.contrast = as_amount("contrast", contrast)
                self._editor.update()
            case _:
                raise ValueError(f"the widget has no command {command['do']!r}")


def _checked_names(class_names: Iterable[str] | None) -> list[str]:
    if class_names is None:
        return list(_USUAL_NAMES)
    if isinstance(class_names, str) or not isinstance(class_names, Iterable):
        raise TypeError(f"class_names must be a list of strings, got {type(class_names).__name__}")
    names = list(class_names)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"class_names must be strings, got {name!r}")
    if not 1 <= len(names) <= _MOST_NAMES:
        raise ArgumentError("class_names", f"must hold 1 to {_MOST_NAMES} names, got {len(names)}")
    return names
