"""Refine a classifier's output for one file, and score the results of many against the truth."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gridcrf
from gridcrf.io import Mask, Picture, read_mask, read_prediction
from gridcrf.io._depth import Pixels
from gridcrf.io._nodata import hiding, measured
from gridcrf.io._options import Reading
from gridcrf.io._palette import Colour
from gridcrf.io._predictions import Form
from gridcrf.io._reading import Loader
from gridcrf_apps._measure.quality import Overlaps
from gridcrf_apps._terminal import note, progress_bar, quiet, report
from gridcrf_apps.cli._inputs import open_image
from gridcrf_apps.cli._labelling import Labelling

_KEYWORDS = re.compile(r"\b(logits|channels_first|confidence|unknown)=(True)?")
_STRENGTHS = (1, 0.5, 2, 0.25, 4, 0)  # Among equals, the first is chosen.
_MOST_TRIED = 12  # Images on which each strength is tried.
_VOID = 255


class Request(NamedTuple):
    """How to read the files. `settings` are keywords of `gridcrf.refine`."""

    reading: Reading
    form: Form | None
    channels_first: bool
    unknown: str | None
    settings: dict[str, Any]

    def open(self, source: Path, map_path: Path, load: Loader | None = None) -> "Problem":
        image = open_image(source, self.reading, load)
        found = read_prediction(map_path, image, self.form, self.channels_first, load)
        settings, colours = dict(self.settings, spacing=image.voxel), {}
        if isinstance(found, Mask):
            values, colours, understood = found.labels, dict(found.colours), "a mask"
            settings["unknown"] = None if self.unknown is None else found.class_named(self.unknown)
            # A raster of one class and 0 is often tagged as having no data at 0.
            may_hide_zero = found.nodata == 0 and values.any()
            if found.nodata or (may_hide_zero and np.ptp(values[values != 0]) > 0):
                values = hiding(values, values == found.nodata)
        else:
            values, understood = found, "logits" if self.form == "logits" else "probabilities"
        if values.shape[: len(image.series_shape)] != image.series_shape:
            raise ValueError(
                f"{map_path} has shape {values.shape}, but the image has {image.summary()}"
            )
        if values.shape[: len(image.grid)] == image.grid:
            values = hiding(values, image.void())
        else:
            understood += f" of {'x'.join(map(str, values.shape[: len(image.grid)][::-1]))}"
        return Problem(image, map_path, values, colours, understood, settings)


class Problem(NamedTuple):
    image: Picture
    path: Path
    values: Pixels
    colours: Mapping[int, Colour]
    understood: str
    settings: Mapping[str, Any]

    @property
    def is_mask(self) -> bool:
        return "unknown" in self.settings

    def frames(self) -> Iterator[tuple[Pixels, Pixels]]:
        """The prediction and the pixels of each."""
        for index in np.ndindex(self.image.series_shape):
            yield self.values[index], measured(self.image.part(index))

    def solve(self, **changes: Any) -> list["gridcrf.Segmentation"]:
        with self.advising_flags():
            return [
                gridcrf.refine(*frame, **{**self.settings, **changes}) for frame in self.frames()
            ]

    def labelling(self, **changes: Any) -> Labelling:
        return Labelling.of_frames(self.image, self.solve(**changes), self.colours)

    @contextmanager
    def advising_flags(self) -> Iterator[None]:
        """Turn the library's advice, such as ``logits=True``, into flags."""
        try:
            yield
        except ValueError as error:
            message = _KEYWORDS.sub(lambda found: f"--{found[1].replace('_', '-')} ", str(error))
            raise ValueError(f"{self.path}: {message.replace('  ', ' ')}") from error


@dataclass
class Scores:
    """Of the predictions as they came, and of the refined ones."""

    truths: Mapping[Path, Path]
    before: Overlaps = field(default_factory=Overlaps)
    after: Overlaps = field(default_factory=Overlaps)
    count: int = 0

    def add(self, source: Path, problem: Problem, labels: Pixels) -> None:
        if source in self.truths:
            given = problem.labelling(strength=0)
            truth = _truth(self.truths[source], given)
            self.before.add(given.labels, truth)
            self.after.add(labels, truth)
            self.count += 1

    def report(self) -> None:
        if not self.count:
            return
        report(f"IoU on {self.count} image{'s' * (self.count != 1)}: before, after")
        for label in sorted(self.before.either | self.after.either):
            report(f"  class {label}: {self.before.iou(label):.3f}, {self.after.iou(label):.3f}")
        report(f"  mean: {self.before.mean():.3f}, {self.after.mean():.3f}")


def best_strength(
    request: Request, maps: Mapping[Path, Path], truths: Mapping[Path, Path]
) -> float:
    sources: Sequence[Path] = sorted(truths)
    sources = sources[:: -(-len(sources) // _MOST_TRIED)]
    overlaps = {strength: Overlaps() for strength in _STRENGTHS}
    with progress_bar("Choosing the strength") as progress, quiet():
        for done, source in enumerate(sources):
            progress(done, len(sources))
            problem, truth = request.open(source, maps[source]), None
            for strength, tally in overlaps.items():
                found = problem.labelling(strength=strength)
                truth = _truth(truths[source], found) if truth is None else truth
                tally.add(found.labels, truth)
    best = max(overlaps, key=lambda strength: overlaps[strength].mean())
    tried = ", ".join(f"{each:g} gives {overlaps[each].mean():.3f}" for each in sorted(overlaps))
    report(f"--strength {best:g} has the best mean IoU on {len(sources)} of the images: {tried}")
    return best


def _truth(path: Path, found: Labelling) -> Pixels:
    """In the classes of the prediction. Pixels without data or without a label are hidden."""
    mask, classes = read_mask(path, found.image), set(found.classes.tolist())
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
    return hiding(hiding(truth, np.isin(mask.labels, list(unscored))), found.image.void())
