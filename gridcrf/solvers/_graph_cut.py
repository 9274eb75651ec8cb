"""Graph cuts: the exact minimum for two labels, and expansion or swap moves for more."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import require_memory
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._model import GridCRF, edge_costs
from gridcrf.solvers._max_flow import Graph, empty_graph
from gridcrf.solvers._moves import Costs, Move, expansion, is_better, make_move, swap
from gridcrf.solvers._protocol import Estimate, UnsupportedModelError
from gridcrf.solvers._submodularity import Geometry, geometry

_MOVES = ("auto", "expansion", "swap")


@dataclass
class _State:
    crf: GridCRF
    costs: Costs
    graph: Graph
    labels: NDArray[np.int32]
    expands: bool
    idle_moves: int = 0  # how many moves in a row would change nothing if they were made again


@dataclass(frozen=True, kw_only=True)
class GraphCut:
    """Minimise the energy with minimum cuts.

    With two labels and submodular edges, one cut gives an exact minimum, and `lower_bound` equals
    its energy. With more, an iteration tries every move once (Boykov, Veksler and Zabih 2001). The
    energy never rises, and the change compared with `tol` is the share of pixels relabelled.

    Parameters
    ----------
    moves : "auto", "expansion" or "swap"
        By default, alpha-expansion on metric terms and alpha-beta swap on semi-metric ones.
        Expansion on a semi-metric term is allowed, but may overlook a move that would help.
    """

    moves: Literal["auto", "expansion", "swap"] = "auto"

    max_iter: ClassVar[int] = 50
    tol: ClassVar[float] = 1e-12

    def __post_init__(self) -> None:
        if not isinstance(self.moves, str) or self.moves not in _MOVES:
            raise ValueError(f"moves must be one of {', '.join(_MOVES)}, got {self.moves!r}")

    def start(self, crf: GridCRF, init: NDArray[np.int32] | None, seed: int) -> _State:
        kind = geometry(crf)
        if kind == Geometry.OTHER:
            raise UnsupportedModelError(
                "graph-cut needs V(a, a) + V(b, b) <= V(a, b) + V(b, a) on every edge, weight "
                'included, and this model has an edge that favours unequal labels: use "trws"'
            )
        height, width = crf.shape
        size = crf.unary.nbytes + height * width * (40 + 8 * crf.connectivity)
        require_memory(size, f"graph-cut on {crf}")
        expands = kind == Geometry.METRIC if self.moves == "auto" else self.moves == "expansion"
        if init is None:
            init = np.zeros(crf.shape, np.int32)
        costs = Costs(_unary_planes(crf), edge_costs(crf))
        return _State(crf, costs, empty_graph(height, width, crf.connectivity // 2), init, expands)

    def step(self, state: _State) -> float:
        count = state.crf.n_labels
        if count <= 2:
            if count == 2 and state.idle_moves == 0:
                state.idle_moves = 1
                make_move(swap(0, 1, count), state.costs, state.graph, state.labels)
            return 0.0

        moves_per_cycle = count if state.expands else count * (count - 1) // 2
        labels = state.labels.copy()
        for move in _cycle(count, state.expands):
            if state.idle_moves >= moves_per_cycle:
                break
            changed = make_move(move, state.costs, state.graph, labels)
            state.idle_moves = 1 if changed else state.idle_moves + 1
        if not is_better(state.costs, labels, state.labels):
            state.idle_moves = moves_per_cycle
            return 0.0
        state.labels, before = labels, state.labels
        return np.count_nonzero(labels != before) / labels.size

    def result(self, state: _State) -> Estimate:
        is_exact = state.crf.n_labels <= 2
        bound = state.crf.energy(state.labels) if is_exact else None
        return Estimate(state.labels.copy(), lower_bound=bound)


def _cycle(n_labels: int, expands: bool) -> Iterator[Move]:
    if expands:
        return (expansion(alpha, n_labels) for alpha in range(n_labels))
    return (swap(alpha, beta, n_labels) for alpha, beta in combinations(range(n_labels), 2))


def _unary_planes(crf: GridCRF) -> NDArray[np.floating]:
    planes = np.empty((crf.n_labels, *crf.shape), crf.unary.dtype)

    def copy_rows(band: tuple[int, int]) -> None:
        for y in range(*band):
            planes[:, y] = crf.unary[y].T

    parallel_map(copy_rows, row_bands(crf.shape[0], crf.unary[0].size))
    return planes
