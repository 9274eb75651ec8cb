"""The columns of a trace: those that every run has, the built-in scores and the user's metrics."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gridcrf import Solution
from gridcrf.support import ArgumentError

Metrics = Mapping[str, Callable[[Solution], float | None]]
Scores = dict[str, float | None]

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
    "mean_error": Score("error of means", "", ".2g"),
    "variance_error": Score("error of variances", "", ".1%"),
    "log_z_error": Score("error of log Z", "", ".3g"),
}


def score_named(name: str) -> Score:
    return SCORES.get(name) or Score(name, "", ".4g")


def checked_metrics(metrics: Metrics | None) -> Metrics:
    if metrics is None:
        return {}
    if not isinstance(metrics, Mapping):
        raise TypeError(f"metrics must be a dict of functions, got {type(metrics).__name__}")
    for name, metric in metrics.items():
        if not isinstance(name, str) or not callable(metric):
            raise TypeError(f"metrics must map names to functions, got {name!r}: {metric!r}")
        if name in ("solver", *COLUMNS, *SCORES):
            problem = f"must not use the name of a built-in column, got {name!r}"
            raise ArgumentError("metrics", problem)
    return dict(metrics)


def measured(metrics: Metrics, solution: Solution) -> Scores:
    return {name: _checked_value(name, metric(solution)) for name, metric in metrics.items()}


def _checked_value(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
        raise TypeError(
            f"metrics[{name!r}] must return one number or None, got {type(value).__name__}"
        )
    return float(value)
