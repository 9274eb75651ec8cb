"""The coarse lattice, where strokes grow into regions, and what can be measured on it.

Every image is cut into about as many cells, so distances mean the same at any resolution. Paths
are priced by a class's probability along them (Bai and Sapiro 2007; Price, Morse and Cohen 2010).
"""

import numpy as np

from gridcrf._engine.threads import parallel_map
from gridcrf._image.contrast import contrast_scale, edge_lengths, squared_differences
from gridcrf._segment.colours import Palette
from gridcrf._segment.constants import SegmentConstants
from gridcrf._segment.geodesic import geodesic_distance
from gridcrf._segment.planes import (
    Grid,
    Labels,
    Planes,
    blurred,
    channels_last,
    frame_of,
    pooled,
    softmin,
)
from gridcrf._segment.potts import edge_weights, minimise, potts_model

NEAR = 1.5  # Distances well below this are all alike.
_CELLS = 15_000
_PALETTE_SIZE = 128


class Cells:
    """The features of the cells, which no stroke changes."""

    def __init__(self, colours: Planes, pixels: Grid, constants: SegmentConstants) -> None:
        self.constants = constants
        self.shape, self.spacing = pixels.coarsened(_CELLS)
        faces, self.neighbours = 2 * len(self.shape), 3 ** len(self.shape) - 1
        self.frame = frame_of(self.shape)

        means = pooled(colours, self.shape)
        smooth = blurred(means, self.spacing)
        roughness = squared_differences(channels_last(colours), faces).sum(axis=0, keepdims=True)
        roughness = blurred(np.sqrt(pooled(roughness, self.shape)), self.spacing)
        texture = constants.texture * np.log(roughness + 0.2 * roughness.mean() + 1e-6)
        looks = np.concatenate([(means + smooth) / 2, texture])
        self.palette = Palette.fit(looks, _PALETTE_SIZE, constants.bandwidth)
        self.index = self.palette.nearest(looks)

        self.weights = edge_weights(
            means, contrast_scale(channels_last(means)), constants.floor, self.spacing
        )
        self.contrast = squared_differences(channels_last(smooth), self.neighbours)
        self.contrast /= self.contrast.mean() or 1
        self.lengths = edge_lengths(self.neighbours, self.spacing)
        self.steps = constants.step_length * self.lengths + constants.step_contrast * self.contrast

    def colour_costs(self, examples: Planes) -> tuple[Planes, Planes]:
        """Each class's cost at each cell, and its probability there by colour alone."""
        by_entry = self.palette.costs(self.index, examples, self.constants.unseen)
        return by_entry.take(self.index, axis=1), softmin(by_entry).take(self.index, axis=1)

    def log_distances(self, stroked: Planes, belonging: Planes, reach: float = 1e3) -> Planes:
        """From each class's strokes, up to `reach`."""

        def distance(k: int) -> Planes:
            return self.distance(stroked[k], belonging[k], self.constants.step_change)

        distances = np.minimum(parallel_map(distance, range(len(stroked))), np.float32(reach))
        return np.asarray(np.log(distances + NEAR), np.float32)

    def distance(self, seeds: Planes, belonging: Planes, step_change: float) -> Planes:
        change = np.sqrt(squared_differences(belonging[..., None], self.neighbours))
        trespass = self.constants.step_trespass * np.square(1 - belonging) * self.lengths
        steps = np.asarray(self.steps + trespass + step_change * change, np.float32)
        return geodesic_distance(seeds > 0, steps)

    def cut(self, costs: Planes, weights: Planes, start: Labels | None) -> Labels:
        return minimise(potts_model(costs, weights), None, start, seed=0).labels

    def seeds(self, stroked: Planes) -> Planes:
        """A class with no strokes is the rest of the image, and spreads from the frame."""
        if stroked[0].any():
            return stroked
        return np.concatenate([[self.frame & ~stroked.any(axis=0)], stroked[1:]], dtype=np.float32)
