"""Local colour models: which classes do the pixels of this colour have around here?

The counts live in a bilateral grid (Paris and Durand 2006) whose colour axis is the palette: each
node of a coarse lattice holds a histogram for each class.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gridcrf._image.blur import blur
from gridcrf._regions import Spacing, steps_for
from gridcrf._segment.places import Places
from gridcrf._segment.planes import Planes

VOTERS_ACROSS = 6  # A node needs no more than this many along each axis.
_UNSEEN = 3e-5  # A colour that no voter has votes for all classes alike.
_SMALLEST_CLASS = 0.05


def count_votes(
    beliefs: Planes,
    index: NDArray[np.uint8],
    places: Places,
    spacing: Spacing,
    likeness: Planes,
    balance: float,
) -> Planes:
    """(K, *nodes, M): each class's share of the vote, by node and palette entry.

    `spacing` is that of the nodes. With a `balance` of 0 the larger class has more votes. With 1,
    all classes that are present near a node have about as many, which protects thin ones.
    """
    nodes = places.cells()
    shape = (*(int(side[-1]) + 1 for side in nodes), len(likeness))
    bins = np.ravel_multi_index((*np.ix_(*nodes), index), shape).ravel()
    counts = np.array([np.bincount(bins, b.ravel(), math.prod(shape)) for b in beliefs], np.float32)
    counts = blur(counts.reshape(-1, *shape), (*steps_for(1, spacing, least=0), 0), "edge")
    sizes = counts.sum(axis=-1, keepdims=True)
    voters = sizes.sum(axis=0)
    votes: Planes = counts @ likeness + _UNSEEN * voters
    votes *= (sizes / voters + _SMALLEST_CLASS) ** -balance
    votes /= votes.sum(axis=0)
    return votes
