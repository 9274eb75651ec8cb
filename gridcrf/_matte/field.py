"""The field of `matte` on one window, and its rounds. `api.py` states the energy."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gridcrf._image.planes import Mask, Planes
from gridcrf._matte.band import depth_in
from gridcrf._matte.colour_models import colour_evidence
from gridcrf._matte.laplacian import OFFSETS, matting_weights
from gridcrf._matte.unary_network import band_features, unary_terms
from gridcrf._models.gaussian import GaussianCRF
from gridcrf.solvers import ConjugateGradients
from gridcrf.solvers._solve import solve

MARGIN = 0.02  # Final opacities within this of 0 or 1 become that.

_RIDGE = 5.3e-6  # On the slope of opacity against colour. More is smoother.
_NOISE = 9.3e-5  # The least variance of a colour model.
_MOST_SEPARATION = 47.0  # Colour models that are further apart get no more weight.
_ANCHOR = 3.5  # The mask's further precision, far from its outline.
_TOLERANCE, _MOST_STEPS = 3e-3, 300


class _Round(NamedTuple):
    """The weights of two unary terms: for staying near a guess, and for the colour models."""

    guess: float  # The precision of the guess.
    purity: float  # What that precision gains where the guess is 0 or 1.
    distinct: float  # Both are halved where the layers' colours are this well separated.
    colour: float  # The precision of the colour models, for each unit of separation.
    reach: float  # Their window, in pixels.
    colour_margin: float  # Their opacities within this of 0 or 1 count as that.
    margin: float  # The same, for the round's result.


_FROM_MASK = _Round(0.0073, 0.027, 5.6, 0.00047, 3.2, 0.18, 0.032)
_FROM_COARSER = _Round(0.094, 0.18, 7.4, 0.0014, 2.9, 0.01, 0.01)


class Band(NamedTuple):
    """A window's colours, the pixels that may change in it, and the weights of their edges."""

    colours: Planes
    free: Mask
    weights: Planes

    @classmethod
    def of(cls, colours: Planes, free: Mask) -> "Band":
        return cls(colours, free, matting_weights(colours, free, _RIDGE))

    def mode(self, start: Planes, target: Planes, precision: Planes) -> Planes:
        """Solve with (N,) unary terms at the free pixels. The others keep their `start`."""
        means, precisions = start.copy(), np.full_like(start, np.inf)
        means[self.free], precisions[self.free] = target, precision
        crf = GaussianCRF(means, precisions, self.weights, offsets=OFFSETS, assume_definite=True)
        solver = ConjugateGradients(multigrid=False)  # Every free pixel has some precision.
        return solve(crf, solver, _MOST_STEPS, _TOLERANCE, init=start).labels


def from_mask(colours: Planes, mask: Mask, width: float) -> Planes:
    """Opacities in two rounds. The second has the learned unary term."""
    band, alpha, features = first_round(colours, mask, width)
    return stretched(band.mode(alpha, *unary_terms(features, mask[band.free])), MARGIN)


def first_round(colours: Planes, mask: Mask, width: float) -> tuple[Band, Planes, Planes]:
    """The band, rough opacities from the mask and the colours, and the band's features."""
    depth, hard = depth_in(mask), mask.astype(np.float32)
    band, sides = Band.of(colours, depth <= width), np.stack([1 - hard, hard])
    # A part that is thinner than the band has no fixed pixel, so its middle stands in for them.
    within = np.minimum(depth, np.float32(width + 1))
    deepest = ndimage.maximum_filter(within * sides, 2 * math.ceil(width / 2) + 1, axes=(1, 2))
    centrality = np.square(within / np.where(mask, deepest[1], deepest[0]))
    alpha = _solved(band, hard, sides * centrality, _ANCHOR * centrality[band.free], _FROM_MASK)
    return band, alpha, band_features(colours, alpha, _pure(alpha), mask, depth, band.free, _NOISE)


def from_coarser(colours: Planes, guess: Planes, free: Mask) -> Planes:
    """Sharpen the opacities that a coarser grid gave."""
    return _solved(Band.of(colours, free), guess, _pure(guess), 0, _FROM_COARSER)


def stretched(alpha: Planes, margin: float) -> Planes:
    """Stretch opacities, so that those within `margin` of 0 or 1 reach it."""
    return np.clip((alpha - margin) / (1 - 2 * margin), 0, 1)


def _solved(
    band: Band, guess: Planes, examples: Planes, anchors: Planes | int, weights: _Round
) -> Planes:
    evidence = colour_evidence(band.colours, examples, weights.reach, _NOISE)
    guessed, seen, separation = (plane[band.free] for plane in (guess, *evidence))
    of_colour = weights.colour * separation / (1 + separation / _MOST_SEPARATION)
    of_guess = weights.guess + anchors + weights.purity * _eighth_power(2 * guessed - 1)
    of_guess /= 1 + separation / weights.distinct
    precision = of_guess + of_colour
    target = (of_guess * guessed + of_colour * stretched(seen, weights.colour_margin)) / precision
    return stretched(band.mode(guess, target, precision), weights.margin)


def _pure(alpha: Planes) -> Planes:
    """How good an example a pixel is of the background, and of the foreground."""
    return _eighth_power(np.stack([1 - alpha, alpha]))


def _eighth_power(values: Planes) -> Planes:
    return np.square(np.square(np.square(values)))
