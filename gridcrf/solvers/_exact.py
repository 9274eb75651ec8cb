"""Exact inference on a narrow lattice."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import require_memory
from gridcrf._engine.chain import ForbiddenChainError
from gridcrf._models.gaussian import GaussianCRF
from gridcrf._models.grid import GridCRF, edge_costs
from gridcrf.solvers._elimination import Elimination, NoLabellingError, orders, table_axes
from gridcrf.solvers._gaussian.elimination import BlockElimination
from gridcrf.solvers._max_product import MaxProduct
from gridcrf.solvers._one_row import OneRow
from gridcrf.solvers._protocol import Estimate, UnsupportedModelError
from gridcrf.solvers._sum_product import SumProduct

_MOST_ENTRIES = 2**28
_MOST_PIXELS = 2**16  # However small its table, a pixel takes about 0.1 ms.

_Answer = Callable[[], Estimate]  # Does the work at its first call.


@dataclass(frozen=True)
class Exact:
    """The best labels, the marginals and log Z, by variable elimination along the long side.

    It runs one iteration, in float64. `labels` has the least energy, which is also `lower_bound`.

    Each pixel needs a table of about `K ** (short side + 1)` entries. A model is refused at once if
    its tables would hold more than 2**28 entries in all, or if it has more than 65,536 pixels. With
    4 neighbours, that allows 2 labels on 18x28 or 10x6000, and 4 on 9x28. A chain has no limit.

    A `GaussianCRF` gets its means, variances and log Z. It is refused if its pixels times its short
    side squared exceed 2**32, which allows 256x256, or a volume of 23x23x23. Edges that skip rows
    count as a longer short side.
    """

    max_iter: ClassVar[int] = 1

    def start(self, crf: GridCRF | GaussianCRF, init: NDArray[Any] | None, seed: int) -> _Answer:
        if isinstance(crf, GaussianCRF):
            return cache(BlockElimination(crf).solve)
        order = None if crf._stencil.is_chain else _cheapest_order(crf)
        return cache(partial(self._solve, crf, order))

    def step(self, state: _Answer) -> float:
        state()
        return 0.0

    def result(self, state: _Answer) -> Estimate:
        return state()

    def _solve(self, crf: GridCRF, order: NDArray[np.intp] | None) -> Estimate:
        try:
            if order is None:  # On a chain, belief propagation is the same algorithm, compiled.
                found = SumProduct().result(OneRow(crf))
                found = replace(found, labels=MaxProduct().result(OneRow(crf)).labels)
            else:
                model = Elimination(crf, order)
                marginals, log_z = model.marginals_and_log_z()
                found = Estimate(model.best_labels(), marginals, log_z=log_z)
        except (NoLabellingError, ForbiddenChainError):
            raise UnsupportedModelError(
                f"every labelling of {crf!r} is forbidden, so it has no minimum and no marginals: "
                'make the forbidden costs finite, or use "icm" for a labelling of infinite energy'
            ) from None
        return replace(found, lower_bound=crf.energy(found.labels))


def _cheapest_order(crf: GridCRF) -> NDArray[np.intp]:
    """The numbering of the pixels whose tables are the smallest, if they are within the limit."""
    instead = 'use "trws" for the best labels, or "sum-product" for marginals'
    if math.prod(crf.shape) > _MOST_PIXELS:
        raise UnsupportedModelError(
            f'{crf!r} is too large for "exact", whose limit is {_MOST_PIXELS:,} pixels: {instead}'
        )
    count, weights = max(crf.n_labels, 2), edge_costs(crf)[0]

    def log2_entries(order: NDArray[np.intp]) -> float:
        sizes = math.log2(count) * table_axes(order, crf._stencil, weights)
        return float(np.logaddexp2.reduce(sizes))

    order = min(orders(crf.shape), key=log2_entries)
    power = log2_entries(order)
    if power > math.log2(_MOST_ENTRIES):
        raise UnsupportedModelError(
            f'{crf!r} is too wide for "exact": its tables would hold 2**{power:.1f} entries, and '
            f"the limit is 2**{math.log2(_MOST_ENTRIES):.0f}. Narrow it, or {instead}"
        )
    # Every message is kept, and a step holds a few tables besides.
    largest = count ** int(table_axes(order, crf._stencil, weights).max())
    require_memory(8 * (2**power / count + 4 * largest), f"solving {crf!r} exactly")
    return order
