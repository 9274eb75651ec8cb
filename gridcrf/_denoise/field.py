"""The denoiser's field: the likelihood of the noise, plus a prior that a network gives.

Let f be a first estimate of the image, z the correction to it, and n = observed - f - z the noise
that z implies, all in units of the local noise. The energy is

    sum over pixels p of    certainty[p] / 2 * n[p] ** 2
                          + precision[p] / 2 * (z[p] - centre[p]) ** 2
  + sum over edges p, q of  coupling / 2 * (n[q] - n[p]) ** 2
                          + weight[p, q] / 2 * (z[q] - z[p] + squash(f[q] - f[p])) ** 2

The first term of each sum is the likelihood. A pixel that is missing or an outlier has no
certainty, and only correlated noise has a coupling. The second term is the prior, as in the
Gaussian CRFs of Tappen et al. (2007). Inpainting is the same field with other weights.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from gridcrf._denoise.features import Features, noise_features, squash
from gridcrf._denoise.filters import Plane, doubled
from gridcrf._denoise.inference import Belief, Inference
from gridcrf._denoise.inpainting import inpainting_features
from gridcrf._denoise.network import Workspace, run_network
from gridcrf._denoise.noise.model import Noisy, precision_of
from gridcrf._denoise.potentials import STRONGEST_EDGE, Potentials, potentials_from
from gridcrf._engine.jit import lean_kernel
from gridcrf._image.planes import Mask
from gridcrf._models.gaussian import GaussianCRF

CERTAIN = 1e4  # The certainty of a pixel that inpainting keeps.
# By the number of components, and whether the noise is plain white noise.
_NETWORKS = {
    (1, True): "plain",
    (1, False): "grey",
    (3, True): "plain_colour",
    (3, False): "colour",
}


class Likelihood(NamedTuple):
    """What the damaged image says of one component."""

    observed: Plane
    certainty: Plane
    couplings: tuple[float, float] = (0.0, 0.0)  # On the edges to the right, and down.


def gaussian_crf(
    prior: Potentials, likelihood: Likelihood, estimate: Plane, deviation: Plane
) -> GaussianCRF:
    """The energy above, as a field of z. Two squares in one unknown add up to one square."""
    residual, certainty = (likelihood.observed - estimate) / deviation, likelihood.certainty
    mean, precision = np.empty((2, *estimate.shape), np.float32)
    weights, differences = np.zeros((2, 2, *estimate.shape), np.float32)
    _pixel_terms(prior, residual, certainty, mean, precision)
    for down, coupling in enumerate(likelihood.couplings):
        planes = estimate, deviation, residual, certainty
        _edge_terms(prior, planes, down, np.float32(coupling), weights[down], differences[down])
    return GaussianCRF(mean, precision, weights, differences, assume_definite=True)


@lean_kernel
def _pixel_terms(
    prior: Potentials, residual: Plane, certainty: Plane, mean: Plane, precision: Plane
) -> None:
    for y in range(mean.shape[0]):
        for x in range(mean.shape[1]):
            p = y, x
            learned = prior.root[p] * prior.root[p]
            precision[p] = learned + certainty[p]
            mean[p] = (learned * prior.centre[p] + certainty[p] * residual[p]) / precision[p]


@lean_kernel
def _edge_terms(
    prior: Potentials,
    planes: tuple[Plane, Plane, Plane, Plane],
    down: int,
    coupling: np.float32,
    weights: Plane,
    differences: Plane,
) -> None:
    """For the edges to the right if `down` is 0, and for those down if it is 1."""
    estimate, deviation, residual, certainty = planes
    root, gates, right = prior.root, prior.gates[down], 1 - down
    for y in range(weights.shape[0] - down):
        for x in range(weights.shape[1] - right):
            p, q = (y, x), (np.uintp(y + down), np.uintp(x + right))  # Unsigned: it cannot wrap.
            learned = np.float32(STRONGEST_EDGE) * gates[p] * prior.gain[p] * root[p] * root[q]
            noise = coupling if min(certainty[p], certainty[q]) > 0 else np.float32(0)
            slope = squash((estimate[q] - estimate[p]) / deviation[p])
            pull = noise * (residual[q] - residual[p]) - learned * slope
            weights[p] = learned + noise
            differences[p] = pull / (learned + noise + np.float32(1e-12))


@dataclass(frozen=True)
class LearnedField:
    inference: Inference

    tile_side: ClassVar[int] = 768

    def denoise(self, noisy: Noisy) -> list[Belief]:
        """For a grey image, or for a luminance and two colours."""
        likelihoods = []
        for plane, spectrum in zip(noisy.planes, noisy.spectra, strict=True):
            certainty, right, down = precision_of(spectrum)
            likelihoods.append(Likelihood(plane, certainty * noisy.known, (right, down)))
        network = _NETWORKS[len(likelihoods), noisy.is_plain]
        return self.posterior(network, noise_features(noisy), likelihoods)

    def inpaint(self, plane: Plane, known: Mask, backdrop: Plane, span: Plane) -> Belief:
        """For one channel, in units of its contrast."""
        features = inpainting_features(plane, known, backdrop)
        likelihood = Likelihood(plane, known * np.float32(CERTAIN))
        return self.posterior("inpainting", features, [likelihood])[0]

    def posterior(
        self, network: str, features: Features, likelihoods: list[Likelihood]
    ) -> list[Belief]:
        workspace = self.inference.workspace or Workspace()
        outputs = run_network(network, features.cells, features.conditions, workspace)
        priors, beliefs = potentials_from(outputs, features), []
        for prior, likelihood, estimate, deviation in zip(
            priors, likelihoods, features.estimate, features.deviation, strict=True
        ):
            crf = gaussian_crf(prior, likelihood, estimate, deviation)
            correction, variance = self.inference.solve_gaussian(crf)
            if variance is not None:
                variance = deviation * deviation * doubled(prior.spread) * variance
            beliefs.append(Belief(estimate + deviation * correction, variance))
        return beliefs
