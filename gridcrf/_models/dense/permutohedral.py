"""Gaussian filtering among N points in d dimensions, in time linear in N.

Values are splatted onto the vertices around each point, blurred along the lattice's d + 1
directions, and sliced back out (Adams, Baek and Davis 2010, "Fast high-dimensional filtering using
the permutohedral lattice"). Only vertices next to a point exist. Vertex 0 stands for all
the others, and holds zeros.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from gridcrf._checks import require_memory
from gridcrf._engine.simd import HALF_LANES
from gridcrf._engine.threads import parallel_map, thread_count
from gridcrf._models.dense.chains import Chains, blur_along, find_chains
from gridcrf._models.dense.corners import (
    GROUP,
    Corners,
    Labels,
    slice_labels,
    slice_rows,
    splat_labels,
    splat_rows,
)
from gridcrf._models.dense.hash_table import HashTable
from gridcrf._models.dense.layout import Span, empty_rows, flat, paged_empty, runs, zero_rows
from gridcrf._models.dense.simplices import Features, Floats, Keys, enclosing_simplices, key_steps

_POINTS_AT_ONCE = 6000  # Their keys stay in the cache.
_POINTS_IN_A_SHARD = 1 << 15


class Permutohedral:
    """The matrix k(i, j) / sqrt(s_i s_j), where s_i is the sum of row i of k.

    k(i, j) approximates exp(-|f_i - f_j|^2 / 2), for (d, N) features f.
    """

    def __init__(self, features: Features, width: int) -> None:
        """`width` is the most values that a point will have, for the check of memory."""
        shape = len(features) + 1, features.shape[1]
        self._corners = Corners(paged_empty(shape, np.uint32), paged_empty(shape, np.float32))
        # A point has one vertex of each remainder, so the remainders can be worked on apart.
        self._by_remainder = [HashTable() for _ in range(shape[0])]
        self._runs = [slice(*run) for run in runs(shape[1], _POINTS_AT_ONCE)]
        for batch in runs(len(self._runs), 4 * thread_count()):
            self._add_points(features, self._runs[slice(*batch)])
            self._require_room(width)
        # Remainder r has the vertices from r * stride + 1 on.
        self._stride = max(map(len, self._by_remainder))
        self.n_vertices = shape[0] * self._stride
        self._chains = self._link_vertices()
        self._normalise()

    def vertex_rows(self, width: int) -> Floats:
        """Room for values at the vertices."""
        return empty_rows(self.n_vertices + 1, width)

    def spread(self, values: Floats) -> Floats:
        """Splat and blur the points' (..., K) values."""
        width = values.shape[-1]
        rows = zero_rows(values.size // width, width)
        flat(rows)[:, :width] = values.reshape(-1, width)
        return self.spread_rows(rows, self.vertex_rows(width))

    def spread_rows(self, rows: Floats, out: Floats) -> Floats:
        """The same, from the points' rows into `vertex_rows`, which it returns."""
        return self._spread(
            lambda first, points, sums: splat_rows(rows, self._corners, first, points, sums), out
        )

    def spread_labels(self, labels: Labels, width: int) -> Floats:
        """The same, for rows that are 1 at a label and 0 elsewhere."""

        def splat(first: int, points: Span, sums: Floats) -> None:
            splat_labels(labels, self._corners, first, points, flat(sums))

        return self._spread(splat, self.vertex_rows(width))

    def add_slice(self, values: Floats, start: int, base: Floats, out: Floats) -> None:
        """`out` = `base` + the vertices' `values` at as many points, from `start` on."""
        slice_rows(self._corners, start, values, base, out)

    def slice_labels(self, values: Floats, labels: Labels) -> Floats:
        """At each point, the value of its label."""
        out = np.zeros(len(labels), np.float32)

        def read(run: slice) -> None:
            slice_labels(labels[run], self._corners, run.start, flat(values), out[run])

        parallel_map(read, self._runs)
        return out

    def slice_at(self, values: Floats, features: Features, out: Floats) -> None:
        """Write to (K, ...) planes the values at any points, which have (d, ...) features.

        They lack the factor 1 / sqrt(s_i), which only the lattice's own points have.
        """
        keys, weights = enclosing_simplices(features.reshape(len(features), -1))
        vertices, sums = np.empty(keys.shape, np.uint32), zero_rows(keys.shape[1], len(out))
        for r, numbering in enumerate(self._by_remainder):
            numbering.find(keys[r], r * self._stride, vertices[r])
        slice_rows(Corners(vertices, weights), 0, values, sums, sums)
        out[...] = flat(sums).T[: len(out)].reshape(out.shape)

    def _add_points(self, features: Features, batch: list[slice]) -> None:
        vertices, weights = self._corners

        def enclose(run: slice) -> Keys:
            keys, weights[:, run] = enclosing_simplices(features[:, run])
            return keys

        by_run = parallel_map(enclose, batch)

        def number(r: int) -> None:
            for run, keys in zip(batch, by_run, strict=True):
                self._by_remainder[r].add(keys[r], vertices[r, run])

        parallel_map(number, range(len(vertices)))

    def _require_room(self, width: int) -> None:
        directions, count = len(self._by_remainder), sum(map(len, self._by_remainder))
        keys, chains, values = 48, 9 * directions, 12 * (width + HALF_LANES)  # bytes for a vertex
        require_memory(
            8 * self._corners.vertices.size + count * (keys + chains + values),
            f"a kernel this narrow, in {directions - 1} dimensions,",
        )

    def _link_vertices(self) -> list[Chains]:
        """Give the vertices their final numbers, and find the chains of each direction."""
        steps, stride = key_steps(len(self._by_remainder) - 1), self._stride
        following = np.zeros((len(steps), self.n_vertices + 1), np.uint32)

        def link(r: int) -> None:
            self._corners.vertices[r] += r * stride
            keys, theirs = self._by_remainder[r].keys, (r + 1) % len(steps)
            for step, out in zip(steps, following[:, r * stride + 1 :], strict=True):
                self._by_remainder[theirs].find(keys + step, theirs * stride, out)

        parallel_map(link, range(len(steps)))
        return parallel_map(lambda in_direction: find_chains(in_direction, stride), following)

    def _normalise(self) -> None:
        """Splatting and slicing share their weights, so one factor on them serves both sides."""
        weights = self._corners.weights
        labels = np.zeros(weights.shape[1], np.int32)
        factors = 1 / np.sqrt(self.slice_labels(self.spread_labels(labels, 1), labels))
        parallel_map(lambda plane: np.multiply(plane, factors, out=plane), weights)

    def _spread(self, splat: Callable[[int, Span, Floats], None], out: Floats) -> Floats:
        """Each shard of the points has sums of its own, and each group has its own vertices.

        So threads change no order of addition, and no sum of float32 is long enough to drift.
        """
        remainders, count = self._corners.vertices.shape
        shards = runs(count, max(_POINTS_IN_A_SHARD, 8 * self.n_vertices))
        sums = [out, *(self.vertex_rows(out[0].size) for _ in shards[1:])]
        for each in sums:
            each[0] = 0

        def work(task: tuple[int, int]) -> None:
            shard, first = task
            sums[shard][first * self._stride + 1 : (first + GROUP) * self._stride + 1] = 0
            splat(first, shards[shard], sums[shard])

        parallel_map(work, product(range(len(shards)), range(0, remainders, GROUP)))
        for other in sums[1:]:
            out += other
        for chains in self._chains:
            blur_along(chains, out)
        return out
