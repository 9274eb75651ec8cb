"""A model laid out in stripes, and the order in which its sites are updated.

Pixels have four colours, by the parity of their row and column. No two of one colour touch, even
diagonally, so they can be updated at once. A sweep gives the result of updating the colours in
turn: (even, even), (even, odd), (odd, even), (odd, odd). It gets there in one pass through memory,
by visiting an odd row or column as soon as the even ones beside it are done.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gridcrf._checks import require_memory
from gridcrf._engine.edge import Edge, Four
from gridcrf._engine.jit import inline, inline_methods, lean_kernel
from gridcrf._engine.simd import LANES, Vector, Vectors, aligned_zeros, vectors
from gridcrf._engine.stripes import Stripes, refresh_ghost
from gridcrf._engine.terms import Term, pack_edges, spare_shape
from gridcrf._engine.threads import bands, parallel_map
from gridcrf._engine.tiles import argmin
from gridcrf._model import OFFSETS, GridCRF

_TILES = 10  # one for each of 8 sides, and two more
_VALUES_WORTH_A_THREAD = 1 << 16


@inline_methods
class Sites(NamedTuple):
    """The model as kernels see it. The first real site is (1, 1)."""

    unary: NDArray[Any]
    weights: NDArray[Any]
    term: Term
    offsets: NDArray[np.intp]  # (side, 2): from a site to its neighbour
    columns: NDArray[np.intp]  # in the order of a sweep

    def n_sides(self) -> int:
        return len(self.offsets)

    def unary_at(self, y: int, x: int) -> Vectors:
        return vectors(self.unary)[y, x]

    def neighbour(self, y: int, x: int, side: int) -> tuple[int, int]:
        return y + self.offsets[side, 0], x + self.offsets[side, 1]

    def four_neighbours(self, state: Vectors, y: int, x: int, first: int) -> Four[Vectors]:
        return (
            state[self.neighbour(y, x, first)],
            state[self.neighbour(y, x, first + 1)],
            state[self.neighbour(y, x, first + 2)],
            state[self.neighbour(y, x, first + 3)],
        )

    def four_labels(self, labels: Vectors, y: int, x: int, first: int) -> Four[Vector]:
        a, b, c, d = self.four_neighbours(labels, y, x, first)
        return a[0], b[0], c[0], d[0]

    def edge_at(self, y: int, x: int, side: int) -> Edge:
        if side & 1:
            y, x = self.neighbour(y, x, side)
        return Edge(vectors(self.weights)[y, x, side >> 1], side, y, x)

    def four_edges(self, y: int, x: int, first: int) -> Four[Edge]:
        return (
            self.edge_at(y, x, first),
            self.edge_at(y, x, first + 1),
            self.edge_at(y, x, first + 2),
            self.edge_at(y, x, first + 3),
        )

    def comes_earlier(self, y: int, x: int, side: int) -> bool:
        """Whether a sweep reaches the neighbour on this side before it reaches the site."""
        return (y if self.offsets[side, 0] else x) % 2 == 0


class Share(NamedTuple):
    """One thread's part of a sweep."""

    rows: NDArray[np.intp]
    tiles: NDArray[Any]
    spare: NDArray[Any]
    by_row: NDArray[np.float64]  # (2, rows): sums kept by row don't depend on the thread count


class Lattice:
    """Owns a model's `sites`, and runs kernels `(sites, share, *arguments)` over them."""

    def __init__(self, crf: GridCRF, dtype: DTypeLike, tiles_per_site: int) -> None:
        """`tiles_per_site` is how many more arrays the size of the unary costs the solver needs."""
        self.stripes, self.dtype, self.n_labels = Stripes(crf.shape), np.dtype(dtype), crf.n_labels
        per_pixel = (1 + tiles_per_site) * crf.n_labels + crf.connectivity // 2 + 1
        tables = 3 * np.size(crf.pairwise) if isinstance(crf.pairwise, np.ndarray) else 0
        require_memory(
            (self.stripes.size * per_pixel + tables) * self.dtype.itemsize, f"solving {crf!r}"
        )
        unary, removed = self.stripes.pack_costs(crf.unary, dtype)
        edges = pack_edges(crf, dtype, lambda array, scale: self.stripes.pack(array, dtype, scale))
        self.removed = removed + edges.removed

        steps = [(way * dy, way * dx) for dy, dx in OFFSETS for way in (1, -1)][: crf.connectivity]
        offsets = np.array([step[::-1] if self.stripes.transposed else step for step in steps])
        columns = _even_then_odd(np.arange(self.stripes.columns))
        self.sites = Sites(unary, edges.weights, edges.term, offsets, columns)
        self._by_row = np.zeros((2, self.stripes.rows + 2))
        self._shares, self._seams = self._divide()

    def zeros(self, *inner: int) -> NDArray[Any]:
        return self.stripes.zeros(inner, self.dtype)

    def sweep(self, kernel: Callable[..., None], *arguments: Any) -> NDArray[np.float64]:
        """Run the kernel on every row, and return the two numbers that it left for each."""
        parallel_map(lambda share: kernel(self.sites, share, *arguments), self._shares)
        if len(self._seams.rows):
            kernel(self.sites, self._seams, *arguments)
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
        self.sweep(_least_labels, values, sign, labels)
        return labels

    def _divide(self) -> tuple[list[Share], Share]:
        """A band of rows for each thread, and the odd rows between bands, which wait for both."""
        height = self.stripes.rows
        shortest = _VALUES_WORTH_A_THREAD // (2 * self.sites.unary[0].size)
        pairs = bands((height + 1) // 2, max(shortest, 2))
        seams = np.array([2 * stop - 1 for _, stop in pairs[:-1]], np.intp)
        rows = (np.arange(2 * start, min(2 * stop, height)) for start, stop in pairs)
        orders = [_even_then_odd(np.setdiff1d(band, seams)) for band in rows]
        return list(map(self._share, orders)), self._share(seams + 1)

    def _share(self, rows: NDArray[np.intp]) -> Share:
        tiles = aligned_zeros((_TILES, self.n_labels, LANES), self.dtype)
        return Share(
            rows, tiles, aligned_zeros(spare_shape(self.n_labels), self.dtype), self._by_row
        )


def _even_then_odd(indices: NDArray[np.intp]) -> NDArray[np.intp]:
    """Put each odd index after the even ones beside it, and count from 1, as sites do."""
    return indices[np.argsort(2 * indices + 3 * (indices % 2))] + 1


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
def _least_labels(
    sites: Sites, share: Share, values: NDArray[Any], sign: float, out: NDArray[Any]
) -> None:
    signed = vectors(share.tiles)[0]
    for y in share.rows:
        for x in sites.columns:
            for k in range(len(signed)):
                signed[k] = vectors(values)[y, x, k] * sign
            vectors(out)[y, x, 0] = argmin(signed)[0]
            refresh_ghost(vectors(out), y, x)
