"""Pictures of nuclei, simulated strokes on them, and the score of a count."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import draw

FIRST_REPORTED = 500  # Pictures with lower numbers are for training and tuning.


class Nuclei(NamedTuple):
    name: str
    image: np.ndarray
    numbers: np.ndarray


def nuclei(data: Path, part: str) -> Iterator[Nuclei]:
    """The pictures to "train" on, or to "report" on."""
    for path in sorted((data / "nuclei" / "images").glob("*.png")):
        if (int(path.stem) >= FIRST_REPORTED) == (part == "report"):
            numbers = np.array(Image.open(path.parents[1] / "numbers" / path.name), np.int32)
            yield Nuclei(path.stem, np.array(Image.open(path)), numbers)


def strokes_on(case: Nuclei) -> np.ndarray:
    """Dots of class 1 in three random nuclei, and three straight strokes of class 2 around them."""
    rng, shape = np.random.default_rng(int(case.name)), case.numbers.shape
    strokes, present = np.zeros(shape, np.uint8), np.unique(case.numbers)[1:]
    for number in rng.permutation(present)[:3]:
        depth = ndimage.distance_transform_edt(case.numbers == number)
        centre = np.unravel_index(depth.argmax(), shape)
        strokes[draw.disk(centre, np.clip(0.6 * depth.max(), 1, 5), shape=shape)] = 1
    is_clear = ndimage.distance_transform_edt(case.numbers == 0) > 3
    for start in rng.permutation(np.argwhere(is_clear))[:3]:
        turn, line = rng.uniform(0, 2 * np.pi), np.zeros(shape, bool)
        end = start + min(shape) / 3 * np.array([np.sin(turn), np.cos(turn)])
        line[draw.line(*start, *np.clip(end, 0, np.array(shape) - 1).astype(int))] = True
        strokes[ndimage.maximum_filter(line, 3) & is_clear] = 2
    return strokes


def f1(found: np.ndarray, truth: np.ndarray, least_iou: float = 0.5) -> float:
    """An object is found if it overlaps a true one at an IoU above `least_iou`."""
    width = int(truth.max()) + 1
    pairs = found.ravel().astype(np.int64) * width + truth.ravel()
    both = np.bincount(pairs, minlength=(int(found.max()) + 1) * width).reshape(-1, width)
    mine, true = both.sum(axis=1), both.sum(axis=0)
    matches = (both > least_iou * (mine[:, None] + true - both))[1:, 1:].sum()
    return float(2 * matches / (np.count_nonzero(mine[1:]) + np.count_nonzero(true[1:])))
