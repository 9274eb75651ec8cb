"""Tune some of the constants of `refine` on the training data, and print them.

    PYTHONPATH=benchmarks python training/refine.py DATA PART [STEPS]

PART is "usual", "sharp_scores", "sharp_mask" or "touching". Each has its own inputs.
"""

import sys
from collections import namedtuple
from pathlib import Path

import numpy as np

from gridcrf._labels.potts import SolverSettings
from gridcrf._labels.prediction import ReadingOptions
from gridcrf._refine.parameters import REFINE
from gridcrf._refine.plan import plan_refinement
from gridcrf._regions import PICTURE
from instance_cases import KINDS, cells, mean_object_iou
from network_outputs import around_the_object, in_form, network_sets
from segmentation import tune
from segmentation_cases import Case, iou, refinement_sets

# For each part, the constants that it tunes, and a factor that makes its gains of a like size.
PARTS = {
    "usual": (REFINE._fields[: REFINE._fields.index("sharp_scores")], 1),
    "sharp_scores": (["sharp_scores"], 8),
    "sharp_mask": (["sharp_mask"], 8),
    "touching": (["slack", "own_colour", "border"], 2),
}


def inputs(data: Path, part: str) -> dict[str, list[Case]]:
    if part == "usual":
        return refinement_sets(data, "train")
    if part == "touching":
        return {
            kind: [cells(kind, 4, radius, radius) for radius in range(6, 20)] for kind in KINDS[1:]
        }
    kind = "mask" if part == "sharp_mask" else "probabilities"
    return {
        name: [around_the_object(in_form(case, kind, "full")) for case in cases]
        for name, cases in network_sets(data, "train").items()
        if name.startswith("SAM")
    }


def main(data: Path, part: str, steps: int) -> None:
    (names, gain), sets = PARTS[part], inputs(data, part)
    start = namedtuple("Constants", names)(*(getattr(REFINE, name) for name in names))

    def score(constants, case: Case) -> float:
        chosen = REFINE._replace(**constants._asdict())
        crop = np.atleast_3d(case.given), np.atleast_3d(case.image)
        field = plan_refinement([crop], PICTURE, ReadingOptions(), SolverSettings(), None, chosen)
        labels = field.solve(*crop, (0, 0)).labels
        return mean_object_iou(labels, case.truth) if part == "touching" else iou(labels, case)

    found = tune(start, lambda *arguments: gain * score(*arguments), sets, steps)
    print(found)
    for name, cases in sets.items():
        before, after = (np.mean([score(c, case) for case in cases]) for c in (start, found))
        print(f"{name}: {before:.4f} -> {after:.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 120)
