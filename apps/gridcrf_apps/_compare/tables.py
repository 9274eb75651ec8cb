"""A comparison as text: the summary table, and the traces as CSV."""

import os
from collections.abc import Iterator

import numpy as np

from gridcrf import Solution
from gridcrf_apps._compare.runs import Run
from gridcrf_apps._compare.scores import COLUMNS, SCORES, score_named
from gridcrf_apps._measure.spreadsheets import write_csv
from gridcrf_apps._terminal import printable


def summary(
    runs: dict[str, Run], skipped: dict[str, str], bound: float, exact: Solution | None
) -> Iterator[str]:
    """The lines of the table, and of the notes below it."""
    scores = scores_in(runs)
    header = ["solver", "iterations", "converged", "seconds", "energy", "gap"]
    rows = [header + [printable(score_named(score).title) for score in scores]]
    for name, run in runs.items():
        rows.append(
            [
                printable(name),
                str(run.solution.iterations),
                "yes" if run.solution.converged else "no",
                f"{run.trace['seconds'][-1]:.4f}",
                number(run.solution.energy),
                number(run.trace["gap"][-1]),
                *(final_score(run, score) if score in run.trace else "-" for score in scores),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
    yield ""
    for name, reason in skipped.items():
        yield printable(f"Skipped {name}: {reason}")
    if exact and exact.log_z is not None:
        yield f"Exact minimum: {number(bound)}. Exact log Z: {number(exact.log_z)}."
    else:
        yield f"Best lower bound: {number(bound)}."
    yield from map(printable, _winners(runs, scores))


def write_traces(path: str | os.PathLike[str], runs: dict[str, Run], overwrite: bool) -> None:
    """A cell is empty where a solver has no such value."""
    rows = (
        {"solver": name} | {column: values[index].item() for column, values in run.trace.items()}
        for name, run in runs.items()
        for index in range(run.solution.iterations)
    )
    write_csv(path, ["solver", *COLUMNS, *scores_in(runs)], rows, overwrite=overwrite)


def scores_in(runs: dict[str, Run]) -> list[str]:
    """The built-in scores that apply, and then the user's."""
    traced = [name for run in runs.values() for name in run.trace if name not in COLUMNS]
    return list(dict.fromkeys([score for score in SCORES if score in traced] + traced))


def final_score(run: Run, name: str) -> str:
    score = score_named(name)
    return f"{run.trace[name][-1]:{score.digits}}{score.unit}"


def number(value: float) -> str:
    return f"{value:,.2f}" if 1 <= abs(value) < 1e12 else f"{value:.3g}"


def _winners(runs: dict[str, Run], scores: list[str]) -> Iterator[str]:
    name = _winner(runs, "gap", sign=1)
    proved = ", which is the minimum" if runs[name].trace["gap"][-1] == 0 else ""
    yield f"Least energy: {name}{proved}."
    for score in filter(SCORES.__contains__, scores):
        name = _winner(runs, score, sign=-1 if SCORES[score].higher_is_better else 1)
        best = "Highest" if SCORES[score].higher_is_better else "Least"
        yield f"{best} {SCORES[score].title}: {name}, {final_score(runs[name], score)}."


def _winner(runs: dict[str, Run], column: str, sign: int) -> str:
    """Of solvers that end equal, the quickest."""
    traces = {name: run.trace for name, run in runs.items() if column in run.trace}
    ends = {name: sign * trace[column][-1] for name, trace in traces.items()}
    return min(
        ends, key=lambda name: (np.isnan(ends[name]), ends[name], traces[name]["seconds"][-1])
    )
