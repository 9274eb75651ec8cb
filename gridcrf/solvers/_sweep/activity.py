"""Which sites a sweep may skip, because an update would only repeat the last one.

Most of a lattice settles long before the last few pixels do.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline_methods
from gridcrf.solvers._sweep.lattice import Lattice, Sites


@inline_methods
class Activity(NamedTuple):
    last_moved: NDArray[np.int64]  # for each site, the last sweep that changed it
    sweep: int  # from 1

    def is_settled(self, sites: Sites, y: int, x: int) -> bool:
        """Whether neither the site nor a neighbour has moved in this sweep or the one before."""
        latest: int = self.last_moved[y, x]
        for side in range(sites.n_sides()):
            latest = max(latest, self.last_moved[sites.neighbour(y, x, side)])
        return latest < self.sweep - 1

    def record(self, sites: Sites, y: int, x: int, moved: bool) -> None:
        # Without a branch, which the processor could not predict.
        row, (left, right) = self.last_moved[y], sites.ghosts_of(x)
        row[x] = row[left] = row[right] = max(row[x], self.sweep * moved)


def before_first_sweep(lattice: Lattice) -> Activity:
    return Activity(np.zeros(lattice.sites.unary.shape[:2], np.int64), 0)


def next_sweep(activity: Activity) -> Activity:
    return Activity(activity.last_moved, activity.sweep + 1)
