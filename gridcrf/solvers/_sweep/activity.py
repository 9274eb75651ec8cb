"""Which sites a sweep may skip, because an update would only repeat the last one.

Most of a lattice settles long before the last few pixels do. In every sweep, each site posts its
*news*: a bit for each side on which the neighbour would see a change, and one for itself. A site
has one turn between two turns of its neighbour, so it reads each posting once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import inline, inline_methods
from gridcrf.solvers._sweep.lattice import Lattice, Sites

NO_NEWS, FOR_ALL_SIDES, FOR_ITSELF = 0, (1 << 32) - 1, 1 << 32
USUAL_LEAD = 4  # How many sites ahead to read where none is skipped.


@inline
def for_side(side: int) -> int:
    """On a large stencil, sides share a bit. That only wakes a site for nothing."""
    return 1 << (side & 31)


@inline_methods
class Activity(NamedTuple):
    news: NDArray[np.int64]  # for each site
    successors: NDArray[np.intp]  # by a site's number: the one that was updated next, last time

    def is_settled(self, sites: Sites, y: int, x: int) -> bool:
        # Unsigned, because Numba tests a signed index for a count from the end.
        heard: int = self.news[np.uintp(y), np.uintp(x)] & FOR_ITSELF
        for side in range(sites.n_sides()):
            row, column = sites.neighbour(y, x, side)
            heard |= self.news[np.uintp(row), np.uintp(column)] & for_side(side ^ 1)
        return heard == NO_NEWS

    def post(self, sites: Sites, y: int, x: int, news: int) -> None:
        """Call for every site, also one that is skipped."""
        row, (left, right) = self.news[np.uintp(y)], sites.ghosts_of(x)
        row[np.uintp(x)] = row[np.uintp(left)] = row[np.uintp(right)] = news

    def visit(self, previous: int, y: int, x: int) -> tuple[int, int]:
        """Note an update after that of site number `previous`. Return this one's number and lead.

        The lead is how far on in memory the update after next will probably be. Sweeps skip too
        erratically for the processor to guess that, but each is much like the one before.
        """
        site, successors = y * self.news.shape[1] + x, self.successors
        successors[np.uintp(previous)] = site
        return site, successors[np.uintp(successors[np.uintp(site)])] - site


def before_first_sweep(lattice: Lattice) -> Activity:
    news = np.full(lattice.stripes.grid, FOR_ITSELF, np.int64)
    return Activity(news, np.roll(np.arange(news.size), -USUAL_LEAD // 2))
