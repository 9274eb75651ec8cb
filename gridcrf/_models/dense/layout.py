"""Two layouts for K values at each of N places.

Packed rows lie end to end, as in an (N, K) array, so pixels take no more memory than they must. A
vector loaded from one runs on into the next, and those lanes are masked.

Blocks are (B, N, 16): each holds 16 of the values, as one vector for each place, and the last is
padded. They serve the lattice's vertices, and scratch. A kernel takes one block at a time, so that
its innermost loop is the long one.
"""

import numpy as np

from gridcrf._engine.simd import LANES, aligned_zeros
from gridcrf._models.dense.simplices import Floats

Span = tuple[int, int]


def packed_zeros(size: int) -> Floats:
    """With room to load a vector from the last row."""
    return np.zeros(size + LANES, np.float32)


def unpacked(rows: Floats, shape: tuple[int, ...]) -> Floats:
    """Packed rows as an array, without a copy."""
    return rows[:-LANES].reshape(shape)


def block_zeros(count: int, width: int) -> Floats:
    return aligned_zeros((-(-width // LANES), count, LANES), np.float32)


def lanes_in_use(width: int) -> Floats:
    """(B, 16): 1 for each value, and 0 for the padding."""
    return (np.arange(width + -width % LANES) < width).astype(np.float32).reshape(-1, LANES)


def runs(count: int, length: int) -> list[Span]:
    """Cut range(count) in a way that does not depend on the number of threads."""
    return [(start, min(start + length, count)) for start in range(0, count, length)]
