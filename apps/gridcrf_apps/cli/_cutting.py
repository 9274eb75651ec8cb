"""The flags of a cut-out, which `segment`, `refine` and `predict` share."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from gridcrf import io
from gridcrf_apps._outputs import check_distinct
from gridcrf_apps._terminal import report
from gridcrf_apps.cli._batch import Job, with_extra
from gridcrf_apps.cli._options import PATH, whole_numbers

if TYPE_CHECKING:
    from gridcrf_apps._backdrops import Backdrop
    from gridcrf_apps.cli._labelling import Labelling


def _backdrop(_: click.Context, _option: click.Parameter, text: str | None) -> "Backdrop | None":
    if text is None:
        return None
    from PIL import ImageColor

    if Path(text).is_file():
        return Path(text)
    try:
        red, green, blue, *alpha = ImageColor.getrgb(f"rgb({text})" if text[:1].isdigit() else text)
        if not alpha and max(red, green, blue) <= 255:
            return red, green, blue
    except ValueError:
        pass
    raise click.BadParameter(
        f"{text!r} is no file, and no opaque colour such as white, '#ffcc00' or 255,204,0."
    )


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
    @click.option(
        "--backdrop",
        callback=_backdrop,
        metavar="COLOUR_OR_IMAGE",
        help="Put the cut-out on this colour or picture, so that it can be a JPEG.",
    )
    @functools.wraps(command)
    def with_cutting(**flags: Any) -> None:
        cutting = Cutting(*map(flags.pop, ["cutout", "keep", "hard", "backdrop"]))
        command(cutting=cutting, **flags)

    return with_cutting


class Cutting(NamedTuple):
    path: Path | None
    keep: tuple[int, ...] | None
    is_hard: bool
    backdrop: "Backdrop | None"

    @property
    def settings(self) -> object:
        """What changes the cut-outs, and so must be the same for ``--resume``."""
        return self.keep, self.is_hard, self.backdrop

    def planned(self, jobs: Sequence[Job]) -> list[Job]:
        """The jobs, each with its cut-out among its outputs."""
        if (self.keep or self.is_hard or self.backdrop) and not self.path:
            raise click.UsageError("--keep, --hard and --backdrop go with --cutout")
        suffixes = io.suffixes("image" if self.backdrop else "cutout")
        if self.path and io.split_name(self.path)[1] in set(io.suffixes("image")) - set(suffixes):
            raise click.UsageError(
                f"cannot write {self.path}, whose format has no transparency: name a .png, or pass "
                "--backdrop"
            )
        jobs = with_extra(jobs, "cut-outs", self.path, suffixes, ".png")
        if not isinstance(self.backdrop, Path):
            return jobs
        check_distinct([path for job in jobs for path in job.outputs], [self.backdrop])
        return [replace(job, companions=(*job.companions, self.backdrop)) for job in jobs]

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
            how: dict[str, Any] = {"backdrop": self.backdrop, "overwrite": job.overwrite}
            write_cutout(path, found.image, found.labels, keep, not self.is_hard, **how)
            report(f"{path}: the cut-out of class {', '.join(map(str, keep))}")
