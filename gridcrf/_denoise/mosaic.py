"""Images whose true pixels are larger than their stored ones, and are denoised at their true size.

A sensor's colour mosaic has a true pixel of four channels in each 2x2 cell. A picture that was
enlarged by repeating pixels, such as a zoomed screenshot, has one in each cell of equal values.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.noise.spectra import PATCH
from gridcrf._denoise.pixels import Pixels
from gridcrf._image.resampling import block_sums
from gridcrf._regions import Region, Shape

_ZOOMS = range(8, 1, -1)
_ENOUGH_PIXELS = 1 << 16
_BAYER_POWER = 5  # Times what white noise has at the same frequency.


class Mosaic(NamedTuple):
    """Along each axis, pixel i lies in cell `(i + phase) // period`."""

    period: int = 1
    phases: Shape = (0, 0)
    is_bayer: bool = False

    @classmethod
    def of(cls, crops: Pixels, corners: NDArray[np.intp]) -> "Mosaic":
        """From (N, H, W, C) crops that start at these even rows and columns."""
        if min(crops.image.shape[1:3]) < 2 * PATCH or crops.image.dtype == bool:
            return cls()
        values, known = crops.planes()
        values = values if known.all() else np.where(known, values, 0)
        down, across = (_zoom_along(values, corners[:, axis], axis + 2) for axis in (0, 1))
        if down[0] == across[0] > 1:
            return cls(down[0], (down[1], across[1]))
        return cls(2, is_bayer=True) if len(values) == 1 and _is_bayer(values[0]) else cls()

    def cells_in(self, shape: Shape) -> Shape:
        """The shape of the packed image, for a (Z, H, W, C) one."""
        sides = -(-np.add(shape[1:3], self.phases) // self.period)
        return shape[0], *sides.tolist(), 4 if self.is_bayer else shape[3]

    def pixels_of(self, cells: Region) -> Region:
        """The region of the image that holds a region of the packed image."""
        spans = (
            slice(max(span.start * self.period - phase, 0), span.stop * self.period - phase)
            for span, phase in zip(cells[1:], self.phases, strict=True)
        )
        return cells[0], *spans

    def packed(self, pixels: Pixels, origin: Shape = (0, 0, 0)) -> tuple[Pixels, Shape]:
        """The true pixels of a part of the image from `origin` on, and their own origin."""
        if self.period == 1:
            return pixels, origin
        rows, columns = self._cells(pixels.image.shape, origin)

        def packed(array: NDArray[Any]) -> NDArray[Any]:
            sites = product(self._sources(rows), self._sources(columns))
            return np.concatenate([array[:, y[:, None], x] for y, x in sites], axis=-1)

        corner = origin[0], int(rows[0, 0]), int(columns[0, 0])
        return Pixels(packed(pixels.image), packed(pixels.mask), pixels.limits), corner

    def unpacked(self, packed: NDArray[Any], shape: Shape, origin: Shape) -> NDArray[Any]:
        """The inverse of `packed`, for a part of the image that has this shape."""
        if self.period == 1:
            return packed
        (rows, down), (columns, across) = self._cells(shape, origin)
        cells = slice(None), rows[:, None] - rows[0], columns - columns[0]
        if self.is_bayer:
            return np.asarray(packed[*cells, 2 * down[:, None] + across, None])
        return np.asarray(packed[cells])

    def _cells(self, shape: Shape, origin: Shape) -> list[NDArray[np.intp]]:
        """For the rows and then the columns: each pixel's cell, and its place in that cell."""
        return [
            np.array(np.divmod(np.arange(length) + start + phase, self.period))
            for length, start, phase in zip(shape[1:3], origin[1:], self.phases, strict=True)
        ]

    def _sources(self, cells: NDArray[np.intp]) -> list[NDArray[np.intp]]:
        """Along one axis, the pixel from which each cell takes each of its values."""
        firsts, last = np.arange(-cells[1, 0], cells.shape[1], self.period), cells.shape[1] - 1
        if not self.is_bayer:
            return [firsts.clip(0)]
        # A cell that the border cuts borrows a site of the same colour from the next cell.
        return [(at + 2 * (at < 0) - 2 * (at > last)).clip(0, last) for at in (firsts, firsts + 1)]


def _zoom_along(values: NDArray[Any], starts: NDArray[np.intp], axis: int) -> tuple[int, int]:
    """The period and phase at which values change along an axis of (C, N, H, W) crops."""
    lines = np.moveaxis(values[0], axis - 1, 1)
    lines = lines[..., ::3]
    changes = np.mean(lines[:, 1:] != lines[:, :-1], axis=2)
    positions = starts[:, None] + np.arange(1, lines.shape[1])
    for zoom in _ZOOMS:
        places = (positions % zoom).ravel()
        shares = np.bincount(places, changes.ravel()) / np.bincount(places)
        # Noise changes many pixels between cells. Only a caption or the like changes any within.
        if shares.max() > 0.1 and np.sort(shares)[-2] < 0.05 * shares.max():
            return zoom, int(-shares.argmax() % zoom)
    return 1, 0


def _is_bayer(crops: NDArray[Any]) -> bool:
    """Whether the four sites of a cell keep their differences across most blocks of the picture."""
    height, width = (side // PATCH * PATCH for side in crops.shape[1:])
    bands = crops[:, :height, :width].reshape(-1, PATCH, width)
    crops = bands[:: bands.size // _ENOUGH_PIXELS + 1].astype(np.float64)
    crops /= np.abs(crops).max() or 1
    a, b, c, d = (crops[:, y::2, x::2] for y, x in product((0, 1), repeat=2))
    block = PATCH // 2, PATCH // 2
    # Second differences, since a slope in the picture also makes rows and columns differ.
    rows = a + b - 2 * (c + d) + np.roll(a + b, -1, axis=1)
    columns = a + c - 2 * (b + d) + np.roll(a + c, -1, axis=2)
    powers = []
    for contrast in a - b - c + d, rows, columns:
        steady, total = block_sums(contrast, block) ** 2, block_sums(contrast**2, block)
        powers.append(np.median(steady[total > 0] / total[total > 0]) if total.any() else 0)
    return bool(max(powers[0], min(powers[1:])) > _BAYER_POWER)
