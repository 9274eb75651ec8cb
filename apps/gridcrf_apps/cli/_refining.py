"""Refine a classifier's output for the files of one job, all of which are understood alike."""

import functools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import click

from gridcrf import io
from gridcrf.support import prediction_meaning
from gridcrf_apps._outputs import check_distinct
from gridcrf_apps._terminal import report
from gridcrf_apps.cli._batch import Job
from gridcrf_apps.cli._counting import Counting
from gridcrf_apps.cli._cutting import Cutting
from gridcrf_apps.cli._inputs import Inputs, is_lazy, require_memory_for
from gridcrf_apps.cli._labelling import check_outputs_fit, probabilities_of, write_probabilities
from gridcrf_apps.cli._problem import Problem
from gridcrf_apps.cli._scoring import IouScores

_OF_THE_FILES = ("channels_first", "scale", "fit", "before_rotation")
_SAMPLE_FILES = 6  # They decide between sigmoids and a softmax, or objects and classes.


class RefineOptions(NamedTuple):
    """`reading` is keywords of `io.read_predictions`, and `settings` of `gridcrf.refine`."""

    reading: dict[str, Any]
    unknown: str | None
    settings: dict[str, Any]

    @classmethod
    def of_flags(cls, form: str | None, unknown: str | None, **flags: Any) -> "RefineOptions":
        reading = {name: flags.pop(name) for name in _OF_THE_FILES}
        for_mask = form not in (None, "probabilities") or unknown is not None or flags["confidence"]
        for_scores = form == "probabilities" or flags["logits"] or flags["sigmoids"] is not None
        for_scores = for_scores or reading["channels_first"] or reading["scale"]
        if for_mask and for_scores:
            raise click.UsageError(
                "--confidence and --unknown go with a mask; --logits, --sigmoids, --scale and "
                "--channels-first do not"
            )
        scores = "logits" if flags["logits"] else "probabilities"
        reading["form"] = scores if for_scores else "mask" if for_mask else None
        flags["objects"] = {"objects": True, "classes": False}.get(form or "")
        return cls(reading, unknown, dict(sorted(flags.items())))


@dataclass
class FileRefiner:
    """`maps` gives the prediction's file for each image's."""

    files: Inputs
    maps: Mapping[Path, Path]
    request: RefineOptions
    counting: Counting
    cutting: Cutting
    scores: IouScores

    def __post_init__(self) -> None:
        sources = list(self.maps)
        self._indices = {source: at for at, source in enumerate(sources)}
        self._image = functools.lru_cache(1)(
            lambda at: self.files.open(sources[at], self.maps[sources[at]])
        )

    @functools.cached_property
    def _predictions(self) -> Any:
        return io.read_predictions(list(self.maps.values()), self._image, **self.request.reading)

    def _open(self, source: Path) -> Problem:
        at, unknown = self._indices[source], self.request.unknown
        image, prediction = self._image(at), self._predictions[at]
        settings = dict(self.request.settings, spacing=image.voxel)
        if prediction.mask is not None and unknown is not None:
            settings["unknown"] = prediction.mask.class_named(unknown)
        return Problem(source, self.maps[source], image, prediction, settings)

    @functools.cached_property
    def _meanings(self) -> dict[object, dict[str, bool]]:
        """For each kind of prediction in a folder, what `refine` would otherwise decide anew."""
        sources, meanings = list(self.maps), {}
        samples: dict[object, tuple[list[Any], Mapping[str, Any]]] = {}
        for source in sources[:: -(-len(sources) // _SAMPLE_FILES)] if sources[1:] else []:
            with suppress(OSError, ValueError):  # The job itself reports a bad file.
                problem = self._open(source)
                if not is_lazy(problem.image):
                    values = problem.prediction.values[(0,) * len(problem.image.series_shape)]
                    planes = values if _kind(problem)[1] else values[..., None]
                    samples.setdefault(_kind(problem), ([], problem.settings))[0].append(planes)
        for kind, (maps, settings) in samples.items():
            with suppress(ValueError):
                meanings[kind] = prediction_meaning(
                    maps, settings["logits"], settings.get("unknown")
                )
        return meanings

    def problem(self, source: Path) -> Problem:
        meanings, problem = self._meanings, self._open(source)
        decided = meanings.get(_kind(problem), {}).items()
        unset = {name: value for name, value in decided if problem.settings[name] is None}
        return problem._replace(settings={**problem.settings, **unset})

    def write(self, job: Job) -> None:
        problem, shares = self.problem(job.source), job.extras.get("probabilities")
        flags = {"save_probabilities": shares, "cutout": job.extras.get("cut-outs")}
        require_memory_for(problem.image, **flags, objects=self.counting, truth=self.scores.truths)
        if problem.prediction.mask is None:
            check_distinct([job.target], [problem.path])
        check_outputs_fit(job, problem.image)
        origin = f"from {problem.prediction.description}"
        if is_lazy(problem.image):
            with problem.naming_files():
                found = problem.lazy_labelling()
                found.write(job, self.files.computing(job.source.name))
            report(f"{job.target}: {found.summary()}, in chunks, {origin}")
            return
        frames = problem.solve()
        found = problem.labelling(frames)
        self.cutting.kept(job, found)
        self.scores.add(problem, found.labels)
        if shares:  # First, since those of many objects may be refused.
            write_probabilities(
                shares,
                problem.without_reach(),
                probabilities_of(frames, problem.classes(frames)),
                job.overwrite,
            )
        report(f"{self.counting.write_mask(job, found)}, {len(found.classes)} classes, {origin}")
        self.cutting.write(job, found)

    def keep(self, job: Job) -> None:
        """Score and measure a mask that an earlier run wrote."""
        if self._has_painted_masks and not self.counting.split:
            self._check_numbering(job)
        if self.scores.truths or self.counting.outputs:
            problem = self.problem(job.source)
            self.scores.add(problem, io.read_mask(job.target, problem.image).labels)
            if self.counting.outputs:
                image = problem.without_reach() if problem.image.is_map else problem.image
                self.counting.measure_kept(job, image, lambda: problem.labelling(problem.solve()))

    @functools.cached_property
    def _has_painted_masks(self) -> bool:
        with suppress(OSError, ValueError):
            mask = self._predictions[0].mask
            return bool(mask and mask.colours)
        return True

    def _check_numbering(self, job: Job) -> None:
        """A new file with a new colour may have changed the classes of the other colours."""
        mask, kept = self._open(job.source).prediction.mask, io.read_mask(job.target).colours
        if mask and any(
            mask.colours.get(label, colour) != colour for label, colour in kept.items()
        ):
            raise ValueError(
                f"{job.target} numbers its colours otherwise than the masks now do together; pass "
                "--overwrite in place of --resume"
            )


def _kind(problem: Problem) -> tuple[object, tuple[int, ...]]:
    """Whether it is a mask and a volume, and the length of its axis of classes if it has one."""
    image, prediction = problem.image, problem.prediction
    return (prediction.mask is None, image.is_volume), prediction.values.shape[len(image.grid) :]
