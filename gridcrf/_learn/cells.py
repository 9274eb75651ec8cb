"""From pixels to the cells of the coarse lattice, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._regions import Region

CELL = 8  # The side of a cell, in pixels.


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
