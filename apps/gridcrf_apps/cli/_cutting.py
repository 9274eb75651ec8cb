"""The flags of a cut-out, which `segment`, `refine` and `predict` share."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from gridcrf import io
from gridcrf_apps._terminal import report
from gridcrf_apps.cli._batch import Job, with_extra
from gridcrf_apps.cli._options import PATH, whole_numbers

if TYPE_CHECKING:
    from gridcrf_apps.cli._labelling import Labelling


def options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags. The command gets them as one `cutting`."""

    @click.option(
        "--cutout",
        type=PATH,
        metavar="PATH",
        help="Also write the object on a transparent background: a file, or a folder for many.",
    )
    @click.option(
        "--keep",
        callback=whole_numbers,
        metavar="A,B",
        help="The classes in the cut-out. By default, the lowest above 0.",
    )
    @click.option("--hard", is_flag=True, help="Give the cut-out a hard edge, and not a soft one.")
    @functools.wraps(command)
    def with_cutting(
        cutout: Path | None, keep: tuple[int, ...] | None, hard: bool, **others: Any
    ) -> None:
        command(cutting=Cutting(cutout, keep, hard), **others)

    return with_cutting


class Cutting(NamedTuple):
    path: Path | None
    keep: tuple[int, ...] | None
    is_hard: bool

    @property
    def settings(self) -> object:
        """What changes the cut-outs, and so must be the same for ``--resume``."""
        return self.keep, self.is_hard

    def planned(self, jobs: Sequence[Job]) -> list[Job]:
        """The jobs, each with its cut-out among its outputs."""
        if (self.keep or self.is_hard) and not self.path:
            raise click.UsageError("--keep and --hard go with --cutout")
        return with_extra(jobs, "cut-outs", self.path, io.suffixes("cutout"), ".png")

    def kept(self, job: Job, found: "Labelling") -> tuple[int, ...]:
        """The classes to cut out. In a folder, an image may well lack some."""
        classes = found.classes.tolist()
        if self.keep and not job.is_in_folder and not set(self.keep) <= set(classes):
            raise ValueError(f"--keep must name some of the classes {', '.join(map(str, classes))}")
        return self.keep or (int(min(set(classes) - {0}, default=1)),)

    def write(self, job: Job, found: "Labelling") -> None:
        if path := job.extras.get("cut-outs"):
            from gridcrf_apps._cutouts import write_cutout

            keep = self.kept(job, found)
            write_cutout(
                path, found.image, found.labels, keep, not self.is_hard, overwrite=job.overwrite
            )
            report(f"{path}: the cut-out of class {', '.join(map(str, keep))}")
