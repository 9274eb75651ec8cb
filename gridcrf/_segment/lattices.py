"""An image's features, and segmentation on three lattices from coarse to fine.

The cells decide where the regions are. The preview, which for most images has every pixel, settles
their outlines with local colour models. A larger image has its outlines cut once more at full
size, in tiles. Each lattice starts from the labels of the one before, and inherits its margins.
"""

import math
import os
import time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from gridcrf._image.contrast import contrast_scale
from gridcrf._models.grid import GridCRF
from gridcrf._regions import Region, Spacing, grown, sides_for, whole
from gridcrf._segment.assistant import Assistant
from gridcrf._segment.cells import Cells
from gridcrf._segment.colours import ColourSpace, Palette
from gridcrf._segment.constants import SEGMENT, SEGMENT_ASSISTED, SEGMENT_VOLUME, SegmentConstants
from gridcrf._segment.history import Basis, History
from gridcrf._segment.islands import Mask, without_islands
from gridcrf._segment.marks import Marks, obeying
from gridcrf._segment.places import Places
from gridcrf._segment.planes import (
    Grid,
    Labels,
    Planes,
    blurred,
    channels_last,
    frame_of,
    one_hot,
    pixel_axes,
    pooled,
    shares,
    softmin,
)
from gridcrf._segment.potts import (
    Settings,
    edge_weights,
    margins,
    minimise,
    potts_model,
)
from gridcrf._segment.regions import Grower, Regions
from gridcrf._segment.result import Preview, Segmentation
from gridcrf._segment.tiles import in_tiles, require_room
from gridcrf._segment.votes import VOTERS_ACROSS, count_votes

_PREVIEW_PIXELS = 310_000
_PALETTE_SIZE = 64
_NODES = 900
_TILE_SIDE = 256
_DOT = 40  # cells
_AT_FRAME = 0.1  # The share of the frame from which a region may be the background.
_LEEWAY = 2  # Cells around a correction, where its outline may settle.
_LOYALTY = 10  # The cost of leaving the preview's class, away from its outline.


class _Outline(NamedTuple):
    """The labels of the preview, and what led to them."""

    classes: Labels
    regions: Regions
    labels: Labels
    allowed: Mask | None  # (K, ...). After a correction, most pixels must keep their label.


class _Problem(NamedTuple):
    """The preview's CRF."""

    costs: Planes
    weights: Planes
    colour_costs: Planes  # (K, *nodes, M), by node and palette entry
    is_stroked: Mask

    def model(self, allowed: Mask | None) -> GridCRF:
        costs = self.costs if allowed is None else np.where(allowed, self.costs, np.float32(np.inf))
        return potts_model(costs, self.weights)

    def solved(self, allowed: Mask | None, start: Labels, settings: Settings) -> Labels:
        """Only the window that holds the pixels with a choice, and their neighbours, is solved."""
        if allowed is None:
            return minimise(self.model(None), settings.solver, start, settings.seed).labels
        labels = start.copy()
        has_choice = allowed.sum(axis=0, dtype=np.int16) > 1
        for bounds in ndimage.find_objects(has_choice.astype(np.uint8)):
            window = grown(bounds, (1,) * start.ndim, whole(start.shape))
            part = self._replace(costs=self.costs[:, *window], weights=self.weights[:, *window])
            crf = part.model(allowed[:, *window])
            labels[window] = minimise(crf, settings.solver, start[window], settings.seed).labels
        return labels


