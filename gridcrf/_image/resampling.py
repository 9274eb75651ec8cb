"""Resampling between an image's pixels and the cells of a coarser grid, in 2-D and 3-D.

`Resampler` goes from cells to pixels. `pooled`, `block_sums` and `block_means` go the other way.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._image.planes import Planes
from gridcrf._regions import Region, Shape, Spacing, length_for


class Grid(NamedTuple):
    """The pixels of an image, or coarser cells that cover it."""

    shape: Shape
    spacing: Spacing

    def coarsened(self, cells: float) -> "Grid":
        """A grid of at most about so many cells. Thick slices are the last to be merged."""
        side = max(1.0, length_for(math.prod(self.shape) / cells, self.spacing))
        shape = (n * min(1, step / side) for n, step in zip(self.shape, self.spacing, strict=True))
        return Grid(
            tuple(max(1, round(length)) for length in shape),
            tuple(max(1.0, step / side) for step in self.spacing),
        )


def cell_of(position: Any, length: int, cells: int) -> Any:
    """The cell that holds a pixel, when an axis of `length` pixels is cut into `cells`."""
    return (2 * position + 1) * cells // (2 * length)


def pooled(planes: Planes, shape: Shape) -> Planes:
    """The mean of (N, ...) planes over each cell of a grid of `shape` that covers them."""
    for axis, cells in enumerate(shape, start=1):
        length = planes.shape[axis]
        if cells == length:
            continue
        sizes = np.bincount(cell_of(np.arange(length), length, cells))
        planes = np.add.reduceat(planes, np.cumsum(sizes) - sizes, axis)
        planes /= sizes.reshape(-1, *[1] * (len(shape) - axis))
    return planes


def block_sums(array: NDArray[Any], block: Shape) -> Planes:
    """The sum over each block of the last axes. The last block of an axis may be shorter."""
    for axis, side in enumerate(block, start=-len(block)):
        array = np.add.reduceat(array, np.arange(0, array.shape[axis], side), axis, np.float32)
    return array


def block_means(planes: NDArray[Any], region: Region, block: Shape) -> Planes:
    """The mean over each block of (N, ...) planes that lie at `region` in their image.

    Blocks are aligned to the image, so overlapping tiles agree on them. Edge pixels are repeated
    to fill a partial block. Saved models depend on these numbers.
    """
    margins = [(span.start % n, -span.stop % n) for span, n in zip(region, block, strict=True)]
    sums = np.pad(planes, [(0, 0), *margins], "edge")
    for axis, side in enumerate(block[:-1], start=1):
        split = (*sums.shape[:axis], -1, side, *sums.shape[axis + 1 :])
        sums = sums.reshape(split).sum(axis=axis + 1, dtype=np.float32)
    # A product, because NumPy is slow to sum along a short last axis.
    weights = np.full(block[-1], 1 / math.prod(block), np.float32)
    means: Planes = sums.reshape(*sums.shape[:-1], -1, block[-1]) @ weights
    return means


def from_blocks(means: Planes, region: Region, part: Region, block: Shape) -> Planes:
    """Interpolate the `block_means` of a region back to the pixels of a `part` of it."""
    origin = [span.start - span.start % side for span, side in zip(region, block, strict=True)]
    return Resampler.of_blocks(part, block, origin).linear(means)


class Resampler(tuple[NDArray[np.float64], ...]):
    """Reads a grid's values at some pixels.

    For each axis it holds the positions of the pixels' centres, where cell i spans i to i + 1.
    """

    @classmethod
    def spanning(cls, shape: Shape, cells: Shape) -> "Resampler":
        """For pixels of `shape` and a grid of `cells` that cover the same image."""
        return cls((np.arange(n) + 0.5) * m / n for n, m in zip(shape, cells, strict=True))

    @classmethod
    def of_blocks(
        cls, pixels: Region, block: Shape, origin: Sequence[int] | None = None
    ) -> "Resampler":
        """For a region of pixels, and a grid of equal blocks whose first starts at `origin`."""
        starts = (0,) * len(block) if origin is None else origin
        return cls(
            (np.arange(span.start, span.stop) - start + 0.5) / side
            for span, side, start in zip(pixels, block, starts, strict=True)
        )

    def within(self, window: Region) -> "Resampler":
        """For a window of the pixels."""
        return Resampler(side[span] for side, span in zip(self, window, strict=True))

    def cropped(self) -> tuple["Resampler", Region]:
        """The window of cells that interpolation reads, after a resampler for that window."""
        window = tuple(slice(max(int(side[0]) - 1, 0), max(int(side[-1]), 0) + 2) for side in self)
        return Resampler(side - span.start for side, span in zip(self, window, strict=True)), window

    def cells(self) -> list[NDArray[np.intp]]:
        """For each axis, the cell that holds each pixel."""
        return [side.astype(np.intp) for side in self]

    def nearest(self, plane: NDArray[Any]) -> NDArray[Any]:
        """Give each pixel the value of its cell."""
        resampler, window = self.cropped()
        plane = plane[window]
        for axis, cells in enumerate(resampler.cells()):
            plane = plane.take(cells, axis)
        return plane

    def linear(self, planes: Planes) -> Planes:
        """Interpolate (N, ...) planes linearly between the centres of their cells."""
        one_entry = np.zeros([len(side) for side in self], np.uint8)
        return self.look_up(planes[..., None], one_entry)

    def look_up(self, tables: Planes, index: NDArray[np.uint8]) -> Planes:
        """`linear`, where each cell has a table and a pixel reads the entry that `index` names.

        This is the slicing step of a bilateral grid.
        """
        resampler, window = self.cropped()
        tables = np.ascontiguousarray(tables[:, *window], np.float32)
        if len(self) == 2:  # A picture is a volume of one slice.
            return Resampler([np.zeros(1), *resampler]).look_up(tables[:, None], index[None])[:, 0]
        result = np.empty((len(tables), *index.shape), np.float32)
        slices, rows, columns = map(_taps, resampler, tables.shape[1:])
        parallel_map(
            lambda band: _interpolate(tables, index, slices, rows, columns, band, result),
            row_bands(len(index) * index.shape[1], len(tables) * index.shape[2]),
        )
        return result


class _Taps(NamedTuple):
    """Along one axis: the two cells that each pixel lies between, and the second one's weight."""

    before: NDArray[np.uint32]
    after: NDArray[np.uint32]
    weight: Planes


