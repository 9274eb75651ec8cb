"""A document on a screen: it is solved in the background, and a status line says what to do."""

import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from threading import RLock
from typing import NamedTuple

import gridcrf
from gridcrf import Segmentation
from gridcrf.support import ArgumentError
from gridcrf_apps._cutouts import may_be_soft
from gridcrf_apps._gui.painter.annotation import Annotation, Array
from gridcrf_apps._gui.painter.document import Document
from gridcrf_apps._gui.painter.rendering import Renderer, SoftEdge, View, soft_edge
from gridcrf_apps._gui.painter.settings import Settings
from gridcrf_apps._gui.painter.viewport import Viewport
from gridcrf_apps._gui.painter.worker import Task, Worker
from gridcrf_apps._terminal import describe, printable

_COARSEST = 2  # Screen pixels across one of the preview's. Beyond that, the full size is solved.
_SUBJECTS = {"scribbles": "what you painted", "box": "the box", "image": "the picture"}
_FIRST_HINTS = {
    "object": "Paint a stroke on the object.",
    "everywhere": "Paint on one example, and all that looks like it is found.",
    "assisted": "Click on the object.",
}
_HINTS = {
    "overlay": "Paint where the outline is wrong. Zoom in for fine work.",
    "uncertainty": "Bright places are uncertain: a stroke there helps most.",
    "cutout": "This is the cut-out, as it will be saved.",
    "photo": "The result is hidden.",
}
_ONE_CLASS_HINT = "Paint on what is missing, or choose another class and paint on what is too much."


class Status(NamedTuple):
    text: str
    is_error: bool = False


