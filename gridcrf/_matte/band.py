"""Where the work is: the tiles that an outline crosses, and how far their pixels are from it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._image.planes import Mask, Planes
from gridcrf._image.tiling import Tile, process_tiles, tiles_with_halo
from gridcrf._regions import Region, grown, whole

_SIDE = 512
_DIAGONAL = np.float32(2**0.5)


def fill_by_tiles(out: NDArray[Any], halo: int, work: Callable[[Region], Any]) -> None:
    """`work` gets each tile with its halo, and returns its values, or None to leave it alone."""

    def fill(tile: Tile) -> None:
        values = work(tile.window)
        if values is not None:
            out[tile.core] = values[tile.kept]

    process_tiles(fill, tiles_with_halo(whole(out.shape[:2]), max(_SIDE, 8 * halo), halo))


def around_outline(mask: Mask, margin: int) -> Region:
    """The least box that holds the outline of a mask, and a margin."""
    rows, columns = np.nonzero(dilated(~mask) & mask)
    box = tuple(slice(int(along.min()), int(along.max()) + 1) for along in (rows, columns))
    return grown(box, margin, whole(mask.shape))


def thin_parts(mask: Mask) -> Mask:
    """The pixels that lie in no 3x3 square of their own value."""
    is_flat = dilated(mask) != dilated(~mask)
    return ~dilated(is_flat)


def dilated(mask: Mask) -> Mask:
    padded = np.pad(mask, 1)
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return np.asarray(rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:])


def depth_in(mask: Mask) -> Planes:
    """About how far each pixel is from the nearest one on the other side of the outline."""
    depth = np.full(np.add(mask.shape, 2), 1e6, np.float32)
    inner, down, across = depth[1:-1, 1:-1], mask[1:] != mask[:-1], mask[:, 1:] != mask[:, :-1]
    inner[1:][down] = inner[:-1][down] = inner[:, 1:][across] = inner[:, :-1][across] = 1
    _chamfer(depth)
    return inner


@lean_kernel
def _chamfer(depth: Planes) -> None:
    height, width = depth.shape
    one = np.float32(1)
    for way in (1, -1):
        for y in range(1, height - 1):
            at = y if way > 0 else height - 1 - y
            row, before = depth[at], depth[at - way]
            for x in range(width - 2):
                slanted = min(before[x], before[x + 2]) + _DIAGONAL
                row[x + 1] = min(row[x + 1], before[x + 1] + one, slanted)
            reached = row[0]
            for step in range(1, width - 1):
                x = step if way > 0 else width - 1 - step
                row[x] = reached = min(row[x], reached + one)