def _taps(positions: NDArray[np.float64], cells: int) -> _Taps:
    position = np.clip(positions - 0.5, 0, cells - 1)
    before = position.astype(np.uint32)
    return _Taps(before, np.minimum(before + 1, cells - 1), (position - before).astype("f4"))


@lean_kernel
def _interpolate(
    tables: Planes,
    index: NDArray[np.uint8],
    slices: _Taps,
    rows: _Taps,
    columns: _Taps,
    band: tuple[int, int],
    result: Planes,
) -> None:
    for k in range(len(tables)):
        for line in range(*band):
            z, y = divmod(line, index.shape[1])
            row, deep = result[k, z, y], slices.weight[z]
            row[:] = 0
            _add_bilinear(tables[k, slices.before[z]], 1 - deep, index[z, y], rows, y, columns, row)
            if deep > 0:
                _add_bilinear(tables[k, slices.after[z]], deep, index[z, y], rows, y, columns, row)


@inline
def _add_bilinear(
    tables: Planes,
    weight: float,
    entries: NDArray[np.uint8],
    rows: _Taps,
    y: int,
    columns: _Taps,
    row: Planes,
) -> None:
    upper, lower, down = tables[rows.before[y]], tables[rows.after[y]], rows.weight[y]
    for x in range(len(row)):
        entry, left, right = entries[x], columns.before[x], columns.after[x]
        a = upper[left, entry] + down * (lower[left, entry] - upper[left, entry])
        b = upper[right, entry] + down * (lower[right, entry] - upper[right, entry])
        row[x] += np.float32(weight) * (a + columns.weight[x] * (b - a))
