"""Check an output before the work starts, so that neither the work nor a file is lost."""

import json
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
ZARR = ".zarr"


def is_zarr(path: Path) -> bool:
    """Say whether `path` is meant as a Zarr store: a folder that counts as one file."""
    headers = (path / name for name in ("zarr.json", ".zarray", ".zgroup"))
    return path.suffix.lower() == ZARR or any(map(os.path.isfile, headers))


def is_folder(path: Path) -> bool:
    """Say whether `path` is a folder of files, and not a Zarr store."""
    return path.is_dir() and not is_zarr(path)


def check_output(path: Path, suffixes: Sequence[str], *, overwrite: bool) -> None:
    """Raise unless a file can be written at `path`, in a format named in `suffixes`."""
    if path.is_dir() and not (path.suffix.lower() == ZARR and _is_one_array(path)):
        raise IsADirectoryError(f"{path} is a folder; name a file to write")
    if path.suffix.lower() not in suffixes:
        raise click.UsageError(f"cannot write {path}: its name must end in {', '.join(suffixes)}")
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} already exists; pass --overwrite to replace it")
    check_folder(path.parent)


def _is_one_array(store: Path) -> bool:
    """Replacing any other folder, such as a Zarr group, would delete files that were not named."""
    header = store / "zarr.json"
    if header.is_file():
        return bool(json.loads(header.read_bytes()).get("node_type") == "array")
    return (store / ".zarray").is_file() or not any(store.iterdir())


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
