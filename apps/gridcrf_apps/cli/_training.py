"""Fit a `Segmenter` to files, score it on some that it has not seen, and save it."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gridcrf import Segmenter, io
from gridcrf.support import Overlaps
from gridcrf_apps._measure.background import usual_background
from gridcrf_apps._outputs import save_with
from gridcrf_apps._terminal import counted, naming, note, progress_bar, report
from gridcrf_apps.cli._labelling import Array, Colours
from gridcrf_apps.cli._options import Reading
from gridcrf_apps.cli._predicting import are_alike


class _Frame(NamedTuple):
    """One picture or volume of a pair of files."""

    pair: int
    place: tuple[int, ...]
    classes: set[int]
    voxel: tuple[float, ...] | None


@dataclass(frozen=True)
class _OnDemand:
    """A sequence whose items are read each time that they are asked for."""

    read: Callable[[_Frame], Array]
    members: Sequence[_Frame]

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, index: int) -> Array:
        return self.read(self.members[index])


@dataclass(frozen=True)
class TrainingSet:
    """Paired files, of whose frames `members` are in use."""

    pairs: Sequence[tuple[Path, Path]]
    image_of: Callable[[int], io.Image]
    mask_of: Callable[[int], io.Mask]
    colours: Colours
    ignore: list[int]
    members: Sequence[_Frame]
    spacing: tuple[float, ...] | None

    @classmethod
    def read(
        cls, pairs: Sequence[tuple[Path, Path]], ignore: str | None, reading: Reading
    ) -> "TrainingSet":
        """Read every file once, so that a bad one is found before the fit and not after it."""
        image_of = functools.lru_cache(1)(
            lambda at: io.read(pairs[at][0], **reading._asdict()).displayed()
        )
        frames, codes = [], set()
        with progress_bar(f"Reading {counted(len(pairs), 'image')}") as progress:
            masks = io.read_masks([mask for _, mask in pairs], image_of)
            for at, mask in enumerate(masks):
                image = image_of(at)
                labels = image.masked(mask.labels)
                for place in np.ndindex(image.series_shape):
                    classes = set(np.unique(np.ma.compressed(labels[place])).tolist())
                    frames.append(_Frame(at, place, classes, image.voxel))
                codes |= set() if mask.nodata is None else {mask.nodata}
                progress(at + 1, len(pairs))
        ignored = set() if ignore is None else {mask.class_named(ignore)}
        present = set().union(*(frame.classes for frame in frames))
        if ignored - present:
            note(f"--ignore {ignore} has no effect: no mask holds that class.")
        if len(present - ignored - codes) > 1:  # One class and 0 is often tagged as no data at 0.
            ignored |= codes
        frames = [frame._replace(classes=frame.classes - ignored) for frame in frames]
        mask_of = functools.lru_cache(1)(masks.__getitem__)
        members = [frame for frame in frames if frame.classes] or frames
        return cls(
            pairs,
            image_of,
            mask_of,
            mask.colours,
            sorted(ignored),
            members,
            _spacing(pairs, frames),
        )

    def split(self, share: float, seed: int) -> tuple["TrainingSet", "TrainingSet"]:
        """Hold back about `share` of the images, but never the last one that shows a class."""
        wanted = max(round(share * len(self.members)), share > 0)
        showing = Counter(label for member in self.members for label in member.classes)
        held: set[int] = set()
        for at in np.random.default_rng(seed).permutation(len(self.members)).tolist():
            own = self.members[at].classes
            if len(held) < wanted and own and all(showing[label] > 1 for label in own):
                held.add(at)
                showing.subtract(own)
        kept = [member for at, member in enumerate(self.members) if at not in held]
        return replace(self, members=kept), replace(
            self, members=[self.members[at] for at in sorted(held)]
        )

    @contextmanager
    def arrays(self) -> Iterator[tuple[_OnDemand, _OnDemand]]:
        """Yield the images and the masks. An error about ``images[3]`` comes to name its file."""
        files = {
            f"{argument}[{at}]": path
            for at, member in enumerate(self.members)
            for argument, path in zip(("images", "masks"), self.pairs[member.pair], strict=True)
        }
        with naming(**files):
            yield _OnDemand(self._pixels, self.members), _OnDemand(self._labels, self.members)

    def _pixels(self, frame: _Frame) -> Array:
        return self.image_of(frame.pair).part(frame.place).filled()

    def _labels(self, frame: _Frame) -> Array:
        labels = self.mask_of(frame.pair).labels[frame.place]
        return self.image_of(frame.pair).part(frame.place).masked(labels)

    def name_of(self, label: int) -> str:
        """Return a class's number, with its colour if it has one."""
        return (
            f"{label} (#{bytes(self.colours[label]).hex()})"
            if label in self.colours
            else str(label)
        )


def _spacing(pairs: Sequence[tuple[Path, Path]], frames: list[_Frame]) -> tuple[float, ...] | None:
    """The median size of a voxel, or None for pictures."""
    voxels = [frame.voxel for frame in frames if frame.voxel]
    if not voxels:
        return None
    if len(voxels) < len(frames):
        kinds = {bool(frame.voxel): pairs[frame.pair][0] for frame in frames}
        raise ValueError(
            f"{kinds[True]} is a volume, but {kinds[False]} is not; pass --pages or --volume"
        )
    spacing = tuple(np.median(voxels, axis=0).tolist())
    if not all(are_alike(voxel, spacing) for voxel in voxels):
        note("The volumes' voxels differ in their proportions. The model takes the median.")
    return spacing


def train_and_save(
    files: TrainingSet,
    output: Path,
    hold_out: float,
    refit: bool,
    settings: Mapping[str, Any],
    overwrite: bool,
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
    save_with(model.save, output, overwrite=overwrite)
    names = ", ".join(map(files.name_of, model.classes_.tolist()))
    count = counted(len(used.members), "volume" if used.spacing else "image")
    report(f"{output}: fitted to {count}, classes {names}")


def _fit(files: TrainingSet, settings: Mapping[str, Any]) -> Segmenter:
    model = Segmenter(verbose=False, spacing=files.spacing, **settings)
    title = f"Fitting to {counted(len(files.members), 'image')}"
    with progress_bar(title) as progress, files.arrays() as arrays:
        model.fit(*arrays, ignore=files.ignore or None, progress=progress)
        masks = (arrays[1][at] for at in range(len(files.members)))
        model.background = usual_background(model.classes_.tolist(), masks)
    model.class_colours_ = dict(files.colours)
    return model


def _report_score(model: Segmenter, held: TrainingSet) -> None:
    overlaps = Overlaps()
    with held.arrays() as (images, masks):
        for at in range(len(images)):
            with naming(image=held.pairs[held.members[at].pair][0]):
                labels = model.predict(images[at])
            overlaps.add(labels, np.ma.masked_where(np.isin(masks[at], held.ignore), masks[at]))
    report(
        f"On {counted(len(held.members), 'held-back image')}: mean IoU {overlaps.mean_iou():.3f}, "
        f"accuracy {overlaps.accuracy():.3f}"
    )
    for label in sorted(overlaps.union):
        report(f"  class {held.name_of(int(label))}: IoU {overlaps.iou(label):.3f}")
