"""First estimates of missing pixels, for the field to improve on."""

from typing import NamedTuple

import numpy as np

from gridcrf._denoise.features import BANDS, Features, cell_features
from gridcrf._denoise.filters import Plane, box_mean
from gridcrf._denoise.shrinkage import hard_threshold, spread_shifts
from gridcrf._image.planes import Mask
from gridcrf._image.resampling import Resampler, block_sums
from gridcrf._regions import Shape, whole

BACKDROP_BLOCK = 8, 8
_SHIFTS = 16  # Of the blocks, for each threshold.
_THRESHOLDS = np.geomspace(2.0, 0.3, 8)  # In units of the image's contrast.


class Backdrop(NamedTuple):
    """A coarse picture of a whole channel, which shows through holes wider than a tile's halo."""

    cells: Plane
    origin: Shape = (0, 0)  # The pixel of the image at which the first cell starts.

    @classmethod
    def of(cls, totals: Plane, counts: Plane) -> "Backdrop":
        """From the sum and the number of the known pixels in each block."""
        known, means = counts > 0, totals / np.maximum(counts, 1)
        if means.size == 1:
            return cls(means)
        coarser = cls.of(block_sums(means, BACKDROP_BLOCK), block_sums(known, BACKDROP_BLOCK))
        return cls(smooth_fill(means, known, coarser.behind((0, 0), means.shape)))

    def behind(self, origin: Shape, shape: Shape) -> Plane:
        """Its values at the pixels of a tile."""
        positions = Resampler.of_blocks(whole(shape, origin), BACKDROP_BLOCK, self.origin)
        inside = Resampler(map(np.minimum, positions, self.cells.shape))
        return np.asarray(inside.linear(self.cells[None])[0])


def smooth_fill(image: Plane, known: Mask, backdrop: Plane) -> Plane:
    """Spread what the known pixels add to the backdrop, over ever shorter distances."""
    estimate, weights = backdrop, known.astype(np.float32)
    for radius in (6, 3, 2, 1):
        pull = box_mean(box_mean(weights * (image - estimate), radius), radius)
        estimate = estimate + pull / (box_mean(box_mean(weights, radius), radius) + 0.02)
    return np.where(known, image, estimate)


def inpainting_features(image: Plane, known: Mask, backdrop: Plane) -> Features:
    """Continue edges and textures into the holes by ever gentler DCT thresholding."""
    filled = smooth = smooth_fill(image, known, backdrop)
    for turn, sigma in enumerate(_THRESHOLDS):
        shifts = spread_shifts(_SHIFTS, _SHIFTS * turn)
        filled = np.where(known, image, hard_threshold(filled, sigma, shifts))
    unit, missing = np.ones_like(filled[None]), (~known[None]).astype(np.float32)
    # In place of what was removed, the network sees what is missing. Its hint is filled - smooth.
    cells = cell_features(filled[None], unit, filled + missing, smooth, -1)
    return Features(filled[None], unit, cells, np.zeros(len(BANDS), np.float32))
