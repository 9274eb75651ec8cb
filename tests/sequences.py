"""Small labelled sequences for the tests of the chain estimators."""

import itertools

import numpy as np

LABELS = np.array(["B", "I", "O"])


def tagged(lengths=(4, 1, 0, 3, 5, 2, 4, 3, 5, 4), n_features=3, seed=0):
    """Noisy dense features, and labels in which I neither starts a sequence nor follows O."""
    rng = np.random.default_rng(seed)
    X, y = [], []
    for length in lengths:
        states = rng.integers(3, size=length)
        states[(states == 1) & (np.r_[2, states][:-1] == 2)] = 0
        X.append(1.5 * np.eye(3, n_features)[states] + rng.normal(size=(length, n_features)))
        y.append(LABELS[states].tolist())
    return X, y


def as_strings(X):
    """A list of strings for each token: which of its features are large."""
    return [[[f"f{f}" for f in np.flatnonzero(row > 0.7)] for row in x] for x in X]


def labellings(length, n_labels=3):
    paths = list(itertools.product(range(n_labels), repeat=length))
    return np.array(paths, int).reshape(len(paths), length)
