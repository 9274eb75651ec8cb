"""Intersection over union (IoU) and accuracy of labels against the truth."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def class_overlaps(
    labels: NDArray[Any], truth: NDArray[Any], n_classes: int, weights: NDArray[Any] | None = None
) -> NDArray[Any]:
    """(3, K): each class's intersection, union and true area, for flat labels from 0 to K - 1."""
    agree = labels == truth
    both = np.bincount(truth[agree], None if weights is None else weights[agree], n_classes)
    true, found = (np.bincount(each, weights, n_classes) for each in (truth, labels))
    return np.stack([both, true + found - both, true])


class Overlaps:
    """Scores labels against the truth, with the pixels of any number of images pooled.

    Attributes
    ----------
    intersection, union : Counter
        The number of pixels of each class.
    """

    def __init__(self) -> None:
        self.intersection: Counter[Any] = Counter()
        self.union: Counter[Any] = Counter()

    def add(self, labels: ArrayLike, truth: ArrayLike) -> None:
        """Count one image. Pixels that `truth` hides, as a masked array, are not scored."""
        truth = np.ma.asarray(truth)
        found, right = np.asarray(labels)[~np.ma.getmaskarray(truth)], truth.compressed()
        classes = np.union1d(np.unique(found), np.unique(right))
        found, right = classes.searchsorted(found), classes.searchsorted(right)
        both, either, _ = class_overlaps(found, right, len(classes))
        self.intersection.update(dict(zip(classes.tolist(), both.tolist(), strict=True)))
        self.union.update(dict(zip(classes.tolist(), either.tolist(), strict=True)))

    def iou(self, label: float) -> float:
        """NaN for a class that is neither present nor predicted."""
        return self.intersection[label] / self.union[label] if self.union[label] else math.nan

    def mean_iou(self) -> float:
        """The mean over the classes that are present or predicted. NaN if nothing was scored."""
        return float(np.mean(list(map(self.iou, sorted(self.union))))) if self.union else math.nan

    def accuracy(self) -> float:
        """The share of the pixels that are right."""
        right = self.intersection.total()  # A wrong pixel is in the unions of two classes.
        return 2 * right / (right + self.union.total()) if self.union else math.nan
