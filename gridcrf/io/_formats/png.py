"""PNG: the metadata through Pillow, and the pixels through libpng, which keeps all 16 bits."""

import io
import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
from PIL import PngImagePlugin

from gridcrf.io._formats import photo_metadata as photo
from gridcrf.io._formats import pillow
from gridcrf.io._image import Image
from gridcrf.io._metadata import Metadata, Storage
from gridcrf.io._samples import samples
from gridcrf.io._stored import StoredImage, Target

PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # A printer's profile passes 1 MB.

_SIGNATURE_BYTES, _HEADER_BYTES = 8, 33  # The header is the signature and the IHDR chunk.
_METADATA = (b"tEXt", b"zTXt", b"iTXt", b"eXIf")
_TONE = (b"sRGB", b"gAMA", b"cHRM", b"cICP")  # Without these, a viewer would show other colours.
_XMP_KEY = "XML:com.adobe.xmp"
_PROFILE_KEY = "Raw profile type "  # How ImageMagick and ExifTool store a block as text.
_SRGB_GAMMA = 45455  # In 100,000ths.
_COMPRESSION = 3


@dataclass(frozen=True)
class ToneChunks:
    chunks: Mapping[bytes, bytes] = field(default_factory=dict)

    def contents(self) -> list[str]:
        gamma = int.from_bytes(self.chunks.get(b"gAMA", b"")) or _SRGB_GAMMA
        is_unusual = abs(gamma - _SRGB_GAMMA) > 1000 or b"cICP" in self.chunks
        return ["gamma or colour codes"] * is_unusual

    def anonymous(self) -> "ToneChunks":
        return self


def open_file(path: Path, _series: str | None) -> list[StoredImage]:
    data = path.read_bytes()
    with PIL.Image.open(io.BytesIO(data), formats=["PNG"]) as picture:
        pillow.check_picture(picture)
        chunks = list(_checked_chunks(data))
        array = imagecodecs.png_decode(data)  # Pillow would accept data that ends early.
        has_alpha = array.ndim == 3 and array.shape[2] != 3
        if picture.mode == "P" or (picture.mode == "1" and "transparency" not in picture.info):
            array, has_alpha = pillow.decode(picture)
        palette, dpi, icc = (
            pillow.palette_of(picture),
            pillow.dpi_of(picture),
            picture.info.get("icc_profile"),
        )
    info = _parsed(data[:_HEADER_BYTES], [whole for name, whole in chunks if name in _METADATA])
    text = {key: str(value) for key, value in info.items() if isinstance(value, str)}
    exif = info.get("exif") or _pop_profile(text, "exif") or _pop_profile(text, "APP1")
    xmp = text.pop(_XMP_KEY, "").encode() or _pop_profile(text, "xmp")
    iptc = _pop_profile(text, "iptc")
    iptc = photo.iptc_in(iptc) if iptc and iptc.startswith(b"8BIM") else iptc
    orientation, exif, xmp = photo.take_orientation(exif, xmp, array.shape)
    tone = ToneChunks({name: bytes(whole[8:-4]) for name, whole in chunks if name in _TONE})
    bits = data[24]
    storage = Storage(
        axes="YXS"[: array.ndim],
        palette=palette,
        white=65535 if bits == 16 else None,
        greatest=2**bits - 1 if bits in (2, 4) and palette is None else None,
        orientation=orientation,
    )
    metadata = Metadata(icc, exif, xmp, iptc, dpi, text, native={"PNG": tone})
    return [StoredImage(array, storage, metadata, has_alpha=has_alpha)]


def _checked_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's name and bytes. Decoders let a bad checksum pass in metadata."""
    start, name = _SIGNATURE_BYTES, b""
    while name != b"IEND":
        length, name = struct.unpack_from(">I4s", data, start)
        whole = memoryview(data)[start : start + length + 12]
        if zlib.crc32(whole[4:-4]) != int.from_bytes(whole[-4:]):
            raise EOFError(f"the checksum of its chunk {name.decode('latin-1')} fails")
        yield name, whole
        start += len(whole)


def _parsed(header: bytes, chunks: list[memoryview]) -> dict[Any, Any]:
    """Pillow reads chunks that follow the pixels only by decoding those, so it gets them alone."""
    with PIL.Image.open(io.BytesIO(b"".join([header, *chunks, b"\0\0\0\0IDAT"]))) as bare:
        return bare.info


def _pop_profile(text: dict[str, str], name: str) -> bytes | None:
    """A block is stored as its name, its length and then hexadecimal digits."""
    return bytes.fromhex("".join(text.pop(_PROFILE_KEY + name, "").split()[2:])) or None


def write_file(target: Target, images: list[Image]) -> None:
    [image] = images
    options = _options(image)
    with target.open() as stream:
        if image.array.dtype != np.uint16:
            pillow.to_pillow(image).save(stream, "PNG", **options)
            return
        # Pillow has no 16-bit colour and imagecodecs no metadata, so one's chunks join the other's.
        donor = io.BytesIO()
        PIL.Image.new("L", (1, 1)).save(donor, "PNG", **options)
        chunks = [whole for _, whole in _checked_chunks(donor.getvalue())][1:-2]
        array = np.ascontiguousarray(samples(image))
        encoded = memoryview(imagecodecs.png_encode(array, level=_COMPRESSION))
        stream.writelines([encoded[:_HEADER_BYTES], *chunks, encoded[_HEADER_BYTES:]])


def _options(image: Image) -> dict[str, Any]:
    metadata, chunks = image.metadata, PngImagePlugin.PngInfo()
    if not image.storage.is_derived:
        for name, data in metadata.native.get("PNG", ToneChunks()).chunks.items():
            chunks.add(name, data)
    for key, text in metadata.text.items():
        chunks.add_text(key, text)
    if metadata.xmp:
        chunks.add_itxt(_XMP_KEY, photo.decoded(metadata.xmp))
    if metadata.iptc:
        block = photo.as_resource(metadata.iptc)
        chunks.add_text(f"{_PROFILE_KEY}iptc", f"\niptc\n{len(block):8}\n{block.hex()}\n")
    kept = {"icc_profile": metadata.icc, "dpi": metadata.dpi, "exif": metadata.exif}
    given = {key: value for key, value in kept.items() if value}
    return given | {"pnginfo": chunks, "compress_level": _COMPRESSION}
