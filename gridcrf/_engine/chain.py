"""Exact inference on a chain: forward-backward and Viterbi, in float64.

Forward-backward multiplies normalised probabilities, which is fast but loses a
label once it is some 700 nats behind the best. That is harmless while every label
of the next step still receives a sizeable message, so each step checks just this,
and a step that fails the check is done again with costs, where nothing underflows.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.chain_costs import (
    Chain,
    Labels,
    Scratch,
    as_chain,
    edge_into,
    scratch_for,
    spans,
)
from gridcrf._engine.chain_rows import (
    Floats,
    excess,
    exponentiate,
    row_minimum,
    softmin,
)
from gridcrf._engine.chain_viterbi import best_path
from gridcrf._engine.jit import kernel, lean_kernel
from gridcrf._engine.simd import LANES, full_like, load, store

# If no message is smaller, whatever underflowed (below 1e-308) cannot have mattered.
_SAFE_MESSAGE = 1e-100


class Filtered(NamedTuple):
    """What the forward pass knows about each step, from the steps up to it."""

    beliefs: Floats  # (T, K) probabilities of the labels
    messages: Floats  # (T, K) the beliefs before the step's own unary, up to a factor
    in_costs: NDArray[np.bool_]  # (T,) whether the message is stored as costs
    log_scales: Floats  # (T,) adds up to log Z, over any stretch between two cuts


class Posterior(NamedTuple):
    """The exact distribution over the labellings of a chain.

    Attributes
    ----------
    marginals : (T, K) array
        The probability of each label at each step.
    edge_marginals : (T - 1, K, K) array or None
        The probability of label ``i`` at step ``t`` and ``j`` at step ``t + 1``.
    log_z : float
        The log of the sum of ``exp(-energy)`` over all labellings.
    """

    marginals: Floats
    edge_marginals: Floats | None
    log_z: float


class ForbiddenChainError(ValueError):
    """Every labelling has infinite energy; the first argument is where that shows."""

    def __str__(self) -> str:
        return f"every labelling is forbidden: no label is possible at position {self.args[0]}"


def forward_backward(
    unary: NDArray[Any], tables: NDArray[Any], weights: NDArray[Any] | None, edge_marginals: bool
) -> Posterior:
    """Return the marginals and log Z of a chain, or raise if it has no labelling."""
    chain = as_chain(unary, tables, weights)
    length, n_labels = unary.shape
    filtered = forward(chain)
    edges = np.zeros((max(length - 1, 0) if edge_marginals else 0, n_labels, n_labels))
    marginals = backward(chain, filtered, edges)
    if edge_marginals and weights is not None:
        cuts = np.flatnonzero(weights == 0)
        edges[cuts] = marginals[cuts, :, None] * marginals[cuts + 1, None, :]
    return Posterior(marginals, edges if edge_marginals else None, float(filtered.log_scales.sum()))


def viterbi(unary: NDArray[Any], tables: NDArray[Any], weights: NDArray[Any] | None) -> Labels:
    """Return a labelling of least energy."""
    return best_path(as_chain(unary, tables, weights))[0]


def forward(chain: Chain) -> Filtered:
    """Run the forward pass, or raise `ForbiddenChainError`."""
    length = len(chain.unary)
    filtered = Filtered(
        np.empty_like(chain.unary),
        np.empty_like(chain.unary),
        np.zeros(length, np.bool_),
        np.empty(length),
    )
    scratch = scratch_for(chain)
    for start, stop in spans(chain):
        reached = _forward(chain, filtered, scratch, start, stop)
        if reached < stop:
            raise ForbiddenChainError(reached)
    return filtered


def backward(chain: Chain, filtered: Filtered, edges: Floats) -> Floats:
    """Turn the beliefs into marginals, in place, and add the edge marginals to `edges`.

    `edges` holds a (K, K) table for each edge, or one for their sum, or none at all.
    Edges of weight 0 add nothing.
    """
    scratch = scratch_for(chain)
    for start, stop in reversed(spans(chain)):
        _backward(chain, filtered, edges, scratch, start, stop)
    return filtered.beliefs


@kernel
def _load_potentials(chain: Chain, step: int, transpose: np.bool_, potentials: Floats) -> float:
    """Fill `potentials` with exp(least - costs) for the edge into `step`, and return `least`."""
    index, weight = edge_into(chain, step)
    n_labels, least = len(potentials), np.inf
    for i in range(n_labels):
        for j in range(n_labels):
            cost = weight * (chain.tables[index, j, i] if transpose else chain.tables[index, i, j])
            potentials[i, j] = cost
            least = cost if cost < least else least
    for i in range(n_labels):
        for j in range(n_labels):
            potentials[i, j] = excess(potentials[i, j], least)
    exponentiate(potentials)
    return least


@kernel
def belief_costs(chain: Chain, filtered: Filtered, step: int, costs: Floats) -> float:
    """Fill `costs` with the step's beliefs as costs, lost labels included.

    Returns the constant that was taken off to make their minimum 0.
    """
    offset, least = row_minimum(chain.unary, step, len(costs)), np.inf
    for k in range(len(costs)):
        message = filtered.messages[step, k]
        costs[k] = message if filtered.in_costs[step] else -math.log(message)
        costs[k] += excess(chain.unary[step, k], offset)
        least = costs[k] if costs[k] < least else least
    for k in range(len(costs)):
        costs[k] = excess(costs[k], least)
    return least + offset


@kernel
def look_back(chain: Chain, step: int, label: int, before: Floats, chances: Floats) -> float:
    """Fill `chances` with the distribution of the previous label, given `label` at `step`.

    `before` holds the previous step's `belief_costs`. Returns the message to `label`, as a cost.
    """
    index, weight = edge_into(chain, step)
    for i in range(len(before)):
        chances[i] = before[i] + (weight * chain.tables[index, i, label] if weight else 0.0)
    return softmin(chances)


@kernel
def _forward_in_costs(chain: Chain, filtered: Filtered, step: int) -> float:
    """Make one forward step with costs, and return its share of log Z."""
    beliefs, messages = filtered.beliefs[step], filtered.messages
    before = np.empty(len(beliefs))
    belief_costs(chain, filtered, step - 1, before)
    for j in range(len(before)):
        messages[step, j] = look_back(chain, step, j, before, beliefs)
    offset = row_minimum(messages, step, len(before))
    for j in range(len(before)):
        messages[step, j] = excess(messages[step, j], offset)
    filtered.in_costs[step] = True
    offset += belief_costs(chain, filtered, step, beliefs)
    return softmin(before) - softmin(beliefs) - offset


@lean_kernel
def _forward(chain: Chain, filtered: Filtered, scratch: Scratch, start: int, stop: int) -> int:
    """Filter a span of steps. Returns `stop`, or the first step with no possible label."""
    beliefs, messages, _, log_scales = filtered
    potentials, _, message = scratch
    n_labels = beliefs.shape[1]
    for step in range(start, stop):
        offset = row_minimum(chain.unary, step, n_labels)
        log_scales[step] = -offset
        for k in range(n_labels):
            beliefs[step, k] = excess(chain.unary[step, k], offset)
    exponentiate(beliefs[start:stop])

    loaded, table_offset, scale = (0, 0.0), 0.0, 1.0
    for step in range(start, stop):
        edge = edge_into(chain, step)
        if edge[1] == 0.0:
            for j in range(n_labels):
                message[0, j] = 1.0
        else:
            if edge != loaded:
                loaded, table_offset = edge, _load_potentials(chain, step, np.False_, potentials)
            log_scales[step] -= table_offset
            for j in range(0, n_labels, LANES):
                sums = beliefs[step - 1, 0] * load(potentials, (0, j))
                for i in range(1, n_labels):
                    sums += beliefs[step - 1, i] * load(potentials, (i, j))
                store(message, (0, j), sums)

        total, unsafe = 0.0, False
        for j in range(n_labels):
            total += beliefs[step, j] * message[0, j]
            unsafe |= message[0, j] < _SAFE_MESSAGE
        if unsafe:
            log_scales[step] = _forward_in_costs(chain, filtered, step)
        else:
            for j in range(n_labels):
                messages[step, j] = message[0, j]
                beliefs[step, j] *= message[0, j] / total
            # A logarithm costs as much as a small step, so the totals of a stretch share one.
            scale *= total
        if not 1e-150 < scale < 1e150 or step + 1 == stop or edge_into(chain, step + 1)[1] == 0.0:
            log_scales[step] += math.log(scale)
            scale = 1.0
        if log_scales[step] == -np.inf:
            return step
    return stop


@kernel
def _backward_in_costs(chain: Chain, filtered: Filtered, step: int, edges: Floats) -> None:
    """Make one backward step, from `step` to the one before, with costs."""
    marginals = filtered.beliefs
    before, chances = np.empty(marginals.shape[1]), np.empty(marginals.shape[1])
    belief_costs(chain, filtered, step - 1, before)
    for i in range(len(before)):
        marginals[step - 1, i] = 0.0
    for j in range(len(before)):
        if marginals[step, j] > 0.0:
            look_back(chain, step, j, before, chances)
            for i in range(len(before)):
                pair = chances[i] * marginals[step, j]
                marginals[step - 1, i] += pair
                if len(edges):
                    edges[min(step, len(edges)) - 1, i, j] += pair


@lean_kernel
def _backward(
    chain: Chain, filtered: Filtered, edges: Floats, scratch: Scratch, start: int, stop: int
) -> None:
    """Carry the marginals across the edges that end in a span of steps.

    The pair (i, j) has probability belief[i] * potential[i, j] * marginal[j] / message[j].
    """
    marginals, messages, in_costs, _ = filtered
    transposed, pairs, rows = scratch
    n_labels = marginals.shape[1]
    loaded = (0, 0.0)
    for step in range(stop - 1, max(start, 1) - 1, -1):
        edge = edge_into(chain, step)
        if edge[1] == 0.0:
            continue
        if in_costs[step]:
            _backward_in_costs(chain, filtered, step, edges)
        else:
            if edge != loaded:
                loaded = edge
                _load_potentials(chain, step, np.True_, transposed)
            for k in range(n_labels):
                rows[0, k] = marginals[step - 1, k]
                rows[1, k] = marginals[step, k] / messages[step, k]
            for i in range(0, n_labels, LANES):
                before = load(rows, (0, i))
                sums = full_like(before, 0.0)
                for j in range(n_labels):
                    term = rows[1, j] * load(transposed, (j, i))
                    sums += term
                    if len(edges):
                        store(pairs, (j, i), load(pairs, (j, i)) + before * term)
                store(rows, (0, i), sums)
            for k in range(n_labels):
                marginals[step - 1, k] *= rows[0, k]
            if len(edges) > 1:
                _move_pairs(pairs, edges, step - 1)
    if len(edges) == 1:
        _move_pairs(pairs, edges, np.intp(0))


@kernel
def _move_pairs(pairs: Floats, edges: Floats, slot: int | np.intp) -> None:
    for i in range(len(pairs)):
        for j in range(len(pairs)):
            edges[slot, i, j] += pairs[j, i]
            pairs[j, i] = 0.0
