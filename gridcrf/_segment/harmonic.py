"""The mean of a Gaussian field that is pinned at the strokes (Zhu, Ghahramani and Lafferty 2003).

It is also the chance that a random walk ends on a class's strokes (Grady 2006). Unlike a shortest
path it counts all paths, so it does not escape through one gap in an outline.
"""

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import kernel
from gridcrf._engine.threads import parallel_map
from gridcrf._image.contrast import stencil_of
from gridcrf._segment.planes import Planes

_TOLERANCE = 3e-4  # Of the residual, beside the first one.
_MOST_STEPS = 500


def harmonic(pinned: Planes, weights: Planes, leak: Planes) -> Planes:
    """(K, ...): for each plane of `pinned`, the x that minimises x'Lx + sum(leak x^2).

    L is the Laplacian of the (D, ...) `weights`. Where any plane is above 0, x keeps its value.
    """
    stencil = stencil_of(leak.shape, 2 * len(weights))
    is_free = ~pinned.any(axis=0)
    degree, pull, links = leak + np.float32(1e-6), np.zeros_like(pinned), np.zeros_like(weights)
    for d, weight in enumerate(weights):
        near, far = stencil.ends(d)
        for here, there in (near, far), (far, near):
            degree[here] += weight[near]
            pull[:, *here] += weight[near] * pinned[:, *there]
    # Scaling to a unit diagonal is Jacobi's preconditioner. Pinned sites drop out.
    scale = is_free / np.sqrt(degree)
    for d, weight in enumerate(weights):
        near, far = stencil.ends(d)
        links[d][near] = weight[near] * scale[near] * scale[far]

    def solved(k: int) -> Planes:
        x, residual = np.zeros(leak.size, np.float32), (pull[k] * scale).ravel()
        flat, work = links.reshape(len(links), -1), np.empty((2, leak.size), np.float32)
        _conjugate_gradients(flat, stencil.numbering.steps, residual, x, work)
        return np.asarray(pinned[k] + scale * x.reshape(leak.shape)).clip(0, 1)

    return np.array(parallel_map(solved, range(len(pinned))), np.float32)


@kernel
def _conjugate_gradients(
    links: Planes, jumps: NDArray[np.intp], residual: Planes, x: Planes, work: Planes
) -> None:
    direction, product = work[0], work[1]
    direction[:] = residual
    square = _dot(residual, residual)
    enough = _TOLERANCE**2 * square
    for _ in range(_MOST_STEPS):
        if square <= enough:
            break
        for p in range(len(x)):
            product[p] = direction[p]
        for d in range(len(jumps)):
            if 0 < jumps[d] < len(x):
                _subtract_products(product, links[d], direction[jumps[d] :])
                _subtract_products(product[jumps[d] :], links[d], direction[: len(x) - jumps[d]])
        step = square / _dot(direction, product)
        for p in range(len(x)):
            x[p] += step * direction[p]
            residual[p] -= step * product[p]
        earlier, square = square, _dot(residual, residual)
        for p in range(len(x)):
            direction[p] = residual[p] + square / earlier * direction[p]


@kernel
def _subtract_products(total: Planes, weights: Planes, values: Planes) -> None:
    for p in range(len(values)):
        total[p] -= weights[p] * values[p]


@kernel
def _dot(a: Planes, b: Planes) -> float:
    total = np.float32(0)
    for p in range(len(a)):
        total += a[p] * b[p]
    return total  # type: ignore[return-value]
