"""What a path says about its format."""

import os
from pathlib import Path

ZARR = ".zarr"
TIFF_SUFFIXES = (".tif", ".tiff")
NIFTI_SUFFIXES = (".nii", ".nii.gz")
ARRAY_SUFFIXES = (*TIFF_SUFFIXES, ".npy", *NIFTI_SUFFIXES, ZARR)  # They hold any values.
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm"),
    *ARRAY_SUFFIXES,
)
MASK_SUFFIXES = (".png", ".bmp", *ARRAY_SUFFIXES)
CUTOUT_SUFFIXES = (".png", ".webp", *ARRAY_SUFFIXES)
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def suffix_of(path: Path) -> str:
    """In lower case, and with both parts of ``.nii.gz``."""
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def stem_of(path: Path) -> str:
    return path.name[: len(path.name) - len(suffix_of(path))]


def is_ome(path: Path) -> bool:
    return stem_of(path).lower().endswith(".ome")


def is_zarr(path: Path) -> bool:
    """Say whether `path` is meant as a Zarr store: a folder that counts as one file."""
    headers = (path / name for name in ("zarr.json", ".zarray", ".zgroup"))
    return path.suffix.lower() == ZARR or any(map(os.path.isfile, headers))


def is_folder(path: Path) -> bool:
    """Say whether `path` is a folder of files, and not a Zarr store."""
    return path.is_dir() and not is_zarr(path)
