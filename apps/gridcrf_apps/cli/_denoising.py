"""Denoise one file, and write and print all that was asked for."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gridcrf import Restoration, io
from gridcrf.support import atomic_write, rescale, value_range
from gridcrf_apps._terminal import by_frame, naming, note, report
from gridcrf_apps.cli._batch import Job
from gridcrf_apps.cli._denoising_notes import advice, is_unchanged, noting_warnings, summary
from gridcrf_apps.cli._inputs import Inputs, is_lazy, require_memory_for
from gridcrf_apps.cli._labelling import Array
from gridcrf_apps.cli._pages import page_name, page_with_most_contrast
from gridcrf_apps.cli._references import CleanImage, QualityScores, read_references, shown_values
from gridcrf_apps.cli._restoring import FrameSplit, Part, merge

_GLANCE = 1024  # Sets the size of the part of a lazy result that is compared with its input.

Done = list[tuple[io.Image, Restoration | None]]  # Each part, and its result unless it has no data.


class SideFiles(NamedTuple):
    """The optional inputs and outputs. `references` are by their input's path."""

    mask: Path | None
    references: Mapping[Path, Path]
    figure: Path | None
    uncertainty: Path | None


@dataclass
class FileDenoiser:
    """The work of one command.

    Attributes
    ----------
    settings
        Keywords of `gridcrf.restore`.
    limits
        From `shared_limits`.
    frames
        Whether pages are a film. With None, each file decides.
    burst
        The photos to merge into the input.
    """

    files: Inputs
    side: SideFiles
    settings: Mapping[str, Any]
    as_floats: bool
    limits: Mapping[str, tuple[float, float]]
    frames: bool | None = None
    burst: Sequence[Path] = ()
    scores: list[QualityScores] = field(default_factory=list)

    def write(self, job: Job) -> None:
        images, side = self.files.open_all(job.source), self.side
        reference = side.references.get(job.source)
        require_memory_for(
            images[0],
            reference=reference,
            figure=side.figure,
            uncertainty=side.uncertainty,
            merge=self.burst,
        )
        io.check_writable(job.target, images)
        if side.uncertainty:
            io.check_writable(side.uncertainty, [x.derived(np.empty(x.grid, bool)) for x in images])
        references = read_references(reference, images, self.files.reading) if reference else []
        images = list(map(self._prepared, images))

        splits = [FrameSplit.of(job.source, image, self.frames) for image in images]
        with naming(image=job.source, mask=side.mask):
            with noting_warnings(job.target):
                done = self._restored(job, splits)
            hint = self._hint(done)  # Before the result is written, as it may replace its input.
            arrays = (result.image if result else part.array for part, result in done)
            cleaned = [x.with_array(d.joined(arrays)) for x, d in zip(images, splits, strict=True)]
            compute = self.files.computing(job.source.name)
            io.write(job.target, cleaned, overwrite=job.overwrite, compute=compute)
        if side.uncertainty:
            deviations = (r.std if r else np.zeros_like(x.array, np.float32) for x, r in done)
            joined = [(split.image, split.joined(deviations)) for split in splits]
            _write_uncertainty(side.uncertainty, joined, job.overwrite)
        if side.figure:
            _write_figure(side.figure, job, images[0], cleaned[0], next(iter(references), None))

        manner = ", in chunks" * is_lazy(images[0])
        manner += f", from {len(self.burst) + 1} photos" * bool(self.burst)
        report(f"{job.target}: {summary(images, [result for _, result in done if result])}{manner}")
        if hint:
            note(f"{job.target}: {hint}")
        self._score(references, images, cleaned)

    def report_mean_score(self) -> None:
        if self.scores[1:]:
            report(f"mean of {len(self.scores)}: {QualityScores.mean(self.scores)}")

    def _prepared(self, image: io.Image) -> io.Image:
        if self.as_floats:
            return image.displayed().astype(np.float32)
        limits = self.limits.get(image.array.dtype.name)
        return image.with_limits(*limits) if limits and image.white is None else image

    def _restored(self, job: Job, splits: list[FrameSplit]) -> Done:
        mask, wants_deviation = self.side.mask, self.side.uncertainty is not None
        parts = [
            part
            for split in splits
            for part in split.parts(io.read_missing(mask, split.image) if mask else None)
        ]

        def restore(part: Part, progress: Any) -> Restoration | None:
            more = {"uncertainty": wants_deviation, "progress": progress}
            if not self.burst:
                return part.restore(self.settings, **more)
            photos = {path: self._prepared(self.files.open_all(path)[0]) for path in self.burst}
            return merge(
                {job.source: splits[0].image, **photos}, part.missing, self.settings, **more
            )

        results = by_frame(job.source.name, restore, parts)
        if not any(results):
            raise ValueError(f"{job.source} has no data at any pixel")
        return [(part.image, result) for part, result in zip(parts, results, strict=True)]

    def _hint(self, done: Done) -> str | None:
        """What to say if no noise was removed."""
        settings, pairs = self.settings, [(frame, result) for frame, result in done if result]
        if self.side.mask is not None:
            return None
        if not settings["strength"]:
            is_idle = not settings["colour_strength"]
            return "--strength 0 removes no noise. It only fills in missing pixels." * is_idle
        pairs = [_middle_of(*pairs[0])] if is_lazy(pairs[0][0]) else pairs
        return advice(pairs[0][1].noise, settings) if all(is_unchanged(*x) for x in pairs) else None

    def _score(
        self, references: list[CleanImage], before: list[io.Image], after: list[io.Image]
    ) -> None:
        triples = zip(references, before, after, strict=False)
        scores = [score for reference, *pair in triples for score in reference.scores(*pair)]
        for number, score in enumerate(scores, start=1):
            report(f"page {number}: {score}" if scores[1:] else str(score))
        self.scores += scores


