"""Blurring along one direction of the permutohedral lattice.

Only some of the vertices exist, so a line of the lattice breaks up into chains of neighbours. The
blur walks along each chain, in place: it touches a vertex once, and one without neighbours never.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.simd import half_vectors, prefetch
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._models.dense.hash_table import Numbers
from gridcrf._models.dense.layout import Span, zero_rows
from gridcrf._models.dense.simplices import Floats

_AHEAD = 24  # How many vertices early the blur asks for one from memory.


class Chains(NamedTuple):
    """All chains of one direction, end to end."""

    path: Numbers  # their vertices, and then at least `_AHEAD` zeros
    is_joined: NDArray[np.bool_]  # to the vertex before it in `path`
    length: int


def find_chains(following: Numbers, stride: int) -> Chains:
    """`following[v]` is the next vertex, or 0. Each remainder has `stride` numbers, from 1 on."""
    path = np.zeros(len(following) + _AHEAD, np.uint32)
    is_joined, is_follower = np.zeros(len(path), np.bool_), np.zeros(len(following), np.bool_)
    return Chains(path, is_joined, _trace(following, stride, is_follower, path, is_joined))


def blur_along(chains: Chains, rows: Floats) -> None:
    """Add to each vertex half of each of its two neighbours."""
    width = rows[0].size
    parallel_map(
        lambda band: _blur(chains, band, zero_rows(1, width), rows), row_bands(chains.length, width)
    )


@lean_kernel
def _trace(
    following: Numbers,
    stride: int,
    is_follower: NDArray[np.bool_],
    path: Numbers,
    is_joined: NDArray[np.bool_],
) -> int:
    for vertex in following:
        is_follower[vertex] = True
    length = 0
    # Taking the remainders in turn keeps to one part of the image, and so of memory, at a time.
    for first in range(1, stride + 1):
        for head in range(first, len(following), stride):
            if (following[head] == 0) | is_follower[head]:
                continue
            vertex = np.uint32(head)
            while vertex:
                path[length], is_joined[length] = vertex, vertex != head
                vertex, length = following[vertex], length + 1
    return length


@lean_kernel
def _blur(chains: Chains, band: Span, spare: Floats, values: Floats) -> None:
    """Blur the chains that begin in a band of the path."""
    path, is_joined, (start, stop) = chains.path, chains.is_joined, band
    while is_joined[start]:
        start += 1
    while is_joined[stop]:
        stop += 1
    rows, previous = half_vectors(values), half_vectors(spare)[0]
    for i in range(start, stop):
        # Unsigned, because Numba tests a signed index for a count from the end.
        here, after, later = np.uintp(i), np.uintp(i + 1), np.uintp(i + _AHEAD)
        row, following, upcoming = rows[path[here]], rows[path[after]], rows[path[later]]
        back, onward = np.float32(0.5) * is_joined[here], np.float32(0.5) * is_joined[after]
        for b in range(len(row)):
            prefetch(upcoming, b)
            row[b], previous[b] = row[b] + back * previous[b] + onward * following[b], row[b]
