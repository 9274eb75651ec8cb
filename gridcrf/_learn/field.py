"""A lattice CRF whose parameters are learned.

The cost of label k at a pixel is `bias[k] - sum over j of trust[j] * evidence[j, k]`, where each
piece of evidence is a log-probability. The cost of labels a and b on an edge in direction d is
`compatibility[d, a, b] * sum over j of contrast[d, j] * affinities[j, d]`.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from gridcrf._checks import Progress
from gridcrf._engine.threads import parallel_map
from gridcrf._learn.inputs import Array
from gridcrf._learn.objectives import Objective
from gridcrf._models.grid import GridCRF
from gridcrf._optimise import Floats, minimise

_EVALUATIONS = 16
# Pixels are far from independent, so the prior is set against the mean loss, not the sum.
_PRIOR = 1e-4
_LONGEST_STEP = 15  # A line search may try anything, and costs must stay finite.


class Patch(NamedTuple):
    """What a field sees of a piece of an image."""

    evidence: Array  # (J, K, ...)
    affinities: Array  # (B, D, ...), from 0 to 1: how alike the two ends of each edge are


Example = tuple[Patch, Array]  # with its labels, negative where unknown


class Field(NamedTuple):
    bias: Array  # (K,)
    trust: Array  # (J,)
    contrast: Array  # (D, B)
    compatibility: Array  # (D, K, K), zero on the diagonal

    def crf(self, patch: Patch) -> GridCRF:
        unary = np.tensordot(patch.evidence, -self.trust, (0, 0))
        unary += self.bias.reshape(-1, *[1] * (unary.ndim - 1))
        weights = mixed_affinities(self.contrast, patch.affinities)
        return GridCRF(np.moveaxis(unary, 0, -1), self.compatibility, weights, 2 * len(weights))

    def stronger(self, factor: float) -> "Field":
        return self._replace(contrast=self.contrast * factor)

    def moved(self, step: Floats) -> "Field":
        """Scale each pairwise parameter by exp(step), so that none changes sign."""
        factors = np.exp(step.clip(-_LONGEST_STEP, _LONGEST_STEP)).astype(self.trust.dtype)
        first, second = np.split(factors, [self.contrast.size])
        return self._replace(
            contrast=self.contrast * first.reshape(self.contrast.shape),
            compatibility=self.compatibility * second.reshape(self.compatibility.shape),
        )


def mixed_affinities(contrast: Array, affinities: Array) -> Array:
    return np.asarray(np.einsum("dj,jd...->d...", contrast, affinities))


def potts_field(
    n_classes: int, trust: Sequence[float], n_affinities: int, n_directions: int
) -> Field:
    """Where fitting starts, and what it falls back on where the examples say little."""
    return Field(
        np.zeros(n_classes, np.float32),
        np.array(trust, np.float32),
        np.full((n_directions, n_affinities), 3 / n_affinities, np.float32),
        np.tile(1 - np.eye(n_classes, dtype=np.float32), (n_directions, 1, 1)),
    )


def fit_pairwise(
    start: Field, examples: Sequence[Example], objective: Objective, progress: Progress
) -> Field:
    """`start` with the contrast weights and compatibilities that minimise `objective`."""
    tried: list[tuple[float, Floats]] = []

    def penalised(step: Floats) -> tuple[float, Floats]:
        if len(tried) == _EVALUATIONS:
            raise StopIteration
        progress(len(tried), _EVALUATIONS)
        loss, gradient = mean_loss(start.moved(step), examples, objective)
        tried.append((loss + _PRIOR * float(step @ step), step.copy()))
        return tried[-1][0], gradient + 2 * _PRIOR * step

    # Where sum-product has not converged, its loss and gradient disagree and a line search could
    # go on and on. So it is evaluations that are limited, not iterations.
    with suppress(StopIteration):
        still = np.zeros(start.contrast.size + start.compatibility.size)
        minimise(penalised, still, max_iter=_EVALUATIONS, tol=1e-2)
    return start.moved(min(tried, key=lambda trial: trial[0])[1])


def mean_loss(
    field: Field, examples: Sequence[Example], objective: Objective
) -> tuple[float, Floats]:
    """The loss for each known label, and its gradient by the step of `field.moved`."""

    def of_example(example: Example) -> Floats:
        patch, labels = example
        loss = objective(field.crf(patch), labels)
        affinities = patch.affinities.reshape(*patch.affinities.shape[:2], -1)
        by_contrast = np.einsum("jdp,dp->dj", affinities, loss.weights.reshape(-1, labels.size))
        parts = [loss.value], field.contrast * by_contrast, field.compatibility * loss.tables
        return np.concatenate(parts, axis=None, dtype=np.float64)

    known = sum(np.count_nonzero(labels >= 0) for _, labels in examples)
    mean = np.sum(parallel_map(of_example, examples), axis=0) / known
    return float(mean[0]), mean[1:]
