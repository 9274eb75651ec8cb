"""The table of file formats. To add one, add a row here and a module in `_formats`.

The module has `open_file(path, series) -> list[StoredImage]`, and if the format can be written,
`write_file(target, images)`. It is imported on first use. This module imports no NumPy, so that
``gridcrf --help`` stays quick.
"""

import os
import re
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Literal, NamedTuple

from gridcrf._extras import require_extra

FileName = str | os.PathLike[str]

SIGNATURE_BYTES = 132


class Format(NamedTuple):
    """How to recognise a format, and what it can hold.

    Attributes
    ----------
    signature
        A pattern for the file's first bytes. Without one, the suffix decides.
    keeps
        The kinds of metadata that it stores, by their names in `_conversion.contents`.
    dtypes
        From shallow to deep. Empty for an array format, which holds any values and any axes.
        The others are picture formats, which hold one page with the given `channels`.
    """

    name: str
    module: str
    suffixes: tuple[str, ...]
    signature: bytes | None = None
    keeps: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    channels: tuple[int, ...] = (1, 3)
    has_alpha: bool = False
    max_side: int = 2**31 - 1
    is_lossy: bool = False
    is_writable: bool = True
    extra: str | None = None

    @property
    def is_picture(self) -> bool:
        return bool(self.dtypes)

    def load(self, cause: object) -> ModuleType:
        """Import its module. `cause` is the file to name if an extra is missing."""
        if self.extra:
            require_extra(self.extra, f"{cause} ({self.name})")
        return import_module(f"gridcrf.io._formats.{self.module}")


_PHOTO = ("colour profile", "EXIF", "XMP", "text")
_PLACE = ("pixel size", "patient coordinates", "time step")
_ARRAY = (*_PLACE, "channel names", "pyramid levels", "mark for no data")
_WORLD = ("georeference",)  # In a world file, for the picture formats.
_RAW_SUFFIXES = ".dng .nef .nrw .cr2 .cr3 .crw .arw .sr2 .srf .raf .orf .rw2 .pef .srw .3fr .iiq"

# fmt: off
PNG = Format("PNG", "png", (".png",), rb"\x89PNG", (*_PHOTO, "IPTC", *_WORLD),
             ("bool", "uint8", "uint16"), has_alpha=True)
TIFF = Format("TIFF", "tiff", (".tif", ".tiff"), rb"II[*+]\0|MM\0[*+]",
              (*_PHOTO, "IPTC", *_ARRAY, *_WORLD))
NIFTI = Format("NIfTI", "nifti", (".nii", ".nii.gz"),
               rb"\x1f\x8b|\x5c\x01\0\0|\0\0\x01\x5c|\x1c\x02\0\0|\0\0\x02\x1c", _PLACE)
ZARR = Format("Zarr", "zarr", (".zarr",), None, (*_ARRAY, "text", *_WORLD), extra="dask")
NPY = Format("NumPy", "numpy", (".npy",), rb"\x93NUM")
NPZ = Format("NumPy", "numpy", (".npz",), rb"(?s)PK\x03\x04.{26}[^\0]*?\.npy", is_writable=False)
DICOM = Format("DICOM", "dicom", (".dcm", ".dicom", ".ima"),
               rb"(?s).{128}DICM|[\x02\x08]\0[\0-\x18]\0(UL|UI|CS|OB|.\0\0\0)",
               is_writable=False, extra="formats")
RAW = Format("camera raw", "camera_raw", tuple(_RAW_SUFFIXES.split()), None, dtypes=("uint16",),
             is_writable=False, extra="formats")

FORMATS = (  # The first whose signature fits is taken.
    PNG,
    Format("JPEG", "pillow", (".jpg", ".jpeg"), rb"\xff\xd8\xff", (*_PHOTO, "IPTC", *_WORLD),
           ("uint8",), max_side=65500, is_lossy=True),
    Format("WebP", "pillow", (".webp",), rb"(?s)RIFF....WEBP", (*_PHOTO, *_WORLD), ("uint8",),
           has_alpha=True, max_side=16383),
    Format("AVIF", "pillow", (".avif",), rb"(?s)....ftyp(....){0,6}avi[fs]", _PHOTO, ("uint8",),
           has_alpha=True, max_side=16384, is_lossy=True),
    Format("HEIC", "heic", (".heic", ".heif", ".hif"), rb"(?s)....ftyp(he[iv][cxms]|m[is]f1)",
           _PHOTO, ("uint8", "uint16"), has_alpha=True, max_side=16384, is_lossy=True,
           extra="formats"),
    DICOM,
    Format("BMP", "pillow", (".bmp",), rb"BM", _WORLD, ("bool", "uint8")),
    Format("GIF", "pillow", (".gif",), rb"GIF8", _WORLD, ("uint8",), has_alpha=True,
           max_side=65535),
    Format("Netpbm", "netpbm", (".pnm",), rb"P[1-6f]\s", (), ("bool", "uint8", "uint16")),
    Format("Netpbm", "netpbm", (".pbm",), None, (), ("bool",), channels=(1,)),
    Format("Netpbm", "netpbm", (".pgm",), None, (), ("uint8", "uint16"), channels=(1,)),
    Format("Netpbm", "netpbm", (".ppm",), None, (), ("uint8", "uint16"), channels=(3,)),
    Format("Netpbm", "netpbm", (".pfm",), None, (), ("float32",), channels=(1,)),
    TIFF, NPY, NPZ, NIFTI, ZARR, RAW,
)
# fmt: on

_BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}

# Files that people bring and that gridcrf does not read, so that a message can say what they are.
_OTHER_KINDS = {
    rb"%PDF": "a PDF document",
    rb"8BPS": "a Photoshop document",
    rb"ZISRAW": "a Zeiss CZI file",
    rb"\xda\xce\xbe\x0a": "a Nikon ND2 file",
    rb"(?s)\x70\0\0\0....\x2a": "a Leica LIF file",
    rb"\x89HDF": "an HDF5 file",
    rb"CDF[\x01\x02\x05]": "a netCDF file",
    rb"MATLAB": "a MATLAB file",
    rb"NRRD": "an NRRD volume",
    rb"ObjectType|NDims": "a MetaImage volume",
    rb"SIMPLE  =": "a FITS file",
    rb"v/1\x01": "an OpenEXR picture",
    rb"PF\s": "a colour PFM picture",
    rb"\xff\x0a|\0\0\0\x0cJXL ": "a JPEG XL picture",
    rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ": "a JPEG 2000 picture",
    rb"(?s)....(ftyp|moov)|RIFF....AVI |\x1a\x45\xdf\xa3": "a video",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"(?s)PK\x03\x04.*data\.pkl": "a PyTorch file",
    rb"PK\x03\x04": "a ZIP archive",
    rb"(?s).*<svg": "an SVG drawing",
    rb"version https://git-lfs": "a Git LFS pointer",
    rb"(?i)\s*<(!doctype )?html": "a web page",
}


def split_name(path: FileName) -> tuple[str, str]:
    """Split a file's name into its stem and its suffix, which is in lower case.

    ``.nii.gz`` counts as one suffix. The last number of a DICOM name such as ``1.2.840`` is none.
    """
    name = Path(os.path.abspath(path)).name  # noqa: PTH100 (resolve would follow links)
    found = re.search(r"(?i)(?<=.)(\.nii\.gz|\.(?!\d+$)[^.]+)$", name)
    return (name[: found.start()], found[0].lower()) if found else (name, "")


def suffixes(kind: Literal["readable", "image", "mask", "cutout", "array"]) -> tuple[str, ...]:
    """The suffixes of the files that can be read, or to which a `kind` of result can be written.

    An ``"array"`` format holds any values with any axes.
    """

    def fits(each: Format) -> bool:
        is_array = each.is_writable and not each.is_picture
        return {
            "readable": True,
            "image": each.is_writable,
            "mask": is_array or each.name in ("PNG", "BMP"),
            "cutout": is_array or (each.has_alpha and each.name != "GIF"),
            "array": is_array,
        }[kind]

    return tuple(suffix for suffix, each in _BY_SUFFIX.items() if fits(each))


def format_by_suffix(path: FileName) -> Format | None:
    return _BY_SUFFIX.get(split_name(path)[1])


def format_by_contents(path: Path) -> Format | None:
    """The format of a file or a Zarr store, whatever its name says."""
    if is_zarr(path):
        return ZARR
    start = _first_bytes(path)
    if format_by_suffix(path) is RAW and not start.startswith((b"\xff\xd8", b"\x89PNG")):
        return RAW  # Most raw files begin as a TIFF does, so only the suffix tells them apart.
    return next((f for f in FORMATS if f.signature and re.match(f.signature, start)), None)


def why_unreadable(path: Path) -> str:
    """What a file of no known format is, in words that follow its name."""
    start = _first_bytes(path)
    if not start:
        return "is empty"
    for signature, kind in _OTHER_KINDS.items():
        if re.match(signature, start):
            return f"is {kind}, which gridcrf does not read"
    if named := format_by_suffix(path):
        return f"is damaged, or is not a {named.name} file"
    if re.fullmatch(rb"[^\0-\x08\x0e-\x1f]*", start):
        return "is text, and not an image"
    return "is not in an image format that gridcrf reads"


def is_zarr(path: Path) -> bool:
    """Whether `path` is meant as a Zarr store, which is a folder that counts as one file."""
    headers = (path / name for name in ("zarr.json", ".zarray", ".zgroup"))
    return path.suffix.lower() == ".zarr" or any(map(os.path.isfile, headers))


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(SIGNATURE_BYTES)
