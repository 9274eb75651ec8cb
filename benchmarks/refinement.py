"""`gridcrf.refine` beside pydensecrf.

python benchmarks/refinement.py DATA [networks] [forms] [quality] [scientific] [instances] [speed]

The first two need the `pretrained` extra. The outputs of the networks and of pydensecrf are cached.
"""

import tracemalloc
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from pydensecrf.densecrf import DenseCRF2D
from pydensecrf.utils import unary_from_labels, unary_from_softmax

import gridcrf
from common import print_table, run_sections, timed
from instance_cases import KINDS, cells, mean_object_iou
from network_outputs import FORMS, around_the_object, in_form, network_sets
from refinement_cases import scientific_sets
from segmentation_cases import Case, cached, iou, refinement_sets

# The width and weight of the Gaussian kernel, then the two widths and weight of the bilateral one.
USUAL = (3, 3, 80, 13, 10)  # as in pydensecrf's examples
OTHERS = [(3, 3, 20, 13, 5), (1, 2, 5, 25, 2)]
SEARCHED = [USUAL, *OTHERS, (3, 3, 40, 8, 4), (1, 1, 5, 10, 1)]


def at_full_size(case: Case) -> np.ndarray:
    if case.given.shape[:2] == case.truth.shape:
        return case.given
    return cv2.resize(case.given, case.truth.shape[::-1])


def dense_crf(case: Case, settings: tuple[int, ...]) -> np.ndarray:
    (height, width), given = case.truth.shape, at_full_size(case)
    if given.ndim == 2 and given.dtype.kind == "f":
        given = np.dstack([1 - given, given])
    if given.ndim == 2:
        unary = unary_from_labels(given * 1, max(given.max() + 1, 2), 0.7, zero_unsure=False)
    else:
        unary = unary_from_softmax(np.ascontiguousarray(given.transpose(2, 0, 1)))
    crf = DenseCRF2D(width, height, len(unary))
    crf.setUnaryEnergy(unary)
    crf.addPairwiseGaussian(*settings[:2])
    colour = case.image if case.image.ndim == 3 else np.dstack([case.image] * 3)
    crf.addPairwiseBilateral(*settings[2:4], colour.copy(), settings[4])
    return np.argmax(crf.inference(5), axis=0).reshape(height, width)


@cached
def dense_crf_score(case: Case, settings: tuple[int, ...]) -> float:
    return iou(dense_crf(case, settings), case)


def given_score(case: Case) -> float:
    """Of a network's logits, enlarged bilinearly."""
    return iou(in_form(case, "mask", "full").given, case)


def own_score(case: Case, kind: str, size: str) -> float:
    given = in_form(case, kind, size).given
    return iou(gridcrf.refine(given, case.image, logits=kind == "logits").labels, case)


def networks(data: Path) -> None:
    """SAM after 5 clicks. pydensecrf has the best of `SEARCHED` on the training photos, by row."""
    seen, unseen = (network_sets(data, split) for split in ("train", "report"))

    def row(name: str, kind: str) -> list[object]:
        is_sam = name.startswith("SAM")
        train, cases = (
            (seen[name][2::3], unseen[name][2::3]) if is_sam else (seen[name][::3], unseen[name])
        )
        train = [in_form(case, kind, "full") for case in train]
        train = list(map(around_the_object, train)) if is_sam else train
        best = max(SEARCHED, key=lambda s: np.mean([dense_crf_score(case, s) for case in train]))
        scores = [
            (
                given_score(c),
                dense_crf_score(in_form(c, kind, "full"), best),
                own_score(c, kind, "low" if kind != "mask" else "full"),
            )
            for c in cases
        ]
        return [f"{name}, {kind}", len(cases), *(f"{s:.3f}" for s in np.mean(scores, axis=0)), best]

    print_table(
        ["mean IoU", "photos", "input", "pydensecrf, tuned", "gridcrf", "pydensecrf's settings"],
        (row(name, kind) for name in unseen for kind in ("probabilities", "mask")),
    )


