"""Gibbs sampling and simulated annealing."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import checked_integer, checked_number
from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.simd import LANES, Vector, Vectors, full_like, vectors, where
from gridcrf._models.grid import GridCRF
from gridcrf.solvers._protocol import Estimate
from gridcrf.solvers._sweep.lattice import Lattice, Share, Sites, conditional_costs
from gridcrf.solvers._sweep.tiles import exponentiate, read_ahead

_SAMPLES = 200
_COOLING = 100.0  # the first temperature over the last
_QUENCH_SWEEPS = 10
_FROZEN = 1e30


@dataclass
class _State:
    lattice: Lattice
    labels: NDArray[Any]
    counts: NDArray[Any]
    key: np.uint64
    sweeps: int = 0
    counted: int = 0


class _Draw(NamedTuple):
    key: np.uint64
    sweep: int
    coldness: float  # 1 / temperature


@dataclass(frozen=True, kw_only=True)
class Gibbs:
    """Each pixel draws its label from its distribution given its neighbours (Geman and Geman 1984).

    `labels` is the latest sample, and `marginals` are the frequencies of the samples. A sampler has
    no fixed point, so it always runs `max_iter` sweeps: by default, 200 after the burn-in.

    Parameters
    ----------
    burn_in : int
        The first sweeps, which are left out of the marginals once the run is past them.
    anneal : int
        If positive, look for a minimum instead, and give no marginals: cool over this many sweeps
        to a hundredth of `temperature`, then go on at temperature 0, by default for 10 sweeps.
    temperature : float
        Where annealing starts, in the units of the costs.
    """

    burn_in: int = 20
    anneal: int = 0
    temperature: float = 2.0

    tol: ClassVar[float] = 0.0

    def __post_init__(self) -> None:
        checked_integer("burn_in", self.burn_in)
        checked_integer("anneal", self.anneal)
        checked_number("temperature", self.temperature, low=_COOLING / _FROZEN, high=_FROZEN)

    @property
    def max_iter(self) -> int:
        return self.anneal + _QUENCH_SWEEPS if self.anneal else self.burn_in + _SAMPLES

    def start(self, crf: GridCRF, init: NDArray[np.int32] | None, seed: int) -> _State:
        lattice = Lattice(crf, np.float32, tiles_per_site=2)
        counts = lattice.zeros(0 if self.anneal else crf.n_labels)
        key = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
        return _State(lattice, lattice.pack_labels(init), counts, key)

    def step(self, state: _State) -> float:
        if state.sweeps == self.burn_in:
            state.counts.fill(0)
            state.counted = 0
        draw = _Draw(state.key, state.sweeps, self._coldness(state.sweeps))
        state.lattice.sweep(_sweep, state.labels, state.counts, draw)
        state.sweeps += 1
        state.counted += 1
        return math.inf

    def result(self, state: _State) -> Estimate:
        labels = state.lattice.unpack_labels(state.labels)
        if self.anneal:
            return Estimate(labels)
        marginals = state.lattice.stripes.unpack(state.counts, np.float32)
        marginals /= state.counted
        return Estimate(labels, marginals)

    def _coldness(self, sweep: int) -> float:
        if not self.anneal:
            return 1.0
        if sweep >= self.anneal:
            return _FROZEN
        return float(_COOLING ** (sweep / self.anneal) / self.temperature)


@inline
def _uniform(key: np.uint64, counter: int) -> np.float32:
    """Number `counter` of a SplitMix64 stream (Steele et al. 2014), from 0 to just under 1.

    It is computed from the counter alone, so it does not matter which thread asks, or when.
    """
    z = key + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.float32(np.int32(z >> np.uint64(40))) * np.float32(2.0**-24)


@inline
def _choose(odds: Vectors, threshold: Vector) -> Vector:
    """The label at which the running sum passes the threshold. Rounding cannot pick odds of 0."""
    label = passed = full_like(threshold, 0.0)
    for k in range(len(odds)):
        label = where((odds[k] > 0) & (passed <= threshold), k, label)
        passed += odds[k]
    return label


@lean_kernel
def _sweep(
    sites: Sites, share: Share, packed: NDArray[Any], counts: NDArray[Any], draw: _Draw
) -> None:
    labels, odds = vectors(packed), vectors(share.tiles)[0]
    height, width = packed.shape[:2]
    for y in share.rows:
        for x in sites.columns:
            read_ahead(sites.unary_at(y, x))
            read_ahead(vectors(counts)[y, x])
            first = ((draw.sweep * height + y) * width + x) * LANES
            for lane in range(LANES):
                share.spare[0, 0, lane] = _uniform(draw.key, first + lane)
            conditional_costs(sites, labels, y, x, odds)
            mass = exponentiate(odds, draw.coldness)
            label = labels[y, x, 0] = _choose(odds, mass * vectors(share.spare)[0, 0])
            sites.refresh_ghosts(labels, y, x)
            count = vectors(counts)[y, x]
            for k in range(len(count)):
                count[k] = where(label == k, count[k] + 1, count[k])
