"""From the user's tokens to a matrix with a row of features for each."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, repeat
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gridcrf._checks import real_array, require_memory
from gridcrf._engine.chain_costs import Labels
from gridcrf._saved import Stored
from gridcrf.chain._sequences import Batch, bounds_of, decoded, length_of, locate

# numbers: a row of an array or sparse matrix. names: a dict or a list of strings.
# symbols: a string or an integer, or a row of them, whose every value is a feature of its own.
# opaque: anything, for feature functions alone.
Form = Literal["numbers", "names", "symbols", "opaque"]
_BAGS = (list, tuple, Set, np.ndarray)
_TEXT = (str, bytes)
_FEW_SYMBOLS = 64
_FIRST_NUMBERS = 8  # A numbering starts below this, even in a sample that misses a few.
_COMMON = 0.01  # The share of the tokens from which a value is common.
_CHANCE_REPEATS = 3


@dataclass
class Encoder:
    """What training showed about the tokens: their form, their width and their features."""

    form: Form
    n_columns: int | None = None  # of numbers and symbols
    vocabulary: dict[Any, int] | None = None  # of names and symbols

    @property
    def n_features(self) -> int:
        return (self.n_columns or 0) if self.vocabulary is None else len(self.vocabulary)

    def learn(self, sequences: list[Any]) -> Batch:
        """Encode the training sequences, and number their features."""
        if not any(map(length_of, sequences)):
            raise ValueError("X must hold at least one token to learn from, got none")
        if self.form in ("names", "symbols"):
            self.vocabulary = defaultdict(count().__next__)
        batch = self.encode(sequences)
        if self.vocabulary is not None:
            self.vocabulary = dict(self.vocabulary)
        return batch

    def encode(self, sequences: list[Any]) -> Batch:
        """Encode sequences, leaving out the features that training did not have."""
        bounds = bounds_of(map(length_of, sequences))
        if self.form == "opaque" or bounds[-1] == 0:
            return Batch(np.zeros((bounds[-1], self.n_features)), bounds)
        if self.form == "symbols":
            return Batch(self._symbols(sequences), bounds)
        features = self._names(sequences) if self.form == "names" else self._numbers(sequences)
        values = features.data if sparse.issparse(features) else features
        # Sums of squares must be finite too.
        usable = (values > -1e100) & (values < 1e100)
        refuse_features(features, ~usable, bounds, "finite and smaller than 1e100")
        return Batch(features, bounds)

    def symbol_columns(self) -> Labels:
        """The column of symbols that each feature comes from, or zeros for other forms."""
        if self.vocabulary and self.form == "symbols" and self.n_columns != 1:
            return np.array([column for column, _ in self.vocabulary])
        return np.zeros(self.n_features, np.intp)

    def state(self) -> dict[str, Any]:
        names = None if self.vocabulary is None else list(self.vocabulary)
        return {"token_form": self.form, "n_columns": self.n_columns, "features": names}

    @staticmethod
    def restored(state: Stored) -> "Encoder":
        form, names = state["token_form"], state["features"]
        if form not in (("numbers", "opaque") if names is None else ("names", "symbols")):
            raise ValueError(f"token_form is {form!r}")
        vocabulary = None if names is None else dict(zip(dict.fromkeys(names), count()))
        return Encoder(form, state["n_columns"], vocabulary)

    def _numbers(self, sequences: list[Any]) -> Any:
        parts = self._matrices(sequences)
        if any(map(sparse.issparse, parts)):
            return sparse.vstack(list(map(sparse.csr_array, parts)), "csr", np.float64)
        require_memory(8 * sum(part.size for part in parts), "X")
        return np.ascontiguousarray(np.concatenate(parts, dtype=np.float64))

    def _symbols(self, sequences: list[Any]) -> Any:
        symbols = np.concatenate(self._matrices(sequences))
        columns = np.empty(symbols.shape, np.int32)
        # A bit has two values, even if training shows one of them only.
        are_bits = symbols.dtype.kind == "i" and symbols.min() >= 0 and symbols.max() <= 1
        for index, column in enumerate(symbols.T):
            values, places = ([0, 1], column) if are_bits else _distinct(column)
            keys = values if self.n_columns == 1 else [(index, value) for value in values]
            columns[:, index] = self._look_up(keys)[places]
        bounds = np.arange(0, symbols.size + 1, symbols.shape[1])
        return self._known(np.ones(symbols.size), columns.ravel(), bounds)

    def _matrices(self, sequences: list[Any]) -> list[Any]:
        """The sequences that have tokens, each as a checked (T, F) matrix."""
        matrices = []
        for index, sequence in enumerate(sequences):
            if length_of(sequence):
                name = f"sequence {index} of X"
                read = _symbol_array if self.form == "symbols" else _number_array
                matrix = read(name, sequence)
                matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
                if self.n_columns is None and matrix.shape[1]:
                    self.n_columns = matrix.shape[1]
                if matrix.shape[1:] != (self.n_columns,):
                    width = self.n_columns if matrix.ndim == 2 and self.n_columns else "F"
                    raise ValueError(
                        f"{name} must have shape (T, {width}), got {np.shape(sequence)}"
                    )
                matrices.append(matrix)
        return matrices

    def _names(self, sequences: list[Any]) -> Any:
        tokens = list(chain.from_iterable(sequences))
        # Lists of strings, the usual form of a large corpus, never meet a loop in Python.
        if set(map(type, tokens)) <= {list, tuple}:
            names = list(chain.from_iterable(tokens))
            if (kinds := set(map(type, names))) <= set(_TEXT):
                names = list(map(decoded, names)) if bytes in kinds else names
                bounds = bounds_of(map(len, tokens))
                return self._known(np.ones(len(names)), self._look_up(names), bounds)
        names, values, ends = _flattened(sequences, decoded)
        columns = self._look_up(names)
        if (columns < 0).any() and self._has_literal_bytes:
            columns = np.where(columns < 0, self._look_up(_flattened(sequences, str)[0]), columns)
        return self._known(np.array(values, np.float64), columns, np.array(ends))

    @cached_property
    def _has_literal_bytes(self) -> bool:
        """Models in files of version 1 name a dict's key b"size" by its repr."""
        return any(re.search(r"""(^|=)b(['"]).*\2(=|$)""", name) for name in self.vocabulary or ())

    def _look_up(self, keys: list[Any]) -> NDArray[np.int32]:
        """Each key's column. A new key gets a new column while learning, and -1 afterwards."""
        assert self.vocabulary is not None
        if isinstance(self.vocabulary, defaultdict):
            return np.fromiter(map(self.vocabulary.__getitem__, keys), np.int32, len(keys))
        return np.fromiter(map(self.vocabulary.get, keys, repeat(-1)), np.int32, len(keys))

    def _known(self, values: NDArray[Any], columns: NDArray[np.int32], bounds: Labels) -> Any:
        if (unseen := np.flatnonzero(columns < 0)).size:
            values, columns = np.delete(values, unseen), np.delete(columns, unseen)
            bounds = bounds - np.searchsorted(unseen, bounds)
        return sparse.csr_array((values, columns, bounds), (len(bounds) - 1, self.n_features))


