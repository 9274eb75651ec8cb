"""Convolution of (H + 2, W + 2, C) activations, which lie inside a border of zeros.

A 3x3 filter needs 144 products for a patch of 4x4 outputs. Winograd's algorithm F(4x4, 3x3) (Lavin
and Gray, 2016) needs 36, of mixtures of the filter with mixtures of the inputs.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import has_wide_vectors, inline, lean_kernel
from gridcrf._engine.simd import (
    LANES,
    Vector,
    aligned_empty,
    aligned_zeros,
    full_like,
    load,
    maximum,
    store,
)
from gridcrf._engine.threads import bands, parallel_map

Array: TypeAlias = NDArray[np.float32]
Six: TypeAlias = tuple[Vector, ...]

_PATCH = 4
_RUN = 6  # Places at a time: their sums just fill the registers of AVX2 and NEON.
_BATCH = 2 * _RUN  # Places for each reading of the filters.
_GROUPS = 2 if has_wide_vectors() else 1  # Vectors of outputs whose sums fit in the registers.
# A product of polynomials, evaluated at 0, 1, -1, 2, -2 and infinity.
_FILTER_MIX = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])


class _Scratch(NamedTuple):
    """For a batch of places, each of which is a patch or a cell."""

    inputs: Array  # (products, places * channels)
    sums: Array  # (groups, products, places, 16)
    halfway: Array  # (6, 6, 16): a patch that has been mixed along one axis.

    @classmethod
    def for_filters(cls, filters: Array) -> "_Scratch":
        _, products, channels, _ = filters.shape
        shapes = (products, _BATCH * channels), (_GROUPS, products, _BATCH, LANES), (6, 6, LANES)
        return cls(*(aligned_zeros(shape, np.float32) for shape in shapes))


def packed_filters(filters: Array, size: int) -> Array:
    """From (size * size * inputs, outputs) to (outputs / 16, products, inputs, 16).

    A size of 3 is for `convolve`, and 1 for `resample`.
    """
    mix = np.kron(_FILTER_MIX, _FILTER_MIX) / 24**2 if size == 3 else np.ones((1, 1))
    inputs, groups = len(filters) // size**2, filters.shape[1] // LANES
    mixed = np.einsum("pt,tigl->gpil", mix, filters.reshape(size**2, inputs, groups, LANES))
    packed = aligned_empty(mixed.shape, np.float32)
    packed[:] = mixed
    return packed


def convolve(x: Array, filters: Array, bias: Array, floor: float, adds: bool, out: Array) -> Array:
    """The correlation with max(x, floor), plus the bias and, if it `adds`, plus x itself."""
    height, width = len(x) - 2, x.shape[1] - 2

    def work(rows: tuple[int, int]) -> None:
        _convolve(x, filters, bias, floor, adds, out, rows, _Scratch.for_filters(filters))

    parallel_map(work, bands(-(-height // _PATCH), shortest=256 // width))
    return out


def resample(x: Array, filters: Array, bias: Array, out: Array) -> Array:
    """A linear map from each 2x2 group of cells to one, or from one to a group.

    The first fills a coarser `out`, and the second is added to a finer one.
    """

    def work(rows: tuple[int, int]) -> None:
        _resample(x, filters, bias, out, len(out) < len(x), rows, _Scratch.for_filters(filters))

    parallel_map(work, bands(min(len(x), len(out)) - 2, shortest=1024 // x.shape[1]))
    return out


@lean_kernel
def _convolve(
    x: Array,
    filters: Array,
    bias: Array,
    floor: float,
    adds: bool,
    out: Array,
    rows: tuple[int, int],
    scratch: _Scratch,
) -> None:
    _, width, channels = x.shape
    patches = (width - 2 + _PATCH - 1) // _PATCH
    for top in range(_PATCH * rows[0], _PATCH * rows[1], _PATCH):
        for start in range(0, patches, _BATCH):
            count = min(_BATCH, patches - start)
            for place in range(count):
                for lane in range(0, channels, LANES):
                    corner = top, _PATCH * (start + place), lane
                    _mix_patch(x, corner, floor, scratch, place * channels + lane)
            for first in range(0, len(filters), _GROUPS):
                _multiply(filters, first, count, scratch)
                for group in range(min(_GROUPS, len(filters) - first)):
                    lane = LANES * (first + group)
                    for place in range(count):
                        corner = top, _PATCH * (start + place), lane
                        _unmix_patch(scratch, group, place, x, adds, load(bias, lane), out, corner)


@lean_kernel
def _resample(
    x: Array,
    filters: Array,
    bias: Array,
    out: Array,
    is_down: bool,
    rows: tuple[int, int],
    scratch: _Scratch,
) -> None:
    read, written = (2, 1) if is_down else (1, 2)  # Cells along each side.
    width, channels = (x.shape[1] - 2) // read, x.shape[2]
    for y in range(*rows):
        for start in range(0, width, _BATCH):
            count = min(_BATCH, width - start)
            for place in range(count):
                for corner in range(read * read):
                    top, left = read * y + corner // 2 + 1, read * (start + place) + corner % 2 + 1
                    at = (place * read * read + corner) * channels
                    for lane in range(0, channels, LANES):
                        store(scratch.inputs, (0, at + lane), load(x, (top, left, lane)))
            for first in range(0, len(filters), _GROUPS):
                _multiply(filters, first, count, scratch)
                for group in range(min(_GROUPS, len(filters) - first)):
                    corner, lane = divmod(LANES * (first + group), out.shape[2])
                    top, left = written * y + corner // 2 + 1, written * start + corner % 2 + 1
                    for place in range(count):
                        cell = top, left + written * place, lane
                        total = load(scratch.sums, (group, 0, place, 0))
                        total += load(bias, LANES * (first + group))
                        store(out, cell, total if is_down else total + load(out, cell))


@inline
def _mix_patch(
    x: Array, corner: tuple[int, int, int], floor: float, scratch: _Scratch, at: int
) -> None:
    """The 36 mixtures of 6x6 cells. Past the activations' end, their border repeats."""
    (top, left, lane), last, halfway = corner, len(x) - 1, scratch.halfway
    for j in range(6):
        column = min(left + j, x.shape[1] - 1)
        mixed = _mixed(
            maximum(load(x, (top, column, lane)), floor),
            maximum(load(x, (top + 1, column, lane)), floor),
            maximum(load(x, (top + 2, column, lane)), floor),
            maximum(load(x, (min(top + 3, last), column, lane)), floor),
            maximum(load(x, (min(top + 4, last), column, lane)), floor),
            maximum(load(x, (min(top + 5, last), column, lane)), floor),
        )
        for i in range(6):
            store(halfway, (i, j, 0), mixed[i])
    for i in range(6):
        mixed = _mixed(*_row_of(halfway, i))
        for j in range(6):
            store(scratch.inputs, (6 * i + j, at), mixed[j])


