"""The maximum-entropy Markov model."""

import numpy as np

from gridcrf._engine.chain_costs import Chain, Labels, edge_into
from gridcrf._engine.chain_rows import Floats, softmin
from gridcrf._engine.jit import inline, kernel
from gridcrf.chain._log_linear import LogLinearModel
from gridcrf.chain._sequences import Batch
from gridcrf.chain._training import Expectations


class MEMM(LogLinearModel):
    """A maximum-entropy Markov model: the scores of `ChainCRF`, normalised at each step.

    P(y | x) is the product over t of P(y_t | y_(t-1), x_t), each a softmax of that step's scores.
    Training needs no inference, but a later token cannot revise an earlier label (label bias).

    The parameters and attributes are those of `ChainCRF`.

    References
    ----------
    McCallum, Freitag and Pereira (2000), "Maximum entropy Markov models for information extraction
    and segmentation".
    """

    @staticmethod
    def _expect(chain: Chain, labels: Labels) -> Expectations:
        chances, pairs = np.empty_like(chain.unary), np.zeros_like(chain.tables)
        return Expectations(_local_loss(chain, labels, chances, pairs), chances, pairs)

    def _costs(self, batch: Batch, forbidden: Floats) -> Chain:
        chain = super()._costs(batch, forbidden)
        _normalise(chain)
        return chain


@inline
def _step_costs(chain: Chain, step: int, previous: int, costs: Floats) -> None:
    index, weight = edge_into(chain, step)
    for j in range(len(costs)):
        costs[j] = chain.unary[step, j] + (chain.tables[index, previous, j] if weight else 0.0)


@kernel
def _local_loss(chain: Chain, labels: Labels, chances: Floats, pairs: Floats) -> float:
    """Sum the loss of each label given the true one before it, and fill in the expected counts."""
    loss = 0.0
    for step in range(len(labels)):
        row, previous = chances[step], labels[step - 1]
        _step_costs(chain, step, previous, row)
        loss += row[labels[step]] - softmin(row)
        index, weight = edge_into(chain, step)
        for j in range(len(row) if weight else 0):
            pairs[index, previous, j] += row[j]
    return loss


@kernel
def _normalise(chain: Chain) -> None:
    """Make the costs -log P. A step's normaliser depends on the previous label alone, so it
    goes into that label's unary, and a shared table stays shared."""
    costs = np.empty(chain.unary.shape[1])
    for step in range(len(chain.unary)):
        linked = edge_into(chain, step)[1] != 0.0
        for previous in range(len(costs) if linked else 1):
            _step_costs(chain, step, previous, costs)
            total = softmin(costs)
            if total == np.inf:  # Nothing may follow, which the costs already say.
                continue
            if linked:
                chain.unary[step - 1, previous] -= total
            else:
                for j in range(len(costs)):
                    chain.unary[step, j] -= total
