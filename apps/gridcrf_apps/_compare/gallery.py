"""The pictures at the foot of the figure: the input, the right answer and each solver's."""

import math
import textwrap
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from gridcrf.support import for_screen
from gridcrf_apps._compare.pictures import Pixels
from gridcrf_apps._compare.runs import Run
from gridcrf_apps._compare.scorers import Scorer
from gridcrf_apps._compare.styles import Style, frame
from gridcrf_apps._compare.tables import final_score, number
from gridcrf_apps._terminal import printable

_MOST_ACROSS = 6
_STRIP_ASPECT = 1 / 6  # Flatter pictures are stacked as strips.
_STRIP_INCHES = 0.3
_CAPTION_INCHES = 0.3
_MOST_RULED = 20  # A picture with no more pixels along a side has lines between them.


class Thumbnail(NamedTuple):
    """One picture of the gallery."""

    name: str
    remark: str
    pixels: Pixels
    is_solver: bool = False


class Gallery(NamedTuple):
    """Pictures in rows. Labels are greys, so that a frame's colour stands for its solver."""

    thumbnails: list[Thumbnail]
    aspect: float

    @classmethod
    def of(cls, scorer: Scorer, runs: dict[str, Run], image: Pixels | None) -> "Gallery":
        if image is None:
            shown = [Thumbnail("unary alone", "", scorer.to_8bit(scorer.observed()))]
        else:
            shown = [Thumbnail("input", "", for_screen(image))]
        height, width = scorer.plane(scorer.observed()).shape[:2]
        if scorer.truth is not None:
            shown.append(Thumbnail("truth", "", scorer.to_8bit(scorer.truth)))
        elif scorer.exact:
            minimum = scorer.picture(replace(scorer.exact, marginals=None))
            shown.append(Thumbnail("exact minimum", "", minimum))
        for name, run in runs.items():
            shown.append(Thumbnail(name, _remark(run), scorer.picture(run.solution), True))
        return cls(shown, height / width)

    @property
    def grid(self) -> tuple[int, int]:
        count = len(self.thumbnails)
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
        for place, thumbnail in enumerate(self.thumbnails):
            axes = figure.add_subplot(grid[place])
            self._show(axes, thumbnail, styles[thumbnail.name] if thumbnail.is_solver else None)
            if thumbnail.is_solver:
                drawn[thumbnail.name] = axes
        return drawn

    def caption(self, axes: Axes, name: str, remark: str) -> None:
        caption = printable(name) + (f": {remark}" if remark else "")
        text: dict[str, Any] = {"parse_math": False, "fontsize": 9.5}
        if self.grid[1] == 1:
            axes.set_ylabel(caption, rotation=0, ha="right", va="center", **text)
        else:
            axes.set_title(textwrap.fill(caption, 30, max_lines=3), pad=4, **text)

    def _show(self, axes: Axes, thumbnail: Thumbnail, style: Style | None) -> None:
        is_strip = self.grid[1] == 1
        axes.imshow(thumbnail.pixels, "gray", vmin=0, vmax=255, aspect="auto" if is_strip else 1)
        frame(axes, style)
        height, width = thumbnail.pixels.shape[:2]
        if max(height, width) <= _MOST_RULED:
            rule: dict[str, Any] = {"colors": "0.5", "linewidth": 0.5}
            axes.hlines(np.arange(1, height) - 0.5, -0.5, width - 0.5, **rule)
            axes.vlines(np.arange(1, width) - 0.5, -0.5, height - 0.5, **rule)
        self.caption(axes, thumbnail.name, thumbnail.remark)


def _remark(run: Run) -> str:
    for score in "psnr", "pixel_error":
        if score in run.trace:
            return final_score(run, score)
    if run.solution.marginals is not None or run.solution.variance is not None:
        return ""  # The picture may be an average, and not the labelling whose gap is known.
    return f"gap {number(run.trace['gap'][-1])}"
