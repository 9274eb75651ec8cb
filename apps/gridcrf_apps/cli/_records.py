"""Records of finished results, so that ``--resume`` keeps only those that it can vouch for.

A record is an empty file in the user's own folder for gridcrf. Its name is a digest of a result's
contents and of how that was made, so it says nothing about either, and output folders stay clean.
A record that has not been used for half a year is deleted.
"""

import hashlib
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

_MAX_HASHED_BYTES = 2**28  # A larger file is known by its size and its time of change.
_LIFETIME_SECONDS = 183 * 24 * 3600


def recipe(settings: object, inputs: Iterable[Path | None] = ()) -> str:
    """A digest of some settings and of the contents of some files."""
    parts = [repr(settings), *map(_fingerprint, filter(None, inputs))]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def record(made_by: str, outputs: Iterable[Path]) -> None:
    """With nowhere to keep the record, the results still stand, but cannot be resumed."""
    with suppress(OSError):
        path = _record_path(made_by, outputs)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        _prune(path.parent)


def is_recorded(made_by: str, outputs: Iterable[Path]) -> bool:
    """Whether these files, as they are now, were made by this recipe."""
    with suppress(OSError):
        path = _record_path(made_by, outputs)
        if path.exists():
            with suppress(OSError):  # A folder that is read-only still vouches for the result.
                path.touch()
            return True
    return False


def _prune(folder: Path) -> None:
    """Each new record clears one of the 256 folders, so no run has to list all the records."""
    for path in folder.iterdir():
        if time.time() - path.stat().st_mtime > _LIFETIME_SECONDS:
            path.unlink()


def _record_path(made_by: str, outputs: Iterable[Path]) -> Path:
    digest = recipe(made_by, outputs)
    return Path(click.get_app_dir("gridcrf"), "results", digest[:2], digest[2:32])


def _fingerprint(path: Path) -> object:
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        return [(file.relative_to(path).as_posix(), *_size_and_time(file)) for file in files]
    if path.stat().st_size > _MAX_HASHED_BYTES:
        return _size_and_time(path)
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _size_and_time(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_size, found.st_mtime_ns
