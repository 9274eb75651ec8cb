"""Shortest paths on the 8-connected lattice, by raster sweeps (Toivanen 1996)."""

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import kernel
from gridcrf._segment.planes import Planes

_FAR = 1e6
_ROUND_TRIPS = 3


def geodesic_distance(seeds: NDArray[np.bool_], steps: Planes) -> Planes:
    """The cheapest path from a seed to each pixel, where (4, H, W) `steps` price the edges.

    Each round trip lets a path double back once more, so only a path that winds like a maze is
    overpriced.
    """
    distance = np.pad(np.where(seeds, 0, _FAR).astype(np.float32), 1, constant_values=_FAR)
    steps = np.pad(steps, ((0, 0), (1, 1), (1, 1)))
    for _ in range(_ROUND_TRIPS):
        _round_trip(distance, steps)
    return distance[1:-1, 1:-1]


@kernel
def _round_trip(distance: Planes, steps: Planes) -> None:
    height, width = distance.shape
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            distance[y, x] = min(
                distance[y, x],
                distance[y - 1, x] + steps[1, y - 1, x],
                distance[y - 1, x - 1] + steps[2, y - 1, x - 1],
                distance[y - 1, x + 1] + steps[3, y - 1, x + 1],
                distance[y, x - 1] + steps[0, y, x - 1],
            )
    for y in range(height - 2, 0, -1):
        for x in range(width - 2, 0, -1):
            distance[y, x] = min(
                distance[y, x],
                distance[y + 1, x] + steps[1, y, x],
                distance[y + 1, x + 1] + steps[2, y, x],
                distance[y + 1, x - 1] + steps[3, y, x],
                distance[y, x + 1] + steps[0, y, x],
            )
