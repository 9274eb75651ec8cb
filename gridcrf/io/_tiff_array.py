"""Pages of a TIFF as one array, which decodes only the tiles or strips that are asked for."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from gridcrf.io._depth import Pixels, rescale
from gridcrf.io._ome_sets import own_share


class TiffSource(NamedTuple):
    """A path and not an open file, so that it can be sent to a worker."""

    path: Path
    ome_xml: str | None = None  # In place of a document that tells of other files too.

    @classmethod
    def of(cls, path: Path) -> "TiffSource":
        with tifffile.TiffFile(path) as tiff:
            xml = tiff.ome_metadata
            return cls(path.resolve(), xml and own_share(xml, path.name, len(tiff.pages)))

    def open(self) -> tifffile.TiffFile:
        # Micro-Manager's own index would lead to the other files, and has no pixel size.
        return tifffile.TiffFile(self.path, omexml=self.ome_xml, is_mmstack=False)


@dataclass(frozen=True)
class TiffArray:
    source: TiffSource
    members: int | tuple[int, ...]  # The number of a series, or those of pages.
    shape: tuple[int, ...]
    page_axes: str
    dtype: np.dtype[Any]
    white: int | None  # Of greys with 2 to 7 bits, which are scaled to 8.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __array__(self, *_: Any, **__: Any) -> Pixels:
        with self.source.open() as tiff:
            if isinstance(self.members, int):
                array = tiff.series[self.members].asarray()
            else:
                array = np.empty(
                    (len(self.members), *self.shape[-len(self.page_axes) :]), self.dtype
                )
                for at, page in enumerate(self._pages(tiff)):
                    array[at] = page.asarray()
        return self._scaled(array.reshape(self.shape))

    def __getitem__(self, window: tuple[slice, ...]) -> Pixels:
        spans = [range(length)[span] for length, span in zip(self.shape, window, strict=True)]
        split = self.ndim - len(self.page_axes)
        result = np.zeros([len(span) for span in spans], self.dtype)
        with self.source.open() as tiff:
            series = tiff.series[self.members] if isinstance(self.members, int) else None
            if series is not None and series.dataoffset is not None:
                return self._mapped(tiff, series.dataoffset, self.shape)[window].astype(self.dtype)
            pages = self._pages(tiff)
            for index in np.ndindex(result.shape[:split]):
                place = [span[at] for span, at in zip(spans, index, strict=False)]
                page = pages[int(np.ravel_multi_index(place, self.shape[:split])) if place else 0]
                if page.keyframe.is_final:
                    whole = self._mapped(page.parent, page.dataoffsets[0], self.shape[split:])
                    result[index] = whole[window[split:]]
                else:
                    self._decode(page, spans[split:], result[index])
        return self._scaled(result)

    def _pages(self, tiff: tifffile.TiffFile) -> Any:
        if isinstance(self.members, int):
            return tiff.series[self.members].pages
        return [tiff.pages[number] for number in self.members]

    def _mapped(self, tiff: tifffile.TiffFile, offset: int, shape: tuple[int, ...]) -> Pixels:
        dtype = self.dtype.newbyteorder(tiff.byteorder)
        return np.memmap(tiff.filehandle.path, dtype, "r", offset, shape)

    def _decode(self, page: Any, spans: list[range], out: Pixels) -> None:
        key, within = page.keyframe, dict(zip(self.page_axes, spans, strict=True))
        rows, columns = within["Y"], within["X"]
        height, width = (
            (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, key.imagewidth)
        )
        down, across = -(-key.imagelength // height), -(-key.imagewidth // width)
        is_planar, samples = self.page_axes[0] == "S", within.get("S", range(1))
        out = np.moveaxis(out, 0, -1) if is_planar else np.atleast_3d(out)
        with Path(page.parent.filehandle.path).open("rb") as stream:
            for plane, i, j in product(
                samples if is_planar else [0],
                range(rows.start // height, -(-rows.stop // height)),
                range(columns.start // width, -(-columns.stop // width)),
            ):
                number = (plane * down + i) * across + j
                stream.seek(page.dataoffsets[number])
                data = stream.read(page.databytecounts[number]) or None
                piece = key.decode(data, number, jpegtables=key.jpegtables)[0]
                (y, from_y), (x, from_x) = _overlap(rows, i, height), _overlap(columns, j, width)
                target = out[y, x, plane - samples.start, None] if is_planar else out[y, x]
                kept = slice(None) if is_planar else slice(samples.start, samples.stop)
                # GDAL leaves out tiles that hold no data.
                target[...] = key.nodata if piece is None else piece[0, from_y, from_x, kept]

    def _scaled(self, array: Pixels) -> Pixels:
        if self.white:
            return rescale(array, (0, self.white), np.uint8)
        return array.astype(self.dtype, copy=False)


def _overlap(span: range, number: int, length: int) -> tuple[slice, slice]:
    """Where a span and the piece of this number meet: in the span, and in the piece."""
    first = number * length
    start, stop = max(span.start, first), min(span.stop, first + length)
    return slice(start - span.start, stop - span.start), slice(start - first, stop - first)
