"""The CRF that both tasks solve: a Potts model whose boundaries follow the image's edges."""

from typing import Any, NamedTuple

import numpy as np

from gridcrf._checks import checked_integer, checked_number
from gridcrf._contrast import contrast_weights
from gridcrf._engine.threads import parallel_map
from gridcrf._model import GridCRF, edge_ends
from gridcrf._pairwise import Potts
from gridcrf._segment.planes import Labels, Planes, channels_last
from gridcrf._solve import Solution, solve
from gridcrf.solvers._graph_cut import GraphCut
from gridcrf.solvers._protocol import Solver
from gridcrf.solvers._registry import checked_solver

SolverChoice = str | Solver[Any] | None

_EDGE_FLOOR = 0.02  # Even the strongest edge costs a little to cut.
_LEAST_MARGIN = 0.01  # Keeps the solver's label the most probable one.
_MOST_STRENGTH = 1e6


class Settings(NamedTuple):
    """The arguments that both tasks take."""

    solver: Solver[Any] | None
    strength: float
    seed: int

    @classmethod
    def checked(cls, solver: SolverChoice, strength: float, seed: int) -> "Settings":
        return cls(
            None if solver is None else checked_solver(solver),
            checked_number("strength", strength, 0, _MOST_STRENGTH),
            checked_integer("seed", seed),
        )


def edge_weights(colours: Planes, scale: float) -> Planes:
    return contrast_weights(channels_last(colours), scale, 8, _EDGE_FLOOR)


def potts_model(costs: Planes, weights: Planes) -> GridCRF:
    return GridCRF(channels_last(costs), Potts(1.0), weights, connectivity=8)


def minimise(crf: GridCRF, solver: SolverChoice, init: Labels | None, seed: int) -> Solution:
    """By default one cut, or one expansion for each class: a second round changes little."""
    if solver is None:
        return solve(crf, GraphCut(), max_iter=1, init=init)
    return solve(crf, solver, init=init, seed=seed)


def margins(unary: Planes, weights: Planes, labels: Labels, pairwise_share: float) -> Planes:
    """(K, H, W): what it costs, for each pixel, to move a patch around it to another class.

    A patch has fewer edges for each pixel than a lone pixel has, so the Potts terms count by
    `pairwise_share`. At 1 this is the exact cost of changing one pixel. The pixel's own class has
    a margin of 0, and all others a positive one.
    """
    costs = np.array(unary, np.float32, order="C")

    def subtract_support(k: int) -> None:
        member, support = (labels == k).astype(np.float32), np.zeros(labels.shape, np.float32)
        for direction, weight in enumerate(weights):
            near, far = edge_ends(direction)
            support[near] += weight[near] * member[far]
            support[far] += weight[near] * member[near]
        costs[k] -= pairwise_share * support

    parallel_map(subtract_support, range(len(costs)))
    own = np.equal(labels, np.arange(len(costs))[:, None, None])
    costs -= np.where(own, costs, 0).sum(axis=0)
    return np.where(own, 0, np.maximum(costs, _LEAST_MARGIN))
