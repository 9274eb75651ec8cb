"""Coarser and coarser graphs, made by merging nodes that are strongly joined.

The merging follows the weights and not the geometry, so a group does not straddle an edge in the
picture. Pairs are chosen by the quality measure of Napov and Notay (2012).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, kernel, lean_kernel
from gridcrf._engine.padded_rows import Indices
from gridcrf._models.gaussian import Floats
from gridcrf.solvers._gaussian.system import System

Doubles = NDArray[np.float64]
Nodes = NDArray[np.uint32]  # Unsigned, because Numba tests a signed index for a count from the end.

_WORST_QUALITY = 4.0
_SHRINKAGE = 3.0  # Each level has at most this share of the last one's nodes, so time is linear.
_ANCHORED = 0.2  # With this share of its diagonal in its precision, smoothing alone settles a node.
_UNSET = np.uint32(2**32 - 1)
_LEFT_OUT = np.uint32(2**32 - 2)


class Graph(NamedTuple):
    """A Laplacian plus precisions. Node i's edges are those from `starts[i]` to `starts[i + 1]`."""

    precision: Doubles
    starts: NDArray[np.uint64]
    neighbours: Nodes
    weights: Doubles


class Groups(NamedTuple):
    """Which nodes merge. Group g's are `members[starts[g] : starts[g + 1]]`."""

    of_node: Nodes  # One past the last group, for a node that is left out.
    starts: Nodes
    members: Nodes


def graph_of(system: System) -> tuple[Graph, Groups]:
    """The free pixels as nodes, in reading order, and the place of each as a group of one."""
    count = int(np.count_nonzero(system.is_free))
    node = np.where(system.is_free, np.cumsum(system.is_free, dtype=np.uint32) - 1, count)
    groups = _groups(node.astype(np.uint32, copy=False), count)
    graph = _empty_graph(count, 2 * len(system.weights) * count)
    steps = system.rows.steps
    _list_edges(system.precision, system.weights, steps, groups.of_node, groups.members, *graph)
    return graph, groups


def coarsen(graph: Graph, finer: Groups | None = None) -> tuple[Graph, Groups]:
    """The graph of the groups, and the groups: of nodes, or of the members of `finer`."""
    masses, target, worst = diagonal(graph), len(graph.precision) / _SHRINKAGE, _WORST_QUALITY
    of_node = None if finer is None else finer.of_node
    while (before := len(graph.precision)) > target:
        pairs = np.empty(before + 1, np.uint32)
        count = _pair(*graph, masses, worst, pairs)
        graph = _merged(graph, _groups(pairs[:-1], count))
        masses = np.bincount(pairs[:-1], masses, count + 1)[:-1].astype(np.float64, copy=False)
        of_node = pairs[:-1] if of_node is None else pairs[of_node]
        if count > 0.8 * before:
            worst *= 2
    assert of_node is not None
    return graph, _groups(of_node, len(graph.precision))


def diagonal(graph: Graph, absolute: bool = False) -> Doubles:
    """Each node's precision plus its weights, or plus their absolute values."""
    return _add_weights(graph.precision, graph.starts, graph.weights, absolute)


def _empty_graph(nodes: int, most_edges: int) -> Graph:
    edges = np.empty(most_edges, np.uint32), np.empty(most_edges)
    return Graph(np.empty(nodes), np.zeros(nodes + 1, np.uint64), *edges)


def _groups(of_node: Nodes, count: int) -> Groups:
    groups = Groups(of_node, np.zeros(count + 3, np.uint32), np.empty_like(of_node))
    _sort_by_group(*groups)
    starts = groups.starts[: count + 1]
    return Groups(of_node, starts, groups.members[: starts[-1]])


def _merged(graph: Graph, groups: Groups) -> Graph:
    coarse = _empty_graph(len(groups.starts) - 1, int(graph.starts[-1]))
    _merge(graph, groups, coarse)
    return coarse


