"""What the chain estimators share: given each one's costs, every question has the same answer."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gridcrf._checks import checked_integer
from gridcrf._engine import chain as engine
from gridcrf._engine import chain_paths
from gridcrf._engine.chain import ForbiddenChainError
from gridcrf._engine.chain_costs import Chain
from gridcrf._engine.chain_rows import Floats
from gridcrf._engine.chain_viterbi import best_path
from gridcrf._engine.threads import parallel_map
from gridcrf._models.grid import GridCRF
from gridcrf._saved import Saveable, Stored
from gridcrf.chain._features import Encoder
from gridcrf.chain._sequences import (
    Batch,
    as_sequences,
    bounds_of,
    clamped_labels,
    forbidden_costs,
    label_indices,
    locate,
    stacked_labels,
)

Sequences = Iterable[Any]
Clamp = list[Mapping[int, Any] | None] | None
Answer = TypeVar("Answer")


class Ranking(NamedTuple):
    """The best labellings of one sequence, the most probable first."""

    labels: NDArray[Any]  # (k, T)
    log_probabilities: Floats  # (k,)


class ChainModel(Saveable, BaseEstimator):  # type: ignore[misc]
    """An estimator whose distribution over labellings is a chain of costs."""

    order: int
    forbidden: Any
    classes_: NDArray[Any]
    loss_curve_: list[float]
    _encoder: Encoder

    @abstractmethod
    def _costs(self, batch: Batch, forbidden: Floats) -> Chain:
        """New arrays with the fitted costs of the batch, `forbidden_costs` included."""

    def predict(self, X: Sequences, *, clamp: Clamp = None) -> list[NDArray[Any]]:
        """The most probable labelling of each sequence, by Viterbi.

        Parameters
        ----------
        X : list of sequences
            In the form that `fit` had. Features that it did not see are ignored.
        clamp : list, optional
            For each sequence, None or a `{position: label}` dict of labels that are known.

        Returns
        -------
        list of (T,) arrays
        """

        def decode(block: Batch, chain: Chain) -> list[NDArray[Any]]:
            labels, energy = best_path(chain)
            if energy == np.inf:
                engine.forward(chain)  # Raises, and names the position to blame.
            return block.split(self.classes_[labels])

        return self._answer(decode, self._encode(X), clamp)

    def predict_proba(self, X: Sequences, *, clamp: Clamp = None) -> list[Floats]:
        """The (T, K) marginals of each sequence, in the order of `classes_`.

        `X` and `clamp` are as for `predict`.
        """
        return self._answer(
            lambda block, chain: block.split(engine.forward_backward(*chain, False).marginals),
            self._encode(X),
            clamp,
        )

    def log_probability(self, X: Sequences, y: Sequences, *, clamp: Clamp = None) -> Floats:
        """log P(y | x) for each sequence: -inf if y is forbidden or has an unknown label.

        `X` and `clamp` are as for `predict`, and `y` has a labelling for each sequence.
        """
        batch = self._encode(X)
        labels = label_indices(stacked_labels(y, batch.bounds), self.classes_)

        def measure(block: Batch, chain: Chain) -> Floats:
            given = labels[block.tokens]
            energies = chain_paths.step_energies(chain, np.maximum(given, 0))
            energies[given < 0] = np.inf
            return block.sums(-energies - engine.forward(chain).log_scales)

        return np.array(self._answer(measure, batch, clamp))

    def sample(
        self, X: Sequences, n_samples: int = 1, *, seed: int = 0, clamp: Clamp = None
    ) -> list[NDArray[Any]]:
        """Draw exact, independent labellings from P(y | x): (n_samples, T) for each sequence.

        `X` and `clamp` are as for `predict`.
        """
        n_samples, seed = checked_integer("n_samples", n_samples, 1), checked_integer("seed", seed)

        def draw(block: Batch, chain: Chain) -> list[NDArray[Any]]:
            generator = np.random.default_rng([seed, block.first_sequence])
            labels = self.classes_[chain_paths.sample(chain, n_samples, generator)]
            return [part.T for part in block.split(labels.T)]

        return self._answer(draw, self._encode(X), clamp)

    def k_best(self, X: Sequences, k: int, *, clamp: Clamp = None) -> list[Ranking]:
        """The `k` most probable labellings of each sequence, or all if fewer are possible.

        `X` and `clamp` are as for `predict`.

        Returns
        -------
        list of Ranking
            Each has `labels`, of shape (k, T), and their `log_probabilities`, best first.
        """
        k = checked_integer("k", k, 1)

        def rank(block: Batch, chain: Chain) -> Iterable[Ranking]:
            log_zs = block.sums(engine.forward(chain).log_scales)
            for part, log_z in zip(block.split_chain(chain), log_zs, strict=True):
                paths = chain_paths.k_best(part, k)
                energies = np.array([chain_paths.step_energies(part, path).sum() for path in paths])
                yield Ranking(self.classes_[paths], -energies - log_z)

        return self._answer(rank, self._encode(X), clamp)

    def score(self, X: Sequences, y: Sequences) -> float:
        """The share of tokens that `predict` labels as `y` does."""
        predicted = self.predict(X)
        labels = stacked_labels(y, bounds_of(map(len, predicted)))
        if not labels:
            raise ValueError("X must hold at least one token to score, got none")
        guesses = label_indices(np.concatenate(predicted).tolist(), self.classes_)
        return float(np.mean(guesses == label_indices(labels, self.classes_)))

    def to_grid(self, x: Any, *, clamp: Mapping[int, Any] | None = None) -> GridCRF:
        """The 1 x T `GridCRF` of one sequence, for any solver. Label k is `classes_[k]`.

        `clamp` is a `{position: label}` dict of labels that are known.
        """
        batch = self._encode([x])
        if not len(batch):
            raise ValueError("x must have at least one token, because a lattice cannot be empty")
        ((unary, tables, _),) = self._answer(lambda _, chain: [chain], batch, [clamp])
        if len(tables) == 1:
            return GridCRF(unary[None], tables[0])
        by_edge = np.zeros((2, 1, len(unary), *tables.shape[1:]))
        by_edge[0, 0, :-1] = tables
        return GridCRF(unary[None], by_edge)

    @property
    def features_(self) -> list[Any]:
        """The name of each feature, or its column if the tokens are rows of numbers."""
        return list(self._encoder.vocabulary or range(self._encoder.n_features))

    def _encode(self, X: Sequences) -> Batch:
        check_is_fitted(self)
        return self._encoder.encode(as_sequences("X", X))

    def _answer(
        self, question: Callable[[Batch, Chain], Iterable[Answer]], batch: Batch, clamp: Clamp
    ) -> list[Answer]:
        """Put `question` to each block of sequences, in parallel, for an answer per sequence."""
        forbidden = forbidden_costs(self.forbidden, self.classes_)
        clamped = None if clamp is None else clamped_labels(clamp, batch.bounds, self.classes_)

        def ask(block: Batch) -> list[Answer]:
            chain = self._costs(block, forbidden)
            if clamped is not None:
                fixed = clamped[block.tokens, None]
                chain.unary[(fixed >= 0) & (fixed != np.arange(len(self.classes_)))] = np.inf
            with naming_sequences(block):
                return list(question(block, chain))

        return [answer for answers in parallel_map(ask, batch.blocks()) for answer in answers]

    def _checked_order(self) -> int:
        if checked_integer("order", self.order) > 1:
            raise ValueError(f"order must be 0 or 1, got {self.order}")
        return self.order

    @property
    def n_iter_(self) -> int:
        """The number of iterations that `fit` ran."""
        return len(self.loss_curve_)

    def _state(self) -> dict[str, Any]:
        return {"classes": self.classes_, "loss_curve": self.loss_curve_, **self._encoder.state()}

    def _restore(self, state: Stored) -> None:
        self.classes_ = state.array("classes", "biufU", (None,))
        if not 0 < len(self.classes_) == len(np.unique(self.classes_)):
            raise ValueError("classes must be distinct, and at least one")
        self.loss_curve_ = state["loss_curve"]
        self._encoder = Encoder.restored(state)


@contextmanager
def naming_sequences(block: Batch) -> Iterator[None]:
    """Turn a position in the long chain into the user's sequence and position."""
    try:
        yield
    except ForbiddenChainError as error:
        sequence, position = locate(block.bounds, error.args[0])
        raise ValueError(
            f"every labelling of sequence {block.first_sequence + sequence} is forbidden: "
            f"no label is possible at position {position}"
        ) from None