def form_of(sequences: list[Any]) -> Form:
    """The form of the first token that has anything in it."""
    if any(map(sparse.issparse, sequences)):
        return "numbers"
    for token in chain.from_iterable(sequences):
        if isinstance(token, _TEXT):
            return "symbols"
        if isinstance(token, Real | np.bool_):
            return "symbols" if holds_integers(sequences) else "numbers"
        if not isinstance(token, _BAGS):
            break
        for item in token:
            return "names" if isinstance(item, _TEXT) else "numbers"
    return "names"


def holds_integers(sequences: list[Any]) -> bool:
    """Whether every token is of an integer type, or holds only zeros and ones."""
    arrays = (
        real_array(f"sequence {index} of X", sequence)
        for index, sequence in enumerate(sequences)
        if len(sequence)
    )
    return all(array.dtype.kind != "f" or ((array == 0) | (array == 1)).all() for array in arrays)


def holds_measurements(sequences: list[Any]) -> bool:
    """Whether some column of integers holds quantities, and not the numbers of symbols.

    Symbols are few, or are numbered from 0 without many gaps, or include common ones as words do.
    One common value does not count, since a measurement may often be 0 or saturated.
    """
    if isinstance(next(chain.from_iterable(sequences), ""), _TEXT):
        return False
    rows = [real_array("X", sequence) for sequence in sequences if len(sequence)]
    if len({part.shape[1:] for part in rows}) > 1:
        return False
    table = np.concatenate(rows)
    for column in table.reshape(len(table), -1).T if table.dtype.kind in "iu" else ():
        values, counts = np.unique(column, return_counts=True)
        is_numbering = 0 <= values[0] < _FIRST_NUMBERS and values[-1] < 2 * len(values)
        if len(values) <= _FEW_SYMBOLS or is_numbering:
            continue
        if np.sort(counts)[-2] <= max(_COMMON * len(column), _CHANCE_REPEATS):
            return True
    return False


