"""Which part of an image is on the screen."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from gridcrf_apps._gui.painter.annotation import Array

Shape = tuple[int, int]
Point = tuple[float, float]  # row, column

MAX_ZOOM = 64
_OVERVIEW_PIXELS = 640 * 480


class Viewport(NamedTuple):
    """A screen of `shape` pixels, whose corner is at (`top`, `left`) in an image of `image_shape`.

    `zoom` is the number of screen pixels across one of the image's. In both, pixel (i, j) covers
    the square from (i, j) to (i + 1, j + 1).
    """

    image_shape: Shape
    shape: Shape
    top: float
    left: float
    zoom: float

    @classmethod
    def fitted(cls, image_shape: Shape, shape: Shape) -> "Viewport":
        """The whole image, as large as it fits."""
        return cls(image_shape, shape, 0, 0, 0)._clamped()

    @classmethod
    def filled(cls, image_shape: Shape, shape: Shape | None = None) -> "Viewport":
        """The whole image with no margin, on a screen of its own proportions.

        By default that screen has at most about 640x480 pixels.
        """
        if shape is None:
            zoom = min(math.sqrt(_OVERVIEW_PIXELS / math.prod(image_shape)), 1)
            shape = math.ceil(image_shape[0] * zoom), math.ceil(image_shape[1] * zoom)
        return cls(image_shape, shape, 0, 0, float(np.divide(shape, image_shape).max()))

    @property
    def centre(self) -> Point:
        """The middle of the screen, in its own pixels."""
        return self.shape[0] / 2, self.shape[1] / 2

    def to_image(self, point: Point) -> Point:
        return self.top + point[0] / self.zoom, self.left + point[1] / self.zoom

    def to_screen(self, point: Point) -> Point:
        return (point[0] - self.top) * self.zoom, (point[1] - self.left) * self.zoom

    def zoomed(self, factor: float, around: Point | None = None) -> "Viewport":
        """Zoom, and keep what lies under the screen's point `around` in place."""
        around = around or self.centre
        magnified = self._replace(zoom=self.zoom * factor)._clamped()
        return magnified.panned(self.to_image(around), around)

    def panned(self, place: Point, point: Point) -> "Viewport":
        """Bring the image's `place` to the screen's `point`, as far as the image's edges allow."""
        top, left = place[0] - point[0] / self.zoom, place[1] - point[1] / self.zoom
        return self._replace(top=top, left=left)._clamped()

    def resized(self, shape: Shape) -> "Viewport":
        """For another size of screen. An image that was wholly in view stays so."""
        if self.zoom <= self._fitting_zoom:
            return self.fitted(self.image_shape, shape)
        other = self._replace(shape=shape)._clamped()
        return other.panned(self.to_image(self.centre), other.centre)

    def on_image(self) -> tuple["Viewport", tuple[slice, slice]]:
        """The part of the screen that the image covers, and where that lies on the screen."""
        corners = np.round([self.to_screen((0, 0)), self.to_screen(self.image_shape)])
        start = np.clip(corners[0], 0, np.subtract(self.shape, 1))
        stop = np.clip(corners[1], start + 1, self.shape)
        y0, x0, y1, x1 = map(int, (*start, *stop))
        part = Viewport(self.image_shape, (y1 - y0, x1 - x0), *self.to_image((y0, x0)), self.zoom)
        return part, (slice(y0, y1), slice(x0, x1))

    def sample(self, layer: Array) -> Array:
        """The nearest value for each pixel of the screen. `layer` spans the image, at any size."""
        rows, columns = (
            np.clip(self._centres(layer, axis), 0, layer.shape[axis] - 1).astype(np.intp)
            for axis in (0, 1)
        )
        visible = layer[rows, columns[0] : columns[-1] + 1]
        return np.asarray(visible.take(columns - columns[0], axis=1))

    def interpolate(self, layer: Array) -> Array:
        """Like `sample`, but bilinear."""
        rows, columns = self._centres(layer, 0) - 0.5, self._centres(layer, 1) - 0.5
        top, left = max(math.floor(rows[0]), 0), max(math.floor(columns[0]), 0)
        visible = layer[top : math.ceil(rows[-1]) + 1, left : math.ceil(columns[-1]) + 1]
        down, across = np.divide(layer.shape[:2], self.image_shape) / self.zoom
        matrix = np.array([[across, 0, columns[0] - left], [0, down, rows[0] - top]])
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        return cv2.warpAffine(
            visible, matrix, self.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )

    def _centres(self, layer: Array, axis: int) -> Array:
        """Where the centres of the screen's rows, or of its columns, lie in `layer`."""
        places = (self.top, self.left)[axis] + (np.arange(self.shape[axis]) + 0.5) / self.zoom
        inside = places.clip(0, self.image_shape[axis])
        return np.asarray(inside * layer.shape[axis] / self.image_shape[axis])

    @property
    def _fitting_zoom(self) -> float:
        return min(self.shape[0] / self.image_shape[0], self.shape[1] / self.image_shape[1])

    def _clamped(self) -> "Viewport":
        """Along each axis, the image fills the screen if it is large enough, or else is centred."""
        zoom = max(min(self.zoom, MAX_ZOOM), self._fitting_zoom)

        def clamp(start: float, axis: int) -> float:
            hidden = self.image_shape[axis] - self.shape[axis] / zoom
            return min(max(start, 0), hidden) if hidden > 0 else hidden / 2

        return self._replace(top=clamp(self.top, 0), left=clamp(self.left, 1), zoom=zoom)
