"""`compare`, and the record that it returns."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf import GaussianCRF, GridCRF, Solution, UnsupportedModelError
from gridcrf.support import ArgumentError, atomic_write, plain_array
from gridcrf_apps._compare.runs import Choices, Run, named_solvers, run_solver
from gridcrf_apps._compare.scorers import LabelScorer, Scorer, scorer_for
from gridcrf_apps._compare.scores import Metrics
from gridcrf_apps._compare.tables import summary, write_traces

if TYPE_CHECKING:
    from gridcrf_apps._compare.gallery import Gallery
    from gridcrf_apps._plots.figure import Figure

_ROUNDING = 1e-12  # Of the energy. The same costs, summed in another order, differ by less.


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found. Printing it gives the summary table, and a notebook its figure.

    Attributes
    ----------
    runs : dict
        By the solver's name: its `solution`, its `picture` and its `trace`, which is a dict of
        arrays with the names of the CSV file's columns.
    skipped : dict
        By the solver's name, why it cannot take the model.
    lower_bound : float
        The best one proved. It is the minimum itself if the lattice is small enough to solve, and
        for any `GaussianCRF`.
    exact : Solution or None
        What ``solve(crf, "exact")`` gives, or None if the model is too large for that.
    """

    runs: dict[str, Run]
    skipped: dict[str, str]
    lower_bound: float
    exact: Solution | None
    _scorer: Scorer

    def __repr__(self) -> str:
        return "\n".join(summary(self.runs, self.skipped, self.lower_bound, self.exact))

    def figure(self, *, title: str | None = None, image: ArrayLike | None = None) -> "Figure":
        """Draw the traces, and each solver's picture, or the middle plane of its volume.

        If the exact answer is known, the marginals or variances are drawn beside it.

        Parameters
        ----------
        title
            Plain text for the top of the figure.
        image
            The (H, W) or (H, W, C) input, to show first. By default, each pixel's cheapest label.

        Returns
        -------
        matplotlib.figure.Figure
            It needs no display: call its ``savefig``, or leave it as the value of a notebook cell.
        """
        from gridcrf_apps._compare.figure import draw_comparison
        from gridcrf_apps._compare.marginals import marginals_of

        marginals, pictured = marginals_of(self._scorer, self.runs), self.runs
        if not isinstance(self._scorer, LabelScorer):
            marginals = [row for row in marginals if row.title != "mean"]  # Those are the pictures.
        elif self.exact:
            pictured = {n: run for n, run in self.runs.items() if run.solution.marginals is None}
        else:
            marginals = []
        gallery, skipped = self._gallery(pictured, image), list(self.skipped)
        return draw_comparison(self.runs, skipped, self.lower_bound, gallery, marginals, title)

    def marginals_figure(self, *, title: str | None = None) -> "Figure":
        """Draw only the marginals, beside the exact ones if they are known.

        With two labels, a map shows the probability of label 1. With more, it shows that of each
        pixel's likeliest label. A `GaussianCRF` gets a row of means and a row of variances, each
        averaged over its channels.
        """
        from gridcrf_apps._compare.figure import draw_marginals
        from gridcrf_apps._compare.marginals import marginals_of
        from gridcrf_apps._compare.styles import styles_for

        if not (marginals := marginals_of(self._scorer, self.runs)):
            raise ValueError(
                "none of the solvers gives marginals: add gibbs, mean-field or sum-product"
            )
        return draw_marginals(marginals, styles_for(self.runs), title)

    def write_animation(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        image: ArrayLike | None = None,
        overwrite: bool = True,
    ) -> None:
        """Write a GIF of each solver's picture over the iterations.

        It shows each of the first ten, and later ones ever further apart. `title` and `image` are
        as for `figure`.
        """
        from gridcrf_apps._compare.animation import animation_as_gif

        if Path(path).suffix.lower() != ".gif":
            raise ArgumentError("path", f"must end in .gif, got {path}")
        with atomic_write(Path(path), overwrite=overwrite) as stream:
            stream.write(animation_as_gif(self.runs, self._gallery(self.runs, image), title))

    def write_csv(self, path: str | os.PathLike[str], *, overwrite: bool = True) -> None:
        """Write the traces, with one row for each solver and iteration."""
        write_traces(path, self.runs, overwrite)

    def _repr_png_(self) -> bytes:
        return self.figure()._repr_png_()

    def _gallery(self, runs: dict[str, Run], image: ArrayLike | None) -> "Gallery":
        from gridcrf_apps._compare.gallery import Gallery

        shown = None if image is None else plain_array("image", image)
        if shown is not None and (shown.ndim not in (2, 3) or not shown.size):
            raise ArgumentError("image", f"must have shape (H, W) or (H, W, C), got {shown.shape}")
        return Gallery.of(self._scorer, runs, shown)


def compare(
    crf: GridCRF | GaussianCRF,
    solvers: Choices | None = None,
    *,
    truth: ArrayLike | None = None,
    levels: ArrayLike | None = None,
    metrics: Metrics | None = None,
    max_iter: int | None = None,
    tol: float | None = None,
    init: ArrayLike | None = None,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
) -> Comparison:
    """Run solvers on one model, and trace their energy, time and quality.

    Times leave out compilation and tracing. A model that "exact" can solve is solved by it first,
    and the marginals and log Z are scored against its answer.

    Parameters
    ----------
    crf : GridCRF or GaussianCRF
    solvers : list or dict, optional
        Names or solver objects, by default all that are made for this kind of model. A dict's keys
        are the names to show.
    truth : array of the lattice's shape, optional
        The right labels, negative where unknown, for the pixel error. With `levels` or a
        `GaussianCRF`, the clean image, for the PSNR.
    levels : (K,) array, optional
        The grey level that each label stands for.
    metrics : dict, optional
        Scores of your own, by name. Each is a function that takes an iteration's `Solution`, and
        returns a number, or None where it does not apply. It may be asked twice about one.
    max_iter, tol, init, seed
        As for `gridcrf.solve`. By default, each solver stops by its own rule.
    progress : callable, optional
        Called with (done, total) between solvers.

    Raises
    ------
    UnsupportedModelError
        If none of the solvers can take the model.
    """
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a callable (done, total), got {type(progress).__name__}")
    progress = progress or (lambda done, total: None)
    scorer = scorer_for(crf, truth, levels, metrics)
    named = named_solvers(scorer.solvers if solvers is None else solvers)
    settings = {"max_iter": max_iter, "tol": tol, "init": init, "seed": seed}
    runs, skipped = {}, {}
    for done, (name, solver) in enumerate(named.items(), start=1):
        try:
            runs[name] = run_solver(crf, solver, scorer, settings)
        except UnsupportedModelError as error:
            skipped[name] = str(error)
        progress(done, len(named))
    if not runs:
        raise UnsupportedModelError("; ".join(skipped.values()))

    bound = scorer.lower_bound([run.solution for run in runs.values()])
    for run in runs.values():
        run.trace["gap"] = _gap(run.trace["energy"], bound)
    return Comparison(runs, skipped, bound, scorer.exact, scorer)


def _gap(energy: NDArray[Any], bound: float) -> NDArray[Any]:
    if not np.isfinite(bound):
        return np.full_like(energy, np.inf)
    return np.where(energy - bound > _ROUNDING * abs(bound), energy - bound, 0)
