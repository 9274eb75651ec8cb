"""`matte`: a Gaussian field of opacities, which are free in a band around a mask's outline.

    E(alpha) = sum over pixels i of  precision_i / 2 * (alpha_i - target_i)^2
             + sum over pixels i and j at most 2 apart of  weight_ij / 2 * (alpha_i - alpha_j)^2

The weights are the matting Laplacian's (`laplacian.py`). `field.py` builds and solves the field
twice. At first the targets blend the mask with local colour models (`colour_models.py`). Then a
perceptron reads that result, and gives the targets and their precisions (`unary_network.py`).
A wide band is solved at half the size first, and a second perceptron reads that result.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import ArgumentError, checked_number, plain_array, require_memory
from gridcrf._image.colour import checked_pixels
from gridcrf._image.planes import Mask, Planes
from gridcrf._image.resampling import Resampler
from gridcrf._matte.band import around_outline, fill_by_tiles
from gridcrf._matte.field import draft_from_coarser, draft_from_mask
from gridcrf._matte.picture import Picture, require_same_size
from gridcrf._matte.unary_network import FROM_COARSER, FROM_MASK
from gridcrf._process import serial_blas
from gridcrf._regions import Region, whole

_USUAL_WIDTH = 20
_USUAL_SHARE = 0.015  # of the picture's size, if that is more
_WIDEST = 40  # A wider band is first solved on a coarser grid.
_FINE_HALO = 30


def matte(image: ArrayLike, mask: ArrayLike, *, width: float | None = None) -> Planes:
    """Find how much of each pixel an object covers: its hair, fur or blur, and its hard edges.

    Within a band around the mask's outline, the opacities are the mode of a Gaussian field. Its
    pairwise terms make them a linear function of colour in every 3x3 window (Levin, Lischinski and
    Weiss 2008). Its unary terms come from the mask and from the two sides' colours nearby, through
    a small trained perceptron that tells a soft edge from a hard one.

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
    with serial_blas():
        return _opacities(Picture.of(pixels), inside, width)


def _opacities(picture: Picture, mask: Mask, width: float) -> Planes:
    if width > _WIDEST:
        return _by_halves(picture, mask, width)

    def work(window: Region) -> Planes | None:
        part = mask[window]
        if part.all() or not part.any():
            return None
        near = around_outline(part, math.ceil(width) + 2)
        result = part.astype(np.float32)
        draft = draft_from_mask(picture.planes(window)[:, *near], part[near], width)
        result[near] = draft.finished(FROM_MASK)
        return result

    alpha = mask.astype(np.float32)
    if width >= 1:
        fill_by_tiles(alpha, math.ceil(1.5 * width), work)
    return alpha


def _by_halves(picture: Picture, mask: Mask, width: float) -> Planes:
    """Solve at half the size, and then again only where that found a soft edge."""
    coarse = _opacities(picture.halved(), mask[::2, ::2], width / 2)
    resampler = Resampler.of_blocks(whole(mask.shape), (2, 2))

    def work(window: Region) -> Planes | None:
        (here, cells), part = resampler.within(window).cropped(), mask[window]
        if part.all() == part.any() and (coarse[cells] == part[0, 0]).all():
            return None
        [enlarged] = here.linear(coarse[None, *cells])
        return draft_from_coarser(picture.planes(window), part, enlarged).finished(FROM_COARSER)

    alpha = mask.astype(np.float32)
    fill_by_tiles(alpha, _FINE_HALO, work)
    return alpha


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
