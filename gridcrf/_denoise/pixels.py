"""An image with its mask, and the sample of it from which the damage is estimated."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.impulses import Flags

_VALUES_AT_ONCE = 1 << 22
_WINDOWS_ACROSS = 6
_WINDOW_SIDE = 128
_GRID = 32  # Windows keep to the blocks of JPEG, and of the noise estimate at its coarsest.


class Pixels(NamedTuple):
    """An (H, W, C) image, and an (H, W, C) mask that is True where it is missing."""

    image: NDArray[Any]
    mask: Flags

    def part(self, index: Any) -> "Pixels":
        return Pixels(self.image[index], self.mask[index])

    def planes(self) -> tuple[NDArray[Any], Flags]:
        """(C, H, W) values, and which of them are known."""
        values = np.ascontiguousarray(np.moveaxis(self.image, -1, 0))
        known = np.isfinite(values)
        if self.mask.any():
            known &= ~np.moveaxis(self.mask, -1, 0)
        return values, known

    def strips(self) -> Iterator["Pixels"]:
        """The whole image, a little at a time."""
        rows = _GRID * max(1, _VALUES_AT_ONCE // (_GRID * self.image[0].size))
        return (self.part(np.s_[top : top + rows]) for top in range(0, len(self.image), rows))

    def sample(self) -> "Pixels":
        return mosaic([self.part(window) for window in sample_windows(self.image.shape)])


def mosaic(crops: Sequence[Pixels]) -> Pixels:
    """Crops of one shape, end to end along their longer side."""
    if len(crops) == 1:
        return crops[0]
    axis = int(np.argmax(crops[0].image.shape[:2]))
    return Pixels(*(np.concatenate(parts, axis) for parts in zip(*crops, strict=True)))


def sample_windows(shape: Sequence[int]) -> list[tuple[slice, slice]]:
    """All of a small (H, W) or (H, W, C) image. Of a large one, evenly spread crops."""
    height, width, channels = (*shape, 1)[:3]
    affordable = int((_VALUES_AT_ONCE / channels) ** 0.5 / _WINDOWS_ACROSS)
    side = min(max(affordable // _GRID, 1) * _GRID, _WINDOW_SIDE)
    if height * width <= (_WINDOWS_ACROSS * side) ** 2:
        return [(slice(0, height), slice(0, width))]

    def spread(length: int, across: int) -> list[slice]:
        size = min(length, side * (side // min(across, side)))  # A thin image has long crops.
        count = min(_WINDOWS_ACROSS, length // size)
        starts = ((length - size) * i // max(count - 1, 1) // _GRID * _GRID for i in range(count))
        return [slice(start, start + size) for start in starts]

    return list(product(spread(height, width), spread(width, height)))
