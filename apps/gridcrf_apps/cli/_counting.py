"""The flags that count and measure objects, which `segment`, `refine` and `predict` share."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gridcrf import io
from gridcrf_apps._outputs import check_output, save_with
from gridcrf_apps._terminal import counted, report
from gridcrf_apps.cli import _records
from gridcrf_apps.cli._batch import Job
from gridcrf_apps.cli._options import PATH

if TYPE_CHECKING:
    from gridcrf_apps.cli._labelling import Array, Labelling


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags. The command gets them as one `counting`."""

    @click.option(
        "--objects",
        "table",
        type=PATH,
        metavar="TABLE",
        help="List each object's class, size, centre and brightness in this .csv file.",
    )
    @click.option(
        "--split", is_flag=True, help="Separate touching objects, and number them in the mask."
    )
    @click.option(
        "--background",
        type=int,
        metavar="CLASS",
        help="The class that is no object. By default 0, or the one along most of the border.",
    )
    @functools.wraps(command)
    def with_counting(
        table: Path | None, split: bool, background: int | None, **others: Any
    ) -> None:
        command(counting=Counting(table, split, background), **others)

    return with_counting


@dataclass
class Counting:
    """The flags, and the rows found so far."""

    table: Path | None
    split: bool
    background: int | None
    rows: list[dict[str, Any]] = field(default_factory=list)
    _may_replace: bool = False
    _recipe: str = ""

    def __bool__(self) -> bool:
        return bool(self.table or self.split)

    @property
    def outputs(self) -> list[Path]:
        """The files that cover the whole command."""
        return [self.table] if self.table else []

    @property
    def mask_settings(self) -> object:
        """What changes the masks, and so must be the same for ``--resume``."""
        return self.split and (self.split, self.background)

    def check(self, output: Path, overwrite: bool, resume: bool = False) -> None:
        """``--resume`` replaces a table only if a run with the same `output` wrote it."""
        if resume and self.table and self.split:
            raise click.UsageError(
                "--resume cannot make the table of --split, whose masks no longer tell the classes"
            )
        if self.background is not None and not self:
            raise click.UsageError("--background goes with --objects or --split")
        if self.table:
            self._recipe = _records.recipe(("table", output.resolve()))
            is_ours = resume and _records.is_recorded(self._recipe, [self.table])
            self._may_replace = overwrite or is_ours
            check_output(self.table, (".csv",), overwrite=self._may_replace)

    def write_mask(self, job: Job, found: "Labelling") -> str:
        """Measure the objects and write the mask. Returns the start of a line that tells of it."""
        line = f"{job.target}: {found.summary()}"
        if self:
            numbers, count = self._measure(job.source, found)
            found = found._replace(labels=numbers, colours={}) if self.split else found
            line += f", {counted(count, 'object')}"
        found.write(job)
        return line

    def measure_file(self, job: Job, image: "io.Image") -> None:
        """Measure a mask that an earlier run wrote."""
        import numpy as np

        from gridcrf_apps.cli._labelling import Labelling

        labels = io.read_mask(job.target, image).labels
        self._measure(job.source, Labelling(image, labels, np.unique(labels), {}))

    @contextmanager
    def writing_tables(self) -> Iterator[None]:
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

            save_with(
                lambda path: write_table(path, self.rows), self.table, overwrite=self._may_replace
            )
            _records.record(self._recipe, [self.table])
            report(f"{self.table}: {counted(len(self.rows), 'object')}")

    def _measure(self, source: Path, found: "Labelling") -> tuple["Array", int]:
        """Add a row for each object. Returns their numbers, which begin anew in each frame."""
        import numpy as np

        from gridcrf_apps._measure.objects import find_objects

        image, numbers, before = found.image, [], len(self.rows)
        background, names = self._background(found), image.metadata.channel_names
        for at, index in enumerate(np.ndindex(image.series_shape), start=1):
            frame = image.part(index)
            (spacing, unit), values = frame.ground_spacing(), frame.calibrated()
            objects = find_objects(
                frame.masked(found.labels[index]),
                np.ma.filled(values * 1.0, np.nan) if np.ma.is_masked(values) else values,
                spacing=spacing,
                unit=unit,
                background=background,
                split=self.split,
                channel_names=names if len(names) == frame.channels and all(names) else None,
            )
            place = {"file": source.name} | ({"frame": at} if index else {})
            self.rows += [place | row for row in objects.rows]
            numbers.append(objects.numbers)
        return image.joined(numbers), len(self.rows) - before

    def _background(self, found: "Labelling") -> int:
        import numpy as np

        if self.background is not None or 0 in found.classes:
            return self.background or 0
        sides = found.labels[..., [0, -1], :], found.labels[..., [0, -1]]
        classes, lengths = np.unique(np.concatenate(sides, axis=None), return_counts=True)
        return int(classes[lengths.argmax()])
