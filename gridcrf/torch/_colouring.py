"""Pixels in classes, called colours, such that no two neighbours are in the same class."""

import itertools
import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from gridcrf._engine.stencil import Offsets

Side = tuple[int, int, int]  # A colour, and the start and stop of a slice of its padded pixels.


class Colouring:
    """A pixel's colour is its coordinates, each modulo a period.

    The pixels of one colour form a coarser lattice, which is stored flat with a margin at both
    ends. Their neighbours at one offset are then a single slice of another colour. Where the slice
    wraps round a border, the edge leaves the lattice and its weight is 0.
    """

    def __init__(self, shape: Sequence[int], offsets: Offsets) -> None:
        self.shape = shape
        # By direction, without those that are too long to join any two pixels.
        self.offsets = {
            d: offset
            for d, offset in enumerate(offsets)
            if all(abs(move) < length for move, length in zip(offset, shape, strict=True))
        }
        self.periods = [_period(self.offsets.values(), axis) for axis in range(len(shape))]
        self.colours = list(itertools.product(*map(range, self.periods)))
        self.coarse = [(n + p - 1) // p for n, p in zip(shape, self.periods, strict=True)]
        # No neighbour lies further than this along the flat coarse lattice.
        reach = [max([0, *(abs(o[a]) for o in self.offsets.values())]) for a in range(len(shape))]
        self.margin = self._flat([r // p + 1 for r, p in zip(reach, self.periods, strict=True)])

    def split(self, tensor: Tensor) -> Sequence[Tensor]:
        """(N, C, *shape) as one (N, C, pixels) tensor for each colour."""
        padding: list[int] = []
        sizes: list[int] = []
        for length, coarse, period in zip(self.shape, self.coarse, self.periods, strict=True):
            padding, sizes = [0, coarse * period - length, *padding], [*sizes, coarse, period]
        cells = functional.pad(tensor, padding).reshape(*tensor.shape[:2], *sizes)
        cells = cells.permute(*range(3, cells.ndim, 2), 0, 1, *range(2, cells.ndim, 2))
        flat = cells.reshape(len(self.colours), *tensor.shape[:2], math.prod(self.coarse))
        return list(flat.contiguous().unbind())

    def merged(self, parts: list[Tensor]) -> Tensor:
        """The inverse of `split`."""
        n_axes, leading = len(self.shape), parts[0].shape[:2]
        cells = torch.stack(parts, dim=2).reshape(*leading, *self.periods, *self.coarse)
        order = [2 + axis + start for axis in range(n_axes) for start in (n_axes, 0)]
        sizes = [coarse * period for coarse, period in zip(self.coarse, self.periods, strict=True)]
        whole = cells.permute(0, 1, *order).reshape(*leading, *sizes)
        return whole[..., *(slice(length) for length in self.shape)]

    def padded(self, part: Tensor) -> Tensor:
        return functional.pad(part, (self.margin, self.margin))

    def side(self, colour: int, offset: Sequence[int]) -> Side:
        """Where to find the pixels at `offset` from those of a colour."""
        places = list(zip(self.colours[colour], offset, self.periods, strict=True))
        other = tuple((place + move) % period for place, move, period in places)
        shift = self._flat([(place + move) // period for place, move, period in places])
        start = self.margin + shift
        return self.colours.index(other), start, start + math.prod(self.coarse)

    def _flat(self, moves: Sequence[int]) -> int:
        return sum(move * math.prod(self.coarse[axis + 1 :]) for axis, move in enumerate(moves))


def _period(offsets: Iterable[Sequence[int]], axis: int) -> int:
    """Each offset must change the colour along the first axis that it moves on."""
    moves = [offset[axis] for offset in offsets if offset[axis] and not any(offset[:axis])]
    period = 1
    while any(move % period == 0 for move in moves):
        period += 1
    return period
