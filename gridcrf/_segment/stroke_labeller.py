"""Coarse labels: from all the strokes at once, or by correcting earlier labels with one more."""

from typing import NamedTuple

import numpy as np

from gridcrf._image.planes import Mask, Planes, pixel_axes
from gridcrf._labels.potts import SolverSettings, graph_cut, margins, potts_model
from gridcrf._labels.probabilities import Labels, one_hot, softmin
from gridcrf._segment.box import label_box
from gridcrf._segment.coarse_grid import CoarseGrid
from gridcrf._segment.features import ClassFeatures
from gridcrf._segment.islands import background_of, joined_to, without_islands
from gridcrf._segment.scribbles import Scribbles, constrained
from gridcrf._segment.unary_network import log_odds

_SMALL = 0.05  # Classes with less of the image are favoured alike.


class CoarseLabels(NamedTuple):
    """Where the regions are, roughly."""

    labels: Labels
    margins: Planes  # (K, ...): the cost of moving each cell to each label.
    background: int  # Its label.
    logits: Planes | None = None  # Of a pretrained network, which takes them as its next prompt.

    def swapped(self) -> "CoarseLabels":
        """With two labels exchanged."""
        logits = None if self.logits is None else self.logits[::-1].copy()
        return CoarseLabels(1 - self.labels, self.margins[::-1].copy(), 1 - self.background, logits)


class StrokeLabeller:
    """Cuts the coarse grid, with unary costs from the perceptrons."""

    def __init__(self, grid: CoarseGrid) -> None:
        self.grid, self.features = grid, ClassFeatures(grid)

    def label(self, scribbles: Scribbles, settings: SolverSettings) -> CoarseLabels:
        grid, constants, stroked = self.grid, self.grid.constants, scribbles.counts(self.grid.shape)
        if scribbles.box:
            weights = settings.strength * constants.smoothness * grid.weights
            labels, costs = label_box(grid, scribbles, weights)
            return CoarseLabels(labels, margins(costs, weights, labels, constants.patch), 1)
        weights = settings.strength * constants.learned_smoothness * grid.weights
        costs = np.empty_like(stroked)
        for label, features in enumerate(self.features.of_classes(stroked, settings.reporter)):
            settings.reporter.pulse()
            costs[label] = np.logaddexp(0, -log_odds("strokes", features))
        # A cut shrinks small regions, and an error costs them more of their overlap.
        sizes = softmin(costs).mean(axis=pixel_axes(costs), keepdims=True)
        costs = constants.learned * (costs + constants.favour * np.log(sizes + _SMALL))
        labels = graph_cut(potts_model(constrained(costs, stroked), weights), None).labels
        background = 0 if scribbles.classes[0] == 0 else background_of(labels, grid.border)
        labels = without_islands(labels, stroked.max(axis=0) > 0, background, constants.island)
        return CoarseLabels(labels, margins(costs, weights, labels, constants.patch), background)

    def corrected(
        self,
        earlier: CoarseLabels,
        scribbles: Scribbles,
        added: Mask,
        label: int,
        settings: SolverSettings,
    ) -> CoarseLabels:
        """One expansion of `label` (Boykov, Veksler and Zabih 2001), from the `added` cells."""
        if (earlier.labels[added] == label).all():
            return earlier
        grid, constants, stroked = self.grid, self.grid.constants, scribbles.counts(self.grid.shape)
        features = self.features.of_correction(stroked, added, earlier.labels, label)
        odds = log_odds("correction", features)
        is_own = one_hot(earlier.labels, len(stroked)) > 0
        costs = np.where(is_own, 0, np.float32(np.inf))
        costs[label] = np.where(is_own[label], 0, constants.learned * (constants.caution - odds))
        allowed = np.where((stroked[label] == 0) & stroked.any(axis=0) & ~is_own, np.inf, costs)
        allowed[:, added] = np.inf
        allowed[label, added] = 0
        weights = settings.strength * constants.learned_smoothness * grid.weights
        start = np.where(added, label, earlier.labels)
        found = graph_cut(potts_model(allowed, weights), start).labels
        moved = joined_to((found != earlier.labels) | added, added)
        labels = np.where(moved, label, earlier.labels)
        margin = margins(costs, weights, labels, constants.patch)
        margin = np.where(is_own[label], earlier.margins, margin)
        return CoarseLabels(labels, margin, earlier.background)
