"""Many inputs to one output folder: no name is used twice, and no bad file stops the rest."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from gridcrf.io._names import IMAGE_SUFFIXES, ZARR, is_folder, is_zarr, stem_of, suffix_of
from gridcrf_apps._outputs import check_folder, check_output
from gridcrf_apps._terminal import describe, note, progress_bar, report
from gridcrf_apps.cli._interrupts import interrupted

Suffix = str | Callable[[Path], str] | None


class Job(NamedTuple):
    """One input, where its result goes, and what `check_output` should allow there."""

    source: Path
    target: Path
    suffixes: Sequence[str]
    overwrite: bool
    is_in_folder: bool = False

    def check(self) -> None:
        """Raise unless the input exists and the result can be written."""
        self.source.stat()
        hint = ", or --resume to keep it and do the rest" if self.is_in_folder else ""
        check_output(self.target, self.suffixes, overwrite=self.overwrite, hint=hint)

    @property
    def is_done(self) -> bool:
        """A result takes its name only when it is whole."""
        return self.target.exists() and not self.target.samefile(self.source)


def image_files(folder: Path) -> list[Path]:
    """List the images directly in `folder`, by name, without hidden files."""
    files = sorted(
        path
        for path in folder.iterdir()
        if suffix_of(path) in IMAGE_SUFFIXES
        and not path.name.startswith(".")
        and not is_folder(path)
    )
    if not files:
        raise ValueError(
            f"there are no images in the folder {folder} (subfolders are not searched)"
        )
    return files


def plan_jobs(
    inputs: Sequence[Path],
    output: str,
    suffixes: Sequence[str],
    *,
    overwrite: bool,
    resume: bool = False,
    suffix: Suffix = None,
    as_folder: bool = False,
) -> list[Job]:
    """Pair each input file with its output, and create the output folder if one is meant.

    `output` is text because a final slash matters: it names a folder, as does a name without a
    suffix. Files in a folder keep their input's name, with `suffix` if one is given,
    or with the one that it gives for the input.
    """
    if resume and overwrite:
        raise click.UsageError("pass --resume or --overwrite, not both")
    target = Path(output)
    one_file = len(inputs) == 1 and not as_folder and not is_folder(inputs[0])
    if is_zarr(target) or not (target.is_dir() or output.endswith(("/", os.sep))):
        if one_file and target.suffix:
            job = Job(inputs[0], target, suffixes, overwrite)
            if not (resume and job.is_done):
                job.check()
            return [job]
        if target.exists() or suffix_of(target) in (*suffixes, *IMAGE_SUFFIXES):
            raise click.UsageError(f"the output must be a folder here, but {target} names a file")

    found = [file for path in inputs for file in (_listed(path) if is_folder(path) else [path])]
    sources = list({(file.parent.resolve(), file.name): file for file in found}.values())
    target.mkdir(parents=True, exist_ok=True)
    check_folder(target)
    names = _distinct_names(sources, target, suffix)
    return [Job(source, target / names[source], suffixes, overwrite, True) for source in sources]


def _listed(folder: Path) -> list[Path]:
    files = image_files(folder)
    others = sorted({path for path in folder.iterdir() if path.name[0] != "."} - set(files))
    if others:
        more = f" and {len(others) - 1} more" if len(others) > 1 else ""
        note(f"Skipping {others[0]}{more}: only images directly in the folder are read.")
    return files


def _wanted_name(source: Path, suffix: Suffix) -> Path:
    # A TIFF can hold whatever a file with an unusual name turns out to be.
    own = source.name[len(stem_of(source)) :] if suffix_of(source) in IMAGE_SUFFIXES else ".tif"
    own = ZARR if is_zarr(source) else own
    return Path(stem_of(source) + (suffix(source) if callable(suffix) else suffix or own))


def _distinct_names(sources: list[Path], folder: Path, suffix: Suffix) -> dict[Path, str]:
    """Name each output after its input, numbering those that would collide.

    Case is ignored, as it is on most desktop file systems.
    """
    wanted = {source: _wanted_name(source, suffix) for source in sources}
    # An input that lives in the output folder owns its name: no other result may replace it.
    owners = {
        source.resolve().name.casefold(): source
        for source in sources
        if source.resolve().parent == folder.resolve()
    }
    for source, name in wanted.items():
        owners.setdefault(str(name).casefold(), source)

    names, counters = {}, defaultdict[str, "itertools.count[int]"](lambda: itertools.count(2))
    for source, name in wanted.items():
        stem, ending = stem_of(name), name.name[len(stem_of(name)) :]
        numbered = (f"{stem}_{number}{ending}" for number in counters[name.name.casefold()])
        names[source] = next(
            candidate
            for candidate in itertools.chain([str(name)], numbered)
            if owners.setdefault(candidate.casefold(), source) == source
        )
        if names[source] != str(name):
            note(f"{source} goes to {folder / names[source]}, because {name} is another input's.")
    return names


def run_jobs(
    jobs: Sequence[Job],
    work: Callable[[Job], None],
    title: str,
    resume: Callable[[Job], None] | None = None,
) -> None:
    """Call `work` on each job, or `resume` on one that is done, if that is given.

    Failures are reported as they come, and raised at the end.
    """

    def run(job: Job) -> None:
        if resume and job.is_done:
            resume(job)
            report(f"{job.target}: kept from an earlier run")
        else:
            job.check()
            work(job)

    if len(jobs) == 1:
        run(jobs[0])
        return
    failures = 0
    with progress_bar(f"{title} {len(jobs)} files") as progress:
        for done, job in enumerate(jobs):
            progress(done, len(jobs))
            try:
                run(job)
            except Exception as error:
                if interrupted():
                    raise
                failures += 1
                message = describe(error)
                named = job.source.name in message
                note(f"Error: {message}" if named else f"Error: {job.source}: {message}")
    if failures:
        raise click.ClickException(f"{failures} of {len(jobs)} files failed")


def check_format(jobs: Sequence[Job], format_name: str | None) -> None:
    if format_name and suffix_of(jobs[0].target) != f".{format_name}":
        raise click.UsageError(
            f"--format {format_name} does not agree with the name {jobs[0].target}"
        )
