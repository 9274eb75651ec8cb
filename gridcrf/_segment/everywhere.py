"""Labelling all that looks like the strokes: a `Segmenter`'s model, fitted anew for each stroke.

The features of the preview's pixels are computed once. In a large image those are every few
pixels of the full size, not a reduced copy, so that one model serves both sizes.
"""

import math
import time

import numpy as np
from numpy.typing import ArrayLike

from gridcrf._checks import ArgumentError, checked_spacing, require_memory
from gridcrf._image.blur import Plane
from gridcrf._image.contrast import mean_contrast
from gridcrf._image.resampling import Grid, Resampler
from gridcrf._image.tones import ToneCurve
from gridcrf._labels.potts import SolverSettings, margins, potts_model
from gridcrf._labels.probabilities import Labels, softmin
from gridcrf._labels.reporter import Reporter
from gridcrf._labels.result import Preview, Segmentation
from gridcrf._labels.tiled import label_in_tiles, require_room
from gridcrf._learn.cascade import Cascade
from gridcrf._learn.colours import ColourSurvey
from gridcrf._learn.features import feature_groups
from gridcrf._learn.field import mixed_affinities, potts_field
from gridcrf._learn.geometry import Geometry
from gridcrf._learn.inputs import Array, checked_source
from gridcrf._learn.logistic import Logistic, Matrix
from gridcrf._learn.sampling import MOST_LEARNED_CLASSES
from gridcrf._learn.segmenter import Segmenter
from gridcrf._learn.unary import Unary, standardise, standardising
from gridcrf._learn.views import COARSE_AFFINITIES, Guides, View, view_of
from gridcrf._process import serial_blas
from gridcrf._regions import Region, Shape, Spacing, sides_for, tiles, whole
from gridcrf._segment.scribbles import Scribbles, constrained
from gridcrf._segment.self_training import PixelFeatures, fit_to_strokes, prior_widths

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

    def __init__(
        self,
        image: ArrayLike,
        spacing: ArrayLike | None,
        tones: ToneCurve | None,
        reporter: Reporter,
    ) -> None:
        lengths = checked_spacing(spacing)
        geometry = Geometry.of(lengths)._replace(levels=_LEVELS)
        source = checked_source(image, "multiscale", len(lengths), "image")
        survey = ColourSurvey(match_exposure=True, tones=tones)
        survey.add(source.image, "image")
        self._spacing = None if spacing is None else tuple(np.asarray(spacing, float).tolist())
        self._colours = survey.colours()
        self._view = view_of(source, self._colours, "multiscale", geometry, "image")
        self._full = Grid(source.shape, lengths)
        preview = self._full.coarsened(_PREVIEW_PIXELS)
        self.shape, self.preview_shape = source.shape, preview.shape

        one_pixel = np.zeros((len(self._colours.axes), *[1] * len(lengths)), np.float32)
        widths = prior_widths(feature_groups(one_pixel, whole(one_pixel.shape[1:]), geometry))
        features, guides, self._scales = _at_preview(
            self._view, preview.shape, len(widths), reporter
        )
        colours = np.ascontiguousarray(np.moveaxis(guides.smooth, -1, 0))
        self._preview = PixelFeatures(features, colours, preview.spacing)
        rows = self._preview.rows
        some = np.random.default_rng(0).integers(len(rows), size=_SURVEYED_PIXELS)
        self._mean, spread = standardising(rows[some])
        self._spread = spread / widths  # One penalty on all weights is then that prior.
        standardise(rows, self._mean, self._spread)
        self._known_rows: dict[bytes, Matrix] = {}  # By the positions of their pixels.

        self._contrast = _contrast_weights(lengths)
        # A site of a reduced preview stands for a patch, whose area outgrows its outline.
        zoom = np.resize(
            np.divide(self.shape, preview.shape, dtype=np.float32)[::-1], len(self._contrast)
        )
        affinities = guides.fine_affinities(self._scales, whole(preview.shape), len(zoom))
        self._weights = mixed_affinities(self._contrast / zoom[:, None], affinities)

    def preview(self, scribbles: Scribbles, settings: SolverSettings) -> Preview:
        """The result at `preview_shape`, for full-size scribbles."""
        scribbles = scribbles.with_rest()
        with serial_blas():
            unary = self._preview.log_probabilities(self._fitted(scribbles, settings.reporter))
        began = time.perf_counter()
        labels, planes, energy = _solve(unary, self._weights, scribbles, settings)
        seconds, probabilities = time.perf_counter() - began, np.stack(list(planes), axis=-1)
        return Preview(
            scribbles.classes.take(labels), scribbles.classes, probabilities, energy, seconds
        )

    def segment(self, scribbles: Scribbles, settings: SolverSettings) -> Segmentation:
        """The result at full size."""
        if self.shape == self.preview_shape:
            found = self.preview(scribbles, settings)
            return Segmentation(found.labels, found.classes, found.probabilities)
        scribbles = scribbles.with_rest()
        require_room(self.shape, len(scribbles.classes))

        def work(window: Region) -> tuple[Labels, Plane]:
            unary = model.log_probabilities(self._view.features(window))
            guides = self._view.guides(window)
            affinities = guides.fine_affinities(
                self._scales, whole(unary.shape[1:]), len(self._contrast)
            )
            weights = mixed_affinities(self._contrast, affinities)
            return _solve(unary, weights, scribbles.within(window), settings)[:2]

        with serial_blas():
            model = Unary(self._mean, self._spread, self._fitted(scribbles, settings.reporter))
            return label_in_tiles(
                work, self._full, scribbles.classes, _TILE_SIDE, settings.reporter
            )

    def segmenter(self, scribbles: Scribbles, settings: SolverSettings) -> Segmenter:
        """The model that `segment` solves, without the strokes as constraints."""
        scribbles, geometry = scribbles.with_rest(), self._view.geometry
        if len(scribbles.classes) > MOST_LEARNED_CLASSES:
            raise ArgumentError(
                "scribbles",
                f"may have up to {MOST_LEARNED_CLASSES} classes for a Segmenter, got "
                f"{len(scribbles.classes)}",
            )
        with serial_blas():
            unary = Unary(self._mean, self._spread, self._fitted(scribbles, settings.reporter))
        coarse = potts_field(len(scribbles.classes), [1], COARSE_AFFINITIES, geometry.n_axes)
        fine = potts_field(len(scribbles.classes), [1, 0], len(_EDGE_COSTS), len(self._contrast))
        fine = fine._replace(contrast=self._contrast)
        model = Cascade(
            geometry, scribbles.classes, self._colours, unary, self._scales, coarse, fine, 1.0
        )
        solver, strength, seed = settings.solver or "graph-cut", settings.strength, settings.seed
        estimator = Segmenter(
            spacing=self._spacing, match_exposure=True, solver=solver, strength=strength, seed=seed
        )
        return estimator._holding(model)

    def _fitted(self, scribbles: Scribbles, reporter: Reporter) -> Logistic:
        require_room(
            self.shape, len(scribbles.classes), costs_per_class=12 * math.prod(self.preview_shape)
        )
        rows = self._rows_at(scribbles.positions, reporter)
        stroked = [rows[scribbles.labels == label] for label in range(len(scribbles.classes))]
        return fit_to_strokes(stroked, self._preview, reporter)

    def _rows_at(self, positions: Array, reporter: Reporter) -> Matrix:
        """The (N, F) standardised features of some pixels."""
        if self.shape == self.preview_shape:
            return self._preview.features[:, *positions].T
        sides = sides_for(_SQUARE[len(self.shape)], self._full.spacing)
        squares = np.ravel_multi_index(tuple(positions // np.array(sides)[:, None]), self.shape)
        order = np.argsort(squares, kind="stable")
        rows = np.empty((len(order), len(self._mean)), np.float32)
        for members in np.split(order, np.flatnonzero(np.diff(squares[order])) + 1):
            reporter.pulse()
            key = positions[:, members].tobytes()
            if key not in self._known_rows:
                self._known_rows[key] = _rows_in(self._view, positions[:, members])
            rows[members] = self._known_rows[key]
        for key in list(self._known_rows)[:-_SQUARES_KEPT]:
            del self._known_rows[key]
        standardise(rows, self._mean, self._spread)
        return rows


def _contrast_weights(spacing: Spacing) -> Plane:
    """(D, B): the weight of each affinity in each direction. The first is the last axis."""
    if len(spacing) > 2:  # A voxel's edges weigh as much as a pixel's.
        per_edge = np.reciprocal(spacing[::-1]) * 2 / np.reciprocal(spacing).sum()
        return np.outer(per_edge, _EDGE_COSTS).astype(np.float32)
    # Without diagonals, outlines come out boxy. With them, each outline cuts twice the weight.
    weights = np.tile(np.array(_EDGE_COSTS, np.float32) / 2, (4, 1))
    weights[2:, 0] /= math.sqrt(2)  # The other affinities are divided by their length already.
    return np.asarray(weights, np.float32)


def _rows_in(view: View, positions: Array) -> Matrix:
    """The features of pixels that lie close together."""
    box = tuple(slice(int(along.min()), int(along.max()) + 1) for along in positions)
    inside = tuple(positions - positions.min(axis=1, keepdims=True))
    return np.stack([plane[inside] for plane in view.features(box)], axis=1)


def _at_preview(
    view: View, shape: Shape, count: int, reporter: Reporter
) -> tuple[Plane, Guides, Array]:
    """The features and guides of the preview's pixels, and the guides' scales at full size."""
    require_memory(4 * count * math.prod(shape), "the features of image")
    chosen = Resampler.spanning(shape, view.source.shape).cells()
    features = np.empty((count, *shape), np.float32)
    depth = view.guides(whole((1,) * len(shape))).sharp.shape[-1]
    guides, contrasts = np.empty((2, *shape, depth), np.float32), []
    for tile in (parts := tiles(view.extent, view.geometry.tile)):
        reporter.advance(0.9 / len(parts))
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
    unary: Plane, weights: Plane, scribbles: Scribbles, settings: SolverSettings
) -> tuple[Labels, Plane, float]:
    """Labels that obey the scribbles, their (K, ...) probabilities, and their energy."""
    costs, weights = (
        constrained(-unary, scribbles.counts(unary.shape[1:])),
        settings.strength * weights,
    )
    crf = potts_model(costs, weights)
    found = settings.minimise(crf, costs.argmin(axis=0))
    return found.labels, softmin(margins(costs, weights, found.labels, _PATCH)), found.energy
