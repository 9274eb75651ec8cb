"""Fitting on top of another model's probabilities.

The model starts as `refine` itself. Another strength, and then the learned fields, take its place
only if they label the training images better by more than chance would.
"""

import math
from dataclasses import dataclass

import numpy as np

from gridcrf._checks import Progress
from gridcrf._labels.metrics import class_overlaps
from gridcrf._labels.reporter import stage
from gridcrf._learn.cascade import Cascade, Predictor
from gridcrf._learn.field import potts_field
from gridcrf._learn.inputs import Array, Labelled, Source, class_indices
from gridcrf._learn.logistic import Logistic
from gridcrf._learn.maps import Refiner, with_features
from gridcrf._learn.sampling import Survey
from gridcrf._learn.training import Settings, train
from gridcrf._learn.unary import Unary
from gridcrf._learn.views import COARSE_AFFINITIES, FINE_AFFINITIES
from gridcrf._refine.parameters import shipped_regression
from gridcrf._regions import tiles, whole

_OTHER_STRENGTHS = (0.5, 2.0)
_SCORED_PIXELS = 4_000_000
_FEWEST_PARTS = 8  # With fewer images than this, each is scored in squares.
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class _Refined(Labelled):
    refiner: Refiner

    def __getitem__(self, index: int) -> tuple[Source, Array]:
        source, mask = super().__getitem__(index)
        return with_features(source, self.refiner.field_for(source, self.geometry)), mask


def train_refiner(data: Labelled, found: Survey, settings: Settings, progress: Progress) -> Cascade:
    best = _plain_refiner(data, found)
    if best:
        score = _overlaps(data, found, [best])
        for done, strength in enumerate(_OTHER_STRENGTHS, start=1):
            other = best._replace(refiner=Refiner(strength, shipped_regression()))
            if clearly_better(its_score := _overlaps(data, found, [other]), score):
                best, score = other, its_score
            stage(progress, 0, 0.2)(done, len(_OTHER_STRENGTHS))
    refiner = best.refiner if best and best.refiner else Refiner(1.0, shipped_regression())
    refined = _Refined(**vars(data), refiner=refiner)
    learned, *held_out = (
        model._replace(refiner=refiner)
        for model in train(refined, found, settings, stage(progress, 0.2, 0.9))
    )
    is_better = not best or clearly_better(_overlaps(data, found, held_out), score)
    stage(progress, 0, 1)(1, 1)
    return best if best and not is_better else learned


def clearly_better(these: Array, those: Array) -> bool:
    """Whether (N, 2, K) intersections and unions give a higher mean IoU, by jackknife errors."""

    def without_each(parts: Array) -> Array:
        both, either = np.moveaxis(parts.sum(axis=0) - parts, 1, 0)
        return np.asarray(np.mean(both / np.maximum(either, 1), axis=1))

    gains = without_each(these) - without_each(those)
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std() * (len(gains) - 1) ** 0.5)


def _plain_refiner(data: Labelled, found: Survey) -> Cascade | None:
    """The model that gives `refine`'s labels, if it is plain which channel is which class."""
    own, n_classes, n_axes = data[0][0].own, len(found.classes), data.geometry.n_axes
    assert own is not None
    count = max(own.shape[-1], 2)
    channels = np.arange(count) if count == n_classes else found.classes.astype(np.int64)
    if channels.min() < 0 or channels.max() >= count:
        return None
    picks = np.eye(2 * count + 1, dtype=np.float32)[count + channels]
    zeros = np.zeros(2 * count, np.float32)
    unary = Unary(zeros, zeros + 1, Logistic(picks[:0], picks, picks[:, :0]))
    coarse = potts_field(n_classes, [1], COARSE_AFFINITIES, n_axes).stronger(0)
    fine = potts_field(n_classes, [1, 0], FINE_AFFINITIES, n_axes).stronger(0)
    scales, refiner = np.ones(3), Refiner(1.0, shipped_regression())
    return Cascade(
        data.geometry, found.classes, found.colours, unary, scales, coarse, fine, 1, refiner
    )


def _overlaps(data: Labelled, found: Survey, by_fold: list[Cascade]) -> Array:
    """(N, 2, K) intersections and unions of some images or squares, each by its fold's model."""
    order = np.random.default_rng(0).permutation(len(data)).tolist()
    parts, pixels = list[Array](), 0
    while order and (pixels < _SCORED_PIXELS or len(parts) < _FEWEST_PARTS):
        index = order.pop()
        source, mask = data[index]
        plan = Predictor(by_fold[index % len(by_fold)], "probabilities", None, 1.0, 0)
        labels = plan.run(plan.view_of(source, f"images[{index}]"))
        truth, said = (class_indices(each, found.classes) for each in (mask, labels))
        across = math.ceil((_FEWEST_PARTS / len(data)) ** (1 / mask.ndim))
        for part in tiles(whole(mask.shape), tuple(-(-side // across) for side in mask.shape)):
            known = truth[part] >= 0
            parts.append(
                class_overlaps(said[part][known], truth[part][known], len(found.classes))[:2]
            )
        pixels += mask.size
    return np.array(parts)
