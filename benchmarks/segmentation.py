"""`gridcrf.segment` beside OpenCV's grabCut.

python benchmarks/segmentation.py DATA {quality,images,speed}
"""

import argparse
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import gridcrf
from common import print_table, timed
from gridcrf._segment import Scene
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


def quality(data: Path) -> None:
    def row(name: str, cases: list[Case], compared: bool = True) -> list[object]:
        found = np.mean([iou(ours(case), case) for case in cases])
        peer = f"{np.mean([grabcut_score(case) for case in cases]):.3f}" if compared else "-"
        return [name, len(cases), peer, f"{found:.3f}"]

    def rows():
        for name, folder in MARKS.items():
            photos = list(grabcut_photos(data, folder))
            yield row(f"GrabCut, {name}", photos)
            if folder:
                yield row("the same, photos left out of tuning", photos[1::2])
        yield row("MSRC, box", list(with_boxes(msrc_photos(data, "report"))))
        strokes = list(with_straight_strokes(msrc_photos(data, "report")))
        yield row("MSRC, strokes of 2 or more classes", strokes, compared=False)

    print_table(["mean IoU", "photos", "grabCut", "gridcrf"], rows())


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


def speed(data: Path) -> None:
    def row(name: str, cases: list[Case]) -> list[str]:
        def preview_time(case: Case) -> float:
            strokes, box = (None, case.given) if name == "box" else (case.given, None)
            return timed(partial(Scene(case.image).preview, strokes, box=box))[0]

        peer = np.mean([timed(partial(grabcut, case), 1)[0] for case in cases])
        whole = np.mean([timed(partial(ours, case))[0] for case in cases])
        preview = np.mean([preview_time(case) for case in cases])
        return [name, f"{peer:.2f}", *(f"{t:.3f} ({peer / t:.0f}x)" for t in (whole, preview))]

    def at_640x480(folder: str | None) -> list[Case]:
        return [case for case in grabcut_photos(data, folder) if case.truth.shape == (480, 640)]

    print_table(
        ["seconds at 640x480", "grabCut", "`segment`", "a stroke in the window"],
        (row(name, at_640x480(folder)) for name, folder in MARKS.items()),
    )

    def own_row(name: str, case: Case, size: tuple[int, int]) -> list[str]:
        image = cv2.resize(case.image, size, interpolation=cv2.INTER_CUBIC)
        strokes = cv2.resize(case.given, size, interpolation=cv2.INTER_NEAREST)
        whole, _ = timed(partial(gridcrf.segment, image, strokes), 2)
        return [name, f"{whole:.2f}", f"{timed(partial(Scene(image).preview, strokes))[0]:.3f}"]

    scenes = with_straight_strokes(msrc_photos(data, "report"))
    busiest = max(scenes, key=lambda case: len(np.unique(case.given)))
    print_table(
        ["seconds", "`segment`", "a stroke in the window"],
        [
            own_row(f"640x480, {len(np.unique(busiest.given)) - 1} classes", busiest, (640, 480)),
            own_row("4000x3000, 2 classes", at_640x480("scribbles1")[0], (4000, 3000)),
        ],
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, images, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("part", choices=parts)
    arguments = parser.parse_args()
    parts[arguments.part](arguments.data)