class Editor:
    """Follows every change of a document, whoever makes it. The window and the widget both use one.

    A change is answered first by a preview. The full size and the cut-out's soft edge follow only
    when a `frame` would show them.

    Parameters
    ----------
    on_update
        Called, on any thread, when the frames or the status have changed.
    soft
        Whether the cut-out's edge is soft.
    """

    def __init__(
        self, document: Document, on_update: Callable[[], None] = lambda: None, soft: bool = True
    ) -> None:
        self.document, self.soft, self._on_update = document, soft, on_update
        self.renderer, self.worker = Renderer(document), Worker(self.update)
        self.revision = 0  # It grows whenever the frames may have changed.
        self.result: Segmentation | None = None  # Of earlier strokes, until the next one comes.
        self.preview: Segmentation | None = None
        self._edge: SoftEdge | None = None
        self._lock = RLock()
        self._question: object = None
        self._solving: Task | None = None
        self._compiling: dict[str, Task] = {}
        self._may_refine = False
        self._message: Status | None = None

    def start(self) -> None:
        """Solve the document as it is, and again after every change."""
        self.document.observe(self._follow)
        self._follow()

    def frame(self, viewport: Viewport, view: View) -> Array:
        """8-bit RGB, from the best result that there is now."""
        with self._lock:
            result, edge = self.result, self._edge
            if edge and edge.keep != self.document.keep:
                edge = self._edge = None
            solving = self._solving
            if result and self._may_refine and view != "photo":
                self._refine(result, viewport, view)
        if self._solving is not solving:
            self._on_update()  # There is a new activity.
        return self.renderer.frame(viewport, view, result, edge)

    def activity(self, patience: float = 0) -> str | None:
        """What is being worked on, once that has taken `patience` seconds."""
        for task in self.worker.tasks:
            if not task.cancelled and time.monotonic() - task.began >= patience:
                return task.activity
        return None

    def status(self, view: View) -> Status:
        """The latest message, or else a hint."""
        classes = self.document.classes
        if self._message:
            return self._message
        if not classes:
            return Status(_FIRST_HINTS.get(self.document.settings.mode, ""))
        return Status(_ONE_CLASS_HINT if len(classes) == 1 and view == "overlay" else _HINTS[view])

    def say(self, text: str, is_error: bool = False) -> None:
        """Show a message until the strokes or the settings next change."""
        if self._message != (message := Status(printable(text), is_error)):
            self._message = message
            self.update()

    def fail(self, error: Exception) -> None:
        self.say(explain(error), is_error=True)

    def cancel(self) -> None:
        """Stop all work, as the user asks to."""
        with self._lock:
            tasks = [task for task in self.worker.tasks if not task.cancelled]
            for task in tasks:
                task.cancelled = True
            if self._solving in tasks and self.preview is None:
                self.result = None  # It belongs to earlier strokes.
        if tasks:
            self.say("Cancelled. Your strokes are kept, and the next change solves again.")

    def close(self) -> None:
        """Stop solving and compiling. Other tasks, such as saving, go on."""
        with self._lock:
            for task in filter(None, (self._solving, *self._compiling.values())):
                task.cancelled = True

    def update(self) -> None:
        """Have the frames drawn again, as after a change to the `renderer`."""
        with self._lock:
            self.revision += 1
        self._on_update()

    def _follow(self) -> None:
        with self._lock:
            annotation, settings = self.document.annotation, self.document.settings
            if self._question != (annotation.serial, settings):
                self._question, self._message = (annotation.serial, settings), None
                self.preview = None
                if not annotation.classes:
                    self.result = None
                self._compile("learn" if settings.scope == "everywhere" else "segment")
                self._start("Solving…", partial(self._solve_preview, annotation, settings))
        self.update()

    def _compile(self, kernels: str) -> None:
        """In child processes, since Numba's compiler stops all threads of its own for seconds.

        It is a task of its own, so that strokes do not start it again.
        """

        def work(task: Task) -> None:
            activity = "Compiling for this machine, once only… You can paint on."
            with suppress(OSError):  # Without a cache, the solver compiles for itself.
                gridcrf.warmup(kernels, progress=lambda *_: self._announce(task, activity))

        if kernels not in self._compiling or self._compiling[kernels].cancelled:
            self._compiling[kernels] = self.worker.submit("Solving…", work)

    def _refine(self, result: Segmentation, viewport: Viewport, view: View) -> None:
        document = self.document
        enlargement = max(document.shape) / max(result.labels.shape)
        if enlargement > 1 and enlargement * viewport.zoom > _COARSEST:
            work = partial(self._solve_full_size, document.annotation, document.settings)
            self._start("Solving at full size…", work)
        elif view == "cutout" and self.soft and not self._edge and may_be_soft(document.image):
            self._start("Softening the edge…", partial(self._soften, result))

    def _start(self, activity: str, work: Callable[[Task], None]) -> None:
        """Replace the solving task. The `work` ends by calling `_finish`, unless it fails."""

        def run(task: Task) -> None:
            try:
                work(task)
            except CancelledError:
                pass
            except Exception as error:
                with self._lock:
                    if not task.cancelled:
                        self._message = Status(printable(explain(error)), is_error=True)
                        self.result = self.preview

        if self._solving:
            self._solving.cancelled = True
        self._may_refine = False
        self._solving = self.worker.submit(activity, run)

    def _finish(self, task: Task, result: Segmentation, edge: SoftEdge | None = None) -> None:
        with self._lock:
            task.progress()
            self.preview = self.preview or result
            self.result, self._edge, self._may_refine = result, edge, True

    def _solve_preview(self, annotation: Annotation, settings: Settings, task: Task) -> None:
        if settings.assist:
            self._announce(task, f"Running {settings.assist}, which its first use downloads…")
        self.document.scenes.scene(settings, task.progress)  # Ready for the first stroke.
        self._announce(task, "Solving…")
        if annotation.classes:
            self._finish(task, self.document.scenes.preview(annotation, settings, task.progress))

    def _solve_full_size(self, annotation: Annotation, settings: Settings, task: Task) -> None:
        self._finish(task, self.document.scenes.segment(annotation, settings, task.progress))

    def _soften(self, result: Segmentation, task: Task) -> None:
        self._finish(task, result, soft_edge(self.document, result))

    def _announce(self, task: Task, activity: str) -> None:
        task.progress()
        if task.activity != (activity := printable(activity)):
            task.activity = activity
            self.update()


def explain(error: Exception) -> str:
    """An error in terms of what the user did, who has passed no arguments."""
    if isinstance(error, ArgumentError) and error.argument in _SUBJECTS:
        return f"{_SUBJECTS[error.argument]} {error.problem}"
    return describe(error)
