"""Filters that give each pixel its features. All arrays are float32."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, kernel, lean_kernel
from gridcrf._engine.simd import (
    LANES,
    Vector,
    aligned_empty,
    full_like,
    load,
    maximum,
    store,
    where,
)
from gridcrf._engine.threads import bands, parallel_map
from gridcrf._image.blur import inside

Plane: TypeAlias = NDArray[Any]  # float32, which the stubs of NumPy lose track of in arithmetic.
Eight: TypeAlias = tuple[Vector, ...]

BLOCK = 8
WHITE = np.ones((BLOCK, BLOCK), np.float32)
_THRESHOLD = 2.7  # Noise alone passes it in one coefficient of 150.
_SEARCH = 7
_PATCH = 2
# A disc, of which every second pixel is enough beyond the nearest.
_OFFSETS = np.array(
    [
        offset
        for offset in product(range(-_SEARCH, _SEARCH + 1), repeat=2)
        if math.hypot(*offset) < (2.5 if sum(offset) % 2 else _SEARCH + 0.6)
    ]
)
_C1, _C2, _C3, _C4, _C5, _C6, _C7 = (float(np.cos(k * np.pi / 16)) / 2 for k in range(1, 8))


def hard_threshold(image: Plane, variance: Plane) -> Plane:
    """Drop the small DCT coefficients of sliding 8x8 blocks, and average the blocks."""
    noisy, variance = _padded([image, variance], BLOCK)
    arguments = [noisy, noisy, variance], WHITE, _THRESHOLD, (0, 1)
    return _in_bands(_shrink_blocks, image.shape, *arguments)


def dct_shrinkage(image: Plane, variance: Plane, spectrum: Plane, stride: int) -> Plane:
    """Hard thresholding, then a Wiener filter that takes its spectrum from that first pass.

    The noise in a coefficient is the `variance` at the block's middle, times the `spectrum`.
    Blocks start at every column and every second or fourth row, and the passes take turns.
    """
    noisy, variance = _padded([image, variance], BLOCK)
    arguments = [noisy, noisy, variance], spectrum, _THRESHOLD, (stride // 4, stride)
    [guide] = _padded([_in_bands(_shrink_blocks, image.shape, *arguments)], BLOCK)
    arguments = [noisy, guide, variance], spectrum, 0.0, (3 * stride // 4, stride)
    return _in_bands(_shrink_blocks, image.shape, *arguments)


def similar_pixels(image: Plane, guide: Plane, tolerance: Plane) -> Plane:
    """The mean of the nearby pixels whose patches in `guide` differ by less than `tolerance`."""
    padded = _padded([image, guide, tolerance], _SEARCH + _PATCH)
    return _in_bands(_average_similar, image.shape, padded, _OFFSETS)


def box_mean(image: Plane, radius: int) -> Plane:
    return _in_bands(_average_box, image.shape, _padded([image], radius), radius)


def halved(image: Plane) -> Plane:
    """The mean of each 2x2 cell of (..., H, W) planes with even sides."""
    *others, height, width = image.shape
    cells = np.empty((*others, height // 2, width // 2), np.float32)
    _halve(_as_rows(image), _as_rows(cells))
    return cells


def doubled(cells: Plane) -> Plane:
    *others, height, width = cells.shape
    image = np.empty((*others, 2 * height, 2 * width), np.float32)
    _double(_as_rows(cells), _as_rows(image))
    return image


def _as_rows(planes: Plane) -> Plane:
    rows = math.prod(planes.shape[:-1])
    return np.ascontiguousarray(planes, np.float32).reshape(rows, planes.shape[-1])


@lean_kernel
def _halve(image: Plane, cells: Plane) -> None:
    for y in range(len(cells)):
        upper, lower, row = image[2 * y], image[2 * y + 1], cells[y]
        for x in range(len(row)):
            left, right = upper[2 * x] + lower[2 * x], upper[2 * x + 1] + lower[2 * x + 1]
            row[x] = (left + right) * np.float32(0.25)


@lean_kernel
def _double(cells: Plane, image: Plane) -> None:
    for y in range(len(image)):
        given, row = cells[y // 2], image[y]
        for x in range(len(given)):
            row[2 * x] = row[2 * x + 1] = given[x]


def mirrored(image: Plane, borders: tuple[tuple[int, int], tuple[int, int]]) -> Plane:
    """`np.pad(image, borders, "symmetric")`, which spends most of its time in Python."""
    (top, bottom), (left, right) = borders
    result = aligned_empty((top + len(image) + bottom, left + image.shape[1] + right), np.float32)
    _mirror(np.ascontiguousarray(image, np.float32), top, left, result)
    return result


@lean_kernel
def _mirror(image: Plane, top: int, left: int, result: Plane) -> None:
    height, width = image.shape
    for y in range(len(result)):
        given, row = image[inside(y - top, height, True)], result[y]
        middle = row[left:]
        for x in range(width):
            middle[x] = given[x]
        for at in range(len(row) - width):
            x = at if at < left else at + width
            row[x] = given[inside(x - left, width, True)]


def _padded(images: list[Plane], margin: int) -> list[Plane]:
    spare = -(images[0].shape[1] + 2 * margin) % LANES + LANES  # Room for a row's last vector.
    return [mirrored(image, ((margin, margin), (margin, margin + spare))) for image in images]


def _in_bands(
    function: Callable[..., Plane], shape: tuple[int, ...], padded: list[Plane], *settings: Any
) -> Plane:
    """Run a kernel on bands of `_padded` images. Its result is laid out like its arguments."""
    (height, width), result = shape, np.empty(shape, np.float32)
    margin = (len(padded[0]) - height) // 2

    def run(blocks: tuple[int, int]) -> None:  # Whole blocks, so that strides keep their phase.
        top, bottom = BLOCK * blocks[0], min(BLOCK * blocks[1], height)
        band = function(*(image[top : bottom + 2 * margin] for image in padded), *settings)
        result[top:bottom] = band[margin : len(band) - margin, margin : margin + width]

    parallel_map(run, bands(-(-height // BLOCK), shortest=2048 // width + 1))
    return result


@kernel
def _average_box(image: Plane, radius: int) -> Plane:
    height, width = image.shape
    size = 2 * radius + 1
    result = np.empty_like(image)
    columns = np.empty(width, np.float32)
    for y in range(height - 2 * radius):
        for x in range(0, width, LANES):
            total = load(image, (y, x))
            for i in range(1, size):
                total += load(image, (y + i, x))
            store(columns, x, total)
        for x in range(0, width - 2 * radius - LANES + 1, LANES):
            total = load(columns, x)
            for j in range(1, size):
                total += load(columns, x + j)
            store(result, (y + radius, x + radius), total * (1 / size**2))
    return result


@inline
def _row_distance(guide: Plane, y: int, x: int, down: int, right: int) -> Vector:
    # The guide is smooth, so every second column tells as much as all five.
    a = load(guide, (y, x - _PATCH)) - load(guide, (y + down, x + right - _PATCH))
    b = load(guide, (y, x)) - load(guide, (y + down, x + right))
    c = load(guide, (y, x + _PATCH)) - load(guide, (y + down, x + right + _PATCH))
    return a * a + b * b + c * c


@kernel
def _average_similar(image: Plane, guide: Plane, tolerance: Plane, offsets: Plane) -> Plane:
    height, width = image.shape
    margin = _SEARCH + _PATCH
    result = np.empty_like(image)
    run = 32  # Rows at a time: all that they touch stays in the first-level cache.
    totals, weights = np.empty((run, LANES), np.float32), np.empty((run, LANES), np.float32)
    falloffs = np.empty((run, LANES), np.float32)
    for top in range(margin, height - margin, run):
        rows = min(run, height - margin - top)
        for x in range(margin, width - margin - LANES + 1, LANES):
            totals.fill(0)
            weights.fill(0)
            for i in range(rows):
                allowed = load(tolerance, (top + i, x))
                store(falloffs, (i, 0), 1 / (15 * allowed * allowed))
            for k in range(len(offsets)):
                down, right = offsets[k, 0], offsets[k, 1]
                a = _row_distance(guide, top - 2, x, down, right)
                b = _row_distance(guide, top - 1, x, down, right)
                c = _row_distance(guide, top, x, down, right)
                d = _row_distance(guide, top + 1, x, down, right)
                for i in range(rows):
                    e = _row_distance(guide, top + i + 2, x, down, right)
                    likeness = maximum(1 - (a + b + c + d + e) * load(falloffs, (i, 0)), 0)
                    weight = likeness * likeness
                    value = load(image, (top + i + down, x + right))
                    store(totals, (i, 0), load(totals, (i, 0)) + weight * value)
                    store(weights, (i, 0), load(weights, (i, 0)) + weight)
                    a, b, c, d = b, c, d, e
            for i in range(rows):
                store(result, (top + i, x), load(totals, (i, 0)) / load(weights, (i, 0)))
    return result


@inline
def _odd_half(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, ...]:
    """The odd frequencies of the DCT. The matrix is symmetric, so the inverse uses it too."""
    return (
        _C1 * a + _C3 * b + _C5 * c + _C7 * d,
        _C3 * a - _C7 * b - _C1 * c - _C5 * d,
        _C5 * a - _C1 * b + _C7 * c + _C3 * d,
        _C7 * a - _C5 * b + _C3 * c - _C1 * d,
    )


@inline
def _dct(x: Eight) -> Eight:
    x0, x1, x2, x3, x4, x5, x6, x7 = x
    f1, f3, f5, f7 = _odd_half(x0 - x7, x1 - x6, x2 - x5, x3 - x4)
    s0, s1, s2, s3 = x0 + x7, x1 + x6, x2 + x5, x3 + x4
    outer, inner, a, b = _C4 * (s0 + s3), _C4 * (s1 + s2), s0 - s3, s1 - s2
    return outer + inner, f1, _C2 * a + _C6 * b, f3, outer - inner, f5, _C6 * a - _C2 * b, f7


@inline
def _inverse_dct(f: Eight) -> Eight:
    f0, f1, f2, f3, f4, f5, f6, f7 = f
    d0, d1, d2, d3 = _odd_half(f1, f3, f5, f7)
    outer, inner = _C4 * (f0 + f4), _C4 * (f0 - f4)
    a, b = _C2 * f2 + _C6 * f6, _C6 * f2 - _C2 * f6
    s0, s1, s2, s3 = outer + a, inner + b, inner - b, outer - a
    return s0 + d0, s1 + d1, s2 + d2, s3 + d3, s3 - d3, s2 - d2, s1 - d1, s0 - d0


@inline
def _eight(array: Plane, y: int, x: int, down: int, right: int) -> Eight:
    """Eight vectors, each one step further on."""
    return (
        load(array, (y, x)),
        load(array, (y + down, x + right)),
        load(array, (y + 2 * down, x + 2 * right)),
        load(array, (y + 3 * down, x + 3 * right)),
        load(array, (y + 4 * down, x + 4 * right)),
        load(array, (y + 5 * down, x + 5 * right)),
        load(array, (y + 6 * down, x + 6 * right)),
        load(array, (y + 7 * down, x + 7 * right)),
    )


@inline
def _transform_columns(image: Plane, top: int, spectra: Plane) -> None:
    for x in range(0, image.shape[1], LANES):
        spectrum = _dct(_eight(image, top, x, 1, 0))
        for u in range(BLOCK):
            store(spectra, (u, x), spectrum[u])


@kernel
def _shrink_blocks(
    image: Plane,
    guide: Plane,
    variance: Plane,
    spectrum: Plane,
    threshold: float,
    rows: tuple[int, int],
) -> Plane:
    """Scale each coefficient by 0 or 1 or, with no threshold, by the guide's Wiener gain.

    A lane is a block. The blocks of a row share their column transforms, there and back.
    """
    height, width = image.shape
    totals, weights = np.zeros_like(image), np.zeros_like(image)
    columns, guides = np.empty((BLOCK, width), np.float32), np.empty((BLOCK, width), np.float32)
    kept = np.empty((BLOCK * BLOCK, LANES), np.float32)
    # Row 8u + j holds frequency u of each block's column j. The last row holds its weight.
    blocks = np.zeros((BLOCK * BLOCK + 1, width + LANES), np.float32)
    for top in range(rows[0], height - BLOCK + 1, rows[1]):
        _transform_columns(image, top, columns)
        if not threshold:
            _transform_columns(guide, top, guides)
        for x in range(0, width - LANES, LANES):
            level = load(variance, (top + BLOCK // 2, x + BLOCK // 2))
            noise_left = full_like(level, 0)
            for u in range(BLOCK):
                seen = _dct(_eight(columns, u, x, 0, 1))
                expected = seen if threshold else _dct(_eight(guides, u, x, 0, 1))
                for v in range(BLOCK):
                    power, noise = expected[v] * expected[v], level * spectrum[u, v]
                    if u + v == 0:
                        gain = full_like(power, 1)
                    elif threshold:
                        gain = where(power > threshold**2 * noise, full_like(power, 1), 0)
                    else:
                        gain = power / (power + noise)
                    noise_left += gain * gain * noise
                    store(kept, (BLOCK * u + v, 0), gain * seen[v])
            weight = 1 / noise_left
            store(blocks, (BLOCK * BLOCK, x), weight)
            for u in range(BLOCK):
                row = _inverse_dct(_eight(kept, BLOCK * u, 0, 1, 0))
                for j in range(BLOCK):
                    store(blocks, (BLOCK * u + j, x), weight * row[j])
        for x in range(BLOCK, width - LANES, LANES):
            for u in range(BLOCK):
                store(kept, (u, 0), _sum(_eight(blocks, BLOCK * u, x, 1, -1)))
            pixels = _inverse_dct(_eight(kept, 0, 0, 1, 0))
            weight = _sum(_eight(blocks, BLOCK * BLOCK, x, 0, -1))
            for i in range(BLOCK):
                store(totals, (top + i, x), load(totals, (top + i, x)) + pixels[i])
                store(weights, (top + i, x), load(weights, (top + i, x)) + weight)
    for y in range(BLOCK, height - BLOCK):
        for x in range(BLOCK, width - LANES, LANES):
            store(totals, (y, x), load(totals, (y, x)) / load(weights, (y, x)))
    return totals


@inline
def _sum(x: Eight) -> Vector:
    return (x[0] + x[1] + x[2] + x[3]) + (x[4] + x[5] + x[6] + x[7])
