"""The operations of `terms` for Potts, linear and quadratic costs, without a K x K table.

The term's scale is folded into the edge's weight, which is never negative. `reach` is the greatest
distance between labels that costs less than the cap.
"""

from typing import NamedTuple

import numpy as np

from gridcrf._engine.jit import Stateless, inline, inline_methods
from gridcrf._engine.simd import Vector, Vectors, full_like, maximum, minimum, where
from gridcrf.solvers._sweep.edge import BaseTerm, Edge, Four
from gridcrf.solvers._sweep.parabolas import lowest_parabola
from gridcrf.solvers._sweep.semirings import PROBABILITIES, Semiring, total
from gridcrf.solvers._sweep.tiles import add, copy

_WIDEST_BAND = 24  # the reach beyond which `lowest_parabola` is faster


class _Symmetric(BaseTerm):
    def collect(
        self, edges: Four[Edge], marginals: Four[Vectors], before: Vectors, blend: Vectors
    ) -> None:
        # All sides share one table, so their marginals can be added first and multiplied once.
        for k in range(len(blend)):
            result = before[k]
            for i in range(4):
                result += edges[i].weight * marginals[i][k]
            blend[k] = result


class _Shape(NamedTuple):
    cap: float
    reach: int


@inline_methods
class PottsTerm(_Symmetric, Stateless):
    def convolve(
        self, ring: Semiring, edge: Edge, values: Vectors, out: Vectors, spare: Vectors
    ) -> None:
        change, stay = _change_and_stay(ring, edge)
        from_anywhere = ring.times(total(ring, values), change)
        for k in range(len(out)):
            out[k] = ring.plus(ring.times(values[k], stay), from_anywhere)

    def message(
        self, ring: Semiring, edge: Edge, values: Vectors, out: Vectors, spare: Vectors
    ) -> tuple[Vectors, Vector, Vector]:
        change, stay = _change_and_stay(ring, edge)
        mass = peak = values[0]
        for k in range(1, len(values)):
            mass, peak = ring.plus(mass, values[k]), ring.better(peak, values[k])
        if ring.is_idempotent():  # Then the best label is as probable as all together.
            return values, ring.inverse(peak), change
        from_anywhere = ring.times(mass, change)
        scale = ring.inverse(ring.plus(ring.times(peak, stay), from_anywhere))
        return values, ring.times(stay, scale), ring.times(from_anywhere, scale)

    def given(self, edge: Edge, a: int, labels: Vector) -> Vector:
        return where(labels != a, edge.weight, 0.0)

    def expect(self, blend: Vectors, base: Vectors, cost: Vectors, spare: Vectors) -> None:
        mass = total(PROBABILITIES, blend)
        for k in range(len(cost)):
            cost[k] = base[k] + (mass - blend[k])


@inline_methods
class LinearTerm(_Symmetric, _Shape):
    def convolve(
        self, ring: Semiring, edge: Edge, values: Vectors, out: Vectors, spare: Vectors
    ) -> None:
        if ring.is_idempotent():
            _lower_envelope(ring, self, edge.weight, values, out)
        else:
            copy(values, out)
            for upwards in (True, False):
                _add_geometric(ring, self, edge.weight, values, out, spare[0], upwards)

    def given(self, edge: Edge, a: int, labels: Vector) -> Vector:
        return edge.weight * minimum(abs(labels - a), self.cap)

    def expect(self, blend: Vectors, base: Vectors, cost: Vectors, spare: Vectors) -> None:
        count, nothing = len(cost), full_like(blend[0], 0.0)
        copy(base, cost)
        # A step away from the labels behind adds 1 for those within reach, and the rest of the cap
        # for the one just beyond.
        behind, last_step = spare[0], self.cap - self.reach
        for upwards in (True, False):
            mass = mean = nothing
            for i in range(count):
                k = i if upwards else count - 1 - i
                cost[k] += mean
                mass += blend[k]
                behind[i] = mass
                beyond = behind[i - self.reach] if i >= self.reach else nothing
                capped = behind[i - self.reach - 1] if i > self.reach else nothing
                mean += (mass - beyond) + last_step * (beyond - capped)


