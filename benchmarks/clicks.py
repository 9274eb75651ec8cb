"""A `Scene` under scripted clicks, without a network and with SAM 2.

    python benchmarks/clicks.py DATA [plain] [assisted]

SAM's embeddings are kept in the folder that SAM_CACHE names, or in a temporary one.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import gridcrf
from click_cases import Method, SamAlone, click_sets, clicked, keep_embeddings
from common import print_table, run_sections
from segmentation_cases import OBJECT, Case

CLICKS = 5
HARM = 0.02  # A click that lowers the IoU by more is harmful.


def in_scene(image: np.ndarray, assist: str | None = None) -> Method:
    scene = gridcrf.Scene(image, assist)
    return lambda strokes, _: scene.segment(strokes).labels == OBJECT


def afresh(image: np.ndarray) -> Method:
    return lambda strokes, _: gridcrf.segment(image, strokes).labels == OBJECT


def scores(cases: list[Case], start: Callable[[np.ndarray], Method], plain: bool) -> np.ndarray:
    return np.array([list(clicked(case, start(case.image), CLICKS, plain)) for case in cases])


def table(data: Path, methods: dict[str, Callable[[np.ndarray], Method]], plain: bool) -> None:
    held_out = click_sets(data, "report")

    def rows():
        for name, start in methods.items():
            parts = {key: scores(cases, start, plain) for key, cases in held_out.items()}
            parts["both"] = np.vstack([*parts.values()])
            for part, found in parts.items():
                means = (f"{mean:.3f}" for mean in found.mean(axis=0)[::2])
                yield [name, part, len(found), *means, f"{(np.diff(found) < -HARM).mean():.1%}"]

    print_table(["Method", "Held out of", "Photos", "IoU at 1", "3", "5", "Harmful clicks"], rows())


def plain(data: Path) -> None:
    table(data, {"`Scene`": in_scene, "`segment`, afresh each time": afresh}, plain=True)


def assisted(data: Path) -> None:
    keep_embeddings()
    methods = {"SAM 2.1 tiny alone": SamAlone, '`assist="sam2"`': lambda x: in_scene(x, "sam2")}
    table(data, methods, plain=False)


if __name__ == "__main__":
    run_sections(__doc__, [plain], [assisted])
