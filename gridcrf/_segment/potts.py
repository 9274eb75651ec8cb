"""The CRF that both tasks solve: a Potts model whose boundaries follow the image's edges."""

from typing import Any, NamedTuple

import numpy as np

from gridcrf._checks import checked_integer, checked_number
from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.stencil import Numbering
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._image.contrast import contrast_weights, edge_lengths, stencil_of
from gridcrf._models.grid import GridCRF
from gridcrf._models.pairwise import Potts
from gridcrf._regions import Spacing
from gridcrf._segment.planes import Labels, Planes, channels_last
from gridcrf.solvers._graph_cut import GraphCut
from gridcrf.solvers._protocol import Solver
from gridcrf.solvers._registry import checked_solver
from gridcrf.solvers._solve import Solution, solve

SolverChoice = str | Solver[Any] | None

_CONNECTIVITY = {2: 8, 3: 6}  # by the number of axes
_LEAST_MARGIN = np.float32(0.01)  # Keeps the solver's label the most probable one.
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


def edge_weights(colours: Planes, scale: float, floor: float, spacing: Spacing) -> Planes:
    return contrast_weights(
        channels_last(colours), scale, _CONNECTIVITY[len(spacing)], floor, spacing
    )


def total_weight(spacing: Spacing) -> float:
    """Of a pixel's edges, where the image is flat."""
    return float((1 / edge_lengths(_CONNECTIVITY[len(spacing)], spacing)).sum())


def potts_model(costs: Planes, weights: Planes) -> GridCRF:
    return GridCRF(channels_last(costs), Potts(1.0), weights, 2 * len(weights))


def minimise(crf: GridCRF, solver: SolverChoice, init: Labels | None, seed: int) -> Solution:
    """By default one cut, or one expansion for each class: a second round changes little."""
    if solver is None:
        return solve(crf, GraphCut(), max_iter=1, init=init)
    return solve(crf, solver, init=init, seed=seed)


def margins(unary: Planes, weights: Planes, labels: Labels, pairwise_share: float) -> Planes:
    """(K, ...): what it costs, for each pixel, to move a patch around it to another class.

    A patch has fewer edges for each pixel than a lone pixel has, so the Potts terms count by
    `pairwise_share`. At 1 this is the exact cost of changing one pixel. The pixel's own class has
    a margin of 0, and all others a positive one.
    """
    numbering = stencil_of(labels.shape, 2 * len(weights)).numbering
    result, labels = np.array(unary, np.float32, order="C"), np.asarray(labels, np.int32).ravel()
    costs, weights = result.reshape(-1, labels.size), weights.reshape(-1, labels.size)

    def fill(band: tuple[int, int]) -> None:
        share, for_row = np.float32(pairwise_share), np.empty(numbering.width, np.float32)
        _turn_into_margins(costs, weights, labels, numbering, share, band, for_row)

    parallel_map(fill, row_bands(labels.size // numbering.width, len(costs) * numbering.width))
    return result


@lean_kernel
def _turn_into_margins(
    costs: Planes,
    weights: Planes,
    labels: Labels,
    numbering: Numbering,
    share: np.float32,
    band: tuple[int, int],
    own: Planes,
) -> None:
    width = numbering.width
    for y in range(*band):
        for side in range(2 * len(weights)):
            d, way = side // 2, 1 - 2 * (side % 2)
            first, last = numbering.joined(y, d, way)
            other = first + way * numbering.steps[d]
            neighbours, weight = labels[other:], weights[d, min(first, other) :]
            for k in range(len(costs)):
                row = costs[k, first:last]
                for x in range(len(row)):
                    row[x] -= share * weight[x] * np.float32(neighbours[x] == k)
        here = labels[y * width :]
        for x in range(width):
            own[x] = costs[np.uint32(here[x]), y * width + x]
        for k in range(len(costs)):
            row = costs[k, y * width :]
            for x in range(width):
                row[x] = max(row[x] - own[x], _LEAST_MARGIN) * np.float32(here[x] != k)
