"""Moves: every pixel chooses between two labels, and a minimum cut chooses for all at once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._model import OFFSETS, EdgeCosts, pair_cost
from gridcrf.solvers._max_flow import SOURCE, Graph, minimum_cut

# Stands in for +inf, so that a move from a forbidden labelling still breaks fewer rules if it
# can. Being a power of two, its multiples add and cancel exactly.
_FORBIDDEN = 2.0**960
_ROUNDING = 1e-12

Labels = NDArray[np.int32]


class Costs(NamedTuple):
    """A model as moves read it."""

    unary: NDArray[Any]  # (K, H, W), since a move reads few labels of many pixels
    edges: EdgeCosts


class Move(NamedTuple):
    """A pixel with label `k` takes `first[k]` or `second[k]`. Ties go to the first."""

    first: NDArray[np.uint32]
    second: NDArray[np.uint32]


def expansion(alpha: int, n_labels: int) -> Move:
    """Each pixel keeps its label or takes `alpha`."""
    return Move(np.arange(n_labels, dtype=np.uint32), np.full(n_labels, alpha, np.uint32))


def swap(alpha: int, beta: int, n_labels: int) -> Move:
    """Each pixel that has one of the two labels takes either."""
    first, second = np.arange(n_labels, dtype=np.uint32), np.arange(n_labels, dtype=np.uint32)
    first[beta], second[alpha] = alpha, beta
    return Move(first, second)


def make_move(move: Move, costs: Costs, graph: Graph, labels: Labels) -> int:
    """Make the best move of its kind in place, and return how many pixels changed."""
    minimum_cut(graph, lambda *rows: _write_rows(move, costs, graph, labels, rows))
    return _follow_cut(move, graph.tree, labels.reshape(-1))


@inline
def _unary_cost(costs: Costs, label: int, y: int, x: int) -> float:
    return min(np.float64(costs.unary[label, y, x]), _FORBIDDEN)


@inline
def _edge_cost(costs: Costs, edge: tuple[int, int, int], a: int, b: int) -> float:
    return min(pair_cost(costs.edges, edge, a, b), _FORBIDDEN)


@inline
def _edge_as_arcs(
    neither: float, far: float, near: float, both: float
) -> tuple[float, float, float, float]:
    """Rewrite an edge's four costs, named for the ends that take their second label.

    Returns what the near and the far end gain by the second label, then the capacities of the
    arcs onward and back. Only minima of rows and columns are subtracted (Kolmogorov and Rother
    2007), so a huge cost lands on the choice that it forbids and never swallows a small one.
    """
    raise_far = far > near
    top, bottom = min(neither, far), min(near, both)
    neither, far, near, both = neither - top, far - top, near - bottom, both - bottom
    left, right = min(neither, near), min(far, both)
    neither, far, near, both = neither - left, far - right, near - left, both - right
    # What is left on the diagonal is not submodular. Raising the dearer mixed choice by that much
    # leaves terms in one pixel, and a move that still cannot raise the energy (Rother et al. 2005).
    near_gain = top - bottom + (neither if raise_far else -both)
    far_gain = left - right + (-both if raise_far else neither)
    return near_gain, far_gain, near, far


@lean_kernel
def _write_rows(
    move: Move, costs: Costs, graph: Graph, labels: Labels, rows: tuple[int, int]
) -> None:
    """Write the nodes of some rows, with the source standing for the second label."""
    (top, bottom), (height, width) = rows, labels.shape
    start, stop = top * width, bottom * width
    # Edges from the row above are read again here, so that no block writes into another.
    for y in range(max(top - 1, 0), bottom):
        if y + 1 < bottom:
            _write_unary(move, costs, graph, labels, y + 1)
        if y == 0 == top:
            _write_unary(move, costs, graph, labels, 0)
        for d in range(len(graph.offsets) // 2):
            dy, dx = OFFSETS[d]
            if not top <= y + dy < height:
                continue
            for x in range(max(0, -dx), width - max(0, dx)):
                here, there = np.uint32(labels[y, x]), np.uint32(labels[y + dy, x + dx])
                a, b = move.first[here], move.second[here]
                c, e = move.first[there], move.second[there]
                if a == b and c == e:
                    continue
                edge = (d, y, x)
                near_gain, far_gain, onward, back = _edge_as_arcs(
                    _edge_cost(costs, edge, a, c),
                    _edge_cost(costs, edge, a, e),
                    _edge_cost(costs, edge, b, c),
                    _edge_cost(costs, edge, b, e),
                )
                p, q = np.uint32(y * width + x), np.uint32((y + dy) * width + x + dx)
                if p >= start:
                    graph.terminal[p] += near_gain
                    graph.capacity[p, 2 * d] = onward
                if q < stop:
                    graph.terminal[q] += far_gain
                    graph.capacity[q, 2 * d + 1] = back


@inline
def _write_unary(move: Move, costs: Costs, graph: Graph, labels: Labels, y: int) -> None:
    for x in range(graph.width):
        p, label = np.uint32(y * graph.width + x), np.uint32(labels[y, x])
        first, second = move.first[label], move.second[label]
        graph.terminal[p] = _unary_cost(costs, first, y, x) - _unary_cost(costs, second, y, x)
        for arc in range(len(graph.offsets)):
            graph.capacity[p, arc] = 0


@lean_kernel
def _follow_cut(move: Move, tree: NDArray[np.uint8], labels: Labels) -> int:
    changed = 0
    for p in range(len(labels)):
        old = np.uint32(labels[p])
        new = move.second[old] if tree[p] == SOURCE else move.first[old]
        changed += new != old
        labels[p] = new
    return changed


@lean_kernel
def is_better(costs: Costs, new: Labels, old: Labels) -> bool:
    """Whether `new` has less energy than `old`, by more than rounding could explain.

    Differences are summed term by term, so the terms that both share hide nothing, however large.
    """
    height, width = new.shape
    gain = size = 0.0
    for y in range(height):
        for x in range(width):
            if new[y, x] != old[y, x]:
                term = _unary_cost(costs, old[y, x], y, x) - _unary_cost(costs, new[y, x], y, x)
                gain, size = gain + term, size + abs(term)
        for d in range(len(costs.edges[0])):
            dy, dx = OFFSETS[d]
            if y + dy < height:
                for x in range(max(0, -dx), width - max(0, dx)):
                    before = old[y, x], old[y + dy, x + dx]
                    after = new[y, x], new[y + dy, x + dx]
                    if before != after:
                        edge = (d, y, x)
                        term = _edge_cost(costs, edge, *before) - _edge_cost(costs, edge, *after)
                        gain, size = gain + term, size + abs(term)
    return gain > _ROUNDING * size
