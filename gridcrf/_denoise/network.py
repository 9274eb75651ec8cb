"""The small convolutional network that turns pixel features into the field's potentials.

It works on 2x2 cells of pixels, with detours through 4x4 and 8x8 cells for a wider view.
Activations are (H + 2, W + 2, C), channels innermost, inside a border of zeros that stands in for
bounds tests. The noise's spectrum, which holds for the whole image, enters through the biases.
"""

import functools
import itertools
import math
import threading
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gridcrf._denoise.convolution import Array, convolve, packed_filters, resample
from gridcrf._engine.simd import aligned_empty
from gridcrf._regions import Shape

CELL = 8
EMBEDDING_SCALE = 0.2
WEIGHTS = Path(__file__).with_name("weights")


@functools.cache
def stored_weights(name: str) -> Mapping[str, Array]:
    """As the scripts in training/ learn them."""
    with np.load(WEIGHTS / f"{name}.npz") as saved:
        return {key: saved[key].astype(np.float32) for key in saved.files}


class Workspace(threading.local):
    """Each thread's memory for activations. Reusing it from tile to tile saves page faults."""

    def __init__(self) -> None:
        self._buffers: dict[object, Array] = {}

    def bordered(self, key: object, shape: Shape) -> Array:
        """Activations of which only the border is set. They overwrite the last of this `key`."""
        size = math.prod(shape)
        if key not in self._buffers or len(self._buffers[key]) < size:
            self._buffers[key] = aligned_empty((size + size // 8,), np.float32)
        cells = self._buffers[key][:size].reshape(shape)
        cells[:: shape[0] - 1] = cells[:, :: shape[1] - 1] = 0
        return cells


def run_network(name: str, cells: Array, conditions: Array, workspace: Workspace) -> Array:
    """From `Features` to outputs in the same layout. The image's sides are multiples of `CELL`."""
    weights, layers = stored_weights(name), _layers(name)
    embedded = np.maximum(conditions @ weights["embedding"] + weights["embedding_bias"], 0)
    turns = [itertools.cycle("ab") for _ in range(3)]

    def output(key: str, level: int) -> Array:
        """At each scale the layers take turns with two buffers."""
        sides = (((side - 2) >> level) + 2 for side in cells.shape[:2])
        return workspace.bordered(
            (level, next(turns[level])), (*sides, len(weights[f"{key}_bias"]))
        )

    def layer(key: str, x: Array, level: int, floor: float = -np.inf, adds: bool = False) -> Array:
        shift = np.asarray(EMBEDDING_SCALE * embedded @ weights[f"{key}_conditions"], np.float32)
        bias = weights[f"{key}_bias"] + shift
        return convolve(x, layers[key], bias, floor, adds, output(key, level))

    def block(key: str, x: Array, level: int) -> Array:
        return layer(key, x, level, 0.0, adds=True)

    def down(key: str, x: Array, level: int) -> Array:
        return resample(x, layers[key], weights[f"{key}_bias"], output(key, level))

    def up(key: str, x: Array, finer: Array) -> Array:
        return resample(x, layers[key], weights[f"{key}_bias"], finer)

    fine = block("fine", layer("entry", cells, 0), 0)
    middle = block("middle", down("down_to_middle", fine, 1), 1)
    coarse = block("coarse_again", block("coarse", down("down_to_coarse", middle, 2), 2), 2)
    middle = block("middle_again", up("up_to_middle", coarse, middle), 1)
    return layer("exit", block("fine_again", up("up_to_fine", middle, fine), 0), 0, 0.0)


@functools.cache
def _layers(name: str) -> dict[str, Array]:
    weights = stored_weights(name)
    names = (key for key in weights if f"{key}_bias" in weights and key != "embedding")
    return {
        key: packed_filters(weights[key], 3 if f"{key}_conditions" in weights else 1)
        for key in names
    }
