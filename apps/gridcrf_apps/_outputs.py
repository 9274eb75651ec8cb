"""Check an output before the work starts, so that neither the work nor a file is lost."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

IMAGE_SUFFIXES = (
    *(".png", ".tif", ".tiff", ".jpg", ".jpeg", ".webp", ".bmp", ".gif"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".pfm", ".npy"),
)
MASK_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".npy")
CUTOUT_SUFFIXES = (".png", ".tif", ".tiff", ".webp")
FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def check_output(path: Path, suffixes: Sequence[str], *, overwrite: bool) -> None:
    """Raise unless a file can be written at `path`, in a format named in `suffixes`."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file to write")
    if path.suffix.lower() not in suffixes:
        raise click.UsageError(f"cannot write {path}: its name must end in {', '.join(suffixes)}")
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} already exists; pass --overwrite to replace it")
    check_folder(path.parent)


def check_folder(folder: Path) -> None:
    """Raise unless files can be made in `folder`."""
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {folder}; create it first")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(f"cannot write in the folder {folder}: {error.strerror}") from error


def check_distinct(*paths: Path | None) -> None:
    """Raise if two outputs of one command are the same file."""
    files = [path.resolve() for path in paths if path is not None]
    for file in files:
        if files.count(file) > 1:
            raise click.UsageError(
                f"two outputs would be written to {file}; give each its own name"
            )
