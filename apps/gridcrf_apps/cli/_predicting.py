"""Apply a saved `Segmenter` to one file."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gridcrf
from gridcrf import Segmenter, io
from gridcrf_apps._terminal import by_frame, naming, note, report
from gridcrf_apps.cli._batch import Job
from gridcrf_apps.cli._counting import Counting
from gridcrf_apps.cli._cutting import Cutting
from gridcrf_apps.cli._inputs import Inputs, is_lazy, require_memory_for
from gridcrf_apps.cli._labelling import Labelling, check_outputs_fit, write_probabilities
from gridcrf_apps.cli._options import Reading

_ALIKE = 1.25  # Spacings within this factor make no difference to speak of.


def load_segmenter(
    path: Path, solver: str | None, strength: float, reading: Reading
) -> tuple[Segmenter, Reading]:
    """The model, with this `solver` and `strength` times its own, and how to read for it."""
    model = gridcrf.load(path)
    if not isinstance(model, Segmenter):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which labels sequences, not images"
        )
    model.set_params(solver=solver or model.solver, strength=strength * model.strength)
    if model.spacing is None:
        return model, reading
    if reading.volume is False:
        raise ValueError(f"{path} was fitted to volumes, so it cannot work page by page")
    return model, reading._replace(volume=True)


class FilePredictor(NamedTuple):
    model: Segmenter
    files: Inputs
    counting: Counting
    cutting: Cutting

    def open(self, path: Path) -> io.Image:
        try:
            return self.files.open(path)
        except ValueError:
            if self.model.spacing is None or io.read(path).leading:
                raise
        raise ValueError(f"{path} is a single picture, but the model was fitted to volumes")

    def write(self, job: Job) -> None:
        model, image, extras = self.model, self.open(job.source), job.extras
        shares = extras.get("probabilities")
        require_memory_for(
            image, save_probabilities=shares, cutout=extras.get("cut-outs"), objects=self.counting
        )
        check_outputs_fit(job, image)
        divided = self._divided(job.source, image)
        frames = [frame.filled() for frame in divided.frames()]
        with naming(image=job.source):
            found = Labelling(
                image,
                divided.joined(self._labels(job, frames)),
                model.classes_,
                model.class_colours_,
            )
            if is_lazy(image):
                found.write(job, self.files.computing(job.source.name))
                report(f"{job.target}: {found.summary()}, in chunks")
                return
        self.cutting.kept(job, found)
        line = self.counting.write_mask(job, found)
        if shares:
            write_probabilities(
                shares,
                divided,
                by_frame(job.source.name, model.predict_proba, frames),
                job.overwrite,
            )
        report(f"{line}, {len(np.unique(found.labels))} of {len(model.classes_)} classes")
        self.cutting.write(job, found)

    def keep(self, job: Job) -> None:
        """Measure a mask that an earlier run wrote."""
        if self.counting.outputs:
            image = self.open(job.source)

            def relabel() -> Labelling:
                divided = self._divided(job.source, image)
                labels = self._labels(job, [frame.filled() for frame in divided.frames()])
                return Labelling(image, divided.joined(labels), self.model.classes_, {})

            self.counting.measure_kept(job, image, relabel)

    def _labels(self, job: Job, frames: list[Any]) -> list[Any]:
        if isinstance(frames[0], np.ndarray):
            return by_frame(job.source.name, self.model.predict, frames)
        from gridcrf.dask import predict

        return [predict(self.model, frame) for frame in frames]

    def _divided(self, path: Path, image: io.Image) -> io.Image:
        """The image, divided into the frames that the model takes."""
        if image.voxel and self.model.spacing is None:
            note(f"{path}: the model was fitted to pictures, so it works slice by slice.")
            return replace(image, by_page=True)
        if image.voxel and not are_alike(image.voxel, self.model.spacing):
            note(f"{path}: its voxels have other proportions than those the model was fitted to.")
        return image


def are_alike(spacing: object, other: object) -> bool:
    ratios = np.asarray(spacing, float) / np.asarray(other, float)
    return bool(ratios.max() < _ALIKE * ratios.min())
