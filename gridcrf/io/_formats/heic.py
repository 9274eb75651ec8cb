"""HEIC, the photos of phones, through pillow-heif. It turns them upright as it decodes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif

from gridcrf.io._formats import photo_metadata as photo
from gridcrf.io._image import Image
from gridcrf.io._metadata import Metadata, Storage
from gridcrf.io._samples import samples
from gridcrf.io._stored import StoredImage, Target, check_size

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_COLOUR_CODES = ("color_primaries", "transfer_characteristics")
_SRGB_LIKE = ((1, 2), (1, 2, 6, 13))  # In those two codes. 2 is "unspecified".


@dataclass(frozen=True)
class ColourCodes:
    """The primaries and the tone curve, which HEIC may give in place of a profile."""

    codes: tuple[int, ...] = ()

    def contents(self) -> list[str]:
        is_plain = all(code in usual for code, usual in zip(self.codes, _SRGB_LIKE, strict=False))
        return [] if is_plain else ["wide-gamut or HDR colour codes"]

    def anonymous(self) -> "ColourCodes":
        return self


def open_file(path: Path, _series: str | None) -> list[StoredImage]:
    file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
    check_size(file.size[0] * file.size[1])
    array, info = np.array(file), file.info
    _, exif, xmp = photo.take_orientation(info.get("exif"), info.get("xmp"), array.shape[1::-1])
    codes = info.get("nclx_profile") if not info.get("icc_profile") else None
    has_more = len(file) > 1 or info.get("depth_images") or info.get("aux")
    metadata = Metadata(
        info.get("icc_profile") or None,
        exif,
        xmp,
        native={"HEIC": ColourCodes(tuple(codes[key] for key in _COLOUR_CODES) if codes else ())},
        unread=("further pictures, such as a depth or gain map,",) * bool(has_more),
    )
    storage = Storage(
        axes="YXS"[: array.ndim],
        coding="premultiplied" if file.premultiplied_alpha else "plain",
        white=65535 if array.dtype == np.uint16 else None,
        is_lossy=True,
    )
    return [StoredImage(array, storage, metadata, has_alpha=file.has_alpha)]


def write_file(target: Target, images: list[Image]) -> None:
    [image] = images
    array, metadata = np.ascontiguousarray(samples(image)), image.metadata
    mode = _MODES[np.atleast_3d(array).shape[2]]
    if array.dtype == np.uint16:
        target.warn("holds 10 bits, so the values were reduced to that")
        mode += ";16"
    kept: dict[str, Any] = {
        "icc_profile": metadata.icc,
        "exif": photo.exif_with_text(target, metadata, metadata.text),
        "xmp": metadata.xmp,
    }
    kept |= zip(_COLOUR_CODES, metadata.native.get("HEIC", ColourCodes()).codes, strict=False)
    given = {key: value for key, value in kept.items() if value}
    picture = pillow_heif.from_bytes(mode, image.plane_shape[::-1], array.tobytes())
    with target.open() as stream:
        # The colours are halved in resolution, as phones write them and expect them.
        picture.save(stream, quality=85, enc_params={"preset": "fast"}, **given)
