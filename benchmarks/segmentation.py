"""`gridcrf.segment` beside OpenCV's grabCut and scikit-image's random walker.

python benchmarks/segmentation.py DATA {quality,walker,images,speed}
"""

import argparse
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from skimage.segmentation import random_walker

import gridcrf
from common import print_table, timed
from segmentation_cases import (
    BACKGROUND,
    OBJECT,
    Case,
    cached,
    grabcut_photos,
    in_grey,
    iou,
    msrc_photos,
    with_boxes,
    with_straight_strokes,
)

MARKS = {"sparse strokes": "scribbles1", "denser strokes": "scribbles2", "box": None}
WALKER_BETA = 1300  # The best that `walker` finds.


def ours(case: Case) -> np.ndarray:
    if isinstance(case.given, tuple):
        return gridcrf.segment(case.image, box=case.given).labels
    return gridcrf.segment(case.image, case.given).labels


def grabcut(case: Case) -> np.ndarray:
    cv2.setRNGSeed(0)
    mask = np.full(case.truth.shape, cv2.GC_PR_BGD, np.uint8)
    if isinstance(case.given, tuple):
        top, left, bottom, right = case.given
        rectangle, mode = (left, top, right - left, bottom - top), cv2.GC_INIT_WITH_RECT
    else:
        mask[case.given == OBJECT], mask[case.given == BACKGROUND] = cv2.GC_FGD, cv2.GC_BGD
        rectangle, mode = None, cv2.GC_INIT_WITH_MASK
    cv2.grabCut(case.image, mask, rectangle, None, None, 5, mode)
    return np.isin(mask, (cv2.GC_FGD, cv2.GC_PR_FGD))


@cached
def grabcut_score(case: Case) -> float:
    return iou(grabcut(case), case)


@cached
def walker_score(case: Case, beta: float) -> float:
    """At half size and with a direct solver, to save time."""
    shape = np.array(case.truth.shape) // 2 * 2
    seeds = case.given[: shape[0], : shape[1]].reshape(-1, 2, shape[1] // 2, 2).max(axis=(1, 3))
    image = cv2.resize(case.image, seeds.shape[::-1], interpolation=cv2.INTER_AREA)
    chances = random_walker(image, seeds, beta, "bf", channel_axis=2, return_full_prob=True)
    full = [cv2.resize(plane, case.truth.shape[::-1]) for plane in chances]
    return iou(np.unique(seeds[seeds > 0])[np.argmax(full, axis=0)], case)


def walker(data: Path) -> None:
    photos = list(grabcut_photos(data, "scribbles1"))[::2]
    betas = 130, 1300, 4000
    rows = ([b, f"{np.mean([walker_score(case, b) for case in photos]):.3f}"] for b in betas)
    print_table(["beta", "mean IoU"], rows)


def quality(data: Path) -> None:
    def row(name: str, cases: list[Case], compared: bool = True) -> list[object]:
        found = np.mean([iou(ours(case), case) for case in cases])
        peer = f"{np.mean([grabcut_score(case) for case in cases]):.3f}" if compared else "-"
        walked = "-"
        if not isinstance(cases[0].given, tuple):
            walked = f"{np.mean([walker_score(case, WALKER_BETA) for case in cases]):.3f}"
        return [name, len(cases), peer, walked, f"{found:.3f}"]

    def rows():
        for name, folder in MARKS.items():
            photos = list(grabcut_photos(data, folder))
            yield row(f"GrabCut, {name}", photos[1::2])  # The others were trained on.
        yield row("MSRC, box", list(with_boxes(msrc_photos(data, "report"))))
        strokes = list(with_straight_strokes(msrc_photos(data, "report")))
        yield row("MSRC, strokes of 2 or more classes", strokes, compared=False)

    print_table(["mean IoU", "photos", "grabCut", "random walker", "gridcrf"], rows())


def images(data: Path) -> None:
    """The photos with sparse strokes, as other kinds of image."""
    photos, rng = list(grabcut_photos(data, "scribbles1")), np.random.default_rng(0)
    mixing = rng.random((3, 32), np.float32)

    def bands(image: np.ndarray) -> np.ndarray:
        return image @ mixing + 4 * rng.standard_normal((*image.shape[:2], 32), np.float32)

    kinds = {
        "8-bit colour": photos,
        "16-bit, in a narrow range": (
            case._replace(image=case.image * np.uint16(8) + 30_000) for case in photos
        ),
        "32 noisy mixtures of the channels": (
            case._replace(image=bands(case.image)) for case in photos
        ),
        "grey": in_grey(photos),
    }
    print_table(
        ["image", "mean IoU"],
        (
            [name, f"{np.mean([iou(ours(case), case) for case in cases]):.3f}"]
            for name, cases in kinds.items()
        ),
    )


def preview_time(case: Case) -> float:
    """With the features kept. Each strength is new to the scene, so no answer is remembered."""
    strokes, box = (None, case.given) if isinstance(case.given, tuple) else (case.given, None)
    preview = partial(gridcrf.Scene(case.image).preview, strokes, box=box)
    return min(timed(partial(preview, strength=s), 1)[0] for s in (0.99, 1, 1.01))


def correction_time(case: Case) -> float:
    """Of a dot of the highest class on the lowest, after the strokes."""
    scene, times = gridcrf.Scene(case.image), []
    found = scene.segment(case.given)
    places = np.argwhere((found.labels == found.classes[0]) & (case.given == 0))
    for y, x in np.random.default_rng(0).choice(places, 5):
        strokes = case.given.copy()
        strokes[y : y + 9, x : x + 9] = found.classes[-1]
        times.append(timed(partial(scene.preview, strokes), 1)[0])
    return float(np.median(times))


def speed(data: Path) -> None:
    def row(name: str, cases: list[Case]) -> list[str]:
        peer = np.mean([timed(partial(grabcut, case), 1)[0] for case in cases])
        whole = np.mean([timed(partial(ours, case))[0] for case in cases])
        preview = np.mean([preview_time(case) for case in cases])
        return [name, f"{peer:.2f}", *(f"{t:.3f} ({peer / t:.0f}x)" for t in (whole, preview))]

    def at_640x480(folder: str | None) -> list[Case]:
        return [case for case in grabcut_photos(data, folder) if case.truth.shape == (480, 640)]

    print_table(
        ["seconds at 640x480", "grabCut", "`segment`", "a first preview"],
        (row(name, at_640x480(folder)) for name, folder in MARKS.items()),
    )

    def own_row(name: str, case: Case, size: tuple[int, int]) -> list[str]:
        image = cv2.resize(case.image, size, interpolation=cv2.INTER_CUBIC)
        strokes = cv2.resize(case.given, size, interpolation=cv2.INTER_NEAREST)
        whole, _ = timed(partial(gridcrf.segment, image, strokes), 2)
        resized = Case(image, case.truth, strokes)
        return [
            name,
            f"{whole:.2f}",
            *(f"{t(resized):.3f}" for t in (preview_time, correction_time)),
        ]

    scenes = with_straight_strokes(msrc_photos(data, "report"))
    busiest = max(scenes, key=lambda case: len(np.unique(case.given)))
    print_table(
        ["seconds", "`segment`", "a first preview", "a correction"],
        [
            own_row(f"640x480, {len(np.unique(busiest.given)) - 1} classes", busiest, (640, 480)),
            own_row("4000x3000, 2 classes", at_640x480("scribbles1")[0], (4000, 3000)),
        ],
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, walker, images, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    arguments = parser.parse_args()
    parts[arguments.part](arguments.data)
