"""What ``gridcrf compare`` was asked for, and how its flags change a task's model."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gridcrf import GaussianCRF, GridCRF, Potts, TruncatedLinear, TruncatedQuadratic
from gridcrf_apps._compare.pictures import Pixels
from gridcrf_apps._compare.scores import Metrics


class Task(NamedTuple):
    """A model, and the arguments that `compare` and its figure take with it."""

    title: str
    crf: GridCRF | GaussianCRF
    image: Pixels | None = None
    truth: Pixels | None = None
    levels: NDArray[Any] | None = None
    metrics: Metrics | None = None


class Prior(NamedTuple):
    """A task's usual pairwise term, in units that carry over to any other.

    Every term charges `cost` for labels that are `unit` apart, and a truncated one never more than
    `cap` times that.
    """

    name: str
    cost: float
    unit: float = 1
    cap: float = 2


class Request(NamedTuple):
    """The command's arguments. None leaves the choice to the task."""

    image: Path | None = None
    scribbles: Path | None = None
    right: Path | None = None
    mask: Path | None = None
    reference: Path | None = None
    add_noise: bool | None = None
    size: int | None = None
    coupling: float | None = None
    labels: int | None = None
    connectivity: int | None = None
    pairwise: str | None = None
    seed: int = 0

    @property
    def n_directions(self) -> int:
        return (self.connectivity or 4) // 2

    @property
    def factor(self) -> float:
        return 1.0 if self.coupling is None else self.coupling

    def model(
        self, unary: NDArray[Any], prior: Prior, weights: NDArray[Any] | None = None
    ) -> GridCRF:
        name, cost = self.pairwise or prior.name, self.factor * prior.cost
        if name == "potts":
            return GridCRF(unary, Potts(cost), weights, self.connectivity)
        term, power = (TruncatedLinear, 1) if name.endswith("linear") else (TruncatedQuadratic, 2)
        cap = prior.cap if name.startswith("truncated") else math.inf
        unit = prior.unit**power
        return GridCRF(unary, term(cost / unit, cap * unit), weights, self.connectivity)

    def changes(self) -> str:
        """The flags that changed the model, for the end of a title."""
        flags = [
            self.pairwise,
            None if self.connectivity is None else f"{self.connectivity} neighbours",
            None if self.coupling is None else f"coupling {self.coupling:g}",
        ]
        return "".join(f", {flag}" for flag in flags if flag)
