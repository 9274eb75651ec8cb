"""Solvers by name."""

from collections.abc import Callable
from typing import Any

from gridcrf._model import GridCRF
from gridcrf.solvers._protocol import Solver

SOLVERS: dict[str, Callable[[], Solver[Any]]] = {}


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


def resolve_solver(solver: str | Solver[Any] | None, crf: GridCRF) -> Solver[Any]:
    return checked_solver("max-product" if solver is None else solver)
