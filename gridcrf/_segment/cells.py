"""The coarse lattice, where strokes grow into regions.

Every image is cut into about as many cells, so distances mean the same at any resolution. A
class's cost at a cell has two parts: how unlike the class the cell looks, and the geodesic
distance from the class's strokes. Paths are priced by the class's probability along them (Bai and
Sapiro 2007; Price, Morse and Cohen 2010).
"""

import numpy as np
from numpy.typing import NDArray

from gridcrf._contrast import EDGE_LENGTHS, contrast_scale, squared_differences
from gridcrf._engine.threads import parallel_map
from gridcrf._segment.colours import Palette
from gridcrf._segment.constants import SegmentConstants
from gridcrf._segment.geodesic import geodesic_distance
from gridcrf._segment.marks import Marks, obeying
from gridcrf._segment.planes import (
    Labels,
    Planes,
    blurred,
    channels_last,
    one_hot,
    pooled,
    shape_within,
    shares,
    softmin,
)
from gridcrf._segment.potts import edge_weights, margins, minimise, potts_model

_CELLS = 15_000
_PALETTE_SIZE = 128
_STROKE_ROUNDS, _BOX_ROUNDS = 3, 6
_AROUND_BOX = 6  # cells
_NEAR = 1.5  # Distances well below this are all alike.


class Cells:
    """The features of the cells, which no stroke changes."""

    def __init__(self, colours: Planes, constants: SegmentConstants) -> None:
        self.constants = constants
        self.shape = shape_within(colours.shape[1:], _CELLS)
        means = pooled(colours, self.shape)
        smooth = blurred(means)
        roughness = squared_differences(channels_last(colours), 4).sum(axis=0, keepdims=True)
        roughness = blurred(np.sqrt(pooled(roughness, self.shape)))
        texture = constants.texture * np.log(roughness + 0.2 * roughness.mean() + 1e-6)
        looks = np.concatenate([(means + smooth) / 2, texture])
        self.palette = Palette.fit(looks, _PALETTE_SIZE, constants.bandwidth)
        self.index = self.palette.nearest(looks)

        self.weights = edge_weights(means, contrast_scale(channels_last(means)))
        contrast = squared_differences(channels_last(smooth), 8)
        contrast /= contrast.mean() or 1
        self.steps = constants.step_length * EDGE_LENGTHS + constants.step_contrast * contrast

    def label(self, marks: Marks, strength: float) -> tuple[Labels, Planes]:
        """Each cell's label and margins, after some rounds of cutting and refitting colours."""
        constants, stroked = self.constants, marks.counts(self.shape)
        known, undecided = shares(stroked), np.ones(self.shape, np.float32)
        examples = known
        if marks.box:
            if not stroked[1].any():  # The box is the whole image: trust its rim.
                rim = np.pad(np.zeros(self.shape, np.bool_)[1:-1, 1:-1], 1, constant_values=True)
                stroked[1] = rim[: self.shape[0], : self.shape[1]] & ~stroked.any(axis=0)
            # The background inside the box is most like the background just outside it.
            outside = marks.box_on(self.shape).distance(self.shape)
            known = shares(stroked * np.asarray(np.exp(-outside / _AROUND_BOX) + 0.02, np.float32))
            undecided[outside > 0] = 0
            examples = known.copy()
            examples[0] += undecided / undecided.sum()
        weights, labels = strength * constants.smoothness * self.weights, None
        for _ in range(_BOX_ROUNDS if marks.box else _STROKE_ROUNDS):
            costs = self._costs(examples, stroked > 0, marks)
            crf = potts_model(obeying(costs, stroked), weights)
            labels = minimise(crf, None, labels, seed=0).labels
            examples = known + shares(undecided * one_hot(labels, len(stroked)))
        assert labels is not None
        return labels, margins(costs, weights, labels, constants.patch)

    def _costs(self, examples: Planes, seeds: NDArray[np.bool_], marks: Marks) -> Planes:
        constants = self.constants
        by_entry = self.palette.costs(self.index, examples, constants.unseen)
        belonging = softmin(by_entry).take(self.index, axis=1)

        def distance_from_strokes(k: int) -> Planes:
            change = np.sqrt(squared_differences(belonging[k, :, :, None], 8))
            trespass = constants.step_trespass * np.square(1 - belonging[k]) * EDGE_LENGTHS
            steps = self.steps + trespass + constants.step_change * change
            return geodesic_distance(seeds[k], steps)

        distances = np.array(parallel_map(distance_from_strokes, range(len(seeds))))
        colour = constants.box_colour if marks.box else constants.colour
        if marks.box:
            # The object is somewhere in the box, wherever the background has far to go.
            depth = np.quantile(distances[1][marks.box_on(self.shape).inside], 0.9)
            np.minimum(distances[0], constants.box_distance * depth, out=distances[0])
        costs = np.asarray(constants.distance * np.log(distances + _NEAR), np.float32)
        costs += colour * by_entry.take(self.index, axis=1)
        return costs
