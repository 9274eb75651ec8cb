"""Check an output before the work starts, so that neither the work nor a file is lost."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from gridcrf.io._names import ZARR, is_zarr, suffix_of

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def check_output(path: Path, suffixes: Sequence[str], *, overwrite: bool, hint: str = "") -> None:
    """Raise unless a file can be written at `path`, in a format named in `suffixes`."""
    if path.is_dir() and not (suffix_of(path) == ZARR and _is_one_image(path)):
        raise IsADirectoryError(f"{path} is a folder; name a file to write")
    if suffix_of(path) not in suffixes:
        raise click.UsageError(f"cannot write {path}: its name must end in {', '.join(suffixes)}")
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} already exists; pass --overwrite to replace it{hint}")
    check_folder(path.parent)


def _is_one_image(store: Path) -> bool:
    """Replacing any other folder, such as a Zarr group, would delete files that were not named."""

    def header(name: str) -> Any:
        return json.loads((store / name).read_bytes()) if (store / name).is_file() else {}

    newer, older = header("zarr.json"), header(".zattrs")
    if newer.get("node_type") == "array" or (store / ".zarray").is_file():
        return True
    images = (newer.get("attributes", {}).get("ome") or older).get("multiscales", [])
    own = {dataset["path"] for image in images for dataset in image["datasets"]}
    own |= {"zarr.json", ".zattrs", ".zgroup"} if images else set()
    return {path.name for path in store.iterdir()} <= own


def check_folder(folder: Path) -> None:
    """Raise unless files can be made in `folder`."""
    if not folder.is_dir():
        raise FileNotFoundError(f"there is no folder {folder}; create it first")
    # Not by `tempfile`, which on Windows retries a refusal for ever.
    probe = folder / f".gridcrf-{os.urandom(6).hex()}.partial"
    try:
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise OSError(f"cannot write in the folder {folder}: {error.strerror}") from error


def check_distinct(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Raise if two outputs are the same file, or if one would replace an input, by any name."""
    read: dict[object, Path] = {}
    for source in filter(None, inputs):
        # Replacing a Zarr group would replace an array in it.
        owners = (
            [source, *filter(is_zarr, source.resolve().parents)] if is_zarr(source) else [source]
        )
        read |= dict.fromkeys(map(_identity, owners), source)
    written = set()
    for output in filter(None, outputs):
        if (identity := _identity(output)) in read:
            raise ValueError(
                f"{output} would replace the input {read[identity]}; write it elsewhere"
            )
        if identity in written:
            raise click.UsageError(
                f"two outputs would be written to {output}; give each its own name"
            )
        written.add(identity)


def _identity(path: Path) -> object:
    if not path.exists():
        return path.resolve()
    found = path.stat()
    return (found.st_dev, found.st_ino) if found.st_ino else path.resolve()
