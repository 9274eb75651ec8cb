"""The operations of `terms` for general K x K tables.

An edge's cost is held below `ceiling`, so that a forbidden pair is dear but finite, and messages
can be subtracted from one another.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from gridcrf._engine.jit import inline, inline_methods
from gridcrf._engine.simd import Vector, Vectors, full_like, gather, minimum, vectors, where
from gridcrf.solvers._sweep.edge import BaseTerm, Edge, Four
from gridcrf.solvers._sweep.semirings import Semiring, total
from gridcrf.solvers._sweep.tiles import add


class _Shared(NamedTuple):
    costs: NDArray[Any]
    factors: NDArray[Any]  # exp(-costs)
    ceiling: float
    is_weighted: bool  # some weight is neither 0 nor 1
    is_bounded: bool  # no cost reaches the ceiling


class _ByEdge(NamedTuple):
    costs: NDArray[Any]
    ceiling: float


@inline_methods
class SharedTables(BaseTerm, _Shared):
    """One table for each side, with this end's label as its row."""

    def entry(self, edge: Edge, a: int, b: int) -> Vector:
        return _weighted(self, edge, self.costs[edge.side, a, b])

    def convolve(
        self, ring: Semiring, edge: Edge, values: Vectors, out: Vectors, spare: Vectors
    ) -> None:
        if self.is_weighted or not ring.holds_probabilities():
            _convolve(self, ring, edge, values, out)
        else:
            mass, factors = total(ring, values), self.factors[edge.side ^ 1]
            for b in range(len(out)):
                out[b] = where(edge.weight == 0, mass, _row_times(factors[b], values))

    def given(self, edge: Edge, a: int, labels: Vector) -> Vector:
        return _weighted(self, edge, gather(self.costs[edge.side, a], labels))

    def collect(
        self, edges: Four[Edge], marginals: Four[Vectors], before: Vectors, blend: Vectors
    ) -> None:
        if not self.is_bounded:
            _collect(self, edges, marginals, before, blend)
            return
        for a in range(len(blend)):
            # Four sums at once, for each has to wait on its last addition.
            s0 = s1 = s2 = s3 = full_like(before[a], 0.0)
            row0, row1 = self.costs[edges[0].side, a], self.costs[edges[1].side, a]
            row2, row3 = self.costs[edges[2].side, a], self.costs[edges[3].side, a]
            for b in range(len(blend)):
                s0, s1 = s0 + row0[b] * marginals[0][b], s1 + row1[b] * marginals[1][b]
                s2, s3 = s2 + row2[b] * marginals[2][b], s3 + row3[b] * marginals[3][b]
            pairs = edges[0].weight * s0 + edges[1].weight * s1
            blend[a] = before[a] + pairs + edges[2].weight * s2 + edges[3].weight * s3

    def expect(self, blend: Vectors, base: Vectors, cost: Vectors, spare: Vectors) -> None:
        add(base, blend, cost)


@inline_methods
class EdgeTables(BaseTerm, _ByEdge):
    """A table for each edge: (rows, columns, D, K, K, 16)."""

    def entry(self, edge: Edge, a: int, b: int) -> Vector:
        row, column = (b, a) if edge.side & 1 else (a, b)
        return _weighted(
            self, edge, vectors(self.costs)[edge.y, edge.x, edge.side >> 1, row, column]
        )

    def convolve(
        self, ring: Semiring, edge: Edge, values: Vectors, out: Vectors, spare: Vectors
    ) -> None:
        _convolve(self, ring, edge, values, out)

    def given(self, edge: Edge, a: int, labels: Vector) -> Vector:
        cost = self.entry(edge, a, 0)
        for b in range(1, self.costs.shape[3]):
            cost = where(labels == b, self.entry(edge, a, b), cost)
        return cost

    def collect(
        self, edges: Four[Edge], marginals: Four[Vectors], before: Vectors, blend: Vectors
    ) -> None:
        _collect(self, edges, marginals, before, blend)

    def expect(self, blend: Vectors, base: Vectors, cost: Vectors, spare: Vectors) -> None:
        add(base, blend, cost)


@inline
def _weighted(term: SharedTables | EdgeTables, edge: Edge, cost: Vector) -> Vector:
    # 0 * inf is NaN, for which `minimum` gives its second argument: a weight of 0 always costs 0.
    ceiling = where(edge.weight == 0, edge.weight, term.ceiling)
    return minimum(edge.weight * cost, ceiling)


@inline
def _convolve(
    term: SharedTables | EdgeTables, ring: Semiring, edge: Edge, values: Vectors, out: Vectors
) -> None:
    for b in range(len(out)):
        result = ring.times(values[0], ring.from_cost(term.entry(edge, 0, b)))
        for a in range(1, len(out)):
            factor = ring.from_cost(term.entry(edge, a, b))
            result = ring.plus(result, ring.times(values[a], factor))
        out[b] = result


@inline
def _collect(
    term: SharedTables | EdgeTables,
    edges: Four[Edge],
    marginals: Four[Vectors],
    before: Vectors,
    blend: Vectors,
) -> None:
    for a in range(len(blend)):
        mean = before[a]
        for b in range(len(blend)):
            for i in range(4):
                mean += term.entry(edges[i], a, b) * marginals[i][b]
        blend[a] = mean


@inline
def _row_times(row: NDArray[Any], values: Vectors) -> Vector:
    result = full_like(values[0], 0.0)
    for k in range(len(values)):
        result += row[k] * values[k]
    return result
