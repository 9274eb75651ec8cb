"""The conditional field: a likelihood, plus potentials learned from pixel features.

A network reads a grey image, or a luminance with two colours; further colours go through in pairs.
Each form has one set of weights for plain white noise, and one for any other.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gridcrf._denoise import gaps
from gridcrf._denoise.features import Features, noise_features
from gridcrf._denoise.filters import Plane, doubled
from gridcrf._denoise.gaussian import EDGES, GaussianField, sum_over_edges
from gridcrf._denoise.inference import SQUARED_DISTANCE, Belief, Inference, Likelihood, Window
from gridcrf._denoise.network import run_network
from gridcrf._denoise.noise.model import Noisy, precision_of
from gridcrf._denoise.potentials import gaussian_field, potentials_from
from gridcrf._models.grid import GridCRF
from gridcrf.solvers import MeanField

# The number of candidates, and their spacing in standard deviations of a pixel given the rest.
# A mean falls between candidates, so they can be far apart. A minimum has to be one of them.
_FOR_MEANS = 5, 1.6
_FOR_MINIMA = 17, 0.16
_SWEEPS = 6
_NETWORKS = {
    (1, True): "plain",
    (1, False): "grey",
    (3, True): "plain_colour",
    (3, False): "colour",
}


@dataclass(frozen=True)
class LearnedField:
    inference: Inference

    tile_side: ClassVar[int] = 768

    def denoise(self, noisy: Noisy) -> list[Belief]:
        likelihoods = []
        for plane, noise in zip(noisy.planes, noisy.noises, strict=True):
            precision, right, down = precision_of(noise.spectrum)
            likelihoods.append(Likelihood(plane, precision * noisy.known, (right, down)))
        features = noise_features(noisy.planes, noisy.noises, noisy.sigmas)
        network = _NETWORKS[len(likelihoods), noisy.is_plain]
        return self.posterior(network, features, likelihoods)

    def fill(self, likelihood: Likelihood, backdrop: Plane, span: Plane) -> Belief:
        known = (likelihood.precision > 0).astype(np.float32)
        features = gaps.fill(likelihood.observed, known, backdrop)
        return self.posterior("gap", features, [likelihood])[0]

    def posterior(
        self, network: str, features: Features, likelihoods: list[Likelihood]
    ) -> list[Belief]:
        """Each likelihood's precision is in units of the features' deviation."""
        outputs = run_network(network, features.cells, features.conditions)
        beliefs = []
        for potentials, likelihood, estimate, deviation in zip(
            potentials_from(outputs, features), likelihoods, *features[:2], strict=True
        ):
            residual = likelihood._replace(observed=(likelihood.observed - estimate) / deviation)
            field = gaussian_field(potentials, residual, estimate, deviation)
            mean = field.mean()
            values = estimate + deviation * mean
            variance = deviation * deviation * doubled(potentials.spread) / field.diagonal
            if type(self.inference.solver) is MeanField and not likelihood.outliers:
                beliefs.append(Belief(values, variance))
                continue
            size, spacing = _FOR_MEANS if self.inference.has_marginals else _FOR_MINIMA
            # The candidates are whole steps from where the Jacobi steps began, as the solver does.
            step = spacing / np.sqrt(field.diagonal)
            away = (mean - field.start) / step
            steps, unit = np.rint(away), spacing * np.sqrt(variance)
            window = Window(values + unit * (steps - away), unit, size)
            square, linear, couplings = discretise(field, field.start + steps * step, spacing)
            crf = GridCRF(likelihood.costs(window, square, linear), SQUARED_DISTANCE, couplings)
            init = np.clip(size // 2 - steps, 0, size - 1).astype(np.int32)
            beliefs.append(self.inference.believe(crf, window, init, _SWEEPS))
        return beliefs


def discretise(field: GaussianField, middle: Plane, spacing: float) -> tuple[Plane, Plane, Plane]:
    """The field on candidates around `middle`: a pixel n steps away costs `square * n**2 + linear *
    n`, and an edge its coupling times the squared difference of its pixels' n.

    Each pixel has a step of its own, yet the edges need no tables, because for steps s and t

        -w (s a) (t b) = w s t / 2 * ((a - b)^2 - a^2 - b^2)

    and the last two terms each belong to one pixel.
    """
    step = spacing / np.sqrt(field.diagonal)
    couplings = np.zeros_like(field.weights)
    for d, (p, q) in enumerate(EDGES):
        couplings[d][p] = field.weights[d][p] / 2 * step[p] * step[q]
    square = spacing**2 / 2 - sum_over_edges(couplings, np.ones_like(step))
    linear = step * (field.diagonal * middle - field.target - sum_over_edges(field.weights, middle))
    return square, linear, couplings
