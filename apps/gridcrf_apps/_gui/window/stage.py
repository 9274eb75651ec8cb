"""The part of the window that shows the picture, and what the mouse does there."""

from typing import Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from matplotlib.transforms import Bbox, IdentityTransform

from gridcrf import Segmentation
from gridcrf.io._depth import Pixels
from gridcrf_apps._gui.painter import rendering
from gridcrf_apps._gui.painter.marks import brush
from gridcrf_apps._gui.painter.painter import Painter
from gridcrf_apps._gui.painter.rendering import Box, SoftEdge, View, Viewport
from gridcrf_apps._gui.window.controls import BACKDROP, DPI

Tool = Literal["brush", "erase", "box", "pan"]
Point = tuple[float, float]  # (x, y) in the figure's pixels, from its lower left corner

_MOST_ZOOM = 40
_SMALLEST_BOX = 4  # In screen pixels. Anything less is a click, which removes the box.
_MARGIN = 12
_RING_REACH = 8


class Stage(Artist):
    """Draws frames that already have the screen's resolution, which `imshow` would resample.

    It keeps three layers, each redone only when it has to be: the photo, the result over it, and
    the strokes. A stroke is drawn on the screen's layer as it grows, and goes to the painter once
    it is complete.
    """

    def __init__(self, figure: Figure, painter: Painter, left: float, bottom: float) -> None:
        super().__init__()
        self._figure, self._dpi = figure, figure.dpi_scale_trans
        self._inset = left / DPI, bottom / DPI
        self.tool: Tool = "brush"
        self.label, self.brush_size = 1, 10.0
        self._view: View = "overlay"
        self.opacity = rendering.USUAL_OPACITY
        self._pointer: Point | None = None
        self._gesture: Tool | None = None
        self._path: list[tuple[float, float]] = []  # (row, column) in the image
        self._laid_out: Viewport | None = None
        self._photo: Pixels | None = None
        self._shaded: Pixels | None = None
        self._strokes: Pixels | None = None
        self._source: rendering.Photo | None = None
        self._result: Segmentation | None = None
        self._edge: SoftEdge | None = None
        self._visited: list[Point] = []  # by the pointer, since the last drawing
        self.needs_drawing = True
        self.open(painter)
        figure.add_artist(self)

    def open(self, painter: Painter) -> None:
        self._painter, self._gesture = painter, None
        self.colours = rendering.colour_table(painter._colours)
        self._magnification, self._centre = 1.0, (painter.shape[0] / 2, painter.shape[1] / 2)
        self.show_contrast(rendering.usual_contrast(painter._pixels))
        self.show_result(None)

    @property
    def bounds(self) -> Bbox:
        left, bottom = np.round(self._dpi.transform(self._inset))
        width, height = map(int, self._figure.bbox.size)
        return Bbox([[left, bottom], [max(width, left + 1), max(height, bottom + 1)]])

    @property
    def dragging(self) -> bool:
        return self._gesture is not None

    @property
    def view(self) -> View:
        return self._view

    @property
    def zoom(self) -> float:
        """Screen pixels for each of the image's."""
        room = np.maximum(np.flip(self.bounds.size) - 2 * _MARGIN, 1)
        return float(self._magnification * min(room / self._painter.shape))

    def show(self, view: View) -> None:
        self._view, self._shaded, self.needs_drawing = view, None, True

    def show_result(self, result: Segmentation | None) -> None:
        """Its cut-out has a hard edge until `show_edge`."""
        self._result, self._edge = result, None
        self.show(self._view)

    def show_edge(self, edge: SoftEdge) -> None:
        self._edge = edge
        self.show(self._view)

    def show_opacity(self, opacity: float) -> None:
        self.opacity = opacity
        self.show("overlay")

    def show_contrast(self, contrast: float) -> None:
        self.contrast, self._source, self._photo, self.needs_drawing = contrast, None, None, True

    def marks_changed(self) -> None:
        self._strokes, self.needs_drawing = None, True

    def magnify(self, factor: float, around: Point | None = None) -> None:
        """Zoom, and keep the place under `around` where it is."""
        around = around or tuple(self.bounds.get_points().mean(axis=0))
        held = self._to_image(around)
        most = max(_MOST_ZOOM * self._magnification / self.zoom, 1)
        self._magnification = min(max(self._magnification * factor, 1), most)
        self._bring(held, around)

    def shift(self, right: float, up: float) -> None:
        """Move the view by shares of its size."""
        width, height = self.bounds.size
        self._bring(self._to_image((right * width, up * height)), (0, 0))

    def press(self, point: Point, tool: Tool) -> None:
        self._gesture, self._path = tool, [self._to_image(point)]
        self.needs_drawing |= self._view == "cutout"  # Its strokes show only while painting.
        self.move(point)

    def move(self, point: Point | None) -> None:
        """None means that the pointer is elsewhere."""
        self._visited += [place for place in (self._pointer, point) if place]
        self._pointer = point
        if point is None or self._gesture is None:
            return
        if self._gesture == "pan":
            self._bring(self._path[0], point)
            return
        self._path.append(self._to_image(point))
        self.needs_drawing |= self._gesture == "box"
        if self._strokes is not None:
            self._trace(self._strokes, self._path[-2:])

    def release(self) -> bool:
        """Finish the gesture, and return whether it may have changed the marks."""
        gesture, self._gesture = self._gesture, None
        if gesture in (None, "pan"):
            return False
        points, radius = np.subtract(self._path, 0.5), self._radius / self.zoom
        if gesture == "brush":
            self._painter.paint(points, self.label, radius=radius)
        elif gesture == "erase":
            self._painter.erase(points, radius=radius)
        else:
            top, left, bottom, right = box = self._dragged_box()
            is_click = min(bottom - top, right - left) * self.zoom < _SMALLEST_BOX
            self._painter.box = None if is_click else box
        return True

    @property
    def outdated(self) -> bool:
        return self.needs_drawing or bool(self._visited)

    def cancel(self) -> None:
        self._gesture = None
        self.marks_changed()

    def redraw(self) -> Bbox | None:
        """Draw what has changed, and return where. Under a moving brush, that is a small patch."""
        area = self.bounds
        if not self.needs_drawing:
            if not self._visited:
                return None
            reach = self._radius + _RING_REACH
            corners = np.min(self._visited, axis=0) - reach, np.max(self._visited, axis=0) + reach
            area = Bbox(np.clip(corners, area.min, area.max).round())
        self._draw_area(self._figure.canvas.get_renderer(), area)  # type: ignore[attr-defined]
        return area

    def draw(self, renderer: RendererBase) -> None:
        self._draw_area(renderer, self.bounds)

    def _draw_area(self, renderer: RendererBase, area: Bbox) -> None:
        self.needs_drawing, self._visited = False, []
        viewport, (x, y) = self.layout()
        backdrop = Rectangle((area.x0, area.y0), *area.size, color=BACKDROP, lw=0, aa=False)
        self._draw_shape(renderer, backdrop, area)
        corners = [[y - area.y1, area.x0 - x], [y - area.y0, area.x1 - x]]
        (top, left), (bottom, right) = np.clip(corners, 0, viewport.shape).astype(int).tolist()
        if top < bottom and left < right:
            frame, context = self._compose(viewport, (top, left, bottom, right)), renderer.new_gc()
            renderer.draw_image(context, x + left, y - bottom, frame[::-1])
            context.restore()
        if self._pointer and (self._gesture or self.tool) in ("brush", "erase"):
            for colour, width in ("black", 2.0), ("white", 0.9):
                ring = Circle(self._pointer, max(self._radius, 2), fill=False, ec=colour, lw=width)
                self._draw_shape(renderer, ring, area)

    def _draw_shape(self, renderer: RendererBase, shape: Rectangle | Circle, area: Bbox) -> None:
        shape.set(transform=IdentityTransform(), clip_box=area)
        shape.draw(renderer)

    @property
    def _radius(self) -> float:
        """The brush's, in screen pixels."""
        return self.brush_size / 2 * self._figure.dpi / DPI

    def layout(self) -> tuple[Viewport, tuple[int, int]]:
        """The visible part of the image, and the figure's pixel at its upper left corner."""
        bounds, zoom, extent = self.bounds, self.zoom, np.array(self._painter.shape)
        room = np.flip(bounds.size).astype(int)
        shape = np.clip(np.round(extent * zoom).astype(int), 1, room)
        top, left = np.clip(
            self._centre - shape / zoom / 2, 0, np.maximum(extent - shape / zoom, 0)
        )
        down, across = (room - shape) // 2
        viewport = Viewport(self._painter.shape, tuple(shape.tolist()), top, left, zoom)
        return viewport, (int(bounds.x0 + across), int(bounds.y1 - down))

    def _to_image(self, point: Point) -> tuple[float, float]:
        viewport, (x, y) = self.layout()
        return viewport.to_image(y - point[1], point[0] - x)

    def _bring(self, place: tuple[float, float], point: Point) -> None:
        """Pan so that the image's `place` is at `point`, as far as the image's edges allow."""
        viewport, _ = self.layout()
        centre = viewport.to_image(viewport.shape[0] / 2, viewport.shape[1] / 2)
        row, column = np.add(centre, place) - self._to_image(point)
        self._centre, self.needs_drawing = (row, column), True

    def _dragged_box(self) -> tuple[float, float, float, float]:
        corners = np.clip([self._path[0], self._path[-1]], 0, self._painter.shape)
        (top, left), (bottom, right) = np.sort(corners, axis=0).tolist()
        return top, left, bottom, right

    def _trace(self, strokes: Pixels, path: list[tuple[float, float]]) -> None:
        if self._laid_out and self._gesture in ("brush", "erase"):
            points = np.array([self._laid_out.to_frame(*place) for place in path]) - 0.5
            brush(strokes, points, self.label if self._gesture == "brush" else 0, self._radius)

    def _compose(self, viewport: Viewport, part: Box) -> Pixels:
        """One `part` of the frame that `viewport` shows."""
        painter = self._painter
        self._source = source = self._source or rendering.Photo(painter._pixels, self.contrast)
        if self._photo is None or viewport != self._laid_out:
            self._laid_out, self._photo = viewport, source.frame(viewport)
            self._shaded = self._strokes = None
        if self._shaded is None:
            self._shaded = self._photo
            if self._edge and self._view == "cutout":
                self._shaded = source.cut_out(viewport, self._edge)
            elif self._result:
                look = self._view, self.colours, painter.keep, self.opacity
                self._shaded = rendering.draw_result(self._photo, viewport, self._result, *look)
        if self._strokes is None:
            self._strokes = rendering.sample_strokes(painter.scribbles, viewport).astype(np.uint16)
            self._trace(self._strokes, self._path)

        # One pixel more, because the rim of a stroke just outside the part reaches into it.
        top, left = max(part[0] - 1, 0), max(part[1] - 1, 0)
        window = np.s_[top : part[2] + 1, left : part[3] + 1]
        frame = self._shaded[window].copy()
        if self._view != "cutout" or self._result is None or self._gesture not in (None, "pan"):
            rendering.draw_strokes(frame, self._strokes[window], self.colours)
            if box := self._dragged_box() if self._gesture == "box" else painter.box:
                row, column = viewport.to_image(top, left)
                rendering.draw_box(frame, viewport._replace(top=row, left=column), box)
        return frame[part[0] - top : part[2] - top, part[1] - left : part[3] - left]
