"""Which minimiser `solve` uses when it is given none."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._models.grid import GridCRF
from gridcrf.solvers._graph_cut import GraphCut
from gridcrf.solvers._icm import ICM
from gridcrf.solvers._max_product import MaxProduct
from gridcrf.solvers._protocol import Estimate, Solver
from gridcrf.solvers._submodularity import CostKind, kind_of_costs
from gridcrf.solvers._trws import TRWS

# Unary costs times iterations: a fraction of a second, which even a small model may as well spend.
_CHEAP_WORK = 1 << 25
_ITERATIONS_BEFORE_EXPANSION = 20
_ITERATIONS_BEFORE_ICM = 40
# After a round of expansions that relabels this share, the next gains about 0.1% or less.
_SETTLED = 0.05


def default_solver(crf: GridCRF) -> Solver[Any]:
    """An exact solver if there is one, and else TRW-S with the best descent for the model.

    Expansion stops after a round that relabels few pixels, unless the model is small enough for
    all of TRW-S's iterations: then it goes on until nothing changes.
    """
    if crf._stencil.is_chain:
        return MaxProduct()
    is_metric = kind_of_costs(crf) == CostKind.METRIC
    if is_metric and crf.n_labels <= 2:
        return GraphCut()
    cheap = min(_CHEAP_WORK // crf.unary.size, TRWS.max_iter)
    if not is_metric:
        return _AfterTRWS(max(cheap, _ITERATIONS_BEFORE_ICM), ICM(), ICM.tol)
    settled = GraphCut.tol if cheap == TRWS.max_iter else _SETTLED
    return _AfterTRWS(max(cheap, _ITERATIONS_BEFORE_EXPANSION), GraphCut(), settled)


@dataclass
class _State:
    crf: GridCRF
    seed: int
    running: Any  # the state of TRW-S, and then of the descent
    iterations: int = 0
    gap: float = 1.0
    proof: Estimate | None = None  # the last result of TRW-S, once the descent has begun


@dataclass(frozen=True)
class _AfterTRWS:
    """Some iterations of TRW-S, and then a descent from its labelling, which keeps its bound.

    TRW-S soon places the large regions, where moves from a cold start get stuck, but it is slow to
    settle their outlines, which a descent does at once. The change is the gap that TRW-S left,
    until the descent has settled.
    """

    trws_iterations: int
    descent: Solver[Any]
    settled: float

    max_iter: ClassVar[int] = TRWS.max_iter + max(GraphCut.max_iter, ICM.max_iter)
    tol: ClassVar[float] = TRWS.tol

    def start(self, crf: GridCRF, init: NDArray[np.int32] | None, seed: int) -> _State:
        return _State(crf, seed, TRWS().start(crf, init, seed))

    def step(self, state: _State) -> float:
        state.iterations += 1
        if state.iterations <= self.trws_iterations:
            state.gap = TRWS().step(state.running)
            return state.gap
        if state.proof is None:
            # The messages go before the descent takes its own memory.
            state.proof, state.running = TRWS().result(state.running), None
            labels = state.proof.labels.astype(np.int32)
            state.running = self.descent.start(state.crf, labels, state.seed)
        return 0.0 if self.descent.step(state.running) <= self.settled else state.gap

    def result(self, state: _State) -> Estimate:
        if state.proof is None:
            return TRWS().result(state.running)
        return replace(state.proof, labels=self.descent.result(state.running).labels)
