"""What a solution says of each pixel, and how far that is from the truth."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf import GridCRF, Solution
from gridcrf.io._depth import Pixels, rescale, value_range
from gridcrf.support import plain_array
from gridcrf_apps._compare.exact import Exact, solve_exactly

Metrics = Mapping[str, Callable[[Solution], float | None]]

COLUMNS = ("iteration", "seconds", "energy", "gap", "change", "residual", "lower_bound", "log_z")


class Score(NamedTuple):
    """How a score is named and shown."""

    title: str
    unit: str
    digits: str
    higher_is_better: bool = False


SCORES = {
    "psnr": Score("PSNR", " dB", ".2f", higher_is_better=True),
    "pixel_error": Score("pixel error", "", ".2%"),
    "marginal_error": Score("error of marginals", "", ".2g"),
    "log_z_error": Score("error of log Z", "", ".2g"),
}


def score_named(name: str) -> Score:
    return SCORES.get(name) or Score(name, "", ".4g")


@dataclass(frozen=True)
class Judge:
    """All that is known of the right answer. `compare` describes the arguments."""

    truth: NDArray[Any] | None
    levels: NDArray[Any] | None
    metrics: Metrics
    exact: Exact | None
    black_and_white: tuple[float, float]

    @classmethod
    def of(
        cls,
        crf: GridCRF,
        truth: ArrayLike | None,
        levels: ArrayLike | None,
        metrics: Metrics | None,
    ) -> "Judge":
        if levels is not None:
            levels = _finite("levels", levels, (crf.n_labels,)).astype(np.float64)
        if truth is not None:
            truth = _finite("truth", truth, crf.shape)
            if levels is None and (truth.dtype.kind == "f" or truth.max() >= crf.n_labels):
                raise ValueError(
                    f"truth must be integer labels below {crf.n_labels}, got {truth.dtype} up to "
                    f"{truth.max()}: for a clean image, also pass levels, each label's value"
                )
            if levels is None and truth.max() < 0:
                raise ValueError("truth must label a pixel, but all of it is negative (unscored)")
        limits = (0, max(crf.n_labels - 1, 1)) if levels is None else value_range(levels)
        return cls(truth, levels, _checked_metrics(metrics), solve_exactly(crf), limits)

    def picture(self, labels: NDArray[Any], marginals: NDArray[Any] | None) -> NDArray[Any]:
        """The best guess at each pixel: its mean level, or else its most probable label."""
        if self.levels is None:
            return labels if marginals is None else np.asarray(marginals.argmax(axis=-1))
        if marginals is None:
            return self.levels.take(labels)
        return np.einsum("...k,k", marginals, self.levels.astype(marginals.dtype))  # type: ignore[no-any-return]

    def grey(self, picture: NDArray[Any]) -> Pixels:
        """A picture in 8 bits. A volume shows its middle plane, and a column lies down."""
        plane = picture[len(picture) // 2] if picture.ndim == 3 else picture
        return rescale(plane.T if plane.shape[1] == 1 else plane, self.black_and_white, np.uint8)

    def scores(self, solution: Solution) -> dict[str, float | None]:
        """Those of `SCORES` that apply, and the user's metrics."""
        scores: dict[str, float | None] = {}
        if self.truth is not None:
            picture = self.picture(solution.labels, solution.marginals)
            if self.levels is None:
                scores["pixel_error"] = float(np.mean((picture != self.truth)[self.truth >= 0]))
            else:
                scores["psnr"] = _psnr(picture, self.truth)
        if self.exact and solution.marginals is not None:
            scores["marginal_error"] = _distance(solution.marginals, self.exact.marginals)
        if self.exact and solution.log_z is not None:
            scores["log_z_error"] = abs(solution.log_z - self.exact.log_z)
        for name, metric in self.metrics.items():
            scores[name] = _checked_value(name, metric(solution))
        return scores


def change_between(before: Solution, after: Solution) -> float:
    """The share of pixels relabelled or, with marginals, of probability moved."""
    if before.marginals is None or after.marginals is None:
        return float(np.mean(before.labels != after.labels))
    return _distance(before.marginals, after.marginals)


def _distance(first: NDArray[Any], second: NDArray[Any]) -> float:
    """The total variation distance between two sets of marginals, averaged over the pixels."""
    difference = first - second
    return float(np.abs(difference, out=difference).mean() * first.shape[-1] / 2)


def _psnr(picture: NDArray[Any], clean: NDArray[Any]) -> float:
    low, high = value_range(clean)
    error = np.mean(np.square(picture - clean.astype(np.float64)))
    return 10 * math.log10((high - low) ** 2 / error) if error else math.inf


def _checked_metrics(metrics: Metrics | None) -> Metrics:
    if metrics is None:
        return {}
    if not isinstance(metrics, Mapping):
        raise TypeError(f"metrics must be a dict of functions, got {type(metrics).__name__}")
    for name, metric in metrics.items():
        if not isinstance(name, str) or not callable(metric):
            raise TypeError(f"metrics must map names to functions, got {name!r}: {metric!r}")
        if name in ("solver", *COLUMNS, *SCORES):
            raise ValueError(f"metrics must not use the name of a built-in column, got {name!r}")
    return dict(metrics)


def _checked_value(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
        raise TypeError(
            f"metrics[{name!r}] must return one number or None, got {type(value).__name__}"
        )
    return float(value)


def _finite(name: str, value: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    array = plain_array(name, value)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, got NaN or infinity")
    return array.copy()
