"""Per-class features on the coarse grid: colour, and several kinds of distance from the strokes.

No one feature is reliable. A shortest path escapes through a gap, a random walk stays close to a
small stroke, and colours recur elsewhere. `unary_network.py` combines them into one cost.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import ndimage

from gridcrf._image.blur import smoothed
from gridcrf._image.planes import Mask, Planes, normalised, pixel_axes
from gridcrf._labels.potts import graph_cut, potts_model
from gridcrf._labels.probabilities import Labels, one_hot
from gridcrf._labels.reporter import Reporter
from gridcrf._segment.coarse_grid import CoarseGrid
from gridcrf._segment.geodesic import geodesic_distance
from gridcrf._segment.random_walker import random_walker
from gridcrf._segment.scribbles import constrained

_FARTHEST = 200  # In cells.
_FLAT_STEP = 0.1  # What a path across edges pays where there are none.
_BORDER_LEAK = 0.02  # The weight of an edge from the border to the outside, where a walk is lost.
_WALK_FLOOR = 0.02
_LEAST_CHANCE = 0.003


class ClassFeatures:
    """Each method gives (F, ...) planes. Their order is that of the learned weights."""

    def __init__(self, grid: CoarseGrid) -> None:
        self._grid = grid
        self._edge_steps = _FLAT_STEP * grid.lengths + grid.contrast
        # Conductance falls with the square of an edge's length, and a Potts weight only with one.
        faces = len(grid.shape)
        lengths = np.array(grid.spacing[::-1], np.float32).reshape(-1, *[1] * faces)
        conductances = (grid.weights[:faces] + _WALK_FLOOR / lengths) / lengths
        self._conductances = np.asarray(conductances, np.float32)

    def of_classes(self, stroked: Planes, reporter: Reporter) -> Iterator[Planes]:
        """For each class in turn, with colours from its strokes and then from a first cut."""
        grid, constants, seeds = self._grid, self._grid.constants, self._grid.seeds(stroked)
        colour, probabilities = grid.colour_costs(normalised(seeds))
        distances = grid.log_distances(seeds, probabilities)
        costs = constrained(constants.colour * colour + constants.distance * distances, seeds)
        crf = potts_model(costs, constants.smoothness * grid.weights)
        first = one_hot(graph_cut(crf, None).labels, len(seeds))
        reporter.pulse()
        own = [colour, distances, -smoothed(first, grid.spacing)]
        own += self._from_strokes(stroked, normalised(seeds) + normalised(first))
        return self._beside_rivals(own)

    def of_correction(self, stroked: Planes, added: Mask, labels: Labels, label: int) -> Planes:
        """The features for moving a cell to `label`, after a stroke of it on the `added` cells."""
        grid, region = self._grid, labels == label
        rivals = np.delete(stroked, label, axis=0).any(axis=0) & ~added
        pair = _planes(rivals, added)
        examples = normalised(grid.seeds(pair))
        examples[0] += normalised(_planes(~region))[0]
        (_, features) = self._beside_rivals(self._from_strokes(pair, examples))

        # People click in the middle of an error, so its depth there tells its size.
        depth, away = self._straight(region), self._straight(added)
        size = depth[added].max()
        colour, _ = grid.colour_costs(_planes(region, ~region & (away < size + 0.7)))
        more = [*colour, depth, self._across_edges(region), np.abs(away - size), away - size]
        more += [self._straight((stroked[label] > 0) & ~added)]
        more += [size, np.log(region.mean() + 1e-3), np.log(1.001 - region.mean())]
        return np.concatenate([features, np.broadcast_arrays(*more)], dtype=np.float32)

    def _from_strokes(self, stroked: Planes, examples: Planes) -> list[Planes]:
        """Each is (K, ...), or (K, 1, ...) if it holds for a whole class. Less is better."""
        grid, axes = self._grid, pixel_axes(stroked)
        seeds = grid.seeds(stroked)
        is_seed = seeds > 0
        colour, probabilities = grid.colour_costs(examples)
        distances = grid.log_distances(seeds, probabilities)
        straight = np.array([self._straight(plane) for plane in is_seed])
        pinned = seeds / np.maximum(seeds.sum(axis=0), 1)
        walks = random_walker(
            pinned, self._conductances, np.asarray(_BORDER_LEAK * grid.border, np.float32)
        )
        walks += _LEAST_CHANCE
        odds = walks / walks.sum(axis=0)

        def mean(planes: Planes, where: Mask) -> Planes:
            count = np.broadcast_to(where, planes.shape).sum(axis=axes, keepdims=True)
            return np.asarray((planes * where).sum(axis=axes, keepdims=True) / np.maximum(count, 1))

        return [
            colour,
            smoothed(colour, grid.spacing),
            distances,
            straight,
            np.array([self._across_edges(plane) for plane in is_seed]),
            -np.log(walks),
            -odds,
            -np.log(odds / odds.mean(axis=axes, keepdims=True)),
            -mean(odds, grid.border),
            mean(distances - distances.min(axis=0), grid.border),
            mean(straight, is_seed.any(axis=0) & ~is_seed),
            -np.log1p(is_seed.sum(axis=axes, keepdims=True)),
            -np.asarray(stroked.any(axis=axes, keepdims=True), np.float32),
        ]

    def _beside_rivals(self, features: list[Planes]) -> Iterator[Planes]:
        """Each class's features, the best of the other classes', and those of the border."""
        ranks = [_two_least(feature) for feature in features]
        for k in range(len(features[0])):
            own = [feature[k] for feature in features]
            rival = [
                np.where(feature > a, a, b) for feature, (a, b) in zip(own, ranks, strict=True)
            ]
            yield np.array(np.broadcast_arrays(*own, *rival, *self.of_border), np.float32)

    @cached_property
    def of_border(self) -> list[Planes]:
        """The distance from the border, and the cost of each cell's colour there."""
        border = self._grid.border
        return [self._across_edges(border), self._grid.colour_costs(_planes(border))[0][0]]

    def _straight(self, seeds: Mask) -> Planes:
        if not seeds.any():
            return np.full(seeds.shape, np.log1p(_FARTHEST), np.float32)
        return _compressed(ndimage.distance_transform_edt(~seeds, self._grid.spacing))

    def _across_edges(self, seeds: Mask) -> Planes:
        return _compressed(geodesic_distance(seeds, self._edge_steps))


def _planes(*masks: Mask) -> Planes:
    return np.array(masks, np.float32)


def _compressed(distances: Planes) -> Planes:
    return np.log1p(np.minimum(distances, _FARTHEST), dtype=np.float32)


def _two_least(planes: Planes) -> tuple[Planes, Planes]:
    least, second = planes[0], np.full_like(planes[0], np.inf)
    for plane in planes[1:]:
        least, second = np.minimum(least, plane), np.minimum(second, np.maximum(least, plane))
    return least, second
