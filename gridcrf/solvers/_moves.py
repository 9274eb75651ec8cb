"""What all moves share. In a move, each pixel has a first and a second label to choose from.

A minimum cut chooses for all pixels at once, with the source standing for the second label.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._models.costs import Costs, Labels
from gridcrf._models.grid import GridCRF, edge_weights
from gridcrf._models.pairwise import DistanceTerm

# These stand in for +inf, so that a move from a forbidden labelling still breaks fewer rules if it
# can. Each outweighs any number of the next. Being powers of two, they add and cancel exactly.
_FORBIDDEN_LABEL, FORBIDDEN_PAIR, _LARGEST_COST = 2.0**992, 2.0**960, 2.0**920
_ROUNDING = 1e-12


def move_costs(crf: GridCRF) -> Costs:
    """The model's costs, in a larger unit if they come near those that stand in for +inf.

    Weights are 0 at the border, so an arc that wraps round to another row is harmless.
    """
    costs, term = crf._costs, crf.pairwise
    unary, weights = costs.unary, edge_weights(crf).reshape(costs.weights.shape)
    table = term._profile(crf.n_labels) if isinstance(term, DistanceTerm) else term
    if max(_size_limit(unary), _size_limit(weights) * _size_limit(table)) > _LARGEST_COST:
        shrink = np.float64(_LARGEST_COST / 2.0**1023 / 2)
        unary, weights = unary * shrink, weights * shrink
        unary.flags.writeable = weights.flags.writeable = False  # Or the kernels compile again.
    return costs._replace(unary=unary, weights=weights)


def _size_limit(array: NDArray[Any]) -> float:
    """No finite entry is further from 0."""
    if array.dtype == np.float32:
        return float(np.finfo(np.float32).max)
    highest = array.max()
    if highest == np.inf:
        highest = array.max(initial=0, where=array < np.inf)
    return float(max(highest, -array.min()))


@inline
def unary_cost(costs: Costs, p: int | np.uint32, label: int | np.uint32) -> float:
    return min(np.float64(costs.unary[p, label]), _FORBIDDEN_LABEL)


@inline
def edge_cost(costs: Costs, edge: tuple[int, int], a: int, b: int) -> float:
    """`edge` is a direction, and the pixel that it starts from."""
    return min(costs.pair(edge[0], edge[1], a, b), FORBIDDEN_PAIR)


@inline
def edge_as_arcs(
    costs: Costs, edge: tuple[int, int], here: tuple[int, int], there: tuple[int, int]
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
    raise_far = far < near
    top, bottom = min(neither, far), min(near, both)
    neither, far, near, both = neither - top, far - top, near - bottom, both - bottom
    left, right = min(neither, near), min(far, both)
    neither, far, near, both = neither - left, far - right, near - left, both - right
    # What is left on the diagonal is not submodular. Raising the cheaper mixed choice by that
    # much leaves terms in one pixel, and a move that cannot raise the energy (Rother et al. 2005).
    near_gain = top - bottom + (neither if raise_far else -both)
    far_gain = left - right + (-both if raise_far else neither)
    return near_gain, far_gain, near, far


@lean_kernel
def is_better(costs: Costs, new: Labels, old: Labels) -> bool:
    """Whether `new` has less energy than `old`, by more than rounding could explain.

    Differences are summed term by term, so the terms that both share hide nothing, however large.
    """
    width = costs.pixels.width
    gain = size = 0.0
    for row in range(len(new) // width):
        for p in range(row * width, (row + 1) * width):
            if new[p] != old[p]:
                term = unary_cost(costs, p, old[p]) - unary_cost(costs, p, new[p])
                gain, size = gain + term, size + abs(term)
        for d, step in enumerate(costs.pixels.steps):
            for p in range(*costs.pixels.joined(row, d, 1)):
                before, after = (old[p], old[p + step]), (new[p], new[p + step])
                if before != after:
                    term = edge_cost(costs, (d, p), *before) - edge_cost(costs, (d, p), *after)
                    gain, size = gain + term, size + abs(term)
    return gain > _ROUNDING * size
