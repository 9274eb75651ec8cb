"""EXIF, XMP and IPTC, which the picture formats and TIFF share."""

import re
import struct
import warnings
from collections.abc import Collection, Mapping, MutableMapping
from typing import Any

from PIL.ExifTags import IFD, Base
from PIL.Image import Exif
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from gridcrf.io._metadata import Metadata
from gridcrf.io._stored import Target

# The tags of a first directory that describe the photo, and not how its pixels are stored.
DESCRIPTIVE_TAGS = (269, 271, 272, 305, 306, 315, 316, 33432)
PHOTOSHOP = b"Photoshop 3.0\0"

_EXIF_PREFIX = b"Exif\0\0"
_IPTC_RESOURCE = b"8BIM\x04\x04"
_XMP_ORIENTATION = re.compile(rb"""(tiff:Orientation(?:=["']|>))([1-8])""")
_TEXT_TAGS = {
    "Description": Base.ImageDescription,
    "Author": Base.Artist,
    "Copyright": Base.Copyright,
    "Software": Base.Software,
    "Title": Base.DocumentName,
}


def parse_exif(data: bytes | None) -> Exif:
    """Raises if the first directory, which holds the orientation, is cut short."""
    exif = Exif()
    with warnings.catch_warnings(record=True) as caught:  # Pillow only warns of that.
        warnings.simplefilter("always")
        exif.load(data or b"")
    if any(re.search("Truncated|Corrupt EXIF", str(each.message)) for each in caught):
        raise EOFError("its EXIF data is incomplete")
    return exif


def exif_directories(exif: Exif) -> dict[int, dict[int, Any]]:
    """The camera's and the GPS directory, by the tag that points to each."""
    found = {}
    with warnings.catch_warnings(action="ignore"):
        for tag in IFD.Exif, IFD.GPSInfo:
            found[int(tag)] = exif[tag] if isinstance(exif.get(tag), dict) else exif.get_ifd(tag)
        for group, directory in (None, exif), *found.items():
            _make_writable(directory, group)
    return {tag: directory for tag, directory in found.items() if directory}


def exif_bytes(exif: Exif) -> bytes | None:
    has_directories = bool(exif_directories(exif))
    return exif.tobytes() if has_directories or exif else None


def _make_writable(directory: MutableMapping[int, Any], group: int | None) -> None:
    """Mend what Pillow reads but cannot write again."""
    for tag, value in list(directory.items()):
        if isinstance(value, str) and not value.isascii():  # It reads Latin-1, and writes ASCII.
            directory[tag] = value.encode("latin-1", "replace")
        try:
            trial = ImageFileDirectory_v2(group=group)
            trial[tag] = directory[tag]
            trial.tobytes()
        except (ArithmeticError, AttributeError, TypeError, ValueError, struct.error):
            del directory[tag]  # Its type is not the one that the standard gives that tag.


def take_orientation(
    data: bytes | None, xmp: bytes | None, shape: tuple[int, ...]
) -> tuple[int, bytes | None, bytes | None]:
    """The orientation of a picture stored in `shape`, and its EXIF and XMP once it is upright."""
    exif, in_xmp = parse_exif(data), _XMP_ORIENTATION.search(xmp or b"")
    orientation = exif.get(Base.Orientation, int(in_xmp[2]) if in_xmp else 1)
    xmp = _XMP_ORIENTATION.sub(rb"\g<1>1", xmp) if xmp else None
    if orientation not in range(2, 9):
        # Left byte for byte, since a maker's notes hold offsets.
        return 1, _EXIF_PREFIX + data.removeprefix(_EXIF_PREFIX) if data else None, xmp
    exif.pop(Base.Orientation, None)
    if orientation > 4:
        sizes = {Base.ImageWidth: shape[0], Base.ImageLength: shape[1]}
        sizes |= {Base.ExifImageWidth: shape[0], Base.ExifImageHeight: shape[1]}
        for directory in exif, *exif_directories(exif).values():
            directory.update({tag: size for tag, size in sizes.items() if tag in directory})
    return int(orientation), exif_bytes(exif), xmp


def exif_with_text(
    target: Target, metadata: Metadata, text: Mapping[str, str], taken: Collection[int] = ()
) -> bytes | None:
    """The EXIF, with `text` in its tags of the same meaning or else in its comment.

    It is for a format with no text of its own. The tags in `taken` are not free.
    """
    if not text:
        return metadata.exif
    exif, rest = parse_exif(metadata.exif), []
    camera = exif_directories(exif).get(IFD.Exif, {})
    for key, value in text.items():
        tag = _TEXT_TAGS.get(key)
        if tag and tag not in taken and exif.get(tag, value) == value:
            exif[tag] = value.encode()
        else:
            rest.append(f"{key}: {value}")
    # A comment begins with 8 bytes that name its encoding. Cameras fill the rest with blanks.
    if rest and set(camera.get(Base.UserComment, b"")[8:]) - {0, 32, "\0", " "}:
        target.warn("holds one comment, so the input's other text was left out")
    elif rest:
        comment, order = "\n".join(rest), "utf-16-le" if exif.endian == "<" else "utf-16-be"
        encoded = b"ASCII\0\0\0" + comment.encode() if comment.isascii() else None
        exif[IFD.Exif] = camera | {
            Base.UserComment: encoded or b"UNICODE\0" + comment.encode(order)
        }
    return exif.tobytes()


def iptc_in(resources: bytes) -> bytes | None:
    """The IPTC records among Photoshop's resources, where JPEG keeps them."""
    start = resources.find(_IPTC_RESOURCE)
    if start < 0:
        return None
    name_at = start + len(_IPTC_RESOURCE)
    size_at = name_at + (resources[name_at] + 2) // 2 * 2  # The name is padded to an even length.
    (size,) = struct.unpack_from(">I", resources, size_at)
    return resources[size_at + 4 : size_at + 4 + size] or None


def as_resource(iptc: bytes) -> bytes:
    return _IPTC_RESOURCE + b"\0\0" + struct.pack(">I", len(iptc)) + iptc + b"\0" * (len(iptc) % 2)


def decoded(text: bytes) -> str:
    """Text whose format names no encoding: UTF-8 if it can be, and else Latin-1."""
    try:
        return text.rstrip(b"\0").decode()
    except UnicodeDecodeError:
        return text.rstrip(b"\0").decode("latin-1")
