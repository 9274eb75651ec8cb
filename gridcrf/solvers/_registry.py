"""Solvers by name."""

from collections.abc import Callable
from typing import Any

from gridcrf._models.dense import DenseCRF
from gridcrf._models.grid import GridCRF
from gridcrf.solvers._default import default_solver
from gridcrf.solvers._dense_mean_field import DenseMeanField
from gridcrf.solvers._gibbs import Gibbs
from gridcrf.solvers._graph_cut import GraphCut
from gridcrf.solvers._icm import ICM
from gridcrf.solvers._max_product import MaxProduct
from gridcrf.solvers._mean_field import MeanField
from gridcrf.solvers._protocol import Solver, UnsupportedModelError
from gridcrf.solvers._sum_product import SumProduct
from gridcrf.solvers._trws import TRWS

SOLVERS: dict[str, Callable[[], Solver[Any]]] = {
    "icm": ICM,
    "gibbs": Gibbs,
    "mean-field": MeanField,
    "sum-product": SumProduct,
    "max-product": MaxProduct,
    "trws": TRWS,
    "graph-cut": GraphCut,
}


def checked_solver(solver: str | Solver[Any]) -> Solver[Any]:
    """The solver object for a name, or the object itself."""
    names = ", ".join(SOLVERS)
    if isinstance(solver, str):
        if solver not in SOLVERS:
            raise ValueError(f"solver must be one of {names}, got {solver!r}")
        return SOLVERS[solver]()
    if isinstance(solver, type):
        raise TypeError(f"solver must be an object, got a class: write {solver.__name__}()")
    if not isinstance(solver, Solver):
        raise TypeError(
            f"solver must be one of {names}, or an object with the methods start, step and result, "
            f"got {type(solver).__name__}"
        )
    return solver


def resolve_solver(solver: str | Solver[Any] | None, crf: GridCRF | DenseCRF) -> Solver[Any]:
    if isinstance(crf, GridCRF):
        return default_solver(crf) if solver is None else checked_solver(solver)
    chosen = MeanField() if solver is None else checked_solver(solver)
    if type(chosen) is MeanField:
        return DenseMeanField()
    if any(kind in SOLVERS.values() for kind in type(chosen).__mro__):
        raise UnsupportedModelError(
            f'{type(chosen).__name__} needs a GridCRF, and this is a DenseCRF: use "mean-field"'
        )
    return chosen
