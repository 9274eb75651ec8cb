"""From pixel features to the learned part of the energy.

With z the correction to a first estimate, that part is

    sum over pixels p of  precision[p] / 2 * (z[p] - centre[p]) ** 2
  + sum over edges p, q of  weights[p, q] / 2 * (z[q] - z[p] - differences[p, q]) ** 2

The likelihood of the damage is added to it later. Planes may have leading axes, for training.
"""

from typing import NamedTuple

import numpy as np

from gridcrf._denoise.filters import Plane, box_mean, dct_shrinkage, similar_pixels
from gridcrf._denoise.network import trained

# The two ends of each edge: to the right, then down.
EDGES = [(np.s_[..., :-1], np.s_[..., 1:]), (np.s_[..., :-1, :], np.s_[..., 1:, :])]

OUTPUT_SCALE = 0.25  # Corrections are a fraction of the noise; the network's outputs are about 1.
_SATURATION = 8.0
_PATCH_TOLERANCE = 1.2


class Features(NamedTuple):
    estimate: Plane  # What the features make of the image without the field.
    planes: Plane  # (4, H, W), blind to the image's offset and bounded whatever its contrast.


class Potentials(NamedTuple):
    estimate: Plane
    precision: Plane
    centre: Plane
    weights: Plane  # (2, H, W), 0 where the edge leaves the image.
    differences: Plane


def grey_features(noisy: Plane) -> Features:
    estimate = dct_shrinkage(noisy)
    non_local = similar_pixels(noisy, estimate, _PATCH_TOLERANCE)
    return _features(estimate, noisy - estimate, 4 * (non_local - estimate))


def colour_features(noisy: Plane, guide: Plane) -> Features:
    """For a colour component. `guide` is the denoised first component, whose edges it shares."""
    estimate = dct_shrinkage(noisy)
    return _features(estimate, noisy - estimate, _detail(guide, 3))


def gap_features(filled: Plane, smooth: Plane, known: Plane) -> Features:
    """For missing pixels, from a sharp fill and a smooth one."""
    return _features(filled, 1 - known, _squash(filled - smooth))


def _features(estimate: Plane, *others: Plane) -> Features:
    return Features(estimate, np.stack([2 * _detail(estimate, 2), _detail(estimate, 8), *others]))


def _detail(image: Plane, radius: int) -> Plane:
    return _squash(image - box_mean(image, radius))


def _squash(x: Plane) -> Plane:
    return _SATURATION * np.tanh(x * (1 / _SATURATION))


def learned_potentials(name: str, features: Features) -> Potentials:
    return potentials_from(features.estimate, trained(name)(features.planes[:, None])[:, 0])


def potentials_from(estimate: Plane, outputs: Plane) -> Potentials:
    """Read the network's outputs: log precision, centre, then three planes for each direction."""
    root = np.exp(np.clip(outputs[0] / 2 + 1, -3, 4))
    weights, differences = np.zeros((2, 2, *estimate.shape), np.float32)
    for d, (p, q) in enumerate(EDGES):
        coupling, sharpening, offset = (plane[p] for plane in outputs[2 + d :: 2])
        # No edge outweighs its pixels, so a few sweeps converge and a narrow halo is enough.
        weights[d][p] = root[p] * root[q] * (0.5 + 0.5 * np.tanh(coupling / 2))
        differences[d][p] = OUTPUT_SCALE * (sharpening * slope(estimate, d) + offset)
    return Potentials(estimate, root * root, OUTPUT_SCALE * outputs[1], weights, differences)


def slope(estimate: Plane, direction: int) -> Plane:
    p, q = EDGES[direction]
    return _squash(estimate[q] - estimate[p])


def sum_over_edges(first: Plane, second: Plane) -> Plane:
    """For each pixel, `first` summed over the edges that it starts plus `second` over the rest."""
    total: Plane = first[0] + first[1]
    for d, (p, q) in enumerate(EDGES):
        total[q] += second[d][p]
    return total
