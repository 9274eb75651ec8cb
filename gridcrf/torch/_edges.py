"""The edges of a lattice, in tensors whose last axes are the lattice's."""

from collections.abc import Iterable, Sequence
from types import EllipsisType

import torch
from torch import Tensor
from torch.nn import functional

from gridcrf._checks import checked_integer
from gridcrf._engine.stencil import NEIGHBOURHOODS, Offsets

Index = tuple[EllipsisType | slice, ...]

_LARGEST_EXPONENT = 30  # Beyond it, weights become denormal numbers, which are slow.


def ends(offset: Sequence[int]) -> tuple[Index, Index]:
    """Index with these to get the pixels `p` and `p + offset` of each edge inside the lattice."""
    near = [slice(max(-move, 0), -move if move > 0 else None) for move in offset]
    far = [slice(max(move, 0), move if move < 0 else None) for move in offset]
    return (..., *near), (..., *far)


def without_outside(weights: Tensor, offsets: Offsets) -> Tensor:
    """(N, D, *shape) weights, with 0 for each edge that would leave the lattice."""
    inside = weights.new_zeros(weights.shape[1:], dtype=torch.bool)
    for d, offset in enumerate(offsets):
        inside[d][ends(offset)[0]] = True
    return torch.where(inside, weights, 0)


def checked_distances(distances: Iterable[int]) -> tuple[int, ...]:
    if not isinstance(distances, Iterable):
        raise TypeError(f"distances must be a list such as [1, 3, 9], got {distances!r}")
    found = tuple(checked_integer("each distance", distance, 1) for distance in distances)
    if not found or len(set(found)) < len(found):
        raise ValueError(f"distances must be one or more different numbers, got {found}")
    return found


def star(distances: Sequence[int], n_axes: int) -> Offsets:
    """For each distance in turn, the offsets to 8 neighbours in 2-D, or to 6 in 3-D."""
    directions = NEIGHBOURHOODS[8 if n_axes == 2 else 6]
    return tuple(tuple(far * move for move in step) for far in distances for step in directions)


def relative_contrast(image: Tensor, offsets: Offsets) -> Tensor:
    """(N, D, *shape): the squared colour difference across each edge, over twice its mean.

    The mean is that of one picture and one direction, so the image's range does not matter
    (Rother et al. 2004). An edge that would leave the lattice gets 0.
    """
    planes = []
    for offset in offsets:
        near, far = ends(offset)
        squares = (image[far] - image[near]).square().sum(1, keepdim=True)
        mean = squares.mean(tuple(range(2, image.ndim)), keepdim=True)
        squares = squares / (2 * torch.where(mean > 0, mean, 1))
        padding: list[int] = []
        for move, length in zip(offset, image.shape[2:], strict=True):
            lost = min(abs(move), length)
            padding = ([0, lost] if move > 0 else [lost, 0]) + padding  # The last axis comes first.
        planes.append(functional.pad(squares, padding))
    return torch.cat(planes, dim=1)


def similarity(contrast: Tensor) -> Tensor:
    """1 for equal colours, falling to 0 across a strong edge of the image."""
    return torch.exp(-contrast.clamp(max=_LARGEST_EXPONENT))
