"""JPEG, WebP, AVIF, BMP and GIF, through Pillow."""

import struct
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from gridcrf._image.levels import rescale
from gridcrf.io._axes import Array
from gridcrf.io._formats import photo_metadata as photo
from gridcrf.io._image import Image
from gridcrf.io._messages import UnreadableError
from gridcrf.io._metadata import Metadata, Storage
from gridcrf.io._samples import samples
from gridcrf.io._stored import StoredImage, Target, check_size

PIL.Image.MAX_IMAGE_PIXELS = None  # `check_size` sets the limit. Pillow's is below some cameras'.

_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True, "method": 2, "quality": 25},
    "AVIF": {"quality": 95, "subsampling": "4:4:4", "speed": 8},
}
_SEGMENT_BYTES = 65500  # A JPEG segment holds this much after its name.
# The segments that are written anew, or that would not be true of other pixels.
_NOT_COPIED = (b"JFIF", b"JFXX", b"Exif", b"ICC_", b"MPF", b"Adobe", b"JP", b"urn:iso")
_XMP = b"http://ns.adobe.com/xap/1.0/"


@dataclass(frozen=True)
class Segments:
    """A JPEG's other application segments, such as Photoshop's paths: (number, contents)."""

    kept: tuple[tuple[int, bytes], ...] = ()

    def contents(self) -> list[str]:
        others = (data for _, data in self.kept if not data.startswith(photo.PHOTOSHOP))
        return ["vendor segments"] * any(others)

    def anonymous(self) -> "Segments":
        return Segments()


def open_file(path: Path, _series: str | None) -> list[StoredImage]:
    with PIL.Image.open(path, formats=("JPEG", "WEBP", "AVIF", "BMP", "GIF")) as picture:
        check_picture(picture)
        array, has_alpha = decode(picture)
        if picture.format == "AVIF":
            array = _deep_avif(path, array)
        info = picture.info
        orientation, exif, xmp = photo.take_orientation(
            info.get("exif"), info.get("xmp"), array.shape
        )
        text = {"Comment": photo.decoded(info["comment"])} if info.get("comment") else {}
        metadata = Metadata(
            info.get("icc_profile") or None, exif, xmp, dpi=dpi_of(picture), text=text
        )
        if picture.format in ("JPEG", "MPO"):
            metadata = _with_segments(metadata, picture)
        storage = Storage(
            axes="YXS"[: array.ndim],
            coding="cmyk" if picture.mode == "CMYK" else "plain",
            palette=palette_of(picture),
            white=65535 if array.dtype == np.uint16 else None,
            orientation=orientation,
            is_lossy=picture.format in ("JPEG", "MPO", "AVIF"),
        )
    return [StoredImage(array, storage, metadata, has_alpha=has_alpha)]


def check_picture(picture: PIL.Image.Image) -> None:
    check_size(picture.width * picture.height)
    # A phone's JPEG ("MPO") may carry a preview, a depth map or a gain map after the photo.
    if picture.format != "MPO" and getattr(picture, "is_animated", False):
        raise UnreadableError("is an animation; save its frames as files, or as a TIFF stack")


def decode(picture: PIL.Image.Image) -> tuple[Array, bool]:
    """The samples, and whether the last is alpha. Those of a palette image are its indices."""
    if picture.mode == "P" and picture.has_transparency_data:
        return np.dstack([np.asarray(picture), np.asarray(picture.convert("RGBA"))[..., 3]]), True
    # Pillow's 1-bit arrays are bools whose bytes are 255, which compiled code misreads.
    array = np.asarray(picture.convert("L")) > 0 if picture.mode == "1" else np.asarray(picture)
    return array, picture.mode in ("LA", "RGBA")


def palette_of(picture: PIL.Image.Image) -> Array | None:
    if picture.mode != "P":
        return None
    colours = np.reshape(picture.getpalette("RGB") or [], (-1, 3))
    palette = np.zeros((256, 3), np.uint8)
    palette[: len(colours)] = colours
    return palette


def dpi_of(picture: PIL.Image.Image) -> tuple[float, float] | None:
    dpi = picture.info.get("dpi")
    return (float(dpi[0]), float(dpi[1])) if dpi and min(dpi) > 0 else None


