"""The figure of a comparison: convergence plots, and below them each solver's picture."""

import itertools
import math
import textwrap
from string import ascii_lowercase

from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D

from gridcrf_apps._compare.curves import BOUND_LINE, plot_traces, quantity
from gridcrf_apps._compare.gallery import Gallery
from gridcrf_apps._compare.marginals import Marginals
from gridcrf_apps._compare.runs import Run
from gridcrf_apps._compare.styles import Style, styles_for
from gridcrf_apps._compare.tables import scores_in
from gridcrf_apps._plots.figure import Figure
from gridcrf_apps._terminal import printable

_PANEL_INCHES = 3.5
_ROW_INCHES = 2.8
_MARGINALS_INCHES = 13
_MOST_ACROSS = 4


def draw_comparison(
    runs: dict[str, Run],
    skipped: list[str],
    bound: float,
    gallery: Gallery,
    marginals: list[Marginals],
    title: str | None,
) -> Figure:
    styles, panels = styles_for(runs), _panels(runs)
    rows = max(2, math.ceil(len(panels) / _MOST_ACROSS))
    columns = math.ceil(len(panels) / rows)
    width = _PANEL_INCHES * max(columns, 3)
    heights = [rows * _ROW_INCHES, gallery.inches_high(width)]
    heights += [part.inches_high(width) for part in marginals]
    figure = Figure((width, sum(heights) + 0.7), dpi=150, layout="constrained")
    subfigures = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)
    plots, pictures, *below = subfigures.flat
    add_title(figure, title)

    grid, letters = plots.add_gridspec(rows, columns), itertools.cycle(ascii_lowercase)
    for place, (y, x) in enumerate(panels):
        axes = plots.add_subplot(grid[place])
        heading = f"({next(letters)}) {quantity(y).title} against {quantity(x).title}"
        axes.set_title(heading, loc="left", fontsize=9.5, parse_math=False)
        plot_traces(axes, runs, styles, x, y, bound)

    _add_legend(plots, styles, skipped)
    gallery.draw(pictures, styles)
    for part, subfigure in zip(marginals, below, strict=True):
        part.draw(subfigure, styles, width)
    return figure


def draw_marginals(
    marginals: list[Marginals], styles: dict[str, Style], title: str | None
) -> Figure:
    width = _MARGINALS_INCHES
    heights = [part.inches_high(width) for part in marginals]
    figure = Figure((width, sum(heights) + 0.4 * bool(title)), dpi=150, layout="constrained")
    add_title(figure, title)
    subfigures = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)
    for part, subfigure in zip(marginals, subfigures.flat, strict=True):
        part.draw(subfigure, styles, width)
    return figure


def _add_legend(plots: FigureBase, styles: dict[str, Style], skipped: list[str]) -> None:
    lines = [Line2D([], [], **style.line()) for style in styles.values()]
    lines += [Line2D([], [], **BOUND_LINE), *(Line2D([], [], linestyle="") for _ in skipped)]
    names = [*styles, "lower bound", *(f"({name} skipped)" for name in skipped)]
    names = [textwrap.fill(printable(name), 40) for name in names]
    across = (
        len(names)
        if sum(len(name) + 7 for name in names) < 150
        else 130 // (max(map(len, names)) + 7)
    )
    legend = plots.legend(
        lines,
        names,
        loc="outside upper center",
        ncols=across,
        frameon=False,
        fontsize=9.5,
        columnspacing=1.3,
        handletextpad=0.5,
        handlelength=2.4,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def add_title(figure: Figure, title: str | None) -> None:
    if title:
        figure.suptitle(textwrap.fill(printable(title), 110), parse_math=False, fontsize=11.5)


def _panels(runs: dict[str, Run]) -> list[tuple[str, str]]:
    """(y, x) for an even number of panels."""
    panels = [("energy", "iteration"), ("energy", "seconds"), ("gap", "seconds")]
    if any("lower_bound" in run.trace for run in runs.values()):
        panels.append(("lower_bound", "iteration"))
    panels.append(("change", "iteration"))
    for score in scores_in(runs):
        # Where the exact answer is known, the lattice is so small that time is mostly overhead.
        panels.append((score, "seconds" if score in ("psnr", "pixel_error") else "iteration"))
    if len(panels) % 2:
        panels.insert(3, ("gap", "iteration"))
    return panels
