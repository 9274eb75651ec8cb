"""From the network's outputs to the learned terms of the field in `field.py`."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from gridcrf._denoise.features import Features, blended_channels
from gridcrf._denoise.filters import Plane, doubled
from gridcrf._engine.elementary import exp
from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.simd import LANES, load, minimum, store

CENTRE_SCALE = 0.25  # Corrections are a fraction of the noise; the network's outputs are about 1.
STRONGEST_EDGE = 2.0  # Over its pixels' precision, so that few steps converge and halos are narrow.


class Potentials(NamedTuple):
    """The learned terms for one component."""

    centre: Plane
    root: Plane  # Of the precision.
    gates: Plane  # (2, H, W), from 0 to 1. All components have their edges in the same places.
    gain: Plane  # An edge's weight is STRONGEST_EDGE * gate * gain * root[p] * root[q].
    spread: Plane  # For each 2x2 cell, the errors' variance over the field's.


def output_channels(components: int) -> list[slice]:
    """Where the network has the centres, their blends, the gates, roots, gains and the spread."""
    sizes = 4 * components, 2 * components, 8, components, components - 1, 1
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def potentials_from(outputs: Plane, features: Features) -> Iterator[Potentials]:
    """For each component. `outputs` are laid out like the features' cells."""
    count, height, width = features.estimate.shape
    centres, gates = (np.empty((n, height, width), np.float32) for n in (count, 2))
    others = np.empty((2 * count, height // 2, width // 2), np.float32)
    _unpack(outputs, features.cells, np.array(blended_channels(count)), centres, gates, others)
    gates, spread = _sigmoid(gates), np.exp(np.clip(others[-1], -8, 8))
    for j, centre in enumerate(centres):
        # The bound keeps the prior from drowning the likelihood.
        root = np.exp(2.4 * _sigmoid(others[j] / 1.2) - 0.2)
        gain = 2 * _sigmoid(others[count + j - 1]) if j else np.ones_like(root)
        yield Potentials(centre, doubled(root), gates, doubled(gain), spread)


@lean_kernel
def _unpack(
    outputs: Plane, cells: Plane, blended: Plane, centres: Plane, gates: Plane, others: Plane
) -> None:
    """From the `output_channels` to planes of pixels, and of cells for the `others`."""
    count = len(centres)
    for y in range(others.shape[1]):
        for x in range(others.shape[2]):
            said, seen = outputs[y + 1, x + 1], cells[y + 1, x + 1]
            for j in range(count):
                first, second = np.uintp(blended[j, 0]), np.uintp(blended[j, 1])
                a, b = said[np.uintp(4 * count + 2 * j)], said[np.uintp(4 * count + 2 * j + 1)]
                for corner in range(4):
                    at = np.uintp(corner)  # Unsigned, so that it cannot wrap.
                    centre = (
                        said[np.uintp(4 * j) + at] + a * seen[first + at] + b * seen[second + at]
                    )
                    centres[j, 2 * y + corner // 2, 2 * x + corner % 2] = centre * np.float32(
                        CENTRE_SCALE
                    )
            for k in range(8):
                gates[k // 4, 2 * y + k // 2 % 2, 2 * x + k % 2] = said[np.uintp(6 * count + k)]
            for k in range(len(others)):
                others[k, y, x] = said[np.uintp(6 * count + 8 + k)]


def _sigmoid(x: Plane) -> Plane:
    """In place. The sides of a tile are multiples of 8, so its cells are whole vectors."""
    _logistic(x.reshape(-1))
    return x


@lean_kernel
def _logistic(values: Plane) -> None:
    for at in range(0, len(values) - LANES + 1, LANES):
        store(values, at, 1 / (1 + exp(minimum(-load(values, at), 60))))
