"""Numbered objects are refined as one class, and then each pixel gets its number back.

A pixel may belong to the nearest object or to the second nearest. So all the borders between
touching objects are one binary CRF, however many objects there are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._image.contrast import stencil_of
from gridcrf._image.planes import Mask, Planes
from gridcrf._image.resampling import Resampler
from gridcrf._image.tiling import Tile, process_tiles, tiles_with_halo
from gridcrf._labels.potts import SolverSettings, potts_model
from gridcrf._labels.probabilities import Labels
from gridcrf._labels.result import Segmentation
from gridcrf._labels.tiled import require_room
from gridcrf._refine.nearest import NONE, ObjectIndices, two_nearest
from gridcrf._regions import Region, Shape, Spacing, sides_for, steps_for, whole

_TILE_PIXELS = 1 << 18
_LEAST_VARIANCE = 1e-3
_LARGEST_LOG_ODDS = 2


class NumberedSegmentation(Segmentation):
    """A `Segmentation` whose many planes of probabilities are made only if they are asked for."""

    _nearest: ObjectIndices
    _probability: Planes  # That the pixel is in that object, and not in the background.

    def __init__(
        self, labels: Labels, classes: Labels, nearest: ObjectIndices, probability: Planes
    ) -> None:
        vars(self).update(
            labels=labels, classes=classes, _nearest=nearest, _probability=probability
        )

    @cached_property
    def probabilities(self) -> Planes:
        require_room(self.labels.shape, len(self.classes))
        result = np.zeros((*self.labels.shape, len(self.classes)), np.float32)
        np.put_along_axis(result, self._nearest[..., None], self._probability[..., None], axis=-1)
        result[..., _background(self.classes)] += 1 - self._probability
        return result

    @property
    def uncertainty(self) -> Planes:
        return 2 * np.minimum(self._probability, 1 - self._probability)


@dataclass(frozen=True, eq=False)
class ObjectNumbering:
    """How to give the pixels of the refined objects their numbers."""

    classes: Labels
    spacing: Spacing
    settings: SolverSettings
    reach: float  # The furthest that an object may grow.
    slack: float  # A pixel that lies this much further from an object pays 1 more to be in it.
    colour: float  # The weight of the objects' mean colours.
    smoothness: float

    @property
    def halo(self) -> Shape:
        return steps_for(self.reach, self.spacing)

    def apply(
        self,
        merged: Segmentation,
        mask: NDArray[Any],
        appearance: Callable[[Region], tuple[Planes, Planes]],
    ) -> Segmentation:
        """`merged` is 1 on any object. `appearance` gives a window's colours and edge weights."""
        shape, background = merged.labels.shape, _background(self.classes)
        resampler = Resampler.spanning(shape, mask.shape)
        nearest, probability = np.empty(shape, np.int32), merged.probabilities[..., 1].copy()
        if self.classes[background] != 0:
            probability[...] = 1

        def fill(tile: Tile) -> None:
            self.settings.reporter.pulse()
            given = self._objects(resampler.within(tile.window).nearest(mask))
            found = self._assign(
                given, probability[tile.window] > 0.5, lambda: appearance(tile.window)
            )
            nearest[tile.core] = found[tile.kept]

        size = sides_for(_TILE_PIXELS * (len(shape) - 1) ** 2, self.spacing)
        parts = tiles_with_halo(whole(shape), size, self.halo)
        process_tiles(fill, parts)
        probability[nearest == NONE], nearest[nearest == NONE] = 0, background
        self._restore_lost(mask, resampler, parts, nearest, probability)
        labels = self.classes.take(nearest)
        labels[probability <= 0.5] = self.classes[background]
        return NumberedSegmentation(labels, self.classes, nearest, probability)

    def _objects(self, numbers: NDArray[Any]) -> ObjectIndices:
        """Indices into `classes`, or NONE for the background and what is unknown."""
        numbers = np.ma.filled(numbers, 0)
        index = self.classes.searchsorted(numbers).clip(max=len(self.classes) - 1)
        return np.where((numbers != 0) & (self.classes[index] == numbers), index, NONE).astype("i4")

    def _assign(
        self, given: ObjectIndices, inside: Mask, appearance: Callable[[], tuple[Planes, Planes]]
    ) -> ObjectIndices:
        """The object of each pixel, from the `given` ones and which pixels are `inside` any."""
        pair, distances = two_nearest(given, self.spacing, self.reach)
        first, is_contested = pair[0].copy(), inside & (pair[1] != NONE)
        if not is_contested.any() or self.settings.strength == 0:
            return np.asarray(first)
        # With the lower number first, the pixels on both sides of a border have the same labels.
        is_swapped = is_contested & (pair[0] > pair[1])
        pair, distances = (np.where(is_swapped, both[::-1], both) for both in (pair, distances))
        pair[1, ~is_contested] = first[~is_contested]

        colours, weights = appearance()
        costs = distances / np.float32(self.slack)
        costs[1] += self.colour * _colour_log_odds(colours, np.where(inside, given, NONE), pair)
        weights *= self.smoothness
        _cut_between_pairs(pair, np.where(inside, first, NONE), is_contested, costs, weights)
        start = is_swapped.astype(np.int32)
        crf = potts_model(costs * is_contested, weights)
        choice = self.settings.minimise(crf, start).labels
        return np.asarray(np.where(choice, pair[1], pair[0]))

    def _restore_lost(
        self,
        mask: NDArray[Any],
        resampler: Resampler,
        parts: list[Tile],
        nearest: ObjectIndices,
        probability: Planes,
    ) -> None:
        """Put back each object that has vanished, so that refining never changes the count."""
        is_lost = np.ones(len(self.classes) + 1, bool)
        is_lost[nearest[probability > 0.5]] = is_lost[NONE] = is_lost[_background(self.classes)] = (
            False
        )
        for core, _ in parts if is_lost.any() else []:
            given = self._objects(resampler.within(core).nearest(mask))
            back = is_lost[given]
            nearest[core][back], probability[core][back] = given[back], 0.51


def _background(classes: Labels) -> int:
    return int(np.argmax(classes == 0))


def _colour_log_odds(colours: Planes, examples: ObjectIndices, pair: ObjectIndices) -> Planes:
    """The log odds of the first of each pair, from the mean and variance of each one's colours."""
    bins, size = examples.ravel() + 1, int(pair.max()) + 2
    counts = np.maximum(np.bincount(bins, minlength=size), 1)
    gaps, variance = np.zeros(examples.shape, np.float32), np.full(size, _LEAST_VARIANCE)
    for plane in colours:
        mean, square = (np.bincount(bins, v.ravel(), size) / counts for v in (plane, plane**2))
        variance += np.maximum(square - mean**2, 0)
        first, second = np.square(plane - mean.astype(np.float32)[pair + 1])
        gaps += second - first
    gaps /= variance.astype(np.float32)[pair + 1].sum(axis=0)
    return gaps.clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)


def _cut_between_pairs(
    pair: ObjectIndices, first: ObjectIndices, is_contested: Mask, costs: Planes, weights: Planes
) -> None:
    """Turn each edge between different pairs into unary costs, with its other end at `first`."""
    stencil = stencil_of(first.shape, 2 * len(weights))
    for direction, weight in enumerate(weights):
        near, far = stencil.ends(direction)
        is_shared = (
            is_contested[near] & is_contested[far] & (pair[:, *near] == pair[:, *far]).all(axis=0)
        )
        severed = weight[near] * ~is_shared
        costs[:, *near] += severed * (pair[:, *near] != first[far])
        costs[:, *far] += severed * (pair[:, *far] != first[near])
        weight[near] *= is_shared
