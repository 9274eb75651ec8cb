"""`gridcrf.refine` beside pydensecrf.

python benchmarks/refinement.py DATA {quality,speed}
"""

import argparse
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from pydensecrf.densecrf import DenseCRF2D
from pydensecrf.utils import unary_from_labels, unary_from_softmax

import gridcrf
from common import print_table, timed
from segmentation_cases import Case, cached, iou, refinement_sets

# The width and weight of the Gaussian kernel, then the two widths and weight of the bilateral one.
USUAL = (3, 3, 80, 13, 10)  # as in pydensecrf's examples
OTHERS = [(3, 3, 20, 13, 5), (1, 2, 5, 25, 2)]


def at_full_size(case: Case) -> np.ndarray:
    if case.given.shape[:2] == case.truth.shape:
        return case.given
    return cv2.resize(case.given, case.truth.shape[::-1])


def dense_crf(case: Case, settings: tuple[int, ...]) -> np.ndarray:
    (height, width), given = case.truth.shape, at_full_size(case)
    if given.ndim == 2:
        unary = unary_from_labels(given, given.max() + 1, 0.7, zero_unsure=False)
    else:
        unary = unary_from_softmax(np.ascontiguousarray(given.transpose(2, 0, 1)))
    crf = DenseCRF2D(width, height, len(unary))
    crf.setUnaryEnergy(unary)
    crf.addPairwiseGaussian(*settings[:2])
    colour = case.image if case.image.ndim == 3 else np.dstack([case.image] * 3)
    crf.addPairwiseBilateral(*settings[2:4], colour, settings[4])
    return np.argmax(crf.inference(5), axis=0).reshape(height, width)


@cached
def dense_crf_score(case: Case, settings: tuple[int, ...]) -> float:
    return iou(dense_crf(case, settings), case)


def quality(sets: dict[str, list[Case]]) -> None:
    def row(name: str, cases: list[Case]) -> list[object]:
        def unrefined(case: Case) -> np.ndarray:
            return case.given if case.given.ndim == 2 else at_full_size(case).argmax(axis=2)

        before = np.mean([iou(unrefined(case), case) for case in cases])
        peer = [np.mean([dense_crf_score(case, s) for case in cases]) for s in [USUAL, *OTHERS]]
        after = np.mean([iou(gridcrf.refine(c.given, c.image).labels, c) for c in cases])
        return [name, len(cases), *(f"{s:.3f}" for s in (before, peer[0], max(peer), after))]

    print_table(
        ["mean IoU", "pictures", "input", "pydensecrf", "its best of 3 settings", "gridcrf"],
        (row(*item) for item in sets.items()),
    )


def speed(sets: dict[str, list[Case]]) -> None:
    def row(name: str, cases: list[Case]) -> list[str]:
        peer = np.mean([timed(partial(dense_crf, case, USUAL), 2)[0] for case in cases])
        own = np.mean([timed(partial(gridcrf.refine, c.given, c.image), 2)[0] for c in cases])
        return [name, f"{peer:.3f}", f"{own:.3f}", f"{peer / own:.1f}x"]

    print_table(
        ["seconds a picture", "pydensecrf", "gridcrf", "speed"],
        (row(name, cases[:: len(cases) // 3]) for name, cases in sets.items()),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    arguments = parser.parse_args()
    parts[arguments.part](refinement_sets(arguments.data, "report"))
