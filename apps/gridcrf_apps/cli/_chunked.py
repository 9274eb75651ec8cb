"""The commands' work on files that are not held in memory."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np

import gridcrf.dask
from gridcrf import Restoration
from gridcrf.io import Picture, read_missing
from gridcrf.io._lazy import check_room, in_chunks, save_pictures
from gridcrf.io._masks import mask_picture
from gridcrf.io._nodata import measured, with_nodata
from gridcrf.io._options import Reading
from gridcrf.io._partners import on_grid, read_partner
from gridcrf.io._zarr_writing import Run
from gridcrf_apps._terminal import note, report
from gridcrf_apps.cli._batch import Job
from gridcrf_apps.cli._denoising import gaps_of, in_floats
from gridcrf_apps.cli._denoising_notes import advice, is_unchanged, noting_warnings
from gridcrf_apps.cli._inputs import loader_for, open_pictures
from gridcrf_apps.cli._labelling import Labelling
from gridcrf_apps.cli._scheduling import scheduling

if TYPE_CHECKING:
    from gridcrf_apps.cli._predicting import Predictor
    from gridcrf_apps.cli._refining import Problem

_GLANCE = 1024


def denoise_in_chunks(
    job: Job,
    reading: Reading,
    mask: Path | None,
    settings: Mapping[str, Any],
    scheduler: str | None,
    *,
    as_floats: bool,
) -> None:
    """Do one job. `settings` are keywords of `gridcrf.dask.denoise`."""
    pictures = [p.without_palette() for p in open_pictures(job.source, reading, in_chunks)]
    pictures = list(map(in_floats, pictures)) if as_floats else pictures
    check_room(job.target, pictures)
    cleaned, first = [], None
    with scheduling(scheduler, job.source.name) as run:
        with noting_warnings(job.target):
            for picture in pictures:
                missing, frames = _missing_pixels(mask, picture) if mask else None, []
                for frame, gaps in gaps_of(picture, missing):
                    found = gridcrf.dask.restore(
                        frame.pixels, mask=gaps, spacing=frame.voxel, **settings
                    )
                    frames.append(with_nodata(found.image, frame))
                    first = first or (frame, found)
                cleaned.append(replace(picture, pixels=picture.joined(frames)))
        assert first
        # Before the result is saved, as it may take the place of its input.
        is_same = mask is None and is_unchanged(*_middle_of(*first))
        notes = save_pictures(job.target, cleaned, run)
    _finish(job.target, cleaned[0], notes, f", {first[1].description}")
    if is_same:
        note(f"{job.target}: {advice(first[1].noise, settings)}")


def _middle_of(frame: Picture, result: Restoration) -> tuple[Picture, Restoration]:
    """One chunk, which is computed again."""
    crop = tuple(slice(n // 2, n // 2 + _GLANCE // len(frame.grid) ** 2) for n in frame.grid)
    before, after = np.asarray(frame.pixels[crop]), np.asarray(result.image[crop])
    hidden = None if frame.hidden is None else np.asarray(frame.hidden[crop])
    return replace(frame, pixels=before, alpha=None, hidden=hidden), replace(result, image=after)


def refine_in_chunks(problem: "Problem", job: Job, scheduler: str | None) -> None:
    with scheduling(scheduler, job.source.name) as run:
        with problem.advising_flags():
            frames: Any = [
                gridcrf.dask.refine(*frame, **problem.settings) for frame in problem.frames()
            ]
        values, image = problem.values, problem.image
        if problem.is_mask:
            ends = np.array(da.compute(values.min(), values.max()))
        else:
            ends = np.array([0, max(values.shape[len(image.grid) :], default=2) - 1])
        _save_labels(job.target, Labelling(image, image.joined(frames), ends, problem.colours), run)


def predict_in_chunks(predictor: "Predictor", job: Job, scheduler: str | None) -> None:
    model, image = predictor.model, predictor.open(job.source, in_chunks)
    divided = predictor.frames_of(job.source, image)
    with scheduling(scheduler, job.source.name) as run:
        frames: Any = [gridcrf.dask.predict(model, measured(each)) for each in divided.frames()]
        found = Labelling(image, divided.joined(frames), model.classes_, model.class_colours_)
        _save_labels(job.target, found, run)


def _save_labels(target: Path, found: Labelling, run: Run) -> None:
    labels = found.labels if found.labels.dtype.kind in "iu" else found.labels.astype("int64")
    ends = int(found.classes[0]), int(found.classes[-1])
    picture, notes = mask_picture(target, labels, ends, found.colours, found.image)
    _finish(target, picture, save_pictures(target, [picture], run) + notes)


def _missing_pixels(path: Path, image: Picture) -> Any:
    if loader_for([path], path, None) is None:
        return da.asarray(read_missing(path, image))
    mask = on_grid(path, read_partner(path, image, in_chunks), image, 2)
    return (mask.with_channel_axis() != 0).any(axis=-1)


def _finish(target: Path, picture: Picture, notes: list[str], found: str = "") -> None:
    for line in notes:
        note(line)
    report(f"{target}: {picture.summary()}, in chunks{found}")
