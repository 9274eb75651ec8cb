"""Draw a photo, its segmentation and its strokes at the size of a screen.

Every layer is resampled to the screen first, so a frame costs the same for any size of photo.
Frames are (h, w, 4) RGBA, whose pixels can be moved as single 32-bit words.
"""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

import cv2
import numpy as np

from gridcrf import Segmentation
from gridcrf.io import PALETTE, Mask
from gridcrf.io._depth import Pixels
from gridcrf.io._palette import Colour
from gridcrf_apps._plots.screen import contrast_limits, for_screen

Shape = tuple[int, int]
Box = tuple[int, int, int, int]
View = Literal["overlay", "uncertainty", "cutout", "photo"]

MAX_CLASS = 65535
USUAL_OPACITY = 0.4
_DARK_WHITE = 100  # An 8-bit picture is dark if hardly any value is above this.
_SHOWS_PIXELS = 4  # From this zoom on, pixels are drawn as squares.
_CHECKER = 10
_MOST_WIDENING = 32
_WHITE, _DARK = (np.array([grey] * 3 + [255], np.uint8).view(np.uint32) for grey in (255, 20))
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class Viewport(NamedTuple):
    """A frame of `shape`, whose corner is at (`top`, `left`) in an image of shape `extent`.

    In both, pixel (i, j) covers the square from (i, j) to (i + 1, j + 1).
    """

    extent: Shape
    shape: Shape
    top: float
    left: float
    zoom: float

    @classmethod
    def whole(cls, extent: Shape, shape: Shape) -> "Viewport":
        return cls(extent, shape, 0, 0, max(shape) / max(extent))

    def to_image(self, row: float, column: float) -> tuple[float, float]:
        return self.top + row / self.zoom, self.left + column / self.zoom

    def to_frame(self, row: float, column: float) -> tuple[float, float]:
        return (row - self.top) * self.zoom, (column - self.left) * self.zoom

    def sample(self, layer: Pixels, smooth: bool = False) -> Pixels:
        """Resample a layer that spans the image, at whatever resolution it has."""
        down, across = (layer.shape[axis] / self.extent[axis] for axis in (0, 1))
        row, column = self.to_image(0.5, 0.5)
        matrix = [
            [across / self.zoom, 0, column * across - 0.5],
            [0, down / self.zoom, row * down - 0.5],
        ]
        flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST)
        return cv2.warpAffine(
            layer, np.array(matrix), self.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )


class SoftEdge(NamedTuple):
    """A cut-out at the preview's size: from `gridcrf.matte`, and from `gridcrf.unmix`."""

    alpha: Pixels
    colours: Pixels


def usual_contrast(image: Pixels) -> float:
    """1 for an image that would be hard to see as it is stored, and otherwise 0."""
    is_dark = max(white for _, white in contrast_limits(image, stretch=True)) < _DARK_WHITE
    return float(image.itemsize > 1 or is_dark)


class Photo:
    """An image and its halvings, so that any zoom is drawn quickly and without aliasing.

    A `contrast` of 0 shows the whole range of its type, and 1 the range that it uses. Above 1, only
    that part of the range is shown, from the dark end. None is 0 for 8 bits, and 1 for more.
    """

    def __init__(self, image: Pixels, contrast: float | None = None) -> None:
        limits = contrast_limits(image, None if contrast is None else contrast > 0)
        self.limits = [(low, low + (high - low) / (contrast or 1)) for low, high in limits]
        self._levels = [cv2.cvtColor(for_screen(image, self.limits), cv2.COLOR_RGB2RGBA)]
        while min(self._levels[-1].shape[:2]) > 1:
            height, width = self._levels[-1].shape[:2]
            half = width // 2, height // 2
            self._levels.append(cv2.resize(self._levels[-1], half, interpolation=cv2.INTER_AREA))

    def frame(self, viewport: Viewport) -> Pixels:
        level = min(max(math.floor(0.3 - math.log2(viewport.zoom)), 0), len(self._levels) - 1)
        return viewport.sample(self._levels[level], smooth=viewport.zoom < _SHOWS_PIXELS)

    def cut_out(self, viewport: Viewport, edge: SoftEdge) -> Pixels:
        smooth = viewport.zoom < _SHOWS_PIXELS
        alpha = viewport.sample(edge.alpha, smooth)
        unmixed = cv2.cvtColor(for_screen(edge.colours, self.limits), cv2.COLOR_RGB2RGBA)
        is_solid = (alpha > 0.999).view(np.uint8)
        front = cv2.copyTo(self.frame(viewport), is_solid, viewport.sample(unmixed, smooth))
        return cv2.blendLinear(front, _chequerboard(viewport.shape), alpha, 1 - alpha)


