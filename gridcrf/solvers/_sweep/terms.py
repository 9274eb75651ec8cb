"""All that a solver needs to know about a pairwise term, and the choice of its fastest form.

A solver works on tiles: K vectors, one for each label, for 16 pixels. It asks a term for a few
things, and each kind of term answers in its own way:

    convolve(ring, edge, values, out, spare)   out[b] = plus over a of values[a] times cost(a, b)
    message(ring, edge, values, out, spare)    the same with 1 as its best, as (tile, scale, floor),
                                               which stands for tile[b] times scale plus floor
    given(edge, a, labels)                     cost(a, the neighbour's label)
    add_given(edge, labels, cost)              adds that to each cost[a]
    collect(edges, marginals, before, blend)   blend = before + what four neighbours believe, ...
    expect(blend, base, cost, spare)           ... then cost[a] = base[a] + its mean cost with them

`a` is the label at this end of the edge. `spare` is scratch space of shape `spare_shape(K)`.
Nothing here depends on which 16 pixels share a tile.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gridcrf._engine.simd import LANES
from gridcrf._models.grid import GridCRF, edge_weights, has_table_for_each_edge
from gridcrf._models.pairwise import DistanceTerm
from gridcrf.solvers._sweep.distance_terms import LinearTerm, PottsTerm, QuadraticTerm
from gridcrf.solvers._sweep.table_terms import EdgeTables, SharedTables

Term: TypeAlias = Any
Pack: TypeAlias = Callable[[NDArray[Any], float], NDArray[Any]]

# The fast forms subtract, so beyond this an edge's cost would swamp the unary costs.
_LARGEST_MODERATE_COST = 1e9


class Edges(NamedTuple):
    """A model's edges in the form that kernels take."""

    term: Term
    weights: NDArray[Any]  # (..., D, 16); 0 where there is no edge
    removed: float  # taken from every labelling's energy, to bring the tables near 0
    lowest: float = 0.0  # the least that the edges can then cost in all: a weight may be negative


def spare_shape(n_labels: int) -> tuple[int, int, int]:
    return 2, 3 * n_labels, LANES


def largest_edge_cost(crf: GridCRF) -> float:
    """A bound on how much the choice of labels can change the cost of one edge."""
    term = crf.pairwise
    costs = term._profile(crf.n_labels) if isinstance(term, DistanceTerm) else term
    weight = max(map(abs, crf._weight_range))
    highest, lowest = float(costs.max()), float(costs.min())
    return math.inf if highest == math.inf else (highest - lowest) * weight


def table_values(crf: GridCRF, slots: int) -> int:
    """How many numbers `pack_edges` needs for tables, in a layout with room for `slots` pixels."""
    if isinstance(crf.pairwise, DistanceTerm):
        return 0
    tables = len(crf.offsets) * crf.n_labels**2
    return 2 * crf.pairwise.size + tables * (slots if has_table_for_each_edge(crf) else 6)


def pack_edges(crf: GridCRF, dtype: DTypeLike, pack: Pack) -> Edges:
    """`pack(array, scale)` lays `scale` times (*shape, ...) out as (rows, columns, ..., 16)."""
    if not isinstance(crf.pairwise, DistanceTerm):
        return _table_edges(crf, crf.pairwise, np.dtype(dtype), pack)
    scale, power, cap = crf.pairwise._form()
    cap = min(cap, float(crf.n_labels - 1) ** power)
    extremes = [scale * weight for weight in crf._weight_range]
    if not all(0 <= cost * max(cap, 1) <= _LARGEST_MODERATE_COST for cost in extremes):
        return _table_edges(crf, crf.pairwise.table(crf.n_labels), np.dtype(dtype), pack)

    term: Term
    if cap <= 1:
        term = PottsTerm()
    elif power == 1:
        term = LinearTerm(cap, reach=math.ceil(cap) - 1)
    else:
        term = QuadraticTerm(cap, reach=math.ceil(math.sqrt(cap)) - 1)
    packed = pack(np.moveaxis(edge_weights(crf), 0, -1), scale * min(cap, 1))
    return Edges(term, packed, 0.0)


def _table_edges(crf: GridCRF, tables: NDArray[Any], dtype: np.dtype[Any], pack: Pack) -> Edges:
    weights = edge_weights(crf)
    # Sums of a few costs at the ceiling stay finite, so a difference of two is never NaN.
    ceiling = float(np.finfo(dtype).max) / 1e8
    square = tables.shape[-2:]
    if tables.ndim <= 3:
        tables = np.broadcast_to(tables, (len(weights), *square))
        tables = np.expand_dims(tables, tuple(range(1, weights.ndim)))
    with np.errstate(over="ignore", invalid="ignore"):
        least = tables.min(axis=(-2, -1)).astype(np.float64)
        least[np.isinf(least)] = 0
        removed = float((weights * least).sum())
        tables, heaviest = tables - least[..., None, None], float(abs(weights).max())
        is_lopsided = heaviest > _LARGEST_MODERATE_COST or 0 < heaviest < 1 / _LARGEST_MODERATE_COST
        if is_lopsided and largest_edge_cost(crf) < ceiling:
            # The products fit in `dtype`, but the factors might not.
            tables, weights = tables * heaviest, weights / heaviest
        lowest = float((weights * tables.max(axis=(-2, -1))).sum(where=weights < 0))
        np.minimum(tables, ceiling, out=tables, where=np.isfinite(tables))
        greatest = tables.max(axis=(-2, -1))
        # No weight may round to 0, for that would lift a ban, or carry a cost below the floor.
        limit = np.where(weights < 0, ceiling / np.maximum(greatest, 1), ceiling)
        weights = np.sign(weights) * np.minimum(
            np.maximum(abs(weights), np.finfo(dtype).tiny), limit
        )
        is_bounded = bool((abs(weights) * greatest < ceiling).all())

    term: Term
    if least.size > len(weights):
        term = EdgeTables(pack(np.moveaxis(tables, 0, -3), 1.0), ceiling)
    else:
        both_ways = [side for table in tables.reshape(-1, *square) for side in (table, table.T)]
        costs = np.array(both_ways, dtype, order="C")
        is_weighted = bool(((weights != 0) & (weights != 1)).any())
        term = SharedTables(costs, np.exp(-costs), ceiling, is_weighted, is_bounded)
    return Edges(term, pack(np.moveaxis(weights, 0, -1), 1.0), removed, lowest)
