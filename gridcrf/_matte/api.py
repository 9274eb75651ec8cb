"""`matte`: a Gaussian field of opacities, which are free in a band around a mask's outline.

    E(alpha) = sum over pixels i of  precision_i / 2 * (alpha_i - target_i)^2
             + sum over pixels i and j at most 2 apart of  weight_ij / 2 * (alpha_i - alpha_j)^2

The weights are the matting Laplacian's (`laplacian.py`). The target blends the opacity so far with
what local colour models say (`colour_models.py`). `_solve_round` builds and solves this field.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from gridcrf._checks import ArgumentError, checked_number, plain_array, require_memory
from gridcrf._image.colour import checked_pixels
from gridcrf._image.planes import Mask, Planes
from gridcrf._image.resampling import Resampler
from gridcrf._matte.band import depth_in, dilated, fill_by_tiles, thin_parts
from gridcrf._matte.colour_models import colour_evidence
from gridcrf._matte.constants import MATTE, MatteConstants, Round
from gridcrf._matte.laplacian import OFFSETS, matting_weights
from gridcrf._matte.picture import Picture, require_same_size
from gridcrf._models.gaussian import GaussianCRF
from gridcrf._regions import Region, whole
from gridcrf.solvers import ConjugateGradients
from gridcrf.solvers._solve import solve

_USUAL_WIDTH = 20
_USUAL_SHARE = 0.015  # of the picture's size, if that is more
_WIDEST = 40  # A wider band is first solved on a coarser grid.
_TOLERANCE, _MOST_STEPS = 1e-3, 300
_ROUNDING = 1e-4
_FINE_HALO = 20


class _Band(NamedTuple):
    """A window's colours, the pixels that may change in it, and the weights of their edges."""

    colours: Planes
    free: Mask
    weights: Planes

    @classmethod
    def of(cls, colours: Planes, free: Mask, ridge: float) -> "_Band":
        return cls(colours, free, matting_weights(colours, free, ridge))


def matte(image: ArrayLike, mask: ArrayLike, *, width: float | None = None) -> Planes:
    """Find how much of each pixel an object covers: its hair, fur or blur, and its hard edges.

    Within a band around the mask's outline, the opacities are the mode of a Gaussian field. Its
    pairwise terms make them a linear function of colour in every 3x3 window (Levin, Lischinski and
    Weiss 2008). Its unary terms come from the mask, and from the two sides' colours nearby.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array
        Any real dtype and range, and any number of channels.
    mask : (H, W) array
        True on the object. Numbers will do if they are 0 and one other value.
    width : float, optional
        How many pixels the soft edge may reach to either side of the outline. By default 20, or
        1.5% of `sqrt(H * W)` if that is more. 0 keeps the mask hard.

    Returns
    -------
    (H, W) float32 array
        From 0 to 1. Beyond the band it is the mask.
    """
    pixels = checked_pixels(image, 2)
    inside = _checked_mask(mask, pixels)
    if width is None:
        width = max(_USUAL_WIDTH, _USUAL_SHARE * math.sqrt(inside.size))
    width = min(checked_number("width", width, 0), max(inside.shape))
    require_memory(6 * inside.size, "a matte of {}x{} pixels".format(*inside.shape))
    return opacities(Picture.of(pixels), inside, width, MATTE)


def opacities(picture: Picture, mask: Mask, width: float, constants: MatteConstants) -> Planes:
    """`matte`, from checked arguments."""
    if width > _WIDEST:
        return _by_halves(picture, mask, width, constants)

    def work(window: Region) -> Planes | None:
        part = mask[window]
        if part.all() or not part.any():
            return None
        return _from_mask(picture.planes(window), part, width, constants)

    alpha = mask.astype(np.float32)
    if width >= 1:
        fill_by_tiles(alpha, math.ceil(1.5 * width), work)
    return alpha