def reduced(image: Pixels, shape: Shape) -> Pixels:
    """An image of any type and any number of channels, at a smaller `shape`."""
    if image.shape[:2] == shape:
        return image
    planes = (plane.astype(np.float32) for plane in np.moveaxis(np.atleast_3d(image), -1, 0))
    return np.dstack([cv2.resize(p, shape[::-1], interpolation=cv2.INTER_AREA) for p in planes])


def colour_table(colours: Mapping[int, Colour]) -> Pixels:
    """The RGBA colour of every class: as given, or else the one that it has in a mask file."""
    table = np.full((MAX_CLASS + 1, 4), 255, np.uint8)
    table[0, :3] = PALETTE[0]
    table[1:, :3] = np.resize(PALETTE[1:], (MAX_CLASS, 3))
    for label, colour in colours.items():
        if 0 < label <= MAX_CLASS:
            table[label, :3] = colour
    return table


def draw_result(
    photo: Pixels,
    viewport: Viewport,
    result: Segmentation,
    view: View,
    table: Pixels,
    keep: frozenset[int],
    opacity: float = USUAL_OPACITY,
) -> Pixels:
    """A new frame: `photo`, which is a frame, under one view of `result`."""
    if view == "photo":
        return photo.copy()
    labels = viewport.sample(result.labels)
    if view == "cutout":
        kept = np.isin(labels, list(keep)).view(np.uint8)
        return cv2.copyTo(photo, kept, _chequerboard(viewport.shape))
    if view == "overlay":
        tint = _words(table).take(labels)[..., None].view(np.uint8)
        frame = cv2.addWeighted(photo, 1 - opacity, tint, opacity, 0)
        _words(frame)[cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, _CROSS) > 0] = _WHITE
        return frame
    # The root brings out mild doubt, which is where a stroke helps when the outline looks settled.
    doubt = viewport.sample((255 * np.sqrt(result.uncertainty)).astype(np.uint8), smooth=True)
    heat = cv2.cvtColor(cv2.applyColorMap(doubt, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGBA)
    grey = cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGBA2GRAY), cv2.COLOR_GRAY2RGBA)
    return cv2.addWeighted(grey, 0.35, heat, 0.9, 0)


def sample_strokes(strokes: Pixels, viewport: Viewport) -> Pixels:
    """The strokes at the frame's size. Thin ones are widened first, or they would vanish."""
    width = min(math.ceil(1 / viewport.zoom), _MOST_WIDENING)
    if width > 1:
        strokes = cv2.dilate(strokes, np.ones((width, width), np.uint8))
    return viewport.sample(strokes)


def draw_strokes(frame: Pixels, strokes: Pixels, table: Pixels) -> None:
    """Draw strokes of the frame's size, with a dark rim that shows on a photo of their colour."""
    painted = strokes > 0
    words = _words(frame)
    words[cv2.dilate(painted.view(np.uint8), _CROSS).view(bool)] = _DARK
    words[painted] = _words(table).take(strokes[painted])


def draw_box(frame: Pixels, viewport: Viewport, box: tuple[float, float, float, float]) -> None:
    start, stop = (
        [round(place) for place in viewport.to_frame(*corner)[::-1]]
        for corner in (box[:2], box[2:])
    )
    cv2.rectangle(frame, start, stop, (20, 20, 20, 255), 3)
    cv2.rectangle(frame, start, stop, (255, 255, 255, 255), 1)


def with_strokes(image: Pixels, strokes: Mask, shape: Shape) -> Pixels:
    """An RGB picture of `shape`: the image with its strokes."""
    viewport = Viewport.whole((image.shape[0], image.shape[1]), shape)
    frame = Photo(image).frame(viewport)
    shown = sample_strokes(strokes.labels.astype(np.uint16), viewport)
    draw_strokes(frame, shown, colour_table(strokes.colours))
    return frame[..., :3]


def _chequerboard(shape: Shape) -> Pixels:
    rows, columns = (np.arange(side) // _CHECKER % 2 == 0 for side in shape)
    board = np.where(rows[:, None] ^ columns, np.uint8(235), np.uint8(200))
    return cv2.cvtColor(board, cv2.COLOR_GRAY2RGBA)


def _words(rgba: Pixels) -> Pixels:
    return rgba.view(np.uint32)[..., 0]
