"""A solver that gives up when its answer is no longer wanted."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

from gridcrf import solvers
from gridcrf.solvers import Solver
from gridcrf_apps.cli._options import SOLVER_NAMES

SolverChoice = str | Solver[Any] | None


def cancellable(solver: SolverChoice, cancelled: Callable[[], bool] | None) -> SolverChoice:
    """What is no solver is left as it is, for `Scene` to refuse."""
    if cancelled is None:
        return solver
    if isinstance(solver, str) and solver in SOLVER_NAMES:
        classes = {name.lower(): name for name in solvers.__all__}
        solver = getattr(solvers, classes[solver.replace("-", "")])()
    is_solver = isinstance(solver, Solver) and not isinstance(solver, type)
    return _Cancellable(solver, cancelled) if is_solver else solver


class _Cancellable:
    def __init__(self, solver: Any, cancelled: Callable[[], bool]) -> None:
        self._solver, self._cancelled = solver, cancelled
        self.start, self.result = solver.start, solver.result

    def step(self, state: Any) -> float:
        if self._cancelled():
            raise CancelledError
        return float(self._solver.step(state))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._solver, name)

    def __eq__(self, other: object) -> bool:
        """A `Scene` builds on its last result only while the solver stays the same."""
        return bool(self._solver == (other._solver if isinstance(other, _Cancellable) else other))

    def __hash__(self) -> int:
        return hash(self._solver)
