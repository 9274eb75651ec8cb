"""Score and show solutions. All that depends on the kind of model is here."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf import GaussianCRF, GridCRF, Solution, UnsupportedModelError, solve
from gridcrf.support import ArgumentError, plain_array, rescale, value_range
from gridcrf_apps._compare.pictures import Pixels
from gridcrf_apps._compare.scores import Metrics, Scores, checked_metrics, measured

_LOCAL_SOLVERS = ("icm", "gibbs", "mean-field", "sum-product", "max-product")


class Scorer(ABC):
    """A model, and what is known of its right answer. `compare` describes the arguments.

    Attributes
    ----------
    solvers : tuple of str
        Those to run by default.
    exact : Solution or None
        None if the model is too large to solve exactly.
    limits : (black, white)
        Of its pictures.
    """

    solvers: tuple[str, ...]
    limits: tuple[float, float]

    def __init__(
        self, crf: GridCRF | GaussianCRF, truth: NDArray[Any] | None, metrics: Metrics | None
    ) -> None:
        self.shape, self.truth, self.metrics = crf.shape, truth, checked_metrics(metrics)
        self.exact: Solution | None
        try:
            self.exact = solve(crf, "exact")
        except (UnsupportedModelError, MemoryError):
            self.exact = None

    @abstractmethod
    def estimate(self, solution: Solution) -> NDArray[Any]:
        """The solution's best guess at the truth."""

    @abstractmethod
    def observed(self) -> NDArray[Any]:
        """The best guess if there were no edges."""

    @abstractmethod
    def change(self, before: Solution, after: Solution) -> float:
        """How much an iteration changed, in a measure that is the same for every solver."""

    @abstractmethod
    def lower_bound(self, solutions: list[Solution]) -> float:
        """The best lower bound on the energy."""

    @abstractmethod
    def _errors(self, solution: Solution) -> Scores:
        """The scores that only this kind of model has."""

    def scores(self, solution: Solution) -> Scores:
        """Those of the built-in scores that apply, and the user's metrics."""
        scores = self._errors(solution)
        if self.exact and self.exact.log_z is not None and solution.log_z is not None:
            scores["log_z_error"] = abs(solution.log_z - self.exact.log_z)
        return scores | measured(self.metrics, solution)

    def picture(self, solution: Solution) -> Pixels:
        return self.to_8bit(self.estimate(solution))

    def plane(self, values: NDArray[Any]) -> NDArray[Any]:
        """The part to show: a volume's middle plane. A single column is turned into a row."""
        plane = values[len(values) // 2] if len(self.shape) == 3 else values
        return plane.swapaxes(0, 1) if plane.shape[1] == 1 else plane

    def to_8bit(self, values: NDArray[Any]) -> Pixels:
        """Three channels are shown as RGB, and any other number as their average."""
        plane = self.plane(values)
        if plane.ndim == 3 and plane.shape[2] != 3:
            plane = plane.mean(axis=2)
        return rescale(plane, self.limits, np.uint8)


class LabelScorer(Scorer):
    """For a `GridCRF`."""

    solvers = (*_LOCAL_SOLVERS, "trws", "graph-cut")

    def __init__(
        self,
        crf: GridCRF,
        truth: ArrayLike | None,
        levels: ArrayLike | None,
        metrics: Metrics | None,
    ) -> None:
        self.crf, count = crf, crf.n_labels
        self.levels = None if levels is None else _finite("levels", levels, (count,)).astype(float)
        self.limits = (0, max(count - 1, 1)) if self.levels is None else value_range(self.levels)
        truth = None if truth is None else _finite("truth", truth, crf.shape)
        if truth is not None and levels is None:
            _check_labels(truth, count)
        super().__init__(crf, truth, metrics)

    def estimate(self, solution: Solution) -> NDArray[Any]:
        """With marginals, each pixel's mean level, or else its most probable label."""
        if solution.marginals is None:
            return self.values_of(solution.labels)
        if self.levels is None:
            return np.asarray(solution.marginals.argmax(axis=-1))
        return np.asarray(solution.marginals @ self.levels.astype(solution.marginals.dtype))

    def values_of(self, labels: NDArray[Any]) -> NDArray[Any]:
        return labels if self.levels is None else self.levels.take(labels)

    def observed(self) -> NDArray[Any]:
        return self.values_of(self.crf.unary.argmin(axis=-1))

    def picture(self, solution: Solution) -> Pixels:
        """Between two labels, the probability is shown as a grey."""
        if solution.marginals is not None and self.levels is None and self.crf.n_labels == 2:
            return self.to_8bit(solution.marginals[..., 1])
        return super().picture(solution)

    def change(self, before: Solution, after: Solution) -> float:
        """The share of pixels relabelled or, with marginals, of probability moved."""
        if before.marginals is None or after.marginals is None:
            return float(np.mean(before.labels != after.labels))
        return _total_variation(before.marginals, after.marginals)

    def lower_bound(self, solutions: list[Solution]) -> float:
        if self.exact:
            return self.exact.energy
        bounds = [solution.lower_bound for solution in solutions]
        if all(bound is None for bound in bounds):
            bounds = [solve(self.crf, "trws").lower_bound]
        return max(bound for bound in bounds if bound is not None)

    def _errors(self, solution: Solution) -> Scores:
        scores: Scores = {}
        if self.truth is not None and self.levels is not None:
            scores["psnr"] = _psnr(self.estimate(solution), self.truth)
        elif self.truth is not None:
            is_wrong = self.estimate(solution) != self.truth
            scores["pixel_error"] = float(is_wrong[self.truth >= 0].mean())
        if self.exact and self.exact.marginals is not None and solution.marginals is not None:
            scores["marginal_error"] = _total_variation(solution.marginals, self.exact.marginals)
        return scores


class GaussianScorer(Scorer):
    """For a `GaussianCRF`, whose minimum can be found at any size."""

    solvers = (*_LOCAL_SOLVERS, "conjugate-gradients")

    def __init__(self, crf: GaussianCRF, truth: ArrayLike | None, metrics: Metrics | None) -> None:
        truth = None if truth is None else _finite("truth", truth, crf.mean.shape)
        super().__init__(crf, truth, metrics)
        self.crf, self.minimum = crf, self.exact or solve(crf)
        shown = self.minimum.labels if truth is None else truth
        low, high = float(shown.min()), float(shown.max())
        self.limits = (low, high) if low < high else (low - 1, high + 1)

    def estimate(self, solution: Solution) -> NDArray[Any]:
        return solution.labels if solution.mean is None else solution.mean

    def observed(self) -> NDArray[Any]:
        """A missing pixel is NaN."""
        observed = np.array(self.crf.mean)
        observed[self.crf.precision == 0] = np.nan
        return observed

    def change(self, before: Solution, after: Solution) -> float:
        return float(abs(self.estimate(after) - self.estimate(before)).mean())

    def lower_bound(self, solutions: list[Solution]) -> float:
        """The minimum, to the tolerance of the solver that came nearest."""
        return min(solution.energy for solution in [self.minimum, *solutions])

    def _errors(self, solution: Solution) -> Scores:
        means = self.estimate(solution)
        scores: Scores = {"mean_error": math.sqrt(_mean_square(means, self.minimum.labels))}
        if self.truth is not None:
            scores["psnr"] = _psnr(means, self.truth)
        exact = self.exact.variance if self.exact else None
        if exact is not None and solution.variance is not None and exact.any():
            is_free = exact > 0
            ratios = solution.variance[is_free] / exact[is_free]
            scores["variance_error"] = float(abs(ratios - 1).mean())
        return scores


def scorer_for(
    crf: object, truth: ArrayLike | None, levels: ArrayLike | None, metrics: Metrics | None
) -> Scorer:
    if isinstance(crf, GridCRF):
        return LabelScorer(crf, truth, levels, metrics)
    if not isinstance(crf, GaussianCRF):
        raise TypeError(f"crf must be a GridCRF or a GaussianCRF, got {type(crf).__name__}")
    if levels is not None:
        raise ArgumentError("levels", "is for a GridCRF: a GaussianCRF's labels are values already")
    return GaussianScorer(crf, truth, metrics)


def _total_variation(first: NDArray[Any], second: NDArray[Any]) -> float:
    """The total variation distance between two sets of marginals, averaged over the pixels."""
    difference = first - second
    return float(np.abs(difference, out=difference).mean() * first.shape[-1] / 2)


def _mean_square(first: NDArray[Any], second: NDArray[Any]) -> float:
    return float(np.mean(np.square(first - second.astype(np.float64))))


def _psnr(picture: NDArray[Any], clean: NDArray[Any]) -> float:
    (black, white), error = value_range(clean), _mean_square(picture, clean)
    return 10 * math.log10((white - black) ** 2 / error) if error else math.inf


def _check_labels(truth: NDArray[Any], count: int) -> None:
    if truth.dtype.kind == "f" or truth.max() >= count:
        raise ArgumentError(
            "truth",
            f"must be integer labels below {count}, got {truth.dtype} up to {truth.max()}: for a "
            "clean image, also pass levels, each label's value",
        )
    if truth.max() < 0:
        raise ArgumentError("truth", "must label a pixel, but all of it is negative (unscored)")


def _finite(name: str, value: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    array = plain_array(name, value)
    if array.shape != shape:
        raise ArgumentError(name, f"must have shape {shape}, got {array.shape}")
    if not np.isfinite(array).all():
        raise ArgumentError(name, "must be finite, got NaN or infinity")
    return array.copy()
