"""The U-Net (Ronneberger, Fischer and Brox 2015) that reads a class's features on the coarse grid.

`run_unet` is the architecture. It is written against `Layers`, so that training runs the same lines
in PyTorch. A volume uses each 3x3 filter in all three of its planes.
"""

import itertools
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.simd import LANES, load, store
from gridcrf._image.planes import Planes
from gridcrf._segment.features import N_FEATURES

WIDTHS = 16, 32, 48, 64, 64  # Channels, from the finest level to the coarsest.
_RUN = 6  # Cells at a time: their sums just fill the registers of AVX2 and NEON.


class Layers(Protocol):
    """The operations on one kind of array."""

    def convolved(self, name: str, x: Any) -> Any: ...
    def rectified(self, x: Any) -> Any: ...
    def normalised(self, x: Any) -> Any: ...
    def halved(self, x: Any) -> Any: ...
    def doubled(self, x: Any, like: Any) -> Any: ...
    def averaged(self, x: Any) -> Any: ...


def run_unet(layers: Layers, features: Any) -> Any:
    def after_relu(name: str, x: Any) -> Any:
        return layers.convolved(name, layers.rectified(x))

    x, skips = layers.convolved("entry", features), []
    for level in range(1, len(WIDTHS)):
        skips.append(x)
        features = layers.halved(features)
        x = layers.convolved(f"down_{level}", layers.halved(layers.rectified(x)))
        x = layers.normalised(x + layers.convolved(f"features_{level}", features))
        x = x + after_relu(f"encode_{level}", x)
    x = x + layers.convolved("overview", layers.averaged(layers.rectified(x)))
    for level, skip in reversed(list(enumerate(skips))):
        x = skip + layers.doubled(after_relu(f"up_{level}", layers.normalised(x)), skip)
        x = x + after_relu(f"decode_{level}", x)
    return after_relu("exit", x)


def layer_sizes() -> dict[str, tuple[int, int, int]]:
    """Each layer's inputs, outputs and side. Its filters have a row for each tap and input."""
    sizes = {"entry": (N_FEATURES, WIDTHS[0], 3), "exit": (WIDTHS[0], LANES, 1)}
    sizes["overview"] = WIDTHS[-1], WIDTHS[-1], 1
    for level, (fine, coarse) in enumerate(itertools.pairwise(WIDTHS)):
        sizes[f"down_{level + 1}"] = fine, coarse, 3
        sizes[f"features_{level + 1}"] = N_FEATURES, coarse, 1
        sizes[f"encode_{level + 1}"] = coarse, coarse, 3
        sizes[f"up_{level}"], sizes[f"decode_{level}"] = (coarse, fine, 1), (fine, fine, 3)
    return sizes


def weights_path(n_axes: int) -> Path:
    """`training/strokes.py` learns them."""
    return Path(__file__).with_name("weights") / f"strokes_{n_axes}d.npz"


def in_three_planes() -> NDArray[np.float32]:
    """(27, 9): from the taps of a 3x3 filter to those of a volume's."""
    spread = np.zeros((3,) * 5, np.float32)
    for a, b in np.ndindex(3, 3):
        for tap in (1, a, b), (a, 1, b), (a, b, 1):
            spread[a, b, *tap] += 1 / 3
    return spread.reshape(9, 27).T


def outputs_of(features: Planes) -> Planes:
    """From (F, ...) features to (16, ...) outputs."""
    outputs = run_unet(_compiled_layers(features.ndim - 1), np.moveaxis(features, 0, -1))
    return np.ascontiguousarray(np.moveaxis(outputs, -1, 0))


