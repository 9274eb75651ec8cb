"""Draw an image, its segmentation and its strokes for a viewport.

Every layer is resampled to the screen first, so a frame costs about the same for any size of image,
and outlines are one screen pixel wide at any zoom. While it is drawn a frame is RGBA, whose pixels
can be moved as single 32-bit words.
"""

import math
from typing import Literal, NamedTuple, get_args

import cv2
import numpy as np

import gridcrf
from gridcrf import Segmentation
from gridcrf.support import ArgumentError, contrast_limits, for_screen, full_scale
from gridcrf_apps._gui.painter.annotation import Array, Box
from gridcrf_apps._gui.painter.document import Document
from gridcrf_apps._gui.painter.palette import colour_table
from gridcrf_apps._gui.painter.viewport import Shape, Viewport

View = Literal["overlay", "uncertainty", "cutout", "photo"]

VIEW_NAMES: dict[View, str] = {
    "overlay": "Overlay",
    "uncertainty": "Uncertainty",
    "cutout": "Cut-out",
    "photo": "Photo",
}
CONTRASTS = 0, 1, 1.5, 2, 3, 5, 8, 12, 20, 40  # The steps that the front ends offer.
BACKDROP = 40  # The grey around the image.

_CLEAR = 200  # The grey behind an image's transparent pixels.
_SQUARE_PIXELS_ZOOM = 3  # From this zoom on, pixels are drawn as squares.
_PYRAMID_TOP = 256  # Pixels along the longer side.
_CHEQUER_SIDE = 10
_MAX_WIDENING = 32
_WHITE, _DARK = (np.array([grey] * 3 + [255], np.uint8).view(np.uint32) for grey in (255, 20))
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class SoftEdge(NamedTuple):
    """The cut-out of the classes in `keep`, from `gridcrf.matte` and `gridcrf.unmix`."""

    keep: frozenset[int]
    alpha: Array
    colours: Array


def soft_edge(document: Document, result: Segmentation) -> SoftEdge:
    """The edge that `Document.save` would give a cut-out, at the size of `result`."""
    keep = document.keep
    kept = np.isin(result.labels, list(keep))
    pixels = _reduced(document.pixels, (kept.shape[0], kept.shape[1]))
    alpha = gridcrf.matte(pixels, kept)
    return SoftEdge(keep, alpha, gridcrf.unmix(pixels, alpha))


