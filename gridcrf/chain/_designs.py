"""The training features as a linear map from a flat vector of weights to label scores.

Weight i belongs to entry i of the sparse (F, K) matrix `pairs`. A design computes with the weights
in a layout of its own, in which weight i lies at `places[i]`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gridcrf._checks import require_memory
from gridcrf._engine.chain_costs import Labels
from gridcrf._engine.chain_rows import Floats, padded_length
from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.simd import LANES, aligned_zeros, full_like, load, store

# With more (feature, label) pairs than this, L-BFGS itself would take most of a fit's time.
_MOST_PAIRS = 200_000
_FEWEST_IN_A_VECTOR = 3
_RUN_TOKENS = 128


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


class _Terms(NamedTuple):
    """A CSR matrix from tokens to the layout. Unsigned indices spare Numba its test for < 0."""

    bounds: NDArray[np.uint64]
    places: NDArray[np.uint32]
    values: Floats


class _Plan(NamedTuple):
    vectors: _Terms  # a value times 16 weights; a row for each token and group of 16 labels
    singles: _Terms  # a value times one weight; a row for each token
    single_lanes: NDArray[np.uint32]
    lanes: NDArray[np.uint32]  # of each label


class SparseDesign:
    """A weight for each (feature, label) pair in the pattern of the sparse matrix `pairs`.

    A loop over each feature's own labels would mispredict a branch for each feature of each token.
    So the labels are put in groups of 16, the commonest together. Where a feature has several
    labels in a group, their weights are one vector. The rest are unrolled, once, into single terms.
    """

    def __init__(self, features: Any, pairs: Any) -> None:
        self.pairs = pairs
        n_features, n_labels = pairs.shape
        n_groups = padded_length(n_labels) // LANES
        lanes = np.argsort(np.argsort(-pairs.sum(axis=0), kind="stable"))
        feature, label = pairs.nonzero()
        group, lane = np.divmod(lanes[label], LANES)
        cell = feature * n_groups + group
        has_vector = np.bincount(cell, minlength=n_features * n_groups) >= _FEWEST_IN_A_VECTOR
        cells, is_single = np.flatnonzero(has_vector), ~has_vector[cell]

        self.places = LANES * (has_vector.cumsum() - 1)[cell] + lane
        self.layout_size = LANES * len(cells) + int(is_single.sum())
        self.places[is_single] = np.arange(LANES * len(cells), self.layout_size)
        lane_at = np.zeros(self.layout_size, np.uint32)
        lane_at[self.places] = lanes[label]

        def spread(sources: Labels, places: Labels) -> Any:
            """The features, with each column of `sources` copied to its place."""
            entries = np.ones(len(places)), (sources, places)
            return features @ sparse.csr_array(entries, (n_features, self.layout_size))

        by_group = (np.flatnonzero(cells % n_groups == group) for group in range(n_groups))
        vectors = sparse.vstack([spread(cells[i] // n_groups, LANES * i) for i in by_group], "csr")
        singles = _terms(spread(feature[is_single], self.places[is_single]))
        self._plan = _Plan(
            _terms(vectors), singles, lane_at[singles.places], lanes.astype(np.uint32)
        )

    def scores(self, tokens: slice, layout: Floats) -> Floats:
        scores = np.empty((tokens.stop - tokens.start, self.pairs.shape[1]))
        _fill_scores(self._plan, tokens.start, layout, scores, self._scratch())
        return scores

    def add_gradient(self, tokens: slice, residuals: Floats, layout: Floats) -> None:
        _add_gradient(self._plan, tokens.start, residuals, layout, self._scratch())

    def _scratch(self) -> Floats:
        return aligned_zeros((_RUN_TOKENS, padded_length(self.pairs.shape[1])), np.float64)


Design = DenseDesign | SparseDesign


def design_for(features: Any, labels: Labels, n_labels: int, all_pairs: bool | None) -> Design:
    n_pairs = features.shape[1] * n_labels
    if all_pairs is None:
        all_pairs = n_pairs <= _MOST_PAIRS or not sparse.issparse(features)
    if all_pairs and not sparse.issparse(features):
        _require_room(n_pairs)
        return DenseDesign(features, n_labels)
    features = sparse.csr_array(features)
    pairs = np.full((features.shape[1], n_labels), bool(all_pairs))
    present = features.data != 0
    pairs[features.indices[present], np.repeat(labels, np.diff(features.indptr))[present]] = True
    _require_room(int(np.count_nonzero(pairs)))
    return SparseDesign(features, sparse.csr_array(pairs))


def _require_room(n_weights: int) -> None:
    """L-BFGS and the shards' gradients keep some thirty copies of the weights."""
    require_memory(256 * n_weights, f"training {n_weights} weights")


def _terms(matrix: Any) -> _Terms:
    return _Terms(matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data)


# Both kernels make separate passes over a run of tokens. Reading a vector just after writing its
# lanes one by one, or the reverse, would stall the processor at every token.
@lean_kernel
def _fill_scores(plan: _Plan, first: int, layout: Floats, scores: Floats, run: Floats) -> None:
    vectors, singles, single_lanes, lanes = plan
    for start in range(0, len(scores), len(run)):
        count = min(len(run), len(scores) - start)
        for group in range(run.shape[1] // LANES):
            row = group * (len(singles.bounds) - 1) + first + start
            for i in range(count):
                total = full_like(load(run, (0, 0)), 0.0)
                for term in range(vectors.bounds[row + i], vectors.bounds[row + i + 1]):
                    total += vectors.values[term] * load(layout, vectors.places[term])
                store(run, (i, group * LANES), total)
        row = first + start
        for i in range(count):
            for term in range(singles.bounds[row + i], singles.bounds[row + i + 1]):
                run[i, single_lanes[term]] += singles.values[term] * layout[singles.places[term]]
        for i in range(count):
            for k in range(len(lanes)):
                scores[start + i, k] = run[i, lanes[k]]


@lean_kernel
def _add_gradient(plan: _Plan, first: int, residuals: Floats, layout: Floats, run: Floats) -> None:
    vectors, singles, single_lanes, lanes = plan
    for start in range(0, len(residuals), len(run)):
        count = min(len(run), len(residuals) - start)
        for i in range(count):
            for k in range(len(lanes)):
                run[i, lanes[k]] = residuals[start + i, k]
        row = first + start
        for i in range(count):
            for term in range(singles.bounds[row + i], singles.bounds[row + i + 1]):
                layout[singles.places[term]] += singles.values[term] * run[i, single_lanes[term]]
        for group in range(run.shape[1] // LANES):
            row = group * (len(singles.bounds) - 1) + first + start
            for i in range(count):
                residual = load(run, (i, group * LANES))
                for term in range(vectors.bounds[row + i], vectors.bounds[row + i + 1]):
                    place = vectors.places[term]
                    store(layout, place, load(layout, place) + vectors.values[term] * residual)
