"""What the solve loop asks of a solver."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
from numpy.typing import NDArray

State = TypeVar("State")


class UnsupportedModelError(ValueError):
    """The solver cannot take this model. The message names one that can."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """What a solver knows after an iteration. See `gridcrf.Solution` for the fields."""

    labels: NDArray[Any]
    marginals: NDArray[np.floating[Any]] | None = None
    edge_marginals: NDArray[np.floating[Any]] | None = None
    log_z: float | None = None
    lower_bound: float | None = None
    mean: NDArray[np.floating[Any]] | None = None
    variance: NDArray[np.floating[Any]] | None = None


@runtime_checkable
class Solver(Protocol[State]):
    """Any object with these three methods is a solver.

    The object holds settings only; whatever changes during a run lives in the state. Attributes
    `max_iter` and `tol`, if present, are the defaults that `solve` uses with this solver.
    """

    def start(self, crf: Any, init: NDArray[Any] | None, seed: int) -> State:
        """Make the state of a run on a `GridCRF`, a `GaussianCRF` or a `DenseCRF`.

        `init` is a checked labelling, or a Gaussian field's values, that the solver may keep.
        """

    def step(self, state: State) -> float:
        """Run one iteration in place, and return how much changed, to be compared with `tol`."""

    def result(self, state: State) -> Estimate:
        """Read the state without disturbing the run. Later steps must not alter the arrays."""
