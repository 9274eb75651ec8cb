"""The object's own colour, where a pixel is a mixture of it and the background."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from gridcrf._checks import ArgumentError, plain_array
from gridcrf._image.colour import checked_pixels
from gridcrf._labels.layout import OVERSHOOT
from gridcrf._matte.band import fill_by_tiles
from gridcrf._matte.picture import require_same_size
from gridcrf._regions import Region

_RADII = 24, 6, 2
_TRUST = 1e-4  # In a wider window's estimate, where a narrower one holds no example.


def unmix(image: ArrayLike, alpha: ArrayLike) -> NDArray[Any]:
    """Take the background's colour out of an object's soft edge.

    A pixel is `alpha * foreground + (1 - alpha) * background`. Both colours are taken from their
    averages nearby, and moved as little as makes that true. This is repeated in ever smaller
    windows, as in Forte and Pitie (2021), "Approximate fast foreground colour estimation".

    Parameters
    ----------
    image : (H, W) or (H, W, C) array
        Any real dtype and range, and any number of channels.
    alpha : (H, W) array
        From 0 to 1, as `matte` returns it.

    Returns
    -------
    array like `image`
        The foreground's colour where `alpha` is between 0 and 1, and `image` elsewhere.
    """
    pixels, opacity = checked_pixels(image, 2), plain_array("alpha", alpha)
    require_same_size("alpha", opacity, pixels)
    least, most = float(opacity.min()), float(opacity.max())
    if not -OVERSHOOT <= least <= most <= 1 + OVERSHOOT:
        raise ArgumentError("alpha", f"must be from 0 to 1, got {least:g} to {most:g}")
    low, high = float(pixels.min()), float(pixels.max())
    unit = max(-low, high) or 1.0

    def work(window: Region) -> NDArray[Any] | None:
        share = opacity[window].clip(0, 1)
        is_mixed = (share > 0) & (share < 1)
        if not is_mixed.any():
            return None
        part = pixels[window].copy()
        colours = np.moveaxis(np.divide(part, unit, dtype=np.float64), -1, 0).astype("f4", "C")
        found = _foreground(colours, share.astype(np.float32), is_mixed).T.astype(np.float64)
        found = found.clip(low / unit, high / unit) * unit
        part[is_mixed] = found if part.dtype.kind == "f" else found.round()
        return part

    result = pixels.copy()
    fill_by_tiles(result, sum(_RADII), work)
    return result.reshape(np.shape(image))


def _foreground(colours: NDArray[Any], alpha: NDArray[Any], is_mixed: NDArray[Any]) -> NDArray[Any]:
    """(C, N) colours at the mixed pixels of (C, H, W) planes."""
    at = np.flatnonzero(is_mixed)
    shares = np.stack([alpha, 1 - alpha])[:, None]
    weights, layers = shares**2, np.stack([colours, colours])

    def mixed(planes: NDArray[Any]) -> NDArray[Any]:
        return planes.reshape(*planes.shape[:-2], -1).take(at, axis=-1)

    seen, share, found = mixed(colours), mixed(shares), mixed(layers)
    for radius in _RADII:
        sums, counts = (
            mixed(ndimage.uniform_filter(planes, 2 * radius + 1, axes=(-2, -1)))
            for planes in (weights * layers, weights)
        )
        found = (sums + _TRUST * found) / (counts + _TRUST)
        found += share / np.square(share).sum(axis=0) * (seen - (share * found).sum(axis=0))
        layers.reshape(*found.shape[:2], -1)[..., at] = found
    return np.asarray(found[0])
