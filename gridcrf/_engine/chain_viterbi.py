"""The labelling of least energy of a chain."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.chain_costs import (
    Chain,
    Labels,
    Scratch,
    edge_into,
    scratch_for,
    spans,
)
from gridcrf._engine.chain_rows import excess, row_minimum
from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.simd import LANES, full_like, load, minimum, store, where

# (T, K): the previous label on the cheapest path to each label of each step.
_Parents = NDArray[np.unsignedinteger[Any]]
# Up to here, a trip through a mostly empty vector takes longer than the scalar loop.
_FEW_LABELS = 4


def best_path(chain: Chain) -> tuple[Labels, float]:
    """A labelling and its energy, which is +inf if every labelling is forbidden.

    Ties go to the lower label, from the end back.
    """
    length, n_labels = chain.unary.shape
    parents = np.empty((length, n_labels), np.min_scalar_type(n_labels - 1))
    scratch, labels = scratch_for(chain), np.empty(length, np.intp)
    energy = sum(_extend_paths(chain, parents, scratch, *span) for span in spans(chain))
    final = scratch.rows[(length - 1) % 2, :n_labels]
    last = int(final.argmin())
    _trace_back(parents, last, labels)
    return labels, float(energy + final[last])


@lean_kernel
def _extend_paths(
    chain: Chain, parents: _Parents, scratch: Scratch, start: int, stop: int
) -> float:
    """Extend the cheapest path to each label through a span of steps.

    Even and odd steps keep the paths' costs in a row each. Each step takes the previous one's
    least cost off them, which keeps them precise. Returns the sum of what was taken off.
    """
    n_labels = len(scratch.table)
    if n_labels == 2:  # A constant lets the compiler unroll the loops over labels.
        return _extend(chain, parents, scratch, range(start, stop), 2)
    return _extend(chain, parents, scratch, range(start, stop), n_labels)


@inline
def _extend(
    chain: Chain, parents: _Parents, scratch: Scratch, steps: range, n_labels: int
) -> float:
    table, chosen, costs = scratch
    loaded, offset = (-1, 0.0), 0.0
    for step in steps:
        index, weight = edge = edge_into(chain, step)
        if edge != loaded:
            loaded = edge
            for i in range(n_labels):
                for j in range(n_labels):
                    table[i, j] = weight * chain.tables[index, i, j] if weight else 0.0
        now, before = step & 1, ~step & 1
        least = row_minimum(costs, before, n_labels)
        offset += least
        if n_labels <= _FEW_LABELS:
            for j in range(n_labels):
                parent, best = 0, costs[before, 0] + table[0, j]
                for i in range(1, n_labels):
                    cost = costs[before, i] + table[i, j]
                    parent = i if cost < best else parent
                    best = cost if cost < best else best
                costs[now, j] = excess(best, least) + chain.unary[step, j]
                parents[step, j] = parent
        else:
            _choose_parents(scratch, now, before)
            for j in range(n_labels):
                costs[now, j] = excess(costs[now, j], least) + chain.unary[step, j]
                parents[step, j] = np.int32(chosen[0, j])
    return offset


@inline
def _choose_parents(scratch: Scratch, now: int, before: int) -> None:
    table, chosen, costs = scratch
    for j in range(0, len(table), LANES):
        best = costs[before, 0] + load(table, (0, j))
        parent = full_like(best, 0.0)
        for i in range(1, len(table)):
            cost = costs[before, i] + load(table, (i, j))
            parent, best = where(cost < best, i, parent), minimum(cost, best)
        store(costs, (now, j), best)
        store(chosen, (0, j), parent)


@lean_kernel
def _trace_back(parents: _Parents, label: int, labels: Labels) -> None:
    for step in range(len(labels) - 1, -1, -1):
        labels[step] = label
        label = parents[step, np.uintp(label)]  # Unsigned spares the test for < 0.
