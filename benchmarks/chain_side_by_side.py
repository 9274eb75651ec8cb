"""Naive Bayes, logistic regression, HMM, MEMM and CRF on part-of-speech tags and on OCR letters.

python benchmarks/chain_side_by_side.py DATA    # DATA/ud_english_ewt/, DATA/ocr_letters/
"""

import argparse
import re
from pathlib import Path

from sklearn.model_selection import GridSearchCV, ShuffleSplit

from chain_data import conllu, ocr_letters
from common import print_table
from gridcrf.chain import HMM, MEMM, ChainCRF

SMOOTHING, PENALTY = {"alpha": [0.01, 0.1, 1]}, {"l2": [0.03, 0.3, 3]}
MODELS = {
    "naive Bayes": (HMM(order=0), SMOOTHING),
    "logistic regression": (ChainCRF(order=0), PENALTY),
    "HMM": (HMM(), SMOOTHING),
    "MEMM": (MEMM(), PENALTY),
    "CRF": (ChainCRF(), PENALTY),
}


def spelling(word: str) -> list[str]:
    """Features that overlap, which breaks the generative models' assumption of independence."""
    shape = re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", re.sub("[0-9]+", "0", word)))
    word = word.lower()
    return [f"word={word}", f"shape={shape}", *(f"end{n}={word[-n:]}" for n in (1, 2, 3))]


def tasks(data: Path) -> dict[str, tuple]:
    """Each task's training (X, y) and test (X, y)."""
    words = [conllu(data / f"ud_english_ewt/en_ewt-ud-{part}.conllu") for part in ("dev", "test")]
    spelt = [([list(map(spelling, sentence)) for sentence in X], y) for X, y in words]
    letters = ocr_letters(data / "ocr_letters/letters.npz")
    return {"tags from words": words, "tags from spelling": spelt, "letters": letters}


def accuracy(model, grid: dict, training: tuple, test: tuple) -> str:
    """Choose the setting on a fifth of the training data, then train on all of it."""
    split = ShuffleSplit(n_splits=1, test_size=0.2, random_state=0)
    search = GridSearchCV(model, grid, cv=split).fit(*training)
    return f"{100 * search.score(*test):.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    columns = tasks(parser.parse_args().data)
    rows = (
        [name, *(accuracy(model, grid, *task) for task in columns.values())]
        for name, (model, grid) in MODELS.items()
    )
    print_table(["tokens right, %", *columns], rows)
