"""Two ways to measure how well a lattice CRF explains a labelling, with their gradients.

Labels are negative where unknown. Models have weights, and a table for each direction.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gridcrf._learn.inputs import Array
from gridcrf._models.grid import GridCRF, edge_weights
from gridcrf.solvers import SumProduct
from gridcrf.solvers._solve import solve

_SWEEPS = 20
_TOLERANCE = 1e-3


class Loss(NamedTuple):
    """A summed loss, and its derivative by the model's pairwise arrays."""

    value: float
    weights: Array  # (D, ...)
    tables: Array  # (D, K, K)


Objective = Callable[[GridCRF, Array], Loss]


def pseudo_likelihood(crf: GridCRF, labels: Array) -> Loss:
    """-log P(label | the neighbours' labels), over the known pixels (Besag 1975).

    An unknown neighbour is left out.
    """
    weights, tables = edge_weights(crf), np.asarray(crf.pairwise)
    truth = _one_hot(labels, crf)
    costs = crf.unary.copy()
    for d, table in enumerate(tables):
        here, there = crf._stencil.ends(d)
        weight = weights[d][here][..., None]
        costs[here] += weight * (truth[there] @ table.T)
        costs[there] += weight * (truth[here] @ table)

    costs -= costs.min(axis=-1, keepdims=True)
    odds = np.exp(-costs)
    total = odds.sum(axis=-1, keepdims=True)
    value = (truth * (costs + np.log(total))).sum(dtype=np.float64)
    error = truth - odds / total * (labels >= 0)[..., None]

    by_weight, by_table = np.zeros_like(weights), np.zeros_like(tables)
    axes = range(labels.ndim)
    for d, table in enumerate(tables):
        here, there = crf._stencil.ends(d)
        for near, far in (error[here], truth[there]), (truth[here], error[there]):
            by_weight[d][here] += np.einsum("...k,...k->...", near @ table, far)
            by_table[d] += np.tensordot(weights[d][here][..., None] * near, far, (axes, axes))
    return Loss(float(value), by_weight, by_table)


def likelihood(crf: GridCRF, labels: Array) -> Loss:
    """-log P(the known labels), with the unknown ones summed out, by Bethe's approximation.

    That is the free energy with the known labels clamped, less the free energy without.
    """
    contradicts = (labels[..., None] >= 0) & (_one_hot(labels, crf) == 0)
    clamped = GridCRF(np.where(contradicts, np.inf, crf.unary), crf.pairwise, crf.weights)
    held, free = _free_energy(clamped), _free_energy(crf)
    return Loss(held.value - free.value, held.weights - free.weights, held.tables - free.tables)


OBJECTIVES: dict[str, Objective] = {
    "likelihood": likelihood,
    "pseudo-likelihood": pseudo_likelihood,
}


def _free_energy(crf: GridCRF) -> Loss:
    """-log Z, whose derivatives are those of the energy, averaged under the marginals."""
    found = solve(crf, SumProduct(edge_marginals=True), _SWEEPS, _TOLERANCE)
    assert found.log_z is not None and found.edge_marginals is not None
    weights, tables = edge_weights(crf), np.asarray(crf.pairwise)
    pairs = found.edge_marginals.reshape(len(tables), -1, crf.n_labels**2)
    by_weight = pairs @ tables.reshape(len(tables), -1, 1)
    by_table = weights.reshape(len(tables), 1, -1) @ pairs
    return Loss(-found.log_z, by_weight.reshape(weights.shape), by_table.reshape(tables.shape))


def _one_hot(labels: Array, crf: GridCRF) -> Array:
    return np.equal(labels[..., None], np.arange(crf.n_labels)).astype(crf.unary.dtype)
