"""Labelling a large image tile by tile."""

import math
from collections.abc import Callable

import numpy as np

from gridcrf._checks import require_memory
from gridcrf._image.planes import Planes
from gridcrf._image.resampling import Grid
from gridcrf._image.tiling import Tile, process_tiles, tiles_with_halo
from gridcrf._labels.probabilities import Labels
from gridcrf._labels.reporter import Reporter
from gridcrf._labels.result import Segmentation
from gridcrf._regions import Region, Shape, Spacing, sides_for, steps_for, whole

# By the number of axes. A halo costs far more in three, so it is thinner and tiles are larger.
_HALO = {2: 24, 3: 6}
_TILE_GROWTH = {2: 1, 3: 2}
_MOST_AT_ONCE = {2: None, 3: 4}


def potts_halo(spacing: Spacing) -> Shape:
    """The margin with which a tile gets nearly the labels that the whole image would."""
    return steps_for(_HALO[len(spacing)], spacing, least=2)


def label_in_tiles(
    work: Callable[[Region], tuple[Labels, Planes]],
    grid: Grid,
    classes: Labels,
    side: int,
    reporter: Reporter,
) -> Segmentation:
    """Join the labels and (K, ...) probabilities that `work` gives for each window.

    `side` is that of a picture's tiles.
    """
    shape, spacing = grid
    labels = np.empty(shape, classes.dtype)
    probabilities = np.empty((*shape, len(classes)), np.float32)
    size = sides_for(_TILE_GROWTH[len(shape)] * side**2, spacing)
    parts = tiles_with_halo(whole(shape), size, potts_halo(spacing))
    share = 0.9 * reporter.remaining / len(parts)

    def fill(tile: Tile) -> None:
        found, planes = work(tile.window)
        labels[tile.core] = classes.take(found[tile.kept])
        for k, plane in enumerate(planes):
            probabilities[tile.core][..., k] = plane[tile.kept]
        reporter.advance(share)

    process_tiles(fill, parts, at_once=_MOST_AT_ONCE[len(shape)])
    return Segmentation(labels, classes, probabilities)


def require_room(shape: Shape, n_classes: int, costs_per_class: int | None = None) -> None:
    """Refuse a result that is past the memory limit, before any work is done.

    By default each class has one cost for each pixel.
    """
    size = "x".join(map(str, shape))
    needed = 4 * n_classes * (costs_per_class or math.prod(shape)) + 8 * math.prod(shape)
    require_memory(needed, f"a {size} image in {n_classes} classes")
