"""Dask arrays that read a file, or fill one, a chunk at a time. It needs the "dask" extra."""

import functools
import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr

from gridcrf._regions import Region
from gridcrf.io._axes import Array
from gridcrf.io._messages import explained
from gridcrf.io._stored import Compute, StoredImage, check_size

SIDE = 2048  # Of a chunk: its halo adds an eighth at most, and its working memory stays small.
_VOLUME_SLICES = 128


@dataclass(frozen=True)
class _Windows:
    """What `dask.array.from_array` needs to know of a function from windows to values."""

    read: Callable[[Region], Array]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, window: Region) -> Array:
        return self.read(window)


def from_windows(
    read: Callable[[Region], Array], shape: tuple[int, ...], dtype: Any, chunks: Any
) -> Any:
    """A Dask array whose chunks come from `read`, which is given a plain slice for each axis."""
    source, meta = _Windows(read, shape, np.dtype(dtype)), np.empty((0,) * len(shape), dtype)
    # With a `getitem` of our own, Dask does not merge later indexing into the read.
    return da.from_array(source, chunks, name=False, meta=meta, fancy=False, getitem=_window)


def _window(source: _Windows, window: Region) -> Array:
    return source[window]


def chunk_shape(sizes: dict[str, int], pieces: tuple[int, int] = (1, 1)) -> tuple[int, ...]:
    """Chunks that hold whole tiles or strips, so that each of those is decoded once."""
    side = _side(sizes)
    height, width = pieces
    columns = width * max(1, side // width)
    rows = height * max(1, side**2 // columns // height)
    sides = {"Y": rows, "X": columns, "Z": _VOLUME_SLICES, "C": -1, "S": -1}
    return tuple(sides.get(axis, 1) for axis in sizes)


def _side(sizes: dict[str, int]) -> int:
    return SIDE // 4 if sizes.get("Z", 1) > 1 else SIDE


def read_in_chunks(path: Path, found: StoredImage) -> Any:
    """A file's array, in its own order. A format that has no pieces is read whole first."""
    sizes, dtype = found.sizes, found.array.dtype.newbyteorder("=")
    chunks = chunk_shape(sizes, found.pieces or (1, 1))
    if found.pieces is None:
        check_size(found.pixel_count, math.prod(found.array.shape))
        return da.from_array(np.array(found.array, dtype), chunks, name=False)
    read = functools.partial(_read_window, path, found.array, dtype)
    lazy = from_windows(read, found.array.shape, dtype, chunks)
    planes = {at: _side(sizes) for at, axis in enumerate(sizes) if axis in "YX"}
    is_oversized = any(chunks[at] > 2 * side for at, side in planes.items())  # Long strips.
    return lazy.rechunk(planes) if is_oversized else lazy


def _read_window(path: Path, array: Any, dtype: Any, window: Region) -> Array:
    with explained(path):
        return np.asarray(array[window], dtype)


def as_lazy(array: Any, axes: str) -> Any:
    if isinstance(array, da.Array):
        return array
    return da.from_array(array, chunk_shape(dict(zip(axes, array.shape, strict=True))), name=False)


def store(path: Path, array: Any, side: int, compute: Compute | None, **settings: Any) -> Any:
    """Compute a Dask array into a new Zarr array with chunks up to `side`, and return that."""
    stored = tuple(min(size, side) for size in array.chunksize)
    # A task writes whole stored chunks, so that no two need a lock.
    written = tuple(
        n * math.ceil(size / n) for n, size in zip(stored, array.chunksize, strict=True)
    )
    target: Any = zarr.create_array(
        path,
        shape=array.shape,
        dtype=array.dtype,
        chunks=stored,
        config={"write_empty_chunks": True},
        **settings,
    )
    (compute or da.compute)(da.store(array.rechunk(written), target, lock=False, compute=False))
    # Zarr reads a missing chunk as its fill value, so its absence would go unnoticed.
    if target.nchunks_initialized != target.nchunks:
        raise OSError(
            "the workers' results did not arrive; every worker must see that folder under the "
            "same path"
        )
    return target


@contextmanager
def scratch_folder(target: Path) -> Iterator[Path]:
    """A hidden folder beside `target`, which is deleted afterwards."""
    parent = target.resolve().parent
    try:
        with tempfile.TemporaryDirectory(".partial", ".gridcrf-", parent, True) as folder:
            yield Path(folder)
    except OSError as error:
        if error.strerror is None:
            raise
        raise OSError(f"cannot write {target}: {error.strerror}") from error
