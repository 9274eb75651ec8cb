"""An HMM's parameters, and their estimation: by counting labels, or by Baum-Welch without them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gridcrf._engine.chain import backward, forward
from gridcrf._engine.chain_costs import Chain, Labels
from gridcrf._engine.chain_rows import Floats
from gridcrf._engine.threads import parallel_map
from gridcrf.chain._base import naming_sequences
from gridcrf.chain._emissions import Discrete, Gaussian, as_costs
from gridcrf.chain._sequences import Batch
from gridcrf.chain._training import pair_counts


class Parameters(NamedTuple):
    transitions: Floats  # (K + 1, K) probabilities; the last row is the start
    emissions: Discrete | Gaussian

    def chain(self, batch: Batch, forbidden: Floats) -> Chain:
        """The costs -log P(x, y)."""
        costs = as_costs(_normalised(self.transitions, forbidden))
        unary = np.ascontiguousarray(self.emissions.costs(batch.features))
        unary[batch.starts] += costs[-1]
        return Chain(unary, costs[None, :-1], batch.links)


@dataclass(frozen=True)
class Trainer:
    batch: Batch
    emissions: Any  # a DiscreteEstimator or a GaussianEstimator
    forbidden: Floats
    order: int
    alpha: float

    def count(self, labels: Labels) -> Parameters:
        """The smoothed estimate from known labels."""
        identity = np.eye(self.forbidden.shape[1])
        pairs = pair_counts((1, *identity.shape), labels, self.batch.links)
        return self._estimate(identity[labels], pairs)

    def guess(self, generator: np.random.Generator, stickiness: float) -> Parameters:
        """A random start, whose states stay as they are with at least the chance `stickiness`."""
        n_states = self.forbidden.shape[1]
        transitions = np.full(self.forbidden.shape, 1 / n_states)
        if self.order:
            moves = generator.dirichlet(np.full(n_states, 2.0), n_states)
            transitions[:-1] = stickiness * np.eye(n_states) + (1 - stickiness) * moves
        return Parameters(transitions, self.emissions.guess(n_states, generator))

    def baum_welch(self, parameters: Parameters) -> Iterator[tuple[Parameters, float]]:
        """Yield ever better parameters, each with its loss: -log P(x) and the smoothing's prior."""
        blocks = self.batch.blocks()
        marginals = np.empty((len(self.batch), self.forbidden.shape[1]))

        def expect(block: Batch) -> tuple[float, Floats]:
            chain = parameters.chain(block, self.forbidden)
            with naming_sequences(block):
                filtered = forward(chain)
            pairs = np.zeros_like(chain.tables)
            marginals[block.tokens] = backward(chain, filtered, pairs)
            return float(filtered.log_scales.sum()), pairs

        while True:
            log_likelihoods, pairs = zip(*parallel_map(expect, blocks), strict=True)
            yield parameters, self._penalty(parameters) - sum(log_likelihoods)
            parameters = self._estimate(marginals, np.sum(pairs, axis=0))

    def _estimate(self, marginals: Floats, pairs: Floats) -> Parameters:
        if self.order:
            counts = np.vstack([pairs[0], marginals[self.batch.starts].sum(axis=0)]) + self.alpha
        else:  # Naive Bayes does not smooth its prior.
            counts = np.tile(marginals.sum(axis=0), (len(self.forbidden), 1))
        return Parameters(_normalised(counts, self.forbidden), self.emissions.estimate(marginals))

    def _penalty(self, parameters: Parameters) -> float:
        penalty = float(self.emissions.penalty(parameters.emissions))
        if self.order and self.alpha:
            allowed = _normalised(parameters.transitions, self.forbidden)[self.forbidden == 0]
            penalty += self.alpha * float(as_costs(allowed).sum())
        return penalty


def _normalised(counts: Floats, forbidden: Floats) -> Floats:
    """Rows that sum to 1 over what is allowed. The row of an unvisited state becomes uniform."""
    allowed = forbidden == 0
    counts = counts * allowed
    counts = np.where(counts.any(axis=1, keepdims=True), counts, allowed)
    totals = counts.sum(axis=1, keepdims=True)
    chances: Floats = counts / np.where(totals > 0, totals, 1.0)
    return chances
