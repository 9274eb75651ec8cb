"""Local colour models: which classes do the pixels of this colour have around here?

The counts live in a bilateral grid (Paris and Durand 2006) whose colour axis is the palette: each
node of a coarse lattice holds a histogram for each class.
"""

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._segment.places import Places
from gridcrf._segment.planes import Planes, blurred

VOTERS_ACROSS = 6  # A node needs no more than this many, squared.
_UNSEEN = 3e-5  # A colour that no voter has votes for all classes alike.
_SMALLEST_CLASS = 0.05


def count_votes(
    beliefs: Planes, index: NDArray[np.uint8], places: Places, likeness: Planes, balance: float
) -> Planes:
    """(K, rows, columns, M): each class's share of the vote, by node and palette entry.

    With a `balance` of 0 the larger class has more votes. With 1, all classes that are present
    near a node have about as many, which protects thin ones.
    """
    rows, columns = (side.astype(np.uint32) for side in places)
    counts = np.zeros((len(beliefs), rows[-1] + 1, columns[-1] + 1, len(likeness)), np.float32)
    _gather(np.ascontiguousarray(beliefs), np.ascontiguousarray(index), rows, columns, counts)
    counts = blurred(counts)
    sizes = counts.sum(axis=3, keepdims=True)
    voters = sizes.sum(axis=0)
    votes: Planes = counts @ likeness + _UNSEEN * voters
    votes *= (sizes / voters + _SMALLEST_CLASS) ** -balance
    votes /= votes.sum(axis=0)
    return votes


@lean_kernel
def _gather(
    beliefs: Planes,
    index: NDArray[np.uint8],
    rows: NDArray[np.uint32],
    columns: NDArray[np.uint32],
    counts: Planes,
) -> None:
    for k in range(len(beliefs)):
        for y in range(len(rows)):
            for x in range(len(columns)):
                counts[k, rows[y], columns[x], index[y, x]] += beliefs[k, y, x]
