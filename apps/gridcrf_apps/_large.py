"""Decide whether a command works in memory or in chunks, without importing Dask."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from gridcrf_apps._files.picture import MAX_PIXELS
from gridcrf_apps._files.reading import explained, is_tiff
from gridcrf_apps._outputs import is_zarr

ONLY_IN_MEMORY = "cannot go with Zarr, a large TIFF or --scheduler, which work in chunks"
_LARGE_IF_TILED = 50_000_000


def needs_chunks(inputs: Sequence[Path], output: Path, scheduler: str | None) -> bool:
    """Say whether the work goes through Dask, and raise if so and Dask is not installed."""
    if scheduler is not None:
        cause = "--scheduler"
    else:
        causes = [*filter(is_zarr, [*inputs, output])] or [*filter(_is_large_tiff, inputs)]
        if not causes:
            return False
        cause = str(causes[0])
    if not all(map(find_spec, ["dask", "distributed", "zarr"])):
        raise ValueError(
            f'{cause} needs the "dask" extra: in a clone of gridcrf, run pip install ".[dask]"'
        )
    return True


def _is_large_tiff(path: Path) -> bool:
    if not is_tiff(path):
        return False
    import tifffile

    with explained(path), tifffile.TiffFile(path) as tiff:
        return any(
            page.imagelength * page.imagewidth > (_LARGE_IF_TILED if page.is_tiled else MAX_PIXELS)
            for page in (page.aspage() for page in tiff.pages[:1])
        )
