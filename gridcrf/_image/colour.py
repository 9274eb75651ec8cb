"""Linear colour transforms: any image's channels as a few planes in standard units."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import ArgumentError, checked_channels
from gridcrf._engine.threads import parallel_map
from gridcrf._image.planes import Planes

Array = NDArray[Any]

_SAMPLES = 6000
_WHITENED_PLANES = 6
_TAILS = (0.001, 0.999)  # The quantiles that give a channel's range.
_OUTLIER = 2  # Values further from the centre than this many ranges are clipped.
_PIXELS_AT_ONCE = 1 << 15  # A run of this length stays in the cache.
_FEW_PLANES = 6  # For so few, BLAS would wake its threads for next to nothing.
_LARGEST_VALUE = 1e6  # Its fourth power is still a float32.


def checked_pixels(image: ArrayLike, n_axes: int) -> Array:
    """`image` as finite (..., C) numbers."""
    pixels = checked_channels(image, "image", n_axes)
    if pixels.dtype.kind == "f" and not np.isfinite([pixels.min(), pixels.max()]).all():
        raise ArgumentError(
            "image",
            "must be finite, got NaN or infinity: fill those pixels in first, for example "
            "with gridcrf.denoise",
        )
    return pixels


class ColourTransform(NamedTuple):
    """The map `matrix @ ((pixel - centre) / span)`, with outliers clipped after the division.

    With no `span` nothing is divided or clipped. The arithmetic has the precision of `matrix`, or
    of the pixels if that is greater.
    """

    centre: Array  # (C,)
    span: Array | None  # (C,)
    matrix: Array  # (N, C)

    @classmethod
    def principal(cls, pixels: Array, most: int) -> "ColourTransform":
        """The leading principal components, with all channels scaled alike to a range of 1."""
        step = 1 + math.isqrt(pixels[..., 0].size // 10_000)
        sample = pixels[::step, ::step].reshape(-1, pixels.shape[-1]).astype(np.float64)
        low, high = np.quantile(sample, _TAILS).tolist()
        if low == high:  # Flat, except perhaps for something small.
            low, high = float(pixels.min()), float(pixels.max())
        centre, span = low / 2 + high / 2, (high - low) or 1.0
        sample = _clipped((sample - centre) / span)
        sample -= sample.mean(axis=0)
        _, axes = principal_axes(sample.T @ sample, most)
        ones = np.ones(pixels.shape[-1])
        return cls(centre * ones, span * ones, axes.astype(np.float32))

    @classmethod
    def whitened(cls, pixels: Array, whitening: float) -> "ColourTransform":
        """At most 6 components with a total variance of 1.

        The directions in which nearby pixels differ least are stretched. In a photo that favours
        hue over shading, and among many channels it favours signal over noise. `whitening` runs
        from 0, no stretching, to 1, the same local variation in every direction.
        """
        here, nearby = _sample_pairs(pixels)
        centre, span = channel_ranges(pixels, here)
        here, nearby = (_clipped((sample - centre) / span) for sample in (here, nearby))

        variation, axes = np.linalg.eigh((here - nearby).T @ (here - nearby))
        relative = variation / variation[-1] if variation[-1] > 0 else np.ones_like(variation)
        stretch = axes * (relative + 1e-3) ** (-whitening / 2)
        spread = (here - here.mean(axis=0)) @ stretch
        variances, leading = principal_axes(spread.T @ spread / len(spread), _WHITENED_PLANES)
        # Smallest first: the permutohedral filter in `refine` depends a little on the order.
        matrix = stretch @ leading[::-1].T / math.sqrt(max(variances.sum(), 1e-3))
        return cls(centre, span, matrix.T.astype(np.float32))

    def planes(self, pixels: Array) -> Planes:
        """Transform (..., C) pixels into (N, ...) planes."""
        *shape, channels = pixels.shape
        matrix, precision = self.matrix, np.result_type(pixels.dtype, self.matrix.dtype)
        centre = self.centre.astype(precision)[:, None]
        planes = np.empty((len(matrix), *shape), np.float32)
        step = max(1, _PIXELS_AT_ONCE // math.prod(shape[1:]))

        def convert(top: int) -> None:
            run = np.moveaxis(pixels[top : top + step], -1, 0).copy().reshape(channels, -1) - centre
            if self.span is not None:
                run /= self.span.astype(precision)[:, None]
                run = _clipped(run).astype(matrix.dtype, copy=False)
            is_few = len(matrix) <= _FEW_PLANES
            mixed = np.einsum("pc,cn->pn", matrix, run) if is_few else matrix @ run
            part = planes[:, top : top + step]
            mixed.reshape(part.shape).clip(-_LARGEST_VALUE, _LARGEST_VALUE, out=part)

        parallel_map(convert, range(0, shape[0], step))
        return planes


def principal_axes(covariance: Array, most: int) -> tuple[Array, Array]:
    """The largest variances in falling order, and their (N, C) unit axes."""
    variances, vectors = np.linalg.eigh(covariance)
    return variances[::-1][:most], vectors.T[::-1][:most]


def channel_ranges(pixels: Array, sample: Array | None = None) -> tuple[Array, Array]:
    """The centre and the width of each channel's range, from an (N, C) sample of the pixels."""
    low, high = np.quantile(_sample_pairs(pixels)[0] if sample is None else sample, _TAILS, axis=0)
    for channel in np.flatnonzero(low == high):  # Flat, except perhaps for something small.
        low[channel], high[channel] = pixels[..., channel].min(), pixels[..., channel].max()
    return (low + high) / 2, np.where(high > low, high - low, 1)


def _clipped(standardised: Array) -> Array:
    return standardised.clip(-_OUTLIER, _OUTLIER)


def _sample_pairs(pixels: Array) -> list[NDArray[np.float64]]:
    """Random pixels, and for each one a pixel a little further along one of the axes."""
    shape, n_axes = np.array(pixels.shape[:-1]), pixels.ndim - 1
    lag = max(1, int(shape.prod() ** (1 / n_axes)) // 120)
    here = np.random.default_rng(0).integers(shape, size=(_SAMPLES, n_axes))
    moves = lag * np.eye(n_axes, dtype=int)[::-1][np.arange(_SAMPLES) % n_axes]
    nearby = np.minimum(here + moves, shape - 1)
    return [pixels[*positions.T].astype(np.float64) for positions in (here, nearby)]
