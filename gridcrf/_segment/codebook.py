"""A codebook of an image's typical colours, in which a colour model is a short histogram."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.simd import LANES, full_like, load, minimum, store, where
from gridcrf._engine.threads import parallel_map
from gridcrf._image.planes import Planes

_SAMPLES = 6000
_PIXELS_AT_ONCE = 1 << 15  # A run of this length stays in the cache.
_LLOYD_STEPS = 3
_BANDWIDTH = 0.14  # Of the colour models, in standard deviations of the image.
_UNSEEN = 0.015  # The likelihood ratio of a colour that a class has never had.


class Codebook(NamedTuple):
    """Colours found by k-means.

    `similarity[i, j]` is the kernel that spreads a count from entry i to entry j.
    """

    entries: Planes  # (C, M)
    similarity: Planes  # (M, M)

    @classmethod
    def fit(cls, planes: Planes, size: int) -> "Codebook":
        rng = np.random.default_rng(0)
        colours = planes.reshape(len(planes), -1)
        sample = colours.take(rng.integers(colours.shape[1], size=_SAMPLES), axis=1)
        # A small object may be missed by the sample, so the extremes are added.
        extremes = colours.take([*colours.argmin(axis=1), *colours.argmax(axis=1)], axis=1)
        sample = np.hstack([sample, extremes])
        entries = _initial_entries(sample, size, rng)
        for _ in range(_LLOYD_STEPS):
            nearest = _nearest_entries(sample, entries)
            counts = np.bincount(nearest)
            sums = np.array([np.bincount(nearest, channel) for channel in sample])
            entries = np.ascontiguousarray(sums[:, counts > 0] / counts[counts > 0], np.float32)
        error = np.square(sample - entries[:, _nearest_entries(sample, entries)]).sum(0).mean()
        squares = np.square(entries[:, :, None] - entries[:, None]).sum(axis=0)
        return cls(entries, (1 + squares / (4 * (_BANDWIDTH**2 + error))) ** -4)

    def nearest(self, planes: Planes) -> NDArray[np.uint8]:
        """The entry nearest to each pixel."""
        colours = planes.reshape(len(planes), -1)
        runs = parallel_map(
            lambda at: _nearest_entries(colours[:, at : at + _PIXELS_AT_ONCE], self.entries),
            range(0, colours.shape[1], _PIXELS_AT_ONCE),
        )
        return np.concatenate(runs).reshape(planes.shape[1:])

    def costs(self, index: NDArray[np.uint8], examples: Planes) -> Planes:
        """(K, M): -log of how much commoner an entry is in a class's examples than in the image."""
        entries, size = index.ravel(), len(self.similarity)
        by_class = np.array([np.bincount(entries, plane.ravel(), size) for plane in examples])
        frequencies = by_class / np.maximum(by_class.sum(axis=1, keepdims=True), 1e-9)
        overall = np.bincount(entries, minlength=size) / entries.size
        ratio = (frequencies @ self.similarity) / (overall @ self.similarity)
        return np.asarray(-np.log(ratio + _UNSEEN), np.float32)


def _initial_entries(sample: Planes, size: int, rng: np.random.Generator) -> Planes:
    """The k-means++ start (Arthur and Vassilvitskii 2007), which gives rare colours an entry."""
    chosen, distance = [0], np.full(sample.shape[1], np.inf, np.float32)
    for draw in rng.random(size - 1, np.float32):
        np.minimum(distance, np.square(sample - sample[:, chosen[-1:]]).sum(axis=0), out=distance)
        cumulative = distance.cumsum()
        if cumulative[-1] == 0:
            break
        chosen.append(int(cumulative.searchsorted(draw * cumulative[-1])))
    return sample.take(chosen, axis=1)


def _nearest_entries(colours: Planes, entries: Planes) -> NDArray[np.uint8]:
    count = colours.shape[1]
    padded = np.zeros((len(colours), count + -count % LANES), np.float32)
    padded[:, :count] = colours
    nearest = np.empty(padded.shape[1], np.float32)
    _search(padded, entries, nearest)
    return nearest[:count].astype(np.uint8)


@lean_kernel
def _search(colours: Planes, entries: Planes, nearest: Planes) -> None:
    for start in range(0, len(nearest), LANES):
        zero = full_like(load(colours, (0, start)), 0)
        best, least = zero, full_like(zero, np.inf)
        for entry in range(entries.shape[1]):
            distance = zero
            for channel in range(len(entries)):
                difference = load(colours, (channel, start)) - entries[channel, entry]
                distance += difference * difference
            best = where(distance < least, entry, best)
            least = minimum(distance, least)
        store(nearest, start, best)
