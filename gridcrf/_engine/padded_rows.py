"""The memory layout of a Gaussian field: one flat array for each quantity.

Rows follow each other, each padded to whole vectors of 16 values, between two margins. A neighbour
is then always the same number of places away. A step off the lattice lands on some other finite
value, which is harmless because that edge has a weight of 0. So no kernel tests for a border.
"""

import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gridcrf._engine.colouring import periods, rows_of
from gridcrf._engine.simd import LANES, aligned_zeros
from gridcrf._engine.stencil import Stencil

Indices = NDArray[np.intp]


class PaddedRows:
    """Where each pixel of a lattice lies in a flat array."""

    def __init__(self, stencil: Stencil) -> None:
        # Padding would dwarf the rows of a narrow lattice, so its longest axis runs along them.
        self._axes = list(range(len(stencil.shape)))
        if stencil.shape[-1] < LANES:
            self._axes.sort(key=lambda axis: stencil.shape[axis])
        self._places = np.argsort(self._axes).tolist()
        self._stencil = stencil.transposed(self._axes)
        depth, height, self.width, moves, _ = self._stencil.numbering
        self.pitch = _whole_vectors(self.width)
        self.steps: Indices = moves @ np.array([height * self.pitch, self.pitch, 1], np.intp)
        self.is_along_rows = (self.steps != 0) & ~moves[:, :2].any(axis=1)
        self.margin = _whole_vectors(int(abs(self.steps).max()))
        self.length = depth * height * self.pitch + 2 * self.margin

    def zeros(self, leading: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """A (*leading, length) array."""
        return aligned_zeros((*leading, self.length), dtype)

    def view(self, flat: NDArray[Any]) -> NDArray[Any]:
        """The pixels of a (..., length) array, as a (..., *shape) view."""
        leading, inside = flat.shape[:-1], flat[..., self.margin : self.length - self.margin]
        rows = inside.reshape(*leading, *self._stencil.shape[:-1], self.pitch)[..., : self.width]
        return rows.transpose(*range(len(leading)), *(len(leading) + i for i in self._places))

    def pixel(self, place: int) -> tuple[int, ...]:
        """The lattice's index for a place in a flat array."""
        index = np.unravel_index(place - self.margin, (*self._stencil.shape[:-1], self.pitch))
        return tuple(int(index[axis]) for axis in self._places)

    @cached_property
    def rows_by_colour(self) -> list[Indices]:
        """Where each row starts. The rows of one colour share no edge."""
        colours = rows_of(self._stencil).colours
        return [self.margin + self.pitch * np.flatnonzero(colours == c) for c in np.unique(colours)]

    @cached_property
    def column_period(self) -> int:
        """Two pixels of a row share no edge if they are a multiple of this apart."""
        return periods(self._stencil)[2]


# Fields of one shape, such as an image's tiles, share a layout.
padded_rows = lru_cache(maxsize=64)(PaddedRows)


def _whole_vectors(count: int) -> int:
    return LANES * math.ceil(count / LANES)
