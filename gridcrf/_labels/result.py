"""What `segment` and `refine` return."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gridcrf._display import labels_png
from gridcrf._labels.palette import class_colours
from gridcrf._labels.probabilities import Labels


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A class for each pixel, and how sure it is.

    For a volume, (H, W) stands for (Z, H, W).

    Attributes
    ----------
    labels : (H, W) integers
        Values from `classes`.
    classes : (K,) integers, ascending
    probabilities : (H, W, K) float32
        In the order of `classes`. They sum to 1 at each pixel, where the label has the largest.
    """

    labels: Labels = field(repr=False)
    classes: Labels
    probabilities: NDArray[np.float32] = field(repr=False)

    @property
    def uncertainty(self) -> NDArray[np.float32]:
        """(H, W): 0 where the class is certain, up to 1 where it has no more than even odds."""
        best = np.zeros(self.labels.shape, np.float32)
        for plane in np.moveaxis(self.probabilities, -1, 0):
            np.maximum(best, plane, out=best)
        return np.minimum(2 * (1 - best), 1)

    def _repr_png_(self) -> bytes:
        return labels_png(self.labels, self.uncertainty, class_colours)


@dataclass(frozen=True, eq=False)
class Preview(Segmentation):
    """A segmentation at the size of a screen, with the solver's energy and time."""

    energy: float
    seconds: float
