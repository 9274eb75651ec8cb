"""The pictures at the foot of the figure: the input, the right answer and each solver's."""

import math
import textwrap
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from gridcrf import GridCRF
from gridcrf.io._depth import Pixels
from gridcrf_apps._compare.runs import Run
from gridcrf_apps._compare.scores import Judge
from gridcrf_apps._compare.styles import Style
from gridcrf_apps._compare.tables import final_score, number
from gridcrf_apps._plots.screen import for_screen
from gridcrf_apps._terminal import printable

_MOST_ACROSS = 5
_STRIP_ASPECT = 1 / 6  # Flatter pictures are stacked as strips.
_STRIP_INCHES = 0.3
_CAPTION_INCHES = 0.3


class Exhibit(NamedTuple):
    name: str
    remark: str
    pixels: Pixels
    is_solver: bool = False


class Gallery(NamedTuple):
    exhibits: list[Exhibit]
    aspect: float

    @classmethod
    def of(
        cls, crf: GridCRF, judge: Judge, runs: dict[str, Run], image: Pixels | None
    ) -> "Gallery":
        """Labels are greys too, so that colour only ever stands for a solver."""
        grey = judge.grey
        if image is None:
            exhibits = [Exhibit("unary alone", "", grey(judge.picture(crf.unary.argmin(-1), None)))]
        else:
            exhibits = [Exhibit("input", "", for_screen(image))]
        if judge.truth is not None:
            exhibits.append(Exhibit("truth", "", grey(judge.truth)))
        elif judge.exact:
            exhibits.append(
                Exhibit("exact minimum", "", grey(judge.picture(judge.exact.labels, None)))
            )
        exhibits += [
            Exhibit(name, _remark(run), grey(run.picture), True) for name, run in runs.items()
        ]
        height, width = exhibits[-1].pixels.shape
        return cls(exhibits, height / width)

    @property
    def grid(self) -> tuple[int, int]:
        count = len(self.exhibits)
        if self.aspect < _STRIP_ASPECT:
            return count, 1
        rows = math.ceil(count / (_MOST_ACROSS if self.aspect < 1.3 else 2 * _MOST_ACROSS))
        return rows, max(math.ceil(count / rows), 4)

    def inches_high(self, width: float) -> float:
        rows, columns = self.grid
        if columns == 1:
            return rows * _STRIP_INCHES
        return rows * (0.95 * width / columns * min(self.aspect, 2) + _CAPTION_INCHES)

    def draw(self, figure: FigureBase, styles: dict[str, Style]) -> dict[str, Axes]:
        """Return each solver's axes."""
        grid, drawn = figure.add_gridspec(*self.grid), {}
        for place, exhibit in enumerate(self.exhibits):
            axes = figure.add_subplot(grid[place])
            self._show(axes, exhibit, styles[exhibit.name] if exhibit.is_solver else None)
            if exhibit.is_solver:
                drawn[exhibit.name] = axes
        return drawn

    def caption(self, axes: Axes, name: str, remark: str) -> None:
        caption = printable(name) + (f": {remark}" if remark else "")
        text: dict[str, Any] = {"parse_math": False, "fontsize": 9.5}
        if self.grid[1] == 1:
            axes.set_ylabel(caption, rotation=0, ha="right", va="center", **text)
        else:
            axes.set_title(textwrap.fill(caption, 26, max_lines=3), pad=4, **text)

    def _show(self, axes: Axes, exhibit: Exhibit, style: Style | None) -> None:
        is_strip = self.grid[1] == 1
        axes.imshow(exhibit.pixels, "gray", vmin=0, vmax=255, aspect="auto" if is_strip else 1)
        axes.set(xticks=[], yticks=[])
        for spine in axes.spines.values():
            spine.set(color=style.color if style else "black", linewidth=2.5 if style else 0.6)
        self.caption(axes, exhibit.name, exhibit.remark)


def _remark(run: Run) -> str:
    for score in "psnr", "pixel_error":
        if score in run.trace:
            return final_score(run, score)
    # With marginals, the picture is not the labelling whose gap is known.
    return f"gap {number(run.trace['gap'][-1])}" if run.solution.marginals is None else ""
