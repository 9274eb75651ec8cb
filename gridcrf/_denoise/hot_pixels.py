"""Rare, bright outliers, which must be told from noise, from glints and from stars.

Only local peaks are examined, which keeps this cheap. A lens spreads a point of light, so a peak
whose neighbours are lit too is explained by the scene, and stays.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane, doubled
from gridcrf._denoise.noise.model import LocalNoise, NoiseModel
from gridcrf._denoise.outliers import (
    RAREST,
    Outliers,
    median_and_spread,
    normal_density,
    student_density,
)
from gridcrf._engine.jit import lean_kernel
from gridcrf._image.planes import Mask

MANY_HOT = 2e-4  # Of the pixels. Noise and glints alone give fewer.
_STEPS = np.abs(np.mgrid[-2:3, -2:3])
_BESIDE = _STEPS.sum(axis=0) == 1
_INNER = _STEPS.max(axis=0) == 1
_OUTER = (_STEPS.max(axis=0) == 2) & (_STEPS.min(axis=0) != 1)
_TAILS = 5  # Lone peaks are rarer in a scene than other misfits are.
_LEAST_DETAIL = 0.1  # Of the contrast. Specks not many times as high are as likely to be glints.
_ROUNDS = 6


class Peaks(NamedTuple):
    """The pixels of (C, Z, H, W) planes that stand above their four neighbours."""

    places: NDArray[np.intp]  # (4, N)
    values: Plane
    expected: Plane  # From the neighbours.
    intact: Plane  # The density of each value, if it belongs to the scene.
    is_calm: Mask  # Whether there is little detail around it.
    is_spot: Mask  # Whether it is the middle of a 3x3 spot of one colour.

    @classmethod
    def of(cls, planes: Plane, model: NoiseModel, local: LocalNoise, contrasts: Plane) -> "Peaks":
        deviations = model.channel_deviations(local)
        is_peak = np.zeros(planes.shape, bool)
        for each in np.ndindex(planes.shape[:2]):
            _mark_peaks(
                np.ascontiguousarray(planes[each]), doubled(deviations[each]), is_peak[each]
            )
        c, z, y, x = places = np.unravel_index(np.flatnonzero(is_peak), planes.shape)
        rows, columns = (
            sliding_window_view(np.pad(np.arange(length), 2, "reflect"), 5)[at]
            for length, at in zip(planes.shape[2:], (y, x), strict=True)
        )
        window = z[:, None, None], rows[:, :, None], columns[:, None]
        patches, values = planes[c[:, None, None], *window], planes[places]
        noise = deviations[c, z, y // 2, x // 2]
        skew = local.skew[:, z, y // 2, x // 2].max(axis=0).clip(0)

        expected, spread = median_and_spread(patches[:, _INNER])
        ground, far_spread = median_and_spread(patches[:, _OUTER])
        beside = patches[:, _BESIDE] - ground[:, None]
        halo = np.maximum(2 * (beside.mean(axis=1) - noise), beside.max(axis=1) - 2.5 * noise)
        is_spot = np.zeros(len(c), bool)
        if len(planes) == 3 and model.components.is_colour:
            # Demosaicing spreads a hot photosite over 3x3 pixels, but only in its own colour.
            around = planes[:, *window]
            heights = around[..., 2, 2] - median_and_spread(around[..., _OUTER])[0]
            is_spot = np.count_nonzero(heights > 0.55 * (values - ground), axis=0) == 1
            is_spot &= beside.min(axis=1) > 0.15 * (values - ground)
        elif model.is_raw:
            # In a sensor's mosaic, the pixels next to a peak are in the other channels.
            others = np.ptp(planes[:, *window][..., 1:4, 1:4], axis=(2, 3))
            others[c, np.arange(len(c))] = 0
            halo = np.maximum(halo, others.max(axis=0) - 5 * noise)
        expected = np.where(is_spot, ground, expected)
        detail = np.where(is_spot, far_spread - noise, np.maximum(spread - noise, halo)).clip(0)

        height, least = values - expected, _LEAST_DETAIL * contrasts[c]
        intact = normal_density(_as_gaussian(height.clip(0), noise, skew), 1.25 * noise**2 + 1e-30)
        intact += student_density(height, detail + least, _TAILS)
        # A dot on a plain ground was drawn there, unless that ground is the zero of photon counts.
        intact[((spread == 0) | (far_spread == 0)) & (skew < 0.2)] = np.inf
        return cls(np.array(places), values, expected, intact, detail < noise + least, is_spot)

    def are_hot(self, outliers: list[Outliers]) -> Mask:
        """Given each channel's rates."""
        found = np.zeros(len(self.values), bool)
        for c, each in enumerate(outliers):
            own = self.places[0] == c
            found[own] = each.chance(self.values[own], self.intact[own]) > 0.5
        return found

    def mend(self, planes: Plane, chosen: Mask) -> Mask:
        """Give the `chosen` peaks the value that their neighbours predict, and return where."""
        changed = np.zeros(planes.shape, bool)
        lone = tuple(self.places[:, chosen])
        planes[lone], changed[lone] = self.expected[chosen], True
        for n in np.flatnonzero(chosen & self.is_spot):
            c, z, y, x = self.places[:, n]
            spot = c, z, slice(max(y - 1, 0), y + 2), slice(max(x - 1, 0), x + 2)
            planes[spot], changed[spot] = self.expected[n], True
        return changed


