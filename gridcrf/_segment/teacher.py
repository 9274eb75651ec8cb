"""Correcting the labels of a classifier that has seen only a few strokes.

Strokes do not show where an object ends, or how faint or bright its like may be. So such a
classifier takes in halos and misses faint objects, and it does so in much the same way in every
picture. A small perceptron has learned those mistakes. It reads the classifier's labels around a
pixel, and how the pixel stands out from its surroundings in the direction of the class's colour.
It sees no colour or texture as such, so it serves any kind of image. `training/teacher.py` fits it.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from gridcrf._image.blur import Plane, blur
from gridcrf._image.perceptron import outputs_of
from gridcrf._image.planes import Mask
from gridcrf._image.sampling import sample_pixels
from gridcrf._labels.probabilities import Labels, cheapest_labels
from gridcrf._regions import Spacing, steps_for

WEIGHTS = Path(__file__).with_name("teacher.npz")

_BLUR_STEPS = (1, 2, 4, 8)  # In turn. Together they reach about 2, 4, 9 and 18 pixels.
_WINDOWS = (3, 8)  # Half the sides of the squares in which the extremes are found.
_SAMPLES = 10_000
_LARGEST_LOG_ODDS = 10
_FAINT = 0.02  # A difference in likeness that counts for little, even where there is no noise.
_TINY = 1e-4


def corrected_labels(log_probabilities: Plane, colours: Plane, spacing: Spacing) -> Labels:
    """From a classifier's (K, ...) output and (C, ...) colours. The largest class is the rest."""
    labels = cheapest_labels(-log_probabilities)
    costs = np.zeros_like(log_probabilities)
    for label in contenders(labels, len(costs)):
        features = class_features(log_probabilities, labels, label, colours, spacing)
        rows = features.reshape(len(features), -1).T
        costs[label] = -outputs_of(WEIGHTS, rows).reshape(labels.shape)
    areas = np.bincount(labels.ravel(), minlength=len(costs))
    costs[areas == 0] = np.inf
    return cheapest_labels(costs)


def contenders(labels: Labels, n_classes: int) -> list[int]:
    """The classes that have some pixels, but for the largest."""
    areas = np.bincount(labels.ravel(), minlength=n_classes)
    return [label for label in range(n_classes) if areas[label] and label != areas.argmax()]


def class_features(
    log_probabilities: Plane, labels: Labels, label: int, colours: Plane, spacing: Spacing
) -> Plane:
    """(F, ...) features that tell whether each pixel is of one class."""
    members = labels == label
    others = np.delete(log_probabilities, label, axis=0).max(axis=0)
    log_odds = (log_probabilities[label] - others).clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS)
    likeness, overlap = _likeness(colours, members)
    steps = np.diff(likeness, append=likeness[..., -1:])
    grain = np.median(abs(sample_pixels(steps[..., None], _SAMPLES)))
    of_image = np.array([overlap, np.log(grain + _FAINT) / 2 + 1, np.sqrt(members.mean())], "f4")
    planes = _local_features(log_odds / 4, members, likeness, _FAINT + 2 * float(grain), spacing)
    return np.stack([*planes, *(np.broadcast_to(value, labels.shape) for value in of_image)])


def _likeness(colours: Plane, members: Mask) -> tuple[Plane, float]:
    """Colour along Fisher's discriminant, from about 0 for the others to 1 for the members.

    Also the two sides' spread in those units, which is near 1 where colour tells nothing.
    """
    rows = colours.reshape(len(colours), -1)
    places = (np.flatnonzero(side) for side in (~members, members))
    sides = [rows[:, at[:: 1 + len(at) // _SAMPLES]].astype(np.float64) for at in places]
    scatter = sum(np.atleast_2d(np.cov(side, bias=True)) for side in sides)
    ridge = (0.05 * np.trace(scatter) + 1e-12) * np.eye(len(colours))
    direction = np.linalg.solve(scatter + ridge, sides[1].mean(axis=1) - sides[0].mean(axis=1))
    # Quartiles, so that a few very bright objects do not set the scale.
    outer, inner = (np.quantile(direction @ side, [0.25, 0.5, 0.75]) for side in sides)
    spread = (np.ptp(outer) + np.ptp(inner)) / 2
    unit = max(np.hypot(inner[1] - outer[1], spread), 1e-9)
    likeness = np.tensordot(np.float32(direction / unit), colours, 1) - np.float32(outer[1] / unit)
    return likeness.clip(-1 / _TINY, 1 / _TINY), spread / unit


def _local_features(
    log_odds: Plane, members: Mask, likeness: Plane, faint: float, spacing: Spacing
) -> Iterator[Plane]:
    """Most are ratios of differences nearby, which do not depend on an object's brightness."""
    yield from (log_odds, np.arcsinh(likeness))
    nearby = np.stack([log_odds, members, likeness, likeness * members, likeness**2], dtype="f4")
    for step in _BLUR_STEPS:
        before, nearby = nearby, blur(nearby, steps_for(step, spacing, least=0))
        odds, share, mean, of_members, square = nearby
        spread = np.sqrt(np.maximum(square - mean**2, 0)) + faint
        yield from (odds, share, np.log(spread) / 2 + 1)
        yield from (((value - mean) / spread).clip(-4, 4) for value in (likeness, before[2]))
        # How far the pixel is along the way from the others nearby to the members nearby.
        inner, outer = of_members / (share + _TINY), (mean - of_members) / (1 - share + _TINY)
        gap = inner - outer
        yield ((likeness - (inner + outer) / 2) * gap / (gap**2 + faint**2)).clip(-2, 2)
    for half in _WINDOWS:
        sides = [2 * steps + 1 for steps in steps_for(half, spacing, least=0)]
        low, high = ndimage.minimum_filter(likeness, sides), ndimage.maximum_filter(likeness, sides)
        yield from ((2 * likeness - low - high) / (high - low + faint), np.arcsinh(high))
        yield np.arcsinh(low)
