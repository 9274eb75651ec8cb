"""Iterated conditional modes."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.simd import full_like, lane_sum, vectors, where
from gridcrf._models.grid import GridCRF
from gridcrf.solvers._protocol import Estimate
from gridcrf.solvers._sweep.activity import FOR_ALL_SIDES, NO_NEWS, Activity, before_first_sweep
from gridcrf.solvers._sweep.lattice import Lattice, Share, Sites, conditional_costs
from gridcrf.solvers._sweep.tiles import argmin, take

_ROUNDING = 2.0**-49


@dataclass
class _State:
    lattice: Lattice
    labels: NDArray[Any]
    activity: Activity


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
        return _State(lattice, lattice.pack_labels(init), before_first_sweep(lattice))

    def step(self, state: _State) -> float:
        moved, _ = state.lattice.sweep(_sweep, state.labels, state.activity)
        return float(moved.sum()) / math.prod(state.lattice.stripes.shape)

    def result(self, state: _State) -> Estimate:
        return Estimate(state.lattice.unpack_labels(state.labels))


@lean_kernel
def _sweep(sites: Sites, share: Share, packed: NDArray[Any], activity: Activity) -> None:
    labels, cost = vectors(packed), vectors(share.tiles)[0]
    for y in share.rows:
        moved_in_row = 0.0
        for x in sites.columns:
            if activity.is_settled(sites, y, x):
                activity.post(sites, y, x, NO_NEWS)
                continue
            conditional_costs(sites, labels, y, x, cost)
            label, least = argmin(cost)
            # A tie, also one that rounding has broken, keeps the label, or the run might never end.
            improves = least + _ROUNDING * abs(least) < take(cost, labels[y, x, 0])
            moved = lane_sum(where(improves, full_like(least, 1.0), 0.0))
            if moved:
                labels[y, x, 0] = where(improves, label, labels[y, x, 0])
                sites.refresh_ghosts(labels, y, x)
                moved_in_row += moved
            activity.post(sites, y, x, FOR_ALL_SIDES * (moved > 0))
        share.by_row[0, y] = moved_in_row
