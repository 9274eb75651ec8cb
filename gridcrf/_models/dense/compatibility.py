"""From how much of each label there is at a vertex to what each label costs there."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.simd import full_like, half_vectors, lane_sum
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._models.dense.layout import Span, empty_rows, flat, zero_rows
from gridcrf._models.dense.simplices import Floats


def label_costs(weight: float | NDArray[Any], amounts: Floats) -> Floats:
    """Rows times a kernel's table. `amounts` is used up."""
    bands = row_bands(len(amounts), amounts[0].size)
    if isinstance(weight, float):
        parallel_map(partial(_potts_in_place, weight, amounts), bands)
        return amounts
    count = len(weight)
    table, costs = zero_rows(count, count), empty_rows(len(amounts), count)
    flat(table)[:, :count] = (weight + weight.T) / 2
    parallel_map(partial(_multiply, table, flat(amounts), costs), bands)
    return costs


@lean_kernel
def _potts_in_place(weight: float, amounts: Floats, band: Span) -> None:
    for vertex in range(*band):
        row = half_vectors(amounts)[vertex]
        by_lane = row[0]
        for b in range(1, len(row)):
            by_lane += row[b]
        total = lane_sum(by_lane)
        for b in range(len(row)):
            row[b] = weight * (total - row[b])


@lean_kernel
def _multiply(table: Floats, amounts: Floats, costs: Floats, band: Span) -> None:
    rows = half_vectors(table)
    for vertex in range(*band):
        out = half_vectors(costs)[vertex]
        for b in range(len(out)):
            total = full_like(rows[0, 0], 0.0)
            for k in range(len(rows)):
                total += amounts[np.uintp(vertex), k] * rows[k, b]
            out[b] = total
