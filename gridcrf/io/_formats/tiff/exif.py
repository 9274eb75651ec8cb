"""EXIF in a TIFF, where it is tags of the first page and two further directories."""

import os
import struct
import warnings
from typing import Any, BinaryIO

import tifffile
from PIL.ExifTags import IFD, Base
from PIL.Image import Exif
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from gridcrf.io._formats import photo_metadata as photo
from gridcrf.io._formats.tiff.layout import Tag

_TEXT_TAGS = (*photo.DESCRIPTIVE_TAGS, Base.ImageDescription)


def read_exif(stream: BinaryIO) -> bytes | None:
    """The first page's EXIF, as a block for any format. Raises SyntaxError if it is no TIFF."""
    stream.seek(0)
    header, source, exif = stream.read(16), Exif(), Exif()
    if header[:2] not in (b"II", b"MM") or not {42, 43} & set(header[2:4]):
        raise SyntaxError("not a TIFF")
    source.endian, source.bigtiff = "<" if header[:2] == b"II" else ">", 43 in header[2:4]
    if source.bigtiff and source.endian == ">":  # Pillow reads no such directory.
        return None
    (offset,) = struct.unpack_from(source.endian + ("8xQ" if source.bigtiff else "4xI"), header)
    with warnings.catch_warnings(action="ignore"):
        source.load_from_fp(stream, offset)
        exif.update({tag: source[tag] for tag in photo.DESCRIPTIVE_TAGS if tag in source})
        for tag in IFD.Exif, IFD.GPSInfo:
            if directory := source.get_ifd(tag):
                exif[tag] = {k: value for k, value in directory.items() if k != IFD.Interop}
    if exif.get(Base.Software) == "tifffile.py":  # It says nothing about the picture.
        del exif[Base.Software]
    exif.endian = source.endian
    return photo.exif_bytes(exif)


def exif_tags(data: bytes | None, is_big: bool) -> tuple[list[Tag], dict[int, dict[int, Any]]]:
    """The first page's tags, and the directories to pass to `append_directories` afterwards.

    tifffile refuses to write a tag that points to a directory. So each gets a stand-in whose code
    is one less, and which therefore has the same place among the sorted tags.
    """
    exif = photo.parse_exif(data)
    directories = photo.exif_directories(exif)
    texts = {tag: exif[tag] for tag in _TEXT_TAGS if isinstance(exif.get(tag), str | bytes)}
    tags: list[Tag] = [(tag, "s", 0, text) for tag, text in texts.items() if text]
    return tags + [(tag - 1, "Q" if is_big else "I", 1, 0) for tag in directories], directories


def append_directories(stream: BinaryIO, directories: dict[int, dict[int, Any]]) -> None:
    """Write them at the end of a little-endian TIFF, and turn their stand-ins into pointers."""
    if not directories:
        return
    stream.seek(0)
    with tifffile.TiffFile(stream, name="new.tif") as tiff:
        is_big, stand_ins = tiff.is_bigtiff, tiff.pages.first.tags
        places = {
            tag: (stand_ins[tag - 1].offset, stand_ins[tag - 1].valueoffset) for tag in directories
        }
    header = b"II+\0\x08\0\0\0" + bytes(8) if is_big else b"II*\0" + bytes(4)
    for tag, values in directories.items():
        directory = ImageFileDirectory_v2(header, group=tag)
        directory.update({key: value for key, value in values.items() if key != IFD.Interop})
        stream.write(b"\0" * (stream.seek(0, os.SEEK_END) % 2))  # It must begin on a word.
        start = stream.tell()
        stream.write(directory.tobytes(start))
        for place, data in zip(
            places[tag],
            (tag.to_bytes(2, "little"), start.to_bytes(8 if is_big else 4, "little")),
            strict=True,
        ):
            stream.seek(place)
            stream.write(data)
