"""Inputs of `refine` from microscopes and scanners. Their predictions are the truth, spoilt."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage, special

from counting_cases import nuclei
from segmentation_cases import UNSCORED, Case, degraded
from volume_cases import REPORTED, TUNING, hippocampus

SIDE = 256


def with_outliers(cases: Iterable[Case], kind: str) -> Iterator[Case]:
    """With "padding" outside a circle, as a CT has, or with three very "bright" discs.

    Those pixels are not scored. With "none" they are only left out of the score.
    """
    rng = np.random.default_rng(0)
    for case in cases:
        rows, columns = (np.indices(case.truth.shape).T / case.truth.shape).T
        outside = np.hypot(rows - 0.5, columns - 0.5) > 0.55
        discs = np.any([np.hypot(rows - y, columns - x) < 0.05 for y, x in rng.random((3, 2))], 0)
        image, gain = case.image.astype(np.float32), rng.uniform(8, 40) * np.ptp(case.image)
        image[outside] += gain * -(kind == "padding")
        image[discs] += gain * (kind == "bright")
        yield case._replace(image=image, truth=np.where(outside | discs, UNSCORED, case.truth))


def blurred_volumes(data: Path, split: str) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for volume, truth, _ in hippocampus(data, TUNING if split == "train" else REPORTED)[:10]:
        patches = ndimage.gaussian_filter(rng.normal(size=truth.shape), 2)
        scores = 6 * ndimage.gaussian_filter(np.float32(truth > 0), 1.5) - 3
        scores += 0.7 * patches / patches.std() + rng.normal(0, rng.choice([0, 1]), truth.shape)
        yield Case(volume, np.minimum(truth, 1).astype(int), np.float32(special.expit(scores)), 1)


def scientific_sets(data: Path, split: str) -> dict[str, list[Case]]:
    pictures = list(nuclei(data, split))
    crops = [
        Case(each.image[:SIDE, :SIDE], 1 * (each.numbers[:SIDE, :SIDE] > 0), None, 1)
        for each in pictures[:: len(pictures) // 12]
    ]
    blurred = list(degraded(crops, "blurred", 3))
    return {
        "nuclei, true mask": [case._replace(given=case.truth) for case in crops],
        "nuclei, coarse mask": list(degraded(crops, "mask", 6)),
        "nuclei, blurred truth": list(with_outliers(blurred, "none")),
        "the same, padded": list(with_outliers(blurred, "padding")),
        "the same, with bright discs": list(with_outliers(blurred, "bright")),
        "hippocampus, blurred truth": list(blurred_volumes(data, split)),
    }
