"""Alpha-expansion: each pixel keeps its label or takes the label alpha."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._models.costs import Costs, Labels
from gridcrf._models.grid import GridCRF
from gridcrf._models.pairwise import DistanceTerm
from gridcrf.solvers._max_flow import SOURCE, Graph, minimum_cut
from gridcrf.solvers._moves import FORBIDDEN_PAIR, edge_as_arcs, unary_cost


class PlainEdges(NamedTuple):
    """Most edges join equal labels, and under a distance term each is then two equal arcs."""

    apply: bool
    profile: NDArray[np.float64]  # the cost at each distance; 0 if they don't apply


def plain_edges(crf: GridCRF) -> PlainEdges:
    if isinstance(crf.pairwise, DistanceTerm):
        profile = crf.pairwise._profile(crf.n_labels)
        if np.isfinite(profile[-1]):
            return PlainEdges(True, profile)
    return PlainEdges(False, np.zeros(crf.n_labels))


def expand_each(
    alphas: Iterable[int], costs: Costs, plain: PlainEdges, graph: Graph, labels: Labels
) -> Iterator[bool]:
    """Make the best expansion of each label in place, and tell whether it changed anything."""
    for alpha in alphas:
        minimum_cut(graph, partial(_write_rows, alpha, costs, plain, graph, labels))
        yield _follow_cut(alpha, graph.tree, labels)


@lean_kernel
def _write_rows(
    alpha: int, costs: Costs, plain: PlainEdges, graph: Graph, labels: Labels, top: int, bottom: int
) -> None:
    pixels = costs.pixels
    start, stop = top * pixels.width, bottom * pixels.width
    _write_as_if_plain(alpha, costs, plain, graph, labels, start, stop)
    # Edges from the rows around are read again here, so that no block writes into another.
    reach = (graph.reach + pixels.width - 1) // pixels.width
    for row in range(max(top - reach, 0), min(bottom + reach, pixels.depth * pixels.height)):
        for d, step in enumerate(pixels.steps):
            first, end = pixels.joined(row, d, 1)
            if not top <= row < bottom:
                first, end = max(first, start - step), min(end, stop - step)
            if first >= end:
                continue
            here, there = labels[first:end], labels[first + step : end + step]
            if plain.apply and _are_equal(here, there):
                continue
            for i in range(len(here)):
                if plain.apply and here[i] == there[i]:
                    continue
                p, q = first + i, first + i + step
                near_gain, far_gain, onward, back = edge_as_arcs(
                    costs, (d, p), (here[i], alpha), (there[i], alpha)
                )
                if start <= p < stop:
                    graph.terminal[p] += near_gain
                    graph.capacity[p, 2 * d] = onward
                if start <= q < stop:
                    graph.terminal[q] += far_gain
                    graph.capacity[q, 2 * d + 1] = back


@inline
def _write_as_if_plain(
    alpha: int, costs: Costs, plain: PlainEdges, graph: Graph, labels: Labels, start: int, stop: int
) -> None:
    for p in range(start, stop):
        node = np.uint32(p)
        label, cost = np.uint32(labels[node]), plain.profile[np.uint32(abs(labels[node] - alpha))]
        graph.terminal[node] = unary_cost(costs, node, label) - unary_cost(costs, node, alpha)
        for d in range(len(graph.offsets) // 2):
            behind = np.uint32(p - graph.offsets[2 * d])
            weight_behind = costs.weights[d, behind] if behind < len(labels) else 0.0
            graph.capacity[node, 2 * d] = _capped(cost * costs.weights[d, node])
            graph.capacity[node, 2 * d + 1] = _capped(cost * weight_behind)


@inline
def _capped(cost: float) -> float:
    return cost if cost < FORBIDDEN_PAIR else FORBIDDEN_PAIR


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