class Lattices:
    """What `Scene` keeps for scope="object"."""

    def __init__(
        self,
        pixels: NDArray[Any],
        lengths: Spacing,
        assist: str | os.PathLike[str] | None = None,
        constants: SegmentConstants | None = None,
    ) -> None:
        usual = SEGMENT if len(lengths) == 2 else SEGMENT_VOLUME
        constants = constants or (usual if assist is None else SEGMENT_ASSISTED)
        self._pixels, self._constants = pixels, constants
        self._full = Grid(self._pixels.shape[:-1], lengths)
        self._preview = self._full.coarsened(_PREVIEW_PIXELS)
        self._nodes = self._preview.coarsened(_NODES)
        self.shape, self.preview_shape = self._full.shape, self._preview.shape
        self._space = ColourSpace.fit(self._pixels, constants.whitening)
        colours = pooled(self._space.planes(self._pixels), self.preview_shape)
        self.grower = Grower(Cells(colours, self._preview, constants))
        self._finder = self.grower if assist is None else Assistant(assist, pixels)
        self._history: History[_Outline] = History(math.prod(self.preview_shape))
        self._palette = Palette.fit(colours, _PALETTE_SIZE, constants.bandwidth)
        self._index = self._palette.nearest(colours)
        self._contrast = contrast_scale(channels_last(colours))
        self._weights = self._edge_weights(colours, self._preview)

    def model(self, marks: Marks) -> tuple[GridCRF, Labels]:
        marks = marks.with_rest()
        outline, problem, _ = self._solved(marks, Settings(None, 1.0, 0))
        return problem.model(outline.allowed), marks.classes

    def preview(self, marks: Marks, settings: Settings) -> Preview:
        marks = marks.with_rest()
        outline, problem, seconds = self._solved(marks, settings)
        probabilities = np.stack(list(self._probabilities(problem, outline.labels)), axis=-1)
        energy = problem.model(None).energy(outline.labels)
        labels = marks.classes.take(outline.labels)
        return Preview(labels, marks.classes, probabilities, energy, seconds)

    def segment(self, marks: Marks, settings: Settings) -> Segmentation:
        marks = marks.with_rest()
        require_room(self.shape, len(marks.classes))
        outline, problem, _ = self._solved(marks, settings)
        rough = self._probabilities(problem, outline.labels)
        if self.shape == self.preview_shape:
            labels, probabilities = marks.classes.take(outline.labels), np.stack(list(rough), -1)
        else:
            labels, probabilities = self._full_size(marks, settings, problem, outline.labels, rough)
        return Segmentation(labels, marks.classes, probabilities)

    def _solved(self, marks: Marks, settings: Settings) -> tuple[_Outline, _Problem, float]:
        """With the seconds that the solver took."""
        require_room(self.shape, len(marks.classes), held=8 * math.prod(self.preview_shape))
        basis = self._history.basis(marks, settings)
        if basis and not len(basis.added.labels):
            return basis.answer, self._problem(basis.answer.regions, marks, settings), 0.0
        draft = self._draft(marks, basis, settings.strength)
        problem = self._problem(draft.regions, marks, settings)
        began = time.perf_counter()
        found = problem.solved(draft.allowed, draft.labels, settings)
        seconds = time.perf_counter() - began
        share = self._constants.box_island if marks.box else self._constants.island
        labels = without_islands(found, problem.is_stroked, draft.regions.ground, share)
        outline = draft._replace(labels=labels.astype(np.int16))
        self._history.record(marks, basis, outline)
        return outline, problem, seconds

    def _draft(self, marks: Marks, basis: Basis[_Outline] | None, strength: float) -> _Outline:
        """The regions, and the labels that the preview starts from."""
        earlier = basis and self._carried_over(basis.answer, marks)
        if basis is None or earlier is None:
            regions = self._finder.label(marks, strength)
            return _Outline(marks.classes, regions, self._enlarged(regions.labels), None)
        regions, allowed = earlier.regions, one_hot(earlier.labels, len(marks.classes)) > 0
        added = basis.added.counts(regions.labels.shape) > 0
        for label in np.unique(basis.added.labels):
            regions = self._finder.corrected(regions, marks, added[label], label, strength)
        gained = one_hot(regions.labels, len(added)) > one_hot(earlier.regions.labels, len(added))
        for plane, cells in zip(allowed, gained | added, strict=True):
            if cells.any():
                plane |= self._enlarged(ndimage.maximum_filter(cells, 2 * _LEEWAY + 1))
        allowed[basis.added.labels, *basis.added.cells(self.preview_shape)] = True
        return _Outline(marks.classes, regions, earlier.labels, allowed)

    def _carried_over(self, earlier: _Outline, marks: Marks) -> _Outline | None:
        """`earlier` in the labels of `marks`, unless a new class calls for a new start."""
        if np.array_equal(earlier.classes, marks.classes):
            return earlier
        if earlier.classes[0] != 0 or marks.classes[:-1].tolist() != [earlier.classes[1]]:
            return None
        # A dot of a second class names "the rest", unless the first class was the background.
        cells, regions = self.grower.cells, earlier.regions
        first, second = marks.counts(cells.shape) > 0
        _, unlike_frame = self.grower.cues.of_frame
        is_odd = unlike_frame[second].mean() > unlike_frame[first].mean() + 1
        at_frame = regions.labels[frame_of(regions.labels.shape)].mean()
        if second.sum() > _DOT or (is_odd and at_frame > _AT_FRAME):
            return None
        return _Outline(marks.classes, regions.swapped(), 1 - earlier.labels, None)

    def _enlarged(self, cells: NDArray[Any]) -> NDArray[Any]:
        return Places.spanning(self.preview_shape, cells.shape).nearest(cells)

    def _probabilities(self, problem: _Problem, labels: Labels) -> Planes:
        margin = margins(problem.costs, problem.weights, labels, self._constants.patch)
        return softmin(margin / self._constants.temperature)

    def _problem(self, regions: Regions, marks: Marks, settings: Settings) -> _Problem:
        constants, shape = self._constants, self.preview_shape
        on_cells = Places.spanning(shape, regions.labels.shape)
        start, stroked = on_cells.nearest(regions.labels), marks.counts(shape)

        strides = sides_for(start.size / _NODES / VOTERS_ACROSS**start.ndim, self._preview.spacing)
        voters = tuple(slice(None, None, stride) for stride in strides)
        on_nodes = Places.spanning(shape, self._nodes.shape)
        beliefs = one_hot(start[voters], len(stroked))
        votes = count_votes(
            beliefs,
            self._index[voters],
            on_nodes.within(voters),
            self._nodes.spacing,
            self._palette.likeness,
            0.5,
        )
        examples = shares(stroked)
        examples[:, *voters] += shares(beliefs)
        overall = self._palette.costs(self._index, examples, constants.unseen)
        overall = overall.reshape(len(overall), *[1] * len(shape), -1)
        tables = constants.fine_colour * overall - constants.fine_votes * votes

        costs = on_cells.interpolate(self._inherited(regions.margins))
        costs += on_nodes.look_up(tables, self._index)
        weights = settings.strength * constants.fine_smoothness * self._weights
        return _Problem(obeying(costs, stroked), weights, tables, stroked.max(axis=0) > 0)

    def _edge_weights(self, colours: Planes, grid: Grid) -> Planes:
        return edge_weights(colours, self._contrast, self._constants.fine_floor, grid.spacing)

    def _inherited(self, margin: Planes) -> Planes:
        return np.asarray(
            self._constants.carry * np.minimum(margin, self._constants.cap), np.float32
        )

    def _full_size(
        self, marks: Marks, settings: Settings, problem: _Problem, preview: Labels, rough: Planes
    ) -> tuple[Labels, Planes]:
        constants = self._constants
        # Far from the preview's outlines nothing may change, or seams between tiles would show.
        inherited = _LOYALTY * (1 - blurred(one_hot(preview, len(rough)), self._preview.spacing))
        on_preview = Places.spanning(self.shape, self.preview_shape)
        on_nodes = Places.spanning(self.shape, self._nodes.shape)

        def work(window: Region) -> tuple[Labels, Planes]:
            places, stroked = on_preview.within(window), marks.within(window)
            labels = places.nearest(preview)
            counts = stroked.counts(labels.shape)
            present = np.bincount(labels.ravel(), minlength=len(counts)) > 0
            present |= counts.any(axis=pixel_axes(counts))
            if present.sum() > 1:
                colours = self._space.planes(self._pixels[window])
                costs = places.interpolate(inherited[present])
                costs += on_nodes.within(window).look_up(
                    problem.colour_costs[present], self._palette.nearest(colours)
                )
                weights = self._edge_weights(colours, self._full)
                weights *= settings.strength * constants.fine_smoothness
                tile = potts_model(obeying(costs, counts[present]), weights)
                start = (present.cumsum() - 1)[labels]
                found = minimise(tile, settings.solver, start, settings.seed).labels
                labels = np.flatnonzero(present)[found]
            probabilities = np.where(counts.any(axis=0), counts > 0, places.interpolate(rough))
            return labels, _favouring(probabilities, labels)

        return in_tiles(work, self._full, marks.classes, _TILE_SIDE)


def _favouring(probabilities: Planes, labels: Labels) -> Planes:
    """Raise the probability of each pixel's label, if need be, until it is the largest."""
    own = one_hot(labels, len(probabilities))
    rival = (probabilities * (1 - own)).max(axis=0)
    np.maximum(probabilities, own * (1.01 * rival), out=probabilities)
    probabilities /= probabilities.sum(axis=0)
    return probabilities
