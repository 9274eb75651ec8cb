"""Segmentation of objects, stroke by stroke: first on the coarse grid, and then on the pixels.

The first strokes give labels, and each later stroke corrects the labels before it. So the result
depends only on the image, the settings and the strokes in their order. The labels after each stroke
are cached under a digest of the strokes so far, which makes the next stroke and an undo quick.
"""

import math
import os
import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from gridcrf._image.planes import Mask
from gridcrf._image.resampling import Resampler
from gridcrf._labels.potts import SolverSettings
from gridcrf._labels.probabilities import Labels, one_hot
from gridcrf._labels.result import Preview, Segmentation
from gridcrf._labels.tiled import require_room
from gridcrf._models.grid import GridCRF
from gridcrf._regions import Spacing
from gridcrf._segment.coarse_labels import CoarseLabels, Labeller
from gridcrf._segment.islands import without_islands
from gridcrf._segment.pixel_field import PixelField, PreviewTerms
from gridcrf._segment.sam_labeller import SamLabeller
from gridcrf._segment.scribbles import Scribbles
from gridcrf._segment.stroke_labeller import StrokeLabeller
from gridcrf._segment.stroke_order import stroke_keys

_BOXED_ISLAND = 0.1  # In a box, a part with no stroke stays if it passes this share of the largest.
_LEEWAY = 2  # Cells around a correction, where its outline may settle.
_MOST_CACHED = 4e7  # Pixels times classes.


class _State(NamedTuple):
    """The labels after some strokes."""

    classes: Labels
    coarse: CoarseLabels
    labels: Labels  # At the preview's size.
    allowed: Mask | None  # (K, ...). After a correction, most pixels must keep their label.


