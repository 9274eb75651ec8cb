"""The parts of an image from which its damage is estimated."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.mosaic import Mosaic
from gridcrf._denoise.pixels import VALUES_AT_ONCE, Pixels
from gridcrf._image.sampling import sample_windows
from gridcrf._regions import Region, Shape, shape_of, whole

# It reads some regions of a (Z, H, W, C) image, which may not be in memory.
Reader: TypeAlias = Callable[[Sequence[Region]], list[Pixels]]

_SIDE = 62  # Four of the noise estimator's patches.
_ACROSS, _ACROSS_A_VOLUME = 12, 6
_FEWEST_EXTRA = 12
_VOLUME_VALUES = 1 << 20


class Sample(NamedTuple):
    """Crops of one shape from single slices, as (N, H, W, C), in the pixels of their `mosaic`."""

    pixels: Pixels
    following: Pixels  # The same crops, each from the next slice if there is one.
    corners: NDArray[np.intp]  # (N, 2): each crop's first row and column.
    slices: int  # In the whole image.
    mosaic: Mosaic

    def joined(self, crops: NDArray[Any]) -> NDArray[Any]:
        """(N, H, W) crops as one plane, end to end along their longer side."""
        return np.concatenate(crops, self._longer_axis)

    def parted(self, plane: NDArray[Any]) -> NDArray[Any]:
        """The inverse of `joined`."""
        return np.stack(np.split(plane, len(self.corners), self._longer_axis))

    @property
    def _longer_axis(self) -> int:
        return int(np.argmax(self.pixels.image.shape[1:3]))


def sample_of(read: Reader, shape: Shape, *, is_cheap: bool) -> Sample:
    """If reading `is_cheap`, or most crops are blank, a glance at the whole image chooses more."""
    regions = even_regions(shape)
    crops = read(regions)
    is_sparse = 2 * sum(crop.is_blank() for crop in crops) >= len(crops)
    if shape[0] == 1 and len(regions) > 1 and (is_cheap or is_sparse):
        extra = _missed_regions(read, shape, regions, is_sparse=is_sparse)
        regions, crops = [*regions, *extra], [*crops, *read(extra)]
    sample = _stacked(crops, regions, shape[0], Mosaic())
    mosaic = Mosaic.of(sample.pixels, sample.corners)
    if mosaic.period == 1:
        return sample
    regions = even_regions(mosaic.cells_in(shape))
    stored = list(map(mosaic.pixels_of, regions))
    crops = [
        mosaic.packed(crop, tuple(span.start for span in region))[0]
        for crop, region in zip(read(stored), stored, strict=True)
    ]
    return _stacked(crops, regions, shape[0], mosaic)


def even_regions(shape: Shape) -> list[Region]:
    """All of a small (Z, H, W, C) image, or crops spread evenly over a large one."""
    depth, height, width, channels = shape
    affordable = math.isqrt(VALUES_AT_ONCE // channels) // _SIDE
    across = max(2, min(affordable, _ACROSS if depth == 1 else _ACROSS_A_VOLUME))
    # A thin image gets long crops.
    sides = [
        _SIDE * min(max(across * _SIDE // (2 * other), 1), across) for other in (width, height)
    ]
    if depth == 1:
        return [(slice(0, 1), *each) for each in sample_windows(shape[1:3], (*sides,), across, 2)]
    return sample_windows(shape[:3], (2, _SIDE, _SIDE), across, 2)


def _stacked(crops: list[Pixels], regions: list[Region], slices: int, mosaic: Mosaic) -> Sample:
    """Each slice of the crops that is not blank, unless all are. Of a volume, as many as needed."""
    pages = [(n, z) for n, crop in enumerate(crops) for z in range(max(len(crop.image) - 1, 1))]
    pages = [(n, z) for n, z in pages if not crops[n].part(z).is_blank()] or pages
    if slices > 1:
        count = min(len(pages), max(_VOLUME_VALUES // crops[0].image[0].size, 1))
        pages = [pages[i] for i in np.linspace(0, len(pages) - 1, count).astype(int)]

    def stack(step: int) -> Pixels:
        parts = [crops[n].part(min(z + step, len(crops[n].image) - 1)) for n, z in pages]
        return Pixels(np.stack([p.image for p in parts]), np.stack([p.mask for p in parts]))

    pixels = stack(0)
    pixels = pixels._replace(limits=pixels.no_data_limits())
    following = stack(1)._replace(limits=pixels.limits) if slices > 1 else pixels
    corners = np.array([[span.start for span in regions[n][1:]] for n, _ in pages])
    return Sample(pixels, following, corners, slices, mosaic)


def _missed_regions(
    read: Reader, shape: Shape, even: list[Region], *, is_sparse: bool
) -> list[Region]:
    """Crops on what the even ones missed: a subject on a blank field, or far brighter or darker.

    It looks at the whole picture, but only at one pixel in 16 or fewer.
    """
    stride = 4 * 2 ** int(np.clip(np.log2(math.prod(shape) / VALUES_AT_ONCE) / 2 - 2, 0, 2))
    values, known = read([(slice(0, 1), *[slice(None, None, stride)] * 2)])[0].part(0).planes()
    glance, sides = np.where(known, values, np.nan), shape_of(even[0])[1:]

    # The extremes of each channel, in each block of the glance that a crop would cover.
    blocks = [max(side // stride, 1) for side in sides]
    low, high = glance, glance
    for axis, block in enumerate(blocks, start=1):
        starts = np.arange(0, glance.shape[axis], block)
        low, high = np.fmin.reduceat(low, starts, axis), np.fmax.reduceat(high, starts, axis)
    is_wanted = low < high
    if not is_sparse:
        seen = np.zeros(glance.shape[1:], bool)
        for region in even:
            seen[*(slice(span.start // stride, -(-span.stop // stride)) for span in region[1:])] = 1
        least, most = (f.reduce(glance[:, seen], axis=1)[:, None, None] for f in (np.fmin, np.fmax))
        with np.errstate(over="ignore", invalid="ignore"):
            is_wanted &= (low < 2 * least - most) | (high > 2 * most - least)

    wanted = np.argwhere(is_wanted.any(axis=0))
    count = min(len(wanted), len(even) if is_sparse else _FEWEST_EXTRA)
    chosen = wanted[np.linspace(0, len(wanted) - 1, count).astype(int)]
    corners = np.minimum(chosen * blocks * stride, np.subtract(shape[1:3], sides)) // 2 * 2
    return [whole((1, *sides), (0, *corner)) for corner in corners.tolist()]
