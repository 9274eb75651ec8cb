"""Models in the text format of the UAI inference competitions.

A file holds, separated by any white space: the word MARKOV or BAYES; the number of variables, and
each one's number of labels; the number of factors, and each one's variables; and then each factor's
table, in which the last variable changes fastest. A table holds exp(-cost).
"""

import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._atomic import atomic_write
from gridcrf._checks import checked_integer, require_memory
from gridcrf._models.grid import GridCRF, edge_costs
from gridcrf.io._uai_layout import UaiLattice, find_layout

_COMMENT = re.compile(r"^[ \t]*c\b.*|#.*", re.MULTILINE)
_BYTES_PER_CHARACTER = 40  # Of memory, to read a file whose words are short.
_LARGEST_EXPONENT = 700.0  # exp of this fits a float64, and so any program can read it.
_LARGEST_COST = 100 * _LARGEST_EXPONENT


class _Factor(NamedTuple):
    variables: Sequence[int]
    costs: NDArray[np.float64]  # One axis for each variable.


def read_uai(path: str | os.PathLike[str], *, shape: Sequence[int] | None = None) -> GridCRF:
    """Read a UAI model whose variables are the pixels of a lattice, numbered row by row.

    The costs are -log of the file's values, so the marginals and log Z are the file's own. A
    variable with fewer labels than the others has the rest forbidden.

    Parameters
    ----------
    path
    shape : (H, W) or (Z, H, W), optional
        The file does not store it. By default it is worked out from the edges, and a chain is one
        row. Given a shape, any graph is read, with a direction for each step that its edges take.

    Raises
    ------
    ValueError
        If the file is damaged, or its model is not a lattice. The message says why.
    """
    path = Path(path)
    require_memory(_BYTES_PER_CHARACTER * path.stat().st_size, f"reading {path}")
    if shape is not None:
        shape = tuple(checked_integer("shape", length, low=1) for length in shape)
    try:
        n_labels, factors = _parse(_Words(path.read_text("utf-8-sig", errors="replace")))
        pairs = [sorted(factor.variables) for factor in factors if len(factor.variables) == 2]
        layout = find_layout(len(n_labels), np.array(pairs, np.intp).reshape(-1, 2), shape)
        return _model(layout, n_labels, factors)
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def write_uai(path: str | os.PathLike[str], crf: GridCRF) -> None:
    """Write a `GridCRF` as a UAI Markov network, whose variables are its pixels, row by row.

    Each pixel and each edge is a factor. Where a cost is above 700 in size, exp(-cost) does not fit
    a float, so that factor is written as a product of equal factors. A cost above 70,000 is written
    as 0, which forbids it.
    """
    if not isinstance(crf, GridCRF):
        raise TypeError(
            f"crf must be a GridCRF, got {type(crf).__name__}: a UAI file lists a table of labels "
            "for each edge"
        )
    entries = crf.unary.size * (1 + len(crf.offsets) * crf.n_labels)
    require_memory(8 * entries + 400 * entries / crf.n_labels**2, f"writing {crf!r}")
    factors = [part for factor in _factors(crf) for part in _within_range(factor)]
    with atomic_write(Path(path)) as stream:
        stream.writelines(f"{line}\n".encode() for line in _lines(crf, factors))


class _Words:
    """A file's words, taken in order. An error names the line of the latest one."""

    def __init__(self, text: str) -> None:
        self._text = _COMMENT.sub("", text)
        self._words, self._taken = self._text.split(), 0

    def error(self, problem: str) -> ValueError:
        word = next(islice(re.finditer(r"\S+", self._text), self._taken - 1, None))
        line = self._text.count("\n", 0, word.start()) + 1
        return ValueError(f"line {line}: {problem}")

    def take(self, what: str) -> str:
        if self._taken == len(self._words):
            raise ValueError(f"the file ends before {what}")
        self._taken += 1
        return self._words[self._taken - 1]

    def integer(self, what: str, low: int = 0, high: float = math.inf) -> int:
        word = self.take(what)
        if not (word.isdecimal() and low <= int(word) <= high):
            expected = f"a whole number from {low}" + ("" if high == math.inf else f" to {high}")
            raise self.error(f"{what} must be {low if low == high else expected}, got {word!r:.40}")
        return int(word)

    def cost(self, what: str) -> float:
        """-log of the next number."""
        word = self.take(what)
        try:
            if sys.float_info.min <= (value := float(word)) < math.inf:
                return -math.log(value)
            if (cost := -float(Decimal(word).ln())) > -math.inf:  # 0, or beyond a float's range.
                return cost
        except (ValueError, ArithmeticError):
            pass
        raise self.error(
            f"{what} must be a number such as 0.25, finite and not negative, got {word!r:.40}"
        )

    def finish(self) -> None:
        if self._taken < len(self._words):
            raise self.error(f"{self.take('')!r:.40} comes after the last factor's table")


