"""A model whose pixels form a chain, as the arrays that exact chain inference takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import require_memory
from gridcrf._models.grid import GridCRF, has_table_for_each_edge
from gridcrf.solvers._protocol import Estimate


@dataclass
class OneRow:
    """The state of a solver that needs one iteration: the model, and then the answer."""

    crf: GridCRF
    answer: Estimate | None = None

    @property
    def direction(self) -> int:
        """The only direction that has edges."""
        return int(self.crf._stencil.has_edges.argmax())

    @property
    def along(self) -> slice:
        """Puts numbered pixels in the order in which the edges lead through them, and back."""
        return slice(None, None, self.crf._stencil.numbering.steps[self.direction] or 1)

    def arrays(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]:
        """Unary costs (T, K), tables (1 or T - 1, K, K), and weights (T - 1,) or None."""
        crf, costs = self.crf, self.crf._costs
        require_memory(8 * (3 * crf.unary.size + 3 * crf.n_labels**2), f"solving {crf!r}")
        tables = costs.tables[self.direction, self.along]
        if has_table_for_each_edge(crf) and len(tables) > 1:
            tables = tables[:-1]
        else:
            tables = np.ascontiguousarray(tables[:1])
        weights = None if crf.weights is None else costs.weights[self.direction, self.along][:-1]
        return costs.unary[self.along], tables, weights
