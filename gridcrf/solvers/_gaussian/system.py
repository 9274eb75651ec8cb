"""A Gaussian field as a linear system.

The solvers look for a correction `e` to a first guess, so that a large offset in the values costs
no digits. The guess is the field's `mean`, with the average of the known pixels at a missing one.
The energy is least where `A e = b`, with

    (A e)[i] = precision[i] * e[i] + sum over neighbours j of weight[i, j] * (e[i] - e[j])

at each free pixel, `e = 0` at each fixed one, and `b` the energy's downhill slope at the guess.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gridcrf._checks import require_memory
from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.padded_rows import Indices, PaddedRows
from gridcrf._engine.simd import (
    LANES,
    Vector,
    full_like,
    lane_max,
    lane_sum,
    load,
    maximum,
    store,
    where,
)
from gridcrf._engine.threads import parallel_map
from gridcrf._models.gaussian import FlatTerms, Floats, GaussianCRF
from gridcrf.solvers._gaussian.matrix import Matrix, NoMinimumError, blocks_of

TOLERANCE = 1e-8  # The default of every solver here.
_VECTORS_OF_A_CHANNEL = 8


class System(Matrix):
    """The matrix `A` of a field, and a right-hand side `b` for each of its channels.

    Attributes
    ----------
    rhs : (C, length) array
    least_anchor : float
        The least share that a free pixel's own precision has in its diagonal entry.
    is_dominant : bool
        Whether each diagonal entry outweighs the rest of its row, which rules out a negative
        eigenvalue.
    """

    def __init__(self, crf: GaussianCRF, dtype: DTypeLike | None = None) -> None:
        self.crf, self.rows, terms = crf, crf._rows, crf._terms
        dtype = np.dtype(dtype or terms.mean.dtype)
        self.require_vectors(_VECTORS_OF_A_CHANNEL * len(terms.mean), dtype)
        mean, self.precision, self.weights, differences = FlatTerms._make(
            array.astype(dtype, copy=False) for array in terms
        )
        self.is_free = self.precision < np.inf
        halves = self.is_free.view(np.uint64)  # Faster than `any` along a short axis.
        runs, scale = LANES * np.flatnonzero(halves[::2] | halves[1::2]), self.rows.zeros((), dtype)
        edges = self.weights, self.rows.steps
        extremes = parallel_map(
            lambda block: _invert_diagonal(block, self.precision, *edges, scale), blocks_of(runs)
        )
        has_bad_diagonal, most_pull, most_coupling, most_excess = np.max(extremes, axis=0)
        if has_bad_diagonal:
            pixel = self.rows.pixel(
                int(np.argmax(self.is_free & ~((scale > 0) & (scale < np.inf))))
            )
            raise NoMinimumError(f"the precision and weights at pixel {pixel} add up to 0 or less")
        super().__init__(runs, scale, largest_eigenvalue=1 + float(most_coupling))
        self.least_anchor, self.is_dominant = 1 - float(most_pull), bool(most_excess <= 0)

        self.guess, self.rhs = _first_guess(self.rows, mean, self.precision), self.zeros(len(mean))
        self._reference = sum(
            sum(self.run(_downhill, guess, wanted, *edges, scale, rhs))
            for guess, wanted, rhs in zip(self.guess, differences, self.rhs, strict=True)
        )

    def multiply(self, x: Floats, out: Floats) -> float:
        arrays = self.precision, self.weights, self.rows.steps, self.scale
        return float(sum(self.run(_multiply, *arrays, x, out)))

    def require_vectors(self, count: int, dtype: DTypeLike) -> None:
        require_memory(count * self.rows.length * np.dtype(dtype).itemsize, f"solving {self.crf!r}")

    @property
    def is_in_range(self) -> bool:
        """Whether the squares that the solvers add up neither overflow nor vanish."""
        limit = math.sqrt(float(np.finfo(self.scale.dtype).max))
        return 1 / limit < self._reference < limit or not self.rhs.any()

    def relative(self, size: float) -> float:
        """A sum of `residual**2 / diagonal` as the solvers report it: a length over that of `b`.

        What is lost in the rounding of the system's own type counts as 0.
        """
        length = math.sqrt(size / self._reference if self._reference else size)
        return 0.0 if length < 8 * np.finfo(self.scale.dtype).eps else length

    def correction(self, init: NDArray[Any] | None) -> Floats:
        """The (C, length) correction that a run starts from."""
        if init is None:
            return self.zeros(len(self.rhs))
        correction = self.crf._flat(init, self.scale.dtype)
        correction -= self.guess
        correction *= self.is_free
        return correction

    def values(self, correction: Floats) -> Floats:
        """The corrected guess, as a new array like the field's `mean`."""
        out = np.empty(self.crf.mean.shape, self.crf.mean.dtype)
        np.add(self.crf._pixels(self.guess), self.crf._pixels(correction), out=out)
        return out

    def for_each_channel(self, flat: Floats) -> Floats:
        """A (length,) or (C, length) array, as a new array like the field's `mean`."""
        pixels = self.crf._pixels(np.broadcast_to(flat, self.rhs.shape))
        return pixels.astype(self.crf.mean.dtype, order="C")

    def log_z(self, values: Floats, log_determinant: float) -> float:
        """The Gaussian integral over the free pixels, given the mode and an estimate of det A."""
        log_volume = (self._n_free * math.log(2 * math.pi) - log_determinant) / 2
        return len(self.rhs) * log_volume - self.crf.energy(values)

    @cached_property
    def _n_free(self) -> int:
        return int(np.count_nonzero(self.is_free))


