"""Apply a saved `Segmenter` to one file."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gridcrf
from gridcrf import Segmenter
from gridcrf.io import Picture
from gridcrf.io._nodata import measured
from gridcrf.io._options import Reading
from gridcrf.io._reading import Loader
from gridcrf_apps._terminal import by_frame, naming, note, report
from gridcrf_apps.cli._batch import Job
from gridcrf_apps.cli._inputs import open_image
from gridcrf_apps.cli._labelling import Counting, Labelling, check_mask_fits, write_probabilities

_ALIKE = 1.25  # Spacings within this factor make no difference to speak of.


class Predictor(NamedTuple):
    model: Segmenter
    reading: Reading

    @classmethod
    def load(cls, path: Path, solver: str | None, strength: float, reading: Reading) -> "Predictor":
        """With `solver` in place of the model's own, and `strength` times its own."""
        model = gridcrf.load(path)
        if not isinstance(model, Segmenter):
            raise ValueError(
                f"{path} holds a {type(model).__name__}, which labels sequences, not images"
            )
        model.set_params(solver=solver or model.solver, strength=strength * model.strength)
        if model.spacing is None:
            return cls(model, reading)
        if reading.volume is False:
            raise ValueError(f"{path} was fitted to volumes, so it cannot work page by page")
        return cls(model, reading._replace(volume=True))

    @property
    def usual_suffix(self) -> str:
        """That of the plainest format that holds the model's classes."""
        classes = self.model.classes_
        return ".png" if classes[0] >= 0 and classes[-1] <= 0xFFFF else ".tif"

    def open(self, path: Path, load: Loader | None = None) -> Picture:
        try:
            return open_image(path, self.reading, load)
        except ValueError as error:
            if self.model.spacing is None or not str(error).endswith("as a volume"):
                raise
            raise ValueError(f"{error}, but the model was fitted to volumes") from error

    def frames_of(self, path: Path, image: Picture) -> Picture:
        """The image, divided into the frames that the model takes."""
        if image.voxel and self.model.spacing is None:
            note(f"{path}: the model was fitted to pictures, so it works slice by slice.")
            return replace(image, is_volume=False)
        if image.voxel and not are_alike(image.voxel, self.model.spacing):
            note(f"{path}: its voxels have other proportions than those the model was fitted to.")
        return image

    def write(self, job: Job, counting: Counting, probabilities: Path | None) -> None:
        model, image = self.model, self.open(job.source)
        check_mask_fits(job.target, image)
        divided = self.frames_of(job.source, image)
        frames = list(map(measured, divided.frames()))
        with naming(image=job.source):
            labels = divided.joined(by_frame(job.source.name, model.predict, frames))
        labels = labels if labels.dtype.kind in "iu" else labels.astype(np.int64)
        found = Labelling(image, labels, model.classes_, model.class_colours_)
        line = counting.write_mask(job.source, job.target, found)
        if probabilities:
            shares = by_frame(job.source.name, model.predict_proba, frames)
            write_probabilities(probabilities, divided, shares)
        report(f"{line}, {len(np.unique(labels))} of {len(model.classes_)} classes")


def are_alike(spacing: object, other: object) -> bool:
    ratios = np.asarray(spacing, float) / np.asarray(other, float)
    return bool(ratios.max() < _ALIKE * ratios.min())
