"""The lattice CRF: its costs, checked once, and the energy of a labelling."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import checked_labelling, plain_array, refuse_where, require_memory
from gridcrf._engine.stencil import Offsets, Stencil, checked_neighbours
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._models.costs import (
    Costs,
    add_costs_with_neighbours,
    by_rows,
    row_energies,
    sum_by_rows,
)
from gridcrf._models.pairwise import DistanceTerm

# Models of one shape, such as an image's tiles, share what their stencil has worked out.
_shared_stencil = lru_cache(maxsize=64)(Stencil)
_VALUES_AT_ONCE = 1 << 17  # They are still in the cache when they are checked.


@dataclass(frozen=True, init=False, eq=False, repr=False)
class GridCRF:
    """A conditional random field with K labels, on a lattice of shape (H, W) or (Z, H, W).

    A labelling `y` has probability `exp(-E(y)) / Z`, where::

        E(y) = sum over pixels p of unary[p, y_p]
             + sum over directions d and pixels p of weights[d, p] * V_d(y_p, y_(p + offsets[d]))

    Lower costs are better, and `+inf` forbids a label or a pair. The model keeps read-only copies
    of its arrays.

    Parameters
    ----------
    unary : (H, W, K) or (Z, H, W, K) array
        The cost of each label at each pixel.
    pairwise : Potts, TruncatedLinear, TruncatedQuadratic or array
        V. A table has shape (K, K), (D, K, K) or (D, *shape, K, K). Its row is the label at `p`,
        and its column is the label at the neighbour.
    weights : (D, *shape) array, optional
        A finite factor for each edge; 0 removes the edge. Entries whose edge would leave the
        lattice are ignored, here and in a table for each edge.
    connectivity : int, optional
        A pixel's neighbours: 4 (the default) or 8 in 2-D, and 6 (the default), 18 or 26 in 3-D.
        The attribute `offsets` then lists the D directions, which are half as many.
    offsets : list of steps, optional
        Any D directions, such as `[(0, 1), (0, 2), (1, -3)]`, in place of `connectivity`, which is
        then None. Name each edge once, so never both a step and its opposite.
    """

    unary: NDArray[np.floating[Any]]
    pairwise: DistanceTerm | NDArray[np.floating[Any]]
    weights: NDArray[np.floating[Any]] | None
    connectivity: int | None
    offsets: Offsets

    def __init__(
        self,
        unary: ArrayLike,
        pairwise: DistanceTerm | ArrayLike,
        weights: ArrayLike | None = None,
        connectivity: int | None = None,
        *,
        offsets: Iterable[Iterable[int]] | None = None,
    ) -> None:
        unary = _checked_unary(unary)
        connectivity, offsets = checked_neighbours(unary.ndim - 1, connectivity, offsets)
        vars(self).update(unary=unary, connectivity=connectivity, offsets=offsets)
        if not isinstance(pairwise, DistanceTerm):
            pairwise = _checked_tables(pairwise, self._stencil, self.n_labels)
        if weights is not None:
            weights = _checked_weights(weights, self._stencil)
        vars(self).update(pairwise=pairwise, weights=weights)
        _refuse_negative_infinity(self)

    @property
    def shape(self) -> tuple[int, ...]:
        """(H, W) or (Z, H, W)."""
        return self.unary.shape[:-1]

    @property
    def n_labels(self) -> int:
        """K."""
        return int(self.unary.shape[-1])

    @property
    def _stencil(self) -> Stencil:
        return _shared_stencil(self.shape, self.offsets)

    @cached_property
    def _costs(self) -> Costs:
        weights, tables = edge_costs(self)
        count, edges = self.n_labels, (len(weights), math.prod(self.shape))
        return Costs(
            self.unary.reshape(-1, count),
            weights.reshape(edges),
            tables.reshape(*edges, count, count),
            self._stencil.numbering,
        )

    @cached_property
    def _weight_range(self) -> tuple[float, float]:
        """The least weight and the greatest."""
        if self.weights is None:
            return 1.0, 1.0
        parts = (self.weights.ravel()[slice(*band)] for band in row_bands(self.weights.size, 1))
        ends = np.array(parallel_map(lambda part: (part.min(), part.max()), parts))
        return float(ends.min()), float(ends.max())

    def energy(self, labels: ArrayLike) -> float:
        """E(labels) for integers from 0 to K - 1 in the lattice's shape, summed in float64."""
        labels = checked_labelling("labels", labels, self.shape, self.n_labels).reshape(-1)
        is_free = isinstance(self.pairwise, DistanceTerm)
        return sum_by_rows(row_energies, self._costs, 4, labels, is_free)

    def conditional_costs(self, labels: ArrayLike) -> NDArray[np.float64]:
        """The cost of each label at each pixel, given the labels of its neighbours.

        The result has the shape of `unary`. Changing pixel `p` alone from label `a` to `b` changes
        the energy by `costs[p][b] - costs[p][a]`.
        """
        labels = checked_labelling("labels", labels, self.shape, self.n_labels).reshape(-1)
        require_memory(8 * self.unary.size, f"conditional_costs of {self!r}")
        result = self._costs.unary.astype(np.float64)
        by_rows(add_costs_with_neighbours, self._costs, 4 * self.n_labels, labels, result)
        return result.reshape(self.unary.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        make = GridCRF if self.connectivity else partial(GridCRF, offsets=self.offsets)
        return make, (self.unary, self.pairwise, self.weights, self.connectivity)

    def __repr__(self) -> str:
        term = self.pairwise
        pairwise = term if isinstance(term, DistanceTerm) else f"tables {term.shape}"
        weighted = "" if self.weights is None else ", weighted"
        return (
            f"<GridCRF {'x'.join(map(str, self.shape))}, {self.n_labels} labels, {pairwise}, "
            f"{2 * len(self.offsets)} neighbours{weighted}>"
        )


def has_table_for_each_edge(crf: GridCRF) -> bool:
    return isinstance(crf.pairwise, np.ndarray) and crf.pairwise.ndim > 3


def edge_weights(crf: GridCRF) -> NDArray[Any]:
    """Any model's (D, *shape) weights, with 0 where an edge would leave the lattice."""
    if crf.weights is not None:
        return crf.weights
    weights = np.ones((len(crf.offsets), *crf.shape), np.float32)
    crf._stencil.clear_outside(weights)
    weights.flags.writeable = False
    return weights


def edge_costs(crf: GridCRF) -> tuple[NDArray[Any], NDArray[Any]]:
    """Any model's (D, *shape) weights and (D, *shape, K, K) tables: views that repeat no data."""
    count, edges = crf.n_labels, (len(crf.offsets), *crf.shape)
    if isinstance(crf.pairwise, DistanceTerm):
        profile = crf.pairwise._profile(count)
        mirrored = np.concatenate([profile[:0:-1], profile])
        tables = np.lib.stride_tricks.sliding_window_view(mirrored, count)[::-1]
    elif crf.pairwise.ndim == 3:
        tables = np.expand_dims(crf.pairwise, tuple(range(1, len(edges))))
    else:
        tables = crf.pairwise
    weights = np.ones((), crf.unary.dtype) if crf.weights is None else crf.weights
    return np.broadcast_to(weights, edges), np.broadcast_to(tables, (*edges, count, count))


def _float_copy(name: str, array: NDArray[Any]) -> tuple[NDArray[Any], bool]:
    """A C-ordered copy, in float32 if that loses nothing, and whether all of it is finite."""
    dtype = np.dtype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)
    require_memory(array.size * dtype.itemsize, f"{name} of shape {array.shape}")
    copy, rows = np.empty(array.shape, dtype), max(1, _VALUES_AT_ONCE // array[0].size)

    def copy_rows(top: int) -> bool:
        copy[top : top + rows] = array[top : top + rows]
        return bool(np.isfinite(copy[top : top + rows]).all())

    return copy, all(parallel_map(copy_rows, range(0, len(array), rows)))


def refuse_nan(name: str, costs: NDArray[Any]) -> None:
    if not costs.min() > -np.inf:
        refuse_where(name, costs, ~(costs > -np.inf), "finite or +inf")


def _checked_unary(value: ArrayLike) -> NDArray[Any]:
    array = plain_array("unary", value)
    if array.ndim not in (3, 4) or array.size == 0:
        raise ValueError(
            f"unary must have shape (H, W, K) or (Z, H, W, K) with no empty axis, got {array.shape}"
        )
    unary, is_finite = _float_copy("unary", array)
    if not is_finite:
        refuse_nan("unary", unary)
        # NumPy is slow along a short last axis, so most pixels are ruled out by two labels first.
        impossible = np.isinf(unary[..., 0]) & np.isinf(unary[..., -1])
        impossible[impossible] = np.isinf(unary[impossible]).all(axis=1)
        if impossible.any():
            pixel = tuple(map(int, np.unravel_index(impossible.argmax(), impossible.shape)))
            raise ValueError(
                f"unary must allow a label at each pixel, but every label is forbidden (+inf) at "
                f"pixel {pixel}"
            )
    unary.flags.writeable = False
    return unary


def _checked_tables(value: ArrayLike, stencil: Stencil, count: int) -> NDArray[Any]:
    try:
        array = plain_array("pairwise", value)
    except TypeError:
        raise TypeError(
            "pairwise must be Potts(...), TruncatedLinear(...), TruncatedQuadratic(...) or a table "
            f"of real numbers, got {type(value).__name__}"
        ) from None
    shapes = [
        (count, count),
        (len(stencil), count, count),
        (len(stencil), *stencil.shape, count, count),
    ]
    if array.shape not in shapes:
        raise ValueError(
            f"pairwise must be a term such as Potts(1.0), or a table of shape {shapes[0]}, "
            f"{shapes[1]} or {shapes[2]}, got shape {array.shape}"
        )
    tables, _ = _float_copy("pairwise", array)
    if tables.ndim > 3:
        stencil.clear_outside(tables)
    refuse_nan("pairwise", tables)
    tables.flags.writeable = False
    return tables


def _checked_weights(value: ArrayLike, stencil: Stencil) -> NDArray[Any]:
    array, edges = plain_array("weights", value), (len(stencil), *stencil.shape)
    if array.shape != edges:
        axes = "D, H, W" if len(edges) == 3 else "D, Z, H, W"
        raise ValueError(f"weights must have shape ({axes}) = {edges}, got {array.shape}")
    weights, is_finite = _float_copy("weights", array)
    stencil.clear_outside(weights)
    if not is_finite:
        refuse_where("weights", weights, ~np.isfinite(weights), "finite")
    weights.flags.writeable = False
    return weights


def _refuse_negative_infinity(crf: GridCRF) -> None:
    if crf.weights is None or crf._weight_range[0] >= 0:
        return
    if isinstance(crf.pairwise, DistanceTerm):
        forbids: Any = np.isinf(crf.pairwise._profile(crf.n_labels)).any()
    else:
        forbids = np.isinf(crf.pairwise).any(axis=(-2, -1))
    wrong = ((crf.weights < 0).T & forbids.T).T  # Transposed, so that a first axis broadcasts.
    refuse_where("weights", crf.weights, wrong, "at least 0 where pairwise holds +inf")