def _first_guess(rows: PaddedRows, mean: Floats, precision: Floats) -> Floats:
    if precision.min() > 0:
        return mean
    guess, is_known = rows.zeros((len(mean),), mean.dtype), rows.view(precision) > 0
    for given, filled in zip(rows.view(mean), rows.view(guess), strict=True):
        known = given[is_known]
        filled[...] = np.where(is_known, given, known.mean(dtype=float) if known.size else 0)
    return guess


@inline
def product_at(precision: Floats, weights: Floats, steps: Indices, x: Floats, at: int) -> Vector:
    """A run of `A x`, of use at free pixels only.

    Taking the differences first keeps a precision that is far smaller than the weights.
    """
    own = load(x, at)
    ahead, behind = load(precision, at) * own, full_like(own, 0.0)
    for d in range(len(steps)):
        ahead += load(weights, (d, at)) * (own - load(x, at + steps[d]))
        behind += load(weights, (d, at - steps[d])) * (own - load(x, at - steps[d]))
    return ahead + behind


@lean_kernel
def _multiply(
    runs: Indices,
    precision: Floats,
    weights: Floats,
    steps: Indices,
    scale: Floats,
    x: Floats,
    out: Floats,
) -> float:
    total = full_like(load(x, 0), 0.0)
    for at in runs:
        product = where(load(scale, at) > 0, product_at(precision, weights, steps, x, at), 0.0)
        store(out, at, product)
        total += product * load(x, at)
    return lane_sum(total)


@lean_kernel
def _invert_diagonal(
    runs: Indices, precision: Floats, weights: Floats, steps: Indices, scale: Floats
) -> tuple[float, float, float, float]:
    """Fill `scale`, and return four maxima over the free pixels, which `System` names."""
    zero = is_bad = most_pull = most_coupling = most_excess = full_like(load(scale, 0), 0.0)
    for at in runs:
        own, signed, absolute = load(precision, at), zero, zero
        for d in range(len(steps)):
            ahead, behind = load(weights, (d, at)), load(weights, (d, at - steps[d]))
            signed += ahead + behind
            absolute += abs(ahead) + abs(behind)
        inverse = 1 / (own + signed)  # 0 at a fixed pixel
        store(scale, at, inverse)
        is_bad = where(own + signed <= 0, 1.0 + zero, is_bad)
        most_pull = maximum(signed * inverse, most_pull)
        most_coupling = maximum(absolute * inverse, most_coupling)
        most_excess = where((absolute > signed) & (absolute >= own + signed), 1.0, most_excess)
    return lane_max(is_bad), lane_max(most_pull), lane_max(most_coupling), lane_max(most_excess)


@lean_kernel
def _downhill(
    runs: Indices,
    guess: Floats,
    differences: Floats,
    weights: Floats,
    steps: Indices,
    scale: Floats,
    rhs: Floats,
) -> float:
    """Fill `b`, and return its squared length. Only edges pull, since the guess is the mean."""
    zero = total = full_like(load(guess, 0), 0.0)
    for at in runs:
        own, pull = load(guess, at), zero
        for d in range(len(steps)):
            before = at - steps[d]
            ahead, behind = load(guess, at + steps[d]) - own, load(guess, before) - own
            if len(differences):
                ahead -= load(differences, (d, at))
                behind += load(differences, (d, before))
            pull += load(weights, (d, at)) * ahead + load(weights, (d, before)) * behind
        pull = where(load(scale, at) > 0, pull, 0.0)
        store(rhs, at, pull)
        total += pull * load(scale, at) * pull
    return lane_sum(total)
