"""The flags that count and measure objects, which `segment`, `refine` and `predict` share."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gridcrf import io
from gridcrf_apps._outputs import check_output
from gridcrf_apps._terminal import counted, note, report
from gridcrf_apps.cli import _records
from gridcrf_apps.cli._batch import Job, names_one_file, with_extra
from gridcrf_apps.cli._options import PATH, whole_numbers
from gridcrf_apps.cli._totals import Totals

if TYPE_CHECKING:
    from gridcrf import Segmenter
    from gridcrf_apps._measure.objects import Objects
    from gridcrf_apps.cli._labelling import Labelling

_OUTLINE_SUFFIXES = (".geojson", ".json", ".zip")


def _classes(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> object:
    return whole_numbers(context, option, ",".join(texts)) if texts else None


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags. The command gets them as one `counting`."""

    @click.option(
        "--counts", type=PATH, metavar="TABLE", help="Count each picture's objects in this .csv."
    )
    @click.option(
        "--objects",
        type=PATH,
        metavar="TABLE",
        help="List each object's class, size, shape and brightness in this .csv file.",
    )
    @click.option(
        "--outlines",
        type=PATH,
        metavar="PATH",
        help="Write the objects' outlines: a .geojson for QuPath and GIS, a .zip for ImageJ, or "
        "for each picture a file in a folder, or one such as 'rois/{name}.zip'.",
    )
    @click.option(
        "--split", is_flag=True, help="Separate touching objects, and number them in the mask."
    )
    @click.option(
        "--min-size",
        type=click.IntRange(min=0),
        default=0,
        metavar="N",
        help="Leave out objects of fewer than N pixels.",
    )
    @click.option(
        "--exclude-border", is_flag=True, help="Leave out objects that touch the border or no-data."
    )
    @click.option(
        "--background",
        multiple=True,
        callback=_classes,
        metavar="A,B",
        help="The classes that are no objects. By default the model's own, or 0, or the class "
        "along most of the border.",
    )
    @functools.wraps(command)
    def with_counting(**flags: Any) -> None:
        tables = {kind: flags.pop(kind) for kind in ("counts", "objects")}
        names = "outlines", "split", "min_size", "exclude_border", "background"
        counting = Counting({k: v for k, v in tables.items() if v}, *map(flags.pop, names))
        command(counting=counting, **flags)

    return with_counting


