"""Segment one file from strokes or a box, without a window."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import gridcrf
from gridcrf import io
from gridcrf.support import ArgumentError
from gridcrf_apps._gui.painter.settings import Settings
from gridcrf_apps._gui.painter.stroke_files import holds_strokes, read_saved_strokes
from gridcrf_apps._measure.background import usual_background
from gridcrf_apps._outputs import save_with
from gridcrf_apps._terminal import by_frame, naming, note, report
from gridcrf_apps.cli._batch import Job
from gridcrf_apps.cli._labelling import Array, Colours, Labelling


def segment_image(
    job: Job,
    image: io.Image,
    scribbles: Path | None,
    box: Sequence[int] | None,
    unknown: str | None,
    flags: Mapping[str, Any],
    save_model: Path | None = None,
    background: tuple[int, ...] | None = None,
) -> Labelling:
    """`flags` are keywords of `gridcrf.segment`, which replace those in a file of strokes."""
    settings, order = Settings().overridden(**flags), None
    if scribbles is None:
        with naming(image=job.source):
            return Labelling.of_frames(image, _segment(image, None, None, box, settings), {})
    if unknown is None:
        saved = read_saved_strokes(scribbles, image)
        mask, box = io.Mask(saved.annotation.scribbles, saved.colours), saved.annotation.box
        order = saved.annotation.order if saved.annotation.order.any() else None
        settings = (saved.settings or settings).overridden(**flags)
        _warn_of_sheet(scribbles, mask)
        strokes, classes = mask.labels, None
    else:
        mask = io.read_mask(scribbles, image)
        strokes, classes = _renumbered(scribbles, mask, mask.class_named(unknown))
        if save_model and classes[1:].tolist() == [0]:
            raise ValueError(f"{scribbles} marks only class 0; --save-model needs another too")
    with naming(image=job.source, scribbles=scribbles):
        found = Labelling.of_frames(
            image, _segment(image, strokes, order, box, settings), mask.colours
        )
        if classes is not None:
            found = found._replace(labels=classes[found.labels], classes=classes[found.classes])
        if save_model:
            model = _learned_model(image, strokes, classes, mask.colours, settings)
            model.background = background or usual_background(
                found.classes.tolist(), [found.labels]
            )
            save_with(model.save, save_model, overwrite=job.overwrite)
            report(f"{save_model}: a model of {len(model.classes_)} classes")
    return found


def saved_keep(scribbles: Path, found: Labelling) -> tuple[int, ...] | None:
    """The classes that the cut-out kept when the strokes were saved, if any were chosen."""
    keep = read_saved_strokes(scribbles).keep if holds_strokes(scribbles) else None
    return tuple(label for label in found.classes.tolist() if label in (keep or ())) or None


def _segment(
    image: io.Image,
    strokes: Array | None,
    order: Array | None,
    box: Sequence[int] | None,
    settings: Settings,
) -> list["gridcrf.Segmentation"]:
    frames = image.frames()
    by_page: Any = [None] * len(frames)
    if strokes is not None:
        strokes = np.ma.filled(image.masked(np.broadcast_to(strokes, image.grid)), 0)
        by_page = strokes.reshape(len(frames), *frames[0].grid)
        bare = [number for number, each in enumerate(by_page, start=1) if not each.any()]
        if box is None and 0 < len(bare) < len(frames):
            advice = "for strokes on a few slices to label all of them, pass --volume"
            raise ArgumentError("scribbles", f"has no strokes on page {bare[0]}: {advice}")

    def solve(at: int, progress: Any) -> "gridcrf.Segmentation":
        options = {"box": box, "order": order, "spacing": image.voxel, **settings._asdict()}
        return gridcrf.segment(frames[at].filled(), by_page[at], progress=progress, **options)

    return by_frame("Segmenting", solve, range(len(frames)))


def _learned_model(
    image: io.Image,
    strokes: Array,
    classes: Array | None,
    colours: Colours,
    settings: Settings,
) -> "gridcrf.Segmenter":
    """From the strokes of the first frame, with the strength and the solver that were used."""
    frame = image.frames()[0]
    scene = gridcrf.Scene(frame.filled(), scope="everywhere", spacing=frame.voxel)
    scribbles = np.ma.filled(frame.masked(strokes.reshape(-1, *frame.grid)[0]), 0)
    model = scene.segmenter(
        scribbles, settings.solver, strength=settings.strength, seed=settings.seed
    )
    if classes is not None:
        model.classes_ = classes[model.classes_]
    model.class_colours_ = dict(colours)
    return model


def _warn_of_sheet(path: Path, strokes: io.Mask) -> None:
    classes, areas = np.unique(strokes.labels, return_counts=True)
    largest, share = classes[areas.argmax()], areas.max() / areas.sum()
    if largest != 0 and share > 0.5:
        note(
            f"{path}: the stroke of class {largest} covers {share:.0%} of the picture. If it "
            f"stands for unmarked pixels, pass --unknown {largest}."
        )


def _renumbered(path: Path, mask: io.Mask, unknown: int) -> tuple[Array, Array]:
    """Strokes in which 0 is unmarked, and the class for which each of their labels stands."""
    is_marked = mask.labels != unknown
    if is_marked.all():
        raise ValueError(f"{path} has no pixel of the class {unknown} that --unknown names")
    classes = np.unique(mask.labels[is_marked])
    # With one class, the rest is labelled 0, unless that is the class.
    rest = np.array([0 in classes], classes.dtype)
    return (np.searchsorted(classes, mask.labels) + 1) * is_marked, np.append(rest, classes)
