"""Zarr arrays and large TIFFs, read and written a chunk at a time, as pictures of Dask arrays."""

import math
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import tifffile
import zarr

from gridcrf._atomic import atomic_write, partial_path
from gridcrf_apps._files.depth import Pixels
from gridcrf_apps._files.picture import Picture, UnreadableError, check_size
from gridcrf_apps._files.reading import (
    explained,
    is_stack,
    is_tiff,
    only_page,
    read_image,
    read_pages,
)
from gridcrf_apps._files.tiff import TILE, full_pages, page_picture, write_tiff
from gridcrf_apps._files.writing import check_fits, write_pages
from gridcrf_apps._outputs import is_zarr

_SIDE = 2048  # Of a chunk: its halo adds an eighth at most, and its working memory stays small.
_TIFF_SUFFIXES = (".tif", ".tiff")

Run = Callable[[Any], None]  # Computes a Dask collection for its side effects.


@dataclass(frozen=True)
class _Layout:
    """What a Zarr result takes over from a Zarr input."""

    leading: tuple[int, ...]  # The axes before each page's own.
    settings: dict[str, Any] = field(default_factory=dict)


def open_pages(path: Path) -> list[Picture]:
    """Return a file's pages, without a palette, as `read_pages` would."""
    pages = stored_in_pieces(path)
    if not pages:
        return [_in_chunks(page.without_palette()) for page in read_pages(path)]
    if any(page.palette is not None for page in pages):
        raise ValueError(f"{path} has a palette; to work on it in chunks, save it as grey or RGB")
    return pages


def open_image(path: Path) -> Picture:
    """Return a one-page file as `read_image` would."""
    pages = stored_in_pieces(path)
    if not pages:
        return _in_chunks(read_image(path))
    page = only_page(path, pages)
    if page.palette is not None or page.coding != "plain":
        kind = "palette" if page.palette is not None else page.coding
        raise ValueError(f"{path} has {kind} colours; to work in chunks, save it as grey or RGB")
    return page


def stored_in_pieces(path: Path) -> list[Picture]:
    """Return the pages of a Zarr array or a large TIFF, reading only its header, or else none."""
    if is_zarr(path):
        path.stat()
        with explained(path):
            return _zarr_pages(path)
    if is_tiff(path):
        with explained(path), tifffile.TiffFile(path) as tiff:
            pages = full_pages(tiff)
            if pages[0].imagelength * pages[0].imagewidth > 4 * _SIDE**2:
                return [_tiff_page(path.resolve(), page) for page in pages]
    return []


def _in_chunks(picture: Picture) -> Picture:
    return replace(picture, pixels=_chunked(picture.pixels, (TILE, TILE)))


def _chunked(source: Any, stored: tuple[int, ...]) -> Any:
    """Wrap an (H, W) or (H, W, C) source, so that each `stored` piece is decoded once."""
    columns = stored[1] * max(1, _SIDE // stored[1])
    rows = stored[0] * max(1, _SIDE**2 // columns // stored[0])
    meta = np.empty((0,) * source.ndim, source.dtype)
    array = da.from_array(source, (rows, columns, -1)[: source.ndim], name=False, meta=meta)
    is_unwieldy = max(rows, columns) > 2 * _SIDE  # Long strips, or one huge piece.
    return array.rechunk({0: _SIDE, 1: _SIDE}) if is_unwieldy else array


def _zarr_pages(path: Path) -> list[Picture]:
    array = zarr.open(path.resolve(), mode="r")
    if isinstance(array, zarr.Group):
        names = sorted(name for name, _ in array.members())[:3]
        hint = f", such as {' or '.join(str(path / name) for name in names)}" if names else ""
        raise UnreadableError(f"is a Zarr group; name one array in it{hint}")
    shape, dtype = array.shape, np.dtype(array.dtype).newbyteorder("=")
    if dtype.kind not in "biuf" or len(shape) < 2 or 0 in shape:
        raise UnreadableError(f"holds {array.dtype} of shape {shape}, which is not an image")
    own_axes = 2 if len(shape) == 2 or is_stack(shape[-3:]) else 3
    leading, stored = shape[:-own_axes], (array.shards or array.chunks)[-own_axes:]
    settings = {"attributes": dict(array.attrs), "zarr_format": array.metadata.zarr_format}
    if axes := getattr(array.metadata, "dimension_names", None):
        settings["dimension_names"] = axes
    return [
        Picture(
            _chunked(_ZarrPage(array, index, shape[-own_axes:], dtype), stored),
            native={"ZARR": _Layout(leading, settings), "NPY": bool(leading)},
        )
        for index in np.ndindex(leading)
    ]


@dataclass(frozen=True)
class _ZarrPage:
    array: Any
    index: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, window: tuple[slice, ...]) -> Pixels:
        return np.asarray(self.array[*self.index, *window], self.dtype)


@dataclass(frozen=True)
class _TiffPage:
    """Holds a path and not an open file, so that it can be sent to a worker."""

    path: Path
    index: int
    is_planar: bool
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, window: tuple[slice, ...]) -> Pixels:
        selection = (window[2], *window[:2]) if self.is_planar else window
        with explained(self.path):
            samples = tifffile.imread(self.path, key=self.index, selection=selection)
        return np.moveaxis(samples, 0, -1) if self.is_planar else np.asarray(samples)


