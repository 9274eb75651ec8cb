"""Options and argument types that several commands share."""

import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click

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


def whole_numbers(
    _: click.Context, option: click.Parameter, text: str | None
) -> tuple[int, ...] | None:
    """The callback of an option such as ``--keep 1,3``."""
    if text is None:
        return None
    if not re.fullmatch(r" *-?\d{1,9} *(, *-?\d{1,9} *)*", text):
        raise click.BadParameter(f"{text!r} is not whole numbers, as in {option.metavar}.")
    return tuple(map(int, text.split(",")))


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
    "--resume",
    is_flag=True,
    help="Keep the results that were made from the same inputs and settings, and do the rest.",
)
save_probabilities = click.option(
    "--save-probabilities",
    type=PATH,
    metavar="PATH",
    help="Also write the (H, W, K) probabilities: a file such as .npy or .tif, or a folder.",
)


def format_name(suffixes: tuple[str, ...], text: str) -> Callable[..., Any]:
    choices = click.Choice([suffix[1:] for suffix in suffixes], case_sensitive=False)
    return click.option("--format", "format_name", type=choices, metavar="SUFFIX", help=text)


def flag_names() -> dict[str, str]:
    """The running command's flags, by the name of the library's keyword that each one sets."""
    context = click.get_current_context(silent=True)
    options = (each for each in context.command.params if each.opts[0][0] == "-") if context else ()
    return {str(option.name): max(option.opts, key=len) for option in options}


class Reading(NamedTuple):
    """What the user says of the input files, as keywords of `gridcrf.io.read`."""

    volume: bool | None = None
    axes: str | None = None
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    series: str | None = None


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
    @click.option(
        "--series",
        metavar="NAME",
        help="One of several: a DICOM series' number or description, or an array in a .npz.",
    )
    @functools.wraps(command)
    def with_reading(
        volume: bool | None,
        axes: str | None,
        spacing: str | None,
        series: str | None,
        **others: Any,
    ) -> None:
        command(reading=Reading(volume, _checked_axes(axes), *_lengths(spacing), series), **others)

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
