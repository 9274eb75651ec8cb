"""Splatting and slicing: from points to the corners of their simplices, and back."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline_methods, lean_kernel
from gridcrf._engine.simd import Vectors, half_vectors, prefetch
from gridcrf._models.dense.hash_table import Numbers
from gridcrf._models.dense.layout import Span
from gridcrf._models.dense.simplices import Floats

Labels = NDArray[np.int32]

GROUP = 3  # Kernels take this many of a point's corners at a time, which all fit in registers.
_VECTORS_AHEAD = 96


@inline_methods
class Corners(NamedTuple):
    """Each point's vertex of each remainder, and its weight there."""

    vertices: Numbers  # (d + 1, N)
    weights: Floats

    def at(self, rows: Vectors, remainder: int, point: int) -> tuple[Vectors, np.float32]:
        """The vertex's row and the weight. A group is filled up with vertex 0, at no weight."""
        if remainder >= len(self.vertices):
            return rows[0], np.float32(0)
        # Unsigned, because Numba tests a signed index for a count from the end.
        corner = np.uintp(remainder), np.uintp(point)
        return rows[self.vertices[corner]], self.weights[corner]


@lean_kernel
def splat_rows(own: Floats, corners: Corners, first: int, points: Span, sums: Floats) -> None:
    """Add the points' `own` rows to their corners in the group from remainder `first` on."""
    rows = half_vectors(sums)
    for i in range(*points):
        values = half_vectors(own)[i]
        row0, weight0 = corners.at(rows, first, i)
        row1, weight1 = corners.at(rows, first + 1, i)
        row2, weight2 = corners.at(rows, first + 2, i)
        for b in range(len(values)):
            prefetch(values, b + _VECTORS_AHEAD)
            value = values[b]
            row0[b] += weight0 * value
            row1[b] += weight1 * value
            row2[b] += weight2 * value


@lean_kernel
def slice_rows(corners: Corners, start: int, values: Floats, base: Floats, out: Floats) -> None:
    """`out` = `base` + the vertices' `values` at as many points, from `start` on."""
    rows, so_far, sums = half_vectors(values), half_vectors(base), half_vectors(out)
    for first in range(0, len(corners.vertices), GROUP):
        for i in range(len(sums)):
            row0, weight0 = corners.at(rows, first, start + i)
            row1, weight1 = corners.at(rows, first + 1, start + i)
            row2, weight2 = corners.at(rows, first + 2, start + i)
            before, after = so_far[i], sums[i]
            for b in range(len(after)):
                prefetch(before, b + _VECTORS_AHEAD)
                after[b] = before[b] + weight0 * row0[b] + weight1 * row1[b] + weight2 * row2[b]
        so_far = sums


@lean_kernel
def splat_labels(labels: Labels, corners: Corners, first: int, points: Span, sums: Floats) -> None:
    """`splat_rows` for rows that are 1 at a label and 0 elsewhere, into flat `sums`."""
    for i in range(*points):
        label = np.uint32(labels[np.uintp(i)])
        for remainder in range(first, min(first + GROUP, len(corners.vertices))):
            corner = np.uintp(remainder), np.uintp(i)
            sums[corners.vertices[corner], label] += corners.weights[corner]


@lean_kernel
def slice_labels(labels: Labels, corners: Corners, start: int, values: Floats, out: Floats) -> None:
    """Add to `out` what `slice_rows` would, but only at each point's label. `values` are flat."""
    for remainder in range(len(corners.vertices)):
        vertices, weights = corners.vertices[remainder, start:], corners.weights[remainder, start:]
        for i in range(len(out)):
            out[i] += weights[i] * values[vertices[i], np.uint32(labels[i])]
