"""`compare`, and the record that it returns."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf import GridCRF, UnsupportedModelError, solve
from gridcrf.support import atomic_write, plain_array
from gridcrf_apps._compare.runs import Choices, Run, named_solvers, run_solver
from gridcrf_apps._compare.scores import Judge, Metrics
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
        The best one proved. It is the minimum itself if the lattice is small enough to solve.
    """

    runs: dict[str, Run]
    skipped: dict[str, str]
    lower_bound: float
    _crf: GridCRF
    _judge: Judge

    def __repr__(self) -> str:
        return "\n".join(summary(self.runs, self.skipped, self.lower_bound, self._judge))

    def figure(self, *, title: str | None = None, image: ArrayLike | None = None) -> "Figure":
        """Draw the traces, and each solver's picture, or the middle plane of its volume.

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

        gallery = self._gallery(image)
        return draw_comparison(self.runs, list(self.skipped), self.lower_bound, gallery, title)

    def write_animation(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        image: ArrayLike | None = None,
    ) -> None:
        """Write a GIF of each solver's picture over the iterations.

        It shows each of the first ten, and later ones ever further apart. `title` and `image` are
        as for `figure`.
        """
        from gridcrf_apps._compare.animation import animation_as_gif

        if Path(path).suffix.lower() != ".gif":
            raise ValueError(f"path must end in .gif, got {path}")
        with atomic_write(Path(path)) as stream:
            stream.write(animation_as_gif(self.runs, self._gallery(image), title))

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the traces, with one row for each solver and iteration."""
        write_traces(path, self.runs)

    def _repr_png_(self) -> bytes:
        return self.figure()._repr_png_()

    def _gallery(self, image: ArrayLike | None) -> "Gallery":
        from gridcrf_apps._compare.gallery import Gallery

        shown = None if image is None else plain_array("image", image)
        if shown is not None and (shown.ndim not in (2, 3) or not shown.size):
            raise ValueError(f"image must have shape (H, W) or (H, W, C), got {shown.shape}")
        return Gallery.of(self._crf, self._judge, self.runs, shown)


def compare(
    crf: GridCRF,
    solvers: Choices = None,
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

    Times leave out compilation and tracing. On a small lattice or a chain, the marginals and log Z
    are also scored against the exact ones.

    Parameters
    ----------
    crf : GridCRF
    solvers : list or dict, optional
        Names or solver objects, by default all seven. A dict's keys are the names to show.
    truth : array of the lattice's shape, optional
        The right labels, negative where unknown, for the pixel error. With `levels`, the clean
        image, for the PSNR.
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
    if not isinstance(crf, GridCRF):
        raise TypeError(f"crf must be a GridCRF, got {type(crf).__name__}")
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a callable (done, total), got {type(progress).__name__}")
    progress = progress or (lambda done, total: None)
    named, judge = named_solvers(solvers), Judge.of(crf, truth, levels, metrics)
    settings = {"max_iter": max_iter, "tol": tol, "init": init, "seed": seed}
    runs, skipped = {}, {}
    for done, (name, solver) in enumerate(named.items(), start=1):
        try:
            runs[name] = run_solver(crf, solver, judge, settings)
        except UnsupportedModelError as error:
            skipped[name] = str(error)
        progress(done, len(named))
    if not runs:
        raise UnsupportedModelError("; ".join(skipped.values()))

    bound = judge.exact.energy if judge.exact else _best_bound(crf, runs)
    for run in runs.values():
        run.trace["gap"] = _gap(run.trace["energy"], bound)
    return Comparison(runs, skipped, bound, crf, judge)


def _best_bound(crf: GridCRF, runs: dict[str, Run]) -> float:
    bounds = [run.solution.lower_bound for run in runs.values()]
    if all(bound is None for bound in bounds):
        bounds = [solve(crf, "trws").lower_bound]
    return max(bound for bound in bounds if bound is not None)


def _gap(energy: NDArray[Any], bound: float) -> NDArray[Any]:
    if not np.isfinite(bound):
        return np.full_like(energy, np.inf)
    return np.where(energy - bound > _ROUNDING * abs(bound), energy - bound, 0)
