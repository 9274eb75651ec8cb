"""What the commands show: results on stdout; notes, errors and progress on stderr."""

import errno
import functools
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TextIO

import click

if TYPE_CHECKING:
    from rich.progress import Progress


_PROGRESS_STEPS = 1000


def report(text: str) -> None:
    """Print one line of results."""
    _say(text, sys.stdout)


def note(text: str) -> None:
    """Print one line on stderr, above any progress bar."""
    _say(text, sys.stderr)


@contextmanager
def showing_log() -> Iterator[None]:
    """Show what gridcrf logs as notes. A file may be read twice, so each is shown only once."""
    shown: set[str] = set()

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if (text := record.getMessage()) not in shown:
                shown.add(text)
                note(text)

    logger, handler = logging.getLogger("gridcrf"), Notes()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    """Yield a list that receives the warnings that gridcrf logs in this thread."""
    notes: list[str] = []
    thread = threading.get_ident()

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                notes.append(record.getMessage())

    logger, collector = logging.getLogger("gridcrf"), Collector(logging.WARNING)
    logger.addHandler(collector)
    try:
        yield notes
    finally:
        logger.removeHandler(collector)


@contextmanager
def naming(**names: object) -> Iterator[None]:
    """In an error about one of these arguments of the library, name its file or flag instead."""
    try:
        yield
    except ValueError as error:
        from gridcrf.support import ArgumentError

        if not isinstance(error, ArgumentError) or names.get(error.argument) is None:
            raise
        raise ValueError(f"{names[error.argument]} {error.problem}") from error


def _say(text: str, stream: TextIO) -> None:
    """Neither a name that the console cannot show nor a closed pipe makes the work fail."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    line = printable(text).encode(encoding, "backslashreplace").decode(encoding)
    try:
        print(line, file=stream, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # The second is Windows' for it.
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def printable(text: str) -> str:
    """Escape line breaks, control codes and undecodable bytes, which file names may hold."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def describe(error: Exception) -> str:
    """Word an exception as one line for someone who does not read tracebacks."""
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    message = " ".join(str(error).splitlines())
    if isinstance(error, MemoryError):
        return f"out of memory. {message}".strip()
    if isinstance(error, ValueError | TypeError | OSError | ModuleNotFoundError):
        return message
    return f"{type(error).__name__}: {message}"


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a ``(done, total)`` callable that draws a bar if stderr is a terminal. Bars nest."""
    if not sys.__stderr__ or not sys.__stderr__.isatty():
        yield lambda done, total: None
        return
    bars = _bars()
    with nullcontext() if bars.tasks else bars:
        task = bars.add_task(printable(title), total=None)
        try:
            yield lambda done, total: bars.update(task, completed=done, total=total)
        finally:
            bars.remove_task(task)


def by_frame(title: str, work: Callable[..., Any], frames: Sequence[Any]) -> list[Any]:
    """`work(frame, progress=)` for each frame, which gets its stretch of one progress bar."""
    with progress_bar(title) as progress:

        def share(number: int, done: int, total: int) -> None:
            part = number + done / max(total, 1)
            progress(round(part * _PROGRESS_STEPS), len(frames) * _PROGRESS_STEPS)

        results = []
        for number, frame in enumerate(frames):
            share(number, 0, 1)
            results.append(work(frame, progress=functools.partial(share, number)))
        return results


@functools.cache
def _bars() -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )


def counted(number: int, noun: str) -> str:
    """Such as "1 image" or "2 images"."""
    return f"{number} {noun}{'s' * (number != 1)}"
