"""The field of `matte` on one window, and its rounds. `api.py` states the energy."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gridcrf._image.blur import blur
from gridcrf._image.planes import Mask, Planes
from gridcrf._matte.band import depth_in, dilated, thin_parts
from gridcrf._matte.colour_models import colour_evidence
from gridcrf._matte.laplacian import OFFSETS, matting_weights
from gridcrf._matte.unary_network import band_features, unary_terms
from gridcrf._models.gaussian import GaussianCRF
from gridcrf.solvers import ConjugateGradients
from gridcrf.solvers._solve import solve

MARGIN = 0.02  # Final opacities within this of 0 or 1 become that.

_RIDGE = 5.3e-6  # On the slope of opacity against colour. More is smoother.
_NOISE = 9.3e-5  # The least variance of a colour model.
_TOLERANCE, _MOST_STEPS = 3e-3, 300
_ROUNDING = 1e-4

# The first round has two unary terms: for staying near the mask, and for the colour models.
_MASK_PRECISION = 0.0343
_ANCHOR = 3.5  # The mask's further precision, far from its outline.
_DISTINCT = 5.6  # Both are halved where the layers' colours are this well separated.
_COLOUR_PRECISION = 0.00047  # For each unit of separation.
_MOST_SEPARATION = 47.0  # Colour models that are further apart get no more weight.
_COLOUR_REACH = 3.2  # Their window, in pixels.
_COLOUR_MARGIN = 0.18  # Their opacities within this of 0 or 1 count as that.
_FIRST_MARGIN = 0.032  # The same, for the round's result.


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


class Draft(NamedTuple):
    """Rough opacities, and what a perceptron reads to give the unary terms of better ones."""

    band: Band
    alpha: Planes
    features: Planes  # (N, F), of the free pixels
    is_inside: Mask  # (N,): the side of the outline from which the features count opacities

    def finished(self, weights: Path) -> Planes:
        terms = unary_terms(self.features, self.is_inside, weights)
        return stretched(self.band.mode(self.alpha, *terms), MARGIN)


def draft_from_mask(colours: Planes, mask: Mask, width: float) -> Draft:
    """Solve a first round, whose unary terms come from the mask and from local colour models."""
    depth, hard = depth_in(mask), mask.astype(np.float32)
    band, sides = Band.of(colours, depth <= width), np.stack([1 - hard, hard])
    # A part that is thinner than the band has no fixed pixel, so its middle stands in for them.
    within = np.minimum(depth, np.float32(width + 1))
    deepest = ndimage.maximum_filter(within * sides, 2 * math.ceil(width / 2) + 1, axes=(1, 2))
    centrality = np.square(within / np.where(mask, deepest[1], deepest[0]))

    evidence = colour_evidence(colours, sides * centrality, _COLOUR_REACH, _NOISE)
    given, central, seen, separation = (each[band.free] for each in (hard, centrality, *evidence))
    of_colour = _COLOUR_PRECISION * separation / (1 + separation / _MOST_SEPARATION)
    of_mask = (_MASK_PRECISION + _ANCHOR * central) / (1 + separation / _DISTINCT)
    precision = of_mask + of_colour
    target = (of_mask * given + of_colour * stretched(seen, _COLOUR_MARGIN)) / precision
    alpha = stretched(band.mode(hard, target, precision), _FIRST_MARGIN)
    features = band_features(colours, alpha, _pure(alpha), mask, depth, band.free, _NOISE)
    return Draft(band, alpha, features, mask[band.free])


def draft_from_coarser(colours: Planes, mask: Mask, enlarged: Planes) -> Draft:
    """Take the opacities of a grid of half the size. They are free only near a soft edge.

    Their outline stands in for the mask's, which may be far off at this scale. But a mask may also
    be exact, so the perceptron sees where the two differ.
    """
    alpha = stretched(enlarged, _ROUNDING)
    free = dilated((alpha > 0) & (alpha < 1))
    np.copyto(alpha, mask, where=thin_parts(mask))  # The coarser grid cannot hold them.
    inside = alpha > 0.5
    features = band_features(colours, alpha, _pure(alpha), inside, depth_in(inside), free, _NOISE)
    differs = np.asarray(inside != mask, np.float32)
    further = differs[free], blur(differs, (1, 1))[free], blur(blur(differs, (1, 1)), (2, 2))[free]
    return Draft(Band.of(colours, free), alpha, np.column_stack([features, *further]), inside[free])


def stretched(alpha: Planes, margin: float) -> Planes:
    """Stretch opacities, so that those within `margin` of 0 or 1 reach it."""
    return np.clip((alpha - margin) / (1 - 2 * margin), 0, 1)


def _pure(alpha: Planes) -> Planes:
    """How good an example a pixel is of the background, and of the foreground."""
    return np.asarray(np.square(np.square(np.square(np.stack([1 - alpha, alpha])))))
