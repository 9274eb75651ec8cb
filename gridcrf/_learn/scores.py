"""How well predicted labels agree with true ones."""

from collections import Counter

import numpy as np

from gridcrf._learn.inputs import Array


class Tally:
    """Counts pixels class by class, over any number of images."""

    def __init__(self) -> None:
        self._true, self._predicted, self._both = (Counter[float]() for _ in range(3))

    def add(self, truth: Array, predicted: Array) -> None:
        for counter, labels in (
            (self._true, truth),
            (self._predicted, predicted),
            (self._both, truth[truth == predicted]),
        ):
            values, counts = np.unique(labels, return_counts=True)
            counter.update(dict(zip(values.tolist(), counts.tolist(), strict=True)))

    def ious(self) -> dict[float, float]:
        """Intersection over union, for each class that is present or predicted."""
        either = self._true + self._predicted - self._both
        return {label: self._both[label] / either[label] for label in sorted(either)}

    def mean_iou(self) -> float:
        if not self._true:
            raise ValueError("masks must have a pixel that is not ignored, got none")
        return float(np.mean(list(self.ious().values())))

    def accuracy(self) -> float:
        return self._both.total() / self._true.total()
