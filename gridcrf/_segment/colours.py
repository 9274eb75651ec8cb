"""Any image as a few planes in standard units, and a palette that stands for its colours."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import checked_channels
from gridcrf._engine.jit import kernel
from gridcrf._engine.simd import LANES, full_like, load, minimum, store, where
from gridcrf._engine.threads import parallel_map
from gridcrf._image.components import principal_axes, projected
from gridcrf._segment.planes import Planes

_SAMPLES = 6000
_MOST_PLANES = 6
_PIXELS_AT_ONCE = 1 << 15  # A run of this length stays in the cache.
_LLOYD_STEPS = 3


def checked_pixels(image: ArrayLike, n_axes: int) -> NDArray[Any]:
    """`image` as finite (..., C) numbers."""
    pixels = checked_channels(image, "image", n_axes)
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ValueError(
            "image must be finite, got NaN or infinity: fill those pixels in first, for example "
            "with gridcrf.denoise"
        )
    return pixels


class ColourSpace(NamedTuple):
    """A linear map under which an image's colours have a total variance of 1.

    It stretches the directions in which nearby pixels differ least. In a photo that favours hue
    over shading, and among many channels it favours signal over noise.
    """

    centre: NDArray[np.float64]
    span: NDArray[np.float64]
    matrix: Planes

    @classmethod
    def fit(cls, pixels: NDArray[Any], whitening: float) -> "ColourSpace":
        """`whitening` runs from 0, no stretching, to 1, the same variation in each direction."""
        here, nearby = _sample_pairs(pixels)
        low, high = np.quantile(here, [0.001, 0.999], axis=0)
        for channel in np.flatnonzero(low == high):  # Flat, except perhaps for something small.
            low[channel], high[channel] = pixels[..., channel].min(), pixels[..., channel].max()
        centre, span = (low + high) / 2, np.where(high > low, high - low, 1)
        here, nearby = (_without_outliers((sample - centre) / span) for sample in (here, nearby))

        variation, axes = np.linalg.eigh((here - nearby).T @ (here - nearby))
        relative = variation / variation[-1] if variation[-1] > 0 else np.ones_like(variation)
        stretch = axes * (relative + 1e-3) ** (-whitening / 2)
        spread = (here - here.mean(axis=0)) @ stretch
        variances, leading = principal_axes(spread.T @ spread / len(spread), _MOST_PLANES)
        # Smallest first: the votes of `refine` depend a little on the order.
        matrix = stretch @ leading[::-1].T / math.sqrt(max(variances.sum(), 1e-3))
        return cls(centre, span, matrix.T.astype(np.float32))

    def planes(self, pixels: NDArray[Any]) -> Planes:
        """(..., C) pixels as (at most 6, ...) planes."""
        precision = np.result_type(pixels.dtype, np.float32)
        centre, span = (array.astype(precision)[:, None] for array in (self.centre, self.span))

        def centred(run: NDArray[Any]) -> Planes:
            return _without_outliers((run - centre) / span).astype(np.float32, copy=False)

        return projected(pixels, self.matrix, centred)


def _without_outliers(spans_from_centre: NDArray[Any]) -> NDArray[Any]:
    return spans_from_centre.clip(-2, 2)


def _sample_pairs(pixels: NDArray[Any]) -> list[NDArray[np.float64]]:
    """Random pixels, and for each one a pixel a little further along each axis in turn."""
    shape, n_axes = np.array(pixels.shape[:-1]), pixels.ndim - 1
    lag = max(1, int(shape.prod() ** (1 / n_axes)) // 120)
    here = np.random.default_rng(0).integers(shape, size=(_SAMPLES, n_axes))
    moves = lag * np.eye(n_axes, dtype=int)[::-1][np.arange(_SAMPLES) % n_axes]
    nearby = np.minimum(here + moves, shape - 1)
    return [pixels[*places.T].astype(np.float64) for places in (here, nearby)]


class Palette(NamedTuple):
    """Typical colours, by k-means. A colour model is then a short histogram, refitted in no time.

    `likeness[i, j]` is the kernel that spreads a count from entry i to entry j.
    """

    entries: Planes  # (C, M)
    likeness: Planes  # (M, M)

    @classmethod
    def fit(cls, planes: Planes, size: int, bandwidth: float) -> "Palette":
        rng = np.random.default_rng(0)
        colours = planes.reshape(len(planes), -1)
        sample = colours.take(rng.integers(colours.shape[1], size=_SAMPLES), axis=1)
        # A small object may escape the sample, but hardly the extremes.
        extremes = colours.take([*colours.argmin(axis=1), *colours.argmax(axis=1)], axis=1)
        sample = np.hstack([sample, extremes])
        entries = _spread_out(sample, size, rng)
        for _ in range(_LLOYD_STEPS):
            nearest = _nearest_entries(sample, entries)
            counts = np.bincount(nearest)
            sums = np.array([np.bincount(nearest, channel) for channel in sample])
            entries = np.ascontiguousarray(sums[:, counts > 0] / counts[counts > 0], np.float32)
        error = np.square(sample - entries[:, _nearest_entries(sample, entries)]).sum(0).mean()
        squares = np.square(entries[:, :, None] - entries[:, None]).sum(axis=0)
        return cls(entries, (1 + squares / (4 * (bandwidth**2 + error))) ** -4)

    def nearest(self, planes: Planes) -> NDArray[np.uint8]:
        """The entry nearest to each pixel."""
        colours = planes.reshape(len(planes), -1)
        runs = parallel_map(
            lambda at: _nearest_entries(colours[:, at : at + _PIXELS_AT_ONCE], self.entries),
            range(0, colours.shape[1], _PIXELS_AT_ONCE),
        )
        return np.concatenate(runs).reshape(planes.shape[1:])

    def costs(self, index: NDArray[np.uint8], examples: Planes, unseen: float) -> Planes:
        """(K, M): -log of how much commoner an entry is in a class's examples than in the image."""
        entries, size = index.ravel(), len(self.likeness)
        by_class = np.array([np.bincount(entries, plane.ravel(), size) for plane in examples])
        frequencies = by_class / np.maximum(by_class.sum(axis=1, keepdims=True), 1e-9)
        overall = np.bincount(entries, minlength=size) / entries.size
        ratio = (frequencies @ self.likeness) / (overall @ self.likeness)
        return np.asarray(-np.log(ratio + unseen), np.float32)


def _spread_out(sample: Planes, size: int, rng: np.random.Generator) -> Planes:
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


@kernel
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
