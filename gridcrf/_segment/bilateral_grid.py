"""Local colour models: which classes do the pixels of this colour have around here?

The counts live in a bilateral grid (Paris and Durand 2006) whose colour axis is the codebook: each
node of a coarse grid holds a histogram for each class.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gridcrf._image.blur import blur
from gridcrf._image.planes import Planes
from gridcrf._image.resampling import Resampler
from gridcrf._labels.probabilities import Labels
from gridcrf._regions import Spacing, steps_for

SAMPLES_PER_NODE = 6  # Along each axis. More pixels would hardly change the histograms.
_UNSEEN = 3e-5  # A colour that no pixel nearby has favours no class.
_SMALLEST_CLASS = 0.05


def local_class_shares(
    labels: Labels,
    n_labels: int,
    index: NDArray[np.uint8],
    nodes: Resampler,
    spacing: Spacing,
    similarity: Planes,
    balance: float,
) -> Planes:
    """(K, *nodes, M): each class's share of the pixels near a node that resemble a codebook entry.

    `labels` and `index` are those of some pixels, and `spacing` is that of the nodes. With a
    `balance` of 0 a larger class has a larger share. With 1, all classes near a node count about
    equally, which protects thin ones.
    """
    cells = nodes.cells()
    shape = (n_labels, *(int(side[-1]) + 1 for side in cells), len(similarity))
    bins = np.ravel_multi_index((labels, *np.ix_(*cells), index), shape).ravel()
    counts = np.bincount(bins, minlength=math.prod(shape)).astype(np.float32).reshape(shape)
    counts = blur(counts, (*steps_for(1, spacing, least=0), 0), "edge")
    sizes = counts.sum(axis=-1, keepdims=True)
    total = sizes.sum(axis=0)
    shares: Planes = counts @ similarity + _UNSEEN * total
    shares *= (sizes / total + _SMALLEST_CLASS) ** -balance
    shares /= shares.sum(axis=0)
    return shares
