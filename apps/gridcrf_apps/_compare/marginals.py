"""Each solver's marginals beside the exact ones: as maps, and plotted against them."""

import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from numpy.typing import NDArray

from gridcrf import Solution
from gridcrf_apps._compare.runs import Run
from gridcrf_apps._compare.scorers import LabelScorer, Scorer
from gridcrf_apps._compare.styles import Style, frame
from gridcrf_apps._compare.tables import final_score
from gridcrf_apps._terminal import printable

_ToMap = Callable[[NDArray[Any]], NDArray[Any]]
_Gathered = tuple[NDArray[Any] | None, dict[str, NDArray[Any]], dict[str, str]]

_FLAT_ASPECT = 0.4  # Maps that are flatter than this are stacked.
_PLOT_INCHES = 2.9  # The width of the plot against the exact values.
_COLOUR_BAR_INCHES = 0.8
_CAPTION_INCHES = 0.6
_CELL_INCHES = 0.24  # A pixel drawn this large has its probability written in it.
_MOST_POINTS = 400
_EXACT_LINE: dict[str, Any] = {"color": "black", "linewidth": 0.9, "zorder": 1}


class Marginals(NamedTuple):
    """One number for each pixel, such as a probability or a variance, as each solver finds it."""

    title: str
    exact: NDArray[Any] | None
    found: dict[str, NDArray[Any]]
    errors: dict[str, str]
    limits: tuple[float, float]
    colours: str
    is_probability: bool = False

    @property
    def maps(self) -> list[tuple[str | None, NDArray[Any]]]:
        """Each map and its solver. The exact one, which has none, comes first."""
        return [*([] if self.exact is None else [(None, self.exact)]), *self.found.items()]

    @property
    def aspect(self) -> float:
        height, width = self.maps[0][1].shape
        return float(height / width)

    @property
    def is_chain(self) -> bool:
        return len(self.maps[0][1]) == 1

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of maps."""
        return (len(self.maps), 1) if self.aspect < _FLAT_ASPECT else (1, len(self.maps))

    def inches_high(self, width: float) -> float:
        if self.is_chain:
            return _PLOT_INCHES
        map_height = self._map_inches(width) * min(self.aspect, 2)
        return max(_PLOT_INCHES, self.grid[0] * (map_height + _CAPTION_INCHES))

    def draw(self, figure: FigureBase, styles: dict[str, Style], width: float) -> None:
        """Fill a figure that is `width` inches wide."""
        if self.exact is not None:
            ratios = width - _PLOT_INCHES, _PLOT_INCHES
            figure, beside = figure.subfigures(1, 2, squeeze=False, width_ratios=ratios).flat
            self._plot_against(self.exact, beside.add_subplot(), styles)
        if self.is_chain:
            self._plot_along(figure.add_subplot(), styles)
        else:
            self._draw_maps(figure, styles, self._map_inches(width))

    def _map_inches(self, width: float) -> float:
        room = width - _COLOUR_BAR_INCHES - (0 if self.exact is None else _PLOT_INCHES)
        return min(0.95 * room / self.grid[1], 3.5 / min(self.aspect, 1))

    def _caption(self, name: str | None) -> str:
        if name is None:
            return "exact"
        error = f"\nerror {self.errors[name]}" if name in self.errors else ""
        return textwrap.shorten(printable(name), 26, placeholder="...") + error

    def _draw_maps(self, figure: FigureBase, styles: dict[str, Style], inches: float) -> None:
        panels = figure.subplots(*self.grid, squeeze=False).ravel()
        for axes, (name, values) in zip(panels, self.maps, strict=True):
            image = axes.imshow(values, self.colours, clim=self.limits)
            caption = self._caption(name)
            caption = caption.replace("\n", ", ") if self.grid[0] > 1 else caption
            axes.set_title(caption, fontsize=9.5, parse_math=False)
            frame(axes, None if name is None else styles[name])
            if self.is_probability and inches / max(values.shape) >= _CELL_INCHES:
                _write_probabilities(axes, values)
        bar = figure.colorbar(image, ax=panels, shrink=0.7, pad=0.015, aspect=16)
        bar.set_label(self.title, fontsize=9.5)
        bar.ax.tick_params(labelsize=8.5)

    def _plot_along(self, axes: Axes, styles: dict[str, Style]) -> None:
        """A chain's maps would be one pixel high, so its values are drawn as curves."""
        for name, (values,) in self.maps:
            line = _EXACT_LINE if name is None else styles[name].line() | {"markevery": 0.15}
            axes.plot(values, **line)
        captions = [self._caption(name).replace("\n", ", ") for name, _ in self.maps]
        legend = axes.legend(
            axes.lines,
            captions,
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=min(len(captions), 3),
            frameon=False,
            fontsize=8.5,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
        _label(axes, "step along the chain", self.title)

    def _plot_against(self, exact: NDArray[Any], axes: Axes, styles: dict[str, Style]) -> None:
        """A solver that is right lies on the diagonal."""
        chosen = np.random.default_rng(0).permutation(exact.size)[:_MOST_POINTS]
        axes.plot(self.limits, self.limits, **_EXACT_LINE)
        for name, values in self.found.items():
            points: dict[str, Any] = styles[name].line() | {"linestyle": "", "markersize": 4}
            axes.plot(exact.flat[chosen], values.flat[chosen], markeredgewidth=0.7, **points)
        axes.set_box_aspect(1)
        _label(axes, f"exact {self.title}", "the solver's")


def marginals_of(scorer: Scorer, runs: dict[str, Run]) -> list[Marginals]:
    """A Gaussian field's means and variances, or else probabilities: those that any run has."""

    def gather(field: str, score: str, to_map: _ToMap) -> _Gathered:
        def map_of(solution: Solution) -> NDArray[Any]:
            return scorer.plane(to_map(getattr(solution, field)))

        having = {n: run for n, run in runs.items() if getattr(run.solution, field) is not None}
        return (
            map_of(scorer.exact) if scorer.exact else None,
            {name: map_of(run.solution) for name, run in having.items()},
            {name: final_score(run, score) for name, run in having.items() if score in run.trace},
        )

    def over_channels(values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(values.reshape(*scorer.shape, -1).mean(axis=-1))

    if isinstance(scorer, LabelScorer):
        title, probability = _shown_probability(scorer)
        probabilities = gather("marginals", "marginal_error", probability)
        rows = [Marginals(title, *probabilities, (0, 1), "RdBu_r", is_probability=True)]
    else:
        exact, found, errors = gather("variance", "variance_error", over_channels)
        maps = found.values() if exact is None else [exact]
        largest = max((float(values.max()) for values in maps), default=0) or 1
        rows = [
            Marginals("mean", *gather("mean", "mean_error", over_channels), scorer.limits, "gray"),
            Marginals("variance", exact, found, errors, (0, largest), "viridis"),
        ]
    return [row for row in rows if row.found]


def _shown_probability(scorer: LabelScorer) -> tuple[str, _ToMap]:
    """Which label's probability to show at each pixel, as a title and a function of marginals."""
    if scorer.crf.n_labels == 2:
        return "P(label 1)", lambda marginals: marginals[..., 1]
    if scorer.exact is None or scorer.exact.marginals is None:
        return "P(likeliest label)", lambda marginals: marginals.max(axis=-1)
    likeliest = scorer.exact.marginals.argmax(axis=-1, keepdims=True)
    return "P(likeliest label)", lambda each: np.take_along_axis(each, likeliest, -1)[..., 0]


def _write_probabilities(axes: Axes, probabilities: NDArray[Any]) -> None:
    for (row, column), value in np.ndenumerate(probabilities):
        colour = "white" if abs(value - 0.5) > 0.3 else "black"
        text = f"{value:.2f}".removeprefix("0").replace("1.00", "1")
        axes.text(column, row, text, color=colour, fontsize=7.5, ha="center", va="center")


def _label(axes: Axes, x: str, y: str) -> None:
    axes.set_xlabel(x, fontsize=9.5)
    axes.set_ylabel(y, fontsize=9.5)
    axes.tick_params(labelsize=8.5)
    axes.spines[["top", "right"]].set_visible(False)
