"""Shrinking the DCT coefficients of overlapping 8x8 blocks (Yu and Sapiro 2011).

The grid of blocks is laid over the image at several shifts, and the results are averaged: the cycle
spinning of Coifman and Donoho (1995). A few well spread shifts do nearly as well as all 64.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import BLOCK, WHITE, Plane
from gridcrf._denoise.polyphase import Polyphase
from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.simd import REGISTER, Vector, aligned_empty, full_like, store, where
from gridcrf._engine.simd import load_register as load

Eight: TypeAlias = tuple[Vector, ...]
Shifts: TypeAlias = NDArray[np.intp]  # (S, 2): rows and columns, from 0 to 7.

_THRESHOLD = 2.7  # Noise alone passes it in one coefficient of 150.
_MARGIN = 2  # Blocks. The second pass reads the inner one, which the first makes from both.
_C1, _C2, _C3, _C4, _C5, _C6, _C7 = (float(np.cos(k * np.pi / 16)) / 2 for k in range(1, 8))


def spread_shifts(count: int, first: int, origin: tuple[int, int] = (0, 0)) -> Shifts:
    """`count` shifts of a sequence in which any run of 4, 8 or 16 is spread evenly.

    They lie on the same pixels of an image in every tile, whose corner there is `origin`.
    """
    turns = np.arange(first, first + count)
    rows = np.array([0, 4, 2, 6, 1, 5, 3, 7])[turns % BLOCK]
    columns = 3 * rows + np.array([2, 6, 4, 0])[turns // BLOCK % 4]
    return np.asarray((np.stack([rows, columns], axis=1) - origin) % BLOCK)


def hard_threshold(image: Plane, sigma: float, shifts: Shifts) -> Plane:
    """Drop the coefficients that white noise of that level could explain."""
    layout, variance = Polyphase(image.shape, BLOCK, _MARGIN), np.full((1, 1), sigma**2, np.float32)
    return layout.joined(_shrunk(layout, layout.split(image), None, variance, WHITE, shifts))


def dct_shrinkage(image: Plane, variance: Plane, spectrum: Plane, shifts: Shifts) -> Plane:
    """Hard thresholding, then a Wiener filter that takes the signal's power from that first pass.

    The noise in a coefficient is the `variance` of the 2x2 cell at the block's middle, times the
    `spectrum`. Each pass has half of the shifts.
    """
    layout, (first, second) = Polyphase(image.shape, BLOCK, _MARGIN), np.split(shifts, 2)
    noisy = layout.split(image)
    guide = _shrunk(layout, noisy, None, variance, spectrum, first)
    return layout.joined(_shrunk(layout, noisy, guide, variance, spectrum, second))


class _Blocks(NamedTuple):
    """For each shift."""

    steps: NDArray[np.intp]  # (S, 64): from a block's number to each of its pixels.
    variances: Plane  # (S, blocks)
    weights: Plane  # (S, blocks): one over the noise that is left in the block.


def _shrunk(
    layout: Polyphase,
    noisy: Plane,
    guide: Plane | None,
    variance: Plane,
    spectrum: Plane,
    shifts: Shifts,
) -> Plane:
    pixels = np.indices((BLOCK, BLOCK)).reshape(2, 1, -1) + shifts.T[..., None]
    variances = layout.sampled(variance, shifts + BLOCK // 2)
    blocks = _Blocks(layout.steps(*pixels), variances, np.ones_like(variances))
    totals, scratch = layout.zeros(), aligned_empty((2, BLOCK**2 * REGISTER), np.float32)
    spectrum = np.ascontiguousarray(spectrum, np.float32)
    guided = noisy[:0] if guide is None else guide
    _shrink(noisy, guided, spectrum, blocks, layout.blocks, scratch[0], scratch[1], totals)
    # A pixel above or left of a shifted grid's corner lies in the block before its own.
    behind = layout.steps(*(pixels - 2 * shifts.T[..., None]) // BLOCK * BLOCK).T
    behind = behind + layout.pitch * np.arange(len(shifts))
    first, planes = layout.columns + 1, totals.reshape(BLOCK**2, -1)
    _divide(planes, blocks.weights.ravel(), np.ascontiguousarray(behind), first, layout.blocks)
    return totals


@lean_kernel
def _shrink(
    noisy: Plane,
    guide: Plane,
    spectrum: Plane,
    blocks: _Blocks,
    count: int,
    seen: Plane,
    expected: Plane,
    totals: Plane,
) -> None:
    """Scale each coefficient by the guide's Wiener gain, or with no guide by 0 or 1.

    A lane is a block. Its pixels are added to the `totals` with the block's weight.
    """
    has_guide = len(guide) > 0
    for block in range(0, count, REGISTER):
        for shift in range(len(blocks.steps)):
            steps, variance = blocks.steps[shift], load(blocks.variances, (shift, block))
            for turn in range(1 + has_guide):
                given, rows = (guide, expected) if turn else (noisy, seen)
                for i in range(BLOCK):
                    _put(rows, BLOCK * i, 1, _dct(_pixels(given, steps[BLOCK * i :], block)))

            left = full_like(variance, 0)
            for v in range(BLOCK):
                if has_guide:
                    _put(expected, v, BLOCK, _dct(_eight(expected, v, BLOCK)))
                _put(seen, v, BLOCK, _dct(_eight(seen, v, BLOCK)))
                for u in range(BLOCK):
                    at, noise = REGISTER * (BLOCK * u + v), variance * spectrum[u, v]
                    value = load(seen, at)
                    if u + v == 0:
                        gain = full_like(noise, 1)
                    elif has_guide:
                        power = load(expected, at) * load(expected, at)
                        gain = power / (power + noise)
                    else:
                        gain = where(value * value > _THRESHOLD**2 * noise, full_like(noise, 1), 0)
                    left += gain * gain * noise
                    store(seen, at, gain * value)
                _put(seen, v, BLOCK, _inverse_dct(_eight(seen, v, BLOCK)))

            weight = 1 / left
            store(blocks.weights, (shift, block), weight)
            for i in range(BLOCK):
                row = _inverse_dct(_eight(seen, BLOCK * i, 1))
                for j in range(BLOCK):
                    at = steps[BLOCK * i + j] + block
                    store(totals, at, load(totals, at) + weight * row[j])


@lean_kernel
def _divide(totals: Plane, weights: Plane, behind: NDArray[np.intp], first: int, end: int) -> None:
    """By the summed weight of the blocks that cover each pixel."""
    for pixel in range(len(totals)):
        for block in range(first, end, REGISTER):
            total = load(weights, behind[pixel, 0] + block)
            for shift in range(1, behind.shape[1]):
                total += load(weights, behind[pixel, shift] + block)
            store(totals, (pixel, block), load(totals, (pixel, block)) / total)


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
def _pixels(flat: Plane, steps: NDArray[np.intp], block: int) -> Eight:
    return (
        load(flat, steps[0] + block),
        load(flat, steps[1] + block),
        load(flat, steps[2] + block),
        load(flat, steps[3] + block),
        load(flat, steps[4] + block),
        load(flat, steps[5] + block),
        load(flat, steps[6] + block),
        load(flat, steps[7] + block),
    )


@inline
def _eight(scratch: Plane, first: int, step: int) -> Eight:
    """A row or a column of a block's 64 vectors."""
    return (
        load(scratch, REGISTER * first),
        load(scratch, REGISTER * (first + step)),
        load(scratch, REGISTER * (first + 2 * step)),
        load(scratch, REGISTER * (first + 3 * step)),
        load(scratch, REGISTER * (first + 4 * step)),
        load(scratch, REGISTER * (first + 5 * step)),
        load(scratch, REGISTER * (first + 6 * step)),
        load(scratch, REGISTER * (first + 7 * step)),
    )


@inline
def _put(scratch: Plane, first: int, step: int, values: Eight) -> None:
    for k in range(BLOCK):
        store(scratch, REGISTER * (first + k * step), values[k])
