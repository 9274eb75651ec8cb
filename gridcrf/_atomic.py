"""Write a file all or not at all."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


class _Stream(io.BufferedRandom):
    """It hides its descriptor, since Pillow would write to that and overlook a full disk."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def partial_path(target: Path) -> Path:
    """A hidden name beside `target`, for work that is not finished."""
    return target.with_name(f".gridcrf-{os.urandom(6).hex()}.partial")


def inherit_permissions(old: Path, new: Path) -> None:
    """Give `new` the mode of the file that it replaces, and its owner as far as that is allowed."""
    if not old.exists():
        return
    before = old.stat()
    for user, group in [(-1, before.st_gid), (before.st_uid, -1)] if hasattr(os, "chown") else []:
        with suppress(OSError):
            os.chown(new, user, group)
    shutil.copymode(old, new)


@contextmanager
def atomic_write(path: Path, *, overwrite: bool = True) -> Iterator[BinaryIO]:
    """Yield a stream whose contents become the file `path` only if the block finishes.

    Without `overwrite`, it raises `FileExistsError` if the file is there by then, even if another
    process made it a moment before.
    """
    target = path.resolve()  # Write through a link, as open() would.
    partial = partial_path(target)
    mode = 0o600 if target.exists() else 0o666  # What is replaced may be private.
    try:
        raw = io.FileIO(partial, "x+", opener=lambda name, flags: os.open(name, flags, mode))
        with _Stream(raw) as stream:
            yield stream
            stream.flush()
            os.fsync(raw.fileno())
        inherit_permissions(target, partial)
        if not overwrite:
            target.touch(exist_ok=False)  # Only one process can claim the name.
        partial.replace(target)
    except FileExistsError:
        raise FileExistsError(f"{path} already exists; pass --overwrite to replace it") from None
    except OSError as error:
        reason = error.strerror or f"{error} (is the disk full?)"
        raise OSError(f"cannot write {path}: {reason}") from error
    finally:
        partial.unlink(missing_ok=True)
