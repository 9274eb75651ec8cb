"""Min-convolution with a parabola, for the many labels at which a band would be slow.

The best source label never falls as the target label rises. So once it is known for two targets,
those between them need only try the sources between the two answers, and halving the range of
targets takes O(K log K). The lanes share one range, which is wider by as much as they disagree.
"""

import numpy as np

from gridcrf._engine.jit import inline
from gridcrf._engine.simd import Vector, Vectors, full_like, lane_max, minimum, where

_BLOCK = 4  # targets that share each load, and keep the processor's pipelines full


@inline
def lowest_parabola(
    weight: Vector, ceiling: Vector, values: Vectors, out: Vectors, sources: Vectors
) -> None:
    """out[b] = the least of `ceiling` and of values[a] + weight * (a - b) ** 2 for each a.

    Where the weight is 0, the ceiling must be the least value. `sources` is scratch space.
    """
    count = len(out)
    blocks, stride = (count + _BLOCK - 1) // _BLOCK, 1
    while 2 * stride <= blocks:
        stride *= 2
    while stride:
        for block in range(stride - 1, blocks, 2 * stride):
            low, high = 0, count - 1
            if block >= stride:
                low = -int(lane_max(-where(weight > 0, sources[block - stride], high)))
            if block + stride < blocks:
                high = int(lane_max(where(weight > 0, sources[block + stride], low)))
            first = _BLOCK * block
            sources[block], least = _scan(weight, values, first, low, max(low, high))
            for i in range(min(_BLOCK, count - first)):
                out[first + i] = minimum(least[i], ceiling)
        stride //= 2


@inline
def _scan(
    weight: Vector, values: Vectors, first: int, low: int, high: int
) -> tuple[Vector, tuple[Vector, ...]]:
    """The best source from `low` to `high` for target `first`, and the least costs of its block."""
    distance = best_distance = full_like(weight, low - first)
    least0 = least1 = least2 = least3 = full_like(weight, np.inf)
    cost1 = weight * ((distance - 1) * (distance - 1))
    cost2 = weight * ((distance - 2) * (distance - 2))
    cost3 = weight * ((distance - 3) * (distance - 3))
    for a in range(low, high + 1):
        value, cost0 = values[a], weight * (distance * distance)
        best_distance = where(value + cost0 < least0, distance, best_distance)
        least0, least1 = minimum(value + cost0, least0), minimum(value + cost1, least1)
        least2, least3 = minimum(value + cost2, least2), minimum(value + cost3, least3)
        distance, cost1, cost2, cost3 = distance + 1, cost0, cost1, cost2
    return best_distance + first, (least0, least1, least2, least3)
