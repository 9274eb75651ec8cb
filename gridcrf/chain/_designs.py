"""The training features as a linear map from a flat vector of weights to label scores.

Weight i belongs to entry i of the sparse (F, K) matrix `pairs`. A design computes with the weights
in a layout of its own, in which weight i lies at `places[i]`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gridcrf._engine.chain import Labels
from gridcrf._engine.chain_rows import Floats, padded_length
from gridcrf._engine.jit import kernel
from gridcrf._engine.simd import LANES, full_like, load, store

# With more (feature, label) pairs than this, L-BFGS itself would take most of a fit's time.
_MOST_PAIRS = 200_000


class DenseDesign:
    """A weight for every (feature, label) pair."""

    def __init__(self, features: Floats, n_labels: int) -> None:
        self._features = features
        self.pairs = sparse.csr_array(np.ones((features.shape[1], n_labels), np.bool_))
        self.places, self.layout_size = np.arange(self.pairs.nnz), self.pairs.nnz

    def scores(self, tokens: slice, layout: Floats) -> Floats:
        return self._features[tokens] @ layout.reshape(self.pairs.shape)

    def add_gradient(self, tokens: slice, residuals: Floats, layout: Floats) -> None:
        layout += (self._features[tokens].T @ residuals).ravel()


class _Entries(NamedTuple):
    """Each token's run of terms. Unsigned indices spare Numba its test for negative ones."""

    bounds: NDArray[np.uint64]
    places: NDArray[np.uint32]  # in the layout
    values: Floats


class _Terms(NamedTuple):
    rows: _Entries  # a value times a row of weights, one for each label
    singles: _Entries  # a value times one weight
    labels: NDArray[np.uint32]  # of the singles


class SparseDesign:
    """A weight for each (feature, label) pair in the pattern of the sparse matrix `pairs`.

    A loop over each feature's own labels would mispredict a branch and miss the cache for each
    feature of each token. So a feature with many labels gets a padded row, added as vectors, and
    the others are unrolled, once, into single terms.
    """

    def __init__(self, features: Any, pairs: Any) -> None:
        self.pairs = pairs
        row_size, counts = padded_length(pairs.shape[1]), np.diff(pairs.indptr)
        has_row = 8 * counts >= row_size
        sizes = np.where(has_row, row_size, counts)
        order = np.argsort(~has_row, kind="stable")  # Rows go first, together.
        starts = np.empty(len(sizes), np.intp)
        starts[order] = np.cumsum(sizes[order]) - sizes[order]
        self.layout_size = int(sizes.sum())
        in_row = np.repeat(has_row, counts)
        self.places = np.repeat(starts, counts) + np.where(in_row, pairs.indices, _ranks(counts))

        rows = _unrolled(features, has_row.astype(np.intp), starts)
        singles = _unrolled(features, np.where(has_row, 0, counts), starts)
        label_at = np.zeros(self.layout_size, np.uint32)
        label_at[self.places] = pairs.indices
        self._terms = _Terms(rows, singles, label_at[singles.places])

    def scores(self, tokens: slice, layout: Floats) -> Floats:
        scores = np.empty((tokens.stop - tokens.start, self.pairs.shape[1]))
        _fill_scores(self._terms, tokens.start, layout, scores)
        return scores

    def add_gradient(self, tokens: slice, residuals: Floats, layout: Floats) -> None:
        _add_gradient(self._terms, tokens.start, residuals, layout)


Design = DenseDesign | SparseDesign


def design_for(features: Any, labels: Labels, n_labels: int, all_pairs: bool | None) -> Design:
    if not sparse.issparse(features) and (all_pairs or all_pairs is None):
        return DenseDesign(features, n_labels)
    features = sparse.csr_array(features)
    if all_pairs is None:
        all_pairs = features.shape[1] * n_labels <= _MOST_PAIRS
    pairs = np.full((features.shape[1], n_labels), bool(all_pairs))
    present = features.data != 0
    pairs[features.indices[present], np.repeat(labels, np.diff(features.indptr))[present]] = True
    return SparseDesign(features, sparse.csr_array(pairs))


def _ranks(counts: Labels) -> Labels:
    """0 to n - 1 for each n of `counts`, end to end."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


def _unrolled(features: Any, n_terms: Labels, starts: Labels) -> _Entries:
    """For each entry of feature f, `n_terms[f]` terms at the places from `starts[f]` on."""
    repeats = n_terms[features.indices]
    places = np.repeat(starts[features.indices], repeats) + _ranks(repeats)
    bounds = np.concatenate([[0], np.cumsum(repeats)])[features.indptr]
    values = np.repeat(features.data, repeats)
    return _Entries(bounds.astype(np.uint64), places.astype(np.uint32), values)


@kernel
def _fill_scores(terms: _Terms, first: int, layout: Floats, scores: Floats) -> None:
    rows, singles, labels = terms
    n_labels = scores.shape[1]
    sums = np.zeros(padded_length(n_labels))
    for token in range(first, first + len(scores)):
        for k in range(0, n_labels, LANES):
            total = full_like(load(sums, k), 0.0)
            for term in range(rows.bounds[token], rows.bounds[token + 1]):
                total += rows.values[term] * load(layout, rows.places[term] + k)
            store(sums, k, total)
        for k in range(n_labels):
            scores[token - first, k] = sums[k]
    for token in range(first, first + len(scores)):
        for term in range(singles.bounds[token], singles.bounds[token + 1]):
            scores[token - first, labels[term]] += (
                singles.values[term] * layout[singles.places[term]]
            )


@kernel
def _add_gradient(terms: _Terms, first: int, residuals: Floats, layout: Floats) -> None:
    rows, singles, labels = terms
    n_labels = residuals.shape[1]
    row = np.zeros(padded_length(n_labels))
    for token in range(first, first + len(residuals)):
        for k in range(n_labels):
            row[k] = residuals[token - first, k]
        for k in range(0, n_labels, LANES):
            residual = load(row, k)
            for term in range(rows.bounds[token], rows.bounds[token + 1]):
                place = rows.places[term] + k
                store(layout, place, load(layout, place) + rows.values[term] * residual)
        for term in range(singles.bounds[token], singles.bounds[token + 1]):
            layout[singles.places[term]] += singles.values[term] * row[labels[term]]
