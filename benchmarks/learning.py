"""`Segmenter` against a random forest on scikit-image's features.

    python benchmarks/learning.py DATA isbi2012 segmenter forest
    python benchmarks/learning.py DATA msrc segmenter likelihood --validate

`--validate` scores on images taken out of the training split: use it for every choice of settings.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import jaccard_score

import gridcrf
from common import print_table, timed

FOREST_SAMPLES = 100_000  # as many as Segmenter takes
Row = tuple[str, float, Callable[[np.ndarray], np.ndarray]]  # name, seconds to fit, predict


class Split(NamedTuple):
    images: list[np.ndarray]
    masks: list[np.ndarray]


class Task(NamedTuple):
    train: Split
    test: Split
    ignore: int | None
    scored: list[int]  # the classes whose IoU is averaged


def read(folder: Path, names: list[str]) -> Split:
    return Split(
        *(
            [np.asarray(Image.open(folder / part / f"{name}.png")) for name in names]
            for part in ("images", "labels")
        )
    )


def isbi2012(folder: Path, validate: bool) -> Task:
    numbers = (range(6), range(8, 10)) if validate else (range(10), range(15, 20))
    return Task(*(read(folder, list(map(str, part))) for part in numbers), None, [0])


def msrc(folder: Path, validate: bool) -> Task:
    numbers = (range(1, 6), range(6, 9)) if validate else (range(1, 9), range(9, 13))
    groups = 1, 2, 3, 4, 5, 7, 8
    train, test = (read(folder, [f"{g}_{n}_s" for g in groups for n in part]) for part in numbers)
    present = np.unique(np.concatenate(test.masks, axis=None))
    return Task(train, test, 0, present[present != 0].tolist())


def segmenter(task: Task, objective: str) -> Iterator[Row]:
    model = gridcrf.Segmenter(objective=objective)
    seconds, _ = timed(lambda: model.fit(*task.train, ignore=task.ignore), repeats=1)
    yield f"CRF, {objective}", seconds, model.predict
    yield "its unary alone", seconds, model.set_params(strength=0).predict


def forest(task: Task, balance: float) -> Iterator[Row]:
    """With `balance`, pixels are drawn as `Segmenter` draws them, favouring the rare classes."""

    def features(image: np.ndarray) -> np.ndarray:
        found = multiscale_basic_features(image, channel_axis=-1 if image.ndim == 3 else None)
        return found.reshape(-1, found.shape[-1])

    start, rng = time.perf_counter(), np.random.default_rng(0)
    areas = np.bincount(np.concatenate(task.train.masks, axis=None))
    rates = np.maximum(areas, 1.0) ** -balance * (np.arange(len(areas)) != task.ignore)
    rates *= FOREST_SAMPLES / (rates @ areas)
    rows, labels = [], []
    for image, mask in zip(*task.train, strict=True):
        drawn = rng.random(mask.size) < rates[mask.ravel()]
        rows.append(features(image)[drawn])
        labels.append(mask.ravel()[drawn])
    model = RandomForestClassifier(50, n_jobs=-1, random_state=0)
    model.fit(np.concatenate(rows), np.concatenate(labels))
    name = "forest, rare classes favoured" if balance else "forest"
    yield name, time.perf_counter() - start, lambda image: model.predict(features(image))


def measure(task: Task, row: Row) -> list[str]:
    name, fit_seconds, predict = row
    seconds, found = timed(lambda: [predict(image) for image in task.test.images], repeats=1)
    truth, found = np.concatenate(task.test.masks, axis=None), np.concatenate(found, axis=None)
    known = truth != task.ignore
    iou = jaccard_score(truth[known], found[known], labels=task.scored, average="macro")
    accuracy, rate = np.mean(truth[known] == found[known]), seconds / truth.size * 1e6
    return [name, f"{iou:.3f}", f"{accuracy:.3f}", f"{fit_seconds:.0f}", f"{rate:.2f}"]


TASKS = {"isbi2012": isbi2012, "msrc": msrc}
METHODS: dict[str, Any] = {
    "segmenter": partial(segmenter, objective="pseudo-likelihood"),
    "likelihood": partial(segmenter, objective="likelihood"),
    "forest": partial(forest, balance=0.0),
    "balanced-forest": partial(forest, balance=0.5),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder that holds isbi2012/ and msrc/")
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("methods", nargs="+", choices=METHODS)
    parser.add_argument("--validate", action="store_true")
    arguments = parser.parse_args()
    task = TASKS[arguments.task](arguments.data / arguments.task, arguments.validate)
    corner = np.s_[:64, :64]  # A first fit compiles the kernels.
    gridcrf.Segmenter(max_samples=100).fit(task.train.images[0][corner], np.tri(64, dtype=int))
    print_table(
        [arguments.task, "IoU", "accuracy", "fit, s", "predict, s per megapixel"],
        (measure(task, row) for name in arguments.methods for row in METHODS[name](task)),
    )


if __name__ == "__main__":
    main()
