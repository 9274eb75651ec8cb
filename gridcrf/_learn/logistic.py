"""The default unary: a perceptron with one hidden layer, and a skip connection around it.

That is logistic regression on the features and on a few dozen hinges, or ReLUs, that are fitted
along with it: max(0, direction . features + offset).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import Progress
from gridcrf._engine.threads import parallel_map
from gridcrf._optimise import Floats, minimise

Matrix = NDArray[np.float32]

_ITERATIONS = 100
_SAMPLES_AT_ONCE = 4096  # A run of this length stays in the cache.
_LEAST_LOG_PROBABILITY = -40  # Keeps products of probabilities clear of denormal numbers.


class Logistic(NamedTuple):
    """The last column of `hinges` and of `linear` is the constant term."""

    hinges: Matrix  # (M, F + 1)
    linear: Matrix  # (K, F + 1)
    expanded: Matrix  # (K, M)

    def expand(self, features: Matrix) -> Matrix:
        """(F, N) to (M, N)."""
        heights: Matrix = self.hinges[:, :-1] @ features
        heights += self.hinges[:, -1:]
        np.maximum(heights, 0, out=heights)
        return heights

    def scores(self, features: Matrix, expansion: Matrix) -> Matrix:
        scores: Matrix = self.linear[:, :-1] @ features + self.linear[:, -1:]
        scores += self.expanded @ expansion
        return scores

    def log_probabilities(self, features: Matrix) -> Matrix:
        """(F, N) to (K, N)."""
        return log_softmax(self.scores(features, self.expand(features)))

    def flat(self) -> Floats:
        return np.concatenate([part.ravel() for part in self], dtype=np.float64)

    def like(self, flat: Floats) -> "Logistic":
        """The reverse of `flat`."""
        parts = np.split(flat, np.cumsum([part.size for part in self])[:-1])
        return Logistic(
            *(
                new.astype(old.dtype).reshape(old.shape)
                for new, old in zip(parts, self, strict=True)
            )
        )


def log_softmax(scores: Matrix) -> Matrix:
    """Over the first axis."""
    shifted: Matrix = np.maximum(scores - scores.max(axis=0), _LEAST_LOG_PROBABILITY)
    shifted -= np.log(np.exp(shifted).sum(axis=0))
    return shifted


def untrained(n_features: int, n_hinges: int, n_classes: int, rng: np.random.Generator) -> Logistic:
    hinges = (
        rng.standard_normal((n_hinges, n_features + 1), np.float32)
        / np.float32(n_features + 1) ** 0.5
    )
    linear = np.zeros((n_classes, n_features + 1), np.float32)
    return Logistic(hinges, linear, np.zeros((n_classes, n_hinges), np.float32))


def averaged(members: list[Logistic]) -> Logistic:
    """One regression, on all the members' hinges, whose scores are the mean of theirs."""
    hinges, linear, expanded = zip(*members, strict=True)
    return Logistic(np.vstack(hinges), np.mean(linear, axis=0), np.hstack(expanded) / len(members))


def fit_logistic(
    start: Logistic,
    rows: Matrix,
    labels: NDArray[np.intp],
    l2: float,
    progress: Progress | None,
    max_iter: int = _ITERATIONS,
) -> Logistic:
    """Minimise the mean log loss of (N, F) rows, plus `l2` times the squared weights."""

    def objective(weights: Floats) -> tuple[float, Floats]:
        loss, gradient = log_loss(start.like(weights), rows, labels)
        return loss + l2 * float(weights @ weights), gradient + 2 * l2 * weights

    found = minimise(objective, start.flat(), max_iter=max_iter, tol=1e-4, progress=progress)
    return start.like(found.weights)


def log_loss(model: Logistic, rows: Matrix, labels: NDArray[np.intp]) -> tuple[float, Floats]:
    """The mean of -log p(label | row), and its gradient in the order of `model.flat()`."""

    def of_run(start: int) -> tuple[float, Floats]:
        span = slice(start, start + _SAMPLES_AT_ONCE)
        run, truth = rows[span], labels[span]
        at_truth = truth, np.arange(len(truth))
        expansion = model.expand(run.T)
        log_probabilities = log_softmax(model.scores(run.T, expansion))
        error = np.exp(log_probabilities)
        error[at_truth] -= 1
        at_hinges = (model.expanded.T @ error) * (expansion > 0)
        hinges, linear = (np.column_stack([e @ run, e.sum(axis=1)]) for e in (at_hinges, error))
        gradient = Logistic(hinges, linear, error @ expansion.T)
        return -float(log_probabilities[at_truth].sum(dtype=np.float64)), gradient.flat()

    losses, gradients = zip(
        *parallel_map(of_run, range(0, len(rows), _SAMPLES_AT_ONCE)), strict=True
    )
    return sum(losses) / len(rows), np.sum(gradients, axis=0) / len(rows)
