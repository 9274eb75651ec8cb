"""Gaussian and photon noise, each mapped to noise of variance 1 in decorrelated components."""

from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane
from gridcrf._denoise.noise_level import blotch_level, channel_statistics

_NORMAL = NormalDist()
_ROOT = 1.5**0.5  # The Anscombe transform of no photons.
_INDEPENDENT = 0.3  # Texture alone can correlate the channels' finest detail this much.


class GaussianNoise(NamedTuple):
    sigma: float
    limits: tuple[float, float]  # Where the noisy values were clipped, or infinite.
    spread: float  # Of one pixel. It is less than `sigma` if the noise has been smoothed.

    def stabilise(self, values: Plane) -> Plane:
        return values / self.sigma

    def restore(self, means: Plane) -> Plane:
        """The clean values whose noisy, clipped and stabilised versions have these means.

        Clipping pulls the mean away from the limit (Foi, 2009): black would come out grey.
        """
        values = means * self.sigma
        ends = [limit for limit in self.limits if np.isfinite(limit)]
        if not ends or not self.spread:
            return values
        clean = np.unique(np.add.outer(ends, self.spread * np.linspace(-4, 4, 81)))
        clean = clean[(clean >= self.limits[0]) & (clean <= self.limits[1])]
        bias = np.zeros_like(clean)
        for limit, side in zip(self.limits, (1, -1), strict=True):
            if np.isfinite(limit):
                beyond = side * (limit - clean) / self.spread
                bias += [side * self.spread * (t * _NORMAL.cdf(t) + _NORMAL.pdf(t)) for t in beyond]
        values -= np.interp(values, clean + bias, bias)
        return values

    def deviation(self, values: Plane) -> Plane:
        return np.full_like(values, self.sigma)


class PhotonNoise(NamedTuple):
    """(value - black) / gain is a Poisson count. Read noise acts as a lower black level."""

    gain: float
    black: float

    def stabilise(self, values: Plane) -> Plane:
        return 2 * np.sqrt(self.counts(values) + 3 / 8)

    def restore(self, means: Plane) -> Plane:
        return self.black + self.gain * _expected_count(means)

    def deviation(self, values: Plane) -> Plane:
        return self.gain * np.sqrt(self.counts(values) + 3 / 8)

    def counts(self, values: Plane) -> Plane:
        return np.maximum((values - self.black) / self.gain, 0)


def _expected_count(means: Plane) -> Plane:
    """The unbiased inverse of the Anscombe transform (Makitalo and Foi, 2011)."""
    means = np.maximum(means, _ROOT)
    inverse = 1 / means
    tail = inverse * (_ROOT / 4 + inverse * (inverse * (5 * _ROOT / 8) - 11 / 8))
    return np.asarray(np.maximum(means * means / 4 - 1 / 8 + tail, 0))


def poisson_costs(
    counts: Plane, known: Plane, others: Plane, shares: Plane
) -> Callable[[Plane, Plane], Plane]:
    """-log P(counts) for values of one component, given what the `others` add to each channel."""
    counts = np.maximum(counts, 1e-6)

    def costs(values: Plane, _: Plane) -> Plane:
        rates = _expected_count(others + shares[:, None, None] * values) + _STRAY_LIGHT
        excess = rates - (counts + _STRAY_LIGHT)
        each = excess - (counts + _STRAY_LIGHT) * np.log1p(
            np.maximum(excess / (counts + _STRAY_LIGHT), -0.999999)
        )
        return np.asarray(np.sum(known * each, axis=0))

    return costs


_STRAY_LIGHT = 0.05  # Photons. Without them, one count would rule out a dark pixel.


class Components(NamedTuple):
    """The principal components of the stabilised channels, strongest first."""

    forward: Plane
    backward: Plane

    @classmethod
    def of(cls, sample: Plane) -> "Components":
        if len(sample) < 2:
            return cls(*np.ones((2, len(sample), len(sample)), np.float32))
        detail, correlation = channel_statistics(sample)
        axes = np.linalg.eigh(detail)[1].T[::-1]
        axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
        levels = np.ones(len(sample))
        if np.abs(correlation - np.eye(len(sample))).max() > _INDEPENDENT:
            levels = _shared_levels(
                mix(axes.astype(np.float32), sample), axes @ correlation @ axes.T
            )
        return cls(
            (axes / levels[:, None]).astype(np.float32), (axes.T * levels).astype(np.float32)
        )


def _shared_levels(components: Plane, covariance: NDArray[Any]) -> NDArray[Any]:
    """The noise in each component, where the channels share their finest noise.

    That adds up in the first component. In a camera's picture the others have coarse blotches,
    which the `covariance` of the finest noise misses.
    """
    fine = np.sqrt(np.maximum(np.diag(covariance), 0.01))
    return np.clip(list(map(blotch_level, components)), fine, max(fine))


def mix(matrix: Plane, planes: Plane | Sequence[Plane]) -> Plane:
    return np.asarray(np.einsum("ij,jyx->iyx", matrix, planes))
