"""The order of a sweep, as it follows from the stencil.

A pixel's colour is its coordinates, each modulo a period, such that no two pixels of one colour are
neighbours. With 4 or 8 neighbours the colours are (even, even), (even, odd), (odd, even) and (odd,
odd). A sweep gives the result of updating the colours in turn. It gets there in one pass through
memory, by visiting a row or a column as soon as its neighbours of earlier colours are done.
"""

from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.stencil import Stencil

Indices = NDArray[np.intp]


def periods(stencil: Stencil) -> list[int]:
    """For planes, rows and columns. A move changes the colour by the first axis that it moves on.

    So two rows of one colour share no edge, whichever columns it would join.
    """
    leading: list[list[int]] = [[], [], []]
    for move in stencil.numbering.moves:
        for axis in np.flatnonzero(move)[:1]:
            leading[axis].append(move[axis])
    return [next(p for p in count(2) if all(step % p for step in steps)) for steps in leading]


class Lines(NamedTuple):
    """The rows of a lattice, or the columns of a row."""

    colours: Indices
    neighbours: Indices  # (lines, any): a line itself stands for a neighbour that is missing

    def in_order(self) -> Indices:
        """Each after its neighbours of earlier colours, and otherwise as they lie in memory."""
        ready = np.arange(len(self.colours))
        for mine, awaited in self._by_colour():
            ready[mine] = np.maximum(mine, ready[awaited].max(axis=1))
        return np.lexsort((self.colours, ready))

    def stages(self, owners: Indices) -> Indices:
        """For each line, how often the threads must meet before its owner can update it."""
        stage = np.zeros(len(self.colours), np.intp)
        for mine, awaited in self._by_colour():
            stage[mine] = (stage[awaited] + (owners[awaited] != owners[mine, None])).max(axis=1)
        return stage

    def _by_colour(self) -> list[tuple[Indices, Indices]]:
        """The lines of each colour but the first, and the neighbours that they wait for."""
        found = []
        for colour in range(1, self.colours.max() + 1):
            mine = np.flatnonzero(self.colours == colour)
            theirs = self.neighbours[mine]
            found.append((mine, np.where(self.colours[theirs] < colour, theirs, mine[:, None])))
        return found


def rows_of(stencil: Stencil) -> Lines:
    depth, height, _, moves, _ = stencil.numbering
    plane_period, row_period, _ = periods(stencil)
    rows = np.arange(depth * height)[:, None]
    z, y = np.divmod(rows, height)
    dz, dy = np.unique(np.concatenate([moves, -moves])[:, :2], axis=0).T
    is_inside = (z + dz >= 0) & (z + dz < depth) & (y + dy >= 0) & (y + dy < height)
    colours = z % plane_period * row_period + y % row_period
    return Lines(colours.ravel(), np.where(is_inside, rows + dz * height + dy, rows))


def earlier_sides(stencil: Stencil) -> NDArray[np.bool_]:
    """(colour, side): whether the neighbour on that side has an earlier colour."""
    cell, moves = periods(stencil), stencil.numbering.moves
    sides = np.stack([moves, -moves], axis=1).reshape(-1, 3)
    places = np.indices(cell).reshape(3, -1, 1)
    theirs = np.ravel_multi_index(tuple(places + sides.T[:, None]), cell, mode="wrap")
    return np.asarray(theirs < np.arange(len(theirs))[:, None])


def columns_of(stencil: Stencil, width: int) -> Lines:
    """Those of a stripe, whose ends meet: past its last column is the first, one lane on."""
    moves, columns = stencil.numbering.moves, np.arange(width)
    dx = moves[:, 2] * ~moves[:, :2].any(axis=1)
    return Lines(columns % periods(stencil)[2], (columns[:, None] + [*dx, *-dx]) % width)
