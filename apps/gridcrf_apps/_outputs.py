"""Check an output before the work starts, so that neither the work nor a file is lost."""

import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import click

from gridcrf import io

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def check_output(path: Path, suffixes: Sequence[str], *, overwrite: bool, hint: str = "") -> None:
    """Raise unless a file can be written at `path`, in a format named in `suffixes`."""
    suffix = io.split_name(path)[1]
    if path.is_dir() and suffix != ".zarr":
        raise IsADirectoryError(f"{path} is a folder; name a file to write")
    if suffix not in suffixes:
        raise click.UsageError(f"cannot write {path}: its name must end in {', '.join(suffixes)}")
    if suffix in io.suffixes("image"):
        io.check_writable(path)
    if os.path.lexists(path) and not overwrite:
        raise FileExistsError(f"{path} already exists; pass --overwrite to replace it{hint}")
    check_folder(path.parent)


def save_with(save: Callable[[Path], object], path: Path, *, overwrite: bool) -> None:
    """Let a function that would replace any file write `path`, unless another run made it first."""
    from gridcrf.support import atomic_write

    with tempfile.TemporaryDirectory() as folder:
        save(draft := Path(folder, f"draft{path.suffix}"))
        with atomic_write(path, overwrite=overwrite) as stream:
            stream.write(draft.read_bytes())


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
        # Replacing a Zarr store would replace an input that lies in it.
        stores = (each for each in source.resolve().parents if each.suffix.lower() == ".zarr")
        read |= dict.fromkeys(map(_identity, [source, *stores]), source)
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
