"""Mean field on a fully connected CRF, in which all pixels are updated at once."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import require_memory
from gridcrf._engine.elementary import exp
from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.simd import (
    LANES,
    Vectors,
    full_like,
    lane_max,
    lane_sum,
    load,
    maximum,
    minimum,
    store,
    vectors,
    where,
)
from gridcrf._engine.threads import bands, parallel_map, row_bands
from gridcrf._models.dense.compatibility import label_costs
from gridcrf._models.dense.layout import (
    Span,
    block_zeros,
    lanes_in_use,
    packed_zeros,
    runs,
    unpacked,
)
from gridcrf._models.dense.model import DenseCRF
from gridcrf._models.dense.permutohedral import Permutohedral
from gridcrf._models.dense.simplices import Floats
from gridcrf.solvers._mean_field import MeanField
from gridcrf.solvers._protocol import Estimate

_VALUES_AT_ONCE = 1 << 16  # Their costs stay in the cache from one kernel to the next.
_LARGEST_COST = 50.0  # Smaller odds would breed denormal numbers, which are slow.


@dataclass
class _State:
    crf: DenseCRF
    marginals: Floats  # packed rows


@dataclass(frozen=True)
class DenseMeanField:
    """What `MeanField` stands for when the model is a `DenseCRF`."""

    max_iter: ClassVar[int] = MeanField.max_iter
    tol: ClassVar[float] = MeanField.tol

    def start(self, crf: DenseCRF, init: NDArray[np.int32] | None, seed: int) -> _State:
        require_memory(12 * crf.unary.size, f"mean field on a model of shape {crf.unary.shape}")
        state = _State(crf, packed_zeros(crf.unary.size))
        if init is None:
            _update(state, [])
        else:
            state.marginals[np.arange(0, crf.unary.size, crf.n_labels) + init.ravel()] = 1
        return state

    def step(self, state: _State) -> float:
        crf, messages = state.crf, []
        for kernel, lattice in zip(crf.kernels, crf._filters, strict=True):
            amounts = lattice.blur(lattice.splat(state.marginals, crf.n_labels))
            messages.append((lattice, label_costs(kernel.weight, amounts)))
        return _update(state, messages)

    def result(self, state: _State) -> Estimate:
        current = unpacked(state.marginals, state.crf.unary.shape)
        marginals, labels = np.empty_like(current), np.empty(state.crf.shape, np.int32)

        def read(band: Span) -> None:
            marginals[slice(*band)] = current[slice(*band)]
            labels[slice(*band)] = current[slice(*band)].argmax(axis=-1)

        parallel_map(read, row_bands(len(current), current[0].size))
        return Estimate(labels, marginals)


def _update(state: _State, messages: list[tuple[Permutohedral, Floats]]) -> float:
    """Each pixel takes the softmax of its costs. Returns the largest change of a probability."""
    width = state.crf.n_labels
    in_use = lanes_in_use(width)
    # Whole vectors of packed rows, so that no vector belongs to two threads.
    length = LANES * max(1, _VALUES_AT_ONCE // (LANES * in_use.size))
    all_runs = runs(state.crf.unary.size // width, length)

    def work(band: Span) -> float:
        costs, [spare] = block_zeros(length, width), block_zeros(length, 1)
        rows, change = packed_zeros(length * width), 0.0
        for start, stop in all_runs[slice(*band)]:
            _to_blocks(state.crf._packed_unary[start * width :], width, in_use, stop - start, costs)
            for lattice, values in messages:
                lattice.add_slice(values, (start, stop), costs)
            _softmin(costs, spare[: stop - start], width, rows)
            change = max(
                change, _replace(state.marginals[start * width :], rows, (stop - start) * width)
            )
        return change

    return max(parallel_map(work, bands(len(all_runs))))


@lean_kernel
def _to_blocks(rows: Floats, width: int, in_use: Floats, count: int, costs: Floats) -> None:
    """The padding is a forbidden label."""
    for b in range(len(costs)):
        block, is_label = vectors(costs)[b], vectors(in_use)[b] > 0
        for i in range(count):
            block[i] = where(is_label, load(rows, i * width + b * LANES), np.inf)


@lean_kernel
def _softmin(costs: Floats, spare: Floats, width: int, rows: Floats) -> None:
    """From blocks, which are used up, to packed rows. `spare` has a vector for each pixel."""
    blocks, by_pixel = vectors(costs), vectors(spare)
    _subtract_least(blocks, by_pixel)
    for b in range(len(blocks)):
        for i in range(len(by_pixel)):
            odds = exp(-minimum(blocks[b, i], _LARGEST_COST))
            blocks[b, i] = odds = where(blocks[b, i] < _LARGEST_COST, odds, 0.0)
            by_pixel[i] = by_pixel[i] + odds if b else odds
    for i in range(len(by_pixel)):
        by_pixel[i] = full_like(by_pixel[i], 1 / lane_sum(by_pixel[i]))
    # The last block goes first, because its padding lands on the rows that follow.
    for b in range(len(blocks) - 1, -1, -1):
        for i in range(len(by_pixel)):
            store(rows, i * width + b * LANES, blocks[b, i] * by_pixel[i])
    store(rows, len(by_pixel) * width, full_like(by_pixel[0], 0.0))


@inline
def _subtract_least(blocks: Vectors, by_pixel: Vectors) -> None:
    for b in range(len(blocks)):
        for i in range(len(by_pixel)):
            by_pixel[i] = maximum(by_pixel[i], -blocks[b, i]) if b else -blocks[b, i]
    for i in range(len(by_pixel)):
        by_pixel[i] = full_like(by_pixel[i], lane_max(by_pixel[i]))
    for b in range(len(blocks)):
        for i in range(len(by_pixel)):
            blocks[b, i] += by_pixel[i]


@lean_kernel
def _replace(old: Floats, new: Floats, size: int) -> float:
    """Returns the largest change."""
    change = full_like(load(new, 0), 0.0)
    for at in range(0, size, LANES):
        change = maximum(abs(load(new, at) - load(old, at)), change)
        store(old, at, load(new, at))
    return lane_max(change)
