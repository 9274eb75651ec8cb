"""The lattice CRF: its costs, checked once, and the energy of a labelling."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import checked_integer, real_array, require_memory
from gridcrf._engine.jit import inline, kernel
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._pairwise import DistanceTerm

# (row, column) from a pixel to its neighbour: right, down, down-right, down-left.
OFFSETS = ((0, 1), (1, 0), (1, 1), (1, -1))


@dataclass(frozen=True, init=False, eq=False, repr=False)
class GridCRF:
    """A conditional random field on an H x W lattice, with K labels.

    A labelling `y` has probability `exp(-E(y)) / Z`, where::

        E(y) = sum over pixels p of unary[p, y_p]
             + sum over directions d and pixels p of weights[d, p] * V_d(y_p, y_(p + offset_d))

    Lower costs are better, and `+inf` forbids a label or a pair. The model keeps read-only copies
    of its arrays.

    Parameters
    ----------
    unary : (H, W, K) array
        The cost of each label at each pixel.
    pairwise : Potts, TruncatedLinear, TruncatedQuadratic or array
        V. A table has shape (K, K), (D, K, K) or (D, H, W, K, K). Its row is the label at `p`, and
        its column is the label at the neighbour.
    weights : (D, H, W) array, optional
        A finite factor for each edge; 0 removes the edge. Entries whose edge would leave the
        lattice are ignored, here and in a table for each edge.
    connectivity : 4 or 8
        The D = 2 or 4 directions are right, down, down-right and down-left.
    """

    unary: NDArray[np.floating[Any]]
    pairwise: DistanceTerm | NDArray[np.floating[Any]]
    weights: NDArray[np.floating[Any]] | None
    connectivity: int

    def __init__(
        self,
        unary: ArrayLike,
        pairwise: DistanceTerm | ArrayLike,
        weights: ArrayLike | None = None,
        connectivity: int = 4,
    ) -> None:
        if checked_integer("connectivity", connectivity) not in (4, 8):
            raise ValueError(f"connectivity must be 4 or 8, got {connectivity}")
        unary = _checked_unary(unary)
        edges = (int(connectivity) // 2, *unary.shape[:2])
        if not isinstance(pairwise, DistanceTerm):
            pairwise = _checked_tables(pairwise, edges, unary.shape[2])
        if weights is not None:
            weights = _checked_weights(weights, edges)
        vars(self).update(
            unary=unary, pairwise=pairwise, weights=weights, connectivity=int(connectivity)
        )
        _refuse_negative_infinity(self)

    @property
    def shape(self) -> tuple[int, int]:
        """(H, W)."""
        return self.unary.shape[0], self.unary.shape[1]

    @property
    def n_labels(self) -> int:
        """K."""
        return int(self.unary.shape[2])

    def energy(self, labels: ArrayLike) -> float:
        """E(labels) for (H, W) integers from 0 to K - 1, summed in float64."""
        labels = checked_labels(self, labels, "labels")
        costs, by_row = edge_costs(self), np.empty(self.shape[0])
        is_free = isinstance(self.pairwise, DistanceTerm)
        parallel_map(
            lambda band: _row_energies(self.unary, costs, is_free, labels, *band, by_row),
            row_bands(self.shape[0], 4 * self.shape[1]),
        )
        with np.errstate(over="ignore"):
            return float(by_row.sum())

    def __reduce__(self) -> tuple[Any, ...]:
        return GridCRF, (self.unary, self.pairwise, self.weights, self.connectivity)

    def __repr__(self) -> str:
        term = self.pairwise
        pairwise = term if isinstance(term, DistanceTerm) else f"tables {term.shape}"
        weighted = "" if self.weights is None else ", weighted"
        return (
            f"<GridCRF {self.shape[0]}x{self.shape[1]}, {self.n_labels} labels, {pairwise}, "
            f"{self.connectivity} neighbours{weighted}>"
        )


def checked_labels(crf: GridCRF, labels: ArrayLike, name: str) -> NDArray[np.int32]:
    array = real_array(name, labels)
    if array.dtype.kind == "f":
        raise TypeError(f"{name} must be integers, got dtype {array.dtype}")
    if array.shape != crf.shape:
        raise ValueError(f"{name} must have the lattice's shape {crf.shape}, got {array.shape}")
    if array.min() < 0 or array.max() >= crf.n_labels:
        raise ValueError(
            f"{name} must be from 0 to {crf.n_labels - 1}, got {array.min()} to {array.max()}"
        )
    return np.array(array, np.int32, order="C")


def is_chain(crf: GridCRF) -> bool:
    return 1 in crf.shape


def edge_ends(direction: int) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
    """Index an (H, W) array with these to get the pixels at the two ends of a direction's edges."""
    before, every, after = slice(None, -1), slice(None), slice(1, None)
    spans = {1: (before, after), 0: (every, every), -1: (after, before)}
    rows, columns = (spans[step] for step in OFFSETS[direction])
    return (rows[0], columns[0]), (rows[1], columns[1])