def _deep_avif(path: Path, shallow: Array) -> Array:
    """Pillow gives 8 bits of any AVIF. Those of 10 or 12 are decoded again, and scaled to 16."""
    data = path.read_bytes()
    flags = data[data.index(b"av1C") + 6]  # The third byte of the codec's configuration.
    if not flags & 0x40:
        return shallow
    import imagecodecs

    return rescale(imagecodecs.avif_decode(data), (0, 4095 if flags & 0x20 else 1023), np.uint16)


def _with_segments(metadata: Metadata, picture: Any) -> Metadata:
    found = [(int(name[3:]), data) for name, data in picture.applist if name.startswith("APP")]
    kept = tuple(each for each in found if not each[1].startswith((*_NOT_COPIED, _XMP)))
    resources = (data for _, data in kept if data.startswith(photo.PHOTOSHOP))
    iptc = photo.iptc_in(b"".join(data.removeprefix(photo.PHOTOSHOP) for data in resources))
    unread = ("further pictures, such as a gain map,",) * (picture.format == "MPO")
    unread += ("content credentials",) * any(data.startswith(b"JP") for _, data in found)
    return replace(metadata, iptc=iptc, native={"JPEG": Segments(kept)}, unread=unread)


def write_file(target: Target, images: list[Image]) -> None:
    [image] = images
    name, metadata = target.suffix[1:].upper().replace("JPG", "JPEG"), image.metadata
    options = {"icc_profile": metadata.icc, "dpi": metadata.dpi}
    if name == "JPEG":
        options |= _jpeg_options(target, metadata)
    elif name == "GIF":
        image = _for_gif(target, image)
        options["comment"] = metadata.text.get("Comment", "").encode()
    elif name != "BMP":
        options |= {
            "exif": photo.exif_with_text(target, metadata, metadata.text),
            "xmp": metadata.xmp,
        }
    given = {key: value for key, value in options.items() if value}
    with target.open() as stream:
        to_pillow(image).save(stream, name, **_OPTIONS.get(name, {}), **given)


def to_pillow(image: Image) -> PIL.Image.Image:
    array = np.ascontiguousarray(samples(image))
    if image.storage.coding == "cmyk":
        return PIL.Image.frombytes("CMYK", image.plane_shape[::-1], array.tobytes())
    picture = PIL.Image.fromarray(array)
    if image.storage.palette is not None:
        picture.putpalette(image.storage.palette.tobytes())
    return picture


def _jpeg_options(target: Target, metadata: Metadata) -> dict[str, Any]:
    text = {key: value for key, value in metadata.text.items() if key != "Comment"}
    blocks = {
        "comment": metadata.text.get("Comment", "").encode(),
        "EXIF": photo.exif_with_text(target, metadata, text),
        "XMP": metadata.xmp,
    }
    for name, data in blocks.items():
        if data and len(data) > (65533 if name == "EXIF" else _SEGMENT_BYTES):
            target.warn(f"holds no {name} over 64 kB, so that was left out; a .png keeps it")
            blocks[name] = None
    segments = list(metadata.native.get("JPEG", Segments()).kept)
    if metadata.iptc and not any(data.startswith(photo.PHOTOSHOP) for _, data in segments):
        resource = photo.as_resource(metadata.iptc)
        starts = range(0, len(resource), _SEGMENT_BYTES)
        segments += [(13, photo.PHOTOSHOP + resource[at : at + _SEGMENT_BYTES]) for at in starts]
    extra = b"".join(struct.pack(">HH", 0xFFE0 + n, len(data) + 2) + data for n, data in segments)
    return {name.lower(): data for name, data in blocks.items()} | {"extra": extra}


def _for_gif(target: Target, image: Image) -> Image:
    if image.alpha is None:
        if image.channels == 3:
            target.warn("holds 256 colours, so the colours were reduced")
        return image
    target.warn("holds 256 colours and no partial transparency, so both were reduced")
    opaque = image.alpha >= 128
    # Pillow keeps transparency only from RGBA, and only for one colour.
    colours = np.broadcast_to(np.atleast_3d(image.array), (*image.plane_shape, 3))
    return replace(image, array=colours * opaque[..., None], alpha=opaque * np.uint8(255))
