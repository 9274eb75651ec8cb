"""Refuse a TIFF that is cut short, of which tifffile would return the part that is left."""

import math
import re
import struct

import numpy as np
import tifffile
from tifffile import TIFF, TiffPage

_DIRECTORY_TAGS = (330, 34665, 34853)  # Smaller levels, EXIF and GPS.


def check_complete(tiff: tifffile.TiffFile, pages: list[TiffPage]) -> None:
    handle = tiff.filehandle
    handle.seek(tiff.pages.next_page_offset or 0)
    last_link = handle.read(tiff.tiff.offsetsize)
    if not pages or any(last_link):
        raise EOFError(f"page {len(pages) + 1} is missing")
    for page in pages:
        if max(np.add(page.dataoffsets, page.databytecounts), default=math.inf) > handle.size:
            raise EOFError("some of its pixels are missing")
        _check_directory(tiff, page.offset, follow=True)
    stated = (tiff.imagej_metadata or {}).get("images", 1)
    if stated > len(pages) and stated > tiff.series[0].size // pages[0].size:
        raise EOFError("some of its pages are missing")
    description = pages[0].description
    if re.search(r"<(\w+:)?OME\b", description[:1000]) and not re.search(r"OME>", description):
        raise EOFError("its OME-XML has no end")


def _check_directory(tiff: tifffile.TiffFile, offset: int, follow: bool) -> None:
    """tifffile skips a tag whose value lies past the end, such as a scale or a georeference."""
    handle, sizes = tiff.filehandle, tiff.tiff
    handle.seek(offset)
    (count,) = struct.unpack(sizes.tagnoformat, handle.read(sizes.tagnosize))
    entries = handle.read(min(count * sizes.tagsize, handle.size))
    for code, kind, length, value in struct.iter_unpack(sizes.tagheaderformat, entries):
        size = length * struct.calcsize(TIFF.DATA_FORMATS.get(kind, "0B"))
        (place,) = struct.unpack(sizes.offsetformat, value)
        if size > sizes.tagoffsetthreshold and place + size > handle.size:
            raise EOFError(f"the value of its tag {code} is missing")
        if (
            follow
            and code in _DIRECTORY_TAGS
            and size == sizes.offsetsize
            and length == 1
            and place
        ):
            _check_directory(tiff, place, follow=False)