@lean_kernel
def _list_edges(
    pixel_precision: Floats,
    pixel_weights: Floats,
    steps: Indices,
    node_at: Nodes,
    places: Nodes,
    precision: Doubles,
    starts: NDArray[np.uint64],
    neighbours: Nodes,
    weights: Doubles,
) -> None:
    """An edge to a fixed pixel adds to the precision."""
    edge = 0
    for node in range(len(places)):
        at = np.intp(places[node])
        total = pixel_precision[at]
        for d in range(len(steps)):
            for start, other in ((at, at + steps[d]), (at - steps[d], at - steps[d])):
                weight, neighbour = pixel_weights[d, np.uintp(start)], node_at[np.uintp(other)]
                if neighbour == len(places):
                    total += weight
                elif weight != 0:
                    neighbours[edge], weights[edge] = neighbour, weight
                    edge += 1
        precision[node], starts[node + 1] = total, edge


@kernel
def _add_weights(
    precision: Doubles, starts: NDArray[np.uint64], weights: Doubles, absolute: bool
) -> Doubles:
    totals = np.empty(len(precision))
    for i in range(len(precision)):
        total = precision[i]
        for edge in range(starts[i], starts[i + 1]):
            total += abs(weights[edge]) if absolute else weights[edge]
        totals[i] = total
    return totals


@inline
def _quality(weight: float, mass: float, other_mass: float) -> float:
    """How slowly smoothing removes a difference between two nodes, once they share a group."""
    return mass * other_mass / ((mass + other_mass) * weight)


@lean_kernel
def _pair(
    precision: Doubles,
    starts: NDArray[np.uint64],
    neighbours: Nodes,
    weights: Doubles,
    masses: Doubles,
    worst: float,
    group: Nodes,
) -> int:
    """Give each node its best free neighbour, or else its best neighbour's group. Count the groups.

    A node's mass is the sum of the diagonal over the finer nodes that it stands for.
    """
    for i in range(len(masses)):
        is_alone = starts[i] == starts[i + 1]
        group[i] = _LEFT_OUT if is_alone or precision[i] >= _ANCHORED * masses[i] else _UNSET
    count = 0
    for i in range(len(masses)):
        if group[i] != _UNSET:
            continue
        partner, best, host, best_host = np.uint32(i), worst, _UNSET, worst
        for edge in range(starts[i], starts[i + 1]):
            j = neighbours[edge]
            if weights[edge] > 0 and group[j] != _LEFT_OUT:
                quality = _quality(weights[edge], masses[i], masses[j])
                if group[j] == _UNSET and quality < best:
                    partner, best = j, quality
                elif group[j] != _UNSET and quality < best_host:
                    host, best_host = group[j], quality
        if partner == i and host != _UNSET:
            group[i] = host
        else:
            group[i] = group[partner] = count
            count += 1
    group[len(masses)] = _LEFT_OUT
    for i in range(len(group)):
        group[i] = min(group[i], count)
    return count


@lean_kernel
def _sort_by_group(of_node: Nodes, starts: Nodes, members: Nodes) -> None:
    """A counting sort."""
    for group in of_node:
        starts[np.intp(group) + 2] += 1
    for group in range(1, len(starts)):
        starts[group] += starts[group - 1]
    for node in range(len(of_node)):
        after = np.intp(of_node[node]) + 1
        members[starts[after]] = node
        starts[after] += 1


@kernel
def _merge(graph: Graph, groups: Groups, coarse: Graph) -> None:
    """Add up the edges between each two groups. One to a node that is left out adds precision."""
    count, end = len(coarse.precision), 0
    slots = np.zeros(count, np.intp)  # One past the place of the latest edge to each group.
    for group in range(count):
        first, total = end, 0.0
        for member in range(groups.starts[group], groups.starts[group + 1]):
            i = np.intp(groups.members[member])
            total += graph.precision[i]
            for edge in range(graph.starts[i], graph.starts[i + 1]):
                other, weight = groups.of_node[graph.neighbours[edge]], graph.weights[edge]
                if other == count:
                    total += weight
                elif other != group and slots[other] > first:
                    coarse.weights[np.uintp(slots[other] - 1)] += weight
                elif other != group:
                    coarse.neighbours[end], coarse.weights[end] = other, weight
                    slots[other] = end = end + 1
        coarse.precision[group], coarse.starts[group + 1] = total, end
