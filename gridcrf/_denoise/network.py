"""The small convolutional network that turns pixel features into the field's potentials.

It works on 2x2 cells of pixels, with a detour through 4x4 cells for a wider view. Activations are
(N, H + 2, W + 2, C), channels innermost, inside a border of zeros that stands in for bounds tests.
"""

import functools
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridcrf._denoise.convolution import RUN, Array, Layer, convolve
from gridcrf._engine.jit import kernel
from gridcrf._engine.simd import aligned_zeros

CELL = 4
WEIGHTS = Path(__file__).with_name("weights")


class Network(NamedTuple):
    fine: list[Layer]
    coarse: list[Layer]
    merged: list[Layer]

    @classmethod
    def of(cls, parameters: list[Array]) -> "Network":
        """From each layer's filters and biases, in turn."""
        layers = list(map(Layer.of, parameters[::2], parameters[1::2]))
        return cls(layers[:2], layers[2:-3], layers[-3:])

    def __call__(self, features: Array, tape: list[Array] | None = None) -> Array:
        """(4, N, H, W) features to (8, N, H, W) outputs. `tape` collects each layer's input."""

        def through(layers: list[Layer], x: Array, last_floor: float, spare: list[Array]) -> Array:
            for layer, room in zip(layers, itertools.cycle(spare)):
                if tape is not None:
                    tape.append(x.copy())
                x = convolve(x, layer, last_floor if layer is layers[-1] else 0.0, room)
            return x

        count, height, width = features.shape[1:]
        extra = (0, -height % CELL), (0, max(-width % CELL, CELL * RUN - width))
        cells = to_cells(np.pad(features, ((0, 0), (0, 0), *extra)))
        # Layers take turns with three buffers: fresh memory costs a third as much as the sums.
        size = count * (cells.shape[1] + 2) * (cells.shape[2] + 2) * len(self.merged[-1].bias)
        a, b, c = aligned_zeros((3, size), np.float32)
        fine = through(self.fine, cells, 0.0, [a, b])
        add_to_finer(through(self.coarse, to_coarser(fine), -np.inf, [a, c]), fine)
        return to_planes(through(self.merged, fine, -np.inf, [a, c]))[..., :height, :width]


@functools.cache
def trained(name: str) -> Network:
    """One of the networks that training/denoiser.py learns."""
    with np.load(WEIGHTS / f"{name}.npz") as saved:
        return Network.of([saved[key] for key in saved.files])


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
    flat = cells.reshape(count, cells.shape[1], -1)
    for n in range(count):
        for y in range(height):
            for channel in range(channels):
                row, cell_row = planes[channel, n, y], flat[n, y // 2 + 1]
                first = 4 * (channels + channel) + 2 * (y % 2)
                for x in range(width):
                    at = np.uintp(first + (x >> 1) * 4 * channels + (x & 1))
                    if into_cells:
                        cell_row[at] = row[x]
                    else:
                        row[x] = cell_row[at]


def to_coarser(fine: Array) -> Array:
    """Stack the channels of each 2x2 group of cells."""
    count, height, width, channels = fine.shape
    coarse = np.zeros((count, height // 2 + 1, width // 2 + 1, 2, 2 * channels), np.float32)
    for i in range(2):
        rows = fine[:, 1 + i : -1 : 2, 1:-1]
        coarse[:, 1:-1, 1:-1, i] = rows.reshape(count, height // 2 - 1, -1, 2 * channels)
    return coarse.reshape(*coarse.shape[:3], -1)


def add_to_finer(coarse: Array, fine: Array) -> None:
    """The reverse of `to_coarser`, added in place."""
    for i, half in enumerate(np.split(coarse[:, 1:-1, 1:-1], 2, axis=-1)):
        fine[:, 1 + i : -1 : 2, 1:-1].reshape(half.shape)[:] += half