def _by_halves(picture: Picture, mask: Mask, width: float, constants: MatteConstants) -> Planes:
    """Solve at half the size, and then again only where that found a soft edge."""
    coarse = opacities(picture.halved(), mask[::2, ::2], width / 2, constants)
    resampler = Resampler.of_blocks(whole(mask.shape), (2, 2))

    def work(window: Region) -> Planes | None:
        (here, cells), part = resampler.within(window).cropped(), mask[window]
        if part.all() == part.any() and (coarse[cells] == part[0, 0]).all():
            return None
        [guess] = _stretched(here.linear(coarse[None, *cells]), _ROUNDING)
        free = dilated((guess > 0) & (guess < 1))
        np.copyto(guess, part, where=thin_parts(part))  # The coarser grid cannot hold them.
        band = _Band.of(picture.planes(window), free, constants.ridge)
        return _solve_round(band, guess, _pure(guess), 0, constants.finer, constants)

    alpha = mask.astype(np.float32)
    fill_by_tiles(alpha, _FINE_HALO, work)
    return alpha


def _from_mask(colours: Planes, mask: Mask, width: float, constants: MatteConstants) -> Planes:
    """The second round fits its colour models to what the first found to be plainly one layer."""
    depth = np.minimum(depth_in(mask), np.float32(width + 1))
    band, alpha = _Band.of(colours, depth <= width, constants.ridge), mask.astype(np.float32)
    sides = np.stack([1 - alpha, alpha])
    # A part that is thinner than the band has no fixed pixel, so its middle stands in for them.
    deepest = ndimage.maximum_filter(depth * sides, 2 * math.ceil(width / 2) + 1, axes=(1, 2))
    centrality = np.square(depth / np.where(mask, deepest[1], deepest[0]))
    anchors = constants.anchor * centrality
    alpha = _solve_round(band, alpha, sides * centrality, anchors, constants.first, constants)
    return _solve_round(band, alpha, _pure(alpha), 0, constants.second, constants)


def _solve_round(
    band: _Band,
    alpha: Planes,
    examples: Planes,
    anchors: Planes | int,
    turn: Round,
    constants: MatteConstants,
) -> Planes:
    """Solve with two unary terms: one for staying near `alpha`, and one from the colour models."""
    seen, separation = colour_evidence(band.colours, examples, turn.reach, constants.noise)
    trust = turn.colour * separation / (1 + separation / constants.most_separation)
    loyalty = turn.loyalty + anchors + turn.purity * _eighth_power(2 * alpha - 1)
    loyalty /= 1 + separation / turn.distinct
    target = (loyalty * alpha + trust * _stretched(seen, turn.slack)) / (loyalty + trust)
    crf = GaussianCRF(
        np.where(band.free, target, alpha),
        np.where(band.free, loyalty + trust, np.float32(np.inf)),
        band.weights,
        offsets=OFFSETS,
        assume_definite=True,
    )
    found = solve(crf, ConjugateGradients(multigrid=False), _MOST_STEPS, _TOLERANCE, init=alpha)
    return _stretched(found.labels, turn.haze)


def _pure(alpha: Planes) -> Planes:
    """How good an example a pixel is of the background, and of the foreground."""
    return _eighth_power(np.stack([1 - alpha, alpha]))


def _eighth_power(values: Planes) -> Planes:
    return np.square(np.square(np.square(values)))


def _stretched(alpha: Planes, margin: float) -> Planes:
    """So that what is within a margin of 0 or 1 reaches it."""
    return np.clip((alpha - margin) / (1 - 2 * margin), 0, 1)


def _checked_mask(mask: ArrayLike, pixels: NDArray[Any]) -> Mask:
    array = plain_array("mask", mask)
    require_same_size("mask", array, pixels)
    inside: Mask = array.astype(bool, copy=False)
    if array.dtype.kind != "b" and (inside & (array != array.flat[inside.argmax()])).any():
        raise ArgumentError(
            "mask",
            "must be booleans, or 0 and one other value, got more values: pass labels == k "
            "for a class, or probabilities > 0.5",
        )
    return inside
