"""The memory layout of the lattice solvers.

The lattice is cut into 16 vertical stripes of equal width, and the stripes are stacked: one vector
holds the pixel at the same place in each. Such a stack of 16 pixels is a *site*. The sites form a
lattice of their own, on which the neighbour of a site is simply the next site. So a kernel is the
textbook loop over (row, column, label), with every load aligned and every lane busy.

    pixels of one row    a0 a1 | b0 b1 | c0 c1 | ...
    its sites            ghost (-- a1 b1 ..)   (a0 b0 c0 ..)   (a1 b1 c1 ..)   ghost (b0 c0 .. --)

Ghost columns on each side repeat the edge of the next stripe, and blank rows lie above and below,
as many of each as the stencil reaches, so that no kernel tests for a border. A volume's planes
follow one another down the rows, so to a kernel the next plane is only a longer step.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gridcrf._engine.colouring import periods
from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.simd import LANES, aligned_zeros
from gridcrf._engine.stencil import Stencil
from gridcrf._engine.threads import parallel_map, row_bands

# By the number of axes: below this width, lanes stand empty and ghosts take much of a row.
_NARROW = {2: 2 * LANES, 3: 8 * LANES}


class Stripes:
    """Converts (*shape, ...) arrays to and from (rows, columns, ..., 16) arrays of sites."""

    def __init__(self, stencil: Stencil) -> None:
        self.shape, self._axes = stencil.shape, _widest_last(stencil)
        self.stencil = stencil.transposed(self._axes)
        depth, height, width, moves, _ = self.stencil.numbering
        blank_planes, blank_rows, self.ghosts = np.maximum(abs(moves).max(0), (0, 1, 1)).tolist()
        # Whole periods give all the pixels of a site one colour. A ghost is in the next stripe.
        period = periods(self.stencil)[-1]
        self.columns = period * math.ceil(max(width / LANES, self.ghosts) / period)

        pitch = height + blank_rows
        self.plane = pitch if blank_planes else 0  # the rows to the next plane, if edges lead there
        tops = (blank_planes + np.arange(depth)) * pitch + blank_rows
        self.rows = (tops[:, None] + np.arange(height)).ravel()  # those that are not blank
        self.steps = np.stack([moves[:, 0] * pitch + moves[:, 1], moves[:, 2]], axis=1)
        self.grid = (depth + 2 * blank_planes) * pitch + blank_rows, self.columns + 2 * self.ghosts
        self.size = math.prod(self.grid) * LANES

    def zeros(self, inner: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        return aligned_zeros((*self.grid, *inner, LANES), dtype)

    def pack(self, array: NDArray[Any], dtype: DTypeLike, scale: float = 1.0) -> NDArray[Any]:
        """`scale * array` as sites. Lanes that hold no pixel are 0."""
        sites = self.zeros(array.shape[len(self.shape) :], dtype)
        self._convert(_pack, array, sites, scale)
        return sites

    def pack_costs(self, costs: NDArray[Any], dtype: DTypeLike) -> tuple[NDArray[Any], float]:
        """(*shape, K) costs, less each pixel's least, and the sum of what was taken away.

        Subtracting comes before rounding, so a large common offset costs no precision. Lanes that
        hold no pixel allow label 0 only.
        """
        sites, removed = self.zeros(costs.shape[-1:], dtype), np.empty(len(self.rows))
        self._convert(_pack_costs, costs, sites, removed)
        with np.errstate(over="ignore", invalid="ignore"):
            return sites, float(removed.sum())

    def unpack(self, sites: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
        array = np.empty((*self.shape, *sites.shape[2:-1]), dtype)
        self._convert(_unpack, array, sites)
        return array

    def fill_ghosts(self, sites: NDArray[Any]) -> None:
        """Copy the edges of each stripe into the ghosts of the stripes beside it."""
        ghosts, columns = self.ghosts, self.columns
        sites[:, :ghosts, ..., 1:] = sites[:, columns : columns + ghosts, ..., :-1]
        sites[:, ghosts + columns :, ..., :-1] = sites[:, ghosts : 2 * ghosts, ..., 1:]

    def _convert(self, kernel: Any, array: NDArray[Any], sites: NDArray[Any], *more: Any) -> None:
        turned = array.reshape(*self.shape, -1).transpose(*self._axes, -1)
        pixels = turned if len(self.shape) == 3 else turned[None]
        flat = sites.reshape(*self.grid, -1, LANES)
        parallel_map(
            lambda band: kernel(pixels, flat, self.rows, self.ghosts, band, *more),
            row_bands(len(self.rows), sites[0].size),
        )


def _widest_last(stencil: Stencil) -> list[int]:
    """The order of the axes. A narrow lattice lies on its side."""
    room = np.divide(stencil.shape, np.maximum(stencil.reach, 1))
    axes = list(range(len(room)))
    if room[-1] < min(room.max(), _NARROW[len(room)]):
        axes.append(axes.pop(room.argmax()))
    return axes


@inline
def _lanes(width: int, columns: int, x: int) -> int:
    """How many stripes reach as far as their column `x`."""
    return (width - x + columns - 1) // columns


@lean_kernel
def _pack(
    pixels: NDArray[Any],
    sites: NDArray[Any],
    rows: NDArray[np.intp],
    ghosts: int,
    band: tuple[int, int],
    scale: float,
) -> None:
    columns = sites.shape[1] - 2 * ghosts
    for y in range(*band):
        source, target = pixels[divmod(y, pixels.shape[1])], sites[rows[y]]
        for x in range(len(target)):
            first = int(x < ghosts)  # The first stripe has nothing on its left.
            for lane in range(first, min(_lanes(len(source), columns, x - ghosts), LANES)):
                for k in range(source.shape[1]):
                    target[x, k, lane] = scale * source[lane * columns + x - ghosts, k]


@lean_kernel
def _pack_costs(
    pixels: NDArray[Any],
    sites: NDArray[Any],
    rows: NDArray[np.intp],
    ghosts: int,
    band: tuple[int, int],
    removed: NDArray[np.float64],
) -> None:
    columns = sites.shape[1] - 2 * ghosts
    for y in range(*band):
        source, total = pixels[divmod(y, pixels.shape[1])], 0.0
        for x in range(columns):
            site, lanes = sites[rows[y], x + ghosts], _lanes(len(source), columns, x)
            for lane in range(lanes):
                costs = source[lane * columns + x]
                least = costs[0]
                for k in range(len(costs)):
                    least = costs[k] if costs[k] < least else least
                for k in range(len(costs)):
                    site[k, lane] = np.float64(costs[k]) - least
                total += least
            for k in range(1, len(site)):
                for lane in range(lanes, site.shape[1]):
                    site[k, lane] = np.inf
        removed[y] = total


@lean_kernel
def _unpack(
    pixels: NDArray[Any],
    sites: NDArray[Any],
    rows: NDArray[np.intp],
    ghosts: int,
    band: tuple[int, int],
) -> None:
    columns = sites.shape[1] - 2 * ghosts
    for y in range(*band):
        target = pixels[divmod(y, pixels.shape[1])]
        for x in range(columns):
            site = sites[rows[y], x + ghosts]
            for lane in range(_lanes(len(target), columns, x)):
                pixel = target[lane * columns + x]
                for k in range(len(pixel)):
                    pixel[k] = site[k, lane]
