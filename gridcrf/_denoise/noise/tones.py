"""The scale of brightness along which the noise's level is a curve."""

from typing import Any, NamedTuple

import numpy as np

from gridcrf._denoise.filters import box_mean, halved
from gridcrf._denoise.noise.components import Components, mix
from gridcrf._image.planes import Planes

KNOTS = 12


class Tones(NamedTuple):
    """Maps brightness to a tone from 0 to 1: logarithmically where most of the image is dark."""

    low: float = 0.0
    length: float = 1.0
    knee: float = 1.0  # The median's distance from `low`, as a share of the length.
    usual: tuple[float, float] = (0.0, 1.0)  # The tones between which nine pixels in ten lie.

    @classmethod
    def of(cls, brightness: Planes) -> "Tones":
        low, high = float(brightness.min()), float(brightness.max())
        length, quantiles = max(high - low, 1e-20), np.quantile(brightness, [0.05, 0.5, 0.95])
        tones = cls(low, length, max(float(quantiles[1] - low) / length, 1e-3))
        dark, _, bright = tones(quantiles).tolist()
        return tones._replace(usual=(dark, bright))

    def __call__(self, brightness: Planes) -> Planes:
        share = np.clip((brightness - self.low) / self.length, 0, 1)
        return np.asarray(np.log1p(share / self.knee) / float(np.log1p(1 / self.knee)))

    def above_low(self, tones: Any) -> Planes:
        """The inverse: how far above `low` the brightness of each tone lies."""
        return np.asarray(self.length * self.knee * np.expm1(tones * np.log1p(1 / self.knee)))

    @property
    def knots(self) -> Planes:
        """How far above `low` each knot of a curve lies."""
        return self.above_low(np.linspace(0, 1, KNOTS))


def brightness_of(components: Components, planes: Planes) -> Planes:
    """For each component of (C, N, H, W) planes, the smoothed brightness of each 2x2 cell."""
    even = planes[..., : planes.shape[2] // 2 * 2, : planes.shape[3] // 2 * 2]
    cells = mix(components.brightness, halved(even))
    for crops in cells:  # One below the other, since each call has a fixed cost.
        crops += 0.75 * (
            box_mean(crops.reshape(-1, crops.shape[2]), 1).reshape(crops.shape) - crops
        )
    return cells


def on_curve(curve: Planes, tones: Any) -> Planes:
    return np.asarray(np.interp(tones, np.linspace(0, 1, KNOTS), curve))


def hat_weights(positions: Any, count: int, xp: Any = np) -> Any:
    """The weight of each of `count` knots in linear interpolation at positions from 0 to 1."""
    knots = xp.arange(count, dtype=xp.float32)
    return (1 - abs(positions[..., None] * (count - 1) - knots)).clip(0)
