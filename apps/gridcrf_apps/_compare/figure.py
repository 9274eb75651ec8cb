"""The figure of a comparison: convergence plots, with each solver's picture below them."""

import itertools
import math
import textwrap
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from gridcrf_apps._compare.gallery import Gallery
from gridcrf_apps._compare.runs import Run
from gridcrf_apps._compare.styles import Style, styles_for
from gridcrf_apps._compare.tables import scores_in
from gridcrf_apps._plots.figure import Figure
from gridcrf_apps._terminal import printable

Curves = dict[str, NDArray[Any]]

_PANEL_INCHES = 3.5
_ROW_INCHES = 2.8
_BOUND_LINE: dict[str, Any] = {"color": "black", "linewidth": 0.9, "linestyle": ":"}
_OUTLIER = 3  # A curve is left off the scale if it ends this many times further out than the rest.
_MOST_DECADES = 7
_MOST_ACROSS = 4


class _Quantity(NamedTuple):
    title: str
    axis: str


_QUANTITIES = {
    "iteration": _Quantity("iterations", "iteration"),
    "seconds": _Quantity("time", "seconds"),
    "energy": _Quantity("Energy", "energy"),
    "gap": _Quantity("Gap", "energy \N{MINUS SIGN} best lower bound"),
    "lower_bound": _Quantity("Lower bound", "energy, and its lower bound"),
    "change": _Quantity("Change", "mean change per pixel"),
    "psnr": _Quantity("PSNR", "PSNR (dB)"),
    "pixel_error": _Quantity("Pixel error", "pixels wrong"),
    "marginal_error": _Quantity("Error of marginals", "mean total variation distance"),
    "log_z_error": _Quantity("Error of log Z", "|log Z \N{MINUS SIGN} exact log Z|"),
}


def draw_comparison(
    runs: dict[str, Run], skipped: list[str], bound: float, gallery: Gallery, title: str | None
) -> Figure:
    styles, panels = styles_for(runs), _panels(runs)
    rows = max(2, math.ceil(len(panels) / _MOST_ACROSS))
    columns = math.ceil(len(panels) / rows)
    width = _PANEL_INCHES * max(columns, 3)
    heights = rows * _ROW_INCHES, gallery.inches_high(width)
    figure = Figure((width, sum(heights) + 0.7), dpi=150, layout="constrained")
    plots, pictures = figure.subfigures(2, squeeze=False, height_ratios=heights).flat
    add_title(figure, title)

    grid, letters = plots.add_gridspec(rows, columns), itertools.cycle(ascii_lowercase)
    for place, (y, x) in enumerate(panels):
        axes = plots.add_subplot(grid[place])
        heading = f"({next(letters)}) {_quantity(y).title} against {_quantity(x).title}"
        axes.set_title(heading, loc="left", fontsize=9.5, parse_math=False)
        _plot(axes, runs, styles, x, y, bound)

    lines = [Line2D([], [], **style.line()) for style in styles.values()]
    lines += [Line2D([], [], **_BOUND_LINE), *(Line2D([], [], linestyle="") for _ in skipped)]
    names = [*runs, "lower bound", *(f"({name} skipped)" for name in skipped)]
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
    gallery.draw(pictures, styles)
    return figure


def add_title(figure: Figure, title: str | None) -> None:
    if title:
        figure.suptitle(textwrap.fill(printable(title), 110), parse_math=False, fontsize=11.5)


def _quantity(name: str) -> _Quantity:
    """A user's metric goes by its own name."""
    shown = printable(name)[:24]
    return _QUANTITIES.get(name) or _Quantity(shown, shown)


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


