"""What all moves share. In a move, each pixel has a first and a second label to choose from.

A minimum cut chooses for all pixels at once, with the source standing for the second label.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._model import OFFSETS, EdgeCosts, pair_cost

# Stands in for +inf, so that a move from a forbidden labelling still breaks fewer rules if it
# can. Being a power of two, its multiples add and cancel exactly.
_FORBIDDEN = 2.0**960
_ROUNDING = 1e-12

Labels = NDArray[np.int32]


class Costs(NamedTuple):
    """A model as moves read it."""

    unary: NDArray[Any]
    edges: EdgeCosts


@inline
def unary_cost(costs: Costs, label: int | np.uint32, y: int, x: int) -> float:
    return min(np.float64(costs.unary[y, x, label]), _FORBIDDEN)


@inline
def edge_cost(costs: Costs, edge: tuple[int, int, int], a: int, b: int) -> float:
    return min(pair_cost(costs.edges, edge, a, b), _FORBIDDEN)


@inline
def edge_as_arcs(
    costs: Costs, edge: tuple[int, int, int], here: tuple[int, int], there: tuple[int, int]
) -> tuple[float, float, float, float]:
    """Rewrite the four costs of an edge whose near end chooses from `here`, and far from `there`.

    Returns what the near and the far end gain by the second label, then the capacities of the
    arcs onward and back. Only minima of rows and columns are subtracted (Kolmogorov and Rother
    2007), so a huge cost lands on the choice that it forbids and never swallows a small one.
    """
    # Each is named for the ends that take their second label.
    neither = edge_cost(costs, edge, here[0], there[0])
    far = edge_cost(costs, edge, here[0], there[1])
    near = edge_cost(costs, edge, here[1], there[0])
    both = edge_cost(costs, edge, here[1], there[1])
    raise_far = far > near
    top, bottom = min(neither, far), min(near, both)
    neither, far, near, both = neither - top, far - top, near - bottom, both - bottom
    left, right = min(neither, near), min(far, both)
    neither, far, near, both = neither - left, far - right, near - left, both - right
    # What is left on the diagonal is not submodular. Raising the dearer mixed choice by that much
    # leaves terms in one pixel, and a move that still cannot raise the energy (Rother et al. 2005).
    near_gain = top - bottom + (neither if raise_far else -both)
    far_gain = left - right + (-both if raise_far else neither)
    return near_gain, far_gain, near, far


@lean_kernel
def is_better(costs: Costs, new: Labels, old: Labels) -> bool:
    """Whether `new` has less energy than `old`, by more than rounding could explain.

    Differences are summed term by term, so the terms that both share hide nothing, however large.
    """
    height, width = new.shape
    gain = size = 0.0
    for y in range(height):
        for x in range(width):
            if new[y, x] != old[y, x]:
                term = unary_cost(costs, old[y, x], y, x) - unary_cost(costs, new[y, x], y, x)
                gain, size = gain + term, size + abs(term)
        for d in range(len(costs.edges[0])):
            dy, dx = OFFSETS[d]
            if y + dy < height:
                for x in range(max(0, -dx), width - max(0, dx)):
                    before = old[y, x], old[y + dy, x + dx]
                    after = new[y, x], new[y + dy, x + dx]
                    if before != after:
                        edge = (d, y, x)
                        term = edge_cost(costs, edge, *before) - edge_cost(costs, edge, *after)
                        gain, size = gain + term, size + abs(term)
    return gain > _ROUNDING * size
