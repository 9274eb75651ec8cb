"""The hidden Markov model."""

import dataclasses
import sys
import warnings
from collections.abc import Iterable
from itertools import islice
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from gridcrf._checks import Progress, checked_integer, checked_number, require_memory
from gridcrf._engine.chain import ForbiddenChainError, forward
from gridcrf._engine.chain_costs import Chain
from gridcrf._engine.chain_rows import Floats
from gridcrf._optimise import reporting
from gridcrf._process import serial_blas
from gridcrf._saved import Stored
from gridcrf.chain._base import ChainModel, Sequences
from gridcrf.chain._baum_welch import Parameters, Trainer
from gridcrf.chain._emissions import Discrete, DiscreteEstimator, Gaussian, GaussianEstimator
from gridcrf.chain._features import (
    Encoder,
    Form,
    form_of,
    holds_integers,
    holds_measurements,
    refuse_features,
)
from gridcrf.chain._sequences import (
    Batch,
    as_sequences,
    classes_of,
    forbidden_costs,
    label_indices,
    refuse_forbidden_labels,
    stacked_labels,
)

_EMISSIONS = ("discrete", "multinomial", "gaussian")


class HMM(ChainModel):
    """A hidden Markov model: P(x, y) is the product of P(y_t | y_(t-1)) P(x_t | y_t).

    Parameters
    ----------
    n_states : int, optional
        The number of states, when `fit` has no labels.
    emissions : "discrete", "multinomial" or "gaussian", optional
        A discrete token is a symbol (a string or an integer) or a row of independent symbols.
        A multinomial token is a bag of counts: a list of strings, a dict or a row of a matrix.
        A Gaussian token is a row of independent normal variables. By default, sparse matrices are
        multinomial. Arrays of integers or of zeros and ones are discrete, unless they have many
        scattered values that seldom repeat, as measurements do. Other arrays are Gaussian.
    order : 0 or 1
        0 drops the transitions, which leaves naive Bayes, or a mixture if there are no labels.
    forbidden : list of (previous, label) pairs, optional
        Transitions of probability 0. A previous label of None stands for the start.
    alpha : float
        Added to each count of a start, a transition or a discrete emission.
    var_smoothing : float
        The share of each feature's overall variance that is added to its variance in every state,
        so units do not matter. (`GaussianNB` takes a share of the largest feature's.)
    n_init : int
        Baum-Welch runs from this many random starts, and keeps the best.
    max_iter : int
    tol : float
        A run stops when an iteration lowers the loss by less than this for each token.
    seed : int
    verbose : bool
        Whether Baum-Welch draws a progress bar, if stderr is a terminal.

    Attributes
    ----------
    classes_ : (K,) array
        The labels, or 0 to `n_states` - 1.
    features_ : list of F names
    emissions_ : str
    startprob_ : (K,) array
    transmat_ : (K, K) array
    emissionprob_ : (K, F) array
        Unless the emissions are Gaussian.
    means_, variances_ : (K, F) arrays
        If they are.
    loss_curve_ : list
        -log P(x), plus the prior that `alpha` amounts to, at each iteration of Baum-Welch.

    References
    ----------
    Rabiner (1989), "A tutorial on hidden Markov models and selected applications in speech
    recognition".
    """

    def __init__(
        self,
        n_states: int | None = None,
        *,
        emissions: str | None = None,
        order: int = 1,
        forbidden: Any = None,
        alpha: float = 1.0,
        var_smoothing: float = 1e-9,
        n_init: int = 4,
        max_iter: int = 1000,
        tol: float = 1e-6,
        seed: int = 0,
        verbose: bool = True,
    ) -> None:
        self.n_states = n_states
        self.emissions = emissions
        self.order = order
        self.forbidden = forbidden
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.seed = seed
        self.verbose = verbose

    def fit(
        self, X: Sequences, y: Sequences | None = None, *, progress: Progress | None = None
    ) -> Self:
        """Estimate the parameters by smoothed counts or, if there is no `y`, by Baum-Welch.

        Parameters
        ----------
        X : list of sequences
            Each is a list of tokens, an array or a sparse matrix, as `emissions` describes.
        y : list of sequences, optional
            A label for each token: all strings or all integers.
        progress : callable, optional
            Baum-Welch calls it with (iterations done, `n_init * max_iter`).
        """
        order, alpha = self._checked_order(), checked_number("alpha", self.alpha, 0)
        if y is None and self.n_states is None:
            raise ValueError("fit needs labels y, or n_states to learn without them; got neither")
        sequences = as_sequences("X", X)
        emissions, form = _emissions_and_form(self.emissions, sequences)
        encoder = Encoder(form)
        batch = _prepared(encoder.learn(sequences), emissions)
        given = None if y is None else stacked_labels(y, batch.bounds)
        known = None if given is None else classes_of(given)
        count = checked_integer("n_states", self.n_states, 1) if known is None else len(known)
        size = 8 * count * (len(batch) + 4 * encoder.n_features + 8 * count)
        require_memory(size, f"an HMM of {count} states on {len(batch)} tokens")
        classes = np.arange(count) if known is None else known
        forbidden = forbidden_costs(self.forbidden, classes)
        trainer = Trainer(
            batch, self._estimator(batch, encoder, emissions), forbidden, order, alpha
        )

        with serial_blas(), reporting("Training HMM", self.verbose, progress) as report:
            if given is None:
                parameters, losses = self._best_run(trainer, report)
            else:
                labels = label_indices(given, classes)
                refuse_forbidden_labels(labels, batch, forbidden, classes)
                parameters, losses = trainer.count(labels), []
        self._encoder, self._parameters = encoder, parameters
        self.classes_, self.emissions_, self.loss_curve_ = classes, emissions, losses
        return self

    def log_likelihood(self, X: Sequences) -> Floats:
        """log P(x) for each sequence, over the features that `fit` saw; -inf if x is impossible."""

        def measure(block: Batch, chain: Chain) -> Iterable[float]:
            try:
                return block.sums(forward(chain).log_scales)
            except ForbiddenChainError:
                return map(_log_z, block.split_chain(chain))

        return np.array(self._answer(measure, self._encode(X), None))

    def score(self, X: Sequences, y: Sequences | None = None) -> float:
        """The share of tokens that `predict` labels as `y` does or, with no `y`, log P(X)."""
        return float(self.log_likelihood(X).sum()) if y is None else super().score(X, y)

    @property
    def startprob_(self) -> Floats:
        return self._parameters.transitions[-1, :]

    @property
    def transmat_(self) -> Floats:
        return self._parameters.transitions[:-1]

    @property
    def emissionprob_(self) -> Floats:
        return self._emitted("probabilities")

    @property
    def means_(self) -> Floats:
        return self._emitted("means")

    @property
    def variances_(self) -> Floats:
        return self._emitted("variances")

    def _emitted(self, name: str) -> Floats:
        if not hasattr(self._parameters.emissions, name):
            raise AttributeError(f"an HMM with {self.emissions_} emissions has no {name}")
        return np.asarray(getattr(self._parameters.emissions, name))

    def _estimator(
        self, batch: Batch, encoder: Encoder, emissions: str
    ) -> DiscreteEstimator | GaussianEstimator:
        if emissions == "gaussian":
            smoothing = checked_number("var_smoothing", self.var_smoothing, 1e-100)
            return GaussianEstimator(batch.features, smoothing)
        return DiscreteEstimator(batch.features, encoder.symbol_columns(), self.alpha)

    def _best_run(self, trainer: Trainer, report: Progress) -> tuple[Parameters, list[float]]:
        n_init = checked_integer("n_init", self.n_init, 1)
        max_iter = checked_integer("max_iter", self.max_iter, 1)
        least_gain = checked_number("tol", self.tol, 0) * len(trainer.batch)
        generator = np.random.default_rng(checked_integer("seed", self.seed))
        runs = []
        for attempt in range(n_init):
            # Most real states persist, but a start that assumes so rarely finds those that don't.
            start = trainer.guess(generator, stickiness=0.0 if attempt % 2 else 0.7)
            losses: list[float] = []
            for step in islice(trainer.baum_welch(start), 1, max_iter + 1):
                parameters, loss = step
                converged = bool(losses) and abs(losses[-1] - loss) < least_gain
                losses.append(loss)
                report(attempt * max_iter + len(losses), n_init * max_iter)
                if converged:
                    break
            runs.append((parameters, losses, converged))
        report(n_init * max_iter, n_init * max_iter)
        parameters, losses, converged = min(runs, key=lambda run: run[1][-1])
        if not converged:
            message = f"the loss was still falling after max_iter={max_iter} iterations"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return parameters, losses

    def _encode(self, X: Sequences) -> Batch:
        return _prepared(super()._encode(X), self.emissions_)

    def _costs(self, batch: Batch, forbidden: Floats) -> Chain:
        return self._parameters.chain(batch, forbidden)

    def _state(self) -> dict[str, Any]:
        names = ["means", "variances"] if self.emissions_ == "gaussian" else ["emissionprob"]
        names += ["emissions", "startprob", "transmat"]
        return super()._state() | {name: getattr(self, f"{name}_") for name in names}

    def _restore(self, state: Stored) -> None:
        super()._restore(state)
        n_states = len(self.classes_)
        shape = n_states, self._encoder.n_features
        self.emissions_ = state["emissions"]
        if self.emissions_ not in _EMISSIONS:
            raise ValueError(f"emissions is {self.emissions_!r}")
        emitted: Discrete | Gaussian
        if self.emissions_ == "gaussian":
            variances = state.array("variances", "f", shape, low=sys.float_info.min)
            emitted = Gaussian(state.array("means", "f", shape), variances)
        else:
            emitted = Discrete(state.array("emissionprob", "f", shape, low=0))
        start = state.array("startprob", "f", (n_states,), low=0)
        transitions = state.array("transmat", "f", (n_states, n_states), low=0)
        self._parameters = Parameters(np.vstack([transitions, start]), emitted)


