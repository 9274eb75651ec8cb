"""Each solver's colour, marker and dashes, which are the same in every panel and every figure."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

from matplotlib.axes import Axes


class Style(NamedTuple):
    """The marker and the dashes tell solvers apart in greyscale too."""

    color: str
    marker: str
    linestyle: Any
    linewidth: float = 1.4
    zorder: float = 3

    def line(self) -> dict[str, Any]:
        return self._asdict() | {"markersize": 6, "markerfacecolor": "none"}


# Okabe and Ito's colours for colour-blind readers, with grey for their yellow, which is faint on
# paper. Solvers of marginals are dashed, and minimisers solid.
_DASHED = (0, (4, 1.5))
_BUILT_IN = {
    "icm": Style("#e69f00", "v", "-"),
    "gibbs": Style("#777777", "x", _DASHED, linewidth=0.9, zorder=2),  # Noisy, so behind.
    "mean-field": Style("#56b4e9", "s", _DASHED),
    "sum-product": Style("#0072b2", "o", _DASHED),
    "max-product": Style("#cc79a7", "D", "-"),
    "trws": Style("#009e73", "^", "-"),
    "graph-cut": Style("#d55e00", "P", "-"),
    "conjugate-gradients": Style("#009e73", "^", "-"),  # It never meets TRW-S.
}
_OTHER_COLOURS = ("#000000", "#332288", "#999933", "#882255", "#44aa99")
_OTHER_MARKERS = "*<>pXh"


def styles_for(names: Iterable[str]) -> dict[str, Style]:
    others = zip(itertools.cycle(_OTHER_COLOURS), itertools.cycle(_OTHER_MARKERS))
    return {name: _BUILT_IN.get(name) or Style(*next(others), "-.") for name in names}


def frame(axes: Axes, style: Style | None) -> None:
    """Frame a picture in its solver's colour, or thinly in black if it has no solver."""
    axes.set(xticks=[], yticks=[])
    for spine in axes.spines.values():
        spine.set(color=style.color if style else "black", linewidth=2.5 if style else 0.6)
