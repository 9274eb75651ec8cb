"""Find the lattice in a list of edges, since a UAI file does not store its shape."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.stencil import NEIGHBOURHOODS, Offsets

# Any graph fits a lattice that has enough directions and leaves most of their edges out. So a graph
# with diagonal or longer steps counts as a lattice only if it has this share of their edges.
_LEAST_SHARE = 0.75


class UaiLattice(NamedTuple):
    """A lattice that has all of a graph's edges."""

    shape: tuple[int, ...]
    connectivity: int | None
    offsets: Offsets
    directions: NDArray[np.intp]  # For each of the graph's edges, an index into `offsets`.


class _Fit(NamedTuple):
    """How a graph's edges fall in one shape."""

    shape: tuple[int, ...]
    steps: NDArray[np.intp]  # (D, axes): the distinct steps from an edge's first end to its second.

    @property
    def n_edges(self) -> int:
        """Of the whole lattice with these steps."""
        return int((self.shape - abs(self.steps)).prod(axis=1).sum())

    @property
    def longest(self) -> int:
        return int(abs(self.steps).sum(axis=1).max(initial=1))

    @property
    def is_usual(self) -> bool:
        """Whether the steps are single ones along the axes, or are those of a `connectivity`."""
        steps = set(map(tuple, self.steps.tolist()))
        return self.longest == 1 or steps in map(set, NEIGHBOURHOODS.values())


def find_layout(count: int, pairs: NDArray[np.intp], shape: tuple[int, ...] | None) -> UaiLattice:
    """Lay out `count` variables row by row. `pairs` is (E, 2), with the lower variable first."""
    if shape is None:
        shape = _best_shape(count, np.unique(pairs, axis=0))
    elif len(shape) not in (2, 3) or math.prod(shape) != count:
        raise ValueError(f"shape must be (H, W) or (Z, H, W) with {count} pixels, got {shape}")
    steps, which = _steps(shape, pairs)
    used = [tuple(step) for step in steps.tolist()]
    for connectivity, offsets in NEIGHBOURHOODS.items():
        if len(offsets[0]) == len(shape) and set(used) <= set(offsets):
            places = np.array([offsets.index(step) for step in used], np.intp)
            return UaiLattice(shape, connectivity, offsets, places[which])
    return UaiLattice(shape, None, tuple(used), which)


def _best_shape(count: int, pairs: NDArray[np.intp]) -> tuple[int, ...]:
    """Prefer the usual neighbours, then few missing edges, then few axes."""
    fits = [_Fit(shape, _steps(shape, pairs)[0]) for shape in _shapes(count, pairs)]
    lattices = [fit for fit in fits if fit.longest == 1 or len(pairs) >= _LEAST_SHARE * fit.n_edges]
    if not lattices:
        nearest = min(fits, key=lambda fit: fit.n_edges)
        raise ValueError(
            f"the model is not a lattice whose {count} variables are numbered row by row. The "
            f"nearest is {'x'.join(map(str, nearest.shape))}, where its edges take "
            f"{len(nearest.steps)} different steps, and are only {len(pairs)} of the "
            f"{nearest.n_edges} edges with those steps"
        )
    best = min(lattices, key=lambda f: (not f.is_usual, f.n_edges, len(f.shape), f.longest))
    if not best.is_usual and len(pairs) == math.comb(count, 2):
        raise ValueError(
            f"the model is not a lattice: each of its {count} variables is joined to every other"
        )
    return best.shape


def _shapes(count: int, pairs: NDArray[np.intp]) -> Iterator[tuple[int, ...]]:
    """Every picture of `count` pixels, and each volume with edges along its rows and planes."""
    divisors = [length for length in range(count, 0, -1) if count % length == 0]
    yield from ((count // width, width) for width in divisors)
    strides = np.intersect1d(divisors[:-1], pairs[:, 1] - pairs[:, 0]).tolist()
    for area in strides:
        for width in strides:
            if width < area and area % width == 0:
                yield count // area, area // width, width


def _steps(
    shape: tuple[int, ...], pairs: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The distinct steps that the edges take in a shape, and which of them each edge takes."""
    ends = np.array(np.unravel_index(pairs, shape))
    steps = (ends[..., 1] - ends[..., 0]).T
    keys = np.ravel_multi_index(tuple((steps + shape).T), [2 * length for length in shape])
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return steps[first], which