class CoarseToFine:
    """What `Scene` keeps for scope="object"."""

    def __init__(
        self, pixels: NDArray[Any], spacing: Spacing, assist: str | os.PathLike[str] | None = None
    ) -> None:
        self._field = field = PixelField(pixels, spacing)
        self.shape, self.preview_shape = field.full.shape, field.preview.shape
        self.labeller: Labeller = (
            StrokeLabeller(field.colours, field.preview)
            if assist is None
            else SamLabeller(assist, pixels)
        )
        self._settings = SolverSettings()
        self._cache: dict[bytes, _State] = {}  # For those settings, with the newest last.

    def model(self, scribbles: Scribbles) -> tuple[GridCRF, Labels]:
        state, terms, _ = self._replay(scribbles, SolverSettings())
        return terms.model(state.allowed), scribbles.with_rest().classes

    def preview(self, scribbles: Scribbles, settings: SolverSettings) -> Preview:
        state, terms, seconds = self._replay(scribbles, settings)
        found = self._as_previewed(state.labels, terms, scribbles)
        energy = terms.model(None).energy(state.labels)
        return Preview(found.labels, found.classes, found.probabilities, energy, seconds)

    def segment(self, scribbles: Scribbles, settings: SolverSettings) -> Segmentation:
        state, terms, _ = self._replay(scribbles, settings)
        if self.shape == self.preview_shape:
            return self._as_previewed(state.labels, terms, scribbles)
        return self._field.at_full_size(terms, state.labels, scribbles.with_rest(), settings)

    def _as_previewed(
        self, labels: Labels, terms: PreviewTerms, scribbles: Scribbles
    ) -> Segmentation:
        classes, planes = scribbles.with_rest().classes, self._field.probabilities(terms, labels)
        return Segmentation(classes.take(labels), classes, np.stack(list(planes), axis=-1))

    def _replay(
        self, scribbles: Scribbles, settings: SolverSettings
    ) -> tuple[_State, PreviewTerms, float]:
        """Take the strokes in order, after the last that is cached, and time the solver."""
        size, n_classes = math.prod(self.preview_shape), max(len(scribbles.classes), 2)
        require_room(self.shape, n_classes, costs_per_class=8 * size)
        if settings != self._settings:
            self._settings, self._cache = settings, {}
        keys, first = stroke_keys(scribbles), _last_fresh_start(scribbles)
        state, waiting = None, []
        for number in reversed(keys):
            if number < first or (state := self._cache.get(keys[number])):
                break
            waiting.append(number)
        if state and not waiting:
            terms = self._terms(state, scribbles.with_rest(), settings)
            return state, terms, 0.0
        for number in reversed(waiting):
            state, terms, seconds = self._step(state, scribbles.up_to(number).with_rest(), settings)
            self._cache[keys[number]] = state
            for key in list(self._cache)[: -2 - int(_MOST_CACHED / size / n_classes)]:
                del self._cache[key]
            settings.reporter.advance(0.5 / len(waiting))
        assert state
        return state, terms, seconds

    def _step(
        self, earlier: _State | None, scribbles: Scribbles, settings: SolverSettings
    ) -> tuple[_State, PreviewTerms, float]:
        """The state after the last stroke of `scribbles`."""
        settings.reporter.pulse()
        if earlier and np.array_equal(earlier.classes, scribbles.classes):
            start = self._corrected(earlier, scribbles, settings)
        else:
            start = self._with_new_class(earlier, scribbles, settings)
        settings.reporter.pulse()
        terms = self._terms(start, scribbles, settings)
        began = time.perf_counter()
        found = terms.minimise(start.allowed, start.labels, settings)
        seconds = time.perf_counter() - began
        share = min(self.labeller.least_island, _BOXED_ISLAND if scribbles.box else 1)
        labels = without_islands(found, terms.is_stroked, start.coarse.background, share)
        return start._replace(labels=labels.astype(np.int16)), terms, seconds

    def _terms(self, state: _State, scribbles: Scribbles, settings: SolverSettings) -> PreviewTerms:
        weights = self.labeller.pixel_weights
        return self._field.terms(state.coarse, scribbles, weights, settings.strength)

    def _with_new_class(
        self, earlier: _State | None, scribbles: Scribbles, settings: SolverSettings
    ) -> _State:
        """New coarse labels. But a background that follows an object only corrects that object."""
        named = _rest_named(earlier, scribbles)
        coarse = self.labeller.label(scribbles, settings)
        if named and coarse.background == named.coarse.background:
            return self._corrected(named, scribbles, settings)
        return _State(scribbles.classes, coarse, self._enlarged(coarse.labels), None)

    def _corrected(self, earlier: _State, scribbles: Scribbles, settings: SolverSettings) -> _State:
        """Correct the coarse labels, and allow the pixels to change only where those did."""
        stroke, before, count = scribbles.newest(), earlier.coarse.labels, len(scribbles.classes)
        added = stroke.counts(before.shape) > 0
        concerned = np.union1d(stroke.labels, before[added.any(axis=0)]).tolist()
        coarse = earlier.coarse
        if len(concerned) > 1:  # Otherwise the stroke agrees with the labels.
            found = self.labeller.relabel(scribbles, coarse, concerned, settings)
            coarse = found.near(added, coarse, self.labeller.nudge)
        gained = one_hot(coarse.labels, count) > one_hot(before, count)
        allowed = one_hot(earlier.labels, count) > 0
        for plane, cells in zip(allowed, gained | added, strict=True):
            if cells.any():
                plane |= self._enlarged(ndimage.maximum_filter(cells, 2 * _LEEWAY + 1))
        allowed[stroke.labels, *stroke.cells(self.preview_shape)] = True
        return _State(scribbles.classes, coarse, earlier.labels, allowed)

    def _enlarged(self, cells: NDArray[Any]) -> NDArray[Any]:
        return Resampler.spanning(self.preview_shape, cells.shape).nearest(cells)


def _rest_named(earlier: _State | None, scribbles: Scribbles) -> _State | None:
    """If the last stroke brought a second class: the earlier answer, with the rest as that one."""
    if earlier is None or earlier.classes[0] != 0 or len(scribbles.classes) != 2:
        return None
    if earlier.classes[1] not in scribbles.classes:
        return None
    if earlier.classes[1] == scribbles.classes[0]:
        earlier = earlier._replace(coarse=earlier.coarse.swapped(), labels=1 - earlier.labels)
    return earlier._replace(classes=scribbles.classes)


def _last_fresh_start(scribbles: Scribbles) -> int:
    """The number of the last stroke that brings a third or later class, or else 0.

    That stroke is taken together with all before it, so their own results are not needed.
    """
    if len(scribbles.classes) <= 2:
        return 0
    arrivals = np.full(len(scribbles.classes), scribbles.order.max())
    np.minimum.at(arrivals, scribbles.labels, scribbles.order)
    return int(arrivals[2 if scribbles.box else 0 :].max())
