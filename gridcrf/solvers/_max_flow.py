"""Minimum cuts on a lattice.

Augmenting paths come from two search trees that are repaired instead of rebuilt (Boykov and
Kolmogorov 2004). Blocks of rows are first solved apart, in parallel and each within the cache,
and then merged in pairs, keeping their flow and their trees (Liu and Sun 2010). The blocks depend
on the lattice alone, so the rounding of the flow does not depend on the number of threads.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.stencil import Numbering
from gridcrf._engine.threads import parallel_map
from gridcrf.solvers._diffusion import diffuse

FREE, SOURCE, SINK = 0, 1, 2
# A node's parent is the number of the arc that leads to it, or one of these.
_ROOT, _ORPHAN = 2**16 - 2, 2**16 - 1
_UNREACHABLE = 2**31 - 1

_NODES_PER_BLOCK = 16384
_LEAST_ROWS_PER_BLOCK = 16
_LEAST_ARCS_PER_BLOCK = 8  # end to end, or most of the flow would cross a seam
_WORK_BETWEEN_INTERRUPTS = 4_000_000


class Graph(NamedTuple):
    """A residual graph with a node for each pixel in row order, and its search trees.

    Arc ``2 * d`` leads along direction ``d`` and arc ``2 * d + 1`` against it, so ``arc ^ 1`` is
    the way back. An arc that would leave the lattice must have no capacity.
    """

    is_volume: bool
    width: int  # of a row
    reach: int  # no arc joins nodes whose numbers differ by more
    offsets: NDArray[np.int32]  # from a node to its neighbour, by arc
    capacity: NDArray[np.float64]  # (nodes, arcs)
    terminal: NDArray[np.float64]  # capacity from the source if positive, to the sink if negative
    tree: NDArray[np.uint8]  # FREE, SOURCE or SINK
    parent: NDArray[np.uint16]
    depth: NDArray[np.int32]  # arcs to the root, as last measured
    measured: NDArray[np.int64]  # the clock at that time
    is_active: NDArray[np.bool_]
    active: NDArray[np.uint32]  # each block queues nodes in its own slice of these two
    orphans: NDArray[np.uint32]


class Block(NamedTuple):
    """The nodes ``start`` to ``stop``, and how far their search has come."""

    start: int
    stop: int
    head: int = 0  # the queue of active nodes is a ring that begins here
    waiting: int = 0
    clock: int = 0  # counts augmentations


# Kernels return a block as a plain tuple. Building a named one runs Python code, in which Numba
# does not expect an exception, so a Ctrl-C that had waited for the kernel would crash the process.
_Fields = tuple[int, int, int, int, int]


def empty_graph(pixels: Numbering) -> Graph:
    """A graph in which no arc has any capacity yet."""
    nodes = pixels.depth * pixels.height * pixels.width
    if nodes >= 2**31:
        raise ValueError(f"graph-cut takes fewer than 2**31 pixels, got {nodes}")
    offsets = np.outer(pixels.steps, (1, -1)).astype(np.int32).ravel()
    return Graph(
        is_volume=pixels.depth > 1,
        width=pixels.width,
        reach=int(offsets.max()),
        offsets=offsets,
        capacity=np.zeros((nodes, len(offsets))),
        terminal=np.zeros(nodes),
        tree=np.zeros(nodes, np.uint8),
        parent=np.empty(nodes, np.uint16),
        depth=np.empty(nodes, np.int32),
        measured=np.empty(nodes, np.int64),
        is_active=np.zeros(nodes, np.bool_),
        active=np.empty(nodes, np.uint32),
        orphans=np.empty(nodes, np.uint32),
    )


def minimum_cut(graph: Graph, write_rows: Callable[[int, int], object]) -> None:
    """Saturate the graph, and leave ``tree == SOURCE`` on the least source side of a minimum cut.

    ``write_rows(top, bottom)`` must fill in the finite capacities of those rows' nodes. It is
    called for each block just before the search, which then finds them in the cache.
    """

    def begin(rows: tuple[int, int]) -> Block:
        write_rows(*rows)
        start, stop = rows[0] * graph.width, rows[1] * graph.width
        # It rounds in its own way, and pictures must go on breaking their ties as they have.
        if graph.is_volume:
            diffuse(graph.capacity, graph.terminal, graph.offsets, start, stop)
        return _advance(graph, Block(start, stop, waiting=_plant(graph, start, stop)))

    def merge(halves: tuple[Block, Block]) -> Block:
        return _advance(graph, Block(*_join(graph, *halves)))

    blocks = _finish(graph, parallel_map(begin, _row_blocks(graph)))
    while len(blocks) > 1:
        pairs = list(zip(blocks[::2], blocks[1::2], strict=True))
        blocks = _finish(graph, parallel_map(merge, pairs))


def minimum_cut_among(graph: Graph, nodes: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """Which of `nodes` lie on the least source side, in a time that depends on them alone.

    The rest of the graph must be empty, and all of it is empty afterwards.
    """
    block = Block(*_plant_among(graph, nodes))
    while block.waiting:
        block = _advance(graph, block)
    is_source = np.empty(len(nodes), np.bool_)
    _uproot(graph, nodes, is_source)
    return is_source


def _row_blocks(graph: Graph) -> list[tuple[int, int]]:
    nodes, height = len(graph.tree), len(graph.tree) // graph.width
    least = (
        _NODES_PER_BLOCK,
        _LEAST_ROWS_PER_BLOCK * graph.width,
        _LEAST_ARCS_PER_BLOCK * graph.reach,
    )
    most = nodes // max(least)
    count = 1 << max(most.bit_length() - 1, 0)
    return list(pairwise(height * i // count for i in range(count + 1)))


def _finish(graph: Graph, blocks: list[Block]) -> list[Block]:
    while any(block.waiting for block in blocks):
        blocks = parallel_map(lambda block: _advance(graph, block), blocks)
    return blocks


def _advance(graph: Graph, block: Block) -> Block:
    return Block(*_search(graph, block))


@lean_kernel
def _plant(graph: Graph, start: int, stop: int) -> int:
    """Make a root of each node with a terminal arc. Queue and count those with room to grow."""
    terminal, tree = graph.terminal[start:stop], graph.tree[start:stop]
    for p in range(len(tree)):
        tree[p] = _tree_of_root(terminal[p])
    graph.parent[start:stop] = _ROOT
    graph.depth[start:stop] = 0
    graph.measured[start:stop] = 0

    is_active = graph.is_active[start:stop]
    is_active[:] = False
    for arc in range(0, len(graph.offsets), 2):
        step = abs(graph.offsets[arc])
        there, is_active_there = tree[step:], is_active[step:]
        for p in range(len(there)):
            is_active[p] |= (tree[p] != there[p]) & (tree[p] != FREE)
        for p in range(len(there)):
            is_active_there[p] |= (tree[p] != there[p]) & (there[p] != FREE)

    queue, waiting = graph.active[start:stop], 0
    for p in range(len(tree)):
        queue[waiting] = start + p
        waiting += is_active[p]
    return waiting


@lean_kernel
def _plant_among(graph: Graph, nodes: NDArray[np.uint32]) -> _Fields:
    block = Block(0, len(graph.tree), 0, 0, 0)
    for p in nodes:
        graph.tree[p] = _tree_of_root(graph.terminal[p])
        graph.parent[p], graph.depth[p], graph.measured[p] = _ROOT, 0, 0
        block = _activate(graph, block, p)
    return block[:]


@lean_kernel
def _uproot(graph: Graph, nodes: NDArray[np.uint32], is_source: NDArray[np.bool_]) -> None:
    for i, p in enumerate(nodes):
        is_source[i] = graph.tree[p] == SOURCE
        graph.tree[p], graph.terminal[p] = FREE, 0
        for arc in range(len(graph.offsets)):
            graph.capacity[p, arc] = 0


@lean_kernel
def _join(graph: Graph, upper: Block, lower: Block) -> _Fields:
    """Two saturated blocks as one, whose trees may now grow across the seam."""
    block = Block(upper.start, lower.stop, 0, 0, max(upper.clock, lower.clock))
    seam = lower.start
    for p in range(max(seam - graph.reach, block.start), min(seam + graph.reach, block.stop)):
        if graph.tree[p] != FREE:
            block = _activate(graph, block, p)
    return block[:]


@lean_kernel
def _search(graph: Graph, block: Block) -> _Fields:
    """Grow the trees and augment where they touch, until done or until Ctrl-C deserves a look."""
    work = 0
    while block.waiting and work < _WORK_BETWEEN_INTERRUPTS:
        p = graph.active[np.uint32(block.start + block.head)]
        block, bridge = _grow(graph, block, p)
        work += 1
        if bridge < 0:
            graph.is_active[p] = False
            head = block.head + 1 if block.start + block.head + 1 < block.stop else 0
            block = Block(block.start, block.stop, head, block.waiting - 1, block.clock)
            continue
        if graph.tree[p] == SINK:
            p, bridge = _neighbour(graph, p, bridge), bridge ^ 1
        block = Block(block.start, block.stop, block.head, block.waiting, block.clock + 1)
        top, length = _augment(graph, block, p, bridge)
        work += length
        while top > block.start:
            top -= 1
            orphan = graph.orphans[np.uint32(top)]
            work += 1
            if not _adopt(graph, block, orphan):
                block, top = _release(graph, block, orphan, top)
    return block[:]


@inline
def _tree_of_root(terminal: float) -> int:
    return SOURCE * (terminal > 0) + SINK * (terminal < 0)


@inline
def _neighbour(graph: Graph, p: int, arc: int) -> Any:
    # Unsigned, because Numba tests every signed index for a count from the end.
    return np.uint32(p + graph.offsets[np.uint32(arc)])


@inline
def _contains(block: Block, p: int) -> bool:
    return bool(np.uint32(p - block.start) < np.uint32(block.stop - block.start))


@inline
def _room(graph: Graph, tree: int, parent: int, arc: int, child: int) -> float:
    """The capacity that lets `child`, at the end of `arc`, hang from `parent` in `tree`."""
    return float(graph.capacity[parent, arc] if tree == SOURCE else graph.capacity[child, arc ^ 1])


@inline
def _activate(graph: Graph, block: Block, p: int) -> Block:
    waiting = block.waiting
    if not graph.is_active[p]:
        graph.is_active[p] = True
        tail = block.start + block.head + waiting
        if tail >= block.stop:
            tail -= block.stop - block.start
        graph.active[np.uint32(tail)] = p
        waiting += 1
    return Block(block.start, block.stop, block.head, waiting, block.clock)


@inline
def _grow(graph: Graph, block: Block, p: int) -> tuple[Block, int]:
    """Add the free neighbours of `p` to its tree. Return an arc into the other tree, or -1."""
    tree, bridge = graph.tree[p], -1
    if tree != FREE:
        for arc in range(len(graph.offsets)):
            q = _neighbour(graph, p, arc)
            if not _contains(block, q) or _room(graph, tree, p, arc, q) <= 0:
                continue
            if graph.tree[q] == FREE:
                graph.tree[q] = tree
                block = _activate(graph, block, q)
            elif graph.tree[q] != tree:
                bridge = arc
                break
            elif graph.measured[q] > graph.measured[p] or graph.depth[q] <= graph.depth[p]:
                continue  # p is no short cut from q to a root
            graph.parent[q] = arc ^ 1
            graph.depth[q], graph.measured[q] = graph.depth[p] + 1, graph.measured[p]
    return block, bridge


@inline
def _augment(graph: Graph, block: Block, tail: int, bridge: int) -> tuple[int, int]:
    """Saturate the path through `bridge`. Return the top of the orphan stack, and its length."""
    head = _neighbour(graph, tail, bridge)
    from_source, source_length = _bottleneck(graph, SOURCE, tail)
    to_sink, sink_length = _bottleneck(graph, SINK, head)
    flow = min(graph.capacity[tail, bridge], from_source, to_sink)
    graph.capacity[tail, bridge] -= flow
    graph.capacity[head, bridge ^ 1] += flow
    top = _push(graph, SOURCE, tail, flow, block.start)
    return _push(graph, SINK, head, flow, top), source_length + sink_length


@inline
def _bottleneck(graph: Graph, tree: int, p: int) -> tuple[float, int]:
    least, length = np.inf, 0
    while graph.parent[p] != _ROOT:
        arc = graph.parent[p]
        parent = _neighbour(graph, p, arc)
        least = min(least, _room(graph, tree, parent, arc ^ 1, p))
        p, length = parent, length + 1
    return min(least, abs(graph.terminal[p])), length


@inline
def _push(graph: Graph, tree: int, p: int, flow: float, top: int) -> int:
    """Send flow between `p` and its root, and stack each node whose way to the root fills up."""
    downward = flow if tree == SOURCE else -flow
    while graph.parent[p] != _ROOT:
        arc = graph.parent[p]
        parent = _neighbour(graph, p, arc)
        graph.capacity[parent, arc ^ 1] -= downward
        graph.capacity[p, arc] += downward
        if _room(graph, tree, parent, arc ^ 1, p) <= 0:
            top = _abandon(graph, p, top)
        p = parent
    graph.terminal[p] -= downward
    return _abandon(graph, p, top) if graph.terminal[p] == 0 else top


@inline
def _abandon(graph: Graph, p: int, top: int) -> int:
    graph.parent[p] = _ORPHAN
    graph.orphans[np.uint32(top)] = p
    return top + 1


@inline
def _adopt(graph: Graph, block: Block, orphan: int) -> bool:
    """Give an orphan the parent that is nearest to a root, if any still leads to one."""
    tree, nearest = graph.tree[orphan], _UNREACHABLE
    choice = _ORPHAN
    for arc in range(len(graph.offsets)):
        q = _neighbour(graph, orphan, arc)
        is_kin = _contains(block, q) and graph.tree[q] == tree
        if is_kin and _room(graph, tree, q, arc ^ 1, orphan) > 0:
            depth = _measure_depth(graph, q, block.clock)
            if depth < nearest:
                nearest, choice = depth, arc
    if choice != _ORPHAN:
        graph.parent[orphan] = choice
        graph.depth[orphan], graph.measured[orphan] = nearest + 1, block.clock
    return choice != _ORPHAN


@inline
def _measure_depth(graph: Graph, first: int, clock: int) -> int:
    """Walk towards the root, and note the depths on the way so that later walks stop there."""
    p, depth = first, 0
    while graph.measured[p] != clock and graph.parent[p] < _ROOT:
        p, depth = _neighbour(graph, p, graph.parent[p]), depth + 1
    if graph.parent[p] == _ORPHAN:
        depth = _UNREACHABLE
    else:
        depth += graph.depth[p]
        graph.measured[p] = clock
        p, remaining = first, depth
        while graph.measured[p] != clock:
            graph.depth[p], graph.measured[p] = remaining, clock
            p, remaining = _neighbour(graph, p, graph.parent[p]), remaining - 1
    return depth


@inline
def _release(graph: Graph, block: Block, orphan: int, top: int) -> tuple[Block, int]:
    """Free an orphan. Its children become orphans, and whoever could reach it grows again."""
    tree = graph.tree[orphan]
    graph.tree[orphan] = FREE
    for arc in range(len(graph.offsets)):
        q = _neighbour(graph, orphan, arc)
        if _contains(block, q) and graph.tree[q] == tree:
            if _room(graph, tree, q, arc ^ 1, orphan) > 0:
                block = _activate(graph, block, q)
            if graph.parent[q] == arc ^ 1:
                top = _abandon(graph, q, top)
    return block, top