def _flattened(
    sequences: list[Any], spell_key: Callable[[Any], Any]
) -> tuple[list[str], list[Any], list[int]]:
    """The names and values of all tokens' features, and where each token's end."""
    names, values, ends = [], [], [0]
    for index, sequence in enumerate(sequences):
        for token in sequence:
            for name, value in _named_values(token, index, spell_key):
                names.append(name)
                values.append(value)
            ends.append(len(names))
    return names, values, ends


def _named_values(
    token: Any, index: int, spell_key: Callable[[Any], Any], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    if isinstance(token, Mapping):
        for key, value in token.items():
            name = f"{prefix}{spell_key(key) if isinstance(key, bytes) else key}"
            if isinstance(value, _TEXT):
                yield f"{name}={decoded(value)}", 1.0
            elif isinstance(value, float | int | Real | np.bool_):
                yield name, value
            else:
                yield from _named_values(value, index, spell_key, f"{name}=")
    elif isinstance(token, _BAGS) and all(isinstance(item, _TEXT) for item in token):
        items = map(decoded, token)
        # A set's order changes from run to run, and would change the numbering with it.
        for item in sorted(items) if isinstance(token, Set) else items:
            yield f"{prefix}{item}", 1.0
    elif prefix:
        raise TypeError(
            f"the feature {prefix[:-1]!r} in sequence {index} of X must be a number, a string or "
            f"a list of strings, got {token!r:.60}"
        )
    else:
        raise TypeError(
            f"each token in sequence {index} of X must be a dict or a list of strings, got "
            f"{token!r:.60}; X is a list of sequences, so put a single sequence in a list"
        )


def _number_array(name: str, sequence: Any) -> Any:
    if not sparse.issparse(sequence):
        return real_array(name, sequence)
    real_array(name, sequence.data)
    return sequence


def _symbol_array(name: str, sequence: Any) -> NDArray[Any]:
    if sparse.issparse(sequence):
        raise TypeError(f"{name} must hold symbols, got a sparse matrix")
    if isinstance(sequence[0], _TEXT):
        if not all(isinstance(token, _TEXT) for token in sequence):
            raise TypeError(f"{name} must hold only strings or only integers, got a mixture")
        return np.array(list(map(decoded, sequence)), object)
    symbols = real_array(name, sequence)
    if (
        symbols.dtype.kind == "f"
        and not (whole := np.isfinite(symbols) & (symbols == symbols.round())).all()
    ):
        raise ValueError(
            f"{name} must hold symbols (strings or integers), got {symbols[~whole][0]}"
        )
    return symbols.astype(np.int64, copy=False)


def _distinct(symbols: NDArray[Any]) -> tuple[list[Any], NDArray[Any]]:
    """The distinct symbols in order, and each symbol's place among them, without a long sort."""
    if symbols.dtype.kind == "i" and symbols.min() >= 0 and symbols.max() < len(symbols):
        present = np.bincount(symbols) > 0
        return np.flatnonzero(present).tolist(), (present.cumsum() - 1)[symbols]
    items = symbols.tolist()
    values = sorted(set(items), key=lambda value: (isinstance(value, str), value))
    places = dict(zip(values, count()))
    return values, np.fromiter(map(places.__getitem__, items), np.intp, len(items))


def refuse_features(features: Any, wrong: NDArray[np.bool_], bounds: Labels, expected: str) -> None:
    """Raise if any stored value is `wrong`, and say where."""
    if not wrong.any():
        return
    first = int(wrong.argmax())
    if sparse.issparse(features):
        token, value = locate(features.indptr, first)[0], features.data[first]
    else:
        token, value = first // features.shape[1], features.flat[first]
    sequence, position = locate(bounds, token)
    raise ValueError(
        f"features must be {expected}, got {value} at position {position} "
        f"in sequence {sequence} of X"
    )
