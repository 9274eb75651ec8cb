"""Coarse labels from Segment Anything: strokes become its prompts, and its masks the costs."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import ArgumentError
from gridcrf._image.planes import Planes
from gridcrf._image.resampling import Resampler
from gridcrf._labels.potts import SolverSettings
from gridcrf._pretrained.sam import Prompt, Sam
from gridcrf._segment.coarse_labels import CoarseLabels, PixelWeights, against_rivals
from gridcrf._segment.sam_prompts import as_rgb, prompt_for
from gridcrf._segment.scribbles import Scribbles

_SIDE = 256  # Of the network's masks.
_MOST_CLASSES = 64  # Each is a run of the network's decoder.
_USUAL_BACKGROUND = 2  # As with a box.
_AREA_BONUS = 0.2  # Added to a mask's expected IoU, times the logarithm of its area.
_ERROR_PENALTY = 1.0  # Taken from it, times the share of the points that it gets wrong.
_KEPT = 0.5  # A correction that keeps less of an object is doubted.


class SamLabeller:
    """A `Labeller` that knows the outline to within a pixel or two, so colours count for little."""

    pixel_weights = PixelWeights(scores=1.0, colours=0.0, local_colours=1.0, smoothness=1.0)
    least_island, nudge = 0.005, 3

    def __init__(self, name: str | os.PathLike[str], pixels: NDArray[Any]) -> None:
        self._sam = Sam(name, as_rgb(pixels))
        self._shape = tuple(min(length, _SIDE) for length in pixels.shape[:2])

    def label(self, scribbles: Scribbles, settings: SolverSettings) -> CoarseLabels:
        """A mask for each class. What no object claims is the background."""
        if len(scribbles.classes) > _MOST_CLASSES:
            raise ArgumentError(
                "scribbles",
                f"may have up to {_MOST_CLASSES} classes with assist, got "
                f"{len(scribbles.classes)}: leave assist out, or mark fewer",
            )
        background = scribbles.background()
        logits = np.zeros((len(scribbles.classes), _SIDE, _SIDE), np.float32)
        for label in range(len(logits)):
            settings.reporter.pulse()
            if label != background:
                logits[label] = self._mask(scribbles, label, None)
        if background is None:
            # Of two classes, the usual one is the background unless the other plainly is.
            prior = (scribbles.classes == _USUAL_BACKGROUND) * (0.4 if len(logits) == 2 else 0.01)
            borders = np.array([_share_of_border(plane) for plane in logits]) + prior
            background = len(borders) - 1 - int(borders[::-1].argmax())
            logits[background] = 0
        return self._labelled(logits, background)

    def relabel(
        self,
        scribbles: Scribbles,
        earlier: CoarseLabels,
        labels: Iterable[int],
        settings: SolverSettings,
    ) -> CoarseLabels:
        assert earlier.logits is not None
        logits = earlier.logits.copy()
        for label in set(labels) - {earlier.background}:
            settings.reporter.pulse()
            logits[label] = self._mask(scribbles, label, earlier)
        return self._labelled(logits, earlier.background)

    def _labelled(self, logits: Planes, background: int) -> CoarseLabels:
        scores = Resampler.spanning(self._shape, logits.shape[1:]).linear(logits)
        return CoarseLabels(against_rivals(scores), background, logits)

    def _mask(self, scribbles: Scribbles, label: int, before: CoarseLabels | None) -> Planes:
        """The logits of the network's best mask, by its own estimate and by the strokes."""
        earlier = None
        if before and before.logits is not None and label != before.background:
            earlier = before.logits[label]
        prompt = prompt_for(scribbles, label, self._shape)._replace(earlier=earlier)
        is_vague = earlier is None and prompt.corners is None and prompt.is_inside.sum() == 1
        masks, scores = self._sam.masks(prompt, is_vague)
        if earlier is not None and (masks[0, earlier > 0] > 0).sum() < _KEPT * (earlier > 0).sum():
            # A point outside can make the network drop the whole object: ask for its other masks.
            others = self._sam.masks(prompt, several=True)
            masks, scores = map(np.concatenate, zip((masks, scores), others, strict=True))
        return _best(masks, scores, prompt)


def _best(masks: Planes, scores: Planes, prompt: Prompt) -> Planes:
    if len(prompt.points):
        is_wrong = (masks[:, *(prompt.points * _SIDE).astype(int).T] > 0) != prompt.is_inside
        scores = scores - _ERROR_PENALTY * is_wrong.mean(axis=1)
    # The network rates a small part highly, but a click more often means the whole.
    scores = scores + _AREA_BONUS * np.log((masks > 0).mean(axis=(1, 2)) + 1e-4)
    return np.asarray(masks[scores.argmax()])


def _share_of_border(logits: Planes) -> float:
    """The share of the image's border in a mask. It is read a little way in, where masks hold."""
    return float(np.mean(np.array([logits[[2, -3]], logits.T[[2, -3]]]) > 0))
