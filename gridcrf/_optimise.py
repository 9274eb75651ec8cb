"""What every `fit` shares: L-BFGS, and a way to show progress."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from numpy.typing import NDArray

from gridcrf._checks import Progress, checked_progress
from gridcrf._process import serial_blas

Floats = NDArray[np.float64]
Objective = Callable[[Floats], tuple[float, Floats]]


class Minimum(NamedTuple):
    weights: Floats
    losses: list[float]  # after each iteration
    converged: bool


def minimise(
    objective: Objective,
    start: Floats,
    *,
    max_iter: int,
    tol: float,
    progress: Progress | None = None,
    curvature: Floats | None = None,
) -> Minimum:
    """Minimise `objective`, which returns a loss and its gradient, by L-BFGS.

    It stops when the last five iterations have lowered the loss by less than `tol` of itself.
    `curvature` is a positive guess at the Hessian's diagonal, which evens out the steps.
    """
    scale = 1.0 if curvature is None else curvature**-0.5
    losses: list[float] = []

    def rescaled(point: Floats) -> tuple[float, Floats]:
        loss, gradient = objective(point * scale)
        return loss, gradient * scale

    def has_settled() -> bool:
        return len(losses) > 5 and losses[-6] - losses[-1] < tol * abs(losses[-1])

    def record(intermediate_result: Any) -> None:  # SciPy goes by this argument's name.
        losses.append(float(intermediate_result.fun))
        if progress:
            progress(len(losses), max_iter)
        if has_settled():
            raise StopIteration

    options = {"maxiter": max_iter, "maxfun": sys.maxsize, "maxcor": 6, "ftol": 0, "gtol": 1e-10}
    with serial_blas():
        result = scipy.optimize.minimize(
            rescaled, start / scale, jac=True, method="L-BFGS-B", callback=record, options=options
        )
    if progress:
        progress(max_iter, max_iter)
    return Minimum(result.x * scale, losses, has_settled() or len(losses) < max_iter)


@contextmanager
def reporting(title: str, verbose: bool, progress: Progress | None) -> Iterator[Progress]:
    """Yield a `(done, total)` callable that tells `progress`, and draws a bar if `verbose`.

    The bar goes to stderr, and only if that is a terminal.
    """
    tell = checked_progress(progress)
    if not (verbose and sys.stderr and sys.stderr.isatty()):
        yield tell
        return

    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)

        def draw(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            tell(done, total)

        yield draw