def _tiff_page(path: Path, page: tifffile.TiffPage) -> Picture:
    is_turned = page.tags.valueof("Orientation") not in (None, 1)
    if is_turned or page.bitspersample in range(2, 8):
        feature = "a rotation" if is_turned else f"{page.bitspersample}-bit samples"
        raise UnreadableError(f"has {feature}, which cannot be read in chunks; save it without")
    is_planar = page.axes.startswith("S")
    shape = (*page.shape[1:], page.shape[0]) if is_planar else page.shape
    source = _TiffPage(path, page.index, is_planar, shape, np.dtype(page.dtype))
    stored = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, shape[1])
    samples = _chunked(source, stored)
    return page_picture(page, da.moveaxis(samples, -1, 0) if is_planar else samples)


def check_room(path: Path, pages: list[Picture]) -> None:
    """Raise if the format of `path` cannot take `pages`, or must hold too much in memory."""
    if is_zarr(path):
        if len({page.pixels.shape for page in pages}) > 1:
            raise ValueError(f"{path} cannot hold pages of different sizes; write a .tif file")
    elif path.suffix.lower() not in _TIFF_SUFFIXES:
        check_fits(path, pages)
        try:
            check_size(sum(math.prod(p.shape) for p in pages), sum(p.pixels.size for p in pages))
        except UnreadableError:
            raise ValueError(f"{path} cannot hold so many pixels; write a .zarr or .tif") from None


def save_pages(path: Path, pages: list[Picture], run: Run) -> list[str]:
    """Compute `pages` into `path`, which appears only when all is done. Returns notes."""
    check_room(path, pages)
    with _scratch_folder(path) as scratch:
        if is_zarr(path):
            layout = pages[0].native.get("ZARR", _Layout((len(pages),) if pages[1:] else ()))
            stack = da.stack([page.samples() for page in pages])
            samples = stack.reshape(layout.leading + stack.shape[1:])
            _store(scratch / "new", samples, _SIDE, run, **layout.settings)
            _swap_in(scratch / "new", path.resolve(), scratch / "old")
            return []
        # Encoders take pixels in order, and Dask's results come in any.
        stores = [_store(scratch / str(n), p.samples(), TILE, run) for n, p in enumerate(pages)]
        if path.suffix.lower() in _TIFF_SUFFIXES:
            with atomic_write(path) as stream:
                write_tiff(stream, pages, stores)
            return []
        return write_pages(path, list(map(Picture.with_samples, pages, (s[...] for s in stores))))


def _store(path: Path, samples: Any, side: int, run: Run, **settings: Any) -> Any:
    stored = tuple(min(size, side) for size in samples.chunksize)
    # A task writes whole stored chunks, so that no two need a lock.
    written = tuple(
        n * math.ceil(size / n) for n, size in zip(stored, samples.chunksize, strict=True)
    )
    array: Any = zarr.create_array(
        path,
        shape=samples.shape,
        dtype=samples.dtype,
        chunks=stored,
        config={"write_empty_chunks": True},
        **settings,
    )
    run(da.store(samples.rechunk(written), array, lock=False, compute=False))
    # Zarr reads a missing chunk as zeros, so its absence would go unnoticed.
    if array.nchunks_initialized != array.nchunks:
        raise OSError(
            f"the workers' results did not arrive in {path.parents[1]}; every worker must see that "
            "folder under the same path"
        )
    return array


@contextmanager
def _scratch_folder(target: Path) -> Iterator[Path]:
    folder = partial_path(target.resolve())
    try:
        folder.mkdir()
        yield folder
    except OSError as error:
        if error.strerror is None:
            raise
        raise OSError(f"cannot write {target}: {error.strerror}") from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _swap_in(new: Path, target: Path, old: Path) -> None:
    """A folder cannot be renamed over another, so the old one steps aside until the new is in."""
    try:
        if os.path.lexists(target):
            target.rename(old)
        new.rename(target)
    finally:
        if os.path.lexists(old) and not os.path.lexists(target):
            old.rename(target)
