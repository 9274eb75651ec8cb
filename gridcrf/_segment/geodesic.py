"""Shortest paths on the lattice, diagonals included, by raster sweeps (Toivanen 1996)."""

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._image.contrast import stencil_of
from gridcrf._image.planes import Planes

_FAR = 1e6


def geodesic_distance(seeds: NDArray[np.bool_], steps: Planes, round_trips: int) -> Planes:
    """The cheapest path from a seed to each pixel, where (D, ...) `steps` price the edges.

    Each round trip lets a path double back once more, so only a path that winds like a maze is
    overpriced.
    """
    stencil = stencil_of(seeds.shape, 2 * len(steps))
    prices = np.full((len(steps), *seeds.shape), _FAR, np.float32)
    for d in range(len(steps)):
        near, _ = stencil.ends(d)
        prices[d][near] = np.broadcast_to(steps[d], seeds.shape)[near]
    distance = np.ascontiguousarray(np.where(seeds, 0, _FAR), np.float32)
    for _ in range(round_trips):
        _round_trip(distance.reshape(-1), prices.reshape(len(steps), -1), stencil.numbering.steps)
    return distance


@lean_kernel
def _round_trip(distance: Planes, prices: Planes, jumps: NDArray[np.intp]) -> None:
    """Every direction leads to a later pixel. The nearest comes last, as it was only just set."""
    for p in range(len(distance)):
        least = distance[p]
        for d in range(len(jumps) - 1, -1, -1):
            if p >= jumps[d]:
                q = np.uintp(p - jumps[d])
                least = min(least, distance[q] + prices[d, q])
        distance[p] = least
    for p in range(len(distance) - 1, -1, -1):
        least = distance[p]
        for d in range(len(jumps) - 1, -1, -1):
            if p + jumps[d] < len(distance):
                least = min(least, distance[np.uintp(p + jumps[d])] + prices[d, p])
        distance[p] = least
