"""Graph cuts: the exact minimum for two labels, and expansion or swap moves for more."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import comb, prod
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import require_memory
from gridcrf._models.costs import Costs, Labels
from gridcrf._models.grid import GridCRF
from gridcrf.solvers._expansion import expand_each, plain_edges
from gridcrf.solvers._max_flow import empty_graph
from gridcrf.solvers._moves import is_better, move_costs
from gridcrf.solvers._protocol import Estimate, UnsupportedModelError
from gridcrf.solvers._submodularity import CostKind, kind_of_costs
from gridcrf.solvers._swap import swap_each

_GOLDEN_RATIO = (1 + 5**0.5) / 2
_MOVES = ("auto", "expansion", "swap")


@dataclass
class _State:
    crf: GridCRF
    costs: Costs
    labels: Labels
    cycle: Callable[[Labels], Iterator[bool]]  # makes each move, and tells if it changed a label
    moves_per_cycle: int
    idle_moves: int = 0  # how many moves in a row would change nothing if they were made again


@dataclass(frozen=True, kw_only=True)
class GraphCut:
    """Minimise the energy with minimum cuts.

    With two labels and submodular edges, one cut gives an exact minimum, and `lower_bound` equals
    its energy. With more, an iteration tries every move once (Boykov, Veksler and Zabih 2001). The
    energy never rises, and the change compared with `tol` is the share of pixels relabelled.

    Moves start from `init`, which may use forbidden labels, or else from label 0. With two labels
    `init` makes no difference, and a pixel takes label 1 only if every minimum gives it label 1,
    as far as float64 can tell.

    Parameters
    ----------
    moves : "auto", "expansion" or "swap"
        By default, alpha-expansion on metric terms and alpha-beta swap on semi-metric ones.
        Expansion on a semi-metric term raises the cost of the pairs that a cut cannot represent
        (Rother et al. 2005), so it may overlook a move that would help.
        Without `init`, swaps start from one round of expansions.
    """

    moves: Literal["auto", "expansion", "swap"] = "auto"

    max_iter: ClassVar[int] = 50
    tol: ClassVar[float] = 1e-12

    def __post_init__(self) -> None:
        if not isinstance(self.moves, str) or self.moves not in _MOVES:
            raise ValueError(f"moves must be one of {', '.join(_MOVES)}, got {self.moves!r}")

    def start(self, crf: GridCRF, init: NDArray[np.int32] | None, seed: int) -> _State:
        kind = kind_of_costs(crf)
        if kind == CostKind.OTHER:
            raise UnsupportedModelError(
                "graph-cut needs V(a, a) + V(b, b) <= V(a, b) + V(b, a) on every edge, weight "
                'included, and this model has an edge that favours unequal labels: use "trws"'
            )
        count, size, pixels = crf.n_labels, prod(crf.shape), crf._stencil.numbering
        require_memory(size * (48 + 20 * len(crf.offsets)), f"graph-cut on {crf}")
        costs = move_costs(crf)
        # With two labels, expanding 1 into a lattice of 0 is a choice among all labellings.
        alphas = list(range(count) if count > 2 else range(1, count))
        expands = kind == CostKind.METRIC if self.moves == "auto" else self.moves == "expansion"
        if kind == CostKind.SEMI_METRIC:
            # Far apart in turn: in rising order, smooth ramps take many more rounds. Swaps do best
            # after a round from coarse to fine, and repeated rounds in the golden order.
            alphas.sort(key=lambda a: a * _GOLDEN_RATIO % 1 if expands else f"{a:b}"[::-1])
        labels = np.zeros(size, np.int32) if init is None or count <= 2 else init.reshape(-1)
        expansions = partial(expand_each, alphas, costs, plain_edges(crf), empty_graph(pixels))
        if expands or count <= 2:
            return _State(crf, costs, labels, expansions, len(alphas))

        if init is None:
            list(expansions(labels))  # From a cold start, swaps can stick at twice the energy.
        swaps = partial(swap_each, costs, empty_graph(pixels))
        return _State(crf, costs, labels, swaps, comb(count, 2))

    def step(self, state: _State) -> float:
        if state.idle_moves >= state.moves_per_cycle:
            return 0.0
        labels = state.labels.copy()
        for has_changed in state.cycle(labels):
            state.idle_moves = 1 if has_changed else state.idle_moves + 1
            if state.idle_moves >= state.moves_per_cycle:
                break
        if state.crf.n_labels == 2:
            state.labels = labels
            return 0.0
        if not is_better(state.costs, labels, state.labels):
            state.idle_moves = state.moves_per_cycle
            return 0.0
        state.labels, before = labels, state.labels
        return np.count_nonzero(labels != before) / labels.size

    def result(self, state: _State) -> Estimate:
        labels, is_exact = state.labels.reshape(state.crf.shape).copy(), state.crf.n_labels <= 2
        return Estimate(labels, lower_bound=state.crf.energy(labels) if is_exact else None)