@lean_kernel
def _mark_peaks(plane: Plane, noise: Plane, is_peak: Mask) -> None:
    """Those that stand two deviations above their four neighbours. The borders are mirrors."""
    height, width = plane.shape
    for y in range(height):
        row, above, below = plane[y], plane[abs(y - 1)], plane[height - 1 - abs(height - 2 - y)]
        for x in range(width):
            is_peak[y, x] = row[x] > max(above[x], below[x]) + np.float32(2) * noise[y, x]
        beside, is_later_peak, later_noise = row[1:], is_peak[y, 1:], noise[y, 1:]
        for x in range(width - 1):
            is_peak[y, x] &= row[x] > beside[x] + np.float32(2) * noise[y, x]
        for x in range(width - 1):
            is_later_peak[x] &= beside[x] > row[x] + np.float32(2) * later_noise[x]


def contrast_of(crops: Plane, step: float) -> float:
    """A tenth of a channel's usual range. It is a few steps at least, since a photon is not hot."""
    some = crops.ravel()[:: crops.size // 20_000 | 1]
    return max(float(np.ptp(np.quantile(some, [0.05, 0.95]))) / 10, 3 * step)


def _as_gaussian(height: Plane, deviation: Plane, skew: Plane) -> Plane:
    """The height that is as rare in Gaussian noise. Few photons have Poisson's long tail."""
    rise = np.clip(2 * skew * height / (deviation + 1e-30), 0.01, 1e6)  # Over the mean count.
    return np.asarray(height * np.sqrt(2 * ((1 + rise) * np.log1p(rise) - rise)) / rise)


def estimate_hot_pixels(peaks: Peaks, ends: Plane, contrasts: Plane, size: int) -> list[Outliers]:
    """For each channel, from the peaks among `size` values. The channels share their rates.

    Glints lie in texture, so the rates rise only if the calm parts of the picture show many.
    """
    at_top, end_rate, random_rate = peaks.values == ends[peaks.places[0], 1], 0.0, RAREST
    for _ in range(_ROUNDS):
        outliers = [
            Outliers((low, high), (0.0, end_rate), random_rate, contrast, 20 * contrast)
            for (low, high), contrast in zip(ends.tolist(), contrasts.tolist(), strict=True)
        ]
        found = peaks.are_hot(outliers)
        if np.count_nonzero(found & peaks.is_calm) < max(MANY_HOT / 4 * size, 4):
            break
        end_rate = np.count_nonzero(found & at_top) / size
        random_rate = max(np.count_nonzero(found & ~at_top) / size, RAREST)
    return outliers
