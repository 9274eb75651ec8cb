"""A large lattice in overlapping tiles, so that working memory does not grow with the image."""

from collections.abc import Callable
from itertools import pairwise, product

import numpy as np

from gridcrf._checks import require_memory
from gridcrf._engine.threads import parallel_map
from gridcrf._segment.planes import Labels, Planes, Shape, Window

OVERLAP = 24


def in_tiles(
    work: Callable[[Window], tuple[Labels, Planes]], shape: Shape, classes: Labels, side: int
) -> tuple[Labels, Planes]:
    """Join the labels and (K, h, w) probabilities of tiles into class values and (H, W, K)."""
    labels = np.empty(shape, classes.dtype)
    probabilities = np.empty((*shape, len(classes)), np.float32)

    def fill(core: Window) -> None:
        window = tuple(
            slice(max(cut.start - OVERLAP, 0), min(cut.stop + OVERLAP, length))
            for cut, length in zip(core, shape, strict=True)
        )
        kept = tuple(
            slice(inner.start - outer.start, inner.stop - outer.start)
            for inner, outer in zip(core, window, strict=True)
        )
        found, planes = work(window)
        labels[core] = classes.take(found[kept])
        for k, plane in enumerate(planes):
            probabilities[core[0], core[1], k] = plane[kept]

    parallel_map(fill, product(*(_cuts(length, side) for length in shape)))
    return labels, probabilities


def require_room(shape: Shape, count: int) -> None:
    """Refuse a result that is past the memory limit, before any work is done."""
    height, width = shape
    require_memory(height * width * (4 * count + 8), f"a {height}x{width} image in {count} classes")


def _cuts(length: int, longest: int) -> list[slice]:
    count = -(-length // longest)
    return [slice(*ends) for ends in pairwise(length * i // count for i in range(count + 1))]
