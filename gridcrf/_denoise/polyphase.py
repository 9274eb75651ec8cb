"""An image cut into square blocks, and stored with a plane for each place in a block.

The same pixel of consecutive blocks then lies side by side, so a kernel that is written for one
block runs on a vector of blocks. Any neighbour of a block is a fixed number of entries away.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane
from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.simd import LANES, aligned_empty, aligned_zeros
from gridcrf._image.blur import inside
from gridcrf._regions import Shape


class Polyphase:
    """The layout for blocks of `side` pixels, around which `margin` more blocks mirror the image.

    Blocks are numbered row by row, margins included. So a step off one side of the margin lands on
    the other side, a row away: a kernel's results there are finite, and of no use.
    """

    def __init__(self, shape: Shape, side: int, margin: int) -> None:
        self.shape, self.side, self.margin = shape, side, margin
        self.rows, self.columns = (-(-length // side) + 2 * margin for length in shape)
        self.blocks = self.rows * self.columns
        # There is room to step on from the last block. An odd pitch spreads planes over the cache.
        self.pitch = LANES * ((self.blocks + self.columns) // LANES + 2 | 1)

    def zeros(self) -> Plane:
        return aligned_zeros((self.side**2 * self.pitch,), np.float32)

    def steps(self, down: Any, right: Any) -> NDArray[np.intp]:
        """From a block's number to the entry of the pixel that far from the block's corner."""
        (rows, y), (columns, x) = np.divmod(down, self.side), np.divmod(right, self.side)
        return np.asarray((y * self.side + x) * self.pitch + rows * self.columns + columns, np.intp)

    def split(self, image: Plane) -> Plane:
        planes = aligned_empty((self.side**2, self.pitch), np.float32)
        planes[:, self.blocks :] = 0
        row, image = (
            np.empty(self.side * self.columns, np.float32),
            np.ascontiguousarray(image, "f4"),
        )
        _split(image, self.side, self.margin, self.rows, row, planes)
        return planes.ravel()

    def joined(self, flat: Plane) -> Plane:
        """The inverse of `split`."""
        image = np.empty(self.shape, np.float32)
        _join(flat.reshape(-1, self.pitch), self.side, self.margin, self.columns, image)
        return image

    def sampled(self, cells: Plane, places: NDArray[np.intp]) -> Plane:
        """(S, pitch): what a plane of 2x2 cells holds at (S, 2) pixels of each block."""
        values, cells = np.ones((len(places), self.pitch), "f4"), np.ascontiguousarray(cells, "f4")
        _sample(cells, places - self.side * self.margin, self.side, self.rows, self.columns, values)
        return values


@lean_kernel
def _sample(
    cells: Plane, starts: NDArray[np.intp], side: int, rows: int, columns: int, values: Plane
) -> None:
    height, width = cells.shape
    for s in range(len(starts)):
        for row in range(rows):
            given = cells[inside((starts[s, 0] + side * row) >> 1, height, False)]
            out = values[s, row * columns :]
            for column in range(columns):
                out[column] = given[inside((starts[s, 1] + side * column) >> 1, width, False)]


@lean_kernel
def _split(image: Plane, side: int, margin: int, rows: int, row: Plane, planes: Plane) -> None:
    (height, width), left, columns = image.shape, side * margin, len(row) // side
    for y in range(side * rows):
        given, middle = image[inside(y - left, height, True)], row[left:]
        for x in range(width):
            middle[x] = given[x]
        for at in range(len(row) - width):
            x = at if at < left else at + width
            row[x] = given[inside(x - left, width, True)]
        for phase in range(side):
            out = planes[y % side * side + phase, y // side * columns :]
            for block in range(columns):
                out[block] = row[np.uintp(side * block + phase)]


@lean_kernel
def _join(planes: Plane, side: int, margin: int, columns: int, image: Plane) -> None:
    height, width = image.shape
    for y in range(height):
        row = image[y]
        for phase in range(side):
            given = planes[y % side * side + phase, (y // side + margin) * columns + margin :]
            for block in range((width - phase + side - 1) // side):
                row[np.uintp(side * block + phase)] = given[block]