def edge_weights(crf: GridCRF) -> NDArray[Any]:
    """Any model's (D, H, W) weights, with 0 where an edge would leave the lattice."""
    if crf.weights is not None:
        return crf.weights
    weights = np.ones((crf.connectivity // 2, *crf.shape), np.float32)
    _zero_outside(weights)
    weights.flags.writeable = False
    return weights


EdgeCosts = tuple[NDArray[Any], NDArray[Any]]


def edge_costs(crf: GridCRF) -> EdgeCosts:
    """Any model's (D, H, W) weights and (D, H, W, K, K) tables, as views that repeat no data."""
    count, edges = crf.n_labels, (crf.connectivity // 2, *crf.shape)
    if isinstance(crf.pairwise, DistanceTerm):
        profile = crf.pairwise._profile(count)
        mirrored = np.concatenate([profile[:0:-1], profile])
        tables = np.lib.stride_tricks.sliding_window_view(mirrored, count)[::-1]
    else:
        tables = crf.pairwise[:, None, None] if crf.pairwise.ndim == 3 else crf.pairwise
    weights = np.ones((), crf.unary.dtype) if crf.weights is None else crf.weights
    return np.broadcast_to(weights, edges), np.broadcast_to(tables, (*edges, count, count))


@inline
def pair_cost(costs: EdgeCosts, edge: tuple[int, int, int], a: int, b: int) -> float:
    """What the edge (direction, row, column) costs with label `a` there and `b` at its far end."""
    weights, tables = costs
    weight = np.float64(weights[edge])
    return weight * tables[edge[0], edge[1], edge[2], a, b] if weight != 0 else 0.0


@kernel
def _row_energies(
    unary: NDArray[Any],
    costs: EdgeCosts,
    agreement_is_free: bool,
    labels: NDArray[np.int32],
    start: int,
    stop: int,
    out: NDArray[np.float64],
) -> None:
    height, width = labels.shape
    for y in range(start, stop):
        total = 0.0
        for x in range(width):
            total += unary[y, x, labels[y, x]]
        for d in range(len(costs[0])):
            dy, dx = OFFSETS[d]
            if y + dy < height:
                first = max(0, -dx)
                here, there = labels[y, first : width - max(0, dx)], labels[y + dy, first + dx :]
                for i in range(len(here)):
                    if here[i] != there[i] or not agreement_is_free:
                        total += pair_cost(costs, (d, y, first + i), here[i], there[i])
        out[y] = total


def _float_copy(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """A C-ordered copy: float32 if that loses nothing, else float64."""
    dtype = np.dtype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)
    require_memory(array.size * dtype.itemsize, f"{name} of shape {array.shape}")
    copy = np.empty(array.shape, dtype)
    parallel_map(
        lambda band: np.copyto(copy[slice(*band)], array[slice(*band)]),
        row_bands(len(array), array[0].size),
    )
    return copy


def _zero_outside(by_edge: NDArray[Any]) -> None:
    """Clear the entries of a (D, H, W, ...) array whose edge would leave the lattice."""
    for plane, (dy, dx) in zip(by_edge, OFFSETS, strict=False):
        if dy:
            plane[-1] = 0
        if dx:
            plane[:, -1 if dx > 0 else 0] = 0


def _refuse(name: str, array: NDArray[Any], wrong: NDArray[np.bool_], expected: str) -> None:
    index = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
    value = "NaN" if np.isnan(array[index]) else array[index]
    raise ValueError(f"{name} must be {expected}, got {value} at index {index}")


def refuse_nan(name: str, costs: NDArray[Any]) -> None:
    if not costs.min() > -np.inf:
        _refuse(name, costs, ~(costs > -np.inf), "finite or +inf")


def _checked_unary(value: ArrayLike) -> NDArray[Any]:
    array = real_array("unary", value)
    if array.ndim != 3 or array.size == 0:
        raise ValueError(f"unary must have shape (H, W, K) with no empty axis, got {array.shape}")
    unary = _float_copy("unary", array)
    finite = parallel_map(
        lambda band: np.isfinite(unary[slice(*band)]).all(), row_bands(len(unary), unary[0].size)
    )
    if not all(finite):
        refuse_nan("unary", unary)
        # NumPy is slow along a short last axis, so most pixels are ruled out by two labels first.
        impossible = np.isinf(unary[..., 0]) & np.isinf(unary[..., -1])
        impossible[impossible] = np.isinf(unary[impossible]).all(axis=1)
        if impossible.any():
            row, column = np.unravel_index(impossible.argmax(), impossible.shape)
            raise ValueError(
                f"unary must allow a label at each pixel, but every label is forbidden (+inf) at "
                f"pixel ({row}, {column})"
            )
    unary.flags.writeable = False
    return unary


def _checked_tables(value: ArrayLike, edges: tuple[int, ...], count: int) -> NDArray[Any]:
    try:
        array = real_array("pairwise", value)
    except TypeError:
        raise TypeError(
            "pairwise must be Potts(...), TruncatedLinear(...), TruncatedQuadratic(...) or a table "
            f"of real numbers, got {type(value).__name__}"
        ) from None
    shapes = [(count, count), (edges[0], count, count), (*edges, count, count)]
    if array.shape not in shapes:
        raise ValueError(
            f"pairwise must be a term such as Potts(1.0), or a table of shape {shapes[0]}, "
            f"{shapes[1]} or {shapes[2]}, got shape {array.shape}"
        )
    tables = _float_copy("pairwise", array)
    if tables.ndim == 5:
        _zero_outside(tables)
    refuse_nan("pairwise", tables)
    tables.flags.writeable = False
    return tables


def _checked_weights(value: ArrayLike, edges: tuple[int, ...]) -> NDArray[Any]:
    array = real_array("weights", value)
    if array.shape != edges:
        raise ValueError(f"weights must have shape (D, H, W) = {edges}, got {array.shape}")
    weights = _float_copy("weights", array)
    _zero_outside(weights)
    if not np.isfinite(weights).all():
        _refuse("weights", weights, ~np.isfinite(weights), "finite")
    weights.flags.writeable = False
    return weights


def _refuse_negative_infinity(crf: GridCRF) -> None:
    if crf.weights is None or crf.weights.min() >= 0:
        return
    if isinstance(crf.pairwise, DistanceTerm):
        forbids: Any = np.isinf(crf.pairwise._profile(crf.n_labels)).any()
    else:
        forbids = np.isinf(crf.pairwise).any(axis=(-2, -1))
    wrong = (crf.weights < 0) & (np.reshape(forbids, (-1, 1, 1)) if forbids.ndim == 1 else forbids)
    if wrong.any():
        _refuse("weights", crf.weights, wrong, "at least 0 where pairwise holds +inf")
