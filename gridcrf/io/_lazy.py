"""Pictures of Dask arrays: files that are read and written a chunk at a time."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np

from gridcrf.io._axes import UnreadableError
from gridcrf.io._names import TIFF_SUFFIXES, is_ome, is_zarr, suffix_of
from gridcrf.io._picture import Picture
from gridcrf.io._stored import Stored, check_size
from gridcrf.io._tiff_writing import TILE, page_axes, write_tiff
from gridcrf.io._writing import check_fits, losses, write_pictures
from gridcrf.io._zarr_writing import Run, store, write_zarr
from gridcrf.support import atomic_write

_SIDE = 2048  # Of a chunk: its halo adds an eighth at most, and its working memory stays small.
_VOLUME_SLICES = 128


def in_chunks(found: Stored) -> Any:
    """A loader for `read_pictures`. Each piece of a picture is decoded once."""
    array, sizes = found.array, found.sizes
    if found.pieces is None:
        check_size(found.pixel_count, math.prod(array.shape))
        array = np.asarray(array)
    height, width = found.pieces or (1, 1)
    is_deep = sizes.get("Z", 1) > 1
    side = _SIDE // 4 if is_deep else _SIDE
    columns = width * max(1, side // width)
    rows = height * max(1, side**2 // columns // height)
    sides = {"Y": rows, "X": columns, "Z": _VOLUME_SLICES, "C": -1, "S": -1}
    meta = np.empty((0,) * len(sizes), array.dtype)
    chunks = tuple(sides.get(axis, 1) for axis in sizes)
    lazy = da.from_array(array, chunks, name=False, meta=meta, fancy=False, getitem=_window)
    if max(rows, columns) > 2 * side:  # Long strips, or one huge piece.
        lazy = lazy.rechunk({at: side for at, axis in enumerate(sizes) if axis in "YX"})
    return lazy.astype(array.dtype.newbyteorder("="))


def _window(array: Any, window: tuple[slice, ...]) -> Any:
    """Dask does not merge later indexing into this, so an array need only take plain slices."""
    return np.asarray(array[window])


def check_room(path: Path, pictures: list[Picture]) -> None:
    """Raise if the format of `path` cannot take `pictures`, or must hold too much in memory."""
    check_fits(path, pictures)
    if not is_zarr(path) and suffix_of(path) not in TIFF_SUFFIXES:
        try:
            check_size(math.prod(pictures[0].grid), pictures[0].pixels.size)
        except UnreadableError:
            raise ValueError(f"{path} cannot hold so many pixels; write a .zarr or .tif") from None


def save_pictures(path: Path, pictures: list[Picture], run: Run = da.compute) -> list[str]:
    """Compute `pictures` into `path`, which appears only when all is done. Returns notes."""
    check_room(path, pictures)
    pictures = [p.with_samples(_lazy(p)) for p in pictures]
    with _scratch_folder(path) as scratch:
        if is_zarr(path):
            write_zarr(scratch / "new", pictures[0], is_ome(path), _SIDE, run)
            _swap_in(scratch / "new", path.resolve(), scratch / "old")
            return losses(path, pictures[0])
        # Encoders take pixels in order, and Dask's results come in any.
        is_tiff = suffix_of(path) in TIFF_SUFFIXES
        stores = [
            store(scratch / str(n), p.samples(page_axes(p) if is_tiff else None), TILE, run)
            for n, p in enumerate(pictures)
        ]
        if is_tiff:
            with atomic_write(path) as stream:
                write_tiff(stream, pictures, is_ome(path), stores)
            return losses(path, pictures[0])
        return write_pictures(path, [pictures[0].with_samples(stores[0][...])])


def _lazy(picture: Picture) -> Any:
    samples = picture.samples()
    if isinstance(samples, da.Array):
        return samples
    about = replace(picture, stored=picture.axes)
    return in_chunks(Stored(samples, about))


@contextmanager
def _scratch_folder(target: Path) -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(
            ".partial", ".gridcrf-", target.resolve().parent, True
        ) as folder:
            yield Path(folder)
    except OSError as error:
        if error.strerror is None:
            raise
        raise OSError(f"cannot write {target}: {error.strerror}") from error


def _swap_in(new: Path, target: Path, old: Path) -> None:
    """A folder cannot be renamed over another, so the old one steps aside until the new is in."""
    try:
        if os.path.lexists(target):
            with suppress(OSError, AttributeError):  # Windows has no owners to set.
                os.chown(new, target.stat().st_uid, target.stat().st_gid)
            shutil.copymode(target, new)
            target.rename(old)
        new.rename(target)
    finally:
        if os.path.lexists(old) and not os.path.lexists(target):
            old.rename(target)
