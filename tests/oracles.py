"""Slow and obvious answers, in float64, that share no code with the library."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax, xlogy

import gridcrf

OFFSETS = [(0, 1), (1, 0), (1, 1), (1, -1)]


def table_of(crf, d, pixel):
    term, labels = crf.pairwise, np.arange(crf.n_labels)
    distance = abs(labels[:, None] - labels).astype(float)
    if isinstance(term, gridcrf.Potts):
        return np.where(distance > 0, term.cost, 0.0)
    if isinstance(term, gridcrf.TruncatedLinear):
        return term.scale * np.minimum(distance, term.cap)
    if isinstance(term, gridcrf.TruncatedQuadratic):
        return term.scale * np.minimum(distance**2, term.cap)
    return term[{2: (), 3: (d,), 5: (d, *pixel)}[term.ndim]].astype(float)


def edges(crf):
    """(direction, pixel, neighbour, weighted table) for each edge."""
    height, width = crf.shape
    for d, (dy, dx) in enumerate(OFFSETS[: crf.connectivity // 2]):
        for y, x in np.ndindex(height, width):
            if y + dy < height and 0 <= x + dx < width:
                weight = 1.0 if crf.weights is None else float(crf.weights[d, y, x])
                table = table_of(crf, d, (y, x))
                yield (
                    d,
                    (y, x),
                    (y + dy, x + dx),
                    weight * table if weight else np.zeros_like(table),
                )


def neighbours(crf):
    """For each pixel, (neighbour, table with the pixel's own label as the row)."""
    around = {pixel: [] for pixel in np.ndindex(crf.shape)}
    for _, p, q, table in edges(crf):
        around[p].append((q, table))
        around[q].append((p, table.T))
    return around


def energy(crf, labels):
    """Of one labelling (H, W), or of many (H, W, N)."""
    total = sum(crf.unary[p].astype(float)[labels[p]] for p in np.ndindex(crf.shape))
    return total + sum(table[labels[p], labels[q]] for _, p, q, table in edges(crf))


class Exact(NamedTuple):
    minimum: float
    log_z: float
    marginals: np.ndarray
    edge_marginals: np.ndarray


def enumerate_all(crf):
    count, size = crf.n_labels, crf.unary[..., 0].size
    labels = np.array(list(itertools.product(range(count), repeat=size))).T.reshape(*crf.shape, -1)
    energies = energy(crf, labels)
    probability = softmax(-energies)
    marginals = np.stack([(labels == k) @ probability for k in range(count)], axis=-1)
    pairs = np.zeros((crf.connectivity // 2, *crf.shape, count, count))
    for d, p, q, _ in edges(crf):
        np.add.at(pairs[d][p], (labels[p], labels[q]), probability)
    return Exact(energies.min(), logsumexp(-energies), marginals, pairs)


def sweep_order(crf):
    """Four colours. The library lays a narrow lattice on its side, and colours it that way."""
    height, width = crf.shape
    flip = -1 if width < min(height, 32) else 1
    return sorted(np.ndindex(crf.shape), key=lambda p: (p[0] % 2, p[1] % 2)[::flip])


def conditional_costs(crf, around, labels, p):
    return crf.unary[p] + sum(table[:, labels[q]] for q, table in around[p])


def icm(crf, sweeps):
    labels, around = crf.unary.argmin(axis=2), neighbours(crf)
    for p in sweep_order(crf) * sweeps:
        cost = conditional_costs(crf, around, labels, p)
        if cost.min() < cost[labels[p]]:
            labels[p] = cost.argmin()
    return labels


def mean_field(crf, sweeps):
    marginals, around = softmax(-crf.unary.astype(float), axis=2), neighbours(crf)
    for p in sweep_order(crf) * sweeps:
        marginals[p] = softmax(-crf.unary[p] - sum(table @ marginals[q] for q, table in around[p]))
    return marginals


def _mean(probability, cost):
    return (probability * np.where(probability > 0, cost, 0)).sum()


def mean_field_bound(crf, marginals):
    q = marginals / marginals.sum(axis=2, keepdims=True, dtype=float)
    pairs = sum(_mean(np.outer(q[a], q[b]), table) for _, a, b, table in edges(crf))
    return -xlogy(q, q).sum() - _mean(q, crf.unary) - pairs


class Propagation:
    """Belief propagation on costs. `merge` is `np.min` or `soft_min`."""

    def __init__(self, crf, merge, damping=0.0):
        self.crf, self.merge, self.damping, self.around = crf, merge, damping, neighbours(crf)
        self.sent = {(p, q): np.zeros(crf.n_labels) for p in self.around for q, _ in self.around[p]}

    def belief(self, p, without=None):
        return self.crf.unary[p] + sum(self.sent[q, p] for q, _ in self.around[p] if q != without)

    def sweep(self):
        """Returns the labels chosen on the way, each given the neighbours that chose before."""
        chosen = {}
        for p in sweep_order(self.crf):
            for q, table in self.around[p]:
                new = self.merge(self.belief(p, without=q)[:, None] + table, axis=0)
                self.sent[p, q] += (1 - self.damping) * (new - new.min() - self.sent[p, q])
            heard = [t[:, chosen[q]] if q in chosen else self.sent[q, p] for q, t in self.around[p]]
            chosen[p] = np.argmin(self.crf.unary[p] + sum(heard))
        return np.reshape([chosen[p] for p in np.ndindex(self.crf.shape)], self.crf.shape)

    def marginals(self):
        beliefs = [self.belief(p) for p in np.ndindex(self.crf.shape)]
        return softmax(-np.reshape(beliefs, self.crf.unary.shape), axis=2)

    def bethe_log_z(self):
        """Entropy less energy, from the beliefs. Meaningful at a fixed point."""
        single = self.marginals()
        total = -xlogy(single, single).sum() - _mean(single, self.crf.unary)
        for _, p, q, table in edges(self.crf):
            pair = softmax(-(self.belief(p, q)[:, None] + table + self.belief(q, p)))
            total -= _mean(pair, table) + xlogy(pair, pair).sum()
            total += xlogy(single[p], single[p]).sum() + xlogy(single[q], single[q]).sum()
        return total


def soft_min(costs, axis):
    return -np.logaddexp.reduce(-costs, axis=axis)
