"""Gaussian filtering among N points in d dimensions, in time linear in N.

Values are splatted onto the vertices around each point, blurred along the lattice's d + 1
directions, and sliced back out (Adams, Baek and Davis 2010, "Fast high-dimensional filtering using
the permutohedral lattice"). Only vertices next to a point exist. Vertex 0 stands for all
the others, and holds zeros.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate, product

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import require_memory
from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.simd import LANES, load, vectors
from gridcrf._engine.threads import parallel_map, row_bands, thread_count
from gridcrf._models.dense.layout import (
    Span,
    block_zeros,
    lanes_in_use,
    packed_zeros,
    runs,
    unpacked,
)
from gridcrf._models.dense.numbering import Numbering, Numbers
from gridcrf._models.dense.simplices import Features, Floats, Keys, enclosing_simplices, key_steps

# Up to three remainders. The compiler knows a tuple's length, and unrolls the loop over it.
Group = tuple[int, ...]

_POINTS_AT_ONCE = 6000  # Their keys stay in the cache.
_POINTS_IN_A_SHARD = 1 << 15
_POINTS_IN_A_PASS = 256


class Permutohedral:
    """The matrix k(i, j) / sqrt(s_i s_j), where s_i is the sum of row i of k.

    k(i, j) approximates exp(-|f_i - f_j|^2 / 2), for (d, N) features f.
    """

    def __init__(self, features: Features, width: int) -> None:
        """`width` is the most values that a point will have, for the check of memory."""
        self._vertices = np.empty((len(features) + 1, features.shape[1]), np.uint32)
        self._weights = np.empty(self._vertices.shape, np.float32)
        # A point has one vertex of each remainder, so the remainders can be worked on apart.
        self._by_remainder = [Numbering() for _ in self._vertices]
        all_runs = [slice(*run) for run in runs(features.shape[1], _POINTS_AT_ONCE)]
        for batch in runs(len(all_runs), 2 * thread_count()):
            self._add_points(features, all_runs[slice(*batch)])
            self._require_room(width)
        *self._offsets, self._n_vertices = accumulate(map(len, self._by_remainder), initial=0)
        self._vertices += np.array(self._offsets, np.uint32)[:, None]
        groups = np.array_split(range(len(self._vertices)), math.ceil(len(self._vertices) / 3))
        self._groups: list[Group] = [tuple(group.tolist()) for group in groups]
        self._neighbours = self._find_neighbours()
        self._normalise()

    def splat(self, rows: Floats, width: int) -> Floats:
        """From the points' packed rows to the vertices' blocks."""
        return self._summed(partial(_splat, rows, width, lanes_in_use(width)), width)

    def splat_labels(self, labels: NDArray[np.int32], width: int) -> Floats:
        """The same, for rows that are 1 at a label and 0 elsewhere."""
        return self._summed(partial(_splat_labels, labels), width)

    def blur(self, values: Floats) -> Floats:
        """In place, and returns `values`."""
        [spare], bands = block_zeros(values.shape[1], 1), row_bands(values.shape[1], LANES)
        for block in values:
            old, new = block, spare
            for neighbours in self._neighbours:
                parallel_map(partial(_blur, neighbours, old, new), bands)
                old, new = new, old
            if old is spare:
                block[:] = spare
        return values

    def add_slice(self, values: Floats, points: Span, out: Floats) -> None:
        """Add the values at some of the points to the first places of the blocks `out`."""
        for group in self._groups:
            _add_slice(self._vertices, self._weights, group, points, values, out)

    def spread(self, values: Floats) -> Floats:
        """Splat and blur the points' (..., K) values."""
        rows = packed_zeros(values.size)
        unpacked(rows, values.shape)[...] = values
        return self.blur(self.splat(rows, values.shape[-1]))

    def slice_at(self, values: Floats, features: Features, out: Floats) -> None:
        """Write to (K, ...) planes the values at any points, which have (d, ...) features.

        They lack the factor 1 / sqrt(s_i), which only the lattice's own points have.
        """
        keys, weights = enclosing_simplices(features.reshape(len(features), -1))
        vertices, sums = np.empty(keys.shape, np.uint32), block_zeros(keys.shape[1], len(out))
        for r, numbering in enumerate(self._by_remainder):
            numbering.find(keys[r], self._offsets[r], vertices[r])
        for group in self._groups:
            _add_slice(vertices, weights, group, (0, keys.shape[1]), values, sums)
        for k, plane in enumerate(out):
            plane[...] = sums[k // LANES, :, k % LANES].reshape(plane.shape)

    def _add_points(self, features: Features, batch: list[slice]) -> None:
        def enclose(run: slice) -> Keys:
            keys, self._weights[:, run] = enclosing_simplices(features[:, run])
            return keys

        by_run = parallel_map(enclose, batch)

        def number(r: int) -> None:
            for run, keys in zip(batch, by_run, strict=True):
                self._by_remainder[r].add(keys[r], self._vertices[r, run])

        parallel_map(number, range(len(self._vertices)))

    def _require_room(self, width: int) -> None:
        directions, count = len(self._vertices), sum(map(len, self._by_remainder))
        keys, neighbours, values = 48, 8 * directions, 12 * (width + LANES)  # bytes for a vertex
        require_memory(
            8 * self._vertices.size + count * (keys + neighbours + values),
            f"a kernel this narrow, in {directions - 1} dimensions,",
        )

    def _find_neighbours(self) -> Numbers:
        """(d + 1, 2, M + 1): the vertex after and the vertex before, in each direction."""
        steps = key_steps(len(self._vertices) - 1)
        neighbours = np.zeros((len(steps), 2, self._n_vertices + 1), np.uint32)

        def fill(directions: Span) -> None:
            for direction in range(*directions):
                after, before = neighbours[direction]
                for r, here in enumerate(self._by_remainder):
                    following = (r + 1) % len(steps)
                    keys, out = here.keys + steps[direction], after[self._offsets[r] + 1 :]
                    self._by_remainder[following].find(keys, self._offsets[following], out)
                before[after] = np.arange(len(after))
                before[0] = 0

        parallel_map(fill, row_bands(len(steps), 8 * self._n_vertices))
        return neighbours

    def _normalise(self) -> None:
        """Splatting and slicing share their weights, so one factor on them serves both sides."""
        count = self._weights.shape[1]
        values = self.spread(np.ones((count, 1), np.float32))

        def scale(run: Span) -> None:
            sums = block_zeros(run[1] - run[0], 1)
            self.add_slice(values, run, sums)
            self._weights[:, slice(*run)] *= 1 / np.sqrt(sums[0, :, 0])

        parallel_map(scale, runs(count, _POINTS_AT_ONCE))

    def _summed(self, splat: Callable[..., None], width: int) -> Floats:
        """Each shard of the points has sums of its own, and each group has its own vertices.

        So threads change no order of addition, and no sum of float32 is long enough to drift.
        """
        shards = runs(self._vertices.shape[1], max(_POINTS_IN_A_SHARD, 8 * self._n_vertices))
        sums = [block_zeros(self._n_vertices + 1, width) for _ in shards]

        def work(task: tuple[int, Group]) -> None:
            shard, group = task
            splat(self._vertices, self._weights, group, shards[shard], sums[shard])

        parallel_map(work, product(range(len(shards)), self._groups))
        for other in sums[1:]:
            sums[0] += other
        return sums[0]


# Unsigned indices spare Numba its test for a negative one.
@lean_kernel
def _splat(
    rows: Floats,
    width: int,
    in_use: Floats,
    vertices: Numbers,
    weights: Floats,
    group: Group,
    points: Span,
    values: Floats,
) -> None:
    for start in range(points[0], points[1], _POINTS_IN_A_PASS):
        for b in range(len(values)):
            sums, mask = vectors(values)[b], vectors(in_use)[b]
            for i in range(start, min(start + _POINTS_IN_A_PASS, points[1])):
                own = load(rows, i * width + b * LANES) * mask
                for r in range(len(group)):
                    corner = np.uint64(group[r]), np.uint64(i)
                    sums[vertices[corner]] += weights[corner] * own


@lean_kernel
def _splat_labels(
    labels: NDArray[np.int32],
    vertices: Numbers,
    weights: Floats,
    group: Group,
    points: Span,
    values: Floats,
) -> None:
    for i in range(*points):
        label = np.uint64(labels[np.uint64(i)])
        block, lane = label // np.uint64(LANES), label % np.uint64(LANES)
        for r in range(len(group)):
            corner = np.uint64(group[r]), np.uint64(i)
            values[block, vertices[corner], lane] += weights[corner]


@lean_kernel
def _blur(neighbours: Numbers, block: Floats, blurred: Floats, band: Span) -> None:
    old, new = vectors(block), vectors(blurred)
    for vertex in range(*band):
        after, before = neighbours[0, np.uint64(vertex)], neighbours[1, np.uint64(vertex)]
        new[vertex] = old[vertex] + 0.5 * (old[after] + old[before])


@lean_kernel
def _add_slice(
    vertices: Numbers, weights: Floats, group: Group, points: Span, values: Floats, out: Floats
) -> None:
    for b in range(len(values)):
        at_vertices, sums = vectors(values)[b], vectors(out)[b]
        for i in range(*points):
            total = sums[i - points[0]]
            for r in range(len(group)):
                corner = np.uint64(group[r]), np.uint64(i)
                total += weights[corner] * at_vertices[vertices[corner]]
            sums[i - points[0]] = total
