"""A comparison as text: the summary table, and the traces as CSV."""

import csv
import io
import math
from collections.abc import Iterator

from gridcrf_apps._compare.runs import Run
from gridcrf_apps._compare.scores import SCORES, Judge
from gridcrf_apps._terminal import printable

_COLUMNS = ("iteration", "seconds", "energy", "gap", "change", "residual", "lower_bound", "log_z")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def summary(
    runs: dict[str, Run], skipped: dict[str, str], bound: float, judge: Judge
) -> Iterator[str]:
    """The lines of the table, and of the verdict below it."""
    scores = scores_in(runs)
    header = ["solver", "iterations", "converged", "seconds", "energy", "gap"]
    rows = [header + [SCORES[score].title for score in scores]]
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
    if judge.exact:
        yield f"Exact minimum: {number(bound)}. Exact log Z: {number(judge.exact.log_z)}."
    else:
        yield f"Best lower bound: {number(bound)}."
    yield from map(printable, _verdicts(runs, scores))


def traces_as_csv(runs: dict[str, Run]) -> str:
    """A cell is empty where a solver has no such value."""
    columns = [*_COLUMNS, *scores_in(runs)]
    text = io.StringIO()
    writer = csv.DictWriter(text, ["solver", *columns])
    writer.writeheader()
    for name, run in runs.items():
        plain = f"'{name}" if name.startswith(_FORMULA_STARTS) else name
        for index in range(run.solution.iterations):
            row = {column: values[index].item() for column, values in run.trace.items()}
            writer.writerow({"solver": plain} | {k: v for k, v in row.items() if not math.isnan(v)})
    return text.getvalue()


def scores_in(runs: dict[str, Run]) -> list[str]:
    return [score for score in SCORES if any(score in run.trace for run in runs.values())]


def final_score(run: Run, score: str) -> str:
    return f"{run.trace[score][-1]:{SCORES[score].digits}}{SCORES[score].unit}"


def number(value: float) -> str:
    return f"{value:,.2f}" if 1 <= abs(value) < 1e12 else f"{value:.3g}"


def _verdicts(runs: dict[str, Run], scores: list[str]) -> Iterator[str]:
    name = _winner(runs, "gap", sign=1)
    proved = ", which is the minimum" if runs[name].trace["gap"][-1] == 0 else ""
    yield f"Least energy: {name}{proved}."
    for score in scores:
        name = _winner(runs, score, sign=-1 if SCORES[score].higher_is_better else 1)
        best = "Highest" if SCORES[score].higher_is_better else "Least"
        yield f"{best} {SCORES[score].title}: {name}, {final_score(runs[name], score)}."


def _winner(runs: dict[str, Run], column: str, sign: int) -> str:
    """Of solvers that end equal, the quickest."""
    traces = {name: run.trace for name, run in runs.items() if column in run.trace}
    return min(
        traces, key=lambda name: (sign * traces[name][column][-1], traces[name]["seconds"][-1])
    )