@inline_methods
class QuadraticTerm(_Symmetric, _Shape):
    def convolve(
        self, ring: Semiring, edge: Edge, values: Vectors, out: Vectors, spare: Vectors
    ) -> None:
        capped = ring.from_cost(edge.weight * self.cap)
        from_anywhere = ring.times(total(ring, values), capped)
        if ring.is_idempotent() and self.reach > _WIDEST_BAND:
            lowest_parabola(edge.weight, from_anywhere, values, out, spare[0])
        else:
            for d in range(self.reach + 1):
                spare[1, d] = ring.minus(ring.from_cost(edge.weight * (d * d)), capped)
            _band(ring, self.reach, from_anywhere, values, out, spare)

    def given(self, edge: Edge, a: int, labels: Vector) -> Vector:
        return edge.weight * minimum((labels - a) * (labels - a), self.cap)

    def expect(self, blend: Vectors, base: Vectors, cost: Vectors, spare: Vectors) -> None:
        mass = total(PROBABILITIES, blend)
        if self.cap >= (len(cost) - 1) ** 2:
            _second_moments(blend, mass, base, cost)
        else:
            for d in range(self.reach + 1):
                spare[1, d] = full_like(mass, d * d - self.cap)
            _band(PROBABILITIES, self.reach, mass * self.cap, blend, cost, spare)
            add(cost, base, cost)


@inline
def _change_and_stay(ring: Semiring, edge: Edge) -> tuple[Vector, Vector]:
    """A Potts table is `change` everywhere, plus `stay` on the diagonal."""
    change = ring.from_cost(edge.weight)
    return change, ring.minus(ring.from_cost(full_like(change, 0.0)), change)


@inline
def _lower_envelope(
    ring: Semiring, term: LinearTerm, weight: Vector, values: Vectors, out: Vectors
) -> None:
    """The two-pass distance transform of Felzenszwalb and Huttenlocher (2006)."""
    step, running = ring.from_cost(weight), ring.from_cost(full_like(weight, np.inf))
    anywhere = running
    for k in range(len(out)):
        running = ring.plus(values[k], ring.times(running, step))
        anywhere = ring.plus(anywhere, values[k])
        out[k] = running
    capped = ring.times(anywhere, ring.from_cost(weight * term.cap))
    for k in range(len(out) - 1, -1, -1):
        running = ring.plus(out[k], ring.times(running, step))
        out[k] = ring.plus(running, capped)


@inline
def _add_geometric(
    ring: Semiring,
    term: LinearTerm,
    weight: Vector,
    values: Vectors,
    out: Vectors,
    tails: Vectors,
    upwards: bool,
) -> None:
    """Add to each label what reaches it from the labels on one side, in O(K).

    A sliding sum would have to subtract what leaves the window, and lose small terms. So the labels
    go in blocks as long as the window, which then is the tail of one block and the head of the next
    (van Herk 1992).
    """
    count, reach = len(out), term.reach
    first, stride = (0, 1) if upwards else (count - 1, -1)
    step, capped = ring.from_cost(weight), ring.from_cost(weight * term.cap)
    nothing = ring.from_cost(full_like(weight, np.inf))
    far = nothing
    for start in range(0, count, reach):
        tail, decay = nothing, step
        for i in range(reach - 1, -1, -1):
            if start > 0:
                tail = ring.plus(
                    tail, ring.times(values[first + stride * (start - reach + i)], decay)
                )
                decay = ring.times(decay, step)
            tails[i] = tail
        head, decay = nothing, ring.from_cost(full_like(weight, 0.0))
        for i in range(min(reach, count - start)):
            k = first + stride * (start + i)
            near = ring.plus(head, ring.times(tails[i], decay))
            out[k] = ring.plus(out[k], ring.plus(near, ring.times(far, capped)))
            head = ring.times(ring.plus(head, values[k]), step)
            decay = ring.times(decay, step)
            if start > 0:
                far = ring.plus(far, values[k - stride * reach])


@inline
def _band(
    ring: Semiring, reach: int, base: Vector, values: Vectors, out: Vectors, spare: Vectors
) -> None:
    """out[b] = base plus the sum over |d| <= reach of values[b + d] times spare[1, |d|]."""
    count, padded, factors = len(out), spare[0], spare[1]
    nothing = ring.from_cost(full_like(base, np.inf))
    for d in range(reach):
        padded[d] = padded[reach + count + d] = nothing
    for k in range(count):
        padded[reach + k] = values[k]
    for k in range(count):
        result = ring.plus(base, ring.times(values[k], factors[0]))
        for d in range(1, reach + 1):
            pair = ring.plus(padded[reach + k - d], padded[reach + k + d])
            result = ring.plus(result, ring.times(pair, factors[d]))
        out[k] = result


@inline
def _second_moments(blend: Vectors, mass: Vector, base: Vectors, cost: Vectors) -> None:
    """With no cap, the mean squared distance is the variance plus the distance to the mean."""
    mean = spread = full_like(mass, 0.0)
    for k in range(len(cost)):
        mean += blend[k] * k
    mean /= maximum(mass, 1e-30)
    for k in range(len(cost)):
        spread += blend[k] * (mean - k) * (mean - k)
    for k in range(len(cost)):
        cost[k] = base[k] + spread + mass * (mean - k) * (mean - k)
