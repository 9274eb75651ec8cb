"""The geometry of the permutohedral lattice: which simplex holds a point, and where in it.

The lattice tiles the plane x_0 + ... + x_d = 0 with simplices (Adams, Baek and Davis 2010). All
coordinates of a vertex leave the same remainder modulo d + 1, and a simplex has one vertex of each
remainder. A step in direction j adds 1 to each coordinate, and takes d + 1 from coordinate j.

No coordinates are stored. A vertex's key is a random linear function of them, modulo 2^64, so a
step adds a constant to the key, however large d is. Among ten million vertices, the chance that any
two share a key, and so are taken for one, is about 1e-5.
"""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.simd import (
    LANES,
    Vectors,
    aligned_zeros,
    floor,
    full_like,
    load,
    store,
    vectors,
    where,
)

Features = NDArray[np.float64]  # (d, N), in standard deviations of the Gaussian
Keys = NDArray[np.uint64]
Floats = NDArray[np.float32]

_POINTS_IN_A_PASS = 128
_WHOLE, _REST, _RANK = range(3)  # tiles, for 16 points
_ORIGIN, _AXIS, _WEIGHT = range(3)  # planes, for a pass


@functools.cache
def key_steps(dimensions: int) -> Keys:
    """What a step in each of the d + 1 directions adds to a key. All of them lead back home."""
    steps = np.random.default_rng(0).integers(2**64, size=dimensions + 1, dtype=np.uint64)
    steps[-1:] -= steps.sum(keepdims=True)
    return steps


def enclosing_simplices(features: Features) -> tuple[Keys, Floats]:
    """(d + 1, N) each: a point's vertex of each remainder, and its barycentric weight."""
    dimensions, count = features.shape
    # Splatting, blurring and slicing together have a variance of 1 at this scale.
    scales = np.array([math.sqrt(2 / 3 / (j * (j + 1))) for j in range(1, dimensions + 1)])
    scaled = np.zeros((dimensions, count + -count % LANES))
    np.multiply(features, scales[:, None], out=scaled[:, :count])
    keys = np.empty((dimensions + 1, count), np.uint64)
    weights = np.empty(keys.shape, np.float32)
    tiles, planes = (
        aligned_zeros((3, len(keys), n), np.float64) for n in (LANES, _POINTS_IN_A_PASS)
    )
    _enclose(scaled, key_steps(dimensions), tiles, planes, keys, weights)
    return keys, weights


@lean_kernel
def _enclose(
    features: Features,
    steps: Keys,
    tiles: NDArray[np.float64],
    planes: NDArray[np.float64],
    keys: Keys,
    weights: Floats,
) -> None:
    whole, rest, rank = vectors(tiles)[_WHOLE], vectors(tiles)[_REST], vectors(tiles)[_RANK]
    for start in range(0, keys.shape[1], _POINTS_IN_A_PASS):
        count = min(_POINTS_IN_A_PASS, keys.shape[1] - start)
        for at in range(0, count, LANES):
            _embed(features, start + at, rest)
            _round_to_remainder_0(whole, rest, rank)
            _walk_round_simplex(whole, rest, rank, planes, at)
        _write_keys(planes, steps, start, count, keys)
        for r in range(len(steps)):
            for i in range(count):
                weights[r, np.uint64(start + i)] = planes[_WEIGHT, r, i]


@inline
def _embed(features: Features, start: int, point: Vectors) -> None:
    """Feature j runs along (1, ..., 1, -j, 0, ..., 0): an orthogonal basis of the plane."""
    later = full_like(point[0], 0.0)
    for j in range(len(features), 0, -1):
        feature = load(features, (j - 1, start))
        point[j] = later - j * feature
        later += feature
    point[0] = later


@inline
def _round_to_remainder_0(whole: Vectors, rest: Vectors, rank: Vectors) -> None:
    """Split the point in `rest` into whole numbers that sum to 0 and rests, ranked from least."""
    count, excess = len(rest), full_like(rest[0], 0.0)
    for i in range(count):
        whole[i] = floor(rest[i] + 0.5)
        rest[i] -= whole[i]
        excess += whole[i]
    for i in range(count):
        rank[i] = -excess
        for j in range(i):
            is_greater = where(rest[i] > rest[j], full_like(excess, 1.0), 0.0)
            rank[i] += is_greater
            rank[j] += 1 - is_greater
    # Rounding left the plane by `excess`. The coordinates that it moved most are moved back.
    for i in range(count):
        back = floor((rank[i] + 0.5) * (1 / count))
        whole[i] += back
        rest[i] -= back
        rank[i] -= back * count


@inline
def _walk_round_simplex(
    whole: Vectors, rest: Vectors, rank: Vectors, planes: NDArray[np.float64], at: int
) -> None:
    """Step r is along the axis of rank r, and vertex r weighs the gap below that axis's rest."""
    zero = before = full_like(rest[0], 0.0)
    for r in range(len(rest)):
        axis = here = zero
        for i in range(len(rest)):
            axis, here = where(rank[i] == r, i, axis), where(rank[i] == r, rest[i], here)
        store(planes, (_ORIGIN, r, at), whole[r])
        store(planes, (_AXIS, r, at), axis)
        store(planes, (_WEIGHT, r, at), here - before)
        before = here
    store(planes, (_WEIGHT, 0, at), load(planes, (_WEIGHT, 0, at)) + 1 - before)


@inline
def _write_keys(
    planes: NDArray[np.float64], steps: Keys, start: int, count: int, keys: Keys
) -> None:
    for i in range(count):
        keys[0, np.uint64(start + i)] = 0
    for axis in range(len(steps)):
        step = steps[axis]
        for i in range(count):
            keys[0, np.uint64(start + i)] -= np.uint64(np.int64(planes[_ORIGIN, axis, i])) * step
    for r in range(1, len(steps)):
        for i in range(count):
            step = steps[np.uint64(np.int64(planes[_AXIS, r - 1, i]))]
            keys[r, np.uint64(start + i)] = keys[r - 1, np.uint64(start + i)] + step
