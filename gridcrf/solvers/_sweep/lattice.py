"""A model laid out in stripes, and the sweeps that update its sites."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gridcrf._checks import require_memory
from gridcrf._engine.colouring import Indices, columns_of, rows_of
from gridcrf._engine.jit import inline, inline_methods, lean_kernel
from gridcrf._engine.simd import (
    LANES,
    Vector,
    Vectors,
    aligned_zeros,
    prefetch,
    shift_down,
    shift_up,
    vectors,
)
from gridcrf._engine.threads import bands, parallel_map, row_bands
from gridcrf._models.grid import GridCRF
from gridcrf.solvers._protocol import UnsupportedModelError
from gridcrf.solvers._sweep.edge import Edge, Four
from gridcrf.solvers._sweep.stripes import Stripes
from gridcrf.solvers._sweep.terms import Term, pack_edges, spare_shape, table_values
from gridcrf.solvers._sweep.tiles import argmin

_ROWS_AHEAD = 3  # how far a sweep reads ahead
_TILES = 3
_VALUES_WORTH_A_THREAD = 1 << 16


@inline_methods
class Sites(NamedTuple):
    """The model as kernels see it.

    Kernels take a site's sides four at a time, which keeps the sums in registers. Where only two
    are left, they come twice, and count for nothing the second time.
    """

    unary: NDArray[Any]
    weights: NDArray[Any]
    term: Term
    offsets: Indices  # (side, 2): from a site to its neighbour
    columns: Indices  # the real ones, in the order of a sweep
    ghosts: int  # columns on each side of those
    colours: NDArray[np.uint32]  # for each site
    upcoming: Indices  # from a site to those that `read_planes_ahead` asks for

    def n_sides(self) -> int:
        return len(self.offsets)

    def unary_at(self, y: int, x: int) -> Vectors:
        return vectors(self.unary)[y, x]

    def neighbour(self, y: int, x: int, side: int) -> tuple[int, int]:
        # Unsigned, because Numba tests a signed index for a count from the end.
        at = np.uintp(side)
        return y + self.offsets[at, 0], x + self.offsets[at, 1]

    def four_neighbours(self, state: Vectors, y: int, x: int, first: int) -> Four[Vectors]:
        third = first + 2 if first + 2 < self.n_sides() else first
        return (
            state[self.neighbour(y, x, first)],
            state[self.neighbour(y, x, first + 1)],
            state[self.neighbour(y, x, third)],
            state[self.neighbour(y, x, third + 1)],
        )

    def four_labels(self, labels: Vectors, y: int, x: int, first: int) -> Four[Vector]:
        a, b, c, d = self.four_neighbours(labels, y, x, first)
        return a[0], b[0], c[0], d[0]

    def edge_at(self, y: int, x: int, side: int) -> Edge:
        if side & 1:
            y, x = self.neighbour(y, x, side)
        return Edge(vectors(self.weights)[y, x, side >> 1], side, y, x)

    def four_edges(self, y: int, x: int, first: int) -> Four[Edge]:
        a, b = self.edge_at(y, x, first), self.edge_at(y, x, first + 1)
        if first + 2 < self.n_sides():
            return a, b, self.edge_at(y, x, first + 2), self.edge_at(y, x, first + 3)
        nothing = Edge(a.weight * 0, first, y, x)
        return a, b, nothing, nothing

    def read_planes_ahead(self, tile: Vectors) -> None:
        """In a volume, ask for the same tile some rows on, in this plane and in those beside it.

        Its rows are too short for the processor to guess what comes next.
        """
        for distance in self.upcoming:
            for k in range(len(tile)):
                prefetch(tile, k + distance * len(tile))

    def ghosts_of(self, x: int) -> tuple[int, int]:
        """The columns that repeat this one on the left and on the right, or itself if none does."""
        width = len(self.columns)
        return x - width if x >= width else x, x + width if x < 2 * self.ghosts else x

    def refresh_ghosts(self, state: Vectors, y: int, x: int) -> None:
        """Call after writing to (row, column, value) sites at (y, x)."""
        row, (left, right) = state[y], self.ghosts_of(x)
        if left != x:
            for k in range(len(row[x])):
                row[left, k] = shift_up(row[x, k], row[left, k])
        if right != x:
            for k in range(len(row[x])):
                row[right, k] = shift_down(row[x, k], row[right, k])


class Share(NamedTuple):
    """One thread's part of a sweep."""

    rows: Indices
    tiles: NDArray[Any]
    by_side: NDArray[Any]  # a tile for each side, in whole fours
    spare: NDArray[Any]
    by_row: NDArray[np.float64]  # (2, rows): sums kept by row don't depend on the thread count


