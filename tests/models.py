"""Seeded random models of every kind."""

import numpy as np

from gridcrf import GridCRF, Potts, TruncatedLinear, TruncatedQuadratic

# Each takes a generator, K, and the shape (D, H, W) of the edges.
TERMS = {
    "potts": lambda *_: Potts(0.7),
    "repulsive": lambda *_: Potts(-0.4),
    "linear": lambda *_: TruncatedLinear(0.3, np.inf),
    "capped-linear": lambda _, count, __: TruncatedLinear(0.3, max(1.5, count / 2.5)),
    "quadratic": lambda _, count, __: TruncatedQuadratic(1 / count, np.inf),
    "capped-quadratic": lambda _, count, __: TruncatedQuadratic(0.2, max(2.5, count - 1)),
    "table": lambda rng, count, _: rng.normal(0, 0.4, (count, count)),
    "by-direction": lambda rng, count, edges: rng.normal(0, 0.4, (edges[0], count, count)),
    "by-edge": lambda rng, count, edges: rng.normal(0, 0.4, (*edges, count, count)),
}


def random_model(kind, shape, n_labels, connectivity=4, *, seed=0, weighted=True, coupling=1.0):
    rng = np.random.default_rng(seed)
    edges = (connectivity // 2, *shape)
    unary = rng.normal(0, 1, (*shape, n_labels))
    pairwise = TERMS[kind](rng, n_labels, edges)
    weights = coupling * rng.uniform(0.2, 1.2, edges) * (rng.random(edges) > 0.1)
    return GridCRF(unary, pairwise, weights if weighted else None, connectivity)


def replaced(crf, **changes):
    return GridCRF(**{**vars(crf), **changes})


def cut_to_tree(crf):
    """Keep the first column and every row: a comb, on which propagation is exact."""
    weights = np.array(crf.weights)
    weights[1, :, 1:] = weights[2:] = 0
    return replaced(crf, weights=weights)
