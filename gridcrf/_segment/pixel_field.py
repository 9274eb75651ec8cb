"""The Potts field on the pixels, which places the outlines of the coarse regions.

    cost_i(k) = scores * (how far k's score at i's cell is below 0)
              + colours * (cost of i's colour in k's model of the whole image)
              - local_colours * (share of k among nearby pixels of i's colour)

Those three weights, and `smoothness` for the edges, are a labeller's `PixelWeights`.

It is solved on the preview, which for most images has every pixel. A larger image then has its
outlines cut once more at full size, in tiles.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from gridcrf._image.blur import smoothed
from gridcrf._image.contrast import contrast_scale
from gridcrf._image.planes import Mask, Planes, channels_last, normalised, pixel_axes
from gridcrf._image.resampling import Grid, Resampler, pooled
from gridcrf._labels.potts import SolverSettings, margins, potts_model, potts_weights
from gridcrf._labels.probabilities import Labels, one_hot, softmin
from gridcrf._labels.result import Segmentation
from gridcrf._labels.tiled import label_in_tiles
from gridcrf._models.grid import GridCRF
from gridcrf._regions import Region, Spacing, grown, sides_for, whole
from gridcrf._segment.bilateral_grid import SAMPLES_PER_NODE, local_class_shares
from gridcrf._segment.coarse_labels import CoarseLabels, PixelWeights
from gridcrf._segment.codebook import Codebook
from gridcrf._segment.features import colour_transform
from gridcrf._segment.scribbles import Scribbles, constrained

_PREVIEW_PIXELS = 310_000
_CODEBOOK_SIZE = 64
_NODES = 900  # Of the bilateral grid.
_BALANCE = 0.5  # Between large and small classes, in the local colour models.
_SUREST = 10  # The largest score that counts.
_FLOOR = 0.1  # The share of its cost that even the strongest edge keeps. Glints would leave holes.
_PATCH, _TEMPERATURE = 0.05, 2.0  # For probabilities: see `margins`.
_TILE_SIDE = 256
_CHANGE_COST = 10  # At full size: of leaving the preview's class, away from its outline.


class PreviewTerms(NamedTuple):
    """The terms of the field at the preview's size."""

    costs: Planes
    weights: Planes
    smoothness: float  # Their factor.
    colour_costs: Planes  # (K, *nodes, M), by node and codebook entry
    is_stroked: Mask

    def model(self, allowed: Mask | None) -> GridCRF:
        costs = self.costs if allowed is None else np.where(allowed, self.costs, np.float32(np.inf))
        return potts_model(costs, self.weights)

    def minimise(self, allowed: Mask | None, start: Labels, settings: SolverSettings) -> Labels:
        """Only the window that holds the pixels with a choice, and their neighbours, is solved."""
        if allowed is None:
            return settings.minimise(self.model(None), start).labels
        labels = start.copy()
        has_choice = allowed.sum(axis=0, dtype=np.int16) > 1
        for bounds in ndimage.find_objects(has_choice.astype(np.uint8)):
            window = grown(bounds, 1, whole(start.shape))
            part = self._replace(costs=self.costs[:, *window], weights=self.weights[:, *window])
            labels[window] = settings.minimise(
                part.model(allowed[:, *window]), start[window]
            ).labels
        return labels


