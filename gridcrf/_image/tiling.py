"""Overlapping tiles, so that the working memory of a task does not grow with the image."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gridcrf._engine.threads import parallel_map, thread_count
from gridcrf._regions import Region, Shape, grown, squares, tiles, within


class Tile(NamedTuple):
    """A part of an image. It is solved on `window`, and the result is kept for `core`."""

    core: Region
    window: Region  # The core and its halo.

    @classmethod
    def around(cls, core: Region, halo: int | Shape, limits: Region) -> "Tile":
        """`core` with as much of a halo as lies within `limits`."""
        return cls(core, grown(core, halo, limits))

    @property
    def kept(self) -> Region:
        """Where the core lies in an array that holds the window."""
        return within(self.window, self.core)


def tiles_with_halo(
    region: Region, size: int | Shape, halo: int | Shape, *, aligned: bool = False
) -> list[Tile]:
    """Cover `region` with tiles whose cores are at most `size` long on each axis.

    The cores are equal in size. With `aligned` they are cut at the multiples of `size` instead, so
    that a chunk of an image gets the same tiles as the whole image does.
    """
    cores = squares(region, size) if aligned else tiles(region, size)
    return [Tile.around(core, halo, region) for core in cores]


def process_tiles(
    work: Callable[[Tile], object], parts: Sequence[Tile], *, at_once: int | None = None
) -> None:
    """Call `work` on each tile, in parallel.

    `at_once` limits how many tiles are in memory, whatever the number of threads.
    """
    batch = at_once if at_once and at_once < thread_count() else len(parts) or 1
    for done in range(0, len(parts), batch):
        parallel_map(work, parts[done : done + batch])
