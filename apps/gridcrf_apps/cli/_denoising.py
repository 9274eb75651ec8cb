"""Denoise one file, frame by frame, and write and print all that was asked for."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gridcrf import Restoration, restore
from gridcrf.io import Picture, check_fits, read_missing, write_pictures
from gridcrf.io._depth import Pixels, full_scale, rescale, value_range
from gridcrf.io._names import ARRAY_SUFFIXES, suffix_of
from gridcrf.io._nodata import with_nodata
from gridcrf.io._options import Reading
from gridcrf.support import atomic_write
from gridcrf_apps._plots.screen import page_name, telling_page
from gridcrf_apps._terminal import by_frame, note, report
from gridcrf_apps.cli._batch import Job
from gridcrf_apps.cli._denoising_notes import advice, is_unchanged, noting_warnings, summary
from gridcrf_apps.cli._inputs import open_pictures
from gridcrf_apps.cli._references import Reference, Scores, read_references, values_of


class SideFiles(NamedTuple):
    """The optional inputs and outputs of ``gridcrf denoise``."""

    mask: Path | None
    reference: Path | None
    figure: Path | None
    uncertainty: Path | None


def denoise_file(
    job: Job, reading: Reading, side: SideFiles, settings: Mapping[str, Any], *, as_floats: bool
) -> list[Scores]:
    """Do one job. `settings` are keywords of `gridcrf.restore`."""
    stored = open_pictures(job.source, reading)
    pictures = [picture.without_palette() for picture in stored]
    check_fits(job.target, pictures)
    if side.uncertainty:
        check_fits(side.uncertainty, [p.derived(np.empty(p.grid, bool)) for p in pictures])
    references = read_references(side.reference, pictures, reading) if side.reference else []
    if as_floats:
        pictures = list(map(in_floats, pictures))

    done = _restored(job, pictures, side, settings)
    images = (with_nodata(r.image, frame) if r else frame.pixels for frame, r in done)
    cleaned = [replace(p, pixels=joined) for p, joined in _joined(pictures, images)]
    notes = write_pictures(job.target, cleaned)
    if any(picture.palette is not None for picture in stored) and suffix_of(job.target) != ".gif":
        notes.append(f"{job.target}: written without a palette, which would put noise back.")
    if side.uncertainty:
        deviations = (r.std if r else np.zeros_like(frame.pixels, np.float32) for frame, r in done)
        notes += _write_uncertainty(side.uncertainty, list(_joined(pictures, deviations)))
    if side.figure:
        reference = references[0] if references else None
        _write_figure(side.figure, job.source.name, pictures[0], cleaned[0], reference)

    for line in notes:
        note(line)
    report(f"{job.target}: {summary(pictures, [result for _, result in done if result])}")
    if side.mask is None:
        _warn_if_idle(job.target, [(frame, r) for frame, r in done if r], settings)
    return _scored(references, pictures, cleaned)


def _restored(
    job: Job, pictures: list[Picture], side: SideFiles, settings: Mapping[str, Any]
) -> list[tuple[Picture, Restoration | None]]:
    """Each frame, and its result unless it has no data."""
    frames = [
        pair
        for picture in pictures
        for pair in gaps_of(picture, read_missing(side.mask, picture) if side.mask else None)
    ]

    def clean(pair: tuple[Picture, Pixels | None], progress: Any) -> Restoration | None:
        frame, gaps = pair
        if (void := frame.void()) is not None and void.all():
            return None
        return restore(
            frame.pixels,
            mask=gaps,
            spacing=frame.voxel,
            uncertainty=side.uncertainty is not None,
            progress=progress,
            **settings,
        )

    with noting_warnings(job.target):
        results = by_frame(job.source.name, clean, frames)
    if not any(results):
        raise ValueError(f"{job.source} has no data at any pixel")
    return [(frame, result) for (frame, _), result in zip(frames, results, strict=True)]


def _warn_if_idle(
    target: Path, done: list[tuple[Picture, Restoration]], settings: Mapping[str, Any]
) -> None:
    if settings["strength"] and all(is_unchanged(*pair) for pair in done):
        note(f"{target}: {advice(done[0][1].noise, settings)}")
    elif not settings["strength"] and not settings["colour_strength"]:
        note(f"{target}: --strength 0 removes no noise. It only fills in missing pixels.")


def _scored(
    references: list[Reference], before: list[Picture], after: list[Picture]
) -> list[Scores]:
    scores = [
        score
        for reference, *pair in zip(references, before, after, strict=False)
        for score in reference.scores(*pair)
    ]
    for number, score in enumerate(scores):
        report(f"page {number + 1}: {score}" if len(scores) > 1 else str(score))
    return scores


def gaps_of(picture: Picture, missing: Pixels | None) -> Iterator[tuple[Picture, Pixels | None]]:
    """Each frame, and which of its values are missing or have no data."""
    for index in np.ndindex(picture.series_shape):
        frame = picture.part(index)
        gaps = frame.absent()
        if missing is not None:
            marked = np.broadcast_to(missing, picture.grid)[index]
            if gaps is not None:
                marked = gaps | (marked[..., None] if frame.has_channels else marked)
            gaps = marked
        yield frame, gaps


def _joined(pictures: list[Picture], frames: Iterator[Any]) -> Iterator[tuple[Picture, Pixels]]:
    for picture in pictures:
        yield picture, picture.joined([next(frames) for _ in np.ndindex(picture.series_shape)])


def in_floats(picture: Picture) -> Picture:
    """With the same values, but for alpha, which floats hold from 0 to 1."""
    picture = picture.displayed()
    alpha, native = picture.alpha, dict(picture.native)
    alpha = None if alpha is None else (alpha / full_scale(alpha.dtype)).astype(np.float32)
    if "NIFTI" in native:
        native["NIFTI"] = native["NIFTI"]._replace(scaling=None)
    return replace(picture, pixels=picture.pixels.astype(np.float32), alpha=alpha, native=native)


def _write_uncertainty(path: Path, deviations: list[tuple[Picture, Pixels]]) -> list[str]:
    pictures = []
    for picture, values in deviations:
        absent = picture.absent()
        values = values if absent is None else np.where(absent, np.nan, values)
        derived = picture.derived(values, nodata=None if absent is None else np.nan)
        pictures.append(replace(derived, stored=picture.stored))
    if suffix_of(path) in ARRAY_SUFFIXES:
        return write_pictures(path, pictures)
    grey = np.nan_to_num(pictures[0].with_channel_axis().mean(axis=-1))
    white = float(grey.max()) or value_range(grey)[1]
    notes = write_pictures(path, [pictures[0].derived(rescale(grey, (0, white), np.uint8))])
    return [
        *notes,
        f"{path}: white is a deviation of {white:.3g}; a .tif or .npy keeps the values.",
    ]


def _write_figure(
    path: Path, title: str, before: Picture, after: Picture, reference: Reference | None
) -> None:
    from gridcrf_apps._plots.before_and_after import before_and_after

    index, ratio = telling_page(after), reference.ratio if reference else 1
    figure = before_and_after(
        *(values_of(picture.part(index), ratio) for picture in (before, after)),
        reference=values_of(reference.picture.part(index)) if reference else None,
        title=title.replace("\n", "\\n") + page_name(after, index),
    )
    with atomic_write(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower())