def forms(data: Path) -> None:
    """Every second case, so SAM has had 1, 3 or 5 clicks."""

    def row(name: str, cases: list[Case]) -> list[str]:
        scores = [[given_score(c), *(own_score(c, *form) for form in FORMS)] for c in cases]
        return [name, *(f"{score:.3f}" for score in np.mean(scores, axis=0))]

    print_table(
        ["mean IoU", "input", *(f"{kind}, {size}" for kind, size in FORMS)],
        (row(name, cases[::2]) for name, cases in network_sets(data, "report").items()),
    )


def instances(_data: Path) -> None:
    def row(kind: str) -> list[str]:
        scores = []
        for case in (cells(kind, 8, radius, 100 + radius) for radius in (6, 10, 16)):
            labels, merged = (
                gridcrf.refine(m, case.image).labels for m in (case.given, case.given > 0)
            )
            scores.append(
                [mean_object_iou(each, case.truth) for each in (case.given, labels)]
                + [
                    mean_object_iou(1 * (each > 0), 1 * (case.truth > 0))
                    for each in (merged, labels)
                ]
            )
        return [kind, *(f"{score:.3f}" for score in np.mean(scores, axis=0))]

    print_table(
        ["cells", "IoU of each, input", "refined", "IoU of all, from 0 and 1", "from numbers"],
        map(row, KINDS),
    )
    case = cells("touching, with walls", 100, 10, 0)
    seconds, labels = timed(lambda: gridcrf.refine(case.given, case.image).labels, 1)
    tracemalloc.start()
    gridcrf.refine(case.given, case.image)
    print(
        f"10,000 touching cells in {labels.size / 1e6:.1f} megapixels: IoU "
        f"{mean_object_iou(case.given, case.truth):.3f} -> "
        f"{mean_object_iou(labels, case.truth):.3f}, "
        f"{seconds:.1f} s, {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB\n"
    )


def quality(data: Path) -> None:
    def row(name: str, cases: list[Case]) -> list[object]:
        def unrefined(case: Case) -> np.ndarray:
            return case.given if case.given.ndim == 2 else at_full_size(case).argmax(axis=2)

        before = np.mean([iou(unrefined(case), case) for case in cases])
        peer = [np.mean([dense_crf_score(case, s) for case in cases]) for s in [USUAL, *OTHERS]]
        after = np.mean([iou(gridcrf.refine(c.given, c.image).labels, c) for c in cases])
        return [name, len(cases), *(f"{s:.3f}" for s in (before, peer[0], max(peer), after))]

    print_table(
        ["mean IoU", "pictures", "input", "pydensecrf", "its best of 3 settings", "gridcrf"],
        (row(*item) for item in refinement_sets(data, "report").items()),
    )


def scientific(data: Path) -> None:
    def row(name: str, cases: list[Case]) -> list[object]:
        spacing = (1, 1, 1) if cases[0].truth.ndim == 3 else None
        before, after = (
            np.mean(
                [
                    iou(gridcrf.refine(c.given, c.image, spacing=spacing, strength=s).labels, c)
                    for c in cases
                ]
            )
            for s in (0, 1)
        )
        return [name, len(cases), f"{before:.3f}", f"{after:.3f}"]

    print_table(
        ["mean IoU", "images", "input", "gridcrf"],
        (row(*item) for item in scientific_sets(data, "report").items()),
    )


def speed(data: Path) -> None:
    def row(name: str, cases: list[Case]) -> list[str]:
        peer = np.mean([timed(partial(dense_crf, case, USUAL), 2)[0] for case in cases])
        own = np.mean([timed(partial(gridcrf.refine, c.given, c.image), 2)[0] for c in cases])
        return [name, f"{peer:.3f}", f"{own:.3f}", f"{peer / own:.1f}x"]

    print_table(
        ["seconds a picture", "pydensecrf", "gridcrf", "speed"],
        (
            row(name, cases[:: len(cases) // 3])
            for name, cases in refinement_sets(data, "report").items()
        ),
    )


if __name__ == "__main__":
    run_sections(__doc__, [networks, instances], [forms, quality, scientific, speed])
