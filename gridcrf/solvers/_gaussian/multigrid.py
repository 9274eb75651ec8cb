"""Algebraic multigrid by aggregation, with the K-cycle of Notay and Vassilevski (2008).

Jacobi's steps soon remove the rough part of an error, but hardly touch its smooth part. That part
is nearly constant on small groups of pixels, so it is found on the graph of the groups: by two
steps of conjugate gradients, each preconditioned in the same way by a still coarser graph.
"""

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.padded_rows import Indices
from gridcrf._engine.simd import LANES, aligned_zeros, load, store
from gridcrf._models.gaussian import Floats
from gridcrf.solvers._gaussian.aggregation import (
    Doubles,
    Graph,
    Groups,
    Nodes,
    coarsen,
    diagonal,
    graph_of,
)
from gridcrf.solvers._gaussian.krylov import Krylov
from gridcrf.solvers._gaussian.matrix import Matrix, NoMinimumError
from gridcrf.solvers._gaussian.system import System

_MOST_NODES_TO_FACTOR = 1500
_SHIFT = 1e-15  # Added to the coarsest diagonal, whose rounding could hide a tiny precision.
# Jacobi's preconditioner is the faster one while it leaves no eigenvalue below this.
_LEAST_EIGENVALUE = 2e-3
_TRIAL_STEPS = 12


def needs_multigrid(system: System) -> bool:
    """Whether some pixel is so far from any precision that Jacobi's preconditioner would be slow.

    Jacobi's steps on an error of ones give the chance that a random walk is not yet absorbed. The
    rate at which that falls bounds the least eigenvalue.
    """
    if system.least_anchor >= _LEAST_EIGENVALUE:
        return False
    error, product, nothing = system.zeros(3)
    error[:] = system.is_free
    for _ in range(_TRIAL_STEPS):
        _smooth(system, nothing, error, product)
    return bool(error.max() > (1 - system.damping * _LEAST_EIGENVALUE) ** _TRIAL_STEPS)


class Hierarchy:
    """The levels of a float64 system, from its own down to one that is small enough to factor."""

    def __init__(self, system: System) -> None:
        system.require_vectors(12 + 8 * len(system.weights) + 10 * len(system.rhs), np.float64)
        graph, groups = graph_of(system)
        if len(graph.precision) > _MOST_NODES_TO_FACTOR:
            graph, groups = coarsen(graph, groups)
        self.matrices: list[Matrix] = [system, _GraphMatrix(graph)]
        self.groups = [groups]
        while len(graph.precision) > _MOST_NODES_TO_FACTOR:
            graph, groups = coarsen(graph)
            self.matrices.append(_GraphMatrix(graph))
            self.groups.append(groups)
        self.coarsest = _Factors(graph)


class Cycle:
    """The preconditioner of one level. It has work space, so each channel needs its own."""

    def __init__(self, hierarchy: Hierarchy, level: int = 0) -> None:
        self._matrix, self._coarser = hierarchy.matrices[level : level + 2]
        self._groups: Groups = hierarchy.groups[level]
        is_last = level + 1 == len(hierarchy.groups)
        self._factors = hierarchy.coarsest if is_last else None
        self._below = Krylov(self._coarser, None if is_last else Cycle(hierarchy, level + 1))
        self._product = self._matrix.zeros()

    def __call__(self, residual: Floats, error: Floats) -> None:
        """Smooth, correct on the coarser level, and smooth again."""
        matrix, below, groups = self._matrix, self._below, self._groups
        matrix.multiply(error, self._product)
        left = residual, matrix.damping, self._product
        self._coarser.run(_restrict, groups.starts, groups.members, *left, below.residual, below.x)
        if self._factors:
            self._factors.solve(below.residual, below.x)
        else:
            below.restart()
            below.step()
            below.step()
        matrix.run(_prolong, groups.of_node, below.x, matrix.damping, error)
        _smooth(matrix, residual, error, self._product)


