"""Bringing an image to the exposure of the training images.

Three things grow with exposure: the background's level, its grain, and the image's range. Each can
also change for a reason of its own, such as a camera's offset, more noise, or a bright speck. So
the gain is the median of the three that they ask for.
"""

import math
from typing import NamedTuple

import numpy as np

from gridcrf._image.resampling import block_means
from gridcrf._image.sampling import sample_pixels, sample_windows
from gridcrf._learn.inputs import Array
from gridcrf._regions import Region, Shape, whole

_CELL = {2: (8, 8), 3: (1, 8, 8)}  # by the number of axes
_CROP = {2: (512, 512), 3: (8, 192, 192)}
_FEWEST_CELLS = 16
_BACKGROUND = 0.2  # The share of the cells, at one end of the range, that stands for it.
# An image whose range is so many times less than its level and grain suggest is partly, and then
# wholly, taken for an empty one.
_EMPTY = (3, 5)
_AGREEMENT = 0.1  # in the logarithm of a gain
_LEVEL_SAMPLES = 128**2
_HARMLESS = 0.03  # The spread that matching may add to a class, as a share of the range.


class Exposure(NamedTuple):
    """Measured on the mean of the channels. Pairs are for the darkest cells and the brightest."""

    levels: Array  # (2,)
    grains: Array  # (2,)
    span: float
    median: float

    @classmethod
    def of(cls, image: Array) -> "Exposure | None":
        """None if the (..., C) image is too small or too flat to tell."""
        grey = sample_of(image).mean(axis=-1, dtype=np.float32)
        if grey.shape[-1] < 2:
            return None
        planes = np.stack([grey[..., 1:], abs(np.diff(grey))])
        means, grains = block_means(planes, whole(planes.shape[1:]), _CELL[grey.ndim]).astype(float)
        # Padding and burnt-out parts are flat, and stay so at any exposure.
        order = np.argsort(means[grains > 0], kind="stable")
        if len(order) < _FEWEST_CELLS:
            return None
        ranked = np.stack([means[grains > 0], grains[grains > 0]])[:, order]
        count = round(_BACKGROUND * len(order))
        ends = np.median([ranked[:, :count], ranked[:, -count:]], axis=2)
        return cls(ends[:, 0], ends[:, 1], float(np.ptp(means)), float(np.median(ranked[0])))

    def times(self, gain: float) -> "Exposure":
        return Exposure(*(gain * part for part in self))  # type: ignore[arg-type]

    def correction(self, other: "Exposure") -> tuple[float, float]:
        """The gain, and then the offset, that bring an image of `other` exposure to this one."""
        end = int(np.argmin(abs(self.levels - self.median)))  # Most of an image is background.
        level, own_level = float(self.levels[end]), float(other.levels[end])
        by_level, by_span = _ratio(level, own_level), _ratio(self.span, other.span)
        by_grain = _ratio(self.grains[end], other.grains[end])
        gain = float(np.median([by_level, by_grain, by_span]))
        fullness = float(np.interp(by_span / gain, _EMPTY, [1, 0])) if other.span else 0.0
        cautious = float(np.median([by_level, by_grain, 1]))
        # An empty image may be all object, unless it lies beyond the background or is its multiple.
        is_beyond = (own_level <= level) == (end == 0)
        is_background = is_beyond or (
            by_level != 1 and abs(math.log(by_level / by_grain)) < _AGREEMENT
        )
        gain = gain**fullness * (cautious if is_background else 1) ** (1 - fullness)
        shift = (level - own_level) * (1 if is_background else fullness)
        return gain, own_level + shift - gain * own_level


def typical(exposures: list[Exposure]) -> Exposure:
    levels, grains, span, median = (
        np.median(part, axis=0) for part in zip(*exposures, strict=True)
    )
    return Exposure(levels, grains, float(span), float(median))


class ClassLevels(NamedTuple):
    """The classes of one training image, with their mean brightness."""

    classes: Array
    shares: Array  # of the image
    levels: Array

    @classmethod
    def of(cls, image: Array, mask: Array, is_known: Array) -> "ClassLevels":
        grey, values, known = (
            sample_pixels(array, _LEVEL_SAMPLES).mean(axis=1)
            for array in (image, np.asarray(mask)[..., None], is_known[..., None])
        )
        classes, index, counts = np.unique(
            values[known > 0], return_inverse=True, return_counts=True
        )
        return cls(classes, counts / len(grey), np.bincount(index, grey[known > 0]) / counts)


def matching_harms(images: list[tuple[Exposure, ClassLevels]]) -> bool:
    """Whether matching exposures makes each class's brightness vary more between the images.

    It does in varied photos, whose levels depend more on what they show than on the light.
    """
    reference = typical([exposure for exposure, _ in images])
    classes, shares, raw = map(np.concatenate, zip(*(found for _, found in images), strict=True))
    matched = [np.polyval(reference.correction(own), found.levels) for own, found in images]
    _, index = np.unique(classes, return_inverse=True)

    def variation(levels: Array) -> float:
        means = np.bincount(index, shares * levels) / np.bincount(index, shares)
        return float(shares @ np.square(levels - means[index]))

    added = variation(np.concatenate(matched)) - variation(raw)
    return bool(added > shares.sum() * (_HARMLESS * reference.span) ** 2)


def sample_of(image: Array) -> Array:
    """A small (..., C) image itself, or the `exposure_windows` of a large one, end to end."""
    windows = exposure_windows(image.shape[:-1])
    return np.concatenate([image[window] for window in windows]) if windows[1:] else image


def exposure_windows(shape: Shape) -> list[Region]:
    """Where the exposure of an image is measured."""
    return sample_windows(shape, _CROP[len(shape)])


def _ratio(wanted: float, given: float) -> float:
    """1 where there is none, as between levels of zero or of opposite signs."""
    return float(wanted / given) if wanted * given > 0 else 1.0
