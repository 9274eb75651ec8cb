"""The matting Laplacian (Levin, Lischinski and Weiss 2008), as the weights of a Gaussian field.

    sum over 3x3 windows of  min over a, b of  |alpha - a . colour - b|^2 + ridge |a|^2

equals a sum of `weight * (alpha_i - alpha_j)^2` over pixels at most 2 apart. Some weights are
negative, but the sum never is.

Pixels are numbered flat, so a step is one integer. The kernel visits only the runs of 16 pixels
that it is given, so its time follows the number of free pixels.
"""

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.simd import (
    LANES,
    Vector,
    Vectors,
    aligned_zeros,
    full_like,
    load,
    store,
    vectors,
)
from gridcrf._image.planes import Mask, Planes
from gridcrf._matte.band import dilated

Indices = NDArray[np.intp]

_WINDOW = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)]
OFFSETS = [(y, x) for y in (0, 1, 2) for x in (-2, -1, 0, 1, 2) if (y, x) > (0, 0)]
# For each pair of a window's pixels: the first, the second, and the offset between them.
_PAIRS = np.array(
    [
        (i, j, OFFSETS.index((q[0] - p[0], q[1] - p[1])))
        for j, q in enumerate(_WINDOW)
        for i, p in enumerate(_WINDOW[:j])
    ]
)
_SIZE = len(_WINDOW)


def matting_weights(colours: Planes, free: Mask, ridge: float) -> Planes:
    """(D, H, W) weights along `OFFSETS`, from the windows of colours that hold a free pixel."""
    height, width = free.shape
    margin = LANES * (width // 8 + 3)  # No step from a run leaves the array.
    length, pixels = 2 * margin + free.size + -free.size % LANES, slice(margin, margin + free.size)
    is_centre = np.zeros(free.shape, bool)
    is_centre[1:-1, 1:-1] = dilated(free)[1:-1, 1:-1]

    flat = aligned_zeros((1 + len(colours), length), np.float32)
    flat[0, pixels], flat[1:, pixels] = is_centre.ravel(), colours.reshape(len(colours), -1)
    weights = aligned_zeros((len(OFFSETS), length), np.float32)
    scratch = aligned_zeros((2, len(colours), _SIZE + len(colours), LANES), np.float32)
    centres, window = flat[0], np.dot(_WINDOW, (width, 1))
    _add_windows(flat[1:], centres, _runs(centres), window, _PAIRS, ridge**0.5, scratch, weights)
    return weights[:, pixels].reshape(-1, height, width)


def _runs(chosen: Planes) -> Indices:
    return LANES * np.flatnonzero(chosen.reshape(-1, LANES).any(axis=1))


@lean_kernel
def _add_windows(
    colours: Planes,
    centres: Planes,
    runs: Indices,
    window: Indices,
    pairs: Indices,
    root_of_ridge: float,
    scratch: Planes,
    weights: Planes,
) -> None:
    """A weight is an entry of the hat matrix of a window's ridge regression."""
    basis, dual = vectors(scratch)[0], vectors(scratch)[1]
    for at in runs:
        for channel in range(len(colours)):
            _read_centred(colours[channel], at, window, basis[channel])
            basis[channel, _SIZE + channel] += root_of_ridge
            _orthogonalise(basis, dual, channel)
        is_centre = load(centres, at)
        for pair in range(len(pairs)):
            i, j, offset = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
            entry = full_like(is_centre, 1 / _SIZE)
            for channel in range(len(colours)):
                entry += basis[channel, i] * dual[channel, j]
            place = offset, at + window[i]
            store(weights, place, load(weights, place) + is_centre * entry)


@inline
def _read_centred(plane: Planes, at: int, window: Indices, column: Vectors) -> None:
    middle = load(plane, at)
    total = zero = full_like(middle, 0.0)
    for i in range(_SIZE):
        column[i] = load(plane, at + window[i]) - middle
        total += column[i]
    for i in range(len(column)):
        column[i] = column[i] - total * (1 / _SIZE) if i < _SIZE else zero


@inline
def _orthogonalise(basis: Vectors, dual: Vectors, last: int) -> None:
    """A step of Gram-Schmidt, which float32 can bear. Inverting the covariance would not do."""
    column = basis[last]
    for earlier in range(last):
        overlap = _dot(dual[earlier], column)
        for i in range(len(column)):
            column[i] -= overlap * basis[earlier, i]
    scale = 1 / _dot(column, column)
    for i in range(len(column)):
        dual[last, i] = scale * column[i]


@inline
def _dot(a: Vectors, b: Vectors) -> Vector:
    total = a[0] * b[0]
    for i in range(1, len(a)):
        total += a[i] * b[i]
    return total
