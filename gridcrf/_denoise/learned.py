"""The conditional field: a likelihood, plus potentials learned from pixel features."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gridcrf._denoise import gaps
from gridcrf._denoise.filters import Plane
from gridcrf._denoise.inference import SQUARED_DISTANCE, Belief, Inference, Likelihood, Window
from gridcrf._denoise.potentials import (
    EDGES,
    Potentials,
    colour_features,
    grey_features,
    learned_potentials,
    sum_over_edges,
)
from gridcrf._model import GridCRF

# The number of candidates, and their spacing in standard deviations of a pixel given the rest.
# A mean falls between candidates, so they can be far apart. A minimum has to be one of them.
_FOR_MEANS = 5, 1.6
_FOR_MINIMA = 17, 0.25
_SWEEPS = 4


@dataclass(frozen=True)
class LearnedField:
    inference: Inference

    tile_side: ClassVar[int] = 640

    def denoise(self, likelihood: Likelihood, guide: Plane | None, span: Plane) -> Belief:
        if guide is None:
            potentials = learned_potentials("grey", grey_features(likelihood.observed))
        else:
            potentials = learned_potentials("colour", colour_features(likelihood.observed, guide))
        return posterior(potentials, likelihood, self.inference)

    def fill(self, likelihood: Likelihood, backdrop: Plane, span: Plane) -> Belief:
        known = (likelihood.precision > 0).astype(np.float32)
        features = gaps.fill(likelihood.observed, known, backdrop)
        return posterior(learned_potentials("gap", features), likelihood, self.inference)


def posterior(potentials: Potentials, likelihood: Likelihood, inference: Inference) -> Belief:
    size, spacing = _FOR_MEANS if inference.has_marginals else _FOR_MINIMA
    crf, window = discretise(potentials, likelihood, size, spacing)
    return inference.believe(crf, window, np.full(crf.shape, size // 2, np.int32), _SWEEPS)


def discretise(
    potentials: Potentials, likelihood: Likelihood, size: int, spacing: float
) -> tuple[GridCRF, Window]:
    """The field on a window of candidates around each pixel's first estimate.

    Each pixel has a step of its own, yet the edges need no tables. For pixels that are a and b
    steps, of s and t, from their estimates, and that should differ by g,

        (t b - s a - g)^2 = s t (a - b)^2 + s (s - t) a^2 + t (t - s) b^2 + 2 g (s a - t b) + g^2

    and all but the first term belong to one pixel.
    """
    estimate, precision, centre, weights, differences = potentials
    total = precision + sum_over_edges(weights, weights)
    step = spacing / np.sqrt(total + likelihood.precision)
    couplings = np.zeros_like(weights)
    for d, (p, q) in enumerate(EDGES):
        couplings[d][p] = weights[d][p] / 2 * step[p] * step[q]
    pull = weights * differences
    square = total / 2 * step * step - sum_over_edges(couplings, couplings)
    linear = step * (sum_over_edges(pull, -pull) - precision * centre)
    window = Window(estimate, step, size)
    return GridCRF(likelihood.costs(window, square, linear), SQUARED_DISTANCE, couplings), window
