"""Many inputs to one output folder: no name is used twice, and no bad file stops the rest."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import click

from gridcrf import io
from gridcrf_apps._outputs import check_folder, check_output
from gridcrf_apps._terminal import describe, naming, note, progress_bar, report
from gridcrf_apps.cli import _records
from gridcrf_apps.cli._interrupts import interrupted
from gridcrf_apps.cli._options import flag_names


@dataclass(frozen=True)
class Job:
    """One input, and where its result goes.

    Attributes
    ----------
    suffixes
        Those that the `target` may have.
    companions
        The other files that the result depends on, such as a map of probabilities or a model.
    extras
        Further outputs by their kind, such as ``"probabilities"``.
    """

    source: Path
    target: Path
    suffixes: Sequence[str]
    overwrite: bool
    is_in_folder: bool = False
    companions: tuple[Path, ...] = ()
    extras: Mapping[str, Path] = field(default_factory=dict)

    @property
    def outputs(self) -> list[Path]:
        return [self.target, *self.extras.values()]

    def check(self) -> None:
        """Raise unless the input exists and the results can be written."""
        self.source.stat()
        hint = ", or --resume to keep it and do the rest" if self.is_in_folder else ""
        check_output(self.target, self.suffixes, overwrite=self.overwrite, hint=hint)
        for path in self.extras.values():
            check_output(path, [io.split_name(path)[1]], overwrite=self.overwrite)


def plan_jobs(
    inputs: Sequence[Path],
    output: str,
    suffixes: Sequence[str],
    *,
    overwrite: bool,
    resume: bool = False,
    suffix_for: Callable[[Path], str] | None = None,
    format_name: str | None = None,
    as_folder: bool = False,
) -> list[Job]:
    """Pair each input file with its output, and create the output folder if one is meant.

    `output` is text because a final slash matters: it names a folder, as does a name without a
    suffix. A file in a folder has its input's stem, and the suffix that `format_name` or else
    `suffix_for` gives.
    """
    if resume and overwrite:
        raise click.UsageError("pass --resume or --overwrite, not both")
    target, suffix = Path(output), io.split_name(output)[1]
    is_one_file = len(inputs) == 1 and not as_folder and not io.is_folder(inputs[0])
    if suffix == ".zarr" or not (target.is_dir() or output.endswith(("/", os.sep))):
        if is_one_file and suffix:
            if format_name and suffix != f".{format_name}":
                raise click.UsageError(
                    f"--format {format_name} does not agree with the name {target}"
                )
            job = Job(inputs[0], target, suffixes, overwrite)
            if not (resume and target.exists()):
                job.check()
            return [job]
        if target.exists() or suffix in (*suffixes, *io.suffixes("image")):
            raise click.UsageError(f"the output must be a folder here, but {target} names a file")
    elif any(os.path.lexists(target / name) for name in ("zarr.json", ".zarray", ".zgroup")):
        raise click.UsageError(f"{target} is part of a Zarr store; name a new .zarr or a folder")

    found = [f for path in inputs for f in (io.list_images(path) if io.is_folder(path) else [path])]
    sources = list({(file.parent.resolve(), file.name): file for file in found}.values())
    target.mkdir(parents=True, exist_ok=True)
    check_folder(target)
    ending = (lambda _: f".{format_name}") if format_name else suffix_for or io.default_suffix
    names = _distinct_names({s: (io.split_name(s)[0], ending(s)) for s in sources}, target)
    return [Job(source, target / names[source], suffixes, overwrite, True) for source in sources]


def _distinct_names(wanted: Mapping[Path, tuple[str, str]], folder: Path) -> dict[Path, str]:
    """Give each input the (stem, suffix) that it wants, numbering those that would collide.

    Case is ignored, as it is on most desktop file systems.
    """
    # An input that lives in the output folder owns its name: no other result may replace it.
    owners = {
        source.resolve().name.casefold(): source
        for source in wanted
        if source.resolve().parent == folder.resolve()
    }
    for source, parts in wanted.items():
        owners.setdefault("".join(parts).casefold(), source)

    names, counters = {}, defaultdict[str, "itertools.count[int]"](lambda: itertools.count(2))
    for source, (stem, suffix) in wanted.items():
        name = stem + suffix
        numbered = (f"{stem}_{number}{suffix}" for number in counters[name.casefold()])
        names[source] = next(
            candidate
            for candidate in itertools.chain([name], numbered)
            if owners.setdefault(candidate.casefold(), source) == source
        )
        if names[source] != name:
            note(f"{source} goes to {folder / names[source]}, because {name} is another input's.")
    return names


def names_one_file(path: Path) -> bool:
    """Whether a further output is one file, and not a folder or a pattern for many."""
    suffix = io.split_name(path)[1]
    return "{name}" not in path.name and (suffix == ".zarr" or bool(suffix and not path.is_dir()))


def with_extra(
    jobs: Sequence[Job], kind: str, path: Path | None, suffixes: Sequence[str], usual: str
) -> list[Job]:
    """Give each job a further output: `path` itself, or a file in that folder.

    Such a file is named as the job's result is, and has the `usual` suffix unless that one's fits.
    A `path` such as ``rois/{name}.zip`` gives the files another name or suffix.
    """
    if path is None:
        return list(jobs)
    suffix = io.split_name(path)[1]
    is_one, is_pattern = names_one_file(path), "{name}" in path.name
    if is_one and jobs[1:]:
        raise click.UsageError(f"for many inputs the {kind} need a folder, but {path} names a file")
    if (is_one or is_pattern) and suffix not in suffixes:
        raise click.UsageError(f"cannot write {path}: its name must end in {', '.join(suffixes)}")
    names = [io.split_name(job.target) for job in jobs]
    if is_one:
        paths = [path]
    elif is_pattern:
        path.parent.mkdir(parents=True, exist_ok=True)
        paths = [path.with_name(path.name.replace("{name}", stem)) for stem, _ in names]
    else:
        path.mkdir(parents=True, exist_ok=True)
        paths = [path / (stem + (own if own in suffixes else usual)) for stem, own in names]
    return [
        replace(job, extras={**job.extras, kind: at}) for job, at in zip(jobs, paths, strict=True)
    ]


def run_jobs(
    jobs: Sequence[Job],
    work: Callable[[Job], None],
    title: str,
    settings: object = None,
    keep: Callable[[Job], None] | None = None,
) -> None:
    """Call `work` on each job. Failures are reported as they come, and raised at the end.

    If `keep` is given, it is called instead for a job whose result was made earlier from the same
    files with the same `settings`.
    """

    def run(job: Job) -> None:
        recipe = _records.recipe((title, settings), [job.source, *job.companions])
        if keep and _records.is_recorded(recipe, job.outputs):
            keep(job)
            report(f"{job.target}: kept from an earlier run")
            return
        if keep and (there := [path for path in job.outputs if os.path.lexists(path)]):
            raise FileExistsError(
                f"{there[0]} is not on record as a result of {job.source} with these settings; "
                "move it away, or pass --overwrite in place of --resume"
            )
        job.check()
        with naming(**flag_names()):
            work(job)
        _records.record(recipe, job.outputs)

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
                is_named = job.source.name in message
                note(f"Error: {message}" if is_named else f"Error: {job.source}: {message}")
    if failures:
        raise click.ClickException(f"{failures} of {len(jobs)} files failed")
