"""Which minimiser `solve` uses when it is given none."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._model import GridCRF, is_chain
from gridcrf.solvers._graph_cut import GraphCut
from gridcrf.solvers._icm import ICM
from gridcrf.solvers._max_product import MaxProduct
from gridcrf.solvers._protocol import Estimate, Solver
from gridcrf.solvers._submodularity import Geometry, geometry
from gridcrf.solvers._trws import TRWS

# Unary costs times iterations: a fraction of a second, which even a small model may as well spend.
_CHEAP_WORK = 1 << 25


def default_solver(crf: GridCRF) -> Solver[Any]:
    """An exact solver if there is one, and else TRW-S with the best descent that the model allows."""
    if is_chain(crf):
        return MaxProduct()
    is_metric = geometry(crf) == Geometry.METRIC
    if is_metric and crf.n_labels <= 2:
        return GraphCut()
    cheap = min(_CHEAP_WORK // crf.unary.size, TRWS.max_iter)
    if is_metric:
        return _AfterTRWS(max(cheap, 20), GraphCut(), GraphCut.max_iter, tol=0.01)
    return _AfterTRWS(max(cheap, 40), ICM(), ICM.max_iter, ICM.tol)


@dataclass
class _State:
    first: Estimate
    descent: Any  # None if the first estimate is proved to be a minimum


@dataclass(frozen=True)
class _AfterTRWS:
    """A descent from the labelling that TRW-S finds, with the bound that it proves.

    TRW-S soon places the large regions, where moves from a cold start get stuck, but it is slow to
    settle their outlines, which a descent does at once.
    """

    trws_iterations: int
    descent: Solver[Any]
    max_iter: int
    tol: float

    def start(self, crf: GridCRF, init: NDArray[np.int32] | None, seed: int) -> _State:
        first, is_proved = self._run_trws(crf, init, seed)
        labels = first.labels.astype(np.int32)
        return _State(first, None if is_proved else self.descent.start(crf, labels, seed))

    def step(self, state: _State) -> float:
        return 0.0 if state.descent is None else self.descent.step(state.descent)

    def result(self, state: _State) -> Estimate:
        found = state.first if state.descent is None else self.descent.result(state.descent)
        return replace(state.first, labels=found.labels.copy())

    def _run_trws(
        self, crf: GridCRF, init: NDArray[np.int32] | None, seed: int
    ) -> tuple[Estimate, bool]:
        trws = TRWS()
        state = trws.start(crf, init, seed)
        is_proved = any(trws.step(state) <= trws.tol for _ in range(self.trws_iterations))
        return trws.result(state), is_proved
