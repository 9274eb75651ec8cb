"""Whole labellings of a chain: their energy, exact samples, and the k best."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import require_memory
from gridcrf._engine.chain import Filtered, belief_costs, forward, look_back
from gridcrf._engine.chain_costs import Chain, Labels, edge_into
from gridcrf._engine.chain_rows import Floats
from gridcrf._engine.jit import kernel


@kernel
def step_energies(chain: Chain, labels: Labels) -> Floats:
    """What each step of a labelling costs, with the edge that ends there."""
    energies = np.empty(len(labels))
    for step in range(len(labels)):
        index, weight = edge_into(chain, step)
        energies[step] = chain.unary[step, labels[step]]
        if weight:
            energies[step] += weight * chain.tables[index, labels[step - 1], labels[step]]
    return energies


def sample(chain: Chain, count: int, generator: np.random.Generator) -> Labels:
    """Draw (count, T) independent labellings: filter forwards, then draw backwards."""
    length = len(chain.unary)
    require_memory(8 * count * length, f"{count} samples of {length} steps")
    filtered = forward(chain)
    labels = np.zeros((length, count), np.intp)
    size = max(2**16 // count, 1)
    for start in reversed(range(0, length, size)):
        _draw(chain, filtered, generator.random((min(size, length - start), count)), start, labels)
    return labels.T


@kernel
def _draw(chain: Chain, filtered: Filtered, uniforms: Floats, start: int, labels: Labels) -> None:
    n_labels = chain.unary.shape[1]
    before, chances = np.empty(n_labels), np.empty((n_labels, n_labels))
    # The step at which each row of `chances` was last worked out: samples share the rows.
    known_at = np.full(n_labels, -1)
    for step in range(start + len(uniforms) - 1, start - 1, -1):
        belief_costs(chain, filtered, step, before)
        # Nothing follows the last step, just as no edge ends at step 0.
        following = (step + 1) % len(labels)
        for n in range(labels.shape[1]):
            given = labels[following, n]
            if known_at[given] != step:
                known_at[given] = step
                look_back(chain, following, given, before, chances[given])
            rest = uniforms[step - start, n]
            for k in range(n_labels):
                if rest >= 0.0 and chances[given, k] > 0.0:
                    labels[step, n] = k
                    rest -= chances[given, k]


class _Ranking(NamedTuple):
    """For each label of a step, the k cheapest paths that end there, in order."""

    costs: Floats  # (2, K, k), for even and for odd steps
    parents: NDArray[np.int32]  # (T, K, k) the path of the step before, as label * k + rank


def k_best(chain: Chain, k: int) -> Labels:
    """The (k, T) labellings of least energy, in order; fewer if fewer are allowed."""
    length, n_labels = chain.unary.shape
    if length == 0:
        return np.empty((1, 0), np.intp)
    k = min(k, n_labels ** min(length, 64))
    require_memory(4 * (length + 8) * (n_labels + 2) * k, f"the {k} best of {length} steps")
    ranking = _Ranking(np.full((2, n_labels, k), np.inf), np.zeros((length, n_labels, k), np.int32))
    ranking.costs[0, :, 0] = chain.unary[0]
    size = max(2**23 // (k * n_labels**2), 1)
    for start in range(1, length, size):
        _rank(chain, ranking, start, min(start + size, length))

    final = ranking.costs[(length - 1) % 2].ravel()
    paths = np.argsort(final, kind="stable")[:k]
    return _trace_back(ranking, paths[final[paths] < np.inf])


@kernel
def _rank(chain: Chain, ranking: _Ranking, start: int, stop: int) -> None:
    """Merge the previous step's K sorted lists into one for each label."""
    costs, parents = ranking
    _, n_labels, k = costs.shape
    taken = np.empty(n_labels, np.intp)
    for step in range(start, stop):
        index, weight = edge_into(chain, step)
        for j in range(n_labels):
            taken.fill(0)
            for rank in range(k):
                source, least = 0, np.inf
                for i in range(n_labels):
                    cost = costs[1 - step % 2, i, taken[i]]
                    if weight:
                        cost += weight * chain.tables[index, i, j]
                    if cost < least:
                        source, least = i, cost
                costs[step % 2, j, rank] = least + chain.unary[step, j]
                parents[step, j, rank] = source * k + taken[source]
                taken[source] += 1


@kernel
def _trace_back(ranking: _Ranking, paths: Labels) -> Labels:
    length, _, k = ranking.parents.shape
    labels = np.empty((len(paths), length), np.intp)
    for n in range(len(paths)):
        path = paths[n]
        for step in range(length - 1, -1, -1):
            labels[n, step] = path // k
            path = ranking.parents[step, path // k, path % k]
    return labels
