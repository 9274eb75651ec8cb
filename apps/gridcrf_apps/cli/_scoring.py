"""Score refined predictions against the true masks of ``--truth``."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from gridcrf import io
from gridcrf.support import Overlaps
from gridcrf_apps._terminal import counted, note, progress_bar, report
from gridcrf_apps.cli._inputs import require_memory_for
from gridcrf_apps.cli._labelling import Array, Labelling
from gridcrf_apps.cli._problem import Problem

_STRENGTHS = (1, 0.5, 2, 0.25, 4, 0)  # Among equals, the first is chosen.
_MOST_TRIED = 12  # Images on which each strength is tried.
_VOID = 255  # The usual label of pixels that are not scored.


@dataclass
class IouScores:
    """Of the predictions as they came, and of the refined ones. `truths` are by image."""

    truths: Mapping[Path, Path]
    before: Overlaps = field(default_factory=Overlaps)
    after: Overlaps = field(default_factory=Overlaps)
    count: int = 0

    def add(self, problem: Problem, labels: Array) -> None:
        if problem.source in self.truths:
            given = problem.labelling(problem.solve(strength=0))
            truth = _truth(self.truths[problem.source], given)
            self.before.add(given.labels, truth)
            self.after.add(labels, truth)
            self.count += 1

    def report(self) -> None:
        if not self.count:
            return
        report(f"IoU on {counted(self.count, 'image')}: before, after")
        for label in sorted(self.before.union | self.after.union):
            report(f"  class {label}: {self.before.iou(label):.3f}, {self.after.iou(label):.3f}")
        report(f"  mean: {self.before.mean_iou():.3f}, {self.after.mean_iou():.3f}")


def best_strength(problem_of: Callable[[Path], Problem], truths: Mapping[Path, Path]) -> float:
    sources = sorted(truths)[:: -(-len(truths) // _MOST_TRIED)]
    overlaps = {strength: Overlaps() for strength in _STRENGTHS}
    with progress_bar("Choosing the strength") as progress:
        for done, source in enumerate(sources):
            progress(done, len(sources))
            problem, truth = problem_of(source), None
            require_memory_for(problem.image, truth=True)
            for strength, overlap in overlaps.items():
                found = problem.labelling(problem.solve(strength=strength))
                truth = _truth(truths[source], found) if truth is None else truth
                overlap.add(found.labels, truth)
    means = {strength: overlap.mean_iou() for strength, overlap in overlaps.items()}
    best = max(means, key=means.__getitem__)
    tried = ", ".join(f"{strength:g} gives {means[strength]:.3f}" for strength in sorted(means))
    report(f"--strength {best:g} has the best mean IoU on {len(sources)} of the images: {tried}")
    return best


def _truth(path: Path, found: Labelling) -> Array:
    """In the classes of the prediction. Pixels without data or without a label are masked."""
    mask, classes = io.read_mask(path, found.image), set(found.classes.tolist())
    present = set(np.unique(mask.labels).tolist()) - {mask.nodata or None}
    by_colour = {colour: label for label, colour in found.colours.items()}
    renamed = {k: by_colour[mask.colours[k]] for k in present if mask.colours.get(k) in by_colour}
    if len(classes) == 2 and 0 in classes and len(present - {0}) == 1 and not renamed:
        renamed = {max(present): max(classes)}  # 0 and 1 on one side, 0 and 255 on the other.
    truth = mask.labels.astype(np.int64)
    for old, new in renamed.items():
        truth[mask.labels == old] = new
    unscored = {mask.nodata or _VOID, _VOID} - classes - renamed.keys()
    if not classes & set(np.unique(truth).tolist()):
        note(f"{path}: it has none of the predicted classes.")
    return found.image.masked(np.ma.masked_where(np.isin(mask.labels, list(unscored)), truth))
