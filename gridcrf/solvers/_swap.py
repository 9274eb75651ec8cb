"""Alpha-beta swap: each pixel that has one of two labels takes either.

There are K (K - 1) / 2 swaps, and most involve few pixels, so a swap touches only its own.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._model import OFFSETS
from gridcrf.solvers._max_flow import Graph, minimum_cut_among
from gridcrf.solvers._moves import Costs, Labels, edge_as_arcs, unary_cost


def swap_each(costs: Costs, graph: Graph, labels: Labels) -> Iterator[bool]:
    """Make the best swap of each pair of labels in place, and tell whether it changed anything."""
    flat, count = labels.reshape(-1), costs.unary.shape[2]
    by_label = np.argsort(flat, kind="stable").astype(np.uint32)
    members = np.split(by_label, np.bincount(flat, minlength=count).cumsum()[:-1])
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
            flat[members[alpha]], flat[members[beta]] = alpha, beta
        yield has_changed


@lean_kernel
def _write_nodes(
    pair: tuple[int, int], costs: Costs, graph: Graph, labels: Labels, nodes: NDArray[np.uint32]
) -> None:
    height, width = labels.shape
    for p in nodes:
        y, x = divmod(p, width)
        gain = unary_cost(costs, pair[0], y, x) - unary_cost(costs, pair[1], y, x)
        for arc in range(len(graph.offsets)):
            d, is_against = arc >> 1, arc & 1
            dy, dx = OFFSETS[d]
            row, column = (y - dy, x - dx) if is_against else (y + dy, x + dx)
            if not (0 <= row < height and 0 <= column < width):
                continue
            label: Any = np.int64(labels[row, column])
            theirs = pair if label in pair else (label, label)
            if is_against:
                _, own_gain, _, capacity = edge_as_arcs(costs, (d, row, column), theirs, pair)
            else:
                own_gain, _, capacity, _ = edge_as_arcs(costs, (d, y, x), pair, theirs)
            gain += own_gain
            graph.capacity[p, arc] = capacity
        graph.terminal[p] = gain
