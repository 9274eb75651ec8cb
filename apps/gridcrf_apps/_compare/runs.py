"""Run one solver, and score every iteration."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba.core import event
from numpy.typing import NDArray

from gridcrf import GaussianCRF, GridCRF, Solution, iterate, solve
from gridcrf.solvers import Solver
from gridcrf.support import ArgumentError, checked_solver
from gridcrf_apps._compare.pictures import Pixels
from gridcrf_apps._compare.scorers import GaussianScorer, LabelScorer, Scorer

Model = GridCRF | GaussianCRF
Choice = str | Solver[Any]
Choices = Iterable[Choice] | Mapping[str, Choice] | Choice

_NAMES = (*LabelScorer.solvers, *GaussianScorer.solvers, "exact")
_SHORT_SECONDS = 0.03
_FRAME_SIDE = 320
_FRAME_RATIO = 1.15  # Of a frame's iteration to the one before, so that long runs stay small.


@dataclass(frozen=True, eq=False)
class Run:
    """One solver's part in a comparison.

    Attributes
    ----------
    solution : Solution
    picture : array
        The labels or, with marginals, each pixel's most probable label, mean level or mean.
    trace : dict
        For each column of the CSV file that applies, an array with a value for each iteration.
    """

    solution: Solution
    picture: NDArray[Any] = field(repr=False)
    trace: dict[str, NDArray[Any]] = field(repr=False)
    _frames: dict[int, Pixels] = field(repr=False)


def named_solvers(solvers: Choices) -> dict[str, Solver[Any]]:
    """Check the solvers, and give each a name of its own."""
    if isinstance(solvers, Mapping):
        named = {str(name): checked_solver(solver) for name, solver in solvers.items()}
    else:
        named, seen = {}, Counter[str]()
        several = isinstance(solvers, Iterable) and not isinstance(solvers, str)
        for solver in map(checked_solver, solvers if several else [solvers]):  # type: ignore[arg-type]
            name = _name(solver)
            seen[name] += 1
            named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = solver
    if not named:
        raise ArgumentError("solvers", 'must hold at least one solver, such as "icm", got none')
    return named


def run_solver(crf: Model, solver: Solver[Any], scorer: Scorer, settings: dict[str, Any]) -> Run:
    """Run one iteration to compile the kernels, and then the whole run.

    That is repeated if it needed another kernel, or is too short for one timing to be trusted.
    """
    solve(crf, solver, 1, init=settings["init"], seed=settings["seed"])
    with event.install_recorder("numba:compiler_lock") as compilations:
        run = _traced(crf, solver, scorer, settings)
    if compilations.buffer:
        run = _traced(crf, solver, scorer, settings)
    if run.trace["seconds"][-1] < _SHORT_SECONDS:
        repeats = (_traced(crf, solver, scorer, settings) for _ in range(2))
        run = min(run, *repeats, key=lambda one: one.trace["seconds"][-1])
    return run


def _traced(crf: Model, solver: Solver[Any], scorer: Scorer, settings: dict[str, Any]) -> Run:
    rows, last, frames, next_frame = [], None, {}, 1
    for solution in map(_snapshot, iterate(crf, solver, trace=True, **settings)):
        assert solution.trace
        row = solution.trace[-1]._asdict()
        row["residual"] = row["change"]
        row["change"] = scorer.change(last, solution) if last else math.nan
        rows.append(row | scorer.scores(solution))
        if solution.iterations == next_frame:
            frames[next_frame] = _frame(solution, scorer)
            next_frame = max(next_frame + 1, round(_FRAME_RATIO * next_frame))
        last = solution
    assert last
    frames[last.iterations] = _frame(last, scorer)
    names = dict.fromkeys(name for row in rows for name, value in row.items() if value is not None)
    trace = {name: np.array([row.get(name) for row in rows], float) for name in names}
    trace["iteration"] = np.arange(1, len(rows) + 1)
    return Run(last, scorer.estimate(last), trace, frames)


def _snapshot(solution: Solution) -> Solution:
    """A user's solver may hand out the very arrays that its next step overwrites."""
    arrays: dict[str, Any] = {
        name: value.copy()
        for name, value in vars(solution).items()
        if isinstance(value, np.ndarray)
    }
    return dataclasses.replace(solution, **arrays)


def _frame(solution: Solution, scorer: Scorer) -> Pixels:
    picture = scorer.picture(solution)
    step = math.ceil(max(picture.shape) / _FRAME_SIDE)
    return picture[::step, ::step].copy()


def _name(solver: Solver[Any]) -> str:
    """Such as "gibbs", "gibbs, anneal=100" or the name of a user's class."""
    name = next((name for name in _NAMES if type(solver) is type(checked_solver(name))), None)
    if name is None or not dataclasses.is_dataclass(solver):
        return name or type(solver).__name__
    settings = [(f.name, getattr(solver, f.name), f.default) for f in dataclasses.fields(solver)]
    return ", ".join(
        [name, *(f"{key}={value}" for key, value, usual in settings if value != usual)]
    )
