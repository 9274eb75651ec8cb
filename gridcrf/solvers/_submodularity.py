"""Which moves a minimum cut can make exactly on a model."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.threads import parallel_map
from gridcrf._models.grid import GridCRF
from gridcrf._models.pairwise import DistanceTerm

_COMPARISONS_BETWEEN_INTERRUPTS = 1 << 24


class CostKind(IntEnum):
    """Conditions on an edge's weighted cost V, each stronger than the one before.

    They are the usual ones, but allow asymmetric tables and a diagonal other than zero.
    """

    OTHER = 0
    SEMI_METRIC = 1  # V(a, a) + V(b, b) <= V(a, b) + V(b, a): swaps are submodular
    METRIC = 2  # V(a, a) + V(b, c) <= V(a, c) + V(b, a): expansions are submodular


def kind_of_costs(crf: GridCRF) -> CostKind:
    """The strongest condition that every edge meets. With two labels, the two are the same."""
    has_edges = crf._stencil.has_edges
    if not has_edges.any():
        return CostKind.METRIC
    if isinstance(crf.pairwise, DistanceTerm):
        return _distance_kind(crf.pairwise._profile(crf.n_labels), *crf._weight_range)
    tables = crf.pairwise.reshape(-1, crf.n_labels, crf.n_labels)
    if crf.weights is None:
        least = greatest = np.ones(len(tables))
    else:
        weights = crf.weights.reshape(len(tables), -1)
        least, greatest = weights.min(axis=1), weights.max(axis=1)
    if crf.pairwise.ndim == 3:
        least, greatest = least * has_edges, greatest * has_edges
    return min(_table_kind(tables, greatest > 0, 1.0), _table_kind(tables, least < 0, -1.0))


def _distance_kind(profile: NDArray[np.float64], least: float, greatest: float) -> CostKind:
    """For weights from `least` to `greatest`."""
    step = profile[-1]
    if (step > 0 and least < 0) or (step < 0 and greatest > 0):
        return CostKind.OTHER
    # Every profile is concave unless it starts as a parabola, which shows in its first two steps.
    is_concave = len(profile) < 3 or abs(profile[2]) <= 2 * abs(profile[1])
    return CostKind.METRIC if is_concave or least == greatest == 0 else CostKind.SEMI_METRIC


def _table_kind(tables: NDArray[Any], used: NDArray[np.bool_], sign: float) -> CostKind:
    """The condition that all of `sign * tables[used]` meet."""
    indices = np.flatnonzero(used)
    per_call = max(1, _COMPARISONS_BETWEEN_INTERRUPTS // tables.shape[1] ** 3)
    # Tables such as 0.1 * |a - b| meet the triangle inequality only up to their rounding.
    slack = 2 * float(np.finfo(tables.dtype).eps)
    found = parallel_map(
        lambda start: _weakest(tables, indices[start : start + per_call], sign, slack),
        range(0, len(indices), per_call),
    )
    return CostKind(min(found, default=CostKind.METRIC))


@lean_kernel
def _weakest(tables: NDArray[Any], indices: NDArray[np.intp], sign: float, slack: float) -> int:
    count, is_metric = tables.shape[1], True
    for t in indices:
        for a in range(count):
            same = sign * tables[t, a, a]
            for b in range(count):
                into = sign * tables[t, b, a]
                if _exceeds(same, sign * tables[t, b, b], sign * tables[t, a, b], into, slack):
                    return CostKind.OTHER.value
                if is_metric:
                    for c in range(count):
                        direct, onward = sign * tables[t, b, c], sign * tables[t, a, c]
                        is_metric &= not _exceeds(same, direct, onward, into, slack)
    return CostKind.METRIC.value if is_metric else CostKind.SEMI_METRIC.value


@inline
def _exceeds(a: float, b: float, c: float, d: float, slack: float) -> bool:
    """Whether a + b > c + d, by more than the rounding of c and d."""
    return a + b > c + d + slack * (abs(c) + abs(d))
