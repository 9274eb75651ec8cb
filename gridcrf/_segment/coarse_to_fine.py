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

from gridcrf._image.planes import Mask, border_of
from gridcrf._image.resampling import Resampler
from gridcrf._labels.potts import SolverSettings
from gridcrf._labels.probabilities import Labels, one_hot
from gridcrf._labels.result import Preview, Segmentation
from gridcrf._labels.tiled import require_room
from gridcrf._models.grid import GridCRF
from gridcrf._regions import Spacing
from gridcrf._segment.coarse_grid import CoarseGrid
from gridcrf._segment.constants import SEGMENT, SEGMENT_ASSISTED, SEGMENT_VOLUME, SegmentConstants
from gridcrf._segment.islands import without_islands
from gridcrf._segment.pixel_field import PixelField, PreviewTerms
from gridcrf._segment.sam_labeller import SamLabeller
from gridcrf._segment.scribbles import Scribbles
from gridcrf._segment.stroke_labeller import CoarseLabels, StrokeLabeller
from gridcrf._segment.stroke_order import stroke_keys

_DOT = 40  # The most cells that a click covers.
_AT_BORDER = 0.1  # Shares of the border that differ by less count as equal.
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
        self,
        pixels: NDArray[Any],
        spacing: Spacing,
        assist: str | os.PathLike[str] | None = None,
        constants: SegmentConstants | None = None,
    ) -> None:
        usual = SEGMENT if len(spacing) == 2 else SEGMENT_VOLUME
        self._constants = constants or (usual if assist is None else SEGMENT_ASSISTED)
        self._field = field = PixelField(pixels, spacing, self._constants)
        self.shape, self.preview_shape = field.full.shape, field.preview.shape
        self.stroke_labeller = StrokeLabeller(
            CoarseGrid(field.colours, field.preview, self._constants)
        )
        self._labeller = self.stroke_labeller if assist is None else SamLabeller(assist, pixels)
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
            terms = self._field.terms(state.coarse, scribbles.with_rest(), settings.strength)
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
        if earlier and _is_second_class(earlier.classes, scribbles.classes):
            earlier, scribbles = self._with_rest_named(earlier, scribbles, settings)
        if earlier is None or not np.array_equal(earlier.classes, scribbles.classes):
            coarse = self._labeller.label(scribbles, settings)
            start = _State(scribbles.classes, coarse, self._enlarged(coarse.labels), None)
        else:
            start = self._corrected(earlier, scribbles, settings)
        settings.reporter.pulse()
        terms = self._field.terms(start.coarse, scribbles, settings.strength)
        began = time.perf_counter()
        found = terms.minimise(start.allowed, start.labels, settings)
        seconds = time.perf_counter() - began
        share = self._constants.box_island if scribbles.box else self._constants.island
        labels = without_islands(found, terms.is_stroked, start.coarse.background, share)
        return start._replace(labels=labels.astype(np.int16)), terms, seconds

    def _corrected(self, earlier: _State, scribbles: Scribbles, settings: SolverSettings) -> _State:
        """Correct the coarse labels, and allow the pixels to change only where those did."""
        stroke = scribbles.only(scribbles.order == scribbles.order.max())._replace(box=None)
        coarse, count = earlier.coarse, len(scribbles.classes)
        added = stroke.counts(coarse.labels.shape) > 0
        for label in np.unique(stroke.labels):
            settings.reporter.pulse()
            coarse = self._labeller.corrected(coarse, scribbles, added[label], label, settings)
        gained = one_hot(coarse.labels, count) > one_hot(earlier.coarse.labels, count)
        allowed = one_hot(earlier.labels, count) > 0
        for plane, cells in zip(allowed, gained | added, strict=True):
            if cells.any():
                plane |= self._enlarged(ndimage.maximum_filter(cells, 2 * _LEEWAY + 1))
        allowed[stroke.labels, *stroke.cells(self.preview_shape)] = True
        return _State(scribbles.classes, coarse, earlier.labels, allowed)

    def _with_rest_named(
        self, earlier: _State, scribbles: Scribbles, settings: SolverSettings
    ) -> tuple[_State, Scribbles]:
        """The object's mask stays, and the background's strokes will only correct it.

        The background is the class that, taken alone, holds more of the image's border. If that was
        drawn first, the two are taken in the other order.
        """
        first = int(scribbles.classes.searchsorted(earlier.classes[1]))
        if _share_of_border(earlier) > _AT_BORDER and self._may_be_background(scribbles, first):
            other_way = scribbles._replace(order=np.where(scribbles.labels == first, 1, 0))
            second, _, _ = self._step(None, other_way.up_to(0).with_rest(), settings)
            if _share_of_border(earlier) > _share_of_border(second) + _AT_BORDER:
                earlier, scribbles, first = second, other_way, 1 - first
        if first == 0:
            earlier = earlier._replace(coarse=earlier.coarse.swapped(), labels=1 - earlier.labels)
        return earlier._replace(classes=scribbles.classes), scribbles

    def _may_be_background(self, scribbles: Scribbles, label: int) -> bool:
        """A first click is nearly always on the object, unless it has the border's colours."""
        _, unlike_border = self.stroke_labeller.features.of_border
        own, other = (scribbles.counts(unlike_border.shape) > 0)[[label, 1 - label]]
        return bool(own.sum() > _DOT or unlike_border[own].mean() + 1 < unlike_border[other].mean())

    def _enlarged(self, cells: NDArray[Any]) -> NDArray[Any]:
        return Resampler.spanning(self.preview_shape, cells.shape).nearest(cells)


def _share_of_border(alone: _State) -> float:
    return float(alone.coarse.labels[border_of(alone.coarse.labels.shape)].mean())


def _is_second_class(before: Labels, after: Labels) -> bool:
    """Whether a class has taken the place of "the rest", and the other class is still there."""
    return bool(before[0] == 0 and after[0] != 0 and len(after) == 2 and before[1] in after)


def _last_fresh_start(scribbles: Scribbles) -> int:
    """The number of the last stroke that brings a third or later class, or else 0.

    That stroke is taken together with all before it, so their own results are not needed.
    """
    if len(scribbles.classes) <= 2:
        return 0
    arrivals = np.full(len(scribbles.classes), scribbles.order.max())
    np.minimum.at(arrivals, scribbles.labels, scribbles.order)
    return int(arrivals[2 if scribbles.box else 0 :].max())
