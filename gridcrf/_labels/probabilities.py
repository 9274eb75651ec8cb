"""Conversions between labels, costs and probabilities. Classes come first: (K, ...)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._image.planes import Planes

Labels = NDArray[np.integer[Any]]

_LARGEST_COST = 50  # exp(-50) is negligible, and still a normal float32.
_LARGEST_LOGIT = 1e30


def one_hot(labels: Labels, count: int) -> Planes:
    return np.equal.outer(np.arange(count), labels).astype(np.float32)


def cheapest_labels(costs: Planes) -> Labels:
    """`costs.argmin(axis=0)`, which NumPy does pixel by pixel, ten times as slowly."""
    rows = np.ascontiguousarray(costs, np.float32).reshape(len(costs), -1)
    labels = np.zeros(rows.shape[1], np.int32)
    _find_least(rows, rows[0].copy(), labels)
    return labels.reshape(costs.shape[1:])


@lean_kernel
def _find_least(rows: Planes, least: Planes, labels: Labels) -> None:
    for k in range(1, len(rows)):
        row, label = rows[k], np.int32(k)
        for i in range(len(row)):
            labels[i] = max(labels[i], label * np.int32(row[i] < least[i]))
            least[i] = min(least[i], row[i])


def labels_in_use(labels: Labels) -> tuple[Labels, Labels]:
    """The labels that occur, in order, and each pixel's index among them."""
    is_present = np.bincount(labels.ravel()) > 0
    indices = np.cumsum(is_present, dtype=np.int32) - 1
    return np.flatnonzero(is_present).astype(np.int32), indices.take(labels)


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
