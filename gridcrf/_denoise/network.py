"""The small convolutional network that turns pixel features into the field's potentials.

It works on 2x2 cells of pixels, with a detour through 4x4 cells for a wider view. Activations are
(N, H + 2, W + 2, C), channels innermost, inside a border of zeros that stands in for bounds tests.
"""

import functools
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import kernel
from gridcrf._engine.simd import LANES, aligned_zeros, load, maximum, store
from gridcrf._engine.threads import bands, parallel_map

Array: TypeAlias = NDArray[np.float32]

CELL = 4
_RUN = 6  # Pixels at a time: their sums just fill the registers of AVX2 and NEON.
WEIGHTS = Path(__file__).with_name("weights")


class Layer(NamedTuple):
    filters: Array  # (outputs / 16, size, size * inputs, 16)
    bias: Array

    @classmethod
    def of(cls, filters: Array, bias: Array) -> "Layer":
        """From filters of shape (size, size, inputs, outputs)."""
        size, _, inputs, outputs = filters.shape
        packed = aligned_zeros((outputs // LANES, size, size * inputs, LANES), np.float32)
        packed[:] = filters.reshape(size, size * inputs, -1, LANES).transpose(2, 0, 1, 3)
        return cls(packed, bias.astype(np.float32))


class Network(NamedTuple):
    fine: list[Layer]
    coarse: list[Layer]
    merged: list[Layer]

    @classmethod
    def of(cls, layers: list[Layer]) -> "Network":
        return cls(layers[:2], layers[2:-3], layers[-3:])

    def __call__(self, features: Array, tape: list[Array] | None = None) -> Array:
        """(4, N, H, W) features to (8, N, H, W) outputs. `tape` collects each layer's input."""

        def through(layers: list[Layer], x: Array, last_floor: float) -> Array:
            for layer in layers:
                if tape is not None:
                    tape.append(x)
                x = convolve(x, layer, last_floor if layer is layers[-1] else 0.0)
            return x

        height, width = features.shape[2:]
        extra = (0, -height % CELL), (0, max(-width % CELL, CELL * _RUN - width))
        fine = through(self.fine, to_cells(np.pad(features, ((0, 0), (0, 0), *extra))), 0.0)
        fine += to_finer(through(self.coarse, to_coarser(fine), -np.inf))
        return to_planes(through(self.merged, fine, -np.inf))[..., :height, :width]


@functools.cache
def trained(name: str) -> Network:
    """One of the networks that training/denoiser.py learns."""
    with np.load(WEIGHTS / f"{name}.npz") as saved:
        arrays = [saved[key] for key in saved.files]
    return Network.of(list(map(Layer.of, arrays[::2], arrays[1::2])))


def to_cells(planes: Array) -> Array:
    channels, count, height, width = planes.shape
    cells = np.zeros((count, height // 2 + 2, width // 2 + 2, 4 * channels), np.float32)
    _exchange(cells, planes, True)
    return cells


def to_planes(cells: Array) -> Array:
    count, height, width, channels = cells.shape
    planes = np.empty((channels // 4, count, 2 * height - 4, 2 * width - 4), np.float32)
    _exchange(cells, planes, False)
    return planes


@kernel
def _exchange(cells: Array, planes: Array, into_cells: bool) -> None:
    channels, count, height, width = planes.shape
    for n in range(count):
        for y in range(height):
            for channel in range(channels):
                first = 4 * channel + 2 * (y % 2)
                for x in range(width // 2):
                    cell, row = (n, y // 2 + 1, x + 1), (channel, n, y)
                    for i in range(2):
                        if into_cells:
                            cells[(*cell, first + i)] = planes[(*row, 2 * x + i)]
                        else:
                            planes[(*row, 2 * x + i)] = cells[(*cell, first + i)]


def to_coarser(fine: Array) -> Array:
    """Stack the channels of each 2x2 group of cells."""
    count, height, width, channels = fine.shape
    coarse = np.zeros((count, height // 2 + 1, width // 2 + 1, 2, 2 * channels), np.float32)
    for i in range(2):
        rows = fine[:, 1 + i : -1 : 2, 1:-1]
        coarse[:, 1:-1, 1:-1, i] = rows.reshape(count, height // 2 - 1, -1, 2 * channels)
    return coarse.reshape(*coarse.shape[:3], -1)


def to_finer(coarse: Array) -> Array:
    """The reverse of `to_coarser`."""
    count, height, width, channels = coarse.shape
    fine = np.zeros((count, 2 * height - 2, 2 * width - 2, channels // 4), np.float32)
    for i, half in enumerate(np.split(coarse[:, 1:-1, 1:-1], 2, axis=-1)):
        fine[:, 1 + i : -1 : 2, 1:-1].reshape(half.shape)[:] = half
    return fine


def convolve(x: Array, layer: Layer, floor: float) -> Array:
    """max(correlation + bias, floor), for filters of 1x1 or 3x3 cells."""
    result = aligned_zeros((*x.shape[:3], len(layer.bias)), np.float32)
    rows = bands(x.shape[1] - 2, shortest=1024 // x.shape[2])
    parallel_map(lambda band: _convolve(x, layer, floor, result, band), rows)
    return result


@kernel
def _convolve(x: Array, layer: Layer, floor: float, out: Array, rows: tuple[int, int]) -> None:
    count, height, width, channels = x.shape
    groups, size, taps, _ = layer.filters.shape
    filters, flat = layer.filters, x.reshape(-1)
    inset = 1 - size // 2
    at = np.uintp  # An unsigned index needs no test for wrapping around.
    for n in range(count):
        for y in range(rows[0], rows[1]):
            for group in range(groups):
                lane = LANES * group
                for start in range(0, width - 2, _RUN):
                    left = min(start, width - 2 - _RUN)
                    a = b = c = d = e = f = load(layer.bias, lane)
                    for i in range(size):
                        first = ((n * height + y + i + inset) * width + left + inset) * channels
                        for tap in range(taps):
                            weight = load(filters, (group, i, tap, 0))
                            a += weight * flat[at(first + tap)]
                            b += weight * flat[at(first + tap + channels)]
                            c += weight * flat[at(first + tap + 2 * channels)]
                            d += weight * flat[at(first + tap + 3 * channels)]
                            e += weight * flat[at(first + tap + 4 * channels)]
                            f += weight * flat[at(first + tap + 5 * channels)]
                    totals = a, b, c, d, e, f
                    for j in range(_RUN):
                        store(out, (n, y + 1, left + 1 + j, lane), maximum(totals[j], floor))
