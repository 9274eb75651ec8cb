"""Each solver's colour, marker and dashes, which are the same in every panel and every figure."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple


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
}
_OTHER_COLOURS = ("#000000", "#332288", "#999933", "#882255", "#44aa99")
_OTHER_MARKERS = "*<>pXh"


def styles_for(names: Iterable[str]) -> dict[str, Style]:
    others = zip(itertools.cycle(_OTHER_COLOURS), itertools.cycle(_OTHER_MARKERS))
    return {name: _BUILT_IN.get(name) or Style(*next(others), "-.") for name in names}
