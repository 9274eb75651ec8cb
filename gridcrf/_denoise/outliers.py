"""The likelihood's outliers: pixels whose value says nothing about the scene.

A pixel is intact, or it is stuck at one end of the range, or it has a random value. An intact pixel
lies near what its neighbours predict, with the heavy tails of Student's t. A pixel that is more
likely an outlier loses its precision in the field, just as a missing pixel has none. Impulses and
hot pixels differ in their rates, and in how the prediction is made.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane, box_mean
from gridcrf._denoise.inpainting import smooth_fill
from gridcrf._image.planes import Mask

RAREST = 1e-5
_ROUNDS = 3
_FEWEST_SPECKS = 5e-4  # Of the pixels, at each end.
_LEVEL = 1 / 255  # The share of the range that counts as equal to its end.
_IMPULSE_TAILS = 3


class Outliers(NamedTuple):
    """For one channel, whose range has a length of 1."""

    ends: tuple[float, float]
    end_rates: tuple[float, float]  # The share of the pixels that are stuck at each end.
    random_rate: float
    contrast: float  # A tenth of the usual range of the intact values.
    width: float = 1.0  # Of the range of the random values.

    @property
    def rate(self) -> float:
        return sum(self.end_rates) + self.random_rate * (1 - sum(self.end_rates))

    def at_strength(self, strength: float) -> "Outliers":
        return self._replace(random_rate=min(max(strength**2 * self.random_rate, 1e-12), 0.6))

    def chance(self, values: Plane, intact: Plane) -> Plane:
        """That each value is an outlier, given the density that it has if it is `intact`."""
        damaged = np.full_like(values, self.random_rate / self.width)
        for end, rate in zip(self.ends, self.end_rates, strict=True):
            damaged[values == end] += rate / _LEVEL
        return np.asarray(damaged / (damaged + (1 - min(self.rate, 0.99)) * intact))

    def reconsidered(
        self, values: Plane, mean: Plane, variance: Plane, noise: float
    ) -> tuple[Plane, Plane]:
        """The posterior mean of suspected pixels, and the chance that each is an outlier.

        `mean` and `variance` are the field's belief without them. A pixel that agrees with it is
        probably intact after all, and gets its precision back.
        """
        total = variance + noise**2 + (0.05 * self.contrast) ** 2
        chance = self.chance(values, normal_density(values - mean, total))
        return mean + (1 - chance) * (1 - noise**2 / total) * (values - mean), chance


def normal_density(misfit: Plane, variance: Plane) -> Plane:
    squares = np.minimum(misfit * misfit / variance, 120)
    return np.asarray(np.exp(-squares / 2) / np.sqrt(2 * math.pi * variance))


def student_density(misfit: Plane, spread: Plane, degrees: int) -> Plane:
    peak = math.gamma((degrees + 1) / 2) / math.gamma(degrees / 2) / math.sqrt(degrees * math.pi)
    squares = np.minimum(np.abs(misfit) / spread, 1e4) ** 2
    return np.asarray(peak / spread / (1 + squares / degrees) ** ((degrees + 1) // 2))


def estimate_impulses(sample: Plane, known: Mask, ends: tuple[float, float]) -> Outliers:
    """The rates at the ends by counting, and that of random values by expectation-maximisation."""
    rates = []
    for end in ends:
        hit = sample == end
        unsaturated = known & (box_mean(hit.astype(np.float32), 4) < 0.62)
        rates.append(float(hit[unsaturated].mean()) if unsaturated.any() else 0.0)
    between = sample[known & (sample != ends[0]) & (sample != ends[1])]
    contrast = float(np.ptp(np.percentile(between, [10, 90]))) / 10 if between.size else 0.0
    model = Outliers(ends, (rates[0], rates[1]), 0.05, contrast or _LEVEL)
    trusted = known & ~_is_stuck(model, sample)
    if not trusted.any():
        return model._replace(random_rate=RAREST)
    intact, spread = _search(model, sample, trusted, np.zeros_like(sample))[1:]
    # Only in the flatter half, where detail is not taken for damage.
    flat = trusted & (spread <= np.median(spread[trusted]))
    values, intact = sample[flat], intact[flat]
    for _ in range(20):
        rate = np.mean(model._replace(end_rates=(0, 0)).chance(values, intact))
        model = model._replace(random_rate=float(np.clip(rate, RAREST, 0.6)))
    return model


def suspected_impulses(model: Outliers, plane: Plane, known: Mask, backdrop: Plane) -> Mask:
    """The pixels that the field should decide on. It takes the rest as they are."""
    return known & ~_search(model, plane, known & ~_is_stuck(model, plane), backdrop)[0]


def is_salted(plane: Plane, known: Mask, ends: tuple[float, float]) -> bool:
    """Whether lone pixels leap to both ends of the range, and hardly any leap nearly as far."""
    if not all(np.count_nonzero(plane == end) > _FEWEST_SPECKS * plane.size for end in ends):
        return False
    if len(np.unique(plane)) < 16:
        return False
    for end in ends:
        distance = np.abs(plane - end)
        is_lone = known & (neighbours(distance).min(axis=-1) > 0.25)
        leaps = np.count_nonzero(is_lone & (distance == 0))
        misses = np.count_nonzero(is_lone & (distance < 0.12)) - leaps
        if leaps < 5 * misses + _FEWEST_SPECKS * plane.size + 4:
            return False
    return True


def neighbours(plane: NDArray[np.generic]) -> Plane:
    """(H, W, 8): the pixels around each pixel, mirrored at the borders."""
    padded, (height, width) = np.pad(plane, 1, "reflect"), plane.shape
    shifts = [(i, j) for i in range(3) for j in range(3) if (i, j) != (1, 1)]
    return np.stack(
        [padded[i : i + height, j : j + width] for i, j in shifts], -1, dtype=np.float32
    )


def median_and_spread(ring: Plane) -> tuple[Plane, Plane]:
    """What (..., 8) neighbours predict, and half their interquartile range."""
    ring = np.sort(ring, axis=-1)
    spread = (ring[..., 6] + ring[..., 5] - ring[..., 2] - ring[..., 1]) / 4
    return (ring[..., 3] + ring[..., 4]) / 2, spread


def _is_stuck(model: Outliers, plane: Plane) -> Mask:
    """At an end of the range, except in crowds too dense for chance: true black or white."""
    found = np.zeros(plane.shape, bool)
    for end, rate in zip(model.ends, model.end_rates, strict=True):
        hit = plane == end
        crowd = 25 * box_mean(hit.astype(np.float32), 2)
        found |= hit & (crowd < 25 * rate + 20 * np.sqrt(rate * (1 - rate)) + 4.5)
    return found


def _search(
    model: Outliers, plane: Plane, known: Mask, backdrop: Plane
) -> tuple[Mask, Plane, Plane]:
    """Distrust the random values, fill them in, and look again.

    Returns the trusted pixels, their density if intact, and the spread of their neighbours.
    """
    trusted, random = known, model._replace(end_rates=(0, 0))
    for _ in range(_ROUNDS):
        expected, near = median_and_spread(neighbours(smooth_fill(plane, trusted, backdrop)))
        spread = 0.6 * near + 0.4 * box_mean(near, 2) + 0.05 * model.contrast
        intact = student_density(plane - expected, spread, _IMPULSE_TAILS)
        trusted = known & (random.chance(plane, intact) < 1 / 3)
    return trusted, intact, spread
