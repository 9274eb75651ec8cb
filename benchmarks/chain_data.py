"""Read the sequence data sets, and make the features that the chain benchmarks use."""

from pathlib import Path

import numpy as np

# Offsets from the current token: the 19 n-gram templates of CRFsuite's chunking example.
WORD_TEMPLATES = [(-2,), (-1,), (0,), (1,), (2,), (-1, 0), (0, 1)]
TAG_TEMPLATES = [
    *[(-2,), (-1,), (0,), (1,), (2,)],
    *[(-2, -1), (-1, 0), (0, 1), (1, 2)],
    *[(-2, -1, 0), (-1, 0, 1), (0, 1, 2)],
]


def conll2000(path: Path) -> tuple[list[list[list[str]]], list[list[str]]]:
    """A list of feature strings for each token, and the chunk labels."""
    X, y = [], []
    for block in path.read_text().strip().split("\n\n"):
        words, tags, chunks = zip(*map(str.split, block.splitlines()), strict=True)
        tokens = [[] for _ in words]
        for name, column, templates in ("w", words, WORD_TEMPLATES), ("pos", tags, TAG_TEMPLATES):
            for offsets in templates:
                prefix = "|".join(f"{name}[{offset}]" for offset in offsets)
                for t in range(max(0, -offsets[0]), len(words) - max(0, offsets[-1])):
                    tokens[t].append(f"{prefix}={'|'.join(column[t + o] for o in offsets)}")
        tokens[0].append("__BOS__")
        tokens[-1].append("__EOS__")
        X.append(tokens)
        y.append(list(chunks))
    return X, y


def ocr_letters(path: Path, training_fold: int = 1) -> tuple[tuple[list, list], tuple[list, list]]:
    """Words as (T, 128) pixels with their letters: one fold to train on, and the other nine."""
    with np.load(path) as data:
        ends = data["lengths"].cumsum()[:-1]
        X, y = np.split(data["pixels"].reshape(-1, 128), ends), np.split(data["labels"], ends)
        trains = data["folds"] == training_fold
    return tuple(
        ([X[i] for i in np.flatnonzero(part)], [y[i] for i in np.flatnonzero(part)])
        for part in (trains, ~trains)
    )


def conllu(path: Path) -> tuple[list[list[str]], list[list[str]]]:
    """The words of each sentence, and their universal part-of-speech tags."""
    X, y = [], []
    for block in path.read_text(encoding="utf-8").strip().split("\n\n"):
        rows = [line.split("\t") for line in block.split("\n")]
        rows = [row for row in rows if row[0].isdigit()]
        X.append([row[1] for row in rows])
        y.append([row[3] for row in rows])
    return X, y
