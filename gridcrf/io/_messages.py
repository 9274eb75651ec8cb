"""Errors and log messages, each of which begins with the name of its file."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

_log = logging.getLogger("gridcrf.io")
for _name in _log.name, "imagecodecs", "tifffile":  # With no handler, Python prints a warning.
    logging.getLogger(_name).addHandler(logging.NullHandler())


class UnreadableError(ValueError):
    """A sound file that is refused. The text is the reason, in words that follow its name."""


def remark(path: object, text: str) -> None:
    """Log how a file was understood, where that is open to doubt."""
    _log.info("%s: %s.", path, text)


def warn(path: object, text: str) -> None:
    """Log something that was converted or left out."""
    _log.warning("%s: %s.", path, text)


@contextmanager
def explained(path: object) -> Iterator[None]:
    """Turn a failure to decode `path` into a ValueError that names the file and the cause."""
    try:
        yield
    except UnreadableError as error:
        raise ValueError(f"{path} {error}") from error
    except (MemoryError, ImportError, PermissionError):
        raise
    except Exception as error:  # Decoders raise anything, from SyntaxError to struct.error.
        raise ValueError(
            f"{path} cannot be read, and may be damaged or cut short: {error}"
        ) from error
