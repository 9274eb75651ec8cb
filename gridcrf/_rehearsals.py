"""Tiny runs of each job, which make Numba compile its kernels. `warmup` starts them.

Each step imports what it needs, since it runs in a process of its own.
"""

import gc
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.core import event

_DISC = np.hypot(*np.mgrid[-24:24, -32:32]) < 16
_ANY_MODEL = "icm", "gibbs", "mean-field", "sum-product", "max-product"


class Job(NamedTuple):
    steps: list[Callable[[], None]]
    on_a_spare_core: tuple[int, ...] = ()  # The steps that a usual run comes to last.


def rehearse(steps: list[tuple[str, int]]) -> None:
    gc.disable()  # The process is short, and compiling keeps most of what it makes.
    for name, at in steps:
        JOBS[name].steps[at]()


def verify(steps: list[tuple[str, int]]) -> None:
    """Exit with an error if any of these steps still has to compile."""

    class Refusal(event.Listener):  # type: ignore[misc]
        def on_start(self, _: event.Event) -> None:
            sys.exit("the kernels were not kept: free some disk space, or set NUMBA_CACHE_DIR")

        def on_end(self, _: event.Event) -> None:
            """It is never reached."""

    with event.install_listener("numba:compile", Refusal()):
        rehearse(steps)


def _photo() -> Any:
    return np.random.default_rng(0).normal(70 + 100 * np.dstack([_DISC] * 3), 12).astype(np.uint8)


def _denoising() -> None:
    from gridcrf._denoise import denoise

    denoise(_photo())


def _similar_pixels() -> None:
    from gridcrf._denoise.non_local import similar_pixels

    similar_pixels(*np.ones((3, 16, 16), np.float32))


def _network() -> None:
    from gridcrf._denoise.features import Features
    from gridcrf._denoise.field import LearnedField, Likelihood
    from gridcrf._denoise.inference import Inference

    ones = np.ones((1, 48, 48), np.float32)
    features = Features(ones, ones, np.zeros((26, 26, 16), np.float32), np.zeros(8, np.float32))
    LearnedField(Inference()).posterior("plain", features, [Likelihood(ones[0], ones[0])])


def _other_damage() -> None:
    from gridcrf._denoise import denoise

    specks = np.random.default_rng(0).random(_DISC.shape) < 0.1
    denoise(_DISC ^ specks)
    denoise(np.where(specks, 0, _photo()[..., 0]), noise="impulse")


def _strokes() -> None:
    from gridcrf._segment import segment

    strokes = np.zeros(_DISC.shape, np.uint8)
    strokes[24, 25:40], strokes[2], strokes[-2] = 1, 2, 3
    segment(_photo(), strokes)


def _outlines() -> None:
    from gridcrf._matte import matte, unmix
    from gridcrf._refine import refine

    unmix(_photo(), matte(_photo(), refine(_DISC, _photo()).labels))


def _learning() -> None:
    from gridcrf._learn import Segmenter

    Segmenter(max_samples=200, verbose=False).fit([_photo()], [_DISC]).predict_proba(_photo())


def _grid(solver: str, term: str, n_labels: int = 4) -> None:
    from gridcrf._models.grid import GridCRF
    from gridcrf._models.pairwise import Potts, TruncatedLinear, TruncatedQuadratic
    from gridcrf.solvers._solve import solve

    side = 200 if solver == "graph-cut" else 20  # A cut of a large lattice merges blocks.
    unary = np.random.default_rng(0).random((side, side, n_labels), np.float32)
    terms: Any = {"linear": TruncatedLinear(0.1, 12), "potts": Potts(0.1)}
    terms |= {"quadratic": TruncatedQuadratic(0.1, 144), "table": Potts(0.1).table(n_labels)}
    solve(GridCRF(unary, terms[term]), solver, max_iter=2, trace=True)


def _gaussian() -> None:
    from gridcrf._models.gaussian import GaussianCRF
    from gridcrf.solvers._solve import solve

    for dtype in np.float32, np.float64:
        crf = GaussianCRF(_photo().astype(dtype), _DISC.astype(dtype), 1.0)
        for solver in "conjugate-gradients", *_ANY_MODEL:
            solve(crf, solver, max_iter=2)


def _chains() -> None:
    from gridcrf.chain import HMM, MEMM, ChainCRF

    features, labels = [_photo()[24] / 255], [_DISC[24].astype(int)]
    for model in ChainCRF(), MEMM(), HMM():
        model.fit(features, labels).predict(features)
        model.predict_proba(features)


_GRIDS: list[Callable[[], None]] = [
    partial(_grid, solver, term)
    for term in ("linear", "potts", "quadratic", "table")
    for solver in (*_ANY_MODEL, "trws", "graph-cut")
]
JOBS = {
    "denoise": Job([_denoising, _similar_pixels, _network, _other_damage], (2, 1)),
    "segment": Job([_strokes, partial(_grid, "graph-cut", "potts", 3), _outlines], (1,)),
    "learn": Job([_learning]),
    "solvers": Job([*_GRIDS, _gaussian], (3, 4, 6, 5)),
    "chain": Job([_chains]),
}
