"""A Gaussian field as a `GridCRF`, for the solvers that can only choose among labels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane
from gridcrf._models.gaussian import GaussianCRF
from gridcrf._models.grid import GridCRF
from gridcrf._models.pairwise import TruncatedQuadratic

_STEPS = np.arange(-10, 11, dtype=np.float32)
_SPACING = 0.35  # In standard deviations of a pixel given its neighbours.
# The two ends of each edge: to the right, then down.
_EDGES: list[tuple[Any, Any]] = [(np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1], np.s_[1:])]


class Candidates(NamedTuple):
    """Each label of `crf` stands for a pixel's `mean`, plus a whole number of its `step`."""

    crf: GridCRF
    mean: Plane
    step: Plane

    @classmethod
    def of(cls, field: GaussianCRF) -> "Candidates":
        """For one channel on four neighbours. The energies differ by a constant.

        Each pixel has its own step, yet the edges need no tables, because for steps s and t

            -w (s a) (t b) = w s t / 2 * ((a - b)^2 - a^2 - b^2)

        and the last two terms each belong to one pixel.
        """
        assert field.differences is not None
        step = _SPACING / np.sqrt(diagonal_of(field))
        couplings, slope = np.zeros_like(field.weights), np.zeros_like(step)
        for d, (p, q) in enumerate(_EDGES):
            couplings[d][p] = field.weights[d][p] / 2 * step[p] * step[q]
            pull = field.weights[d][p] * (field.mean[q] - field.mean[p] - field.differences[d][p])
            slope[p] -= pull
            slope[q] += pull
        square = _SPACING**2 / 2 - _sum_at_pixels(couplings)
        unary = (square[..., None] * _STEPS + (step * slope)[..., None]) * _STEPS
        return cls(GridCRF(unary, TruncatedQuadratic(1.0, np.inf), couplings), field.mean, step)

    @property
    def middle(self) -> NDArray[np.int32]:
        return np.full(self.mean.shape, len(_STEPS) // 2, np.int32)

    def values(self, labels: NDArray[Any]) -> Plane:
        return np.asarray(self.mean + self.step * _STEPS[labels])


def diagonal_of(field: GaussianCRF) -> Plane:
    """Each pixel's precision given its neighbours, whose inverse is mean field's variance."""
    return np.asarray(field.precision + _sum_at_pixels(field.weights))


def _sum_at_pixels(weights: Plane) -> Plane:
    total = np.zeros_like(weights[0])
    for weight, (p, q) in zip(weights, _EDGES, strict=True):
        total[p] += weight[p]
        total[q] += weight[p]
    return np.asarray(total)
