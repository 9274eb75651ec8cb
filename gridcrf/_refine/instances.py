"""Numbered objects: once they are refined as one class, each pixel gets its number back.

A pixel can belong to the nearest object or to the next, so that all the borders between touching
objects are one binary CRF, however many objects there are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.threads import parallel_map
from gridcrf._image.contrast import stencil_of
from gridcrf._refine.nearest import NONE, Objects, two_nearest
from gridcrf._regions import (
    Region,
    Shape,
    Spacing,
    grown,
    sides_for,
    steps_for,
    tiles,
    whole,
    within,
)
from gridcrf._segment.places import Places
from gridcrf._segment.planes import Labels, Planes
from gridcrf._segment.potts import Settings, minimise, potts_model
from gridcrf._segment.result import Segmentation
from gridcrf._segment.tiles import require_room

_TILE_PIXELS = 1 << 18
_LEAST_VARIANCE = 1e-3
_MOST_EVIDENCE = 2


class NumberedSegmentation(Segmentation):
    """A `Segmentation` whose many planes of probabilities are made only if they are asked for."""

    _nearest: Objects
    _chance: Planes  # that the pixel is in that object, and not in the background

    def __init__(self, labels: Labels, classes: Labels, nearest: Objects, chance: Planes) -> None:
        vars(self).update(labels=labels, classes=classes, _nearest=nearest, _chance=chance)

    @cached_property
    def probabilities(self) -> Planes:
        require_room(self.labels.shape, len(self.classes))
        result = np.zeros((*self.labels.shape, len(self.classes)), np.float32)
        np.put_along_axis(result, self._nearest[..., None], self._chance[..., None], axis=-1)
        result[..., _background(self.classes)] += 1 - self._chance
        return result

    @property
    def uncertainty(self) -> Planes:
        return 2 * np.minimum(self._chance, 1 - self._chance)


@dataclass(frozen=True, eq=False)
class Instances:
    """How to give the pixels of the refined objects their numbers."""

    classes: Labels
    spacing: Spacing
    settings: Settings
    reach: float  # The furthest that an object may grow.
    slack: float  # A pixel that lies this much further from an object pays 1 more to be in it.
    colour: float  # The weight of the objects' mean colours.
    smoothness: float

    @property
    def halo(self) -> Shape:
        return steps_for(self.reach, self.spacing)

    def numbered(
        self,
        merged: Segmentation,
        mask: NDArray[Any],
        looks: Callable[[Region], tuple[Planes, Planes]],
    ) -> Segmentation:
        """`merged` is 1 on any object. `looks` gives a window's colours and edge weights."""
        shape, background = merged.labels.shape, _background(self.classes)
        places = Places.spanning(shape, mask.shape)
        nearest, chance = np.empty(shape, np.int32), merged.probabilities[..., 1].copy()
        if self.classes[background] != 0:
            chance[...] = 1

        def fill(core: Region) -> None:
            window = grown(core, self.halo, whole(shape))
            given = self._objects(places.within(window).nearest(mask))
            found = self._shared_out(given, chance[window] > 0.5, lambda: looks(window))
            nearest[core] = found[within(window, core)]

        cores = tiles(whole(shape), sides_for(_TILE_PIXELS * (len(shape) - 1) ** 2, self.spacing))
        parallel_map(fill, cores)
        chance[nearest == NONE], nearest[nearest == NONE] = 0, background
        self._bring_back_the_lost(mask, places, cores, nearest, chance)
        labels = self.classes.take(nearest)
        labels[chance <= 0.5] = self.classes[background]
        return NumberedSegmentation(labels, self.classes, nearest, chance)

    def _objects(self, numbers: NDArray[Any]) -> Objects:
        """Places in `classes`, or NONE for the background and what is unknown."""
        numbers = np.ma.filled(numbers, 0)
        index = self.classes.searchsorted(numbers).clip(max=len(self.classes) - 1)
        return np.where((numbers != 0) & (self.classes[index] == numbers), index, NONE).astype("i4")

    def _shared_out(
        self, given: Objects, inside: NDArray[np.bool_], looks: Callable[[], tuple[Planes, Planes]]
    ) -> Objects:
        pair, distances = two_nearest(given, self.spacing, self.reach)
        first, is_open = pair[0].copy(), inside & (pair[1] != NONE)
        if not is_open.any() or self.settings.strength == 0:
            return np.asarray(first)
        # With the lower number first, the pixels on both sides of a border have the same labels.
        is_swapped = is_open & (pair[0] > pair[1])
        pair, distances = (np.where(is_swapped, both[::-1], both) for both in (pair, distances))
        pair[1, ~is_open] = first[~is_open]

        colours, weights = looks()
        costs = distances / np.float32(self.slack)
        costs[1] += self.colour * _evidence(colours, np.where(inside, given, NONE), pair)
        weights *= self.smoothness
        _keep_to_pairs(pair, np.where(inside, first, NONE), is_open, costs, weights)
        start = is_swapped.astype(np.int32)
        crf = potts_model(costs * is_open, weights)
        choice = minimise(crf, self.settings.solver, start, self.settings.seed).labels
        return np.asarray(np.where(choice, pair[1], pair[0]))

    def _bring_back_the_lost(
        self,
        mask: NDArray[Any],
        places: Places,
        cores: list[Region],
        nearest: Objects,
        chance: Planes,
    ) -> None:
        """An object that the image does not show stays as it was, so that the count does too."""
        is_lost = np.ones(len(self.classes) + 1, bool)
        is_lost[nearest[chance > 0.5]] = is_lost[NONE] = is_lost[_background(self.classes)] = False
        for core in cores if is_lost.any() else []:
            given = self._objects(places.within(core).nearest(mask))
            back = is_lost[given]
            nearest[core][back], chance[core][back] = given[back], 0.51


def _background(classes: Labels) -> int:
    return int(np.argmax(classes == 0))


def _evidence(colours: Planes, examples: Objects, pair: Objects) -> Planes:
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
    return gaps.clip(-_MOST_EVIDENCE, _MOST_EVIDENCE)


def _keep_to_pairs(
    pair: Objects, first: Objects, is_open: NDArray[np.bool_], costs: Planes, weights: Planes
) -> None:
    """Turn each edge between unlike pairs into costs, as if its other end kept its `first`."""
    stencil = stencil_of(first.shape, 2 * len(weights))
    for direction, weight in enumerate(weights):
        near, far = stencil.ends(direction)
        is_shared = is_open[near] & is_open[far] & (pair[:, *near] == pair[:, *far]).all(axis=0)
        severed = weight[near] * ~is_shared
        costs[:, *near] += severed * (pair[:, *near] != first[far])
        costs[:, *far] += severed * (pair[:, *far] != first[near])
        weight[near] *= is_shared
