"""Alpha-beta swap: each pixel that has one of two labels takes either.

There are K (K - 1) / 2 swaps, and most involve few pixels, so a swap touches only its own.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._models.costs import Costs, Labels
from gridcrf.solvers._max_flow import Graph, minimum_cut_among
from gridcrf.solvers._moves import edge_as_arcs, unary_cost


def swap_each(costs: Costs, graph: Graph, labels: Labels) -> Iterator[bool]:
    """Make the best swap of each pair of labels in place, and tell whether it changed anything."""
    count = costs.unary.shape[1]
    by_label = np.argsort(labels, kind="stable").astype(np.uint32)
    members = np.split(by_label, np.bincount(labels, minlength=count).cumsum()[:-1])
    for alpha, beta in combinations(range(count), 2):
        nodes = np.concatenate([members[alpha], members[beta]])
        has_changed = False
        if len(nodes):
            _write_nodes((alpha, beta), costs, graph, labels, nodes)
            takes_beta, had_alpha = minimum_cut_among(graph, nodes), len(members[alpha])
            has_changed = bool(takes_beta[:had_alpha].any() or not takes_beta[had_alpha:].all())
        if has_changed:
            # In row order, neighbours are near each other in memory.
            members[alpha], members[beta] = np.sort(nodes[~takes_beta]), np.sort(nodes[takes_beta])
            labels[members[alpha]], labels[members[beta]] = alpha, beta
        yield has_changed


@lean_kernel
def _write_nodes(
    pair: tuple[int, int], costs: Costs, graph: Graph, labels: Labels, nodes: NDArray[np.uint32]
) -> None:
    for p in nodes:
        gain = unary_cost(costs, p, pair[0]) - unary_cost(costs, p, pair[1])
        for arc in range(len(graph.offsets)):
            d, is_against, q = arc >> 1, arc & 1, p + graph.offsets[arc]
            if not 0 <= q < len(labels):
                continue
            label: Any = np.int64(labels[q])
            theirs = pair if label in pair else (label, label)
            if is_against:
                _, own_gain, _, capacity = edge_as_arcs(costs, (d, q), theirs, pair)
            else:
                own_gain, _, capacity, _ = edge_as_arcs(
                    costs, (d, q - graph.offsets[arc]), pair, theirs
                )
            gain += own_gain
            graph.capacity[p, arc] = capacity
        graph.terminal[p] = gain
