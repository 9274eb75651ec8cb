"""Labelling all that looks like the strokes: a `Segmenter`'s model, fitted anew for each stroke.

The features of the preview's pixels are computed once. In a large image those are every few
pixels of the full size, not a reduced copy, so that one model serves both sizes.
"""

import math
import time
from functools import lru_cache, partial

import numpy as np
from numpy.typing import ArrayLike

from gridcrf._checks import checked_spacing, require_memory
from gridcrf._image.blur import Plane
from gridcrf._image.contrast import mean_contrast
from gridcrf._learn.cascade import Cascade
from gridcrf._learn.colours import ColourSurvey
from gridcrf._learn.describing import COARSE_AFFINITIES, Guides, View, view_of
from gridcrf._learn.features import feature_groups
from gridcrf._learn.field import edge_weights, potts_field
from gridcrf._learn.geometry import Geometry
from gridcrf._learn.inputs import Array, checked_source
from gridcrf._learn.logistic import Logistic, Matrix
from gridcrf._learn.sampling import MOST_CLASSES
from gridcrf._learn.segmenter import Segmenter
from gridcrf._learn.strokes import Canvas, fit_to_strokes, prior_widths
from gridcrf._learn.unary import Unary, standardise, standardising
from gridcrf._process import serial_blas
from gridcrf._regions import Region, Shape, sides_for, tiles, whole
from gridcrf._segment.marks import Marks, obeying
from gridcrf._segment.places import Places
from gridcrf._segment.planes import Grid, Labels, softmin
from gridcrf._segment.potts import Settings, margins, minimise, potts_model
from gridcrf._segment.result import Preview, Segmentation
from gridcrf._segment.tiles import in_tiles, require_room

_PREVIEW_PIXELS = 310_000
_LEVELS = 4  # Wider blurs would tell the unary where the strokes are, not what they look like.
_SURVEYED_PIXELS = 8000
_SQUARE = {2: 96**2, 3: 32**3}  # in which strokes' features are computed, by the number of axes
_SQUARES_KEPT = 4096
_TILE_SIDE = 512
_LEAST_CONTRAST = 1e-6
_EDGE_COSTS = (2, 0, 0, 2, 2)  # for each affinity. Those of single pixels are mostly noise.
_PATCH = 0.25  # The share of a pixel's edges that counts in its probabilities.


