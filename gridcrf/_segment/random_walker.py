"""The random walker (Grady 2006): the chance that a walk from a cell ends on each class's strokes.

It is the mean of a Gaussian field that is fixed at the strokes (Zhu, Ghahramani and Lafferty 2003):

    E(x) = sum over edges ij of  conductance_ij / 2 * (x_i - x_j)^2
         + sum over cells i of  leak_i / 2 * x_i^2

Unlike a shortest path it counts all paths, so it does not escape through one gap in an outline.
"""

import numpy as np

from gridcrf._image.planes import Planes, channels_last
from gridcrf._models.gaussian import GaussianCRF
from gridcrf.solvers import ConjugateGradients
from gridcrf.solvers._solve import solve

_LEAST_LEAK = np.float32(1e-6)
_TOLERANCE = 3e-4
_MOST_STEPS = 500


def random_walker(seeds: Planes, conductances: Planes, leak: Planes) -> Planes:
    """(K, ...) chances. Where any plane of `seeds` is above 0, they are the seeds themselves."""
    precision = np.where(seeds.any(axis=0), np.float32(np.inf), leak + _LEAST_LEAK)
    crf = GaussianCRF(channels_last(seeds), precision, conductances, assume_definite=True)
    # On so few cells, building a multigrid hierarchy takes longer than it saves.
    found = solve(crf, ConjugateGradients(multigrid=False), _MOST_STEPS, _TOLERANCE)
    return np.ascontiguousarray(np.moveaxis(found.labels, -1, 0).clip(0, 1), np.float32)
