"""The 16 edges that leave a site in one direction."""

from typing import NamedTuple, TypeAlias, TypeVar

from gridcrf._engine.simd import Vector


class Edge(NamedTuple):
    """Side 2d looks along direction d, and side 2d + 1 against it.

    An edge's weight and table are kept at the end that looks along it. That site is (y, x).
    """

    weight: Vector
    side: int
    y: int
    x: int


T = TypeVar("T")
Four: TypeAlias = tuple[T, T, T, T]
