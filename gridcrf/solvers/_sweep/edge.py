"""The 16 edges that leave a site in one direction, and what every pairwise term does with them."""

from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from gridcrf._engine.simd import Vector, Vectors, full_like
from gridcrf.solvers._sweep.semirings import Semiring, best

T = TypeVar("T")
Four: TypeAlias = tuple[T, T, T, T]


class Edge(NamedTuple):
    """Side 2d looks along direction d, and side 2d + 1 against it.

    An edge's weight and table are kept at the end that looks along it. That site is (y, x).
    """

    weight: Vector
    side: int
    y: int
    x: int


class BaseTerm:
    """The operations of `terms` that follow from the others."""

    def add_given(self: Any, edge: Edge, labels: Vector, cost: Vectors) -> None:
        for a in range(len(cost)):
            cost[a] += self.given(edge, a, labels)

    def message(
        self: Any, ring: Semiring, edge: Edge, values: Vectors, out: Vectors, spare: Vectors
    ) -> tuple[Vectors, Vector, Vector]:
        self.convolve(ring, edge, values, out, spare)
        nothing = ring.from_cost(full_like(edge.weight, np.inf))
        return out, ring.inverse(best(ring, out)), nothing