@dataclass
class Counting:
    """The flags, and what has been found so far.

    Attributes
    ----------
    shared : dict
        The files that cover the whole command, by their kind: "counts", "objects" or "outlines".
    background : tuple of int or None
        None until it is decided, which happens once for the whole command.
    """

    shared: dict[str, Path]
    outlines: Path | None
    split: bool
    min_size: int
    exclude_border: bool
    background: tuple[int, ...] | None
    _totals: Totals = field(default_factory=Totals)
    _only_class: int | None = None  # Of every object, if a model has no other.
    _guessed_from: Path | None = None
    _may_replace: dict[str, bool] = field(default_factory=dict)
    _recipe: str = ""

    def __bool__(self) -> bool:
        return bool(self.shared or self.outlines or self._changes_masks)

    @property
    def outputs(self) -> list[Path]:
        return list(self.shared.values())

    @property
    def mask_settings(self) -> object:
        """What changes the masks and outlines, and so must be the same for ``--resume``."""
        is_used = self._changes_masks or (self.outlines and "outlines" not in self.shared)
        return bool(is_used) and (self.split, self.min_size, self.exclude_border, self.background)

    @property
    def _changes_masks(self) -> bool:
        return self.split or self.exclude_border or self.min_size > 0

    def check(self, output: Path, overwrite: bool, resume: bool = False) -> None:
        """``--resume`` replaces a shared file only if a run with the same `output` wrote it."""
        if self.outlines and names_one_file(self.outlines):
            self.shared["outlines"] = self.outlines
        self._recipe = _records.recipe(("table", output.resolve()))
        for kind, path in self.shared.items():
            is_ours = resume and _records.is_recorded(self._recipe, [path])
            self._may_replace[kind] = overwrite or is_ours
            suffixes = _OUTLINE_SUFFIXES if kind == "outlines" else (".csv",)
            check_output(path, suffixes, overwrite=self._may_replace[kind])

    def planned(self, jobs: Sequence[Job], saves_model: bool = False) -> list[Job]:
        """The jobs, each with any outlines of its own among its outputs."""
        if self.background and not (self or saves_model):
            raise click.UsageError("--background goes with a flag that counts, such as --objects")
        self._totals.name_files([job.source for job in jobs])
        own = None if "outlines" in self.shared else self.outlines
        return with_extra(jobs, "outlines", own, _OUTLINE_SUFFIXES, ".geojson")

    def adopt(self, model: "Segmenter") -> None:
        """Take the model's background, unless the user has named one."""
        classes = model.classes_.tolist()
        if self:
            self.background = self.background or model.background or (0,) * (0 in classes) or None
        others = [kind for kind in classes if kind not in (self.background or ())]
        self._only_class = others[0] if len(others) == 1 else None

    def write_mask(self, job: Job, found: "Labelling") -> str:
        """Measure the objects and write the mask. Returns the start of a line that tells of it."""
        import numpy as np

        line = f"{job.target}: {found.summary()}"
        if not self:
            found.write(job)
            return line
        frames, background = self._objects(job, found), self._background(job, found)
        numbers = found.image.joined([objects.numbers for objects in frames])
        if self.split:
            found = found._replace(labels=numbers, colours={})
        elif self._changes_masks:
            is_kept = (numbers > 0) | np.isin(found.labels, background)
            found = found._replace(labels=np.where(is_kept, found.labels, np.array(background[0])))
        found.write(job)
        self._add(job, found.image, frames, job.extras.get("outlines"))
        return f"{line}, {counted(sum(len(objects.rows) for objects in frames), 'object')}"

    def measure_kept(self, job: Job, image: "io.Image", relabel: Callable[[], "Labelling"]) -> None:
        """Measure a mask that an earlier run wrote. `relabel` finds its classes again."""
        from gridcrf_apps._measure.objects import find_objects, measure_objects

        if self.background is None or (self.split and self._only_class is None):
            self._add(job, image, self._objects(job, relabel()))
            return
        labels, frames = io.read_mask(job.target, image).labels, []
        for frame, each in zip(image.frames(), _by_frame(image, labels), strict=True):
            if self.split:
                frames.append(measure_objects(frame.masked(each), frame, classes=self._only_class))
            else:
                frames.append(find_objects(each, frame, background=self.background))
        self._add(job, image, frames)

    @contextmanager
    def writing_tables(self) -> Iterator[None]:
        """Write the shared files afterwards, also if some files of a batch failed."""
        try:
            yield
        except click.ClickException:
            if self._totals.counts:
                self._write_shared()
            raise
        self._write_shared()

    def _write_shared(self) -> None:
        for kind, path in self.shared.items():
            self._totals.write(kind, path, self._may_replace[kind])
            _records.record(self._recipe, [path])
            report(f"{path}: {counted(self._totals.total, 'object')}")

    def _objects(self, job: Job, found: "Labelling") -> list["Objects"]:
        """For each frame."""
        from gridcrf_apps._measure.objects import find_objects

        find = functools.partial(
            find_objects,
            background=self._background(job, found),
            split=self.split,
            min_size=self.min_size,
            exclude_border=self.exclude_border,
        )
        return list(map(find, _by_frame(found.image, found.labels), found.image.frames()))

    def _add(
        self, job: Job, image: "io.Image", frames: list["Objects"], own: Path | None = None
    ) -> None:
        """Add to the shared files, and write the job's `own` outlines."""
        from gridcrf_apps._measure.outlines import write_outlines

        rows = self._totals.add(job.source, image, frames, keep_rows="objects" in self.shared)
        if "outlines" in self.shared:
            self._totals.outlines += Totals.traced(image, frames, rows)
        elif own:
            write_outlines(own, Totals.traced(image, frames, rows), job.overwrite)

    def _background(self, job: Job, found: "Labelling") -> tuple[int, ...]:
        from gridcrf_apps._measure.background import usual_background

        classes = found.classes.tolist()
        if self.background is None:
            if len(classes) == 1:  # A picture that is all one class shows no background.
                return (0,)
            self.background = usual_background(classes, [found.labels]) or (0,)
            if self.background != (0,):
                self._guessed_from = job.source
                note(
                    f"Class {self.background[0]} is the background, since it lies along most of "
                    f"the border of {job.source}. To choose another, pass --background."
                )
        if self._guessed_from and 0 in classes:
            raise ValueError(
                f"{job.source} has a class 0 and {self._guessed_from} has none, so the background "
                "is unclear: pass --background"
            )
        return self.background


def _by_frame(image: "io.Image", labels: Any) -> Any:
    return labels.reshape(-1, *image.grid[len(image.series_shape) :])
