"""Options and argument types that several commands share."""

import math
from pathlib import Path
from typing import Any

import click

# Spelled out because importing the solvers imports Numba. A test compares the two lists.
SOLVER_NAMES = ("icm", "gibbs", "mean-field", "sum-product", "max-product", "trws", "graph-cut")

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
