"""A variance-stabilising transform for highlights whose noise dwarfs that of the scene.

Beside a lamp in a linear picture, the noise's level changes a thousandfold from one pixel to the
next, and the lamp's share of any filter would swamp its dark neighbours. So values above a knee are
compressed by a power (Box and Cox, 1964) until their noise is even, and expanded again afterwards.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane
from gridcrf._denoise.noise.model import Noise, NoiseModel
from gridcrf._denoise.noise.tones import KNOTS, on_curve

_AT_THE_KNEE, _TOO_WIDE = 2, 12  # Deviations, over that at the median brightness.
_LEAST_SIGNAL = 2.5  # Deviations. Fainter light has a lopsided noise, which a power would spread.
_NEARLY_LOG = 0.02


class Highlights(NamedTuple):
    """Each array has a number for each channel, in the image's units and shaped to broadcast."""

    knee: NDArray[np.float64]  # The transform is smooth there, and leaves lower values alone.
    reach: NDArray[np.float64]  # The knee's distance from black.
    power: NDArray[np.float64]

    @classmethod
    def of(
        cls, model: NoiseModel, low: NDArray[np.float64], unit: NDArray[np.float64]
    ) -> "Highlights | None":
        """None unless some channel needs it. `low` and `unit` are those of the model's planes."""
        count = 1 if model.components.is_colour else None
        gains = np.abs(model.components.forward.sum(axis=1))  # Of a component over its brightness.
        found = list(map(_knee_and_power, model.noises[:count], gains.tolist()))
        shares, powers = np.array(found).T.reshape(2, -1, *[1] * (low.ndim - 1))
        if np.all(powers == 1):
            return None
        return cls(low + shares * unit, shares * unit, np.broadcast_to(powers, low.shape))

    def imposed_on(
        self, model: NoiseModel, origin: NDArray[np.float64], unit: NDArray[np.float64]
    ) -> NoiseModel:
        """A model of the compressed planes, with their bias, and even noise in the highlights."""
        knees, reaches = ((self.knee - origin) / unit).ravel(), (self.reach / unit).ravel()
        noises = []
        for noise, knee in zip(model.noises, model.components.brightness @ knees, strict=True):
            highest = max(float(noise.tones(knee)), noise.tones.usual[1])
            tones = np.minimum(np.linspace(0, 1, KNOTS), highest)
            noises.append(noise._replace(curve=on_curve(noise.curve, tones)))
        biases = map(Concavity, knees.tolist(), reaches.tolist(), self.power.ravel().tolist())
        return NoiseModel(model.components, noises, list(biases))

    def compressed(self, values: NDArray[Any]) -> NDArray[np.float64]:
        above = np.maximum(values - self.knee, 0) / self.reach
        squeezed = self.reach * np.expm1(self.power * np.log1p(above)) / self.power
        return np.asarray(np.minimum(values, self.knee) + squeezed)

    def moved(self, values: NDArray[Any], step: NDArray[Any]) -> NDArray[np.float64]:
        """`values` after a `step` on the compressed scale."""
        target = self.compressed(values) + step
        above = np.maximum(target - self.knee, 0) / self.reach
        expanded = self.reach * np.expm1(np.log1p(self.power * above) / self.power)
        return np.where(step == 0, values, np.minimum(target, self.knee) + expanded)

    def stretch(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """How much the expansion magnifies a small step at these values."""
        return np.asarray((1 + np.maximum(values - self.knee, 0) / self.reach) ** (1 - self.power))


class Concavity(NamedTuple):
    """The bias of compression: the mean of noisy values' images lies below that of their mean.

    The fields are those of `Highlights`, for one channel and in the units of its plane.
    """

    knee: float
    reach: float
    power: float

    def of(self, means: Plane, deviation: Plane) -> Plane:
        above = means - self.knee
        curvature = (1 - self.power) / (self.reach + self.power * np.maximum(above, 0))
        share = np.clip(0.5 + 0.4 * above / deviation, 0, 1)  # Of the noisy values, above the knee.
        return np.asarray(-share * curvature * deviation**2 / 2)


def _knee_and_power(noise: Noise, gain: float) -> tuple[float, float]:
    """The knee as a share of the range. A power of 1 changes nothing."""
    tones = np.linspace(max(noise.tones.usual[0] / 4, 0.002), 1, 200)
    light = noise.tones.above_low(tones)
    deviations = noise.sigma * np.exp(on_curve(noise.curve, tones) / 2)
    usual = np.interp(noise.tones.knee * noise.tones.length, light, deviations)
    if not deviations[-1] > _TOO_WIDE * usual:
        return 1.0, 1.0
    at = np.argmax(
        (gain * light > _LEAST_SIGNAL * deviations) | (deviations > _AT_THE_KNEE * usual)
    )
    growth = np.log(deviations[-1] / deviations[at]) / max(np.log(light[-1] / light[at]), 1e-3)
    return float(light[at] / light[-1]), float(np.clip(1 - growth, _NEARLY_LOG, 1))