class Lattice:
    """Owns a model's `sites`, and runs kernels `(sites, share, *arguments)` over them."""

    def __init__(self, crf: GridCRF, dtype: DTypeLike, tiles_per_site: int) -> None:
        """`tiles_per_site` is how many more arrays the size of the unary costs the solver needs."""
        if not isinstance(crf, GridCRF):
            raise UnsupportedModelError(f"start needs a GridCRF, got {crf!r}: use gridcrf.solve")
        self.dtype, self.n_labels = np.dtype(dtype), crf.n_labels
        self.stripes = stripes = _stripes(crf._stencil)
        per_pixel = (1 + tiles_per_site) * crf.n_labels + len(crf.offsets) + 1
        size = stripes.size * per_pixel + table_values(crf, stripes.size)
        require_memory(size * self.dtype.itemsize, f"solving {crf!r}")
        unary, removed = stripes.pack_costs(crf.unary, dtype)
        edges = pack_edges(crf, dtype, lambda array, scale: stripes.pack(array, dtype, scale))
        self.removed = removed + edges.removed

        rows_worth_a_thread = max(_VALUES_WORTH_A_THREAD // unary[0].size, 4)
        threads = len(bands(len(stripes.rows), rows_worth_a_thread))
        columns, colours, stages = _plan(stripes, threads, rows_worth_a_thread)
        offsets = np.stack([stripes.steps, -stripes.steps], axis=1).reshape(-1, 2)
        planes = np.array([-1, 0, 1] if stripes.plane else [], np.intp)
        upcoming = (planes * stripes.plane + _ROWS_AHEAD) * stripes.grid[1]
        self.sites = Sites(
            unary, edges.weights, edges.term, offsets, columns, stripes.ghosts, colours, upcoming
        )
        self._by_row = np.zeros((2, len(unary)))
        shares = [self._share() for _ in range(threads)]
        self._stages = [
            [share._replace(rows=rows) for share, rows in zip(shares, stage, strict=False)]
            for stage in stages
        ]

    def zeros(self, *inner: int) -> NDArray[Any]:
        return self.stripes.zeros(inner, self.dtype)

    def sweep(self, kernel: Callable[..., None], *arguments: Any) -> NDArray[np.float64]:
        """Run the kernel on every row, and return the two numbers that it left for each."""
        for shares in self._stages:
            parallel_map(lambda share: kernel(self.sites, share, *arguments), shares)
        return self._by_row

    def pack_labels(self, labels: NDArray[Any] | None) -> NDArray[Any]:
        """Sites of one value, the label. By default each pixel takes its cheapest."""
        if labels is None:
            return self.least_labels(self.sites.unary)
        return self.stripes.pack(labels[..., None], self.dtype)

    def unpack_labels(self, labels: NDArray[Any]) -> NDArray[np.int32]:
        return self.stripes.unpack(labels[:, :, 0], np.int32)

    def least_labels(self, values: NDArray[Any], sign: float = 1.0) -> NDArray[Any]:
        labels = self.zeros(1)
        rows = self.stripes.rows
        parallel_map(
            lambda band: _least_labels(values, sign, rows[slice(*band)], labels),
            row_bands(len(rows), values[0].size),
        )
        self.stripes.fill_ghosts(labels)
        return labels

    def _share(self) -> Share:
        tile, sides = (self.n_labels, LANES), self.sites.n_sides()
        shapes = (_TILES, *tile), (sides + sides % 4, *tile), spare_shape(self.n_labels)
        tiles, by_side, spare = (aligned_zeros(shape, self.dtype) for shape in shapes)
        return Share(self.stripes.rows, tiles, by_side, spare, self._by_row)


# An image's tiles have one shape, and planning a small one takes as long as sweeping it.
_stripes = lru_cache(maxsize=8)(Stripes)


@lru_cache(maxsize=8)
def _plan(
    stripes: Stripes, threads: int, rows_worth_a_thread: int
) -> tuple[Indices, NDArray[np.uint32], list[list[Indices]]]:
    """The columns in order, each site's colour, and for each stage each thread's rows in order.

    A thread owns a band of rows. Those that wait for another's come in a later stage.
    """
    rows, columns = rows_of(stripes.stencil), columns_of(stripes.stencil, stripes.columns)
    colours = np.zeros(stripes.grid, np.uint32)
    in_row = np.pad(columns.colours, stripes.ghosts, "wrap")
    colours[stripes.rows] = rows.colours[:, None] * (in_row.max() + 1) + in_row

    order = rows.in_order()
    owners = np.arange(len(order)) * threads // len(order)
    stage, stages = rows.stages(owners), []
    for number in range(stage.max() + 1):
        due = order[stage[order] == number]
        is_shared = len(due) > rows_worth_a_thread
        parts = [due[owners[due] == owner] for owner in range(threads)] if is_shared else [due]
        stages.append([stripes.rows[part] for part in parts if len(part)])
    return columns.in_order() + stripes.ghosts, colours, stages


@inline
def conditional_costs(sites: Sites, labels: Vectors, y: int, x: int, cost: Vectors) -> None:
    """The cost of each label at a site, given the labels of its neighbours."""
    so_far = sites.unary_at(y, x)
    for first in range(0, sites.n_sides(), 4):
        edges, theirs = sites.four_edges(y, x, first), sites.four_labels(labels, y, x, first)
        for k in range(len(cost)):
            total = so_far[k]
            for i in range(4):
                total += sites.term.given(edges[i], k, theirs[i])
            cost[k] = total
        so_far = cost


@lean_kernel
def _least_labels(values: NDArray[Any], sign: float, rows: Indices, out: NDArray[Any]) -> None:
    for y in rows:
        for x in range(values.shape[1]):
            vectors(out)[y, x, 0] = argmin(vectors(values)[y, x], sign)[0]
