"""The one loop that runs every solver."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import (
    Progress,
    checked_integer,
    checked_labelling,
    checked_number,
    checked_progress,
)
from gridcrf._models.gaussian import GaussianCRF
from gridcrf.solvers._protocol import Solver
from gridcrf.solvers._registry import Model, resolve_solver

_DEFAULT_MAX_ITER = 100
_DEFAULT_TOL = 1e-4


class TraceEntry(NamedTuple):
    """One iteration of a trace. `seconds` counts from the start and leaves out the tracing."""

    iteration: int
    seconds: float
    energy: float
    change: float
    log_z: float | None
    lower_bound: float | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    """What a solver found.

    Attributes
    ----------
    labels : (H, W) or (Z, H, W) integers
        For a `GaussianCRF`, real numbers shaped like its `mean`.
    energy : float
        Equals `crf.energy(labels)`.
    marginals : (..., K) array or None
    edge_marginals : (D, ..., K, K) array or None
        From `SumProduct(edge_marginals=True)`. Zero where an edge would leave the lattice.
    mean, variance : arrays or None
        A `GaussianCRF`'s marginals, shaped like `labels`. `mean` is `labels` itself, except that
        Gibbs gives the average of its samples. ICM and conjugate gradients have no `variance`.
    log_z : float or None
        A lower bound from mean field. From sum-product, exact on a chain and else Bethe's estimate.
        None for a `DenseCRF`.
    lower_bound : float or None
        No labelling has less energy.
    iterations : int
    converged : bool
        Whether the last iteration changed no more than `tol`.
    trace : tuple or None
        With `trace=True`, a named tuple for each iteration: `iteration`, `seconds`, `energy`,
        `change`, `log_z` and `lower_bound`.
    """

    labels: NDArray[Any] = field(repr=False)
    energy: float
    marginals: NDArray[np.floating[Any]] | None = field(repr=False)
    edge_marginals: NDArray[np.floating[Any]] | None = field(repr=False)
    mean: NDArray[np.floating[Any]] | None = field(default=None, repr=False)
    variance: NDArray[np.floating[Any]] | None = field(default=None, repr=False)
    log_z: float | None
    lower_bound: float | None
    iterations: int
    converged: bool
    trace: tuple[TraceEntry, ...] | None = field(repr=False)


def solve(
    crf: Model,
    solver: str | Solver[Any] | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    init: ArrayLike | None = None,
    seed: int = 0,
    trace: bool = False,
    *,
    progress: Progress | None = None,
) -> Solution:
    """Run a solver on a model until it converges.

    Parameters
    ----------
    crf : GridCRF, GaussianCRF or DenseCRF
    solver : str or solver object, optional
        "icm", "gibbs", "mean-field", "sum-product", "max-product", "trws", "graph-cut",
        "conjugate-gradients", "exact", or an object from `gridcrf.solvers`. By default, the best
        minimiser for this model. The first five take a `GridCRF` or a `GaussianCRF`. A `DenseCRF`
        takes "mean-field" only.
    max_iter : int, optional
        The most iterations to run. Each solver has a default.
    tol : float, optional
        Stop once an iteration changes no more than this. 0 runs all `max_iter` iterations.
    init : array, optional
        A labelling to start from, or for a `GaussianCRF` values shaped like its `mean`.
    seed : int
        The same seed gives the same result, on any number of threads.
    trace : bool
        Record every iteration in `Solution.trace`.
    progress : callable, optional
        Called before each iteration with the number done and `max_iter`. To cancel the run, raise
        an exception from it.

    Raises
    ------
    UnsupportedModelError
        If the solver cannot take the model, or diverges on it.
    ValueError
        If a `GaussianCRF` has no minimum, or more than one.
    """
    report = checked_progress(progress)
    run = _Run(crf, solver, max_iter, tol, init, seed, trace)
    while not run.finished:
        report(run.iterations, run.max_iter)
        run.step()
    return run.solution()


def iterate(
    crf: Model,
    solver: str | Solver[Any] | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    init: ArrayLike | None = None,
    seed: int = 0,
    trace: bool = False,
) -> Iterator[Solution]:
    """Like `solve`, but yield a `Solution` after each iteration. The last is what `solve` gives."""
    # Made outside the generator, so that a bad argument raises here and not in the caller's loop.
    run = _Run(crf, solver, max_iter, tol, init, seed, trace)

    def solutions() -> Iterator[Solution]:
        while not run.finished:
            run.step()
            yield run.solution()

    return solutions()


def _checked_init(init: ArrayLike, crf: Model) -> NDArray[Any]:
    if isinstance(crf, GaussianCRF):
        return crf._checked_values("init", init).astype(crf.mean.dtype, order="C")
    return checked_labelling("init", init, crf.shape, crf.n_labels)


class _Run:
    def __init__(
        self,
        crf: Model,
        solver: str | Solver[Any] | None,
        max_iter: int | None,
        tol: float | None,
        init: ArrayLike | None,
        seed: int,
        trace: bool,
    ) -> None:
        if not isinstance(crf, Model):
            raise TypeError(
                f"crf must be a GridCRF, a GaussianCRF or a DenseCRF, got {type(crf).__name__}"
            )
        self._crf, self._solver = crf, resolve_solver(solver, crf)
        if max_iter is None:
            max_iter = getattr(self._solver, "max_iter", _DEFAULT_MAX_ITER)
        if tol is None:
            tol = getattr(self._solver, "tol", _DEFAULT_TOL)
        self.max_iter = checked_integer("max_iter", max_iter, low=1)
        self._tol = checked_number("tol", tol, low=0)
        labels = None if init is None else _checked_init(init, crf)
        seed = checked_integer("seed", seed)

        self._trace: list[TraceEntry] | None = [] if trace else None
        self.iterations, self._change = 0, np.inf
        began = time.perf_counter()
        self._state = self._solver.start(crf, labels, seed)
        self._seconds = time.perf_counter() - began
        self._latest: Solution | None = None

    @property
    def finished(self) -> bool:
        return self.iterations >= self.max_iter or (self._tol > 0 and self._change <= self._tol)

    def step(self) -> None:
        began = time.perf_counter()
        self._change = float(self._solver.step(self._state))
        self._seconds += time.perf_counter() - began
        self.iterations += 1
        self._latest = None if self._trace is None else self._read()

    def solution(self) -> Solution:
        return self._latest or self._read()

    def _read(self) -> Solution:
        found = self._solver.result(self._state)
        energy = self._crf.energy(found.labels)
        if self._trace is not None:
            bounds = found.log_z, found.lower_bound
            self._trace.append(
                TraceEntry(self.iterations, self._seconds, energy, self._change, *bounds)
            )
        return Solution(
            labels=found.labels,
            energy=energy,
            marginals=found.marginals,
            edge_marginals=found.edge_marginals,
            mean=found.mean,
            variance=found.variance,
            log_z=found.log_z,
            lower_bound=found.lower_bound,
            iterations=self.iterations,
            converged=self._change <= self._tol,
            trace=None if self._trace is None else tuple(self._trace),
        )
