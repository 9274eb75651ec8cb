"""A camera's raw file, developed to 16-bit sRGB by LibRaw through rawpy."""

from contextlib import suppress
from pathlib import Path

import rawpy
from PIL import ImageCms

from gridcrf.io._formats.tiff import exif
from gridcrf.io._messages import UnreadableError
from gridcrf.io._metadata import Metadata, Storage
from gridcrf.io._stored import StoredImage, check_size

SRGB_CURVE = 2.4, 12.92  # Its exponent, and the slope of its straight part.


def open_file(path: Path, _series: str | None) -> list[StoredImage]:
    """With the camera's white balance and exposure, so that the shots of a series stay alike."""
    try:
        with path.open("rb") as stream, rawpy.imread(stream) as raw:
            check_size(raw.sizes.width * raw.sizes.height)
            array = raw.postprocess(
                output_bps=16, use_camera_wb=True, no_auto_bright=True, gamma=SRGB_CURVE
            )
    except rawpy.LibRawFileUnsupportedError:
        raise UnreadableError(
            "is damaged, or is a camera raw file that LibRaw cannot read"
        ) from None
    array = array[..., 0] if array.shape[2] == 1 else array
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tags = None
    with suppress(SyntaxError), path.open("rb") as stream:  # Most raw formats are a kind of TIFF.
        tags = exif.read_exif(stream)
    metadata = Metadata(
        profile if array.ndim == 3 else None, tags, unread=() if tags else ("EXIF tags",)
    )
    return [StoredImage(array, Storage(axes="YXS"[: array.ndim], white=65535), metadata)]
