"""The steps of fitting a cascade, in order."""

from typing import Any, NamedTuple

import numpy as np

from gridcrf._checks import Progress
from gridcrf._labels.reporter import stage
from gridcrf._learn.calibration import Trials
from gridcrf._learn.cascade import Cascade, solve_coarse, solve_fine
from gridcrf._learn.examples import Piece, gather
from gridcrf._learn.field import Example, Field, fit_pairwise, potts_field
from gridcrf._learn.geometry import Geometry
from gridcrf._learn.inputs import Array, Labelled
from gridcrf._learn.objectives import Objective, likelihood
from gridcrf._learn.sampling import Survey, chosen_ranks, draw
from gridcrf._learn.unary import (
    Rows,
    Unary,
    fit_classifiers,
    fit_regressions,
    standardise,
    standardising,
)
from gridcrf._learn.views import COARSE_AFFINITIES, FINE_AFFINITIES

_REGRESSION_FOLDS, _CLASSIFIER_FOLDS = 4, 2
_LARGEST_HELD_OUT_SHARE = 0.7
_FINE_TRUST = (0.8, 0.2)  # in the unary and in the coarse field, to begin with
_PAIRS_FOR_LIKELIHOOD = 1_500_000  # sites times classes squared: the size of the edge marginals


class Settings(NamedTuple):
    classifier: Any
    objective: Objective
    balance: float
    l2: float
    max_samples: int
    seed: int

    @property
    def n_folds(self) -> int:
        return _REGRESSION_FOLDS if self.classifier is None else _CLASSIFIER_FOLDS


def train(data: Labelled, found: Survey, settings: Settings, progress: Progress) -> list[Cascade]:
    """The model to predict with, and then for each fold one whose unary has not seen it."""
    rng = np.random.default_rng(settings.seed)
    ranks = chosen_ranks(found.counts, settings.balance, settings.max_samples, rng)
    sample = draw(data, found, ranks, settings.n_folds, rng, stage(progress, 0, 0.12))
    unaries = fit_unaries(sample.rows, sample.folds, settings, rng, stage(progress, 0.12, 0.75))
    pieces = list(gather(data, found, sample, unaries[1:], rng, stage(progress, 0.75, 0.87)))
    rates = np.bincount(sample.rows.labels) / found.counts
    fields = _fit_fields(
        pieces, found.counts, rates, data.geometry, settings.objective, stage(progress, 0.87, 1)
    )
    stage(progress, 0, 1)(1, 1)
    return [
        Cascade(data.geometry, found.classes, found.colours, unary, sample.contrast_scales, *fields)
        for unary in unaries
    ]


def fit_unaries(
    sample: Rows, folds: Array, settings: Settings, rng: np.random.Generator, progress: Progress
) -> list[Unary]:
    """The unary to predict with, and then for each fold one that has not seen it."""
    rows, n_folds = sample.features, settings.n_folds
    mean, spread = standardising(rows)
    standardise(rows, mean, spread)
    subsets = [_outside(sample, folds == fold) for fold in range(n_folds)]
    if settings.classifier is None:
        stages = [stage(progress, fold / n_folds, (fold + 1) / n_folds) for fold in range(n_folds)]
        scorers = fit_regressions(sample, subsets, settings.l2, rng, stages)
    else:
        scorers = fit_classifiers(sample, subsets, settings.classifier, progress)
    return [Unary(mean, spread, scorer) for scorer in scorers]


def _outside(sample: Rows, inside: Array) -> Array:
    """The rows of the other folds, and of images with a class that those alone could not teach.

    The class's own rows would not do: without its surroundings, it would spread all over them.
    """
    _, labels, images = sample
    share = np.bincount(labels, inside) / np.bincount(labels)
    needed = images[(share > _LARGEST_HELD_OUT_SHARE)[labels]]
    return np.flatnonzero(~inside | np.isin(images, needed))


def _fit_fields(
    pieces: list[Piece],
    areas: Array,
    rates: Array,
    geometry: Geometry,
    objective: Objective,
    progress: Progress,
) -> tuple[Field, Field, float]:
    """The coarse field, the fine one, and the sharpness of its marginals."""

    def fit(start: Field, examples: list[Example], trials: Trials, report: Progress) -> Field:
        some = _affordable(examples, len(areas)) if objective is likelihood else examples
        field = fit_pairwise(start, some, objective, stage(report, 0, 0.4))
        return trials.balanced(field, areas, stage(report, 0.4, 1))

    cells = [piece.cells for piece in pieces]
    trials = Trials(cells, solve_coarse, np.ones(len(areas)))
    start = potts_field(len(areas), [1], COARSE_AFFINITIES, geometry.n_axes)
    coarse = fit(start, cells, trials, stage(progress, 0, 0.3))

    pixels = [
        example for piece in pieces for example in piece.pixel_examples(coarse, geometry.cell)
    ]
    trials = Trials(pixels, solve_fine, rates)
    start = potts_field(len(areas), _FINE_TRUST, FINE_AFFINITIES, geometry.n_axes)
    fine = fit(start, pixels, trials, stage(progress, 0.3, 0.95))
    return coarse, fine, trials.best_sharpness(fine)


def _affordable(examples: list[Example], n_classes: int) -> list[Example]:
    pairs = sum(labels.size for _, labels in examples) * max(n_classes, 4) ** 2
    return examples[:: -(-pairs // _PAIRS_FOR_LIKELIHOOD)]
