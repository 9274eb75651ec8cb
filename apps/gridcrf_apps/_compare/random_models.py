"""Random models that are small enough to solve exactly."""

import numpy as np

from gridcrf import GridCRF
from gridcrf_apps._compare.request import Prior, Request, Task

_LATTICE_COLUMNS, _MOST_LATTICE_ROWS = 12, 8
_MOST_ENTRIES = 2**24  # Of the exact solver's tables, so that it takes under a second.
_CHAIN_STEPS = 100
_ISING_SIDE, _ISING_COST = 8, 0.7


def ising(request: Request) -> Task:
    """Weak evidence and edges that attract, which make mean field overconfident."""
    rng, side = np.random.default_rng(request.seed), request.size or _ISING_SIDE
    unary = 0.5 * rng.standard_normal((side, side, 2), np.float32)
    title = f"A random Ising model of {side}x{side} pixels"
    return Task(title, request.model(unary, Prior("potts", _ISING_COST)))


def spin_glass(request: Request) -> Task:
    """Edges of both signs cannot all be satisfied, which is what makes inference hard."""
    rng, count = np.random.default_rng(request.seed), request.labels or 2
    heights = range(2, _MOST_LATTICE_ROWS + 1)
    entries = {rows: rows * _LATTICE_COLUMNS * count ** (rows + 1) for rows in heights}
    rows = max((rows for rows in heights if entries[rows] <= _MOST_ENTRIES), default=0)
    if not rows:
        raise ValueError(f"with --labels {count}, no lattice can be solved exactly: ask for fewer")
    shape = rows, _LATTICE_COLUMNS
    unary = 0.5 * rng.standard_normal((*shape, count), np.float32)
    weights = 1.5 * rng.standard_normal((request.n_directions, *shape), np.float32)
    title = f"A random {_LATTICE_COLUMNS}x{rows} lattice: {count} labels, edges of both signs"
    return Task(title, request.model(unary, Prior("potts", 1), weights))


def chain(request: Request) -> Task:
    rng, count = np.random.default_rng(request.seed), request.labels or 4
    table = (1 + 2 * rng.random((count, count), np.float32)) * ~np.eye(count, dtype=bool)
    unary = rng.standard_normal((1, _CHAIN_STEPS, count), np.float32)
    title = f"A random chain: {_CHAIN_STEPS} steps, {count} labels"
    if request.pairwise:
        return Task(title, request.model(unary, Prior(request.pairwise, 1)))
    return Task(title, GridCRF(unary, request.factor * table))
