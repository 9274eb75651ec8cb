"""The contrast-sensitive Potts field that `segment` and `refine` solve (Boykov and Jolly 2001).

    E(x) = sum over pixels i of costs[x_i, i] + sum over edges ij of weights[ij] * [x_i != x_j]

It has 8 neighbours in a picture and 6 in a volume.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gridcrf._checks import Progress, checked_integer, checked_number
from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.stencil import Numbering
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._image.contrast import contrast_weights, edge_lengths, stencil_of
from gridcrf._image.planes import Planes, channels_last
from gridcrf._labels.probabilities import Labels
from gridcrf._labels.reporter import Reporter
from gridcrf._models.grid import GridCRF
from gridcrf._models.pairwise import Potts
from gridcrf._regions import Spacing
from gridcrf.solvers._graph_cut import GraphCut
from gridcrf.solvers._protocol import Solver
from gridcrf.solvers._registry import checked_solver
from gridcrf.solvers._solve import Solution, solve

SolverChoice = str | Solver[Any] | None

_CONNECTIVITY = {2: 8, 3: 6}  # By the number of axes
_LEAST_MARGIN = np.float32(0.01)  # Keeps the solver's label the most probable one.
_MOST_STRENGTH = 1e6


@dataclass(frozen=True)
class SolverSettings:
    """The arguments that `segment` and `refine` share."""

    solver: Solver[Any] | None = None
    strength: float = 1.0
    seed: int = 0
    reporter: Reporter = field(default_factory=Reporter, compare=False)

    @classmethod
    def checked(
        cls, solver: SolverChoice, strength: float, seed: int, progress: Progress | None = None
    ) -> "SolverSettings":
        return cls(
            None if solver is None else checked_solver(solver),
            checked_number("strength", strength, 0, _MOST_STRENGTH),
            checked_integer("seed", seed),
            Reporter(progress),
        )

    def minimise(self, crf: GridCRF, init: Labels | None) -> Solution:
        """Solve with the user's solver, or by default with `graph_cut`."""
        self.reporter.pulse()
        if self.solver is None:
            return graph_cut(crf, init)
        return solve(crf, self.solver, init=init, seed=self.seed, progress=self.reporter.pulse)


def graph_cut(crf: GridCRF, init: Labels | None) -> Solution:
    """One cut for two classes, or one expansion for each class. A second round changes little."""
    return solve(crf, GraphCut(), max_iter=1, init=init)


def potts_weights(colours: Planes, scale: float, floor: float, spacing: Spacing) -> Planes:
    """(D, ...) weights that are small across the edges of (C, ...) colours."""
    return contrast_weights(
        channels_last(colours), scale, _CONNECTIVITY[len(spacing)], floor, spacing
    )


def total_weight(spacing: Spacing) -> float:
    """The summed weight of a pixel's edges where the image is flat."""
    return float((1 / edge_lengths(_CONNECTIVITY[len(spacing)], spacing)).sum())


def potts_model(costs: Planes, weights: Planes) -> GridCRF:
    return GridCRF(channels_last(costs), Potts(1.0), weights, 2 * len(weights))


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
