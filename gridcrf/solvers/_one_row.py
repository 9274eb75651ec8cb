"""A 1 x T or T x 1 model as the arrays that exact chain inference takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import require_memory
from gridcrf._model import GridCRF, edge_costs
from gridcrf.solvers._protocol import Estimate


@dataclass
class OneRow:
    """The state of a solver that needs one iteration: the model, and then the answer."""

    crf: GridCRF
    answer: Estimate | None = None

    @property
    def direction(self) -> int:
        """The only direction that has edges: right or down."""
        return int(self.crf.shape[0] > 1)

    def arrays(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]:
        """Unary costs (T, K), tables (1 or T - 1, K, K), and weights (T - 1,) or None."""
        crf, count = self.crf, self.crf.n_labels
        require_memory(8 * (3 * crf.unary.size + 3 * count**2), f"solving {crf!r}")
        tables = edge_costs(crf)[1][self.direction]
        if np.ndim(crf.pairwise) == 5 and crf.shape != (1, 1):  # type: ignore[arg-type]
            tables = tables.reshape(-1, count, count)[:-1]
        else:
            tables = np.ascontiguousarray(tables[0, :1])
        weights = None if crf.weights is None else crf.weights[self.direction].ravel()[:-1]
        return crf.unary.reshape(-1, count), tables, weights
