"""Arithmetic on rows of K float64 costs, for the chain's kernels."""

import math

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, kernel
from gridcrf._engine.simd import LANES

Floats = NDArray[np.float64]

# exp(-708) is about the smallest normal float64.
_LARGEST_EXPONENT = 708.0
_LN2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(order) for order in range(12, -1, -1))


@inline
def row_minimum(rows: Floats, row: int, n_labels: int) -> float:
    least = np.inf
    for k in range(n_labels):
        least = rows[row, k] if rows[row, k] < least else least
    return least


@inline
def excess(cost: float, least: float) -> float:
    """cost - least, with inf - inf = 0. The branch also stops fast-math from regrouping sums."""
    return cost - least if cost != least else 0.0


def padded_length(n_labels: int) -> int:
    """The length of a row that is a whole number of vectors."""
    return (n_labels + LANES - 1) // LANES * LANES


@kernel
def exponentiate(costs: Floats) -> None:
    """Replace each cost c >= 0 by exp(-c), in a form that compiles to vector code."""
    flat = costs.reshape(costs.size)
    for i in range(len(flat)):
        cost = flat[i]
        bounded = cost if cost < _LARGEST_EXPONENT else _LARGEST_EXPONENT
        halvings = np.int32(bounded / _LN2 + 0.5)
        rest = halvings * _LN2 - bounded
        series = 0.0
        for coefficient in _EXP_SERIES:
            series = series * rest + coefficient
        power = np.int64((1023 - halvings) << 52).view(np.float64)
        flat[i] = series * power if cost < _LARGEST_EXPONENT else 0.0


@kernel
def softmin(costs: Floats) -> float:
    """Replace costs by their probabilities, and return -log of the sum of exp(-costs)."""
    least, total = np.inf, 0.0
    for k in range(len(costs)):
        least = costs[k] if costs[k] < least else least
    for k in range(len(costs)):
        gap = excess(costs[k], least)
        costs[k] = math.exp(-gap) if gap < _LARGEST_EXPONENT else 0.0
        total += costs[k]
    for k in range(len(costs)):
        costs[k] /= total
    return least - math.log(total)
