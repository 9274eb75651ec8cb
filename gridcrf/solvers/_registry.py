"""Solvers by name, and the form that each takes on each kind of model."""

from collections.abc import Callable
from typing import Any

from gridcrf._models.dense import DenseCRF
from gridcrf._models.gaussian import GaussianCRF
from gridcrf._models.grid import GridCRF
from gridcrf.solvers._default import default_solver
from gridcrf.solvers._dense_mean_field import DenseMeanField
from gridcrf.solvers._exact import Exact
from gridcrf.solvers._gaussian.belief_propagation import GaussianBeliefPropagation
from gridcrf.solvers._gaussian.conjugate_gradients import ConjugateGradients
from gridcrf.solvers._gaussian.sweeps import GaussianGibbs, GaussianMeanField, GaussSeidel
from gridcrf.solvers._gibbs import Gibbs
from gridcrf.solvers._graph_cut import GraphCut
from gridcrf.solvers._icm import ICM
from gridcrf.solvers._max_product import MaxProduct
from gridcrf.solvers._mean_field import MeanField
from gridcrf.solvers._protocol import Solver, UnsupportedModelError
from gridcrf.solvers._sum_product import SumProduct
from gridcrf.solvers._trws import TRWS

Model = GridCRF | GaussianCRF | DenseCRF
Forms = dict[type, Callable[[Any], Solver[Any]]]

# The solvers that take a `GridCRF` of any size.
SOLVERS: dict[str, Callable[[], Solver[Any]]] = {
    "icm": ICM,
    "gibbs": Gibbs,
    "mean-field": MeanField,
    "sum-product": SumProduct,
    "max-product": MaxProduct,
    "trws": TRWS,
    "graph-cut": GraphCut,
}
_BY_NAME: dict[str, Callable[[], Solver[Any]]] = {
    **SOLVERS,
    "conjugate-gradients": ConjugateGradients,
    "exact": Exact,
}
# From a solver's settings to the form that it takes on another kind of model.
_GAUSSIAN_FORMS: Forms = {
    ConjugateGradients: lambda solver: solver,
    Exact: lambda solver: solver,
    ICM: lambda _: GaussSeidel(),
    Gibbs: GaussianGibbs,
    MeanField: lambda _: GaussianMeanField(),
    SumProduct: lambda solver: GaussianBeliefPropagation(solver.damping, gives_log_z=True),
    MaxProduct: lambda solver: GaussianBeliefPropagation(solver.damping, gives_log_z=False),
}
_DENSE_FORMS: Forms = {MeanField: lambda _: DenseMeanField()}


def checked_solver(solver: str | Solver[Any]) -> Solver[Any]:
    """The solver object for a name, or the object itself."""
    names = ", ".join(_BY_NAME)
    if isinstance(solver, str):
        if solver not in _BY_NAME:
            raise ValueError(f"solver must be one of {names}, got {solver!r}")
        return _BY_NAME[solver]()
    if isinstance(solver, type):
        raise TypeError(f"solver must be an object, got a class: write {solver.__name__}()")
    if not isinstance(solver, Solver):
        raise TypeError(
            f"solver must be one of {names}, or an object with the methods start, step and result, "
            f"got {type(solver).__name__}"
        )
    return solver


def resolve_solver(solver: str | Solver[Any] | None, crf: Model) -> Solver[Any]:
    """The object that runs `solver` on this kind of model. A user's own solver is left as it is."""
    if isinstance(crf, GridCRF):
        chosen = default_solver(crf) if solver is None else checked_solver(solver)
        if isinstance(chosen, ConjugateGradients):
            raise _unsupported(chosen, crf, 'the default, or "icm"')
        return chosen
    if isinstance(crf, GaussianCRF):
        default, forms, advice = "conjugate-gradients", _GAUSSIAN_FORMS, 'the default, or "icm"'
    else:
        default, forms, advice = "mean-field", _DENSE_FORMS, '"mean-field"'
    chosen = checked_solver(default if solver is None else solver)
    if type(chosen) in forms:
        return forms[type(chosen)](chosen)
    if any(kind in _BY_NAME.values() for kind in type(chosen).__mro__):
        raise _unsupported(chosen, crf, advice)
    return chosen


def _unsupported(solver: Solver[Any], crf: Model, advice: str) -> UnsupportedModelError:
    needed = "GaussianCRF" if isinstance(solver, ConjugateGradients) else "GridCRF"
    name, given = type(solver).__name__, type(crf).__name__
    return UnsupportedModelError(f"{name} needs a {needed}, and this is a {given}: use {advice}")
