"""PBM, PGM, PPM and PFM. Pillow would scale or cut deep values, so those go their own way."""

from pathlib import Path

import numpy as np
import PIL.Image
from PIL.ImageFile import ImageFile

from gridcrf.io._axes import Array
from gridcrf.io._formats import pillow
from gridcrf.io._image import Image
from gridcrf.io._metadata import Storage
from gridcrf.io._stored import StoredImage, Target


def open_file(path: Path, _series: str | None) -> list[StoredImage]:
    with PIL.Image.open(path, formats=["PPM"]) as picture:
        pillow.check_picture(picture)
        greatest = _greatest_value(picture)
        array = _decode_deep(path) if greatest > 255 else pillow.decode(picture)[0]
    storage = Storage(
        axes="YXS"[: array.ndim],
        white=greatest if greatest > 255 else None,
        greatest=greatest if greatest < 255 else None,
    )
    return [StoredImage(array, storage)]


def _greatest_value(picture: ImageFile) -> int:
    """That of the header, which Pillow passes to its decoder unless it is the dtype's own."""
    decoder = picture.tile[0]
    if decoder.codec_name.startswith("ppm") and isinstance(decoder.args, tuple):
        return int(decoder.args[-1])
    return 65535 if picture.mode == "I" else 255


def _decode_deep(path: Path) -> Array:
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    array = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if array is None:
        raise EOFError("there are fewer pixels than the header says")
    return array if array.ndim == 2 else array[..., ::-1]


def write_file(target: Target, images: list[Image]) -> None:
    [image] = images
    with target.open() as stream:
        if image.array.dtype != np.uint16:
            pillow.to_pillow(image).save(stream, "PPM")
            return
        # No library writes a header for 10 to 14 bits, and under 65535 those would look black.
        (height, width), white = image.plane_shape, int(max(image.white or 65535, 256))
        stream.write(f"P{6 if image.has_channels else 5}\n{width} {height}\n{white}\n".encode())
        stream.write(image.array.clip(0, white).astype(">u2").tobytes())
