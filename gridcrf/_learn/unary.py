"""From a pixel's features to the log-probability of each class."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.base import clone

from gridcrf._checks import Progress
from gridcrf._engine.threads import parallel_map
from gridcrf._image.blur import Plane
from gridcrf._learn.inputs import Array
from gridcrf._learn.logistic import Matrix, averaged, fit_logistic, log_softmax, untrained

_HINGES = 32  # for each fold's regression
_AMPLE_JITTER = 0.5  # standard deviations
_MOST_MAGNIFIED = 3
_PIXELS_AT_ONCE = 8192
_FARTHEST = 100  # standard deviations
_LEAST_PROBABILITY = 1e-3  # A forest's zero is no certainty, and the neighbours may overrule it.


class Rows(NamedTuple):
    """Training pixels."""

    features: Matrix  # (N, F)
    labels: Array  # (N,), with every class present
    images: Array  # (N,): which image each came from


class Scorer(Protocol):
    def log_probabilities(self, features: Matrix) -> Matrix:
        """(F, N) to (K, N)."""


class Classifier(NamedTuple):
    """A scikit-learn classifier that has been fitted to the labels 0 to K - 1."""

    fitted: Any

    def log_probabilities(self, features: Matrix) -> Matrix:
        rows = np.ascontiguousarray(features.T)
        if hasattr(self.fitted, "predict_proba"):
            shares = self.fitted.predict_proba(rows).T
        elif hasattr(self.fitted, "decision_function"):
            margins = self.fitted.decision_function(rows).T
            return log_softmax(margins if margins.ndim == 2 else np.stack([-margins, margins]))
        else:
            shares = self.fitted.classes_[:, None] == self.fitted.predict(rows)
        return log_softmax(np.log(shares + _LEAST_PROBABILITY))


class Unary(NamedTuple):
    mean: Array  # (F,)
    spread: Array  # (F,)
    scorer: Scorer

    def log_probabilities(self, features: list[Plane]) -> Plane:
        """F planes to (K, ...)."""
        shape = features[0].shape
        step = max(1, _PIXELS_AT_ONCE // features[0][0].size)

        def of_rows(top: int) -> Matrix:
            run = np.array([plane[top : top + step] for plane in features]).reshape(
                len(features), -1
            )
            standardise(run.T, self.mean, self.spread)
            return self.scorer.log_probabilities(run)

        runs = parallel_map(of_rows, range(0, shape[0], step))
        return np.concatenate(runs, axis=1, dtype=np.float32).reshape(-1, *shape)


def standardising(rows: Matrix) -> tuple[Array, Array]:
    """The mean and the spread of each feature."""
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    spread = np.array([column.std(dtype=np.float64) for column in rows.T], np.float32)
    spread[spread <= 1e-7 * abs(mean)] = 1
    return mean, spread


def standardise(rows: Matrix, mean: Array, spread: Array) -> None:
    rows -= mean
    with np.errstate(over="ignore"):
        rows /= spread
    rows.clip(-_FARTHEST, _FARTHEST, out=rows)


def fit_regressions(
    sample: Rows, subsets: list[Array], l2: float, rng: np.random.Generator, stages: list[Progress]
) -> list[Scorer]:
    """A regression for each subset of the rows, and before them their average."""
    members = []
    for subset, progress in zip(subsets, stages, strict=True):
        rows, labels = jittered(sample, subset, rng)
        start = untrained(rows.shape[1], _HINGES, int(labels.max()) + 1, rng)
        members.append(fit_logistic(start, rows, labels, l2, progress))
    return [averaged(members), *members]


def jittered(sample: Rows, subset: Array, rng: np.random.Generator) -> tuple[Matrix, Array]:
    """Some features and labels, with noise like the differences between whole images.

    With few images, a regression would lean on their brightness or focus, which the next image
    will not share. Where the images are alike, there is next to no noise.
    """
    rows, labels, images = sample.features[subset], sample.labels[subset], sample.images[subset]
    _, by_image = np.unique(images, return_inverse=True)
    offsets = _group_means(rows - _group_means(rows, labels)[labels], by_image)
    # A few images understate how far the next may lie, so slight differences are magnified.
    size = float(np.mean(offsets**2)) ** 0.5
    factor = max(1, _AMPLE_JITTER / max(size, _AMPLE_JITTER / _MOST_MAGNIFIED))
    root = np.linalg.qr(offsets, mode="r") * (factor / len(offsets) ** 0.5)
    rows += rng.standard_normal((len(rows), len(root)), np.float32) @ root
    return rows, labels


def _group_means(rows: Matrix, groups: Array) -> Matrix:
    sums = np.stack([np.bincount(groups, column) for column in rows.T], axis=1)
    return np.divide(sums, np.bincount(groups)[:, None], dtype=np.float32)


def fit_classifiers(
    sample: Rows,
    subsets: list[Array],
    classifier: Any,
    progress: Progress,
) -> list[Scorer]:
    """A copy of `classifier` for each subset of the rows, and before them one for all rows."""
    fitted: list[Scorer] = []
    for subset in [np.arange(len(sample.labels)), *subsets]:
        model = clone(classifier).fit(sample.features[subset], sample.labels[subset])
        fitted.append(Classifier(model))
        progress(len(fitted), len(subsets) + 1)
    return fitted
