"""What the benchmarks share: timing, tables and the command line."""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")

ENOUGH_SECONDS = 2  # Calls that take this long vary too little to be worth a third.


def timed(function: Callable[[], Result], repeats: int = 3) -> tuple[float, Result]:
    """The least time in seconds over up to `repeats` calls, and the last result.

    A slow function is called only twice. The first call may have had to compile.
    """
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
        if sum(times[1:]) > ENOUGH_SECONDS:
            break
    return min(times), result


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown, a row at a time as the rows arrive."""
    print("| " + " | ".join(header) + " |")
    print("|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def run_sections(usage: str, usual: Sequence[Callable], slow: Sequence[Callable] = ()) -> None:
    """Call the sections that the command line names, or else the usual ones, with its folder."""
    sections = {section.__name__: section for section in [*usual, *slow]}
    parser = argparse.ArgumentParser(description=usage)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", type=sections.__getitem__, help=", ".join(sections))
    arguments = parser.parse_args()
    for section in arguments.sections or usual:
        section(arguments.data)
