"""A model's costs pixel by pixel, in float64: what the fast solvers are measured against."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline_methods, lean_kernel
from gridcrf._engine.stencil import Numbering
from gridcrf._engine.threads import parallel_map, row_bands

Labels = NDArray[np.int32]


@inline_methods
class Costs(NamedTuple):
    """A model whose N pixels are numbered in reading order."""

    unary: NDArray[Any]  # (N, K)
    weights: NDArray[Any]  # (D, N)
    tables: NDArray[Any]  # (D, N, K, K)
    pixels: Numbering

    def pair(self, d: int, p: int, a: int, b: int) -> float:
        """What the edge from `p` along `d` costs, with label `a` there and `b` at its far end."""
        at = np.uintp(p)  # Unsigned, because Numba tests a signed index for a count from the end.
        weight = np.float64(self.weights[d, at])
        return weight * self.tables[d, at, a, b] if weight != 0 else 0.0


def by_rows(kernel: Any, costs: Costs, values_per_pixel: int, *arguments: Any) -> None:
    """Run `kernel(costs, start, stop, *arguments)` on bands of rows."""
    depth, height, width = costs.pixels[:3]
    bands = row_bands(depth * height, width * values_per_pixel)
    parallel_map(lambda band: kernel(costs, *band, *arguments), bands)


def sum_by_rows(kernel: Any, costs: Costs, values_per_pixel: int, *arguments: Any) -> float:
    """The same, for a kernel whose last argument takes a number for each row. Their sum."""
    sums = np.empty(costs.pixels.depth * costs.pixels.height)
    by_rows(kernel, costs, values_per_pixel, *arguments, sums)
    with np.errstate(over="ignore"):
        return float(sums.sum())


@lean_kernel
def row_energies(
    costs: Costs,
    start: int,
    stop: int,
    labels: Labels,
    agreement_is_free: bool,
    out: NDArray[np.float64],
) -> None:
    width, steps = costs.pixels.width, costs.pixels.steps
    for row in range(start, stop):
        total = 0.0
        unary, here = costs.unary[row * width :], labels[row * width :]
        for x in range(width):
            total += unary[x, here[x]]
        for d in range(len(steps)):
            first, end = costs.pixels.joined(row, d, 1)
            here, there = labels[first:end], labels[first + steps[d] :]
            for i in range(len(here)):
                if here[i] != there[i] or not agreement_is_free:
                    total += costs.pair(d, first + i, here[i], there[i])
        out[row] = total


@lean_kernel
def add_costs_with_neighbours(
    costs: Costs, start: int, stop: int, labels: Labels, out: NDArray[np.float64]
) -> None:
    for row in range(start, stop):
        for d, step in enumerate(costs.pixels.steps):
            for p in range(*costs.pixels.joined(row, d, 1)):
                for k in range(out.shape[1]):
                    out[p, k] += costs.pair(d, p, k, labels[p + step])
            for p in range(*costs.pixels.joined(row, d, -1)):
                for k in range(out.shape[1]):
                    out[p, k] += costs.pair(d, p - step, labels[p - step], k)
