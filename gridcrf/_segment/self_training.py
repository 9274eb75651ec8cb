"""Fitting a pixel classifier to a few strokes, by self-training.

Strokes show the middles of a few objects, so almost any feature separates them, and most would
fail on the next object. Two things guard against that. A prior favours a pixel's own, slightly
smoothed colour, and calls on shape and texture only as far as the strokes need them. And the
unmarked pixels join in, with the labels of the fit before (self-training). Strokes do not show
where an object ends, so those labels' outlines are first moved to where the colours change.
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

# The prior's width for the weights of each level of the pyramid: of its values, and of the others.
_VALUE_PRIOR = (0.5, 1, 1, 0.4, 0.15)
_OTHER_PRIOR = (0.3, 0.3, 0.2, 0.15, 0.15)
_HINGES, _ITERATIONS = 8, 25
_DRAWS = 500  # for each class: from its strokes, and again from the unmarked pixels
_L2, _ROUNDS = 1e-3, 2
_REST_L2, _REST_ROUNDS, _REST_DRAWS = 3e-2, 4, 4000
_OUTLINE_DRAWS = 20  # how much likelier a pixel on an outline is to be drawn
_SNAP_STEPS, _SURROUNDINGS = 3, (1, 2, 4)  # the steps of the blurs that make "nearby"
_LEAST_SHARE = 0.02  # of the surroundings, for a class to be able to take a pixel
_UNARY_WEIGHT, _LARGEST_COST = 0.25, 4  # of the classifier's own costs
_AREA_WEIGHT = 0.5  # of the logarithm of a class's share of the surroundings
_TINY = 1e-6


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
    for _ in range(_ROUNDS):
        reporter.advance(0.1)
        labels, mixedness = snap_outlines(
            pixels.log_probabilities(model), pixels.colours, pixels.spacing
        )
        chances, examples = 1 + _OUTLINE_DRAWS * mixedness, []
        for label, rows in enumerate(taught):
            drawn = _drawn(labels == label, chances, 2 * _DRAWS - len(rows), rng)
            examples.append(np.vstack([rows, pixels.rows[drawn]]))
        model = _refitted(model, examples, _L2, reporter)
    return model


def snap_outlines(
    log_probabilities: Plane, colours: Plane, spacing: Spacing
) -> tuple[Array, Plane]:
    """Labels whose outlines lie halfway between the colours beside them, and where they mix.

    Each step gives a pixel the class whose mean colour nearby is most like its own. That does not
    depend on how bright an object is. Where colours tell nothing, the labels stay as they were.
    """

    def nearby(planes: Plane) -> Plane:
        for step in _SURROUNDINGS:
            planes = blur(planes, steps_for(step, spacing, least=0))
        return planes

    labels = log_probabilities.argmax(axis=0)
    unary = _UNARY_WEIGHT * np.minimum(-log_probabilities, _LARGEST_COST)
    for _ in range(_SNAP_STEPS):
        members = one_hot(labels, len(unary))
        shares = nearby(members) + _TINY
        distances = sum(np.square(nearby(members * plane) / shares - plane) for plane in colours)
        variance = nearby((members * distances).sum(axis=0)) + _TINY
        costs = distances / (2 * variance) - _AREA_WEIGHT * np.log(shares) + unary
        labels = np.where(shares < _LEAST_SHARE, np.inf, costs).argmin(axis=0)
    return labels, np.maximum(2 * (1 - shares.max(axis=0)), 0)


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
