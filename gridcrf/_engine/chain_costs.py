"""A chain's costs as the kernels take them.

A weight of 0 cuts the chain, so many sequences can be laid end to end and solved in one call. The
kernels release the GIL and work on a span of steps at a time, which keeps their data in cache and
lets Ctrl-C through.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._engine.chain_rows import Floats, padded_length
from gridcrf._engine.jit import inline
from gridcrf._engine.simd import aligned_zeros

Labels = NDArray[np.intp]


class Chain(NamedTuple):
    """The costs of a chain. A leading axis of length 1 is shared by all edges."""

    unary: Floats  # (T, K)
    tables: Floats  # (1 or T - 1, K, K)
    weights: Floats  # (1 or T - 1,)


class Scratch(NamedTuple):
    """Room for the kernels, which make no arrays. Rows are padded to whole vectors."""

    table: Floats  # (K, K)
    pairs: Floats  # (K, K)
    rows: Floats  # (2, K)


def as_chain(unary: NDArray[Any], tables: NDArray[Any], weights: NDArray[Any] | None) -> Chain:
    """Bring validated costs to the one array type that the kernels are compiled for."""
    arrays = unary, tables, np.ones(1) if weights is None else weights
    return Chain(*(np.require(array, np.float64, ("C", "W", "E")) for array in arrays))


def spans(chain: Chain) -> list[tuple[int, int]]:
    """Cut the steps into runs that take milliseconds."""
    length, n_labels = chain.unary.shape
    size = max(min(2**23 // n_labels**2, 2**16 // n_labels), 1)
    return [(start, min(start + size, length)) for start in range(0, length, size)]


def scratch_for(chain: Chain) -> Scratch:
    n_labels = chain.unary.shape[1]
    rows = aligned_zeros((2 * n_labels + 2, padded_length(n_labels)), np.float64)
    return Scratch(rows[:n_labels], rows[n_labels:-2], rows[-2:])


@inline
def edge_into(chain: Chain, step: int) -> tuple[int, float]:
    """The table's index and the weight of the edge that ends at `step`."""
    if step == 0:
        return 0, 0.0
    return min(step, len(chain.tables)) - 1, chain.weights[min(step, len(chain.weights)) - 1]
