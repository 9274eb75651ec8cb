"""ICM, mean field and Gibbs sampling on a Gaussian field, which all share one sweep.

Given its neighbours, a pixel is Gaussian. ICM moves it to that distribution's mean, which is the
Gauss-Seidel iteration. Mean field does the same and keeps the variance too. Gibbs draws from it.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.padded_rows import Indices
from gridcrf._engine.simd import LANES, full_like, lane_sum, load, store, where
from gridcrf._engine.threads import parallel_map, row_bands
from gridcrf._models.gaussian import Floats, GaussianCRF
from gridcrf.solvers._gaussian.minimum import checked_system
from gridcrf.solvers._gaussian.system import TOLERANCE, System, product_at
from gridcrf.solvers._gibbs import Gibbs
from gridcrf.solvers._protocol import Estimate

_DRAWS_IN_A_BLOCK = 1 << 17


@dataclass
class _State:
    system: System
    x: Floats  # (C, length)


class GaussSeidel:
    """ICM. `tol` is that of `ConjugateGradients`, with each entry taken as its pixel is visited."""

    max_iter: ClassVar[int] = 10_000
    tol: ClassVar[float] = TOLERANCE

    def start(self, crf: GaussianCRF, init: NDArray[Any] | None, seed: int) -> _State:
        system = checked_system(crf)
        return _State(system, system.correction(init))

    def step(self, state: _State) -> float:
        return state.system.relative(_sweep(state.system, state.system.rhs, state.x))

    def result(self, state: _State) -> Estimate:
        values = state.system.values(state.x)
        return Estimate(values, mean=values)


class GaussianMeanField(GaussSeidel):
    """The means converge to the true ones. The variances are too small, and `log_z` is a bound."""

    def result(self, state: _State) -> Estimate:
        system, values = state.system, state.system.values(state.x)
        log_determinant = -np.log(system.scale[system.is_free], dtype=np.float64).sum()
        variance, log_z = (
            system.for_each_channel(system.scale),
            system.log_z(values, log_determinant),
        )
        return Estimate(values, log_z=log_z, mean=values, variance=variance)


@dataclass
class _Chain:
    system: System
    x: Floats
    seed: int
    noisy_rhs: Floats
    moments: NDArray[np.float64]  # (2, C, length): the sums of the samples, and of their squares
    sweeps: int = 0
    counted: int = 0


@dataclass(frozen=True)
class GaussianGibbs:
    """A draw is a step of Gauss-Seidel with noise added to the right-hand side."""

    settings: Gibbs

    tol: ClassVar[float] = 0.0

    @property
    def max_iter(self) -> int:
        return self.settings.max_iter

    def start(self, crf: GaussianCRF, init: NDArray[Any] | None, seed: int) -> _Chain:
        system = checked_system(crf)
        moments = np.zeros((2, *system.rhs.shape))
        return _Chain(system, system.correction(init), seed, system.zeros(len(system.rhs)), moments)

    def step(self, chain: _Chain) -> float:
        if chain.sweeps == self.settings.burn_in:
            chain.moments.fill(0)
            chain.counted = 0
        system, temperature = chain.system, 1 / self.settings._coldness(chain.sweeps)
        starts = range(0, system.rows.length, _DRAWS_IN_A_BLOCK)
        blocks = [
            (c, slice(at, at + _DRAWS_IN_A_BLOCK)) for c in range(len(chain.x)) for at in starts
        ]

        def draw(block: tuple[int, slice]) -> None:
            noise = chain.noisy_rhs[block]
            generator = np.random.default_rng([chain.seed, chain.sweeps, block[0], block[1].start])
            generator.standard_normal(dtype=noise.dtype, out=noise)
            _perturb(system.rhs[block], system.scale[block[1]], temperature, noise)

        parallel_map(draw, blocks)
        _sweep(system, chain.noisy_rhs, chain.x)
        parallel_map(lambda at: _count(chain.x[at], *(each[at] for each in chain.moments)), blocks)
        chain.sweeps += 1
        chain.counted += 1
        return math.inf

    def result(self, chain: _Chain) -> Estimate:
        system, values = chain.system, chain.system.values(chain.x)
        if self.settings.anneal:
            return Estimate(values, mean=values)
        mean, square = chain.moments / chain.counted
        variance = system.for_each_channel(np.maximum(square - mean * mean, 0))
        return Estimate(values, mean=system.values(mean), variance=variance)


def _sweep(system: System, rhs: Floats, x: Floats) -> float:
    """Update every pixel, colour by colour, and return the sum of `residual**2 / diagonal`."""
    rows, size = system.rows, 0.0
    colours = (np.arange(rows.pitch) % rows.column_period).astype(x.dtype)
    arrays = system.precision, system.weights, rows.steps, system.scale

    def update(starts: Indices) -> NDArray[np.float64]:
        sizes, updated = np.zeros(len(starts)), np.empty_like(colours)
        for c in range(len(x)):
            _update_rows(starts, colours, rows.column_period, *arrays, rhs[c], x[c], updated, sizes)
        return sizes

    for starts in rows.rows_by_colour:
        shares = [starts[a:b] for a, b in row_bands(len(starts), rows.pitch * len(x))]
        size += float(np.concatenate(parallel_map(update, shares)).sum())
    return size


@lean_kernel
def _update_rows(
    starts: Indices,
    colours: Floats,
    n_colours: int,
    precision: Floats,
    weights: Floats,
    steps: Indices,
    scale: Floats,
    rhs: Floats,
    x: Floats,
    updated: Floats,
    sizes: NDArray[np.float64],
) -> None:
    """A row is written only once it is all read: a load stalls if it overlaps a recent store."""
    for row, start in enumerate(starts):
        size = full_like(load(x, 0), 0.0)
        for colour in range(n_colours):
            for column in range(0, len(colours), LANES):
                at = start + column
                residual = load(rhs, at) - product_at(precision, weights, steps, x, at)
                is_due = (load(colours, column) == colour) & (load(scale, at) > 0)
                residual = where(is_due, residual, 0.0)
                old, move = load(x, at), residual * load(scale, at)
                store(updated, column, old + move)
                size += where(load(updated, column) == old, 0.0, move * residual)
            for column in range(0, len(colours), LANES):
                store(x, start + column, load(updated, column))
        sizes[row] += lane_sum(size)


@lean_kernel
def _perturb(rhs: Floats, scale: Floats, temperature: float, noise: Floats) -> None:
    """Turn standard normal noise into a right-hand side with the variance of the diagonal."""
    for i in range(len(noise)):
        noise[i] = rhs[i] + noise[i] * math.sqrt(temperature / scale[i]) if scale[i] > 0 else 0.0


@lean_kernel
def _count(x: Floats, total: NDArray[np.float64], squares: NDArray[np.float64]) -> None:
    for i in range(len(x)):
        total[i] += x[i]
        squares[i] += np.float64(x[i]) * x[i]