class PixelField:
    """Holds the parts of the field that no stroke changes."""

    def __init__(self, pixels: NDArray[Any], spacing: Spacing) -> None:
        self._pixels, self.full = pixels, Grid(pixels.shape[:-1], spacing)
        self.preview = self.full.coarsened(_PREVIEW_PIXELS)
        self._nodes = self.preview.coarsened(_NODES)
        self._transform = colour_transform(pixels)
        self.colours = pooled(self._transform.planes(pixels), self.preview.shape)
        self._codebook = Codebook.fit(self.colours, _CODEBOOK_SIZE)
        self._index = self._codebook.nearest(self.colours)
        self._contrast = contrast_scale(channels_last(self.colours))
        self._weights = self._edge_weights(self.colours, self.preview)

    def terms(
        self, coarse: CoarseLabels, scribbles: Scribbles, weights: PixelWeights, strength: float
    ) -> PreviewTerms:
        shape, smoothness = self.preview.shape, strength * weights.smoothness
        on_cells = Resampler.spanning(shape, coarse.scores.shape[1:])
        on_nodes = Resampler.spanning(shape, self._nodes.shape)
        stroked = scribbles.counts(shape)
        tables = self._colour_costs(on_cells.nearest(coarse.labels), stroked, on_nodes, weights)
        costs = on_cells.linear(weights.scores * (-coarse.scores).clip(0, _SUREST))
        costs += on_nodes.look_up(tables, self._index)
        is_stroked = stroked.max(axis=0) > 0
        costs = constrained(costs, stroked)
        return PreviewTerms(costs, smoothness * self._weights, smoothness, tables, is_stroked)

    def probabilities(self, terms: PreviewTerms, labels: Labels) -> Planes:
        return softmin(margins(terms.costs, terms.weights, labels, _PATCH) / _TEMPERATURE)

    def at_full_size(
        self, terms: PreviewTerms, preview: Labels, scribbles: Scribbles, settings: SolverSettings
    ) -> Segmentation:
        rough = self.probabilities(terms, preview)
        # Far from the preview's outlines nothing may change, or seams between tiles would show.
        inherited = _CHANGE_COST * (
            1 - smoothed(one_hot(preview, len(rough)), self.preview.spacing)
        )
        on_preview = Resampler.spanning(self.full.shape, self.preview.shape)
        on_nodes = Resampler.spanning(self.full.shape, self._nodes.shape)

        def work(window: Region) -> tuple[Labels, Planes]:
            resampler = on_preview.within(window)
            labels = resampler.nearest(preview)
            counts = scribbles.within(window).counts(labels.shape)
            present = np.bincount(labels.ravel(), minlength=len(counts)) > 0
            present |= counts.any(axis=pixel_axes(counts))
            if present.sum() > 1:
                colours = self._transform.planes(self._pixels[window])
                costs = resampler.linear(inherited[present])
                costs += on_nodes.within(window).look_up(
                    terms.colour_costs[present], self._codebook.nearest(colours)
                )
                weights = self._edge_weights(colours, self.full)
                weights *= terms.smoothness
                tile = potts_model(constrained(costs, counts[present]), weights)
                found = settings.minimise(tile, (present.cumsum() - 1)[labels]).labels
                labels = np.flatnonzero(present)[found]
            probabilities = np.where(counts.any(axis=0), counts > 0, resampler.linear(rough))
            return labels, _favouring(probabilities, labels)

        return label_in_tiles(work, self.full, scribbles.classes, _TILE_SIDE, settings.reporter)

    def _colour_costs(
        self, labels: Labels, stroked: Planes, on_nodes: Resampler, weights: PixelWeights
    ) -> Planes:
        """(K, *nodes, M): the global and the local colour models, from a sample of the pixels."""
        per_sample = labels.size / _NODES / SAMPLES_PER_NODE**labels.ndim
        sample = tuple(slice(None, None, n) for n in sides_for(per_sample, self.preview.spacing))
        local = local_class_shares(
            labels[sample],
            len(stroked),
            self._index[sample],
            on_nodes.within(sample),
            self._nodes.spacing,
            self._codebook.similarity,
            _BALANCE,
        )
        examples = normalised(stroked)
        examples[:, *sample] += normalised(one_hot(labels[sample], len(stroked)))
        overall = self._codebook.costs(self._index, examples)
        overall = overall.reshape(len(overall), *[1] * labels.ndim, -1)
        return np.asarray(weights.colours * overall - weights.local_colours * local)

    def _edge_weights(self, colours: Planes, grid: Grid) -> Planes:
        return potts_weights(colours, self._contrast, _FLOOR, grid.spacing)


def _favouring(probabilities: Planes, labels: Labels) -> Planes:
    """Raise the probability of each pixel's label, if need be, until it is the largest."""
    own = one_hot(labels, len(probabilities))
    rival = (probabilities * (1 - own)).max(axis=0)
    np.maximum(probabilities, own * (1.01 * rival), out=probabilities)
    probabilities /= probabilities.sum(axis=0)
    return probabilities
