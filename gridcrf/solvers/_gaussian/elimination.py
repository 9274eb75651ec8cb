"""Exact inference on a Gaussian field, by block elimination along its long side.

Number the pixels line by line, and cut them into blocks as long as the longest step that an
edge takes in that numbering. Each block then touches only the one before it and the one after it.
So the field is a chain of blocks, and two passes solve it, like Kalman's filter and smoother.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import require_memory
from gridcrf._models.gaussian import GaussianCRF
from gridcrf.solvers._elimination import orders
from gridcrf.solvers._gaussian.matrix import NoMinimumError
from gridcrf.solvers._gaussian.minimum import checked_system
from gridcrf.solvers._protocol import Estimate, UnsupportedModelError

Doubles = NDArray[np.float64]

_MOST_WORK = 2**32  # The number of pixels times the square of a block's length.
_SHORTEST_BLOCK = 32  # With shorter blocks, the time goes to Python.


class BlockElimination:
    """A field whose pixels are numbered so that its edges take the shortest steps."""

    def __init__(self, crf: GaussianCRF) -> None:
        self._crf = crf
        self._order = min(orders(crf.shape), key=self._longest_step)
        self._width = max(self._longest_step(self._order), _SHORTEST_BLOCK)
        work = self._order.size * self._width**2
        if work > _MOST_WORK:
            raise UnsupportedModelError(
                f'{crf!r} is too large for "exact": its pixels times its short side squared come '
                f"to 2**{math.log2(work):.1f}, and the limit is 2**{math.log2(_MOST_WORK):.0f}. "
                'Use "conjugate-gradients" for the means, or "gibbs" for variances'
            )
        require_memory(16 * self._order.size * self._width, f"solving {crf!r} exactly")

    def solve(self) -> Estimate:
        """The means, the variances and log Z."""
        system = checked_system(self._crf, np.float64)
        count = math.ceil(self._order.size / self._width)
        # Where each entry of each block lies in the system's vectors.
        entries = np.zeros((count, self._width), np.intp)
        entries.ravel()[self._order] = system.rows.view(np.arange(system.rows.length))
        is_free = system.is_free[entries]
        is_free.ravel()[self._order.size :] = False  # The last block is filled with fixed pixels.

        # A fixed pixel gets a row of the identity, which changes no other pixel's answer.
        diagonal = 1 / np.where(is_free, system.scale[entries], 1)
        within, between = self._blocks(diagonal)
        rhs = np.moveaxis(system.rhs[:, entries], 0, -1).astype(np.float64, copy=False)
        means, variances, log_determinant = _solve_chain(within, between, rhs)

        correction, variance = system.zeros(len(system.rhs)), system.zeros()
        correction[:, entries[is_free]] = means[is_free].T
        variance[entries[is_free]] = variances[is_free]
        values = system.values(correction)
        return Estimate(
            values,
            mean=values,
            variance=system.for_each_channel(variance),
            log_z=system.log_z(values, log_determinant),
            lower_bound=self._crf.energy(values),
        )

    def _longest_step(self, order: NDArray[np.intp]) -> int:
        stencil = self._crf._stencil
        ends = map(stencil.ends, np.flatnonzero(stencil.has_edges).tolist())
        return max((abs(int(order[b].flat[0] - order[a].flat[0])) for a, b in ends), default=0)

    def _blocks(self, diagonal: Doubles) -> tuple[Doubles, Doubles]:
        """The matrix's entries within each block, and between each block and the next."""
        stencil, is_free, width = self._crf._stencil, self._crf.precision < np.inf, self._width
        rows = np.zeros((*diagonal.shape, 2 * width))  # From the diagonal block rightwards.
        for d in np.flatnonzero(stencil.has_edges).tolist():
            near, far = stencil.ends(d)
            first, second = np.sort([self._order[near], self._order[far]], axis=0)
            block, row = np.divmod(first, width)
            weights = self._crf.weights[d][near] * (is_free[near] & is_free[far])
            rows[block, row, second - block * width] = -weights
        within, between = rows[..., :width], rows[..., width:]
        for block, values in zip(within, diagonal, strict=True):
            block += block.T + np.diag(values)
        return within, between


def _solve_chain(within: Doubles, between: Doubles, rhs: Doubles) -> tuple[Doubles, Doubles, float]:
    """Solve a block tridiagonal system in place, and give its inverse's diagonal and log det."""
    log_determinant = 0.0
    # Going forward, find each block's distribution given the next block's values x: its covariance,
    # and its mean, which is `means[t] - gains[t] @ x`. Then integrate the block out.
    covariances, gains, means = within, between, rhs
    for t in range(len(within)):
        try:
            log_determinant += 2 * np.log(np.linalg.cholesky(within[t]).diagonal()).sum()
        except np.linalg.LinAlgError:
            raise NoMinimumError from None
        covariance = np.linalg.inv(within[t])
        gain = covariance @ between[t]
        if t + 1 < len(within):
            within[t + 1] -= between[t].T @ gain
            rhs[t + 1] -= gain.T @ rhs[t]
        covariances[t], gains[t], means[t] = covariance, gain, covariance @ rhs[t]
    # Going back, average that over the next block's own marginal.
    for t in reversed(range(len(within) - 1)):
        means[t] -= gains[t] @ means[t + 1]
        covariances[t] += gains[t] @ covariances[t + 1] @ gains[t].T
    return means, covariances.diagonal(axis1=1, axis2=2), float(log_determinant)
