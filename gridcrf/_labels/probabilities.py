"""Conversions between labels, costs and probabilities. Classes come first: (K, ...)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._image.planes import Planes

Labels = NDArray[np.integer[Any]]

_LARGEST_COST = 50  # exp(-50) is negligible, and still a normal float32.
_LARGEST_LOGIT = 1e30


def one_hot(labels: Labels, count: int) -> Planes:
    return np.equal.outer(np.arange(count), labels).astype(np.float32)


def softmin(costs: Planes) -> Planes:
    """Probabilities in proportion to exp(-cost)."""
    odds: Planes = costs.min(axis=0) - costs
    possible = odds > -_LARGEST_COST
    np.exp(np.maximum(odds, -_LARGEST_COST, out=odds), out=odds)
    odds *= possible
    odds /= odds.sum(axis=0)
    return odds


def from_logits(logits: NDArray[Any]) -> Planes:
    """The softmax of (K, ...) scores. One plane is a sigmoid's, and gives two."""
    scores = logits.astype(np.result_type(logits.dtype, np.float32), order="C")
    scores.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT, out=scores)
    if len(scores) == 1:
        scores = np.concatenate([0 * scores, scores])
    # The offset is removed before the cast, while the scores have all their digits.
    return softmin(np.asarray(scores.max(axis=0) - scores, np.float32))


def with_background(planes: Planes) -> Planes:
    """Put class 0 before planes of sigmoids: the chance that none of their classes is present."""
    return np.concatenate([np.maximum(1 - planes.max(axis=0, keepdims=True), 0), planes])
