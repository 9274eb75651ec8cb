"""The user's feature functions f(label, previous, observation), evaluated once into a matrix."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gridcrf._checks import require_memory
from gridcrf.chain._sequences import bounds_of, length_of

FeatureFunction = Callable[[Any, Any, Any], float]
_NUMBERS = (int, float, np.bool_, np.integer, np.floating)


def checked_functions(functions: Any) -> Sequence[FeatureFunction]:
    if functions is None:
        return ()
    if not isinstance(functions, list | tuple) or not all(map(callable, functions)):
        raise TypeError(
            "feature_functions must be a list of functions f(label, previous, observation), "
            f"got {functions!r:.80}"
        )
    return functions


def function_values(
    functions: Sequence[FeatureFunction], sequences: list[Any], labels: list[Any], order: int
) -> Any:
    """A sparse matrix with a row for each (token, previous, label) and a column per function.

    Where there is no previous label, the functions get None and the K rows of a label are alike.
    """
    n_labels, n_functions = len(labels), len(functions)
    n_tokens = sum(map(length_of, sequences))
    require_memory(24 * n_tokens * n_labels**2, "feature_functions on every pair of labels")

    def nonzero(observation: Any, linked: bool) -> tuple[NDArray[Any], NDArray[Any]]:
        results = [
            function(label, previous, observation)
            for previous in (labels if linked else [None])
            for label in labels
            for function in functions
        ]
        values = np.tile(_checked_results(results, n_functions), 1 if linked else n_labels)
        places = np.flatnonzero(values)
        return values[places], places

    nonzero_for_word = functools.cache(nonzero)
    entries = [
        (nonzero_for_word if isinstance(token, str) else nonzero)(token, bool(order and position))
        for sequence in sequences
        for position, token in enumerate(sequence)
    ]
    if not entries:
        return sparse.csr_array((0, n_functions))
    values, places = map(np.concatenate, zip(*entries, strict=True))
    bounds = bounds_of(len(found) for found, _ in entries)
    by_token = sparse.csr_array((values, places, bounds), (n_tokens, n_labels**2 * n_functions))
    return by_token.reshape(-1, n_functions).tocsr()


def _checked_results(results: list[Any], n_functions: int) -> NDArray[np.float64]:
    for place, result in enumerate(results):
        if not (isinstance(result, _NUMBERS) and -1e100 < float(result) < 1e100):
            raise ValueError(
                f"feature_functions[{place % n_functions}] must return a finite number or a bool, "
                f"got {result!r:.60}"
            )
    return np.array(results, np.float64)
