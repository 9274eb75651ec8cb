"""From how much of each label there is at a vertex to what each label costs there."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.simd import LANES, full_like, lane_sum, vectors
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._models.dense.layout import Span, block_zeros
from gridcrf._models.dense.simplices import Floats


def label_costs(weight: float | NDArray[Any], amounts: Floats) -> Floats:
    """Blocks times a kernel's table. `amounts` is used up."""
    bands = row_bands(amounts.shape[1], len(amounts) * LANES)
    if isinstance(weight, float):
        parallel_map(partial(_potts_in_place, weight, amounts), bands)
        return amounts
    table = np.pad((weight + weight.T) / 2, [(0, 0), (0, -len(weight) % LANES)])
    rows = table.astype(np.float32, order="C").reshape(len(weight), -1, LANES)
    costs = block_zeros(amounts.shape[1], len(weight))
    parallel_map(partial(_multiply, rows, amounts, costs), bands)
    return costs


@lean_kernel
def _potts_in_place(weight: float, amounts: Floats, band: Span) -> None:
    blocks = vectors(amounts)
    for vertex in range(*band):
        by_lane = blocks[0, vertex]
        for b in range(1, len(blocks)):
            by_lane += blocks[b, vertex]
        total = lane_sum(by_lane)
        for b in range(len(blocks)):
            blocks[b, vertex] = weight * (total - blocks[b, vertex])


@lean_kernel
def _multiply(table: Floats, amounts: Floats, costs: Floats, band: Span) -> None:
    rows = vectors(table)
    for b in range(len(costs)):
        for vertex in range(*band):
            total = full_like(rows[0, 0], 0.0)
            for k in range(len(rows)):
                total += amounts[k // LANES, np.uint64(vertex), k % LANES] * rows[k, b]
            vectors(costs)[b, vertex] = total
