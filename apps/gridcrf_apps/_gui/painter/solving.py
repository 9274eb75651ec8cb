"""From an annotation and settings to a segmentation. Every front end takes this one path."""

from collections.abc import Callable, Sequence
from threading import RLock
from typing import Any

from gridcrf import Scene, Segmentation, Segmenter
from gridcrf_apps._gui.painter.annotation import Annotation, Array
from gridcrf_apps._gui.painter.settings import FileName, Scope, Settings

Progress = Callable[[int, int], None]


class Scenes:
    """A `Scene` for each mode of one picture, or with `spacing` of one volume.

    The strokes' order is always passed on, so a result never depends on earlier calls. The latest
    results are cached. Calls from several threads take turns, and an exception that `progress`
    raises stops the work.
    """

    def __init__(self, pixels: Array, spacing: Sequence[float] | None = None) -> None:
        self._pixels, self._spacing = pixels, spacing
        self._lock = RLock()
        self._scenes: dict[tuple[FileName | None, Scope], Scene] = {}
        self._question: object = None
        self._answers: dict[object, Segmentation] = {}

    def scene(self, settings: Settings, progress: Progress | None = None) -> Scene:
        """The image's features for the mode of `settings`. They are computed on first use."""
        mode = settings.assist, settings.scope
        with self._lock:
            if mode not in self._scenes:
                scene = Scene(self._pixels, *mode, spacing=self._spacing, progress=progress)
                self._scenes[mode] = scene
            return self._scenes[mode]

    def preview(
        self, annotation: Annotation, settings: Settings, progress: Progress | None = None
    ) -> Segmentation:
        """The result at the scene's `preview_shape`."""
        return self._solve(Scene.preview, annotation, settings, progress)

    def segment(
        self, annotation: Annotation, settings: Settings, progress: Progress | None = None
    ) -> Segmentation:
        """The result at full size."""
        return self._solve(Scene.segment, annotation, settings, progress)

    def segmenter(
        self, annotation: Annotation, settings: Settings, progress: Progress | None = None
    ) -> Segmenter:
        """A model that finds what looks like the strokes, in other images too."""
        if not annotation.scribbles.any():
            raise ValueError("there is nothing to learn from: paint some strokes first")
        solver, strength, seed = settings.solver, settings.strength, settings.seed
        return self.scene(settings, progress).segmenter(
            annotation.scribbles, solver, strength=strength, seed=seed, progress=progress
        )

    def _solve(
        self,
        method: Callable[..., Any],
        annotation: Annotation,
        settings: Settings,
        progress: Progress | None,
    ) -> Segmentation:
        if not annotation.classes:
            raise ValueError("nothing is painted yet: paint a stroke on the object first")
        if annotation.box and settings.scope == "everywhere":
            raise ValueError("Everywhere takes no box: remove the box, or choose another mode")
        with self._lock:
            if self._question != (annotation.serial, settings):
                self._question, self._answers = (annotation.serial, settings), {}
            if method not in self._answers:
                self._answers[method] = method(
                    self.scene(settings, progress),
                    annotation.scribbles,
                    settings.solver,
                    box=annotation.box,
                    order=annotation.order,
                    strength=settings.strength,
                    seed=settings.seed,
                    progress=progress,
                )
            return self._answers[method]
