"""The part of the window that shows the picture, and what the mouse does there."""

import tkinter as tk
from typing import Literal

import numpy as np
from PIL import Image, ImageTk

from gridcrf_apps._gui.painter.editor import Editor
from gridcrf_apps._gui.painter.palette import hex_colour
from gridcrf_apps._gui.painter.rendering import BACKDROP, View
from gridcrf_apps._gui.painter.viewport import Point, Viewport

Tool = Literal["brush", "erase", "box", "pan"]

ZOOM_STEP = 1.25
_SMALLEST_BOX = 4  # In screen pixels. Anything less is a click, which removes the box.


class PictureCanvas(tk.Canvas):
    """Shows an editor's frames. A stroke is a line on the canvas until the button is released.

    Attributes
    ----------
    tool, label, view
        What the left button does, the class that it paints, and how the result is shown.
    brush_size
        The brush's diameter, in screen pixels.
    """

    def __init__(self, parent: tk.Misc, editor: Editor) -> None:
        backdrop = "#" + f"{BACKDROP:02x}" * 3
        super().__init__(parent, width=900, height=640, background=backdrop, highlightthickness=0)
        self.tool: Tool = "brush"
        self.label = 1
        self.view: View = "overlay"
        self.brush_size = 10.0
        self._gesture: Tool | None = None
        self._button = 0
        self._path: list[Point] = []  # In the image.
        self._drawn: object = None
        self._photo = ImageTk.PhotoImage("RGB", (1, 1), master=self)
        self.create_image(0, 0, anchor="nw", tags="frame")
        self.open(editor)

        self.bind("<Configure>", self._resized)
        self.bind("<ButtonPress>", self._pressed)
        self.bind("<Motion>", self._moved)
        self.bind("<ButtonRelease>", self._released)
        self.bind("<Leave>", lambda _event: self.delete("ring"))
        self.bind("<MouseWheel>", lambda event: self._scrolled(event, event.delta > 0))

    @property
    def dragging(self) -> bool:
        return self._gesture is not None

    def open(self, editor: Editor) -> None:
        self.editor = editor
        shape = self.winfo_height(), self.winfo_width()
        self.viewport = Viewport.fitted(editor.document.shape, shape)
        self.abandon()

    def zoom(self, factor: float) -> None:
        self.viewport = self.viewport.zoomed(factor)

    def shift(self, down: float, across: float) -> None:
        """Move the view by shares of its size."""
        height, width = self.viewport.shape
        corner = self.viewport.to_image((down * height, across * width))
        self.viewport = self.viewport.panned(corner, (0, 0))

    def refresh(self) -> None:
        """Draw a new frame if anything has changed. Events never draw, so they cannot pile up."""
        wanted = self.editor, self.editor.revision, self.viewport, self.view
        if wanted == self._drawn:
            return
        self._drawn = wanted
        frame = Image.fromarray(self.editor.frame(self.viewport, self.view))
        if frame.size != (self._photo.width(), self._photo.height()):
            self._photo = ImageTk.PhotoImage("RGB", frame.size, master=self)
            self.itemconfigure("frame", image=self._photo)
        self._photo.paste(frame)
        if not self.dragging:
            self.delete("gesture")

    def show_ring(self) -> None:
        """Draw the brush's outline around the pointer."""
        x, y = self.winfo_pointerxy()
        self._draw_ring((y - self.winfo_rooty(), x - self.winfo_rootx()))

    def finish(self) -> None:
        """Hand the stroke or the box that is being dragged to the document."""
        gesture, self._gesture = self._gesture, None
        document, zoom = self.editor.document, self.viewport.zoom
        # The document takes whole numbers for the centres of pixels.
        points, radius = np.subtract(self._path, 0.5), self.brush_size / 2 / zoom
        if gesture == "brush":
            document.paint(points, self.label, radius=radius)
        elif gesture == "erase":
            document.erase(points, radius=radius)
        elif gesture == "box":
            corners = np.sort(np.clip([self._path[0], self._path[-1]], 0, document.shape), axis=0)
            is_click = np.ptp(corners, axis=0).min() * zoom < _SMALLEST_BOX
            document.box = None if is_click else corners.ravel()

    def abandon(self) -> None:
        self._gesture = None
        self.delete("gesture")

    def _resized(self, event: "tk.Event[tk.Canvas]") -> None:
        self.viewport = self.viewport.resized((max(event.height, 1), max(event.width, 1)))

    def _pressed(self, event: "tk.Event[tk.Canvas]") -> None:
        if event.num in (4, 5) and self.tk.call("tk", "windowingsystem") == "x11":
            self._scrolled(event, event.num == 4)  # There the wheel is two more buttons.
        elif not self.dragging:
            self._button, self._gesture = event.num, self.tool if event.num == 1 else "pan"
            self._path = [self.viewport.to_image(_point_of(event))]
            self._moved(event)

    def _moved(self, event: "tk.Event[tk.Canvas]") -> None:
        point = _point_of(event)
        if self._gesture == "pan":
            self.viewport = self.viewport.panned(self._path[0], point)
        elif self._gesture:
            self._path.append(self.viewport.to_image(point))
            self._draw_gesture()
        self._draw_ring(point)

    def _released(self, event: "tk.Event[tk.Canvas]") -> None:
        if self.dragging and event.num == self._button:
            self._moved(event)
            self.finish()

    def _scrolled(self, event: "tk.Event[tk.Canvas]", inwards: bool) -> None:
        if not self.dragging:
            factor = ZOOM_STEP if inwards else 1 / ZOOM_STEP
            self.viewport = self.viewport.zoomed(factor, _point_of(event))

    def _draw_gesture(self) -> None:
        """Draw the box, or add the stroke's latest segment."""
        start = self._path[0 if self._gesture == "box" else -2]
        (y0, x0), (y1, x1) = map(self.viewport.to_screen, (start, self._path[-1]))
        if self._gesture == "box":
            self.delete("gesture")
            for colour, width in ("black", 3), ("white", 1):
                self.create_rectangle(x0, y0, x1, y1, outline=colour, width=width, tags="gesture")
            return
        colour = hex_colour(self.editor.document.colours, self.label)
        fill = colour if self._gesture == "brush" else "white"
        self.create_line(
            x0, y0, x1, y1, fill=fill, width=self.brush_size, capstyle="round", tags="gesture"
        )

    def _draw_ring(self, point: Point) -> None:
        self.delete("ring")
        tool = self._gesture or self.tool
        self.configure(cursor="fleur" if tool == "pan" else "crosshair")
        if tool in ("brush", "erase"):
            (y, x), radius = point, max(self.brush_size / 2, 2)
            bounds = x - radius, y - radius, x + radius, y + radius
            for colour, width in ("black", 3), ("white", 1):
                self.create_oval(*bounds, outline=colour, width=width, tags="ring")


def _point_of(event: "tk.Event[tk.Canvas]") -> Point:
    """The centre of the screen's pixel under the pointer."""
    return event.y + 0.5, event.x + 0.5
