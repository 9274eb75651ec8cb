"""The one-row lattice's exact inference, with 1-D arguments."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridcrf._checks import plain_array, require_memory
from gridcrf._engine import chain as engine
from gridcrf._engine.chain import Posterior as Posterior
from gridcrf._engine.chain_costs import Chain, Labels, as_chain
from gridcrf._engine.chain_viterbi import best_path
from gridcrf._models.grid import refuse_nan
from gridcrf._models.pairwise import DistanceTerm


class BestPath(NamedTuple):
    """A labelling of least energy.

    Attributes
    ----------
    labels : (T,) array of integers
    energy : float
    """

    labels: Labels
    energy: float


def forward_backward(
    unary: ArrayLike, pairwise: DistanceTerm | ArrayLike, *, edge_marginals: bool = True
) -> Posterior:
    """Compute the exact marginals and log Z of a chain, in O(T K^2).

    A labelling `y` has probability `exp(-E(y)) / Z`, where::

        E(y) = sum over t of unary[t, y_t] + sum over t of pairwise[t, y_t, y_(t + 1)]

    Parameters
    ----------
    unary : (T, K) array
        The cost of each label at each step. `+inf` forbids a label.
    pairwise : (K, K) or (T - 1, K, K) array, or a term such as `Potts`
        The cost of each pair: the row is a step's label and the column is the next one's.
    edge_marginals : bool
        False saves the time and the memory of the (T - 1, K, K) edge marginals.

    Returns
    -------
    Posterior
        With `marginals`, `edge_marginals` (or None) and `log_z`.

    Raises
    ------
    ValueError
        If every labelling is forbidden.
    """
    chain = _checked_chain(unary, pairwise)
    if edge_marginals:
        size = chain.unary.nbytes * chain.unary.shape[1]
        require_memory(size, f"edge_marginals=True with unary of shape {chain.unary.shape}")
    return engine.forward_backward(*chain, edge_marginals)


def viterbi(unary: ArrayLike, pairwise: DistanceTerm | ArrayLike) -> BestPath:
    """Find a labelling of least energy of a chain, in O(T K^2).

    Parameters
    ----------
    unary : (T, K) array
    pairwise : (K, K) or (T - 1, K, K) array, or a term such as `Potts`
        Costs, as for `forward_backward`.

    Returns
    -------
    BestPath
        With `labels` and their `energy`. Ties go to the lower label, from the last step back.

    Raises
    ------
    ValueError
        If every labelling is forbidden.
    """
    chain = _checked_chain(unary, pairwise)
    labels, energy = best_path(chain)
    if energy == np.inf:
        engine.forward(chain)  # Raises, and names the position to blame.
    return BestPath(labels, energy)


def _checked_chain(unary: ArrayLike, pairwise: DistanceTerm | ArrayLike) -> Chain:
    unary = plain_array("unary", unary)
    if unary.ndim != 2 or unary.shape[1] == 0:
        raise ValueError(f"unary must have shape (T, K) with K at least 1, got {unary.shape}")
    length, n_labels = unary.shape
    if isinstance(pairwise, DistanceTerm):
        pairwise = pairwise.table(n_labels)
    tables = plain_array("pairwise", pairwise)
    shared, by_edge = (n_labels, n_labels), (max(length - 1, 0), n_labels, n_labels)
    if tables.shape not in (shared, by_edge):
        raise ValueError(
            f"pairwise must have shape (K, K) = {shared} or (T - 1, K, K) = {by_edge}, "
            f"got {tables.shape}"
        )
    for name, costs in ("unary", unary), ("pairwise", tables):
        if costs.size:
            refuse_nan(name, costs)
    return as_chain(unary, tables.reshape(-1, *shared), None)
