"""Tune the constants of `segment` on the training data, and print them.

    PYTHONPATH=benchmarks python training/segmentation.py DATA {segment,volumes} [--steps N]

IoU has no gradient, so it is estimated from pairs of opposite random changes to the logarithms of
the constants (Spall 1992), each on one picture. A prior holds them near their starting values.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

import volume_cases
from gridcrf._checks import checked_spacing
from gridcrf._image.colour import checked_pixels
from gridcrf._labels.potts import SolverSettings
from gridcrf._segment.coarse_to_fine import CoarseToFine
from gridcrf._segment.constants import SEGMENT, SEGMENT_VOLUME, SegmentConstants
from gridcrf._segment.scribbles import checked_scribbles
from segmentation_cases import Case, iou, segmentation_sets

PROBE = 0.25
RATE = 0.07
PRIOR = 0.02
NOT_TUNED = ("temperature", "confidence")  # One changes no label, and the other is documented.
# The learned weights rest on these, through their features.
FIXED_BY_FEATURES = ("whitening", "texture", "bandwidth", "unseen", "colour", "distance", "step_")
FIXED_BY_FEATURES += ("smoothness", "floor")


def labels_with(constants, image, given, spacing=None) -> np.ndarray:
    lengths = checked_spacing(spacing)
    labeller = CoarseToFine(checked_pixels(image, len(lengths)), lengths, None, constants)
    strokes, box = (None, given) if isinstance(given, tuple) else (given, None)
    scribbles = checked_scribbles(strokes, box, None, labeller.shape)
    return labeller.segment(scribbles, SolverSettings()).labels


def segment_score(constants, case: Case) -> float:
    return iou(labels_with(constants, case.image, case.given), case)


def volume_score(constants, case: volume_cases.Case) -> float:
    labels = labels_with(constants, case.volume, volume_cases.strokes(case), case.spacing)
    return volume_cases.dice(labels == 1, case.truth > 0)


def volume_sets(data: Path, _split: str) -> dict[str, list[volume_cases.Case]]:
    """They are grey and have no box, so `whitening` and the box's constants are left to drift."""
    scans = volume_cases.hippocampus(data, volume_cases.TUNING)
    thick = [case.thickened(3) for case in scans]
    return {"hippocampus": scans, "thick slices": thick, "blobs": volume_cases.blobs(25)}


def scaled(constants, logs):
    """`constants`, each times the exponential of the next of `logs`, to two digits."""
    if not isinstance(constants, tuple):
        return float(f"{constants * np.exp(next(logs)):.2g}")
    tuned = (name for name in constants._fields if name not in NOT_TUNED)
    if isinstance(constants, SegmentConstants):
        tuned = (name for name in tuned if not name.startswith(FIXED_BY_FEATURES))
    return constants._replace(**{name: scaled(getattr(constants, name), logs) for name in tuned})


def tune(start, score: Callable[..., float], sets: dict[str, list[Case]], steps: int):
    rng, logs = np.random.default_rng(0), np.zeros(len(np.hstack(start)))
    visited = []
    for _ in range(steps):
        slope = -PRIOR * logs
        for cases in sets.values():
            case, signs = cases[rng.integers(len(cases))], rng.choice([-1, 1], len(logs))
            up, down = (score(scaled(start, iter(logs + p * signs)), case) for p in (PROBE, -PROBE))
            # The root keeps one picture's jump from outunary_network steady gains on the others.
            slope += signs * np.sign(up - down) * np.sqrt(abs(up - down) / 0.02) / len(sets) ** 0.5
        logs = logs + RATE * slope
        visited.append(logs)
    return scaled(start, iter(np.mean(visited[steps // 2 :], axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("task", choices=["segment", "volumes"])
    parser.add_argument("--steps", type=int, default=150)
    arguments = parser.parse_args()
    start, score, make_sets = {
        "segment": (SEGMENT, segment_score, segmentation_sets),
        "volumes": (SEGMENT_VOLUME, volume_score, volume_sets),
    }[arguments.task]
    sets = make_sets(arguments.data, "train")
    found = tune(start, score, sets, arguments.steps)
    print(found)
    for name, cases in sets.items():
        before, after = (np.mean([score(c, case) for case in cases]) for c in (start, found))
        print(f"{name}: {before:.3f} -> {after:.3f}")


if __name__ == "__main__":
    main()