class _CompiledLayers:
    """On (..., C) arrays."""

    def __init__(self, n_axes: int) -> None:
        with np.load(weights_path(n_axes)) as stored:
            self._weights = {name: stored[name].astype(np.float32) for name in stored.files}
        self._filters = {
            name: _taps(self._weights[name], side, n_axes)
            for name, (_, _, side) in layer_sizes().items()
        }

    def convolved(self, name: str, x: Planes) -> Planes:
        (offsets, filters), bias = self._filters[name], self._weights[f"{name}_bias"]
        reach = int(offsets.max())
        padded = np.zeros([*np.add(x.shape[:-1], 2 * reach), x.shape[-1]], np.float32)
        inside = tuple(slice(reach, reach + length) for length in x.shape[:-1])
        padded[inside] = x
        steps = offsets @ padded.strides[:-1] // padded.strides[-2]
        out = np.empty((*padded.shape[:-1], len(bias)), np.float32)
        _convolve(padded.reshape(-1, x.shape[-1]), steps, filters, bias, out.reshape(-1, len(bias)))
        return out[inside]

    def rectified(self, x: Planes) -> Planes:
        return np.maximum(x, np.float32(0))

    def normalised(self, x: Planes) -> Planes:
        """Without this the coarse levels grow without bound in training, and then go dead."""
        return np.asarray((x - x.mean()) / np.sqrt(x.var() + np.float32(1e-5)))

    def halved(self, x: Planes) -> Planes:
        """The mean of each pair along each axis. An odd one out stays as it is."""
        for axis in range(x.ndim - 1):
            lines = np.moveaxis(x, axis, 0)
            means, pairs = lines[::2].copy("K"), len(lines) // 2
            means[:pairs] += lines[1::2]
            means[:pairs] /= 2
            x = np.moveaxis(means, 0, axis)
        return x

    def doubled(self, x: Planes, like: Planes) -> Planes:
        for axis, length in enumerate(like.shape[:-1]):
            x = x.take(np.arange(length) // 2, axis)
        return x

    def averaged(self, x: Planes) -> Planes:
        return np.asarray(x.mean(axis=tuple(range(x.ndim - 1)), keepdims=True))


_compiled_layers = cache(_CompiledLayers)


def _taps(filters: Planes, side: int, n_axes: int) -> tuple[NDArray[np.intp], Planes]:
    """The taps' offsets, and the filters as (taps, inputs, outputs)."""
    by_tap, reach = filters.reshape(side**2, -1, filters.shape[1]), side // 2
    if n_axes == 3 and reach:
        by_tap = np.tensordot(in_three_planes(), by_tap, 1)
    offsets = np.array(list(itertools.product(range(-reach, reach + 1), repeat=n_axes)))
    is_used = by_tap.any(axis=(1, 2))
    return offsets[is_used], np.ascontiguousarray(by_tap[is_used])


@lean_kernel
def _convolve(
    x: Planes, steps: NDArray[np.intp], filters: Planes, bias: Planes, out: Planes
) -> None:
    """`out[i] = bias + sum over t of x[i + steps[t]] @ filters[t]`, wherever all of those exist."""
    first, last = -steps[0], len(x) - steps[-1] - 1
    for start in range(first, last + 1, _RUN):
        # A short last run repeats its last cell.
        i, j, k = start, min(start + 1, last), min(start + 2, last)
        m, n, p = min(start + 3, last), min(start + 4, last), min(start + 5, last)
        for lane in range(0, len(bias), LANES):
            a = b = c = d = e = f = load(bias, lane)
            for tap, step in enumerate(steps):
                xa, xb, xc = x[i + step], x[j + step], x[k + step]
                xd, xe, xf = x[m + step], x[n + step], x[p + step]
                for channel in range(x.shape[1]):
                    weight = load(filters, (tap, channel, lane))
                    a, b = a + xa[channel] * weight, b + xb[channel] * weight
                    c, d = c + xc[channel] * weight, d + xd[channel] * weight
                    e, f = e + xe[channel] * weight, f + xf[channel] * weight
            for cell, total in (i, a), (j, b), (k, c), (m, d), (n, e), (p, f):
                store(out, (cell, lane), total)
