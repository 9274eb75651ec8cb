"""Setting a field's few overall scales by how well its solver then labels the examples.

A likelihood learns which boundaries are cheaper than others, but misjudges how much they all
matter: it takes neighbouring pixels' evidence as independent, and the solver as exact.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize

from gridcrf._checks import Progress
from gridcrf._engine.threads import parallel_map
from gridcrf._labels.metrics import class_overlaps
from gridcrf._learn.cascade import tempered
from gridcrf._learn.field import Example, Field
from gridcrf._learn.inputs import Array
from gridcrf._models.grid import GridCRF
from gridcrf._optimise import Floats
from gridcrf.solvers._solve import Solution

_TRIALS = 24
_WIDEST_STEP = 4.0  # in the logarithm of a scale
_PRIOR = 5e-4  # The IoU that a unit step must gain.
_TILT = 0.25  # A unit step multiplies each class's odds by its area to this power.
_LEAST_PROBABILITY = 1e-6


class Trials:
    """Examples to try a field on.

    Examples with rare classes were more likely to be chosen, in proportion to those classes'
    `rates`, so here they count for less.
    """

    def __init__(
        self, examples: Sequence[Example], solver: Callable[[GridCRF], Solution], rates: Array
    ) -> None:
        self._examples, self._solver = examples, solver
        known = [labels[labels >= 0] for _, labels in examples]
        self._truth = np.concatenate(known, dtype=np.intp)
        self._weights = np.repeat([1 / rates[part].mean() for part in known], list(map(len, known)))

    def balanced(self, field: Field, areas: Array, progress: Progress) -> Field:
        """`field` with its trust, and its leaning to common classes, set for the best mean IoU."""
        rarity, numbers = np.log(areas.max() / areas), itertools.count()

        def moved(step: Floats) -> Field:
            trust = field.trust * np.exp(step[1:], dtype=np.float32)
            bias = (_TILT * step[0] * trust.sum() * rarity).astype(np.float32)
            return field._replace(bias=bias, trust=trust)

        def loss(step: Floats) -> float:
            progress(min(next(numbers), _TRIALS), _TRIALS)
            return float(_PRIOR * step @ step) - self._mean_iou(moved(step))

        start = np.zeros(1 + len(field.trust))
        bounds = [(-_WIDEST_STEP, _WIDEST_STEP)] * len(start)
        options = {"maxfev": _TRIALS, "final_tr_radius": 0.2}
        search = partial(
            scipy.optimize.minimize, loss, method="COBYQA", bounds=bounds, options=options
        )
        best = search(start)
        # Where the edges erase every object, as they easily do in a volume, no small step helps.
        if np.ptp(self._found(moved(best.x), "labels")) == 0:
            start[1:] = _WIDEST_STEP / 2
            best = min(best, search(start), key=lambda found: found.fun)
        return moved(best.x)

    def best_sharpness(self, field: Field) -> float:
        """The power, at most 1, that gives overconfident marginals the least log loss."""
        marginals = self._found(field, "marginals")

        def loss(log_power: float) -> float:
            right = tempered(marginals, math.exp(log_power))[np.arange(len(marginals)), self._truth]
            return -float(self._weights @ np.log(right + _LEAST_PROBABILITY))

        bounds, options = (-_WIDEST_STEP, 0), {"xatol": 0.05}
        return math.exp(scipy.optimize.minimize_scalar(loss, bounds=bounds, options=options).x)

    def _mean_iou(self, field: Field) -> float:
        labels = self._found(field, "labels")
        both, either, true = class_overlaps(labels, self._truth, len(field.bias), self._weights)
        return float(np.mean(both[true > 0] / either[true > 0]))

    def _found(self, field: Field, part: str) -> Array:
        """A part of each example's solution, at the pixels whose labels are known, end to end."""

        def of_example(example: Example) -> Any:
            patch, labels = example
            return getattr(self._solver(field.crf(patch)), part)[labels >= 0]

        return np.concatenate(parallel_map(of_example, self._examples))
