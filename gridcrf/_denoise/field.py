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
from gridcrf._engine.simd import LANES, full_like, load, minimum, store, where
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
    """The energy above, as a field of z. Two squares in one unknown add up to one square.

    The planes' width is a multiple of 16, so the kernels can take their rows end to end.
    """
    width, residual = estimate.shape[1], np.empty(estimate.size, np.float32)
    assert width % LANES == 0
    given = estimate, deviation, likelihood.observed, likelihood.certainty, prior.root, residual
    pixels = _Pixels._make(map(np.ravel, given))

    def fill(mean: Plane, precision: Plane, weights: Plane, differences: Plane) -> None:
        _pixel_terms(pixels, prior.centre.ravel(), mean.ravel(), precision.ravel())
        for d, (step, coupling) in enumerate(zip((1, width), likelihood.couplings, strict=True)):
            gates, terms = prior.gates[d].ravel(), (weights[d].ravel(), differences[d].ravel())
            _edge_terms(pixels, gates, prior.gain.ravel(), step, float(coupling), *terms)
        weights[0, :, -1] = differences[0, :, -1] = 0

    return GaussianCRF._filled_by(fill, estimate.shape)


class _Pixels(NamedTuple):
    estimate: Plane
    deviation: Plane
    observed: Plane
    certainty: Plane
    root: Plane
    residual: Plane  # The correction that would give the observed value. `_pixel_terms` fills it.


@lean_kernel
def _pixel_terms(pixels: _Pixels, centre: Plane, mean: Plane, precision: Plane) -> None:
    for p in range(0, len(mean), LANES):
        residual = (load(pixels.observed, p) - load(pixels.estimate, p)) / load(pixels.deviation, p)
        learned, certainty = load(pixels.root, p) * load(pixels.root, p), load(pixels.certainty, p)
        store(pixels.residual, p, residual)
        store(precision, p, learned + certainty)
        store(mean, p, (learned * load(centre, p) + certainty * residual) / (learned + certainty))


@lean_kernel
def _edge_terms(
    pixels: _Pixels,
    gates: Plane,
    gain: Plane,
    step: int,
    coupling: float,
    weights: Plane,
    differences: Plane,
) -> None:
    """For the edges from each pixel p to the pixel q that is `step` further on."""
    estimate, deviation, _, certainty, root, residual = pixels
    for start in range(0, len(weights) - step, LANES):
        p = min(start, len(weights) - step - LANES)
        q = p + step
        learned = STRONGEST_EDGE * load(gates, p) * load(gain, p) * load(root, p) * load(root, q)
        both_known = minimum(load(certainty, p), load(certainty, q)) > 0
        noise = where(both_known, full_like(learned, coupling), 0)
        slope = squash((load(estimate, q) - load(estimate, p)) / load(deviation, p))
        pull = noise * (load(residual, q) - load(residual, p)) - learned * slope
        store(weights, p, learned + noise)
        store(differences, p, pull / (learned + noise + 1e-12))


@dataclass(frozen=True)
class LearnedField:
    inference: Inference

    tile_side: ClassVar[int] = 640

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
            correction *= deviation
            beliefs.append(Belief(np.add(correction, estimate, out=correction), variance))
        return beliefs