def _log_z(chain: Chain) -> float:
    try:
        return float(forward(chain).log_scales.sum())
    except ForbiddenChainError:
        return -np.inf


def _emissions_and_form(emissions: str | None, sequences: list[Any]) -> tuple[str, Form]:
    if emissions not in (None, *_EMISSIONS):
        raise ValueError(f"emissions must be None or one of {_EMISSIONS}, got {emissions!r}")
    form = form_of(sequences)
    if emissions == "gaussian":
        return emissions, "numbers"
    if emissions == "multinomial" or form == "names":
        return "multinomial", form
    if any(map(sparse.issparse, sequences)) and emissions is None:
        return "multinomial", form
    if emissions == "discrete":
        return emissions, "symbols"
    if form == "symbols" or holds_integers(sequences):
        return ("gaussian", "numbers") if holds_measurements(sequences) else ("discrete", "symbols")
    return "gaussian", form


def _prepared(batch: Batch, emissions: str) -> Batch:
    """The features as the emissions need them: dense, or sparse counts with no stored zero."""
    features = batch.features
    if emissions == "gaussian" and sparse.issparse(features):
        require_memory(8 * np.prod(features.shape, dtype=float), "X with Gaussian emissions")
        features = features.toarray()
    elif emissions == "multinomial":
        features = sparse.csr_array(features)
        features.eliminate_zeros()  # A zero count times an infinite cost would be NaN.
        refuse_features(features, features.data < 0, batch.bounds, "counts, so at least 0")
    return dataclasses.replace(batch, features=features)
