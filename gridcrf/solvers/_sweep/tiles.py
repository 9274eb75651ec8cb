"""Small operations on a tile: K vectors, one for each label."""

from gridcrf._engine.elementary import exp
from gridcrf._engine.jit import inline
from gridcrf._engine.simd import Vector, Vectors, full_like, minimum, prefetch, where
from gridcrf.solvers._sweep.semirings import MIN_SUM, best

_VECTORS_AHEAD = 64


@inline
def read_ahead(tile: Vectors) -> None:
    """Ask for memory a few sites further on. A sweep jumps too much for the processor to guess."""
    for k in range(len(tile)):
        prefetch(tile, k + _VECTORS_AHEAD)


@inline
def copy(source: Vectors, target: Vectors) -> None:
    for k in range(len(target)):
        target[k] = source[k]


@inline
def add(a: Vectors, b: Vectors, out: Vectors) -> None:
    for k in range(len(out)):
        out[k] = a[k] + b[k]


@inline
def argmin(cost: Vectors, sign: float = 1.0) -> tuple[Vector, Vector]:
    """The first label at which `sign * cost` is least, and that value."""
    least = sign * cost[0]
    label = full_like(least, 0.0)
    for k in range(1, len(cost)):
        label = where(sign * cost[k] < least, k, label)
        least = minimum(sign * cost[k], least)
    return label, least


@inline
def take(values: Vectors, label: Vector) -> Vector:
    """values[label], lane by lane."""
    result = values[0]
    for k in range(1, len(values)):
        result = where(label == k, values[k], result)
    return result


@inline
def exponentiate(cost: Vectors, coldness: float) -> Vector:
    """Turn costs into exp(-coldness * cost), scaled to a largest of 1, and return their sum."""
    least = best(MIN_SUM, cost)
    mass = full_like(least, 0.0)
    for k in range(len(cost)):
        odds = exp((least - cost[k]) * coldness)
        cost[k] = odds
        mass += odds
    return mass
