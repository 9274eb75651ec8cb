"""What the commands show: results on stdout; notes, errors and progress on stderr."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.progress import Progress


def report(text: str) -> None:
    """Print one line of results."""
    print(printable(text), flush=True)


def note(text: str) -> None:
    """Print one line on stderr, above any progress bar."""
    print(printable(text), file=sys.stderr, flush=True)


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
    if isinstance(error, ValueError | TypeError | OSError):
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
