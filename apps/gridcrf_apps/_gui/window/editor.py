"""What each of the window's commands does to the open photo, and what the status line says."""

import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, Literal

import numpy as np

from gridcrf_apps._gui.painter.painter import Painter
from gridcrf_apps._gui.painter.rendering import View, colour_table
from gridcrf_apps._gui.window.controls import TEXT, WARNING
from gridcrf_apps._gui.window.stage import Stage, Tool
from gridcrf_apps._gui.window.worker import Worker
from gridcrf_apps._terminal import describe, note, printable

Mode = Literal["object", "everywhere", "assisted"]

SLOTS = 9
_PATIENCE_SECONDS = 0.3  # Shorter waits go unmentioned, or the status line would flicker.
_FIRST_HINTS = {
    "object": "Paint a stroke on the object, or press X and drag a box around it.",
    "everywhere": "Paint on one example: all that looks like it is found. S also saves the model.",
    "assisted": "Click on the object, or press X and drag a box around it.",
}
_HINTS = {
    "overlay": "Paint where the outline is wrong. T shows the cut-out, and S saves it.",
    "uncertainty": "Bright places are uncertain: a stroke there helps most.",
    "cutout": "The cut-out keeps the ticked classes.",
    "photo": "The result is hidden. O brings it back.",
}


class Editor:
    """Joins a painter, the stage and a worker. `soft` is for the cut-out's edge."""

    def __init__(self, painter: Painter, stage: Stage, soft: bool) -> None:
        self.painter, self.stage, self.soft = painter, stage, soft
        self.worker = Worker()
        self.slots: list[int] = []
        self._network = painter.assist or "sam2"
        self._result: Any = None
        self._message: tuple[str, str] | None = None
        self._asked_at = time.perf_counter()
        self._is_rehearsed = False
        self.loaded()

    @property
    def mode(self) -> Mode:
        return "assisted" if self.painter.assist else self.painter.scope

    def status(self, saving: bool) -> tuple[str, str]:
        classes, waiting = self.painter.classes, self._waiting(saving)
        if self._message and not saving:
            return self._message
        if waiting:
            return waiting, TEXT
        if not classes:
            return _FIRST_HINTS[self.mode], TEXT
        if len(classes) == 1 and self.stage.view == "overlay":
            key = 2 if classes[0] == self.slots[0] else 1
            return f"Paint on what is missing, or press {key} and paint on what is too much.", TEXT
        return _HINTS[self.stage.view], TEXT

    def _waiting(self, saving: bool) -> str | None:
        """What the worker is busy with, if the user needs to know."""
        is_slow = self.worker.busy and time.perf_counter() - self._asked_at >= _PATIENCE_SECONDS
        if not (is_slow or saving):
            return None
        if self.worker.compiler.busy:
            return "Compiling for this machine, once only\N{HORIZONTAL ELLIPSIS} You can paint on."
        if self.painter.assist and not self.painter._is_prepared:
            return printable(
                f"Running {self.painter.assist} on the photo\N{HORIZONTAL ELLIPSIS} Its first use "
                "downloads it from Hugging Face. You can paint on."
            )
        if saving:
            return "Saving at full size\N{HORIZONTAL ELLIPSIS}"
        return "Solving\N{HORIZONTAL ELLIPSIS}" if self.painter.classes else None

    def measures(self) -> list[str]:
        height, width = self.painter.shape
        parts = [f"{width}\N{MULTIPLICATION SIGN}{height} at {self.stage.zoom:.0%}"]
        result, solver = self._result, self.painter.solver
        if solver:
            parts.append(f"solver {solver}")
        if solver and result:
            parts += [f"{1000 * result.seconds:,.0f} ms", f"energy {result.energy:,.1f}"]
        if result and result.labels.shape != self.painter.shape:
            parts.append("preview, saved at full size")
        return parts

    def open(self, painter: Painter) -> None:
        """Go on with another photo."""
        painter.keep, self.painter, self._result = self.painter._keep, painter, None
        self.stage.open(painter)
        self.loaded()

    def loaded(self) -> None:
        """Key n paints class n, unless the strokes came with classes above 9."""
        classes, usual = self.painter.classes, range(1, SLOTS + 1)
        others = [label for label in usual if label not in classes]
        self.slots = list(usual) if set(classes) <= set(usual) else [*classes, *others][:SLOTS]
        self.stage.label = self.slots[0]
        self.stage.colours = colour_table(self.painter._colours)
        self.changed()

    def changed(self) -> None:
        """The marks or the settings have changed: solve for them, and give up on earlier ones."""
        self._message, self._asked_at = None, time.perf_counter()
        painter, outdated = self.painter, self.worker.supersede()

        def submit(job: Callable[[], Any], on_done: Callable[[Any], None]) -> None:
            def run() -> Any:
                if outdated():
                    raise CancelledError
                return job()

            self.worker.submit(
                run,
                lambda outcome: None if outdated() else on_done(outcome),
                lambda error: None if outdated() else self._unsolved(error),
            )

        def solved(result: Any) -> None:
            self._result = result
            self.stage.show_result(result)
            if result and self.soft and self.stage.view == "cutout":
                submit(partial(painter._soft_edge, result, painter.keep), self.stage.show_edge)

        def solve() -> Any:
            painter._scene(painter._settings())  # Ready for the first stroke, if there is none yet.
            return painter.preview(cancelled=outdated) if painter.classes else None

        if not self._is_rehearsed:
            submit(self._rehearse, lambda _: None)
        submit(solve, solved)
        self.stage.marks_changed()

    def changing(self, change: Callable[[Painter], object]) -> Callable[[], None]:
        def run() -> None:
            change(self.painter)
            self.changed()

        return run

    def choose_tool(self, tool: Tool) -> None:
        self.stage.tool, self.stage.needs_drawing = tool, True

    def choose_class(self, slot: int) -> None:
        self.stage.label = self.slots[slot]
        self.choose_tool("brush")

    def choose_size(self, size: float) -> None:
        self.stage.brush_size, self.stage.needs_drawing = size, True

    def choose_mode(self, mode: Mode) -> None:
        self.painter.assist = self._network if mode == "assisted" else None
        self.painter.scope = "everywhere" if mode == "everywhere" else "object"
        self.changed()

    def choose_solver(self, name: str | None) -> None:
        self.painter.solver = name
        self.changed()

    def choose_strength(self, strength: float) -> None:
        self.painter.strength = strength
        self.changed()

    def toggle_view(self, view: View) -> None:
        self._message = None
        self.stage.show("overlay" if self.stage.view == view else view)
        if self.stage.view == "cutout":
            self.changed()

    def toggle_kept(self, label: int) -> None:
        self.painter.keep = self.painter.keep ^ {label}
        self.changed()

    def say(self, message: str, colour: str = TEXT) -> None:
        self._message = printable(message), colour

    def fail(self, error: Exception) -> None:
        self.say(describe(error), WARNING)
        note(f"Error: {describe(error)}")

    def _rehearse(self) -> None:
        """Compile on a tiny picture, on which starting again for each kernel costs nothing."""
        noise = np.random.default_rng(0).integers(256, size=(24, 24, 3), dtype=np.uint8)
        Painter(noise, np.diag(np.arange(24) % 3), scope=self.painter.scope).preview()
        self._is_rehearsed = True

    def _unsolved(self, error: Exception) -> None:
        self._result = None
        self.stage.show_result(None)
        if self.painter.box and self.mode == "everywhere":
            self.say("Everywhere takes no box: press X and click to remove it.", WARNING)
            return
        if self.painter.assist and not self.painter._is_prepared:
            self.choose_mode("object")
        self.fail(error)
