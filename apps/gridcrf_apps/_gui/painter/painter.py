"""`Painter`: all that the window does, with no window."""

import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import imagecodecs
import numpy as np
from numpy.typing import ArrayLike

import gridcrf
from gridcrf import Scene, Segmentation
from gridcrf.io import write_mask
from gridcrf.io._depth import Pixels
from gridcrf.io._names import CUTOUT_SUFFIXES, MASK_SUFFIXES
from gridcrf.io._nodata import measured
from gridcrf.io._palette import Colour
from gridcrf_apps._cutouts import may_be_soft, write_cutout
from gridcrf_apps._gui.painter import arguments, rendering
from gridcrf_apps._gui.painter.arguments import FileName
from gridcrf_apps._gui.painter.cancelling import SolverChoice, cancellable
from gridcrf_apps._gui.painter.marks import History, Marks, blank, brush
from gridcrf_apps._gui.painter.rendering import Box, SoftEdge, View, Viewport
from gridcrf_apps._gui.painter.stroke_files import read_marks, write_marks
from gridcrf_apps._outputs import check_distinct

Scope = Literal["object", "everywhere"]


class _Settings(NamedTuple):
    solver: SolverChoice
    strength: float
    seed: int
    assist: FileName | None
    scope: Scope


class Painter:
    """Paint strokes on an image and follow its segmentation, in a notebook or behind any GUI.

    The image's features are computed once, so each stroke is answered quickly. One thread may call
    `preview`, `segment` and `save` while another goes on painting: each works on the strokes as
    they were when it began.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array, or the name of an image file
    scribbles : (H, W) integers, or the name of a file of strokes, optional
        Strokes to start from. 0 is unmarked.
    box, solver, strength, seed, assist, scope
        As for `gridcrf.segment`, but inside a box is always class 1, and outside it class 2.

    Attributes
    ----------
    solver, strength, seed, assist, scope
        They may be changed at any time, and are checked when they are used.
    """

    def __init__(
        self,
        image: ArrayLike | FileName,
        scribbles: ArrayLike | FileName | None = None,
        solver: SolverChoice = None,
        *,
        box: ArrayLike | None = None,
        strength: float = 1.0,
        seed: int = 0,
        assist: FileName | None = None,
        scope: Scope = "object",
    ) -> None:
        arguments.check_settings(solver, strength, seed)
        self.solver, self.strength, self.seed = solver, strength, seed
        self.assist, self.scope = assist, scope
        self._picture = arguments.as_picture(image)
        self._source = Path(image).resolve() if isinstance(image, str | os.PathLike) else None
        self._scenes: dict[tuple[FileName | None, Scope], Scene] = {}
        self._colours: dict[int, Colour] = {}
        self._keep: frozenset[int] | None = None
        self._latest: tuple[object, Segmentation] | None = None
        self._history = History(blank(self.shape))
        if scribbles is not None:
            self.load(scribbles)
        if box is not None:
            self.box = box
        self._history = History(self._history.marks)
        self._saved = self._history.marks.serial

    @property
    def shape(self) -> tuple[int, int]:
        """(H, W)."""
        return self._picture.shape

    @property
    def scribbles(self) -> Pixels:
        """The strokes, as a read-only (H, W) array that later strokes do not alter."""
        return self._history.marks.strokes

    @property
    def classes(self) -> tuple[int, ...]:
        """The classes that are marked. One alone means: this, and the rest."""
        return self._history.marks.classes

    @property
    def box(self) -> Box | None:
        """(top, left, bottom, right) around the object, or None. Setting it can be undone."""
        return self._history.marks.box

    @box.setter
    def box(self, box: ArrayLike | None) -> None:
        self._history.record(Marks(self.scribbles, arguments.as_box(box, self.shape)))

    @property
    def keep(self) -> frozenset[int]:
        """The classes that the cut-out keeps. Until it is set, or once set to None, the lowest."""
        return frozenset(self.classes[:1] or [1]) if self._keep is None else self._keep

    @keep.setter
    def keep(self, classes: Iterable[int] | None) -> None:
        self._keep = (
            None if classes is None else frozenset(arguments.as_class("keep", k) for k in classes)
        )

    @property
    def unsaved(self) -> bool:
        """Whether there are marks other than those last saved, loaded or given at the start."""
        return self._history.marks.serial != self._saved and bool(self.classes)

    def paint(self, points: ArrayLike, label: int, *, radius: float = 4) -> None:
        """Drag a round brush of class `label` through (row, column) `points`, as one stroke."""
        self._stroke(points, arguments.as_class("label", label), radius)

    def erase(self, points: ArrayLike, *, radius: float = 4) -> None:
        """Like `paint`, but leave the pixels unmarked."""
        self._stroke(points, 0, radius)

    def clear(self) -> None:
        """Remove all strokes and the box. It can be undone."""
        self._history.record(blank(self.shape))

    def undo(self) -> bool:
        """Take back the last change to the strokes or the box. Return whether there was one."""
        return self._history.undo()

    def redo(self) -> bool:
        """Repeat what was last undone. Return whether there was anything."""
        return self._history.redo()

    def load(self, scribbles: ArrayLike | FileName) -> None:
        """Replace all marks by an array of strokes, or by a file's strokes and box."""
        box, colours = None, {}
        if isinstance(scribbles, str | os.PathLike):
            found, box = read_marks(Path(scribbles), self._picture)
            scribbles, colours = found.labels, dict(found.colours)
        strokes = arguments.as_strokes(scribbles, self.shape)
        self._history.record(Marks(strokes, arguments.as_box(box, self.shape)))
        self._colours = {label: colour for label, colour in colours.items() if label}
        self._saved = self._history.marks.serial

    def preview(self, *, cancelled: Callable[[], bool] | None = None) -> Segmentation:
        """Segment at no more than about 640x480 pixels' worth of resolution.

        The result is a `Segmentation` that also has the solver's `energy` and `seconds`. If
        `solver` is set, `cancelled` is asked before each of its iterations, and a true answer
        raises `concurrent.futures.CancelledError`.
        """
        question = marks, settings = self._history.marks, self._settings()
        if (latest := self._latest) and latest[0] == question:
            return latest[1]
        solver, strength, seed = cancellable(settings.solver, cancelled), *settings[1:3]
        found = self._scene(settings).preview(
            marks.strokes, solver, box=marks.box, strength=strength, seed=seed
        )
        self._latest = question, found
        return found

    def segment(self) -> Segmentation:
        """Segment at full size, as `gridcrf.segment` does."""
        return self._segment(self._history.marks, self._settings())

    def picture(self, view: View = "overlay") -> Pixels:
        """Return 8-bit RGB at the preview's size: "overlay", "uncertainty", "cutout" or "photo"."""
        if view not in get_args(View):
            raise ValueError(f"view must be one of {', '.join(get_args(View))}, got {view!r}")
        height, width = self._scene(self._settings()).preview_shape
        viewport = Viewport.whole(self.shape, (height, width))
        frame, table = self._photo.frame(viewport), rendering.colour_table(self._colours)
        if self.classes and view == "cutout":
            frame = self._photo.cut_out(viewport, self._soft_edge(self.preview(), self.keep))
        elif self.classes:
            frame = rendering.draw_result(frame, viewport, self.preview(), view, table, self.keep)
        if view != "cutout":
            rendering.draw_strokes(frame, rendering.sample_strokes(self.scribbles, viewport), table)
            if self.box:
                rendering.draw_box(frame, viewport, self.box)
        return np.ascontiguousarray(frame[..., :3])

    def save(
        self,
        *,
        mask: FileName | None = None,
        cutout: FileName | None = None,
        strokes: FileName | None = None,
        model: FileName | None = None,
        soft: bool = True,
    ) -> list[str]:
        """Write any of the full-size mask, the transparent cut-out, and the strokes with the box.

        Files of these names are replaced. The strokes, a PNG, are written first, so that no
        failure of the rest can lose them. Returns a note on each conversion that a format needed.
        The cut-out's edge is from `gridcrf.matte` if it is `soft`. `model`, a .npz, is for
        `gridcrf.load`: it finds what looks like the strokes, as `scope="everywhere"` does.
        """
        paths = [
            arguments.as_path("mask", mask, MASK_SUFFIXES),
            arguments.as_path("cutout", cutout, CUTOUT_SUFFIXES),
            arguments.as_path("strokes", strokes, (".png",)),
            arguments.as_path("model", model, (".npz",)),
        ]
        files = [path.resolve() for path in paths if path]
        if not files or len(set(files)) < len(files):
            raise ValueError("save needs a file for any of its results, and another for each")
        check_distinct(paths, [self._source])
        marks, keep, settings = self._history.marks, self.keep, self._settings()
        if paths[2]:
            write_marks(paths[2], marks, self._colours)
            self._saved = marks.serial
        if paths[3]:
            segmenter = self._scene(settings).segmenter(marks.strokes)
            segmenter.class_colours_ = dict(self._colours)
            segmenter.save(paths[3])
        if not (mask or cutout):
            return []
        labels, notes = self._segment(marks, settings).labels, []
        if paths[0]:
            notes += write_mask(paths[0], labels, self._colours, self._picture)
        if paths[1]:
            notes += write_cutout(paths[1], self._picture, labels, keep, soft)
            if not np.isin(labels, list(keep)).any():
                notes.append(f"{cutout}: it is empty, because no pixel has a class that is kept.")
        return notes

    def widget(self, class_names: Iterable[str] | None = None) -> Any:
        """Return an anywidget on which to paint in a notebook. It needs the "notebook" extra.

        `class_names` are those of classes 1, 2 and so on: by default "object" and "background".
        The widget's `mask` is the labels at full size, and its `refresh()` shows changes that were
        made from Python.
        """
        from gridcrf_apps._gui.notebook import painter_widget

        return painter_widget(self, class_names, rendering.colour_table(self._colours))

    def _repr_png_(self) -> bytes:
        return bytes(imagecodecs.png_encode(self.picture()))

    def _settings(self) -> _Settings:
        return _Settings(self.solver, self.strength, self.seed, self.assist, self.scope)

    def _scene(self, settings: _Settings) -> Scene:
        """One for each mode, since each remembers the corrections that were made in it."""
        mode = settings.assist, settings.scope
        if mode not in self._scenes:
            self._scenes[mode] = Scene(self._pixels, *mode)
        return self._scenes[mode]

    @property
    def _is_prepared(self) -> bool:
        return (self.assist, self.scope) in self._scenes

    @cached_property
    def _pixels(self) -> Pixels:
        return measured(self._picture)

    @cached_property
    def _photo(self) -> rendering.Photo:
        return rendering.Photo(self._pixels)

    def _segment(self, marks: Marks, settings: _Settings) -> Segmentation:
        solver, strength, seed = settings[:3]
        return self._scene(settings).segment(
            marks.strokes, solver, box=marks.box, strength=strength, seed=seed
        )

    def _soft_edge(self, result: Segmentation, keep: frozenset[int]) -> SoftEdge:
        """What `save` would cut out, at the size of `result`."""
        kept = np.isin(result.labels, list(keep))
        pixels = rendering.reduced(self._pixels, (kept.shape[0], kept.shape[1]))
        if not may_be_soft(self._picture):
            return SoftEdge(kept.astype(np.float32), pixels)
        alpha = gridcrf.matte(pixels, kept)
        return SoftEdge(alpha, gridcrf.unmix(pixels, alpha))

    def _stroke(self, points: ArrayLike, label: int, radius: float) -> None:
        strokes = self.scribbles.astype(
            np.promote_types(self.scribbles.dtype, np.min_scalar_type(label))
        )
        brush(strokes, arguments.as_points(points), label, arguments.as_amount("radius", radius))
        self._history.record(Marks(strokes, self.box))