def _plot(
    axes: Axes, runs: dict[str, Run], styles: dict[str, Style], x: str, y: str, bound: float
) -> None:
    curves: Curves = {}
    for name, run in runs.items():
        values = run.trace.get(y, np.array([np.nan]))
        shown = np.isfinite(values)
        if y == "change":  # Between its improvements, a solver that keeps its best would dip to 0.
            changes_again = np.logical_or.accumulate(values[::-1] > 0)[::-1]
            shown &= (values > 0) | ~changes_again
        if shown.any():
            curves[name] = values[shown]
            marked = sorted({0, shown.sum() - 1})
            places = run.trace[x][shown]
            line = styles[name].line()
            line.update(markevery=marked, gid=printable(name))
            if y == "lower_bound":
                _enclose(axes, places, run.trace["energy"][shown], curves[name], line)
            else:
                axes.plot(places, curves[name], **line)

    axes.set_xscale("log")
    if x == "iteration":
        axes.set_xlim(0.85, 1.2 * max(10, *(run.solution.iterations for run in runs.values())))
    _label_decades(axes)
    if not curves:
        axes.text(0.5, 0.5, "no finite values", transform=axes.transAxes, ha="center", color="0.4")
    elif y == "energy":
        axes.axhline(bound, **_BOUND_LINE)
        _zoom(axes, curves, best=bound, sign=1)
        axes.ticklabel_format(axis="y", useOffset=False, scilimits=(-4, 9))
    elif y == "psnr":
        _zoom(axes, curves, best=max(values.max() for values in curves.values()), sign=-1)
    elif y == "lower_bound":
        axes.axhline(bound, **_BOUND_LINE)
        axes.ticklabel_format(axis="y", useOffset=False, scilimits=(-4, 9))
    elif y in _QUANTITIES:  # Of a user's metric, not even the sign is known.
        values = np.concatenate(list(curves.values()))
        _log_scale(axes, values, as_percent=y == "pixel_error")

    axes.set_xlabel(_quantity(x).axis, fontsize=9.5)
    axes.set_ylabel(_quantity(y).axis, fontsize=9.5, parse_math=False)
    axes.tick_params(which="both", labelsize=8.5)
    axes.grid(color="0.92", linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)


def _enclose(
    axes: Axes, x: NDArray[Any], energy: NDArray[Any], bound: NDArray[Any], line: dict[str, Any]
) -> None:
    """Shade the band between a solver's energy and its own bound: the minimum lies in it."""
    axes.plot(x, energy, **line)
    axes.plot(x, bound, "-.", color=line["color"], linewidth=line["linewidth"], gid=line["gid"])
    axes.fill_between(x, bound, energy, color=line["color"], alpha=0.15, linewidth=0)


def _label_decades(axes: Axes) -> None:
    """Show at least two powers of ten along x, and label nothing between them."""
    low, high = axes.get_xlim()
    if math.floor(math.log10(high)) <= math.ceil(math.log10(low)):
        axes.set_xlim(10 ** math.floor(math.log10(low)), 10 ** math.ceil(math.log10(high)))
    axes.xaxis.set_major_formatter("{x:g}" if low > 1e-4 else ticker.LogFormatterSciNotation())
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())


def _zoom(axes: Axes, curves: Curves, best: float, sign: int) -> None:
    """Fit a linear axis to the bulk of the curves, and name those that end beyond it.

    `sign` is 1 if worse values are higher than `best`, and -1 if they are lower.
    """
    excess = {name: sign * (values - best) for name, values in curves.items()}
    starts = sorted(values[0] for values in excess.values())
    ends = sorted(values[len(values) // 2 :].max() for values in excess.values())
    reach = float(starts[len(starts) // 2])
    for end in ends:
        if end <= _OUTLIER * reach or reach <= 0:
            reach = max(reach, end)
    if not 1e-9 * abs(best) < reach < math.inf:
        return
    beyond = [name for name, values in excess.items() if values[-1] > 1.1 * reach]
    margin = 1.15 + 0.12 * len(beyond)
    axes.set_ylim(*sorted([best - sign * 0.06 * reach, best + sign * margin * reach]))
    arrow = "\N{UPWARDS ARROW}" if sign > 0 else "\N{DOWNWARDS ARROW}"
    notes = [f"{arrow} {printable(name)[:24]} ends at {curves[name][-1]:.6g}" for name in beyond]
    axes.text(
        0.99,
        0.99 if sign > 0 else 0.02,
        "\n".join(notes),
        transform=axes.transAxes,
        ha="right",
        va="top" if sign > 0 else "bottom",
        fontsize=8.5,
        parse_math=False,
        bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
    )


def _log_scale(axes: Axes, values: NDArray[Any], as_percent: bool) -> None:
    """A log scale. If some values are 0, or as good as that, its foot is linear and reaches 0."""
    high = float(values.max()) or 1.0
    top = math.floor(math.log10(high))
    least = float(values[values > 0].min(initial=high))
    bottom = max(math.floor(math.log10(least)), top - _MOST_DECADES)
    if values.min() >= 10.0**bottom:
        axes.set_yscale("log")
        if high < 100 * least:
            axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(ticker.NullFormatter())
    else:
        step, foot = 1 if top - bottom < 6 else 2, 10.0**bottom
        axes.set_yscale("symlog", linthresh=foot, linscale=max(0.4, (top - bottom) / 7))
        axes.set_yticks([0, *(10.0**power for power in range(bottom, top + 2, step))])
        axes.set_ylim(-0.35 * foot, high * (1.3 + 0.2 * (top - bottom)))
    if as_percent:
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
