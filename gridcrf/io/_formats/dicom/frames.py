"""The frames in one DICOM file: where each lies, what its values mean, and its pixels."""

import functools
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, apply_modality_lut

from gridcrf.io._axes import Array

_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_LOSSLESS_JPEG = (uid.JPEGLossless, uid.JPEGLosslessSV1)
# pydicom has no decoder of its own for these, though hospitals' archives use them.
_CODECS = {
    **dict.fromkeys((*_LOSSLESS_JPEG, uid.JPEGExtended12Bit), "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
}


class Frame(NamedTuple):
    """One picture. Positions and directions are in mm, towards the left, the back and the head."""

    path: Path
    number: int
    header: Any
    position: Array | None
    directions: Array | None  # (2, 3): along a row, and down a column.
    spacing: tuple[float, float] | None  # Between rows, and between columns.
    thickness: float | None
    slope: float
    intercept: float
    moment: tuple[float, ...]  # It orders the frames that have one position.


def read_dataset(path: Path, **options: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # Scanners break small rules of the standard.
        dataset = pydicom.dcmread(path, force=True, **options)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, is_little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if is_little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if is_implicit else explicit
        )
    return dataset


def read_header(path: Path) -> Any:
    """All but the long values. A series is listed several times, so headers are remembered."""
    found = path.stat()
    return _cached_header(path.resolve(), found.st_mtime_ns, found.st_size)


@functools.lru_cache(4096)
def _cached_header(path: Path, *_version: int) -> Any:
    return read_dataset(path, defer_size=4096)


def why_no_image(path: Path) -> str | None:
    """For a directory, a report or the like. An image that is damaged is reported when read."""
    try:
        header = read_header(path)
        kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    except Exception:
        return None
    if any(keyword in header for keyword in _PIXEL_KEYWORDS) or kind is None:
        return None
    name = uid.UID(kind).name.removesuffix(" Storage")
    is_cut_short = "Image" in name or not uid.UID(kind).is_valid or len(kind) < 20
    return None if is_cut_short else f"is a DICOM file with no picture ({name})"


def frames_of(path: Path) -> list[Frame]:
    header = read_header(path)
    if not any(keyword in header for keyword in _PIXEL_KEYWORDS):
        raise EOFError(f"{path.name} has no pixels")
    return [_frame(path, n, header) for n in range(int(header.get("NumberOfFrames") or 1))]


def _frame(path: Path, number: int, header: Any) -> Frame:
    # An enhanced file has groups of attributes for each frame, and groups that all frames share.
    own = header.get("PerFrameFunctionalGroupsSequence") or []
    groups = [*own[number : number + 1], *(header.get("SharedFunctionalGroupsSequence") or [])]
    items = [item for group in groups for part in group if part.VR == "SQ" for item in part.value]

    def value(*keywords: str) -> Any:
        found = (owner.get(keyword) for keyword in keywords for owner in (*items, header))
        return next((each for each in found if each is not None and each != ""), None)

    def numbers(count: int, *keywords: str) -> Any:
        found = np.ravel(value(*keywords) or []).astype(float)
        return found if len(found) == count and np.isfinite(found).all() else None

    position, cosines = numbers(3, "ImagePositionPatient"), numbers(6, "ImageOrientationPatient")
    directions = None if cosines is None or not cosines.any() else cosines.reshape(2, 3)
    if number and not own and position is not None:  # That position is only the first frame's.
        offsets = header.get("GridFrameOffsetVector")
        if offsets is None or directions is None:
            position = None
        else:
            position = position + np.cross(*directions) * (offsets[number] - offsets[0])
    spacing = numbers(2, "PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
    order = "TemporalPositionIndex", "TemporalPositionIdentifier", "EchoNumbers", "InstanceNumber"
    return Frame(
        path,
        number,
        header,
        position if directions is not None else None,
        directions,
        tuple(spacing) if spacing is not None and spacing.min() > 0 else None,
        abs(float(value("SpacingBetweenSlices", "SliceThickness") or 0)) or None,
        float(value("RescaleSlope", "DoseGridScaling") or 1),
        float(value("RescaleIntercept") or 0),
        (*(float(np.ravel(value(keyword) or 0)[0]) for keyword in order), number),
    )


def decode(path: Path) -> Array:
    """The stored numbers of all frames, as (N, H, W) or, in RGB, as (N, H, W, 3)."""
    dataset = read_dataset(path)
    count, codec = (
        int(dataset.get("NumberOfFrames") or 1),
        _CODECS.get(dataset.file_meta.TransferSyntaxUID),
    )
    with warnings.catch_warnings(action="ignore"):
        pixels = _with_codec(dataset, codec, count) if codec else dataset.pixel_array
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            pixels = apply_color_lut(pixels, dataset)[..., :3]
        elif "ModalityLUTSequence" in dataset:
            pixels = apply_modality_lut(pixels, dataset)
    return np.asarray(pixels).reshape(
        count, dataset.Rows, dataset.Columns, *[3] * is_colour(dataset)
    )


def _with_codec(dataset: Any, codec: str, count: int) -> Array:
    import imagecodecs

    streams = generate_frames(dataset.PixelData, number_of_frames=count)
    pixels = np.array([getattr(imagecodecs, codec)(stream) for stream in streams])
    if not dataset.PixelRepresentation:
        return pixels
    unused = 8 * pixels.itemsize - dataset.BitsStored  # Shifting there and back spreads the sign.
    return np.asarray((pixels << unused).view(f"i{pixels.itemsize}") >> unused)


def is_colour(header: Any) -> bool:
    is_indexed = header.get("PhotometricInterpretation") == "PALETTE COLOR"
    return bool(is_indexed or header.get("SamplesPerPixel", 1) == 3)


def stored_range(header: Any) -> tuple[float, float]:
    """The least and the greatest number that `decode` may give."""
    if "PixelData" not in header:
        return -np.inf, np.inf
    bits = int(header.BitsStored)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        bits = header.RedPaletteColorLookupTableDescriptor[2]
    elif "ModalityLUTSequence" in header:
        return 0, 65535
    low = -(2 ** (bits - 1)) if header.get("PixelRepresentation") else 0
    return low, low + 2**bits - 1


def padding_range(header: Any) -> tuple[int, int] | None:
    """The stored numbers that lie outside the scanner's field of view."""
    ends = [header.get(key) for key in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    ends = [int.from_bytes(end, "little") if isinstance(end, bytes) else end for end in ends]
    # Some scanners write a signed value as unsigned.
    is_signed = bool(header.get("PixelRepresentation"))
    numbers = [end - 2**16 * (is_signed and end >= 2**15) for end in ends if end is not None]
    return (min(numbers), max(numbers)) if numbers and not is_colour(header) else None
