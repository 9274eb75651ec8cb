"""Which entries of a folder are images. A Zarr store or a DICOM series is a folder that is one."""

import os
from collections import defaultdict
from pathlib import Path

from gridcrf.io._messages import remark
from gridcrf.io._registry import (
    DICOM,
    NPZ,
    FileName,
    format_by_contents,
    format_by_suffix,
    is_zarr,
    split_name,
    why_unreadable,
)

_SIDECAR_SUFFIXES = (".pgw", ".jgw", ".tfw", ".gfw", ".bpw", ".wld", ".prj", ".ovr", ".msk")


def is_folder(path: FileName) -> bool:
    """Whether `path` is a folder of images, and not a Zarr store or mostly a DICOM series."""
    folder = Path(path)
    if not folder.is_dir() or is_zarr(folder):
        return False
    dicom = dicom_files(folder)
    others = sum(bool(format_by_suffix(file)) for file in set(_visible(folder)) - set(dicom))
    # One multi-frame file, alone in its folder, is a series too.
    return others >= (len(dicom) if dicom[1:] and _slices(folder) else len(dicom) == 1)


def list_images(folder: FileName) -> list[Path]:
    """List the images directly in a folder by name, and log why each other entry is skipped.

    Hidden files are left out. If some of the files are a DICOM series, the folder stands for them.
    """
    folder, skipped = Path(folder), defaultdict(list)
    slices = _slices(folder)
    images = [folder] if slices else []
    for path in _visible(folder):
        if path in slices or path.name.lower().endswith((*_SIDECAR_SUFFIXES, ".aux.xml")):
            continue
        if reason := _why_skipped(path):
            skipped[reason].append(path)
        else:
            images.append(path)
    if not images:
        reasons = "".join(f"; {paths[0].name} {why}" for why, paths in list(skipped.items())[:3])
        raise ValueError(f"there are no images in the folder {folder}{reasons}")
    for reason, paths in skipped.items():
        names = ", ".join(map(str, paths[:8])) + f" and {len(paths) - 8} more" * (len(paths) > 8)
        remark(names, f"skipped, since {'each' if paths[1:] else 'it'} {reason}")
    return images


def dicom_files(folder: Path) -> list[Path]:
    """The files directly in a folder that begin as DICOM does, with or without a suffix."""
    unnamed = (path for path in _visible(folder) if format_by_suffix(path) in (None, DICOM))
    return [path for path in unnamed if _is_readable(path) and format_by_contents(path) is DICOM]


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _is_readable(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)  # noqa: PTH113 (it never raises)


def _slices(folder: Path) -> set[Path]:
    """The folder's DICOM files, unless they are separate pictures, such as radiographs."""
    files = dicom_files(folder)
    try:
        return set(files) if files[1:] and DICOM.load(folder).has_series(files) else set()
    except ModuleNotFoundError:  # Reading them will name the missing extra.
        return set(files)


def _why_skipped(path: Path) -> str | None:
    """None for an image. A file that is named as one counts, so that its damage is reported."""
    if path.is_dir():
        try:
            return "is a subfolder" if is_folder(path) else None
        except OSError:
            return "is a subfolder"
    if not _is_readable(path):
        return None if format_by_suffix(path) else "cannot be opened"
    found = format_by_contents(path)
    if found in (NPZ, DICOM):
        try:
            return found.load(path).why_no_image(path)  # type: ignore[no-any-return]
        except ModuleNotFoundError:
            return None
    if split_name(path)[1] == ".gz":
        return "is a gzip archive"
    return None if found or format_by_suffix(path) else why_unreadable(path)
