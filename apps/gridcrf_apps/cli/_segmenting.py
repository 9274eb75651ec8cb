"""Segment one file from strokes or a box, without a window."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import gridcrf
from gridcrf.io import Mask, Picture, read_mask
from gridcrf.io._depth import Pixels
from gridcrf.io._nodata import measured
from gridcrf_apps._gui.painter.settings import Settings
from gridcrf_apps._gui.painter.stroke_files import read_saved_strokes
from gridcrf_apps._terminal import by_frame, naming, note, report
from gridcrf_apps.cli._labelling import Labelling


def segment_picture(
    image: Picture,
    scribbles: Path | None,
    box: Sequence[int] | None,
    unknown: str | None,
    flags: Mapping[str, Any],
    save_model: Path | None = None,
) -> tuple[Labelling, int]:
    """The result, and the class that a cut-out keeps by default."""
    settings, order = Settings().overridden(**flags), None
    if scribbles is None:
        found = _segment(image, None, None, box, settings)
        return Labelling.of_frames(image, found, {}), 1
    if unknown is None:
        saved = read_saved_strokes(scribbles, image)
        mask, order, box = (
            Mask(saved.marks.scribbles, saved.colours),
            saved.marks.order,
            saved.marks.box,
        )
        settings = (saved.settings or settings).overridden(**flags)
        _warn_of_sheet(scribbles, mask)
        strokes, classes = mask.labels, None
    else:
        mask = read_mask(scribbles, image)
        strokes, classes = _renumbered(scribbles, mask, mask.class_named(unknown))
        if save_model and classes[1:].tolist() == [0]:
            raise ValueError(f"{scribbles} marks only class 0; --save-model needs another too")
    with naming(scribbles=scribbles):
        result = Labelling.of_frames(
            image, _segment(image, strokes, order, box, settings), mask.colours
        )
    if save_model:
        _save_model(save_model, image, strokes, classes, mask.colours, settings)
    if classes is not None:
        result = result._replace(labels=classes[result.labels], classes=classes[result.classes])
    return result, int(min(set(result.classes.tolist()) - {0}, default=0))


def _segment(
    image: Picture,
    strokes: Pixels | None,
    order: Pixels | None,
    box: Sequence[int] | None,
    settings: Settings,
) -> list["gridcrf.Segmentation"]:
    frames, void = image.frames(), image.void()
    marks: Any = [None] * len(frames)
    if strokes is not None:
        strokes = np.broadcast_to(
            strokes if void is None else np.where(void, 0, strokes), image.grid
        )
        marks = strokes.reshape(len(frames), *frames[0].grid)
        bare = [number for number, each in enumerate(marks, start=1) if not each.any()]
        if box is None and 0 < len(bare) < len(frames):
            raise ValueError(
                f"scribbles has no strokes on page {bare[0]}: for strokes on a few slices to label "
                "all of them, pass --volume"
            )

    def solve(at: int, progress: object) -> "gridcrf.Segmentation":
        # Only a file of one frame has an order, and it serves all the frames.
        ordered = order if order is not None and order.any() else None
        return gridcrf.segment(
            measured(frames[at]),
            marks[at],
            box=box,
            order=ordered,
            spacing=image.voxel,
            **settings._asdict(),
        )

    return by_frame("Segmenting", solve, range(len(frames)))


def _save_model(
    path: Path,
    image: Picture,
    strokes: Pixels,
    classes: Pixels | None,
    colours: Mapping[int, Any],
    settings: Settings,
) -> None:
    """From the strokes of the first frame."""
    frame = image.frames()[0]
    scene = gridcrf.Scene(measured(frame), scope="everywhere", spacing=frame.voxel)
    marks, void = strokes.reshape(-1, *frame.grid)[0], frame.void()
    model = scene.segmenter(
        marks if void is None else np.where(void, 0, marks),
        settings.solver,
        strength=settings.strength,
        seed=settings.seed,
    )
    if classes is not None:
        model.classes_ = classes[model.classes_]
    model.class_colours_ = dict(colours)
    model.save(path)
    report(f"{path}: a model of {len(model.classes_)} classes")


def _warn_of_sheet(path: Path, strokes: Mask) -> None:
    classes, areas = np.unique(strokes.labels, return_counts=True)
    largest, share = classes[areas.argmax()], areas.max() / areas.sum()
    if largest != 0 and share > 0.5:
        note(
            f"{path}: the stroke of class {largest} covers {share:.0%} of the picture. If it "
            f"stands for unmarked pixels, pass --unknown {largest}."
        )


def _renumbered(path: Path, mask: Mask, unknown: int) -> tuple[Pixels, Pixels]:
    """Strokes in which 0 is unmarked, and the class for which each of their labels stands."""
    is_marked = mask.labels != unknown
    if is_marked.all():
        raise ValueError(f"{path} has no pixel of the class {unknown} that --unknown names")
    classes = np.unique(mask.labels[is_marked])
    # With one class, the rest is labelled 0, unless that is the class.
    rest = np.array([0 in classes], classes.dtype)
    return (np.searchsorted(classes, mask.labels) + 1) * is_marked, np.append(rest, classes)
