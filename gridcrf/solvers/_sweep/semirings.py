"""The arithmetic of messages. One algorithm is max-product or sum-product by its semiring.

times(a, b)    joins independent parts of a labelling; `inverse` undoes it
plus(a, b)     merges alternatives
minus(a, b)    what must be merged with `b` to make `a`, where `a` is at least as probable
better(a, b)   the more probable of the two
from_cost, to_cost
"""

from typing import Any, TypeAlias

from gridcrf._engine.elementary import exp, log, soft_minimum
from gridcrf._engine.jit import Stateless, inline, inline_methods
from gridcrf._engine.simd import Vector, Vectors, maximum, minimum

Semiring: TypeAlias = Any


class _OnCosts:
    def times(self, a: Vector, b: Vector) -> Vector:
        return a + b

    def inverse(self, a: Vector) -> Vector:
        return -a

    def better(self, a: Vector, b: Vector) -> Vector:
        return minimum(a, b)

    def from_cost(self, cost: Vector) -> Vector:
        return cost

    def to_cost(self, a: Vector) -> Vector:
        return a

    def holds_probabilities(self) -> bool:
        return False


@inline_methods
class MinSum(_OnCosts, Stateless):
    """Costs, of which the least wins: max-product."""

    def plus(self, a: Vector, b: Vector) -> Vector:
        return minimum(a, b)

    def minus(self, a: Vector, b: Vector) -> Vector:
        return a

    def is_idempotent(self) -> bool:
        return True


@inline_methods
class LogSum(_OnCosts, Stateless):
    """Costs whose probabilities add up: sum-product for costs of any size."""

    def plus(self, a: Vector, b: Vector) -> Vector:
        return soft_minimum(a, b)

    def minus(self, a: Vector, b: Vector) -> Vector:
        return a - log(1 - exp(a - b))

    def is_idempotent(self) -> bool:
        return False


@inline_methods
class Probabilities(Stateless):
    """Ordinary arithmetic: much the fastest sum-product, as long as nothing underflows."""

    def times(self, a: Vector, b: Vector) -> Vector:
        return a * b

    def inverse(self, a: Vector) -> Vector:
        return 1 / a

    def plus(self, a: Vector, b: Vector) -> Vector:
        return a + b

    def minus(self, a: Vector, b: Vector) -> Vector:
        return a - b

    def better(self, a: Vector, b: Vector) -> Vector:
        return maximum(a, b)

    def from_cost(self, cost: Vector) -> Vector:
        return exp(-cost)

    def to_cost(self, a: Vector) -> Vector:
        return -log(a)

    def holds_probabilities(self) -> bool:
        return True

    def is_idempotent(self) -> bool:
        return False


MIN_SUM, LOG_SUM, PROBABILITIES = MinSum(), LogSum(), Probabilities()


@inline
def total(ring: Semiring, values: Vectors) -> Vector:
    result = values[0]
    for k in range(1, len(values)):
        result = ring.plus(result, values[k])
    return result


@inline
def best(ring: Semiring, values: Vectors) -> Vector:
    result = values[0]
    for k in range(1, len(values)):
        result = ring.better(result, values[k])
    return result


@inline
def dot(ring: Semiring, a: Vectors, b: Vectors) -> Vector:
    result = ring.times(a[0], b[0])
    for k in range(1, len(a)):
        result = ring.plus(result, ring.times(a[k], b[k]))
    return result
