"""An image with its mask."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._image.planes import Mask

VALUES_AT_ONCE = 1 << 22
STRIP_STEP = 32  # The height of a strip is a multiple of this, so strips hold whole blocks.
_ENOUGH_VALUES = 1 << 15
_FAR_BELOW, _FAR_ABOVE = 16, 1e5  # In ranges. A hot pixel or a star can be very bright.


class Pixels(NamedTuple):
    """A (Z, H, W, C) image or an (H, W, C) slice, and a like mask that is True where it is missing.

    A picture is an image of one slice.
    """

    image: NDArray[Any]
    mask: Mask
    limits: NDArray[np.float64] | None = None  # (2, C). A value beyond them is a code for no data.

    def part(self, index: Any) -> "Pixels":
        return Pixels(self.image[index], self.mask[index], self.limits)

    def planes(self) -> tuple[NDArray[Any], Mask]:
        """(C, ...) values, and which of them are known."""
        values = np.ascontiguousarray(self.image.transpose(-1, *range(self.image.ndim - 1)))
        known = np.isfinite(values)
        # A mask that was broadcast from one value need not be read through.
        if self.mask.any() if any(self.mask.strides) else self.mask.flat[:1].any():
            known &= ~np.moveaxis(self.mask, -1, 0)
        if self.limits is not None:
            known &= ~self._beyond_limits(values)
        return values, known

    def no_data(self) -> Mask:
        """Where the image has a code such as -9999, which is kept and counts for nothing."""
        if self.limits is None:
            return np.zeros(self.image.shape, bool)
        is_beyond = self._beyond_limits(np.moveaxis(self.image, -1, 0))
        return np.asarray(np.moveaxis(is_beyond, 0, -1) & np.isfinite(self.image) & ~self.mask)

    def _beyond_limits(self, planes: NDArray[Any]) -> Mask:
        assert self.limits is not None
        low, high = self.limits.reshape(2, -1, *[1] * (planes.ndim - 1))
        return np.asarray((planes < low) | (planes > high))

    def no_data_limits(self) -> NDArray[np.float64] | None:
        """Far outside the range that is left without each channel's three most extreme values."""
        if self.image.dtype.kind in "bu" and self.image.itemsize <= 2:
            return None
        limits = np.repeat([[-np.inf], [np.inf]], self.image.shape[-1], axis=1)
        for pair, values, known in zip(limits.T, *self.planes(), strict=True):
            some = values[known]
            distinct = np.unique(some[:: some.size // _ENOUGH_VALUES | 1])
            if len(distinct) >= 16:
                low, high = float(distinct[3]), float(distinct[-4])
                pair[:] = min(low - _FAR_BELOW * (high - low), 0), high + _FAR_ABOVE * (high - low)
        return limits

    def is_blank(self) -> bool:
        """Whether each channel has one known value, or none."""
        values, known = (each.reshape(len(each), -1) for each in self.planes())
        first = values[range(len(values)), known.argmax(axis=1)]
        return not np.any(known & (values != first[:, None]))

    def strips(self) -> Iterator["Pixels"]:
        """All of it, as (rows, W, C), a little at a time."""
        height, width, channels = self.image.shape[-3:]
        rows = STRIP_STEP * max(1, VALUES_AT_ONCE // (STRIP_STEP * width * channels))
        for *z, top in product(*map(range, self.image.shape[:-3]), range(0, height, rows)):
            yield self.part((*z, slice(top, top + rows)))