@inline
def _unmix_patch(
    scratch: _Scratch,
    group: int,
    place: int,
    x: Array,
    adds: bool,
    bias: Vector,
    out: Array,
    corner: tuple[int, int, int],
) -> None:
    """From the 36 products to 4x4 outputs.

    Those past the end land on the last row or column, before the right ones are stored there.
    """
    (top, left, lane), sums, halfway = corner, scratch.sums, scratch.halfway
    for j in range(6):
        column = _unmixed(
            load(sums, (group, j, place, 0)),
            load(sums, (group, j + 6, place, 0)),
            load(sums, (group, j + 12, place, 0)),
            load(sums, (group, j + 18, place, 0)),
            load(sums, (group, j + 24, place, 0)),
            load(sums, (group, j + 30, place, 0)),
        )
        for i in range(_PATCH):
            store(halfway, (i, j, 0), column[i])
    last = out.shape[1] - 2
    first, second, third, fourth = (
        left + 1,
        min(left + 2, last),
        min(left + 3, last),
        min(left + 4, last),
    )
    for i in range(min(_PATCH, len(out) - 2 - top)):
        y = top + i + 1
        a, b, c, d = _unmixed(*_row_of(halfway, i))
        if adds:
            a, b = a + load(x, (y, first, lane)), b + load(x, (y, second, lane))
            c, d = c + load(x, (y, third, lane)), d + load(x, (y, fourth, lane))
        store(out, (y, fourth, lane), d + bias)
        store(out, (y, third, lane), c + bias)
        store(out, (y, second, lane), b + bias)
        store(out, (y, first, lane), a + bias)


@inline
def _row_of(patch: Array, i: int) -> Six:
    return (
        load(patch, (i, 0, 0)),
        load(patch, (i, 1, 0)),
        load(patch, (i, 2, 0)),
        load(patch, (i, 3, 0)),
        load(patch, (i, 4, 0)),
        load(patch, (i, 5, 0)),
    )


@inline
def _mixed(a: Vector, b: Vector, c: Vector, d: Vector, e: Vector, f: Vector) -> Six:
    even, odd, near, far = e - 4 * c, d - 4 * b, e - c, 2 * (d - b)
    return 4 * a - 5 * c + e, even + odd, even - odd, near + far, near - far, 4 * b - 5 * d + f


@inline
def _unmixed(a: Vector, b: Vector, c: Vector, d: Vector, e: Vector, f: Vector) -> Six:
    even, odd, far_even, far_odd = b + c, b - c, d + e, d - e
    return a + even + far_even, odd + 2 * far_odd, even + 4 * far_even, odd + 8 * far_odd + f


@inline
def _multiply(filters: Array, first: int, count: int, scratch: _Scratch) -> None:
    """Every product at `count` places, for the groups of filters from `first` on.

    Places past `count` get sums of whatever the scratch holds, which nobody reads.
    """
    channels, sums = filters.shape[2], scratch.sums
    zero = full_like(load(sums, (0, 0, 0, 0)), 0)
    for product in range(filters.shape[1]):
        row = scratch.inputs[product]
        for left in range(0, count, _RUN):
            these = those = zero, zero, zero, zero, zero, zero
            if _GROUPS == 2 and first + 1 < len(filters):
                for c in range(channels):
                    values = _six(row, left * channels + c, channels)
                    these = _accumulated(these, load(filters, (first, product, c, 0)), values)
                    those = _accumulated(those, load(filters, (first + 1, product, c, 0)), values)
                for j in range(_RUN):
                    store(sums, (1, product, left + j, 0), those[j])
            else:
                for c in range(channels):
                    values = _six(row, left * channels + c, channels)
                    these = _accumulated(these, load(filters, (first, product, c, 0)), values)
            for j in range(_RUN):
                store(sums, (0, product, left + j, 0), these[j])


@inline
def _six(row: Array, first: int, step: int) -> Six:
    at = np.uintp  # An unsigned index needs no test for wrapping around.
    return (
        row[at(first)],
        row[at(first + step)],
        row[at(first + 2 * step)],
        row[at(first + 3 * step)],
        row[at(first + 4 * step)],
        row[at(first + 5 * step)],
    )


@inline
def _accumulated(sums: Six, weight: Vector, values: Six) -> Six:
    return (
        sums[0] + weight * values[0],
        sums[1] + weight * values[1],
        sums[2] + weight * values[2],
        sums[3] + weight * values[3],
        sums[4] + weight * values[4],
        sums[5] + weight * values[5],
    )
