"""The memory layout of the lattice solvers.

The lattice is cut into 16 vertical stripes of equal width, and the stripes are stacked: one vector
holds the pixel at the same place in each. Such a stack of 16 pixels is a *site*. The sites form a
lattice of their own, on which the neighbour of a site is simply the next site. So a kernel is the
textbook loop over (row, column, label), with every load aligned and every lane busy.

    pixels of one row    a0 a1 | b0 b1 | c0 c1 | ...
    its sites            ghost (-- a1 b1 ..)   (a0 b0 c0 ..)   (a1 b1 c1 ..)   ghost (b0 c0 .. --)

A ghost column on each side repeats the edge of the next stripe, and a blank row lies above and
below, so that no kernel tests for a border.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.simd import LANES, Vectors, aligned_zeros, shift_down, shift_up
from gridcrf._engine.threads import parallel_map, row_bands


class Stripes:
    """Converts (H, W, ...) arrays to and from (rows + 2, columns + 2, ..., 16) arrays of sites."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        # A narrow lattice would leave most lanes empty, so it lies on its side.
        self.transposed = shape[1] < min(shape[0], 2 * LANES)
        self.rows, width = shape[::-1] if self.transposed else shape
        # An even width gives all the pixels of a site the same colour.
        self.columns = 2 * math.ceil(width / (2 * LANES))
        self.size = (self.rows + 2) * (self.columns + 2) * LANES

    def zeros(self, inner: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        return aligned_zeros((self.rows + 2, self.columns + 2, *inner, LANES), dtype)

    def pack(self, array: NDArray[Any], dtype: DTypeLike, scale: float = 1.0) -> NDArray[Any]:
        """`scale * array` as sites. Lanes that hold no pixel are 0."""
        sites = self.zeros(array.shape[2:], dtype)
        pixels, flat = self._pixels(array), self._flat(sites)
        parallel_map(lambda band: _pack(pixels, scale, flat, *band), self._bands(sites))
        return sites

    def pack_costs(self, costs: NDArray[Any], dtype: DTypeLike) -> tuple[NDArray[Any], float]:
        """(H, W, K) costs, less each pixel's least, and the sum of what was taken away.

        Subtracting comes before rounding, so a large common offset costs no precision. Lanes that
        hold no pixel allow label 0 only.
        """
        sites, removed = self.zeros(costs.shape[2:], dtype), np.empty(self.rows)
        pixels = self._pixels(costs)
        parallel_map(lambda band: _pack_costs(pixels, sites, removed, *band), self._bands(sites))
        with np.errstate(over="ignore"):
            return sites, float(removed.sum())

    def unpack(self, sites: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
        array = np.empty((*self.shape, *sites.shape[2:-1]), dtype)
        pixels, flat = self._pixels(array), self._flat(sites)
        parallel_map(lambda band: _unpack(flat, pixels, *band), self._bands(sites))
        return array

    def _pixels(self, array: NDArray[Any]) -> NDArray[Any]:
        pixels = array.reshape(*self.shape, -1)
        return pixels.swapaxes(0, 1) if self.transposed else pixels

    def _flat(self, sites: NDArray[Any]) -> NDArray[Any]:
        return sites.reshape(*sites.shape[:2], -1, LANES)

    def _bands(self, sites: NDArray[Any]) -> list[tuple[int, int]]:
        return row_bands(self.rows, sites[0].size)


@inline
def refresh_ghost(sites: Vectors, y: int, x: int) -> None:
    """Call after writing to (row, column, value) sites at (y, x), in case it has a ghost."""
    row = sites[y]
    last = len(row) - 2
    if x == 1:
        for k in range(len(row[x])):
            row[last + 1, k] = shift_down(row[x, k], row[last + 1, k])
    elif x == last:
        for k in range(len(row[x])):
            row[0, k] = shift_up(row[x, k], row[0, k])


@lean_kernel
def _pack(pixels: NDArray[Any], scale: float, sites: NDArray[Any], start: int, stop: int) -> None:
    columns = sites.shape[1] - 2
    for y in range(start, stop):
        for x in range(columns + 2):
            for lane in range(LANES):
                column = lane * columns + x - 1
                if 0 <= column < pixels.shape[1]:
                    for k in range(pixels.shape[2]):
                        sites[y + 1, x, k, lane] = scale * pixels[y, column, k]


@lean_kernel
def _pack_costs(
    pixels: NDArray[Any], sites: NDArray[Any], removed: NDArray[np.float64], start: int, stop: int
) -> None:
    columns = sites.shape[1] - 2
    for y in range(start, stop):
        total = 0.0
        for x in range(columns):
            site = sites[y + 1, x + 1]
            for lane in range(LANES):
                if lane * columns + x < pixels.shape[1]:
                    costs = pixels[y, lane * columns + x]
                    least = costs[0]
                    for k in range(len(costs)):
                        least = costs[k] if costs[k] < least else least
                    for k in range(len(costs)):
                        site[k, lane] = np.float64(costs[k]) - least
                    total += least
                else:
                    for k in range(1, len(site)):
                        site[k, lane] = np.inf
        removed[y] = total


@lean_kernel
def _unpack(sites: NDArray[Any], pixels: NDArray[Any], start: int, stop: int) -> None:
    columns = sites.shape[1] - 2
    for y in range(start, stop):
        for x in range(columns):
            for lane in range(LANES):
                if lane * columns + x < pixels.shape[1]:
                    site, pixel = sites[y + 1, x + 1], pixels[y, lane * columns + x]
                    for k in range(len(pixel)):
                        pixel[k] = site[k, lane]
