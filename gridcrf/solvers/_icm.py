"""Iterated conditional modes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.lattice import Lattice, Share, Sites, conditional_costs
from gridcrf._engine.simd import full_like, lane_sum, vectors, where
from gridcrf._engine.stripes import refresh_ghost
from gridcrf._engine.tiles import argmin, take
from gridcrf._model import GridCRF
from gridcrf.solvers._protocol import Estimate


@dataclass
class _State:
    lattice: Lattice
    labels: NDArray[Any]
    last_moved: NDArray[np.int64]  # for each site, the last sweep in which a pixel of it moved
    sweeps: int = 0


@dataclass(frozen=True)
class ICM:
    """Each pixel takes its best label given its neighbours (Besag 1986).

    The energy never rises, and the run ends where no one pixel can lower it. `tol` is the share of
    pixels that moved in a sweep.
    """

    max_iter: ClassVar[int] = 10_000
    tol: ClassVar[float] = 1e-15

    def start(self, crf: GridCRF, init: NDArray[np.int32] | None, seed: int) -> _State:
        # In float64, so that the minimum is one of the model itself and not of a rounded copy.
        lattice = Lattice(crf, np.float64, tiles_per_site=0)
        labels = lattice.pack_labels(init)
        return _State(lattice, labels, np.zeros(labels.shape[:2], np.int64))

    def step(self, state: _State) -> float:
        state.sweeps += 1
        moved, _ = state.lattice.sweep(_sweep, state.labels, state.last_moved, state.sweeps)
        height, width = state.lattice.stripes.shape
        return float(moved.sum()) / (height * width)

    def result(self, state: _State) -> Estimate:
        return Estimate(state.lattice.unpack_labels(state.labels))


@inline
def _is_settled(sites: Sites, last_moved: NDArray[np.int64], y: int, x: int, sweep: int) -> bool:
    """Whether no neighbour has moved since this site was last looked at."""
    latest = 0
    for side in range(sites.n_sides()):
        latest = max(latest, last_moved[sites.neighbour(y, x, side)])
    return latest < sweep - 1


@lean_kernel
def _sweep(
    sites: Sites, share: Share, packed: NDArray[Any], last_moved: NDArray[np.int64], sweep: int
) -> None:
    labels, cost, width = vectors(packed), vectors(share.tiles)[0], len(sites.columns)
    for y in share.rows:
        moved_in_row = 0.0
        for x in sites.columns:
            if _is_settled(sites, last_moved, y, x, sweep):
                continue
            conditional_costs(sites, labels, y, x, cost)
            label, least = argmin(cost)
            # A tie keeps the old label, or the run might never end.
            improves = least < take(cost, labels[y, x, 0])
            moved = lane_sum(where(improves, full_like(least, 1.0), 0.0))
            if moved:
                labels[y, x, 0] = where(improves, label, labels[y, x, 0])
                refresh_ghost(labels, y, x)
                ghost = width + 1 if x == 1 else 0 if x == width else x
                last_moved[y, x] = last_moved[y, ghost] = sweep
                moved_in_row += moved
        share.by_row[0, y] = moved_in_row
