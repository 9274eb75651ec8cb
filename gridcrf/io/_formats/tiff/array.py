"""Pages of a TIFF as one array, which decodes only the tiles or strips that are asked for."""

import functools
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from gridcrf._image.levels import rescale
from gridcrf.io._axes import Array
from gridcrf.io._formats.tiff.ome import xml_safe
from gridcrf.io._formats.tiff.ome_sets import own_share

_parsing = threading.Lock()


class TiffSource(NamedTuple):
    """A path and not an open file, so that it can be sent to a worker.

    `ome_xml` stands in for a document that tells of other files too, or that holds control codes.
    """

    path: Path
    version: tuple[int, int]  # It tells a file from the one that replaces it.
    ome_xml: str | None = None
    is_in_set: bool = False

    @classmethod
    def of(cls, path: Path) -> "TiffSource":
        found = path.stat()
        with tifffile.TiffFile(path) as tiff:
            given = tiff.ome_metadata
            xml = given and xml_safe(given)
            share = xml and own_share(xml, path.name, len(tiff.pages))
        mended = xml if xml != given else None
        return cls(path.resolve(), (found.st_mtime_ns, found.st_ino), share or mended, bool(share))

    def open(self) -> tifffile.TiffFile:
        # Micro-Manager's own index would lead to the other files, and has no pixel size.
        return tifffile.TiffFile(self.path, omexml=self.ome_xml, is_mmstack=False)


@dataclass(frozen=True)
class TiffArray:
    source: TiffSource
    members: int | tuple[int, ...]  # The number of a series, or those of pages.
    shape: tuple[int, ...]
    page_ndim: int
    dtype: np.dtype[Any]
    greatest: int | None = None  # Of greys with 2 to 7 bits, which are scaled to 8.

    def __array__(self, *_: Any, **__: Any) -> Array:
        with self.source.open() as tiff:
            if isinstance(self.members, int):
                array = tiff.series[self.members].asarray()
            else:
                array = np.empty((len(self.members), *self.shape[-self.page_ndim :]), self.dtype)
                for at, number in enumerate(self.members):
                    array[at] = tiff.pages[number].asarray()
        return self._scaled(array.reshape(self.shape))

    def __getitem__(self, window: tuple[slice, ...]) -> Array:
        """It needs Zarr, through which tifffile reads parts of a page."""
        import zarr

        with _parsing:
            offset, pages = _open_pages(self.source, self.members)
        if offset is not None:
            return self._mapped(pages[0], offset, self.shape)[window].astype(self.dtype)
        split = len(self.shape) - self.page_ndim
        spans = [range(length)[span] for length, span in zip(self.shape, window, strict=True)]
        result = np.empty([len(span) for span in spans], self.dtype)
        for index in np.ndindex(result.shape[:split]):
            place = [span[at] for span, at in zip(spans, index, strict=False)]
            page = pages[int(np.ravel_multi_index(place, self.shape[:split])) if place else 0]
            if page.keyframe.is_final:
                whole: Any = self._mapped(page, page.dataoffsets[0], self.shape[split:])
            else:
                whole = zarr.open_array(page.aszarr(), mode="r")
            result[index] = whole[window[split:]]
        return self._scaled(result)

    def _mapped(self, page: Any, offset: int, shape: tuple[int, ...]) -> Array:
        dtype = self.dtype.newbyteorder(page.parent.byteorder)
        return np.memmap(self.source.path, dtype, "r", offset, shape)

    def _scaled(self, array: Array) -> Array:
        if self.greatest:
            return rescale(array, (0, self.greatest), np.uint8)
        return array.astype(self.dtype, copy=False)


@functools.lru_cache(8)
def _open_pages(source: TiffSource, members: int | tuple[int, ...]) -> tuple[int | None, list[Any]]:
    """Where the pixels begin if they are one plain block, and the pages.

    Finding a page parses all those before it, so each process does that once and keeps the file.
    """
    tiff = source.open()
    tiff.filehandle.set_lock(True)
    if not isinstance(members, int):
        return None, [tiff.pages[number] for number in members]
    series = tiff.series[members]
    return series.dataoffset, [series.keyframe] if series.dataoffset else list(series.pages)


def close_files() -> None:
    """Forget the files that were read in chunks. Windows replaces no file that is open."""
    _open_pages.cache_clear()