class Renderer:
    """Draws a document's frames. It keeps the image as a pyramid, so that no zoom aliases.

    Attributes
    ----------
    contrast
        0 shows the values as they are stored, 1 stretches their range, and more brings out the
        shadows. It starts at 1 for a picture that is dark or has more than 8 bits.
    opacity
        Of the overlay's tint.
    """

    def __init__(self, document: Document) -> None:
        self._document, pixels = document, document.pixels
        self.contrast = float(contrast_limits(pixels) != contrast_limits(pixels, stretch=False))
        self.opacity = 0.4
        self._pyramid_contrast: float | None = None
        self._limits: list[tuple[float, float]] = []
        self._pyramid: list[Array] = []

    def frame(
        self,
        viewport: Viewport,
        view: View,
        result: Segmentation | None,
        edge: SoftEdge | None = None,
    ) -> Array:
        """8-bit RGB of the viewport's shape. Without an `edge`, a cut-out's is hard."""
        if view not in get_args(View):
            raise ArgumentError("view", f"must be one of {', '.join(get_args(View))}, got {view!r}")
        part, on_screen = viewport.on_image()
        frame, annotation = self._photo(part), self._document.annotation
        if result and view == "cutout":
            frame = self._cut_out(frame, part, result, edge)
        else:
            if result and view == "overlay":
                labels = part.sample(result.labels)
                frame = _overlay(frame, labels, self._table(labels), self.opacity)
            elif result and view == "uncertainty":
                frame = _heat_map(frame, _sample_uncertainty(result, part))
            strokes = _sample_strokes(annotation.scribbles, part)
            _draw_strokes(frame, strokes, self._table(strokes))
            if annotation.box:
                _draw_box(frame, part, annotation.box)
        screen = np.full((*viewport.shape, 3), BACKDROP, np.uint8)
        screen[on_screen] = cv2.cvtColor(frame, cv2.COLOR_RGBA2RGB)
        return screen

    def _table(self, labels: Array) -> Array:
        return colour_table(self._document.colours, int(labels.max()))

    def _photo(self, viewport: Viewport) -> Array:
        if self._pyramid_contrast != self.contrast:
            self._build_pyramid(self.contrast)
        pyramid = self._pyramid
        if viewport.zoom >= _SQUARE_PIXELS_ZOOM:
            return viewport.sample(pyramid[0])
        level = min(max(math.floor(0.3 - math.log2(viewport.zoom)), 0), len(pyramid) - 1)
        return viewport.interpolate(pyramid[level])

    def _build_pyramid(self, contrast: float) -> None:
        pixels, alpha = self._document.pixels, self._document.image.alpha
        limits = contrast_limits(pixels, stretch=contrast > 0)
        self._limits = [(low, low + (high - low) / (contrast or 1)) for low, high in limits]
        shown: Array = for_screen(pixels, self._limits)
        if alpha is not None:
            opacity = np.asarray(alpha / full_scale(alpha.dtype), np.float32).clip(0, 1)
            shown = cv2.blendLinear(shown, np.full_like(shown, _CLEAR), opacity, 1 - opacity)
        pyramid = [cv2.cvtColor(shown, cv2.COLOR_RGB2RGBA)]
        while max(pyramid[-1].shape[:2]) > _PYRAMID_TOP:
            half = [max(side // 2, 1) for side in pyramid[-1].shape[1::-1]]
            pyramid.append(cv2.resize(pyramid[-1], half, interpolation=cv2.INTER_AREA))
        self._pyramid_contrast, self._pyramid = contrast, pyramid

    def _cut_out(
        self, photo: Array, viewport: Viewport, result: Segmentation, edge: SoftEdge | None
    ) -> Array:
        board = _chequerboard(viewport.shape)
        if edge is None:
            kept = np.isin(viewport.sample(result.labels), list(self._document.keep))
            return cv2.copyTo(photo, kept.view(np.uint8), board)
        alpha = viewport.sample(edge.alpha)
        fringe = (alpha > 0) & (alpha < 0.999)
        if fringe.any():
            unmixed = viewport.sample(edge.colours)[fringe]
            photo[fringe, :3] = for_screen(unmixed[None], self._limits)[0]
        return cv2.blendLinear(photo, board, alpha, 1 - alpha)


def _overlay(photo: Array, labels: Array, table: Array, opacity: float) -> Array:
    """Tint each class, and outline it in white."""
    tint = _words(table).take(labels)[..., None].view(np.uint8)
    frame = cv2.addWeighted(photo, 1 - opacity, tint, opacity, 0)
    words = _words(frame)
    words[1:][labels[1:] != labels[:-1]] = _WHITE
    words[:, 1:][labels[:, 1:] != labels[:, :-1]] = _WHITE
    return frame


def _sample_uncertainty(result: Segmentation, viewport: Viewport) -> Array:
    labels, probabilities = viewport.sample(result.labels), viewport.sample(result.probabilities)
    return Segmentation(labels, result.classes, probabilities).uncertainty


def _heat_map(photo: Array, uncertainty: Array) -> Array:
    # The square root brings out mild uncertainty.
    levels = (255 * np.sqrt(uncertainty.clip(0, 1))).astype(np.uint8)
    heat = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGBA)
    grey = cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGBA2GRAY), cv2.COLOR_GRAY2RGBA)
    return cv2.addWeighted(grey, 0.35, heat, 0.9, 0)


def _sample_strokes(scribbles: Array, viewport: Viewport) -> Array:
    """The strokes on the screen. When zoomed out they are widened, or thin ones would vanish."""
    width = min(math.ceil(1 / viewport.zoom), _MAX_WIDENING)
    if width > 1:
        scribbles = cv2.dilate(scribbles, np.ones((width, width), np.uint8))
    return viewport.sample(scribbles)


def _draw_strokes(frame: Array, strokes: Array, table: Array) -> None:
    """A dark rim keeps a stroke visible on a picture of its own colour."""
    painted, words = strokes > 0, _words(frame)
    words[cv2.dilate(painted.view(np.uint8), _CROSS).view(bool)] = _DARK
    words[painted] = _words(table).take(strokes[painted])


def _draw_box(frame: Array, viewport: Viewport, box: Box) -> None:
    start, stop = (
        [round(place) for place in viewport.to_screen(corner)[::-1]]
        for corner in (box[:2], box[2:])
    )
    cv2.rectangle(frame, start, stop, (20, 20, 20, 255), 3)
    cv2.rectangle(frame, start, stop, (255, 255, 255, 255), 1)


def _reduced(image: Array, shape: Shape) -> Array:
    """An image of any type and any number of channels, at a smaller `shape`."""
    if image.shape[:2] == shape:
        return image
    planes = (plane.astype(np.float32) for plane in np.moveaxis(np.atleast_3d(image), -1, 0))
    return np.dstack([cv2.resize(p, shape[::-1], interpolation=cv2.INTER_AREA) for p in planes])


def _chequerboard(shape: Shape) -> Array:
    rows, columns = (np.arange(side) // _CHEQUER_SIDE % 2 == 0 for side in shape)
    board = np.where(rows[:, None] ^ columns, np.uint8(235), np.uint8(200))
    return cv2.cvtColor(board, cv2.COLOR_GRAY2RGBA)


def _words(rgba: Array) -> Array:
    return rgba.view(np.uint32)[..., 0]
