"""The edges of one direction, as slices of tensors whose last axes are the lattice's."""

from collections.abc import Sequence
from types import EllipsisType

Index = tuple[EllipsisType | slice, ...]


def ends(offset: Sequence[int]) -> tuple[Index, Index]:
    """Index with these to get the pixels `p` and `p + offset` of each edge inside the lattice."""
    near = [slice(max(-move, 0), -move if move > 0 else None) for move in offset]
    far = [slice(max(move, 0), move if move < 0 else None) for move in offset]
    return (..., *near), (..., *far)