class _GraphMatrix(Matrix):
    """A coarse level. Its vectors end in at least one 0, for the finer nodes that are left out."""

    def __init__(self, graph: Graph) -> None:
        count, entries = len(graph.precision), diagonal(graph)
        if not (entries > 0).all():
            raise NoMinimumError
        scale = aligned_zeros((LANES * (count // LANES + 1),), np.float64)
        np.divide(1, entries, out=scale[:count])
        couplings = (diagonal(graph, absolute=True) - graph.precision) * scale[:count]
        super().__init__(np.arange(0, count, LANES), scale, 1 + float(couplings.max(initial=0)))
        self._graph = graph

    def multiply(self, x: Floats, out: Floats) -> float:
        return float(sum(self.run(_multiply, *self._graph, x, out)))


class _Factors:
    """The coarsest level's sparse factors. Their pivots also show whether it has a minimum."""

    def __init__(self, graph: Graph) -> None:
        from scipy.sparse import csc_array, diags_array
        from scipy.sparse.linalg import splu

        self._count, edges = len(graph.precision), slice(int(graph.starts[-1]))
        indices = graph.neighbours[edges].astype(np.int32), graph.starts.astype(np.int32)
        couplings = csc_array((graph.weights[edges], *indices), shape=(self._count,) * 2)
        matrix = diags_array((1 + _SHIFT) * diagonal(graph), format="csc") - couplings
        try:
            self._factors = splu(matrix, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        except RuntimeError:  # A pivot is exactly 0.
            raise NoMinimumError from None
        is_symmetric = (self._factors.perm_r == self._factors.perm_c).all()
        if not (is_symmetric and (self._factors.U.diagonal() > 0).all()):
            raise NoMinimumError

    def solve(self, rhs: Floats, out: Floats) -> None:
        out[: self._count] = self._factors.solve(rhs[: self._count])


def _smooth(matrix: Matrix, rhs: Floats, x: Floats, product: Floats) -> None:
    """A damped step of Jacobi's iteration."""
    matrix.multiply(x, product)
    matrix.run(_relax, matrix.damping, matrix.scale, rhs, product, x)


@lean_kernel
def _relax(
    runs: Indices, damping: float, scale: Floats, rhs: Floats, product: Floats, x: Floats
) -> None:
    for at in runs:
        store(x, at, load(x, at) + damping * load(scale, at) * (load(rhs, at) - load(product, at)))


@lean_kernel
def _multiply(
    runs: Indices,
    precision: Doubles,
    starts: NDArray[np.uint64],
    neighbours: Nodes,
    weights: Doubles,
    x: Doubles,
    out: Doubles,
) -> float:
    total = 0.0
    for i in range(np.uintp(runs[0]), np.uintp(min(runs[-1] + LANES, len(precision)))):
        own, edge, end = x[i], starts[i], starts[i + np.uintp(1)]
        product = precision[i] * own
        while edge < end:
            product += weights[edge] * (own - x[neighbours[edge]])
            edge += np.uintp(1)
        out[i] = product
        total += product * own
    return total


@lean_kernel
def _restrict(
    runs: Indices,
    starts: Nodes,
    members: Nodes,
    rhs: Doubles,
    damping: float,
    product: Doubles,
    coarse_rhs: Doubles,
    coarse_x: Doubles,
) -> None:
    """Sum each group's residual after the first smoothing step, and start its error at 0."""
    for at in runs:
        for group in range(at, min(at + LANES, len(starts) - 1)):
            total = 0.0
            for member in range(starts[group], starts[group + 1]):
                total += rhs[members[member]] - damping * product[members[member]]
            coarse_rhs[group], coarse_x[group] = total, 0.0


@lean_kernel
def _prolong(runs: Indices, group: Nodes, coarse_x: Doubles, damping: float, x: Doubles) -> None:
    """Add each group's correction to the first smoothing step of its members."""
    for at in runs:
        for i in range(np.uintp(at), np.uintp(min(at + LANES, len(group)))):
            x[i] = damping * x[i] + coarse_x[group[i]]
