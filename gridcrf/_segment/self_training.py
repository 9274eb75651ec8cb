"""Fitting a pixel classifier to a few strokes, by self-training.

Strokes show the middles of a few objects, so almost any feature separates them, and most would
fail on the next object. Two things guard against that. A prior favours a pixel's own, slightly
smoothed colour, and calls on shape and texture only as far as the strokes need them. And the
unmarked pixels join in, with the labels of the fit before (self-training). Those labels are first
corrected by `teacher.py`, since strokes do not show where an object ends.
"""

from typing import NamedTuple

import numpy as np

from gridcrf._image.blur import Plane, blur
from gridcrf._labels.probabilities import one_hot
from gridcrf._labels.reporter import Reporter
from gridcrf._learn.features import Group
from gridcrf._learn.inputs import Array
from gridcrf._learn.logistic import Logistic, Matrix, fit_logistic, untrained
from gridcrf._regions import Spacing, steps_for
from gridcrf._segment.teacher import corrected_labels

# The prior's width for the weights of each level of the pyramid: of its values, and of the others.
_VALUE_PRIOR = (0.5, 1, 1, 0.4, 0.15)
_OTHER_PRIOR = (0.3, 0.3, 0.2, 0.15, 0.15)
_HINGES, _ITERATIONS = 8, 25
_DRAWS = 500  # for each class: from its strokes, and again from the unmarked pixels
_L2 = 1e-3
_REST_L2, _REST_ROUNDS, _REST_DRAWS = 3e-2, 4, 4000
_OUTLINE_DRAWS = 20  # how much likelier a pixel on an outline is to be drawn
_SURROUNDINGS = (1, 2, 4)  # the steps of the blurs that make "nearby"


class PixelFeatures(NamedTuple):
    """The pixels of an image, or every few of them."""

    features: Plane  # (F, ...), standardised
    colours: Plane  # (C, ...), slightly smoothed
    spacing: Spacing

    @property
    def rows(self) -> Matrix:
        return self.features.reshape(len(self.features), -1).T

    def log_probabilities(self, model: Logistic) -> Plane:
        return model.log_probabilities(self.rows.T).reshape(-1, *self.features.shape[1:])


def prior_widths(groups: list[Group]) -> Array:
    """(F,): how large each standardised feature's weight is expected to be."""
    widths = [[_VALUE_PRIOR[n]] + [_OTHER_PRIOR[n]] * (len(planes) - 1) for n, planes in groups]
    return np.concatenate(widths, dtype=np.float32)


def fit_to_strokes(stroked: list[Matrix], pixels: PixelFeatures, reporter: Reporter) -> Logistic:
    """From the (N, F) rows of each class. If class 0 has none, it is the rest."""
    rng = np.random.default_rng(0)
    model = untrained(len(pixels.features), _HINGES, len(stroked), rng)
    taught = list(map(_evenly, stroked))
    if len(stroked[0]):
        model = _refitted(model, taught, _L2, reporter)
    else:
        # At first the rest is everything. Each round takes out what looks like the strokes.
        rest = some = pixels.rows[rng.integers(len(pixels.rows), size=_REST_DRAWS)]
        for _ in range(_REST_ROUNDS):
            model = _refitted(model, [_evenly(rest), *taught[1:]], _REST_L2, reporter)
            rest = some[model.log_probabilities(some.T).argmax(axis=0) == 0]
    reporter.advance(0.1)
    labels = corrected_labels(pixels.log_probabilities(model), pixels.colours, pixels.spacing)
    chances, examples = 1 + _OUTLINE_DRAWS * _mixedness(labels, len(taught), pixels.spacing), []
    for label, rows in enumerate(taught):
        drawn = _drawn(labels == label, chances, 2 * _DRAWS - len(rows), rng)
        examples.append(np.vstack([rows, pixels.rows[drawn]]))
    reporter.advance(0.1)
    return _refitted(model, examples, _L2, reporter)


def _mixedness(labels: Array, n_classes: int, spacing: Spacing) -> Plane:
    """From 0 where all the pixels nearby have one label, to about 1 on an outline."""
    shares = one_hot(labels, n_classes)
    for step in _SURROUNDINGS:
        shares = blur(shares, steps_for(step, spacing, least=0))
    return np.asarray(np.maximum(2 * (1 - shares.max(axis=0)), 0))


def _refitted(model: Logistic, examples: list[Matrix], l2: float, reporter: Reporter) -> Logistic:
    labels = np.repeat(np.arange(len(examples)), list(map(len, examples)))
    return fit_logistic(model, np.vstack(examples), labels, l2, reporter.pulse, _ITERATIONS)


def _evenly(rows: Matrix) -> Matrix:
    """A fixed number of the rows, if there are any, with repeats if there are too few."""
    return rows[np.arange(_DRAWS) * len(rows) // _DRAWS] if len(rows) else rows


def _drawn(allowed: Array, chances: Plane, count: int, rng: np.random.Generator) -> Array:
    """The flat indices of some allowed pixels, if there are any."""
    members = np.flatnonzero(allowed)
    if not len(members):
        return members
    weights = chances.ravel()[members].astype(np.float64)
    return rng.choice(members, count, p=weights / weights.sum())
