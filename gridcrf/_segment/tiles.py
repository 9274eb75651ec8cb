"""A large lattice in overlapping tiles, so that working memory does not grow with the image."""

from collections.abc import Callable

import numpy as np

from gridcrf._checks import require_memory
from gridcrf._engine.threads import parallel_map
from gridcrf._regions import Region, Shape, grown, tiles, whole, within
from gridcrf._segment.planes import Labels, Planes

OVERLAP = 24


def in_tiles(
    work: Callable[[Region], tuple[Labels, Planes]], shape: Shape, classes: Labels, side: int
) -> tuple[Labels, Planes]:
    """Join the labels and (K, h, w) probabilities of tiles into class values and (H, W, K)."""
    labels = np.empty(shape, classes.dtype)
    probabilities = np.empty((*shape, len(classes)), np.float32)

    def fill(core: Region) -> None:
        window = grown(core, OVERLAP, whole(shape))
        kept = within(window, core)
        found, planes = work(window)
        labels[core] = classes.take(found[kept])
        for k, plane in enumerate(planes):
            probabilities[core[0], core[1], k] = plane[kept]

    parallel_map(fill, tiles(whole(shape), side))
    return labels, probabilities


def require_room(shape: Shape, count: int) -> None:
    """Refuse a result that is past the memory limit, before any work is done."""
    height, width = shape
    require_memory(height * width * (4 * count + 8), f"a {height}x{width} image in {count} classes")
