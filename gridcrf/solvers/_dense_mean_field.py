"""Mean field on a fully connected CRF, in which all pixels are updated at once."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import require_memory
from gridcrf._engine.elementary import exp
from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.simd import (
    full_like,
    half_vectors,
    lane_max,
    lane_min,
    lane_sum,
    maximum,
    minimum,
    prefetch,
    where,
)
from gridcrf._engine.threads import bands, parallel_map
from gridcrf._models.dense.compatibility import label_costs
from gridcrf._models.dense.layout import cached_runs, empty_rows, flat, paged_empty
from gridcrf._models.dense.model import DenseCRF
from gridcrf._models.dense.permutohedral import Permutohedral
from gridcrf._models.dense.simplices import Floats
from gridcrf.solvers._mean_field import MeanField
from gridcrf.solvers._protocol import Estimate

_LARGEST_COST = 50.0  # Smaller odds would breed denormal numbers, which are slow.


@dataclass
class _State:
    crf: DenseCRF
    marginals: Floats  # rows
    at_vertices: list[Floats]  # for each kernel; kept, because new memory is slow to touch


@dataclass(frozen=True)
class DenseMeanField:
    """What `MeanField` stands for when the model is a `DenseCRF`."""

    max_iter: ClassVar[int] = MeanField.max_iter
    tol: ClassVar[float] = MeanField.tol

    def start(self, crf: DenseCRF, init: NDArray[np.int32] | None, seed: int) -> _State:
        count, pixels = crf.n_labels, len(crf._unary_rows)
        require_memory(
            3 * crf._unary_rows.nbytes, f"mean field on a model of shape {crf.unary.shape}"
        )
        at_vertices = [lattice.vertex_rows(count) for lattice in crf._filters]
        state = _State(crf, empty_rows(pixels, count), at_vertices)
        parallel_map(lambda run: state.marginals[run].fill(0), cached_runs(state.marginals))
        if init is None:
            _update(state, [])
        else:
            flat(state.marginals)[np.arange(pixels), init.ravel()] = 1
        return state

    def step(self, state: _State) -> float:
        def message(index: int) -> tuple[Permutohedral, Floats]:
            lattice = state.crf._filters[index]
            amounts = lattice.spread_rows(state.marginals, state.at_vertices[index])
            return lattice, label_costs(state.crf.kernels[index].weight, amounts)

        return _update(state, state.crf._for_each_kernel(message))

    def result(self, state: _State) -> Estimate:
        rows, count = state.marginals, state.crf.n_labels
        marginals = paged_empty((len(rows), count), np.float32)
        labels = np.empty(len(rows), np.int32)
        numbers = np.arange(rows[0].size, dtype=np.float32).reshape(rows[0].shape)

        def read(run: slice) -> None:
            marginals[run] = flat(rows[run])[:, :count]
            _most_probable(rows[run], numbers, labels[run])

        parallel_map(read, cached_runs(rows))
        return Estimate(labels.reshape(state.crf.shape), marginals.reshape(state.crf.unary.shape))


def _update(state: _State, messages: list[tuple[Permutohedral, Floats]]) -> float:
    """Each pixel takes the softmax of its costs. Returns the largest change of a probability."""
    unary, all_runs = state.crf._unary_rows, cached_runs(state.marginals)
    waiting = iter(all_runs)

    def work(_: object) -> float:
        length, change = all_runs[0].stop, 0.0
        room, by_pixel = empty_rows(length, state.crf.n_labels), flat(empty_rows(length, 1))
        for run in waiting:
            costs, spare = unary[run], room[: run.stop - run.start]
            for lattice, values in messages:
                lattice.add_slice(values, run.start, costs, spare)
                costs = spare
            change = max(change, _softmin(costs, spare, by_pixel, state.marginals[run]))
        return change

    return max(parallel_map(work, bands(len(all_runs))))


@lean_kernel
def _softmin(cost_rows: Floats, spare: Floats, by_pixel: Floats, marginals: Floats) -> float:
    """Replace `marginals`, and return the largest change. `spare` may be `cost_rows` itself.

    It takes three passes, because the processor overlaps the turns of a short loop best.
    """
    costs, odds, rows = half_vectors(cost_rows), half_vectors(spare), half_vectors(marginals)
    pixels, zero, blocks = half_vectors(by_pixel), full_like(rows[0, 0], 0.0), len(rows[0])
    for i in range(len(rows)):
        least = costs[i, 0]
        for b in range(1, blocks):
            least = minimum(costs[i, b], least)
        pixels[i] = full_like(least, lane_min(least))
    for i in range(len(rows)):
        least, mass = pixels[i], zero
        for b in range(blocks):
            prefetch(rows[i], b)
            gain = least - costs[i, b]
            odds[i, b] = where(gain > -_LARGEST_COST, exp(gain), 0.0)
            mass += odds[i, b]
        pixels[i] = mass
    change = zero
    for i in range(len(rows)):
        scale = 1 / lane_sum(pixels[i])
        for b in range(blocks):
            probability = odds[i, b] * scale
            change = maximum(abs(probability - rows[i, b]), change)
            rows[i, b] = probability
    return lane_max(change)


@lean_kernel
def _most_probable(marginals: Floats, label_numbers: Floats, out: NDArray[np.int32]) -> None:
    """Each row's first greatest value. NumPy's `argmax` is slow along a short axis."""
    numbers = half_vectors(label_numbers)
    for i in range(len(out)):
        row = half_vectors(marginals)[i]
        peaks, labels = row[0], numbers[0]
        for b in range(1, len(row)):
            peaks, labels = maximum(row[b], peaks), where(row[b] > peaks, numbers[b], labels)
        out[i] = lane_min(where(peaks == lane_max(peaks), labels, np.inf))
