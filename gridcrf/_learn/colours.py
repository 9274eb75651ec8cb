"""An image's channels as principal components, in the units of the training set."""

import math
from typing import NamedTuple

import numpy as np

from gridcrf._checks import ArgumentError
from gridcrf._image.blur import Plane
from gridcrf._image.colour import ColourTransform, principal_axes
from gridcrf._image.levels import unit_ratio
from gridcrf._image.sampling import sample_pixels
from gridcrf._image.tones import ToneCurve
from gridcrf._learn.exposure import ClassLevels, Exposure, matching_harms, sample_of, typical
from gridcrf._learn.inputs import Array

_MOST_COMPONENTS = 32
_LEAST_VARIANCE = 1e-6  # Of the first component's. Less is rounding.
_SURVEYED_PIXELS = 256**2


class Colours(NamedTuple):
    mean: Array  # (C,)
    axes: Array  # (N, C), by falling variance; the first component has variance 1
    dtype: str  # of the first training image
    magnitude: float  # the training pixels' root mean square
    exposure: Exposure | None  # of a typical training image, if others are to be brought to it
    tones: ToneCurve | None = None  # applied to the pixels first

    def matched(self, image: Array, name: str) -> Array:
        """`image` with the training set's channels. Grey and grey saved as RGB are one thing."""
        wanted, given = len(self.mean), image.shape[-1]
        if (wanted, given) == (1, 3) and (image == image[..., :1]).all():
            return image[..., :1]
        if given != wanted and (wanted, given) != (3, 1):
            raise ArgumentError(
                name, f"must have {wanted} channel(s), as the training images had, got {given}"
            )
        return np.broadcast_to(image, (*image.shape[:-1], wanted))

    def adapted(self, image: Array) -> "Colours":
        """The same components for an image of another type or exposure, and for its chunks."""
        sample = sample_of(image)
        gain, offset = _gain(sample, self.dtype, self.magnitude), 0.0
        if self.exposure and (own := Exposure.of(sample)):
            further, offset = self.exposure.correction(own.times(gain))
            gain *= further
        tones = self.tones and self.tones.for_units(gain, offset)
        return self._replace(mean=(self.mean - offset) / gain, axes=self.axes * gain, tones=tones)

    def components(self, image: Array) -> Plane:
        """(..., C) to (N, ...)."""
        pixels = self.tones.apply(image) if self.tones else image
        return ColourTransform(self.mean, None, self.axes).planes(pixels)


class ColourSurvey:
    """The mean and covariance of the channels, with each image counting once.

    If `match_exposure` is None, exposures are matched unless the images' labels speak against it.
    """

    def __init__(self, match_exposure: bool | None, tones: ToneCurve | None = None) -> None:
        self._count, self._dtype, self._tones = 0, "", tones
        self._match_exposure, self._exposures = match_exposure, list[Exposure]()
        self._labelled: list[tuple[Exposure, ClassLevels]] = []
        # Grey images have one channel, which broadcasts when they are mixed with RGB.
        self._mean, self._scatter = np.zeros(1), np.zeros((1, 1))

    def add(self, image: Array, name: str, classes: ClassLevels | None = None) -> None:
        if not self._count:
            self._dtype = image.dtype.name
        elif len(channels := {len(self._mean), image.shape[-1]}) > 1 and channels != {1, 3}:
            raise ArgumentError(
                name,
                f"must have {len(self._mean)} channel(s), as the images before it have, "
                f"got {image.shape[-1]}",
            )
        gain = _gain(image, self._dtype, self._magnitude())
        if self._match_exposure is not False and (exposure := Exposure.of(image)):
            self._exposures.append(exposure.times(gain))
            if classes and len(classes.levels):
                scaled = classes._replace(levels=gain * classes.levels)
                self._labelled.append((self._exposures[-1], scaled))
        pixels = sample_pixels(image, _SURVEYED_PIXELS) * gain
        pixels = self._tones.apply(pixels) if self._tones else pixels
        mean = pixels.mean(axis=0)
        centred, shift = pixels - mean, mean - self._mean
        self._count += 1
        self._mean = self._mean + shift / self._count
        between = np.outer(shift, shift) * (1 - 1 / self._count)
        self._scatter = self._scatter + centred.T @ centred / len(pixels) + between

    def colours(self) -> Colours:
        spread = np.sqrt(np.diag(self._scatter) / self._count)
        spread[spread <= 1e-12 * abs(self._mean)] = 1
        correlation = self._scatter / self._count / np.outer(spread, spread)
        variances, axes = principal_axes(correlation, _MOST_COMPONENTS)
        largest = max(variances[0], 1)
        axes = axes[: max(1, int(np.sum(variances > _LEAST_VARIANCE * largest)))]
        signs = np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
        axes = signs * axes / (spread * math.sqrt(largest))
        exposure = typical(self._exposures) if self._exposures else None
        if self._match_exposure is None and self._labelled and matching_harms(self._labelled):
            exposure = None
        return Colours(self._mean, axes, self._dtype, self._magnitude(), exposure, self._tones)

    def _magnitude(self) -> float:
        return math.sqrt(np.mean(self._mean**2 + np.diag(self._scatter) / max(self._count, 1)))


def _gain(image: Array, dtype: str, magnitude: float) -> float:
    """The factor that brings an image to the units of the training images."""
    own = math.sqrt(np.mean(sample_pixels(image, _SURVEYED_PIXELS) ** 2))
    return unit_ratio(image.dtype.name, own, dtype, magnitude)