class Everywhere:
    """Keeps what no stroke changes. The result depends on the strokes, not on their order."""

    def __init__(self, image: ArrayLike, spacing: ArrayLike | None) -> None:
        lengths = checked_spacing(spacing)
        geometry = Geometry.of(lengths)._replace(levels=_LEVELS)
        source = checked_source(image, "multiscale", len(lengths), "image")
        survey = ColourSurvey(match_exposure=True)
        survey.add(source.image, "image")
        self._spacing = None if spacing is None else tuple(np.asarray(spacing, float).tolist())
        self._colours = survey.colours()
        self._view = view_of(source, self._colours, "multiscale", geometry, "image")
        self._full = Grid(source.shape, lengths)
        preview = self._full.coarsened(_PREVIEW_PIXELS)
        self.shape, self.preview_shape = source.shape, preview.shape

        one_pixel = np.zeros((len(self._colours.axes), *[1] * len(lengths)), np.float32)
        widths = prior_widths(feature_groups(one_pixel, whole(one_pixel.shape[1:]), geometry))
        features, guides, self._scales = _at_preview(self._view, preview.shape, len(widths))
        colours = np.ascontiguousarray(np.moveaxis(guides.smooth, -1, 0))
        self._canvas = Canvas(features, colours, preview.spacing)
        rows = self._canvas.rows
        some = np.random.default_rng(0).integers(len(rows), size=_SURVEYED_PIXELS)
        self._mean, spread = standardising(rows[some])
        self._spread = spread / widths  # One penalty on all weights is then that prior.
        standardise(rows, self._mean, self._spread)
        self._rows_in = lru_cache(_SQUARES_KEPT)(partial(_rows_in, self._view))

        # The first direction is along the last axis. A voxel is held as firmly as a pixel is.
        firmness = np.reciprocal(lengths[::-1]) * 2 / np.reciprocal(lengths).sum()
        self._contrast = np.outer(firmness, _EDGE_COSTS).astype(np.float32)
        # A site of a reduced preview stands for a patch, whose area outgrows its outline.
        zoom = np.divide(self.shape, preview.shape, dtype=np.float32)[::-1, None]
        affinities = guides.fine_affinities(self._scales, whole(preview.shape))
        self._weights = edge_weights(self._contrast / zoom, affinities)

    def preview(self, marks: Marks, settings: Settings) -> Preview:
        """The result at `preview_shape`, for full-size marks."""
        marks = marks.with_rest()
        with serial_blas():
            unary = self._canvas.log_probabilities(self._fitted(marks))
        began = time.perf_counter()
        labels, planes, energy = _solve(unary, self._weights, marks, settings)
        seconds, probabilities = time.perf_counter() - began, np.stack(list(planes), axis=-1)
        return Preview(marks.classes.take(labels), marks.classes, probabilities, energy, seconds)

    def segment(self, marks: Marks, settings: Settings) -> Segmentation:
        """The result at full size."""
        if self.shape == self.preview_shape:
            found = self.preview(marks, settings)
            return Segmentation(found.labels, found.classes, found.probabilities)
        marks = marks.with_rest()
        require_room(self.shape, len(marks.classes))

        def work(window: Region) -> tuple[Labels, Plane]:
            unary = model.log_probabilities(self._view.features(window))
            guides = self._view.guides(window)
            affinities = guides.fine_affinities(self._scales, whole(unary.shape[1:]))
            weights = edge_weights(self._contrast, affinities)
            return _solve(unary, weights, marks.within(window), settings)[:2]

        with serial_blas():
            model = Unary(self._mean, self._spread, self._fitted(marks))
            labels, probabilities = in_tiles(work, self._full, marks.classes, _TILE_SIDE)
        return Segmentation(labels, marks.classes, probabilities)

    def segmenter(self, marks: Marks) -> Segmenter:
        """The model that `segment` solves, without the strokes as constraints."""
        marks, geometry = marks.with_rest(), self._view.geometry
        if len(marks.classes) > MOST_CLASSES:
            raise ValueError(
                f"scribbles may have up to {MOST_CLASSES} classes for a Segmenter, got "
                f"{len(marks.classes)}"
            )
        with serial_blas():
            unary = Unary(self._mean, self._spread, self._fitted(marks))
        coarse = potts_field(len(marks.classes), [1], COARSE_AFFINITIES, geometry.n_axes)
        fine = coarse._replace(trust=np.array([1, 0], np.float32), contrast=self._contrast)
        model = Cascade(
            geometry, marks.classes, self._colours, unary, self._scales, coarse, fine, 1.0
        )
        return Segmenter(spacing=self._spacing, solver="graph-cut")._holding(model)

    def _fitted(self, marks: Marks) -> Logistic:
        require_room(self.shape, len(marks.classes), held=12 * math.prod(self.preview_shape))
        rows = self._rows_at(marks.places)
        stroked = [rows[marks.labels == label] for label in range(len(marks.classes))]
        return fit_to_strokes(stroked, self._canvas)

    def _rows_at(self, places: Array) -> Matrix:
        """The (N, F) standardised features of some pixels."""
        if self.shape == self.preview_shape:
            return self._canvas.features[:, *places].T
        sides = sides_for(_SQUARE[len(self.shape)], self._full.spacing)
        squares = np.ravel_multi_index(tuple(places // np.array(sides)[:, None]), self.shape)
        order = np.argsort(squares, kind="stable")
        rows = np.empty((len(order), len(self._mean)), np.float32)
        for members in np.split(order, np.flatnonzero(np.diff(squares[order])) + 1):
            rows[members] = self._rows_in(places[:, members].astype(np.intp).tobytes())
        standardise(rows, self._mean, self._spread)
        return rows


def _rows_in(view: View, packed: bytes) -> Matrix:
    """The features of pixels that lie close together. Their places come as bytes, to be a key."""
    places = np.frombuffer(packed, np.intp).reshape(len(view.extent), -1)
    box = tuple(slice(int(along.min()), int(along.max()) + 1) for along in places)
    inside = tuple(places - places.min(axis=1, keepdims=True))
    return np.stack([plane[inside] for plane in view.features(box)], axis=1)


def _at_preview(view: View, shape: Shape, count: int) -> tuple[Plane, Guides, Array]:
    """The features and guides of the preview's pixels, and the guides' scales at full size."""
    require_memory(4 * count * math.prod(shape), "the features of image")
    chosen = Places.spanning(shape, view.source.shape).cells()
    features = np.empty((count, *shape), np.float32)
    depth = view.guides(whole((1,) * len(shape))).sharp.shape[-1]
    guides, contrasts = np.empty((2, *shape, depth), np.float32), []
    for tile in tiles(view.extent, view.geometry.tile):
        part, picks = list[slice](), list[Array]()
        for along, span in zip(chosen, tile, strict=True):
            part.append(slice(*np.searchsorted(along, [span.start, span.stop])))
            picks.append(along[part[-1]] - span.start)
        picked = np.ix_(*picks) if shape != view.source.shape else ()
        for index, plane in enumerate(view.features(tile)):
            features[index][tuple(part)] = plane[picked]
        versions = view.guides(tile)
        for guide, version in zip(guides, versions[:2], strict=True):
            guide[tuple(part)] = version[picked]
        contrasts.append(list(map(mean_contrast, versions)))
    scales = np.maximum(2 * np.mean(contrasts, axis=0, dtype=np.float64), _LEAST_CONTRAST)
    return features, Guides(guides[0], guides[1], guides[1]), scales


def _solve(
    unary: Plane, weights: Plane, marks: Marks, settings: Settings
) -> tuple[Labels, Plane, float]:
    """Labels that obey the marks, their (K, ...) probabilities, and their energy."""
    costs, weights = obeying(-unary, marks.counts(unary.shape[1:])), settings.strength * weights
    crf = potts_model(costs, weights)
    found = minimise(crf, settings.solver, costs.argmin(axis=0), settings.seed)
    return found.labels, softmin(margins(costs, weights, found.labels, _PATCH)), found.energy
