"""Noise whose mean is not zero. The field estimates the mean of many exposures, and a `Bias` then
takes that mean to the clean value."""

import functools
from statistics import NormalDist
from typing import NamedTuple, Protocol

import numpy as np

from gridcrf._denoise.filters import Plane

_NORMAL = NormalDist()
# In deviations from the limit: a clean value, and its mean and variance with clipped noise.
_CLEAN = np.linspace(0, 3.5, 36)
_CLIPPED = np.array([t * _NORMAL.cdf(t) + _NORMAL.pdf(t) for t in _CLEAN])
_VARIANCES = np.array([_NORMAL.cdf(t) for t in _CLEAN]) + _CLIPPED * (_CLEAN - _CLIPPED)


class Bias(Protocol):
    def of(self, means: Plane, deviation: Plane) -> Plane:
        """How far each mean lies above its clean value, given the noise's local deviation."""
        ...


class Clipping(NamedTuple):
    """Clipping pulls the mean away from the limit, so that black comes out grey (Foi, 2009)."""

    low: float  # Infinite if that end was not clipped.
    high: float

    def of(self, means: Plane, deviation: Plane) -> Plane:
        bias = np.zeros_like(means)
        for limit, side in zip(self, (1, -1), strict=True):
            if np.isfinite(limit):
                distance = side * (means - limit) / deviation
                near = distance < _CLEAN[-1]
                lift = np.interp(distance[near], _CLIPPED, _CLIPPED - _CLEAN)
                bias[near] += side * deviation[near] * lift
        return bias

    def variance_left(self, means: Plane, deviation: float) -> Plane:
        """The share of the noise's variance that values with these means have kept."""
        distances = np.abs(means - np.array(self)[:, None]) / deviation
        return np.asarray(np.interp(distances, _CLIPPED, _VARIANCES).prod(axis=0))


class RicianFloor(NamedTuple):
    """The magnitude of a complex number with Gaussian noise, as in MRI, is too great on average."""

    zero: float
    sigma: float  # Of the real part, and of the imaginary part.

    def of(self, means: Plane, deviation: Plane) -> Plane:
        clean, expected, _ = rice_moments()
        seen = (means - self.zero) / self.sigma
        far = 1 / (2 * np.maximum(seen, 1))
        near = seen - np.interp(seen, expected, clean)
        return (self.sigma * np.where(seen < expected[-1], near, far)).astype(np.float32)


@functools.cache
def rice_moments() -> tuple[Plane, Plane, Plane]:
    """Clean values in units of sigma, and the mean and variance of each one's noisy magnitude."""
    clean, seen = np.linspace(0, 10, 201), np.linspace(0, 16, 801)[:, None]
    density = seen * np.exp(-(seen**2 + clean**2) / 2) * np.i0(seen * clean)
    mean = np.sum(seen * density, axis=0) / density.sum(axis=0)
    return clean, mean, clean**2 + 2 - mean**2
