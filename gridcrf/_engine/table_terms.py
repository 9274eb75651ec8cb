"""The operations of `terms` for general K x K tables.

An edge's cost is held below `ceiling`, so that a forbidden pair is dear but finite, and messages
can be subtracted from one another.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from gridcrf._engine.edge import Edge
from gridcrf._engine.jit import inline, inline_methods
from gridcrf._engine.semirings import Semiring, total
from gridcrf._engine.simd import Vector, Vectors, full_like, gather, minimum, vectors, where
from gridcrf._engine.tiles import copy


@inline_methods
class SharedTables(NamedTuple):
    """One table for each side, with this end's label as its row."""

    costs: NDArray[Any]
    factors: NDArray[Any]  # exp(-costs)
    ceiling: float
    is_weighted: bool  # some weight is neither 0 nor 1
    is_bounded: bool  # no cost reaches the ceiling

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

    def add_given(self, edge: Edge, labels: Vector, cost: Vectors) -> None:
        for a in range(len(cost)):
            cost[a] += _weighted(self, edge, gather(self.costs[edge.side, a], labels))

    def collect(self, edge: Edge, marginals: Vectors, blend: Vectors) -> None:
        if self.is_bounded:
            for a in range(len(blend)):
                blend[a] += edge.weight * _row_times(self.costs[edge.side, a], marginals)
        else:
            _collect(self, edge, marginals, blend)

    def expect(self, blend: Vectors, cost: Vectors, spare: Vectors) -> None:
        copy(blend, cost)


@inline_methods
class EdgeTables(NamedTuple):
    """A table for each edge: (rows, columns, D, K, K, 16)."""

    costs: NDArray[Any]
    ceiling: float

    def entry(self, edge: Edge, a: int, b: int) -> Vector:
        row, column = (b, a) if edge.side & 1 else (a, b)
        return _weighted(
            self, edge, vectors(self.costs)[edge.y, edge.x, edge.side >> 1, row, column]
        )

    def convolve(
        self, ring: Semiring, edge: Edge, values: Vectors, out: Vectors, spare: Vectors
    ) -> None:
        _convolve(self, ring, edge, values, out)

    def add_given(self, edge: Edge, labels: Vector, cost: Vectors) -> None:
        for a in range(len(cost)):
            for b in range(len(cost)):
                cost[a] += where(labels == b, self.entry(edge, a, b), 0.0)

    def collect(self, edge: Edge, marginals: Vectors, blend: Vectors) -> None:
        _collect(self, edge, marginals, blend)

    def expect(self, blend: Vectors, cost: Vectors, spare: Vectors) -> None:
        copy(blend, cost)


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
    term: SharedTables | EdgeTables, edge: Edge, marginals: Vectors, blend: Vectors
) -> None:
    for a in range(len(blend)):
        mean = blend[a]
        for b in range(len(blend)):
            mean += term.entry(edge, a, b) * marginals[b]
        blend[a] = mean


@inline
def _row_times(row: NDArray[Any], values: Vectors) -> Vector:
    result = full_like(values[0], 0.0)
    for k in range(len(values)):
        result += row[k] * values[k]
    return result
