"""Write a file all or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def partial_path(target: Path) -> Path:
    """A hidden name beside `target`, for work that is not finished."""
    return target.with_name(f".gridcrf-{os.urandom(6).hex()}.partial")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream whose contents become the file `path` only if the block finishes."""
    target = path.resolve()  # Write through a link, as open() would.
    partial = partial_path(target)
    try:
        with partial.open("x+b") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        reason = error.strerror or f"{error} (is the disk full?)"
        raise OSError(f"cannot write {path}: {reason}") from error
    finally:
        partial.unlink(missing_ok=True)
