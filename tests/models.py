"""Seeded random models of every kind."""

import dataclasses

import numpy as np

import oracles
from gridcrf import GridCRF, Potts, TruncatedLinear, TruncatedQuadratic

# Each takes a generator, K, and the shape (D, *shape) of the edges.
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


def random_model(kind, shape, n_labels, connectivity=None, *, seed=0, weighted=True, coupling=1.0):
    """`connectivity` may also be a list of offsets."""
    rng, is_listed = np.random.default_rng(seed), isinstance(connectivity, list)
    edges = (len(connectivity) if is_listed else (connectivity or 2 * len(shape)) // 2, *shape)
    unary = rng.normal(0, 1, (*shape, n_labels))
    pairwise = TERMS[kind](rng, n_labels, edges)
    weights = coupling * rng.uniform(0.2, 1.2, edges) * (rng.random(edges) > 0.1)
    neighbours = {"offsets" if is_listed else "connectivity": connectivity}
    return GridCRF(unary, pairwise, weights if weighted else None, **neighbours)


def random_offsets(rng, shape):
    """Up to 7, either way round: mostly short, and some as long as the lattice or longer."""
    limits = np.where(rng.random((rng.integers(1, 8), len(shape))) < 0.25, shape, 2)
    offsets = [(0,) * (len(shape) - 1) + (int(rng.choice([-2, -1, 1])),)]
    for step in rng.integers(-limits, limits + 1)[1:]:
        if step.any() and not {tuple(step), tuple(-step)} & set(offsets):
            offsets.append(tuple(step.tolist()))
    return offsets


def replaced(crf, **changes):
    return dataclasses.replace(crf, **changes)


def cut_to_tree(crf):
    """Remove each edge that would close a loop. Propagation is then exact."""
    weights, part = np.array(crf.weights), np.arange(crf.weights[0].size).reshape(crf.shape)
    for d, p, q, _ in oracles.edges(crf):
        weights[d][p] *= part[p] != part[q]
        part[part == part[q]] = part[p]
    return replaced(crf, weights=weights)
