"""Frames of one scene: each pixel has an edge to the same point in each nearby frame.

Frame k adds a pixel x[k], with its own likelihood and an edge to the pixel x of this frame:

    (x[k] - observed[k]) ** 2 / 2  +  weight / 2 * (x[k] - x - change) ** 2

`change` is what the difference of the two frames shows above the noise, so each frame keeps its own
light. The edge is weak where something moved. Since x[k] has no other edge, it can be integrated
out exactly. That leaves one more observation of x, `observed[k] - change`, with the precision
`weight / (1 + weight)`. So the frames merge into one likelihood with less noise, and the field
stays the size of one frame.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gridcrf._denoise.alignment import Motion, estimate_motion, is_inside, pyramid_of, warped
from gridcrf._denoise.filters import BLOCK, Plane, box_mean, doubled, halved
from gridcrf._denoise.levels import Levels
from gridcrf._denoise.pixels import STRIP_STEP, Pixels
from gridcrf._engine.threads import parallel_map
from gridcrf._image.planes import Mask
from gridcrf._image.resampling import block_sums
from gridcrf._regions import Region

REACH = 4  # Frames of a film, before and after.
_TOLERATED = 0.06  # Of the noise's variance: the square of a change that halves a frame's say.
# For each radius in 2x2 cells, by how many deviations a mean difference must pass to be a change.
_SIGNIFICANT = {0: 4.3, 1: 4.3, 3: 4.5, 8: 4.5, 24: 3.0}
_LOCAL_RADIUS = 3
_FLICKER, _FLASH_COST = 0.2, 2.0  # A change of light above this share of the variance is a flash.
_RESTLESS = 1.8  # Times the noise's variance: a difference with more power holds moving texture.
_ALIGNED_PIXELS = 256**2  # Larger frames are reduced before they are aligned, by at least half.
_KERNEL_REACH = 5


class Neighbour(NamedTuple):
    """Another frame, as (1, H, W, C), with the motion to it from the frame being denoised."""

    pixels: Pixels
    motion: Motion | None

    def at(self, region: Region, levels: Levels) -> tuple[Plane, Mask]:
        """Its (C, 1, H, W) planes at a region of the other frame, and where they are known."""
        shape = self.pixels.image.shape[1:3]
        positions = (self.motion or Motion(np.zeros((2, 6)), shape)).positions(region)
        starts = np.clip(positions.min(axis=(1, 2)) - _KERNEL_REACH, 0, np.subtract(shape, 1))
        stops = np.maximum(positions.max(axis=(1, 2)) + _KERNEL_REACH, 1)
        window = [
            slice(int(start), int(stop) + 1) for start, stop in zip(starts, stops, strict=True)
        ]
        values, known = self.pixels.part((slice(None), *window)).planes()
        planes, inside = levels.to_planes(values, known)[:, 0], is_inside(positions, shape)
        positions -= starts.astype(int)[:, None, None]
        if not known.all():
            holes = np.asarray(~known.all(axis=0), np.float32)
            inside &= np.abs(warped(holes, positions)[0]) < 0.01
        return warped(planes, positions)[:, None], inside


class Film:
    """(T, H, W, C) frames, which are aligned as they are needed."""

    def __init__(self, pixels: Pixels, levels: Levels, reach: int) -> None:
        self._pixels, self._levels, self._reach = pixels, levels, reach
        excess = math.prod(pixels.image.shape[1:3]) / _ALIGNED_PIXELS
        self._block = min(2 ** math.ceil(math.log2(max(excess, 1)) / 3), STRIP_STEP)
        self._pyramid = functools.lru_cache(2 * reach + 1)(self._pyramid_of)

    def neighbours(self, t: int) -> list[Neighbour]:
        nearby = range(max(t - self._reach, 0), min(t + self._reach + 1, len(self._pixels.image)))
        own = self._pyramid(t)

        def aligned(k: int) -> Neighbour:
            motion = estimate_motion(own, self._pyramid(k))
            if motion:
                shape = tuple(self._block * side for side in motion.shape)
                motion = Motion(self._block * motion.terms, shape)
            return Neighbour(self._pixels.part(slice(k, k + 1)), motion)

        return parallel_map(aligned, [k for k in nearby if k != t])

    def _pyramid_of(self, t: int) -> list[Plane]:
        rows, block = [], (self._block, self._block)
        for strip in self._pixels.part(t).strips():
            planes = self._levels.to_planes(*strip.part(None).planes())
            rows.append(block_sums(planes.sum(axis=(0, 1)), block))
        height, width = (max(side // self._block, 1) for side in self._pixels.image.shape[1:3])
        return pyramid_of(np.ascontiguousarray(np.concatenate(rows)[:height, :width]))


def merged(
    observed: Plane,
    others: Iterable[tuple[Plane, Mask]],
    deviation: Plane,
    spectra: Sequence[Plane],
    correlation: float,
) -> tuple[Plane, Plane]:
    """One likelihood from several frames' (J, H, W) components, and where each is known.

    Returns its mean, and the share of one frame's noise variance that is left in each 2x2 cell.
    `correlation` is the part of that variance which the frames have in common.
    """
    variances = 2 * (1 - correlation) * deviation**2  # Of the difference of two frames.
    total = np.zeros_like(observed)
    precisions, squares = np.ones((2, *observed.shape[1:]), np.float32)
    for planes, known in others:
        difference = (planes - observed) * known
        found = map(_change_in, halved(difference), variances, spectra)
        local, change = map(np.stack, zip(*found, strict=True))
        difference -= doubled(change)
        moved = box_mean(np.mean(local * local / variances, axis=0), _LOCAL_RADIUS)
        relit = box_mean(change[0] / np.sqrt(variances[0]), _LOCAL_RADIUS) ** 2
        size = np.maximum(moved, _FLASH_COST * (relit - _FLICKER))
        power = box_mean(np.mean(halved(difference * difference) / variances, axis=0), 2)
        size += (power - _RESTLESS).clip(0)
        precision = known * doubled(1 / (1 + np.minimum(size / _TOLERATED, 1e6) ** 2))
        total += precision * difference
        precisions += precision
        squares += precision * precision
    left = correlation + (1 - correlation) * halved(squares / (precisions * precisions))
    return observed + total / precisions, left


def _change_in(difference: Plane, variance: Plane, spectrum: Plane) -> tuple[Plane, Plane]:
    """What noise cannot explain in a difference of 2x2 cells: at small sizes, and at all sizes.

    Only the first means that something moved. A faint, wide change is one of the light.
    """
    local = change = np.zeros_like(difference)
    for radius, limit in _SIGNIFICANT.items():
        side = 2 * (2 * radius + 1)
        band = max(BLOCK // side, 1)  # A mean over so many pixels passes only low frequencies.
        chance = limit**2 / side**2 * spectrum[:band, :band].mean() * box_mean(variance, radius)
        mean = box_mean(difference - change, radius)
        change = change + mean * (1 - (chance / np.maximum(mean * mean, chance)) ** 2)
        local = change if radius <= _LOCAL_RADIUS else local
    return local, change
