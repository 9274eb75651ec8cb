"""Fit the weights of `segment`'s field on the pixels to the training data, and print them.

    PYTHONPATH=benchmarks python training/segmentation.py DATA {2,3}

The last argument is the number of axes. Run it after strokes.py. IoU has no gradient, so each
weight in turn is raised and lowered by a factor that shrinks.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

import volume_cases
from gridcrf._checks import checked_spacing
from gridcrf._image.colour import checked_pixels
from gridcrf._image.resampling import Resampler
from gridcrf._labels.potts import SolverSettings
from gridcrf._segment.coarse_labels import PixelWeights
from gridcrf._segment.islands import without_islands
from gridcrf._segment.pixel_field import PixelField
from gridcrf._segment.scribbles import checked_scribbles
from gridcrf._segment.stroke_labeller import PIXEL_WEIGHTS, StrokeLabeller
from segmentation_cases import Case, iou, segmentation_sets

FACTORS = 2.5, 1.6
Scorer = Callable[[PixelWeights], float]


def scorer(case: Case, spacing: tuple[float, ...] | None = None) -> Scorer:
    """The coarse labels do not depend on the weights, so they are found once."""
    lengths, settings = checked_spacing(spacing), SolverSettings()
    field = PixelField(checked_pixels(case.image, len(lengths)), lengths)
    scribbles = checked_scribbles(case.given, None, None, case.truth.shape)
    coarse = StrokeLabeller(field.colours, field.preview).label(scribbles, settings)
    start = Resampler.spanning(field.preview.shape, coarse.labels.shape).nearest(coarse.labels)

    def score(weights: PixelWeights) -> float:
        terms = field.terms(coarse, scribbles, weights, 1)
        labels = terms.minimise(None, start, settings)
        labels = without_islands(labels, terms.is_stroked, coarse.background, 1)
        full = Resampler.spanning(case.truth.shape, labels.shape).nearest(labels)
        return iou(scribbles.classes[full], case)

    return score


def pictures(data: Path) -> list[Scorer]:
    sets = segmentation_sets(data, "train")
    cases = sets["GrabCut, sparse strokes"] + sets["GrabCut, denser strokes"]
    return list(map(scorer, cases + sets["MSRC, strokes"][::8]))


def volumes(data: Path) -> list[Scorer]:
    scans = volume_cases.hippocampus(data, volume_cases.TUNING)[::2]
    cases = scans + [case.thickened(3) for case in scans[::2]] + volume_cases.blobs(12)
    return [
        scorer(Case(c.volume, 2 - (c.truth > 0), volume_cases.strokes(c), 1), c.spacing)
        for c in cases
    ]


def fitted(weights: PixelWeights, scorers: list[Scorer]) -> PixelWeights:
    def mean(trial: PixelWeights) -> tuple[float, PixelWeights]:
        return float(np.mean([score(trial) for score in scorers])), trial

    best = mean(weights)
    for factor in FACTORS:
        for name in PixelWeights._fields[1:]:  # Only their ratios to the first change the labels.
            value = getattr(best[1], name)
            trials = (best[1]._replace(**{name: round(value * f, 2)}) for f in (factor, 1 / factor))
            best = max(best, *map(mean, trials), key=lambda each: each[0])
            print(f"IoU {best[0]:.4f}: {best[1]}", flush=True)
    return best[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("axes", type=int, choices=[2, 3])
    arguments = parser.parse_args()
    scorers = (pictures if arguments.axes == 2 else volumes)(arguments.data)
    fitted(PIXEL_WEIGHTS[arguments.axes], scorers)


if __name__ == "__main__":
    main()