def shared_limits(files: Inputs, jobs: Sequence[Job]) -> dict[str, tuple[float, float]]:
    """Black and white for each dtype, over the inputs that go to another, shallower format.

    With one scale for all of them, a dark picture of a series stays darker than a bright one.
    """
    limits: dict[str, tuple[float, float]] = {}
    for job in jobs if jobs[1:] else []:
        suffix = io.split_name(job.target)[1]
        if suffix in (*io.suffixes("array"), io.split_name(job.source)[1]):
            continue
        with suppress(OSError, ValueError, ImportError):  # The job itself reports a bad file.
            image = files.open_all(job.source)[0]
            if image.white is None and image.array.itemsize > 1 and not is_lazy(image):
                black, white = value_range(image.filled())
                before = limits.get(image.array.dtype.name, (black, white))
                limits[image.array.dtype.name] = min(before[0], black), max(before[1], white)
    return limits


def _middle_of(frame: io.Image, result: Restoration) -> tuple[io.Image, Restoration]:
    """Part of one chunk, which is computed again."""
    crop = tuple(slice(n // 2, n // 2 + _GLANCE // len(frame.grid) ** 2) for n in frame.grid)
    before, after = np.asarray(frame.array[crop]), np.asarray(result.image[crop])
    hidden = None if frame.hidden is None else np.asarray(frame.hidden[crop])
    return replace(frame, array=before, alpha=None, hidden=hidden), replace(result, image=after)


def _write_uncertainty(
    path: Path, deviations: list[tuple[io.Image, Array]], overwrite: bool
) -> None:
    results = []
    for image, values in deviations:
        absent = image.nodata_values()
        values = values if absent is None else np.where(absent, np.nan, values)
        results.append(image.derived(values, None if absent is None else np.nan))
    if io.split_name(path)[1] in io.suffixes("array"):
        io.write(path, results, overwrite=overwrite)
        return
    grey = np.nan_to_num(np.atleast_3d(results[0].array).mean(axis=-1))
    white = float(grey.max()) or 1
    io.write(path, results[0].derived(rescale(grey, (0, white), np.uint8)), overwrite=overwrite)
    note(f"{path}: white is a deviation of {white:.3g}; a .tif or .npy keeps the values.")


def _write_figure(
    path: Path, job: Job, before: io.Image, after: io.Image, reference: CleanImage | None
) -> None:
    from gridcrf_apps._plots.before_and_after import before_and_after

    index, ratio = page_with_most_contrast(after), reference.ratio if reference else 1
    figure = before_and_after(
        *(shown_values(image.part(index), ratio) for image in (before, after)),
        reference=shown_values(reference.image.part(index)) if reference else None,
        title=job.source.name.replace("\n", "\\n") + page_name(after, index),
    )
    with atomic_write(path, overwrite=job.overwrite) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower())
