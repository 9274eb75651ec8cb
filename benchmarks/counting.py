"""How many nuclei are found, beside scikit-image's watershed.

PYTHONPATH=benchmarks python benchmarks/counting.py DATA [splitting] [from_strokes] [fibres]
"""

import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
from scipy import ndimage
from skimage import color, feature, filters, measure, segmentation

import gridcrf
from common import print_table, run_sections
from counting_cases import Nuclei, f1, nuclei, strokes_on
from gridcrf_apps import find_objects
from gridcrf_apps._measure import splitting as our_splitting

PEER_SIGMA, PEER_DISTANCE = 2.0, 5  # The best of a few on the training pictures.


def distance_watershed(mask: np.ndarray) -> np.ndarray:
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), PEER_SIGMA)
    regions = measure.label(mask)
    peaks = feature.peak_local_max(depth, PEER_DISTANCE, labels=regions, exclude_border=False)
    markers = np.zeros(mask.shape, np.int32)
    markers[*peaks.T] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-depth, markers, 2, mask=mask)


def otsu_and_watershed(case: Nuclei) -> np.ndarray:
    """The strokes tell it whether nuclei are bright or dark."""
    grey = color.rgb2gray(case.image) if case.image.ndim == 3 else case.image / 255
    grey, strokes = ndimage.gaussian_filter(grey, 1), strokes_on(case)
    grey *= np.sign(grey[strokes == 1].mean() - grey[strokes == 2].mean())
    return distance_watershed(ndimage.binary_fill_holes(grey > filters.threshold_otsu(grey)))


def scores(data: Path, methods: dict[str, Callable[[Nuclei], np.ndarray]]) -> None:
    cases = list(nuclei(data, "report"))
    megapixels = sum(case.numbers.size for case in cases) / 1e6

    def row(name: str) -> list[str]:
        methods[name](cases[0])  # To compile.
        began = time.process_time()
        found = [methods[name](case) for case in cases]
        seconds, pairs = time.process_time() - began, list(zip(found, cases, strict=True))
        means = [np.mean([f1(n, case.numbers, iou) for n, case in pairs]) for iou in (0.5, 0.75)]
        miscount = np.mean([abs(n.max() / case.numbers.max() - 1) for n, case in pairs])
        return [
            name,
            *(f"{m:.3f}" for m in means),
            f"{miscount:.1%}",
            f"{seconds / megapixels:.2f}",
        ]

    header = [f"{len(cases)} pictures", "F1", "F1 at IoU 0.75", "Count's error", "CPU s per MP"]
    print_table(header, map(row, methods))


def splitting(data: Path) -> None:
    def ours(case: Nuclei) -> np.ndarray:
        return find_objects(case.numbers > 0, case.image, split=True).numbers

    def without_field(case: Nuclei) -> np.ndarray:
        with mock.patch.object(our_splitting, "_solve_field"):
            return ours(case)

    methods = {
        "No splitting": lambda case: measure.label(case.numbers > 0),
        "Distance watershed": lambda case: distance_watershed(case.numbers > 0),
        "gridcrf, without the picture": lambda c: find_objects(c.numbers > 0, split=True).numbers,
        "gridcrf, without the field": without_field,
        "gridcrf": ours,
    }
    scores(data, methods)


def from_strokes(data: Path) -> None:
    def ours(case: Nuclei) -> np.ndarray:
        labels = gridcrf.segment(case.image, strokes_on(case), scope="everywhere").labels
        return find_objects(labels, case.image, background=2, split=True).numbers

    scores(data, {"Otsu and a watershed": otsu_and_watershed, "gridcrf": ours})


def fibres(data: Path) -> None:
    """The peak memory on slanted fibres, whose bounding boxes overlap."""

    def row(side: int, split: bool) -> list[object]:
        mask = np.indices((side, side)).sum(axis=0) % 12 < 5
        tracemalloc.start()
        count = len(find_objects(mask, mask * 1.0, split=split).rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return [side, split, count, f"{peak / 1e6:.0f}"]

    rows = (row(side, split) for split in (False, True) for side in (750, 1500))
    print_table(["Side", "Split", "Objects", "MB"], rows)


if __name__ == "__main__":
    run_sections(__doc__, [splitting, from_strokes, fibres])
