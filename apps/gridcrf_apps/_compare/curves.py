"""One convergence plot: a column of each solver's trace, against iterations or seconds."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from numpy.typing import NDArray

from gridcrf_apps._compare.runs import Run
from gridcrf_apps._compare.styles import Style
from gridcrf_apps._terminal import printable

Curves = dict[str, NDArray[Any]]

BOUND_LINE: dict[str, Any] = {"color": "black", "linewidth": 0.9, "linestyle": ":"}
_OUTLIER = 3  # A curve is left off the scale if it ends this many times further out than the rest.
_MOST_DECADES = 7


class Quantity(NamedTuple):
    title: str
    axis: str


_QUANTITIES = {
    "iteration": Quantity("iterations", "iteration"),
    "seconds": Quantity("time", "seconds"),
    "energy": Quantity("Energy", "energy"),
    "gap": Quantity("Gap", "energy \N{MINUS SIGN} best lower bound"),
    "lower_bound": Quantity("Lower bound", "energy, and its lower bound"),
    "change": Quantity("Change", "mean change per pixel"),
    "psnr": Quantity("PSNR", "PSNR (dB)"),
    "pixel_error": Quantity("Pixel error", "pixels wrong"),
    "marginal_error": Quantity("Error of marginals", "mean total variation distance"),
    "mean_error": Quantity("Error of means", "root mean square error"),
    "variance_error": Quantity("Error of variances", "mean relative error"),
    "log_z_error": Quantity("Error of log Z", "|log Z \N{MINUS SIGN} exact log Z|"),
}


def quantity(name: str) -> Quantity:
    """A user's metric goes by its own name."""
    shown = printable(name)[:24]
    return _QUANTITIES.get(name) or Quantity(shown, shown)


def plot_traces(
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
        axes.axhline(bound, **BOUND_LINE)
        _zoom(axes, curves, best=bound, sign=1)
        axes.ticklabel_format(axis="y", useOffset=False, scilimits=(-4, 9))
    elif y == "psnr":
        _zoom(axes, curves, best=max(values.max() for values in curves.values()), sign=-1)
    elif y == "lower_bound":
        axes.axhline(bound, **BOUND_LINE)
        axes.ticklabel_format(axis="y", useOffset=False, scilimits=(-4, 9))
    elif y in _QUANTITIES:  # Of a user's metric, not even the sign is known.
        values = np.concatenate(list(curves.values()))
        _log_scale(axes, values, as_percent=y in ("pixel_error", "variance_error"))

    axes.set_xlabel(quantity(x).axis, fontsize=9.5)
    axes.set_ylabel(quantity(y).axis, fontsize=9.5, parse_math=False)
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
