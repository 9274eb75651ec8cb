"""Rectangles of an image: tiles, their surroundings, and the cells of a coarser lattice."""

from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Region = tuple[slice, ...]
Shape = tuple[int, ...]

CELL = 8  # The side of a cell, in pixels.


def whole(shape: Shape, origin: Shape = (0, 0)) -> Region:
    return tuple(slice(start, start + length) for start, length in zip(origin, shape, strict=True))


def shape_of(region: Region) -> Shape:
    return tuple(span.stop - span.start for span in region)


def tiles(region: Region, longest: int) -> list[Region]:
    """Cut `region` into the fewest equal tiles that have no side over `longest`."""

    def cuts(start: int, length: int) -> list[slice]:
        count = -(-length // longest)
        return [
            slice(*ends) for ends in pairwise(start + length * i // count for i in range(count + 1))
        ]

    return list(product(*(cuts(span.start, span.stop - span.start) for span in region)))


def squares(region: Region, side: int) -> list[Region]:
    """Cut `region` at the multiples of `side`."""

    def cuts(span: slice) -> list[slice]:
        inside = range(span.start - span.start % side + side, span.stop, side)
        return [slice(*ends) for ends in pairwise([span.start, *inside, span.stop])]

    return list(product(*map(cuts, region)))


def grown(region: Region, margin: int, limits: Region) -> Region:
    """`region` and as much of a margin as lies within `limits`."""
    return tuple(
        slice(max(span.start - margin, limit.start), min(span.stop + margin, limit.stop))
        for span, limit in zip(region, limits, strict=True)
    )


def within(outer: Region, region: Region) -> Region:
    """Where `region` lies in an array that holds `outer`."""
    return tuple(
        slice(span.start - around.start, span.stop - around.start)
        for span, around in zip(region, outer, strict=True)
    )


def pooled(planes: NDArray[Any], place: Region) -> NDArray[np.float32]:
    """The mean over each cell of (N, h, w) planes that lie at `place` in their image.

    Cells are aligned to the image, so overlapping tiles agree on them.
    """
    margins = [(span.start % CELL, -span.stop % CELL) for span in place]
    padded = np.pad(planes, [(0, 0), *margins], "edge")
    rows = padded.reshape(len(planes), -1, CELL, padded.shape[2]).sum(axis=2, dtype=np.float32)
    shares = np.full(CELL, CELL**-2, np.float32)
    means: NDArray[np.float32] = rows.reshape(*rows.shape[:2], -1, CELL) @ shares
    return means


def enlarged(cells: NDArray[np.float32], place: Region, part: Region) -> NDArray[np.float32]:
    """Interpolate what was pooled at `place` back to the pixels of a `part` of that place."""
    for axis in (2, 1):
        span, first_cell = part[axis - 1], place[axis - 1].start // CELL
        position = (np.arange(span.start, span.stop) + 0.5) / CELL - 0.5 - first_cell
        before, share = np.divmod(np.maximum(position, 0), 1)
        near, far = (cells.take(before.astype(int) + step, axis, mode="clip") for step in (0, 1))
        far -= near
        far *= share.astype(np.float32).reshape((-1, 1) if axis == 1 else -1)
        cells = np.add(near, far, out=near)
    return cells
