"""Options and argument types that several commands share."""

import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gridcrf.io._options import Reading
from gridcrf_apps._solvers import SOLVER_NAMES

# An unreadable file is a failure (exit code 1, and a batch goes on), not bad usage.
PATH = click.Path(path_type=Path, readable=False)


class FiniteRange(click.FloatRange):
    """A range of floats that refuses ``nan`` and ``inf``."""

    name = "number"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        number = float(super().convert(value, param, ctx))
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


solver = click.option(
    "--solver",
    type=click.Choice(SOLVER_NAMES),
    metavar="NAME",
    help=f"One of {', '.join(SOLVER_NAMES)}. By default, the best for the job.",
)
strength = click.option(
    "--strength",
    type=FiniteRange(min=0),
    default=1.0,
    show_default=True,
    help="Above 1 is smoother; below 1 keeps more detail.",
)
seed = click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Seed of the random numbers, where any are drawn.",
)
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Work in chunks on the Dask cluster at this address, such as tcp://head-node:8786.",
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace files that already exist.")
resume = click.option(
    "--resume", is_flag=True, help="Keep the results that a folder holds already, and do the rest."
)


def format_name(suffixes: tuple[str, ...], text: str) -> Callable[..., Any]:
    choices = click.Choice([suffix[1:] for suffix in suffixes], case_sensitive=False)
    return click.option("--format", "format_name", type=choices, metavar="SUFFIX", help=text)


def objects(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option(
            "--background",
            type=int,
            metavar="CLASS",
            help="The class that is no object. By default 0, or the one along most of the border.",
        ),
        click.option(
            "--split", is_flag=True, help="Separate touching objects, and number them in the mask."
        ),
        click.option(
            "--objects",
            type=PATH,
            metavar="TABLE",
            help="List each object's class, size, centre and brightness in this .csv file.",
        ),
    ):
        command = option(command)
    return command


def reading(command: Callable[..., None]) -> Callable[..., None]:
    """The flags that say what a file's axes are. The command gets them as one `reading`."""

    @click.option(
        "--volume/--pages",
        default=None,
        help="Take a stack as one volume, or page by page. By default the file decides.",
    )
    @click.option(
        "--axes",
        metavar="ZCYX",
        help="The file's axes in order: T time, Z depth, C channel, Y row, X column, P page.",
    )
    @click.option(
        "--spacing",
        metavar="Z,Y,X",
        help="A voxel's size, or Y,X for a pixel's, perhaps with a unit: 2,0.5,0.5um.",
    )
    @functools.wraps(command)
    def with_reading(
        volume: bool | None, axes: str | None, spacing: str | None, **others: Any
    ) -> None:
        command(reading=Reading(volume, _checked_axes(axes), *_lengths(spacing)), **others)

    return with_reading


def _checked_axes(text: str | None) -> str | None:
    if text is None:
        return None
    axes = text.upper()
    if not set("YX") <= set(axes) <= set("TZCYXSPQ") or len(set(axes)) < len(axes):
        raise click.UsageError(
            f"--axes must be Y, X and any of T, Z, C and P, each once, such as ZCYX; got {text!r}"
        )
    return axes


def _lengths(text: str | None) -> tuple[tuple[float, ...] | None, str | None]:
    if text is None:
        return None, None
    number = r" *(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)? *"
    found = re.fullmatch(rf"({number}(?:,{number}){{1,2}})([^\W\d]*)", text)
    lengths = tuple(map(float, found[1].split(","))) if found else ()
    if not found or not all(0 < length < math.inf for length in lengths):
        raise click.UsageError(
            f"--spacing must be two or three sizes above 0, such as 2,0.5,0.5um; got {text!r}"
        )
    return lengths, found[2] or None
