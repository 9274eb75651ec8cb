"""Where the regions are, roughly, and what a source of such labels must offer."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np
from scipy import ndimage

from gridcrf._image.planes import Mask, Planes
from gridcrf._labels.potts import SolverSettings
from gridcrf._labels.probabilities import Labels, one_hot
from gridcrf._segment.islands import joined_to
from gridcrf._segment.scribbles import Scribbles


class CoarseLabels(NamedTuple):
    """The answer on the coarse grid."""

    scores: Planes  # (K, ...): the log odds of each label against its best rival.
    background: int  # Its label.
    logits: Planes | None = None  # Of a pretrained network, which takes them as its next prompt.

    @property
    def labels(self) -> Labels:
        return np.asarray(self.scores.argmax(axis=0))

    def swapped(self) -> "CoarseLabels":
        """With two labels exchanged."""
        logits = None if self.logits is None else self.logits[::-1].copy()
        return CoarseLabels(self.scores[::-1].copy(), 1 - self.background, logits)

    def near(self, added: Mask, earlier: "CoarseLabels", nudge: int) -> "CoarseLabels":
        """These labels where a class grew from its `added` cells, and elsewhere the `earlier` ones.

        Any outline may also move by `nudge` cells.
        """
        after, before = self.labels, earlier.labels
        reach = (1, *[2 * nudge + 1] * after.ndim)
        was_near = ndimage.maximum_filter(one_hot(before, len(added)), reach)
        is_taken = np.take_along_axis(was_near, after[None], axis=0)[0] > 0
        for label, cells in enumerate(added):
            if cells.any():
                is_taken |= joined_to((after == label) & (before != label) | cells, cells)
        return self._replace(scores=np.where(is_taken, self.scores, earlier.scores))


def against_rivals(scores: Planes) -> Planes:
    """Each of (K, ...) scores, less the best of the others."""
    second, best = np.partition(scores, -2, axis=0)[-2:]
    return np.asarray(scores - np.where(scores == best, second, best))


class PixelWeights(NamedTuple):
    """How far the pixels follow a labeller's answer, in the energy of `pixel_field.py`."""

    scores: float
    colours: float
    local_colours: float
    smoothness: float


class Labeller(Protocol):
    """The stroke model, or Segment Anything."""

    pixel_weights: PixelWeights
    least_island: float  # A part with no stroke stays if it passes this share of the largest.
    nudge: int  # By how many cells a correction may move outlines that it does not touch.

    def label(self, scribbles: Scribbles, settings: SolverSettings) -> CoarseLabels:
        """All classes, from all the strokes at once."""

    def relabel(
        self,
        scribbles: Scribbles,
        earlier: CoarseLabels,
        labels: Iterable[int],
        settings: SolverSettings,
    ) -> CoarseLabels:
        """Only those `labels` anew, after the last stroke."""
