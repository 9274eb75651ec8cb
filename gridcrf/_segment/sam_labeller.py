"""Coarse labels from Segment Anything: strokes become its prompts, and its masks the costs."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from gridcrf._checks import ArgumentError
from gridcrf._image.planes import Mask, Planes
from gridcrf._image.resampling import Resampler
from gridcrf._labels.potts import SolverSettings
from gridcrf._labels.probabilities import one_hot
from gridcrf._pretrained.sam import Prompt, Sam
from gridcrf._segment.islands import joined_to
from gridcrf._segment.prompts import as_rgb, prompt_for
from gridcrf._segment.scribbles import Scribbles
from gridcrf._segment.stroke_labeller import CoarseLabels

_SIDE = 256  # Of the network's masks.
_MOST_CLASSES = 64  # Each is a run of the network's decoder.
_USUAL_BACKGROUND = 2  # As with a box.
_NUDGE = 7  # Far from a correction, an outline stays within a square of so many cells.
_AREA_BONUS = 0.2  # Added to a mask's expected IoU, times the logarithm of its area.
_ERROR_PENALTY = 1.0  # Taken from it, times the share of the points that it gets wrong.
_KEPT = 0.5  # A correction that keeps less of an object is doubted.


class SamLabeller:
    """It has the methods of a `StrokeLabeller`, and takes its place."""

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
        background = 1 if scribbles.box else 0 if scribbles.classes[0] == 0 else None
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
        return _labelled(self._resized(logits), background, logits)

    def corrected(
        self,
        earlier: CoarseLabels,
        scribbles: Scribbles,
        added: Mask,
        label: int,
        settings: SolverSettings,
    ) -> CoarseLabels:
        """Ask again about the objects that the stroke is for or lies on, and keep what is near."""
        assert earlier.logits is not None
        logits = earlier.logits.copy()
        for other in np.setdiff1d(np.append(earlier.labels[added], label), [earlier.background]):
            logits[other] = self._mask(scribbles, other, earlier.logits[other])
        found = _labelled(self._resized(logits), earlier.background, logits)
        moved = joined_to((found.labels == label) & (earlier.labels != label) | added, added)
        # Elsewhere the new masks may only nudge an outline.
        is_near = ndimage.maximum_filter(one_hot(earlier.labels, len(logits)), _NUDGE, axes=(1, 2))
        is_nudged = np.take_along_axis(is_near, found.labels[None], axis=0)[0] > 0
        labels = np.where(moved, label, np.where(is_nudged, found.labels, earlier.labels))
        margins = np.where(labels == found.labels, found.margins, earlier.margins)
        return CoarseLabels(labels, margins, earlier.background, logits)

    def _resized(self, logits: Planes) -> Planes:
        return Resampler.spanning(self._shape, logits.shape[1:]).linear(logits)

    def _mask(self, scribbles: Scribbles, label: int, earlier: Planes | None) -> Planes:
        """The logits of the network's best mask, by its own estimate and by the strokes."""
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


def _labelled(scores: Planes, background: int, logits: Planes) -> CoarseLabels:
    return CoarseLabels(scores.argmax(axis=0), scores.max(axis=0) - scores, background, logits)


def _share_of_border(logits: Planes) -> float:
    """The share of the image's border in a mask. It is read a little way in, where masks hold."""
    return float(np.mean(np.array([logits[[2, -3]], logits.T[[2, -3]]]) > 0))
