"""PNG, JPEG, WebP, BMP, GIF and Netpbm: Pillow, with other codecs where it would lose bits."""

import io
import struct
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile, PngImagePlugin

from gridcrf.io._axes import UnreadableError
from gridcrf.io._depth import Pixels
from gridcrf.io._picture import Picture
from gridcrf.io._stored import Stored, check_size

Image.MAX_IMAGE_PIXELS = None  # `check_size` sets the limit; Pillow's is below some cameras'.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY  # A printer's profile passes 1 MB.

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP")
_PNG_HEADER_BYTES = 33  # The signature and the IHDR chunk.
_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True, "method": 2, "quality": 25},
    "PNG": {"compress_level": 3},
}


def read_everyday(path: Path) -> Stored:
    """Decode a file of one of these formats."""
    with Image.open(path, formats=_FORMATS) as image:
        check_size(image.width * image.height, 0)
        # A phone's JPEG ("MPO") may carry a preview or a depth map after the photo.
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise UnreadableError("is an animation; save its frames as files, or as a TIFF stack")
        native: dict[str, Any] = {"PPM": _netpbm_white(image)} if image.format == "PPM" else {}
        samples, has_alpha = _decode(image, path)
        exif = image.getexif()
        orientation = exif.pop(ExifTags.Base.Orientation, 1)
        if orientation in (5, 6, 7, 8):
            _set_dimensions(exif, *samples.shape[:2])
        dpi = image.info.get("dpi")
        return Stored.of(
            samples,
            "YXS"[: samples.ndim],
            has_alpha,
            coding="cmyk" if image.mode == "CMYK" else "plain",
            palette=_palette(image) if image.mode == "P" else None,
            icc=image.info.get("icc_profile"),
            dpi=(float(dpi[0]), float(dpi[1])) if dpi and min(dpi) > 0 else None,
            exif=exif.tobytes() if exif else None,
            lossy=image.format in ("JPEG", "MPO"),
            native=native | {"PNG": _tone_chunks(image.info)},
            orientation=orientation,
        )


def _set_dimensions(exif: Image.Exif, width: int, height: int) -> None:
    tags = ExifTags.Base
    sizes = {tags.ImageWidth: width, tags.ImageLength: height}
    sizes |= {tags.ExifImageWidth: width, tags.ExifImageHeight: height}
    for directory in exif, exif.get_ifd(ExifTags.IFD.Exif):
        directory.update({tag: size for tag, size in sizes.items() if tag in directory})


def _decode(image: ImageFile.ImageFile, path: Path) -> tuple[Pixels, bool]:
    """The samples, and whether the last is alpha."""
    if image.format == "PNG":
        # Pillow would drop the low byte of 16-bit colour, and accept data that ends early.
        samples = imagecodecs.png_decode(path.read_bytes())
        if image.mode != "P" and (image.mode != "1" or "transparency" in image.info):
            return samples, samples.ndim == 3 and samples.shape[2] != 3
    if image.mode == "P" and image.has_transparency_data:
        return np.dstack([np.asarray(image), np.asarray(image.convert("RGBA"))[..., 3]]), True
    if image.format == "PPM" and _netpbm_white(image) > 255:
        return _decode_deep_netpbm(path), False
    # Pillow's 1-bit arrays are bools whose bytes are 255, which compiled code misreads.
    samples = np.asarray(image.convert("L")) > 0 if image.mode == "1" else np.asarray(image)
    return samples, image.mode in ("LA", "RGBA")


def _palette(image: Image.Image) -> Pixels:
    colours = np.reshape(image.getpalette("RGB") or [], (-1, 3))
    palette = np.zeros((256, 3), np.uint8)
    palette[: len(colours)] = colours
    return palette


def _netpbm_white(image: ImageFile.ImageFile) -> int:
    """Return the header's greatest value, which Pillow passes to its decoder unless it is full."""
    decoder = image.tile[0]
    if decoder.codec_name.startswith("ppm") and isinstance(decoder.args, tuple):
        return int(decoder.args[-1])
    return 65535 if image.mode == "I" else 255


def _decode_deep_netpbm(path: Path) -> Pixels:
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    samples = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise EOFError("there are fewer pixels than the header says")
    return samples if samples.ndim == 2 else samples[..., ::-1]


def _tone_chunks(info: dict[Any, Any]) -> dict[bytes, bytes]:
    """Return the PNG chunks without which a viewer would show other colours."""
    chunks = {b"sRGB": bytes([info["srgb"]])} if "srgb" in info else {}
    for name, key in (b"gAMA", "gamma"), (b"cHRM", "chromaticity"):
        if key in info:
            chunks[name] = b"".join(struct.pack(">I", round(v * 1e5)) for v in np.ravel(info[key]))
    return chunks


def write_everyday(stream: BinaryIO, picture: Picture, format_name: str) -> None:
    """Encode a picture that the format can hold."""
    samples = np.ascontiguousarray(picture.samples())
    options = _options(picture, format_name)
    if samples.dtype == np.uint16 and format_name == "PNG":
        _write_deep_png(stream, samples, options)
    elif samples.dtype == np.uint16:
        _write_deep_netpbm(stream, samples, _deep_white(picture))
    else:
        if picture.coding == "cmyk":
            image = Image.frombytes("CMYK", picture.shape[::-1], samples.tobytes())
        else:
            image = Image.fromarray(samples)
        if picture.palette is not None:
            image.putpalette(picture.palette.tobytes())
        image.save(stream, format_name, **options)


def _deep_white(picture: Picture) -> int:
    white = int(picture.native.get("PPM", 0))
    return white if white > 255 else 65535


def _options(picture: Picture, format_name: str) -> dict[str, Any]:
    chunks = PngImagePlugin.PngInfo()
    for name, data in picture.native.get("PNG", {}).items():
        chunks.add(name, data)
    kept = {"icc_profile": picture.icc, "dpi": picture.dpi, "exif": picture.exif, "pnginfo": chunks}
    return _OPTIONS.get(format_name, {}) | {key: value for key, value in kept.items() if value}


def _write_deep_png(stream: BinaryIO, samples: Pixels, options: dict[str, Any]) -> None:
    # Pillow has no 16-bit colour and imagecodecs no metadata, so one's chunks join the other's.
    donor = io.BytesIO()
    Image.new("L", (1, 1)).save(donor, "PNG", **options)
    metadata = donor.getvalue()[_PNG_HEADER_BYTES : donor.getvalue().rindex(b"IDAT") - 4]
    encoded = memoryview(imagecodecs.png_encode(samples, level=options["compress_level"]))
    stream.writelines([encoded[:_PNG_HEADER_BYTES], metadata, encoded[_PNG_HEADER_BYTES:]])


def _write_deep_netpbm(stream: BinaryIO, samples: Pixels, white: int) -> None:
    # No library writes a header for 10 to 14 bits, and with 65535 there the picture turns black.
    height, width = samples.shape[:2]
    stream.write(f"P{5 if samples.ndim == 2 else 6}\n{width} {height}\n{white}\n".encode())
    stream.write(samples.clip(0, white).astype(">u2").tobytes())
