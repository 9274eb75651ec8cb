"""Fit a `Segmenter` to files, score it on some that it has not seen, and save it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gridcrf._learn import Segmenter
from gridcrf_apps._files import Mask, read_image, read_masks
from gridcrf_apps._files.depth import Pixels
from gridcrf_apps._files.palette import Colour
from gridcrf_apps._files.reading import check_same_size
from gridcrf_apps._terminal import note, progress_bar, report


@dataclass(frozen=True)
class _OnDemand:
    """A sequence whose items are read each time that they are asked for."""

    read: Callable[[int], Pixels]
    members: Sequence[int]

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, index: int) -> Pixels:
        return self.read(self.members[index])


@dataclass(frozen=True)
class TrainingSet:
    """Paired files, of which `members` are in use."""

    pairs: Sequence[tuple[Path, Path]]
    masks: Sequence[Mask]
    classes: Sequence[set[int]]  # of each mask
    colours: Mapping[int, Colour]
    ignore: int | None
    members: Sequence[int]

    @classmethod
    def read(cls, pairs: Sequence[tuple[Path, Path]], ignore: str | None) -> "TrainingSet":
        """Read every file once, so that a bad one is found before the fit and not after it."""
        with progress_bar(f"Reading {_count(len(pairs), 'image')}") as progress:
            masks = read_masks([mask for _, mask in pairs])
            ignored, classes = None if ignore is None else masks[0].class_named(ignore), []
            for (image, path), mask in zip(pairs, masks, strict=True):
                check_same_size(path, mask.labels.shape, read_image(image).shape)
                classes.append(set(np.unique(mask.labels).tolist()))
                progress(len(classes), len(pairs))
        if ignored is not None and not any(ignored in found for found in classes):
            note(f"--ignore {ignore} has no effect: no mask holds that class.")
        classes = [found - {ignored} for found in classes]
        return cls(pairs, masks, classes, masks[0].colours, ignored, range(len(pairs)))

    def split(self, share: float, seed: int) -> tuple["TrainingSet", "TrainingSet"]:
        """Hold back about `share` of the images, but never the last one that shows a class."""
        wanted = max(round(share * len(self.members)), share > 0)
        showing = Counter(label for member in self.members for label in self.classes[member])
        held: list[int] = []
        for member in np.random.default_rng(seed).permutation(self.members).tolist():
            own = self.classes[member]
            if len(held) < wanted and own and all(showing[label] > 1 for label in own):
                held.append(member)
                showing.subtract(own)
        kept = sorted(set(self.members) - set(held))
        return replace(self, members=kept), replace(self, members=sorted(held))

    @contextmanager
    def arrays(self) -> Iterator[tuple[_OnDemand, _OnDemand]]:
        """Yield the images and the masks. An error about ``images[3]`` comes to name its file."""

        def file_name(found: re.Match[str]) -> str:
            return str(self.pairs[self.members[int(found[2])]][found[1] == "masks"])

        try:
            yield (
                _OnDemand(lambda member: read_image(self.pairs[member][0]).pixels, self.members),
                _OnDemand(lambda member: self.masks[member].labels, self.members),
            )
        except ValueError as error:
            raise ValueError(re.sub(r"\b(images|masks)\[(\d+)\]", file_name, str(error))) from error

    def name_of(self, label: int) -> str:
        """Return a class's number, with its colour if it has one."""
        return (
            f"{label} (#{bytes(self.colours[label]).hex()})"
            if label in self.colours
            else str(label)
        )


def train_and_save(
    files: TrainingSet, output: Path, hold_out: float, refit: bool, settings: Mapping[str, Any]
) -> None:
    """Do the work of ``gridcrf train``. `settings` are keywords of `Segmenter`."""
    used, held = files.split(hold_out, settings["seed"])
    if hold_out and not held.members:
        note("No score: no image can be held back without losing a class.")
    model = _fit(used, settings)
    if held.members:
        _report_score(model, held)
        if refit:
            model, used = _fit(files, settings), files
    model.save(output)
    names = ", ".join(map(files.name_of, model.classes_.tolist()))
    report(f"{output}: fitted to {_count(len(used.members), 'image')}, classes {names}")


def _fit(files: TrainingSet, settings: Mapping[str, Any]) -> Segmenter:
    model = Segmenter(verbose=False, **settings)
    title = f"Fitting to {_count(len(files.members), 'image')}"
    with progress_bar(title) as progress, files.arrays() as arrays:
        model.fit(*arrays, ignore=files.ignore, progress=progress)
    model.class_colours_ = dict(files.colours)
    return model


def _report_score(model: Segmenter, held: TrainingSet) -> None:
    with held.arrays() as arrays:
        tally = model._tally(*arrays)
    report(
        f"On {_count(len(held.members), 'held-back image')}: mean IoU {tally.mean_iou():.3f}, "
        f"accuracy {tally.accuracy():.3f}"
    )
    for label, iou in tally.ious().items():
        report(f"  class {held.name_of(int(label))}: IoU {iou:.3f}")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
