"""A whole image by a plan, a few overlapping tiles at a time, so that memory does not grow."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane
from gridcrf._denoise.frames import REACH, Film, Neighbour
from gridcrf._denoise.inpainting import BACKDROP_BLOCK, Backdrop
from gridcrf._denoise.network import Workspace
from gridcrf._denoise.pixels import Pixels
from gridcrf._denoise.plan import Plan
from gridcrf._denoise.tile import denoise_tile
from gridcrf._denoise.watch import Watch
from gridcrf._image.resampling import block_sums
from gridcrf._image.tiling import Tile, process_tiles, tiles_with_halo
from gridcrf._process import keep_freed_memory, serial_blas
from gridcrf._regions import Shape, shape_of, whole

_MOST_TILES, _MOST_BLOCKS = 6, 3  # In memory at once: of a picture, and of a volume.
_TILE_VALUES, _BLOCK_VALUES = 1 << 21, 1 << 22
_BLOCK_SIDE, _THINNEST_BLOCK = 512, 16
_SMALLEST_SIDE = 128


class Result(NamedTuple):
    """The arrays are (Z, H, W, C)."""

    image: NDArray[Any]
    std: Plane | None
    removed: int  # The number of values that were taken for outliers.


def denoise_in_tiles(
    plan: Plan,
    pixels: Pixels,
    origin: Shape = (0, 0, 0),
    watch: Watch | None = None,
    frames: range | None = None,
    reach: int = REACH,
) -> Result:
    """For an image, or for its part from `origin` on.

    Of a film, only the given `frames` are returned, each joined to those within its `reach`.
    """
    packed, corner = plan.mosaic.packed(pixels._replace(limits=plan.limits), origin)
    frames = range(len(packed.image)) if frames is None else frames
    watch = watch or Watch()
    keep_freed_memory()
    inference = replace(plan.options.inference, check=watch.check, workspace=Workspace())
    plan = replace(plan, options=plan.options._replace(inference=inference))
    image, std, removed = _denoise(plan, packed, corner, watch, frames, reach)
    if plan.mosaic.period == 1:
        return Result(image, std, removed)
    own, stored = (each.part(slice(frames.start, frames.stop)) for each in (packed, pixels))
    unpacked = functools.partial(plan.mosaic.unpacked, shape=stored.image.shape, origin=origin)
    # A caption on an enlarged picture is finer than its cells, and stays as it is.
    is_finer = (unpacked(own.image) != stored.image) & np.isfinite(stored.image) & ~stored.mask
    image = np.where(is_finer, stored.image, unpacked(image)).astype(image.dtype, copy=False)
    return Result(image, None if std is None else unpacked(std), removed)


def _denoise(
    plan: Plan, pixels: Pixels, origin: Shape, watch: Watch, frames: range, reach: int
) -> Result:
    depth, *sides, channels = pixels.image.shape
    image = np.empty((len(frames), *sides, channels), pixels.image.dtype)
    std = np.empty(image.shape, np.float32) if plan.options.inference.uncertainty else None
    backdrops, counts = _backdrops(plan, pixels, origin), []

    def work(first: int, neighbours: Sequence[Neighbour], tile: Tile) -> None:
        """The tile counts its slices from the slice `first`."""
        watch.check()
        starts = np.sum([origin, (first, 0, 0), [span.start for span in tile.window]], axis=0)
        window = pixels.part(slice(first, None)).part(tile.window)
        found = denoise_tile(plan, window, tuple(starts.tolist()), backdrops, neighbours)
        image[first - frames.start :][tile.core] = found.image[tile.kept]
        if std is not None and found.std is not None:
            std[first - frames.start :][tile.core] = found.std[tile.kept]
        counts.append(np.count_nonzero(found.removed[tile.kept]))
        watch.advance()

    with serial_blas():
        if plan.options.frames:
            tiles, film = _tiles(plan, (1, *sides), channels), Film(pixels, plan.levels, reach)
            watch.begin(len(frames) * len(tiles))
            for t in frames:
                neighbours = film.neighbours(t) if plan.noise else []
                process_tiles(functools.partial(work, t, neighbours), tiles, at_once=_MOST_TILES)
        else:
            tiles = _tiles(plan, (depth, *sides), channels)
            watch.begin(len(tiles))
            at_once = _MOST_TILES if depth == 1 else _MOST_BLOCKS
            process_tiles(functools.partial(work, 0, ()), tiles, at_once=at_once)
    return Result(image, std, int(sum(counts)))


def _tiles(plan: Plan, shape: Shape, channels: int) -> list[Tile]:
    """They do not depend on the number of threads, so that the result does not either."""
    (depth, height, width), image = shape, whole(shape)
    if depth > 1:
        side = min(_BLOCK_SIDE, math.isqrt(_BLOCK_VALUES // _THINNEST_BLOCK // channels))
        size = depth, *[max(side, _SMALLEST_SIDE)] * 2
        across = shape_of(tiles_with_halo(image, size, 0)[0].core)[1:]
        thickest = _BLOCK_VALUES // (channels * math.prod(across))
        thickness = max(1, thickest // _THINNEST_BLOCK) * _THINNEST_BLOCK
        return tiles_with_halo(image, (thickness, *across), plan.halo, aligned=True)
    side = min(plan.options.model.tile_side, math.isqrt(_TILE_VALUES // channels))
    size = 1, *[max(side, _SMALLEST_SIDE)] * 2
    if max(shape) <= size[1] and height >= 6 * plan.halo[1] and width >= _SMALLEST_SIDE:
        # Much of one tile's work is serial, so two halves are faster in spite of their overlap.
        size = 1, -(-height // 2), width
    return tiles_with_halo(image, size, plan.halo)


def _backdrops(plan: Plan, pixels: Pixels, origin: Shape) -> list[Backdrop]:
    """For each channel; of a volume, for its mean slice. The cells keep to the image's grid."""
    top, left = np.negative(origin[1:]) % BACKDROP_BLOCK
    aligned = pixels.part(np.s_[:, top:, left:])
    if not plan.has_missing or not aligned.image.size:
        return [Backdrop(np.zeros((1, 1), np.float32))] * len(plan.channels)

    def sums_of(z: int) -> Plane:
        sums = []
        for strip in aligned.part(z).strips():
            values, known = strip.part(None).planes()
            parts = plan.levels.to_planes(values, known), known
            sums.append([block_sums(part[:, 0], BACKDROP_BLOCK) for part in parts])
        return np.concatenate(sums, axis=2)

    totals, counts = functools.reduce(np.add, map(sums_of, range(len(aligned.image))))
    backdrops = map(Backdrop.of, totals, counts)
    return [each._replace(origin=(origin[1] + top, origin[2] + left)) for each in backdrops]
