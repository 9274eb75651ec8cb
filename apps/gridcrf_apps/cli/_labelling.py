"""What `segment`, `refine` and `predict` do with their labels: the mask and the objects' table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from gridcrf.io import Picture, check_fits, read_mask, write_image, write_mask
from gridcrf.io._depth import Pixels
from gridcrf.io._nodata import hiding
from gridcrf.io._palette import Colour
from gridcrf_apps._outputs import check_output
from gridcrf_apps._terminal import note, report
from gridcrf_apps.cli._batch import Job


class Labelling(NamedTuple):
    """A class for each place in the grid of an image."""

    image: Picture
    labels: Pixels
    classes: Pixels
    colours: Mapping[int, Colour]

    @classmethod
    def of_frames(
        cls, image: Picture, frames: Sequence[Any], colours: Mapping[int, Colour]
    ) -> "Labelling":
        """From a `Segmentation` of each frame."""
        classes = np.unique(np.concatenate([each.classes for each in frames]))
        return cls(image, image.joined([each.labels for each in frames]), classes, colours)

    def probabilities_of(self, frames: Sequence[Any]) -> list[Pixels]:
        """Those of each `Segmentation`, with 0 for the classes that only other frames have."""
        shares = [each.probabilities for each in frames]
        for at, each in enumerate(frames):
            if len(each.classes) < len(self.classes):
                shares[at] = np.zeros((*each.labels.shape, len(self.classes)), np.float32)
                shares[at][..., np.isin(self.classes, each.classes)] = each.probabilities
        return shares


def check_mask_fits(path: Path, image: Picture) -> None:
    check_fits(path, [image.derived(np.broadcast_to(np.uint8(0), image.grid))])


def write_probabilities(path: Path, image: Picture, frames: Sequence[Pixels]) -> None:
    probabilities, void = image.joined(frames), image.void()
    if void is not None:
        probabilities = np.where(void[..., None], np.nan, probabilities)
    picture = image.derived(probabilities, nodata=None if void is None else np.nan)
    for line in write_image(path, picture):
        note(line)


@dataclass
class Counting:
    """The flags ``--objects``, ``--split`` and ``--background``, and the rows found so far."""

    table: Path | None
    split: bool
    background: int | None
    rows: list[dict[str, Any]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.table or self.split)

    def check(self, overwrite: bool, resume: bool = False) -> None:
        if resume and self.table and self.split:
            raise click.UsageError(
                "--resume cannot make the table of --split, whose masks no longer tell the classes"
            )
        if self.background is not None and not self:
            raise click.UsageError("--background goes with --objects or --split")
        if self.table:
            check_output(self.table, (".csv",), overwrite=overwrite or resume)

    def write_mask(self, source: Path, target: Path, found: Labelling) -> str:
        """Returns the line that tells of it, to which a command may add."""
        labels, colours, counted = found.labels, found.colours, ""
        if self:
            numbers, count = self.measure(source, found)
            labels, colours = (numbers, {}) if self.split else (labels, colours)
            counted = f", {count} object{'s' * (count != 1)}"
        for line in write_mask(target, labels, colours, found.image):
            note(line)
        return f"{target}: {found.image.derived(labels).summary()}{counted}"

    def measure_file(self, job: Job, image: Picture) -> None:
        """Measure a mask that an earlier run wrote."""
        labels = read_mask(job.target, image).labels
        self.measure(job.source, Labelling(image, labels, np.unique(labels), {}))

    def measure(self, source: Path, found: Labelling) -> tuple[Pixels, int]:
        """Add a row for each object. Returns their numbers, which begin anew in each frame."""
        from gridcrf_apps._measure.objects import find_objects

        image, numbers, before = found.image, [], len(self.rows)
        background = self._background(found)
        names = image.channel_names
        for at, index in enumerate(np.ndindex(image.series_shape), start=1):
            frame, absent = image.part(index), image.part(index).absent()
            objects = find_objects(
                hiding(found.labels[index], frame.void()),
                frame.pixels if absent is None else np.where(absent, np.nan, frame.pixels),
                spacing=frame.spacing.along(frame.frame_axes),
                unit=frame.spacing.unit,
                background=background,
                split=self.split,
                channel_names=names if len(names) == frame.channels and all(names) else None,
            )
            place = {"file": source.name} | ({"frame": at} if index else {})
            self.rows += [place | row for row in objects.rows]
            numbers.append(objects.numbers)
        return image.joined(numbers), len(self.rows) - before

    @contextmanager
    def writing_table(self) -> Iterator[None]:
        """Write the table afterwards, also if some files of a batch failed."""
        try:
            yield
        except click.ClickException:
            if self.rows:
                self._write_table()
            raise
        self._write_table()

    def _write_table(self) -> None:
        if self.table:
            from gridcrf_apps._measure.objects import write_table

            write_table(self.table, self.rows)
            report(f"{self.table}: {len(self.rows)} object{'s' * (len(self.rows) != 1)}")

    def _background(self, found: Labelling) -> int:
        if self.background is not None or 0 in found.classes:
            return self.background or 0
        sides = found.labels[..., [0, -1], :], found.labels[..., [0, -1]]
        classes, lengths = np.unique(np.concatenate(sides, axis=None), return_counts=True)
        return int(classes[lengths.argmax()])
