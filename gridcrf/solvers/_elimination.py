"""Variable elimination on a lattice (Dechter 1999), one pixel at a time.

Eliminating a pixel adds up every cost that involves it, and then minimises or sums over its label.
What remains is a *message*: a table over the *frontier*, the later pixels that touch an eliminated
one. The frontier is about one short side long, so a table has about K ** (short side + 1) entries.
A second pass, in the reverse order, turns the messages into labels or marginals.
"""

from collections.abc import Callable, Iterator
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.stencil import Stencil
from gridcrf._models.grid import GridCRF, edge_costs

Table = NDArray[np.float64]


class NoLabellingError(Exception):
    """Every labelling has infinite energy."""


def orders(shape: tuple[int, ...]) -> Iterator[NDArray[np.intp]]:
    """Each way to number the pixels line by line, as an array of each pixel's number."""
    for axes in permutations(range(len(shape))):
        numbers = np.arange(np.prod(shape)).reshape([shape[axis] for axis in axes])
        yield numbers.transpose(np.argsort(axes))


def table_axes(
    order: NDArray[np.intp], stencil: Stencil, weights: NDArray[Any]
) -> NDArray[np.intp]:
    """For each step of the elimination, how many pixels its table is over."""
    enters = order.copy()  # A pixel enters the frontier with its earliest neighbour.
    for d in np.flatnonzero(stencil.has_edges).tolist():
        near, far = stencil.ends(d)
        for mine, theirs in (near, far), (far, near):
            np.minimum(enters[mine], order[theirs], out=enters[mine], where=weights[d][near] != 0)
    entered = np.bincount(enters.ravel(), minlength=order.size).cumsum()
    return np.asarray(entered - np.arange(order.size))


class _Edge(NamedTuple):
    later: int  # The number of the end that is eliminated second.
    entry: tuple[int, ...]  # Into the model's weights and tables.
    is_flipped: bool  # Whether that end gives the table's row.


class Elimination:
    """A model whose pixels are numbered in the order of elimination.

    A table has one axis for each pixel of its *scope*, which is a sorted list of pixel numbers.
    """

    def __init__(self, crf: GridCRF, order: NDArray[np.intp]) -> None:
        self._order, self._n_labels = order, crf.n_labels
        self._weights, self._tables = edge_costs(crf)
        unary = np.empty((order.size, crf.n_labels))
        unary[order] = crf.unary
        least = unary.min(axis=1, keepdims=True)  # Taken out, so that an offset loses no digits.
        self._unary, self._offset = unary - least, float(least.sum())

        self._edges: list[list[_Edge]] = [[] for _ in range(order.size)]
        for d in np.flatnonzero(crf._stencil.has_edges).tolist():
            near, far = crf._stencil.ends(d)
            corner = [side.start for side in near]
            for at in np.argwhere(self._weights[d][near] != 0):
                p, q = int(order[near][*at]), int(order[far][*at])
                self._edges[min(p, q)].append(_Edge(max(p, q), (d, *(corner + at)), p > q))

        self._scopes: list[list[int]] = []
        frontier: list[int] = []
        for pixel, edges in enumerate(self._edges):
            self._scopes.append(sorted({pixel, *frontier, *(edge.later for edge in edges)}))
            frontier = self._scopes[-1][1:]

    def best_labels(self) -> NDArray[np.int32]:
        """Minimise each pixel out. Then, from the last, give each its best label in turn."""
        messages, _ = self._eliminate(lambda costs: costs.min(axis=0))
        labels = np.zeros(len(self._scopes), np.int32)
        for pixel in reversed(range(len(labels))):
            frontier = self._scopes[pixel][1:]
            labels[pixel] = self._costs(pixel, messages.pop())[:, *labels[frontier]].argmin()
        return labels[self._order]

    def marginals_and_log_z(self) -> tuple[Table, float]:
        """Sum each pixel out. Then, from the last, build the distribution over each scope."""
        messages, free_energy = self._eliminate(_soft_minimum)
        marginals = np.empty_like(self._unary)
        joint, scope = np.ones(()), list[int]()
        for pixel in reversed(range(len(marginals))):
            # P(pixel, frontier) = P(pixel | frontier) P(frontier)
            of_frontier = _sum_to(joint, scope, self._scopes[pixel][1:])
            joint, scope = _odds(self._costs(pixel, messages.pop()))[0], self._scopes[pixel]
            joint *= of_frontier / np.maximum(joint.sum(axis=0), 1)
            marginals[pixel] = _sum_to(joint, scope, [pixel])
        return marginals[self._order], -free_energy

    def _eliminate(self, merge: Callable[[Table], Table]) -> tuple[list[Table], float]:
        """The message that each pixel receives, and the cost left when all have been merged out."""
        messages, total = [np.zeros(())], self._offset
        for pixel in range(len(self._scopes)):
            message = merge(self._costs(pixel, messages[-1]))
            least = float(message.min())
            if least == np.inf:
                raise NoLabellingError
            messages.append(message - least)
            total += least
        return messages[:-1], total

    def _costs(self, pixel: int, message: Table) -> Table:
        """The table over a pixel's scope: its own cost, its remaining edges, and the message."""
        scope = self._scopes[pixel]

        def spread(table: Table, pixels: list[int]) -> Table:
            return table.reshape([self._n_labels if each in pixels else 1 for each in scope])

        costs = spread(self._unary[pixel], [pixel])
        with np.errstate(over="ignore"):  # A cost too large for a float forbids, as +inf does.
            for edge in self._edges[pixel]:
                table = np.float64(self._weights[edge.entry]) * self._tables[edge.entry]
                costs = costs + spread(table.T if edge.is_flipped else table, [pixel, edge.later])
            return costs + spread(message, self._scopes[pixel - 1][1:] if pixel else [])


def _odds(costs: Table) -> tuple[Table, Table]:
    """exp(least - costs), and that least cost along the first axis. Forbidden entries give 0."""
    least = np.minimum(costs.min(axis=0), np.finfo(np.float64).max)
    odds = least - costs
    return np.exp(odds, out=odds), least


def _soft_minimum(costs: Table) -> Table:
    """-log of the sum of exp(-costs) along the first axis."""
    odds, least = _odds(costs)
    with np.errstate(divide="ignore"):
        return np.asarray(least - np.log(odds.sum(axis=0)))


def _sum_to(table: Table, scope: list[int], kept: list[int]) -> Table:
    """Sum out the pixels of the scope that are not kept."""
    axes = [axis for axis, pixel in enumerate(scope) if pixel in kept]
    operands: list[Any] = [table, range(len(scope)), axes]
    return np.asarray(np.einsum(*operands))
