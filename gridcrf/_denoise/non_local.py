"""Non-local means (Buades, Coll and Morel 2005), which finds what repeats: stripes and edges.

The four pixels of a 2x2 cell share their weights.
"""

import math
from itertools import product

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane
from gridcrf._denoise.polyphase import Polyphase
from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.simd import LANES, full_like, load, maximum, store

_SEARCH = 7
# A disc, of which every second pixel is enough beyond the nearest.
OFFSETS = np.array(
    [
        offset
        for offset in product(range(-_SEARCH, _SEARCH + 1), repeat=2)
        if math.hypot(*offset) < (2.5 if sum(offset) % 2 else _SEARCH + 0.6)
    ]
)
_CORNERS = [(0, 0), (0, 1), (1, 0), (1, 1)]
# The guide is smooth, so a ring around the cell tells as much as a whole patch.
PATCH_OFFSETS = np.array(
    [*_CORNERS, (-2, 0), (-1, 2), (0, 3), (2, 2), (3, 1), (2, -1), (1, -2), (-1, -1)]
)
_SAMPLES = len(PATCH_OFFSETS)
_MARGIN = 6  # Cells


def similar_pixels(image: Plane, guide: Plane, tolerance: Plane) -> Plane:
    """The mean of the nearby pixels whose patches in `guide` differ by less than `tolerance`.

    That is given for each 2x2 cell.
    """
    layout = Polyphase(image.shape, 2, _MARGIN)
    own, others = (
        layout.steps(*PATCH_OFFSETS.T),
        layout.steps(*(OFFSETS[:, None] + PATCH_OFFSETS).T).T.copy(),
    )
    means, first = layout.zeros(), _MARGIN * layout.columns
    planes = (
        layout.split(image),
        layout.split(guide),
        layout.sampled(tolerance, PATCH_OFFSETS[:1])[0],
    )
    _average(*planes, own, others, (first, layout.blocks - first), means)
    return layout.joined(means)


@lean_kernel
def _average(
    image: Plane,
    guide: Plane,
    tolerance: Plane,
    own: NDArray[np.intp],
    others: NDArray[np.intp],
    cells: tuple[int, int],
    means: Plane,
) -> None:
    for cell in range(cells[0], cells[1], LANES):
        allowed = load(tolerance, cell)
        falloff = 1 / (_SAMPLES * allowed * allowed)
        zero = a = b = c = d = weights = full_like(allowed, 0)
        for offset in range(len(others)):
            steps, distance = others[offset], zero
            for k in range(_SAMPLES):
                difference = load(guide, cell + steps[k]) - load(guide, cell + own[k])
                distance += difference * difference
            likeness = maximum(1 - distance * falloff, 0)
            weight = likeness * likeness
            a, b = (
                a + weight * load(image, cell + steps[0]),
                b + weight * load(image, cell + steps[1]),
            )
            c, d = (
                c + weight * load(image, cell + steps[2]),
                d + weight * load(image, cell + steps[3]),
            )
            weights += weight
        store(means, cell + own[0], a / weights)
        store(means, cell + own[1], b / weights)
        store(means, cell + own[2], c / weights)
        store(means, cell + own[3], d / weights)
