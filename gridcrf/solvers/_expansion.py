"""Alpha-expansion: each pixel keeps its label or takes the label alpha."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._model import OFFSETS, GridCRF, edge_weights
from gridcrf._pairwise import DistanceTerm
from gridcrf.solvers._max_flow import SOURCE, Graph, minimum_cut
from gridcrf.solvers._moves import Costs, Labels, edge_as_arcs, unary_cost

_LARGEST_PLAIN_COST = 1e100


class PlainEdges(NamedTuple):
    """Most edges join equal labels, and under a distance term each is then two equal arcs."""

    apply: bool
    profile: NDArray[np.float64]  # the cost at each distance; 0 if they don't apply
    weights: NDArray[Any]  # (D, H * W), with 0 where an edge would leave the lattice


def plain_edges(crf: GridCRF) -> PlainEdges:
    weights = edge_weights(crf).reshape(crf.connectivity // 2, -1)
    if isinstance(crf.pairwise, DistanceTerm):
        profile = crf.pairwise._profile(crf.n_labels)
        if abs(profile[-1]) < _LARGEST_PLAIN_COST:
            return PlainEdges(True, profile, weights)
    return PlainEdges(False, np.zeros(crf.n_labels), weights)


def expand_each(
    alphas: Iterable[int], costs: Costs, plain: PlainEdges, graph: Graph, labels: Labels
) -> Iterator[bool]:
    """Make the best expansion of each label in place, and tell whether it changed anything."""
    for alpha in alphas:
        minimum_cut(graph, partial(_write_rows, alpha, costs, plain, graph, labels))
        yield _follow_cut(alpha, graph.tree, labels.reshape(-1))


@lean_kernel
def _write_rows(
    alpha: int, costs: Costs, plain: PlainEdges, graph: Graph, labels: Labels, top: int, bottom: int
) -> None:
    height, width = labels.shape
    start, stop = top * width, bottom * width
    for y in range(top, bottom):
        _write_as_if_plain(alpha, costs, plain, graph, labels, y)
    # Edges from the row above are read again here, so that no block writes into another.
    for y in range(max(top - 1, 0), bottom):
        for d in range(len(graph.offsets) // 2):
            dy, dx = OFFSETS[d]
            if not top <= y + dy < height:
                continue
            left, right = max(0, -dx), width - max(0, dx)
            here, there = labels[y, left:right], labels[y + dy, left + dx : right + dx]
            if plain.apply and _are_equal(here, there):
                continue
            for i in range(len(here)):
                if plain.apply and here[i] == there[i]:
                    continue
                near_gain, far_gain, onward, back = edge_as_arcs(
                    costs, (d, y, left + i), (here[i], alpha), (there[i], alpha)
                )
                p = y * width + left + i
                q = p + dy * width + dx
                if p >= start:
                    graph.terminal[p] += near_gain
                    graph.capacity[p, 2 * d] = onward
                if q < stop:
                    graph.terminal[q] += far_gain
                    graph.capacity[q, 2 * d + 1] = back


@inline
def _write_as_if_plain(
    alpha: int, costs: Costs, plain: PlainEdges, graph: Graph, labels: Labels, y: int
) -> None:
    for x in range(graph.width):
        p, label = y * graph.width + x, np.uint32(labels[y, x])
        node, cost = np.uint32(p), plain.profile[np.uint32(abs(labels[y, x] - alpha))]
        graph.terminal[node] = unary_cost(costs, label, y, x) - unary_cost(costs, alpha, y, x)
        for d in range(len(graph.offsets) // 2):
            behind = p - graph.offsets[2 * d]
            weight_behind = plain.weights[d, np.uint32(behind)] if behind >= 0 else 0.0
            graph.capacity[node, 2 * d] = cost * plain.weights[d, node]
            graph.capacity[node, 2 * d + 1] = cost * weight_behind


@inline
def _are_equal(a: Labels, b: Labels) -> bool:
    differences = 0
    for i in range(len(a)):
        differences |= a[i] ^ b[i]
    return differences == 0


@lean_kernel
def _follow_cut(alpha: int, tree: NDArray[np.uint8], labels: Labels) -> bool:
    changed = 0
    for p in range(len(labels)):
        new = alpha if tree[p] == SOURCE else labels[p]
        changed += new != labels[p]
        labels[p] = new
    return changed > 0
