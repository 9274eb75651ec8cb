"""The baseline: each solver as a plain `prange` loop over (H, W, K) float64, with a dense table."""

import numpy as np
from numba import njit, prange

STEPS = ((0, 1), (0, -1), (1, 0), (-1, 0))


@njit(inline="always")
def _neighbour(weights, y, x, side):
    """The neighbour's row and column, and the edge's weight; the row is -1 off the lattice."""
    row, column = y + STEPS[side][0], x + STEPS[side][1]
    if not (0 <= row < weights.shape[1] and 0 <= column < weights.shape[2]):
        return -1, 0, 0.0
    return row, column, weights[side // 2, min(y, row), min(x, column)]


@njit(inline="always")
def _softmax(cost):
    least, total = cost.min(), 0.0
    for a in range(len(cost)):
        cost[a] = np.exp(least - cost[a])
        total += cost[a]
    for a in range(len(cost)):
        cost[a] /= total


@njit(parallel=True, cache=True)
def _relabel(unary, table, weights, labels, draw):
    height, width, count = unary.shape
    for colour in range(2):
        for row_index in prange(height):
            y, cost = np.int64(row_index), np.empty(count)
            for x in range((y + colour) % 2, width, 2):
                for a in range(count):
                    cost[a] = unary[y, x, a]
                for side in range(4):
                    row, column, weight = _neighbour(weights, y, x, side)
                    if row >= 0:
                        for a in range(count):
                            cost[a] += weight * table[labels[row, column], a]
                if draw:
                    _softmax(cost)
                    label, left = 0, np.random.random() - cost[0]  # noqa: NPY002
                    while left > 0 and label < count - 1:
                        label += 1
                        left -= cost[label]
                    labels[y, x] = label
                else:
                    labels[y, x] = cost.argmin()


@njit(parallel=True, cache=True)
def _mean_field(unary, table, weights, q):
    height, width, count = unary.shape
    for colour in range(2):
        for row_index in prange(height):
            y, cost = np.int64(row_index), np.empty(count)
            for x in range((y + colour) % 2, width, 2):
                for a in range(count):
                    cost[a] = unary[y, x, a]
                for side in range(4):
                    row, column, weight = _neighbour(weights, y, x, side)
                    if row >= 0:
                        for a in range(count):
                            mean = 0.0
                            for b in range(count):
                                mean += table[a, b] * q[row, column, b]
                            cost[a] += weight * mean
                _softmax(cost)
                for a in range(count):
                    q[y, x, a] = cost[a]


@njit(parallel=True, cache=True)
def _propagate(unary, table, weights, inbox, summing):
    """Messages are costs. `inbox[y, x, side]` came from the neighbour on that side."""
    height, width, count = unary.shape
    for colour in range(2):
        for row_index in prange(height):
            y, belief, cavity = np.int64(row_index), np.empty(count), np.empty(count)
            factors, message = np.empty(count), np.empty(count)
            for x in range((y + colour) % 2, width, 2):
                for a in range(count):
                    belief[a] = unary[y, x, a]
                    for side in range(4):
                        belief[a] += inbox[y, x, side, a]
                for side in range(4):
                    row, column, weight = _neighbour(weights, y, x, side)
                    if row < 0:
                        continue
                    for a in range(count):
                        cavity[a] = belief[a] - inbox[y, x, side, a]
                    if summing:
                        # A table of distances has only K values, so K exponentials serve it.
                        _softmax(cavity)
                        for a in range(count):
                            factors[a] = np.exp(-weight * table[0, a])
                    for b in range(count):
                        if summing:
                            total = 0.0
                            for a in range(count):
                                total += cavity[a] * factors[abs(a - b)]
                            message[b] = -np.log(total)
                        else:
                            least = np.inf
                            for a in range(count):
                                least = min(least, cavity[a] + weight * table[b, a])
                            message[b] = least
                    least = message.min()
                    for b in range(count):
                        inbox[row, column, side ^ 1, b] = message[b] - least


def solve(solver, unary, table, weights, iterations):
    """The labels after so many sweeps, for a symmetric table and 4 neighbours."""
    if solver in ("icm", "gibbs"):
        labels = unary.argmin(axis=2)
        for _ in range(iterations):
            _relabel(unary, table, weights, labels, solver == "gibbs")
        return labels
    if solver == "mean-field":
        q = np.exp(-unary)
        q /= q.sum(axis=2, keepdims=True)
        for _ in range(iterations):
            _mean_field(unary, table, weights, q)
        return q.argmax(axis=2)
    inbox = np.zeros((*unary.shape[:2], 4, unary.shape[2]))
    for _ in range(iterations):
        _propagate(unary, table, weights, inbox, solver == "sum-product")
    return (unary + inbox.sum(axis=2)).argmin(axis=2)
