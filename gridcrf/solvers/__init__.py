"""Solver objects, which hold settings, and what a solver of your own needs."""

from gridcrf.solvers._exact import Exact
from gridcrf.solvers._gaussian.conjugate_gradients import ConjugateGradients
from gridcrf.solvers._gibbs import Gibbs
from gridcrf.solvers._graph_cut import GraphCut
from gridcrf.solvers._icm import ICM
from gridcrf.solvers._max_product import MaxProduct
from gridcrf.solvers._mean_field import MeanField
from gridcrf.solvers._protocol import Estimate, Solver
from gridcrf.solvers._sum_product import SumProduct
from gridcrf.solvers._trws import TRWS

__all__ = [
    "ICM",
    "TRWS",
    "ConjugateGradients",
    "Estimate",
    "Exact",
    "Gibbs",
    "GraphCut",
    "MaxProduct",
    "MeanField",
    "Solver",
    "SumProduct",
]
