"""PNG, JPEG, WebP, BMP, GIF and Netpbm: Pillow, with other codecs where it would lose bits."""

import io
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile, PngImagePlugin

from gridcrf_apps._files.depth import Pixels
from gridcrf_apps._files.picture import Picture, UnreadableError, check_size, split_alpha

Image.MAX_IMAGE_PIXELS = None  # `check_size` sets the limit; Pillow's is below some cameras'.

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP")
_PNG_HEADER_BYTES = 33  # The signature and the IHDR chunk.
_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True, "method": 2, "quality": 25},
    "PNG": {"compress_level": 3},
}


def read_everyday(path: Path) -> Picture:
    """Decode a file of one of these formats."""
    with Image.open(path, formats=_FORMATS) as image:
        check_size(image.width * image.height, 0)
        # A phone's JPEG ("MPO") may carry a preview or a depth map after the photo.
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise UnreadableError("is an animation; save its frames as files, or as a TIFF stack")
        picture = _decode(image, path)
        exif = image.getexif()
        orientation = exif.pop(ExifTags.Base.Orientation, 1)
        dpi = image.info.get("dpi")
        return replace(
            picture,
            icc=image.info.get("icc_profile"),
            dpi=(float(dpi[0]), float(dpi[1])) if dpi and min(dpi) > 0 else None,
            exif=exif.tobytes() if exif else None,
            lossy=image.format in ("JPEG", "MPO"),
            native={**picture.native, "PNG": _tone_chunks(image.info)},
        ).upright(orientation)


def _decode(image: ImageFile.ImageFile, path: Path) -> Picture:
    if image.mode == "P":
        return _indexed(image)
    if image.format == "PNG" and (";16" in str(image.tile[0].args) or "transparency" in image.info):
        samples = imagecodecs.png_decode(path.read_bytes())
        return Picture(*split_alpha(samples, samples.ndim == 3 and samples.shape[2] != 3))
    if image.format == "PPM" and (white := _netpbm_white(image)) > 255:
        return Picture(_decode_deep_netpbm(path), native={"PPM": white})
    # Pillow's 1-bit arrays are bools whose bytes are 255, which compiled code misreads.
    samples = np.asarray(image.convert("L")) > 0 if image.mode == "1" else np.asarray(image)
    pixels, alpha = split_alpha(samples, image.mode in ("LA", "RGBA"))
    return Picture(pixels, alpha, "cmyk" if image.mode == "CMYK" else "plain")


def _indexed(image: Image.Image) -> Picture:
    indices = np.asarray(image)
    colours = np.reshape(image.getpalette("RGB") or [], (-1, 3))
    palette = np.zeros((256, 3), np.uint8)
    palette[: len(colours)] = colours
    alpha = np.asarray(image.convert("RGBA"))[..., 3] if image.has_transparency_data else None
    return Picture(indices, alpha, palette=palette)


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
        _write_deep_netpbm(stream, samples, picture.native.get("PPM", 65535))
    else:
        if picture.coding == "cmyk":
            image = Image.frombytes("CMYK", picture.shape[::-1], samples.tobytes())
        else:
            image = Image.fromarray(samples)
        if picture.palette is not None:
            image.putpalette(picture.palette.tobytes())
        image.save(stream, format_name, **options)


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