def _parse(words: _Words) -> tuple[list[int], list[_Factor]]:
    """Each variable's number of labels, and the factors."""
    kind = words.take("the word MARKOV")
    if kind.upper() not in ("MARKOV", "BAYES"):
        raise words.error(f"a UAI model is plain text that starts with MARKOV, got {kind!r:.40}")
    count = words.integer("the number of variables", low=1)
    n_labels = [words.integer(f"variable {i}'s number of labels", low=1) for i in range(count)]

    scopes = []
    for i in range(words.integer("the number of factors")):
        size = words.integer(f"factor {i}'s number of variables")
        if size > 2:
            raise words.error(
                f"the model is not a lattice: factor {i} joins {size} variables, and a lattice's "
                "factors join one or two"
            )
        scope = [words.integer(f"a variable of factor {i}", high=count - 1) for _ in range(size)]
        if len(set(scope)) < size:
            raise words.error(f"factor {i} names variable {scope[0]} twice")
        scopes.append(scope)

    factors = []
    for i, scope in enumerate(scopes):
        shape = [n_labels[variable] for variable in scope]
        size, what = math.prod(shape), f"a value of factor {i}"
        words.integer(f"the size of factor {i}'s table", low=size, high=size)
        factors.append(_Factor(scope, np.reshape([words.cost(what) for _ in range(size)], shape)))
    words.finish()
    return n_labels, factors


def _model(layout: UaiLattice, n_labels: list[int], factors: list[_Factor]) -> GridCRF:
    """Factors over the same variables multiply, so their costs add."""
    count, edges = max(n_labels), (len(layout.offsets), len(n_labels))
    require_memory(16 * math.prod(edges) * count**2, "the model")
    unary = np.where(np.arange(count) < np.array(n_labels)[:, None], 0, np.inf)
    tables, weights = np.zeros((*edges, count, count)), np.zeros(edges)
    directions = iter(layout.directions)
    for variables, costs in factors:
        if len(variables) == 2:
            edge = next(directions), min(variables)
            costs = costs if variables[0] < variables[1] else costs.T
            tables[edge][: len(costs), : costs.shape[1]] += costs
            weights[edge] = 1
        elif variables:
            unary[variables[0], : len(costs)] += costs
        else:  # A constant, which only changes Z.
            unary[0] += costs
    return GridCRF(
        unary.reshape(*layout.shape, count),
        tables.reshape(-1, *layout.shape, count, count),
        weights.reshape(-1, *layout.shape),
        layout.connectivity,
        offsets=None if layout.connectivity else layout.offsets,
    )


def _factors(crf: GridCRF) -> Iterator[_Factor]:
    """An edge of weight 0 is a factor of ones, so that the file still shows the lattice."""
    for pixel, costs in enumerate(crf.unary.reshape(-1, crf.n_labels).astype(np.float64)):
        yield _Factor([pixel], costs)
    numbers = np.arange(math.prod(crf.shape)).reshape(crf.shape)
    for d, (weights, tables) in enumerate(zip(*edge_costs(crf), strict=True)):
        near, far = crf._stencil.ends(d)
        weight = weights[near][..., None, None].astype(np.float64)
        with np.errstate(over="ignore"):
            costs = weight * np.where(weight != 0, tables[near], 0)
        pairs = np.stack([numbers[near].ravel(), numbers[far].ravel()], axis=1).tolist()
        yield from map(_Factor, pairs, costs.reshape(-1, crf.n_labels, crf.n_labels))


def _within_range(factor: _Factor) -> list[_Factor]:
    """As few equal factors as keep every value within the range of a float."""
    if abs(factor.costs).max() <= _LARGEST_EXPONENT:
        return [factor]
    least = factor.costs.min()
    if _LARGEST_COST / 2 < abs(least) < np.inf:
        raise ValueError(
            f"a UAI file holds exp(-cost), which cannot express the least cost, {least:g}, at "
            f"variables {factor.variables}: subtract a constant from the costs, or scale them down"
        )
    costs: Any = np.where(factor.costs > _LARGEST_COST, np.inf, factor.costs)
    parts = math.ceil(abs(costs[costs < np.inf]).max(initial=1) / _LARGEST_EXPONENT)
    return [_Factor(factor.variables, costs / parts)] * parts


def _lines(crf: GridCRF, factors: list[_Factor]) -> Iterator[object]:
    count = math.prod(crf.shape)
    yield from ("MARKOV", count, " ".join([str(crf.n_labels)] * count), len(factors))
    for variables, _ in factors:
        yield " ".join(map(str, [len(variables), *variables]))
    for _, costs in factors:
        yield f"\n{costs.size}"
        for row in np.exp(-costs).reshape(-1, crf.n_labels).tolist():
            yield " ".join(map(repr, row))
