"""The coarse grid on which strokes grow into regions, with its colour models and distances.

Every image is cut into about as many cells, so distances mean the same at any resolution. Paths
are priced by a class's probability along them (Bai and Sapiro 2007; Price, Morse and Cohen 2010).
"""

import numpy as np

from gridcrf._engine.threads import parallel_map
from gridcrf._image.blur import smoothed
from gridcrf._image.contrast import contrast_scale, edge_lengths, squared_differences
from gridcrf._image.planes import Planes, border_of, channels_last
from gridcrf._image.resampling import Grid, pooled
from gridcrf._labels.potts import potts_weights
from gridcrf._labels.probabilities import softmin
from gridcrf._segment.codebook import Codebook
from gridcrf._segment.constants import SegmentConstants
from gridcrf._segment.geodesic import geodesic_distance

NEAR = 1.5  # Distances well below this are all alike.
_CELLS = 15_000
_CODEBOOK_SIZE = 128


class CoarseGrid:
    """What is known of the cells before any stroke is drawn."""

    def __init__(self, colours: Planes, pixels: Grid, constants: SegmentConstants) -> None:
        self.constants = constants
        self.shape, self.spacing = pixels.coarsened(_CELLS)
        faces, self.neighbours = 2 * len(self.shape), 3 ** len(self.shape) - 1
        self.border = border_of(self.shape)

        means = pooled(colours, self.shape)
        smooth = smoothed(means, self.spacing)
        roughness = squared_differences(channels_last(colours), faces).sum(axis=0, keepdims=True)
        roughness = smoothed(np.sqrt(pooled(roughness, self.shape)), self.spacing)
        texture = constants.texture * np.log(roughness + 0.2 * roughness.mean() + 1e-6)
        appearance = np.concatenate([(means + smooth) / 2, texture])
        self.codebook = Codebook.fit(appearance, _CODEBOOK_SIZE, constants.bandwidth)
        self.index = self.codebook.nearest(appearance)

        scale = contrast_scale(channels_last(means))
        self.weights = potts_weights(means, scale, constants.floor, self.spacing)
        self.contrast = squared_differences(channels_last(smooth), self.neighbours)
        self.contrast /= self.contrast.mean() or 1
        self.lengths = edge_lengths(self.neighbours, self.spacing)
        self.steps = constants.step_length * self.lengths + constants.step_contrast * self.contrast

    def colour_costs(self, examples: Planes) -> tuple[Planes, Planes]:
        """Each class's cost at each cell, and its probability there by colour alone."""
        by_entry = self.codebook.costs(self.index, examples, self.constants.unseen)
        return by_entry.take(self.index, axis=1), softmin(by_entry).take(self.index, axis=1)

    def log_distances(self, stroked: Planes, probabilities: Planes, reach: float = 1e3) -> Planes:
        """The logarithm of each class's geodesic distance from its strokes, up to `reach`."""

        def distance(k: int) -> Planes:
            return self.distance(stroked[k], probabilities[k], self.constants.step_change)

        distances = np.minimum(parallel_map(distance, range(len(stroked))), np.float32(reach))
        return np.asarray(np.log(distances + NEAR), np.float32)

    def distance(self, seeds: Planes, probability: Planes, step_change: float) -> Planes:
        """Geodesic distance, where a path pays for a low or changing probability of its class."""
        change = np.sqrt(squared_differences(probability[..., None], self.neighbours))
        mismatch = self.constants.step_mismatch * np.square(1 - probability) * self.lengths
        steps = np.asarray(self.steps + mismatch + step_change * change, np.float32)
        return geodesic_distance(seeds > 0, steps)

    def seeds(self, stroked: Planes) -> Planes:
        """A first class with no strokes is the rest of the image, and spreads from the border."""
        if stroked[0].any():
            return stroked
        return np.concatenate([[self.border & ~stroked.any(axis=0)], stroked[1:]], dtype=np.float32)
