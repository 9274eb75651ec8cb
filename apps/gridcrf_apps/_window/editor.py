"""What each of the window's commands does, and what the status line says."""

import os
import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gridcrf._segment import Preview
from gridcrf_apps._painting.painter import Painter
from gridcrf_apps._painting.rendering import View, colour_table
from gridcrf_apps._terminal import describe, note, printable, report
from gridcrf_apps._window.controls import TEXT, WARNING, Action
from gridcrf_apps._window.files import Files, rescue
from gridcrf_apps._window.stage import Stage, Tool
from gridcrf_apps._window.worker import Worker

SLOTS = 9
_PATIENCE_SECONDS = 0.3  # Shorter waits go unmentioned, or the status line would flicker.
_HINTS = {
    "overlay": "Paint where the outline is wrong. U shows where the result is unsure.",
    "uncertainty": "Bright places are uncertain: a stroke there helps most.",
    "cutout": "The cut-out keeps the ticked classes.",
    "photo": "The result is hidden. O brings it back.",
}


class Question(NamedTuple):
    title: str
    lines: list[str]
    answers: list[Action]


class Editor:
    """Joins a painter, its stage and its worker. The window reads `question` and `closing`."""

    def __init__(self, painter: Painter, stage: Stage, files: Files, overwrite: bool) -> None:
        self.painter, self.stage, self.files = painter, stage, files
        self.question: Question | None = None
        self.closing = False
        self.slots: list[int] = []
        self._replaceable: set[Path] = set(files) if overwrite else set()
        self._result: Preview | None = None
        self._message: tuple[str, str] | None = None
        self._asked_at = time.perf_counter()
        self._ready = self._saving = self._discarding = False
        self.worker = Worker(painter, self._failed)
        self.worker.prepare(self._prepared)
        self._adopt_classes()
        self.changed()
        if not painter.classes and files.strokes.is_file():
            self.reopen()

    def status(self) -> tuple[str, str]:
        waiting = self.worker.busy and time.perf_counter() - self._asked_at > _PATIENCE_SECONDS
        classes = self.painter.classes
        if self._saving:
            return "Saving at full size\N{HORIZONTAL ELLIPSIS}", TEXT
        if self._message:
            return self._message
        if not classes:
            return (
                "Paint on the object, then press 2 and paint on the background. Or drag a box.",
                TEXT,
            )
        if len(classes) == 1:
            key = 2 if classes[0] == self.slots[0] else 1
            return f"Now press {key} and paint another class, such as the background.", TEXT
        if waiting:
            doing = "Solving" if self._ready else "Preparing the solver"
            return (
                f"{doing}\N{HORIZONTAL ELLIPSIS} Paint on: the first use of a solver compiles it.",
                TEXT,
            )
        return _HINTS[self.stage.view], TEXT

    def measures(self) -> str:
        height, width = self.painter.shape
        parts = [f"{width}\N{MULTIPLICATION SIGN}{height} at {self.stage.zoom:.0%}"]
        if result := self._result:
            parts += [f"solver {1000 * result.seconds:,.0f} ms", f"energy {result.energy:,.1f}"]
            if result.labels.shape != self.painter.shape:
                parts.append("preview, saved at full size")
        if self.painter.unsaved:
            parts.append("not saved")
        return "  \N{MIDDLE DOT}  ".join(parts)

    def changed(self) -> None:
        """The marks or the settings have changed."""
        self._message, self._asked_at = None, time.perf_counter()
        self.worker.preview(self._solved)
        self.stage.marks_changed()

    def changing(self, change: Callable[[], object]) -> Callable[[], None]:
        def run() -> None:
            change()
            self.changed()

        return run

    def choose_tool(self, tool: Tool) -> None:
        self.stage.tool, self.stage.needs_drawing = tool, True

    def choose_class(self, slot: int) -> None:
        self.stage.label = self.slots[slot]
        self.choose_tool("brush")

    def choose_size(self, size: float) -> None:
        self.stage.brush_size, self.stage.needs_drawing = size, True

    def choose_solver(self, name: str | None) -> None:
        self.painter.solver = name
        self.changed()

    def choose_strength(self, strength: float) -> None:
        self.painter.strength = strength
        self.changed()

    def toggle_view(self, view: View) -> None:
        self._message = None
        self.stage.show("overlay" if self.stage.view == view else view)

    def toggle_kept(self, label: int) -> None:
        self.painter.keep = self.painter.keep ^ {label}
        self.stage.show(self.stage.view)

    def reopen(self) -> None:
        """Load the strokes that were last saved. Like any change, it can be undone."""
        try:
            self.painter.load(self.files.strokes)
        except (OSError, ValueError) as error:
            self._failed(error)
            return
        self._replaceable.add(self.files.strokes)
        self._adopt_classes()
        self.changed()
        self._say(f"Reopened {self.files.strokes.name}.")

    def save(self, then_close: bool = False) -> None:
        def replace() -> None:
            self._write(then_close)

        def keep_both() -> None:
            self.files = self.files.numbered()
            self._write(then_close)

        in_the_way = [p for p in self._due() if os.path.lexists(p) and p not in self._replaceable]
        if not in_the_way:
            replace()
            return
        answers = [
            Action("Keep both", ("k", "enter"), keep_both),
            Action("Replace", ("r",), replace),
        ]
        self._ask("Replace these files?", [str(path) for path in in_the_way], answers)

    def quit(self) -> None:
        def discard() -> None:
            self.closing = self._discarding = True

        if self._saving or not self.painter.unsaved:
            self.closing = True
            return
        answers = [
            Action("Save", ("s", "enter"), lambda: self.save(True)),
            Action("Discard", ("d",), discard),
        ]
        self._ask("Save before closing?", ["Your latest strokes are not saved."], answers)

    def finish(self) -> None:
        """However the window was closed, keep strokes that were neither saved nor given up."""
        if not self._saving:
            self._rescue()  # Before any wait for the compiler, which the user may cut short.
        self.worker.finish()
        self._rescue()

    def _rescue(self) -> None:
        if self.painter.unsaved and not self._discarding:
            path = rescue(self.painter, self.files.strokes)
            note(f"Your unsaved strokes are in {path}.")
            note(f"To go on from them, add: --window --scribbles {shlex.quote(str(path))}")

    def _due(self) -> list[Path]:
        """The files that can be written: with one class there is no result yet."""
        return list(self.files) if len(self.painter.classes) > 1 else [self.files.strokes]

    def _write(self, then_close: bool) -> None:
        due = self._due()
        named = {name: path for name, path in self.files._asdict().items() if path in due}

        def saved(notes: list[str]) -> None:
            self._saving, self.closing = False, self.closing or then_close
            for line in notes:
                note(line)
            report(f"Saved {', '.join(map(str, due))}")
            self._say(f"Saved {', '.join(path.name for path in due)}.")

        self._saving = True
        self._replaceable.update(due)
        self.worker.submit(lambda: self.painter.save(**named), saved)

    def _ask(self, title: str, lines: list[str], answers: list[Action]) -> None:
        cancel = Action("Cancel", ("escape",), lambda: None)
        self.question = Question(title, lines, [*answers, cancel])

    def _adopt_classes(self) -> None:
        """Key n paints class n, unless the strokes came with classes above 9."""
        classes, usual = self.painter.classes, range(1, SLOTS + 1)
        others = [label for label in usual if label not in classes]
        self.slots = list(usual) if set(classes) <= set(usual) else [*classes, *others][:SLOTS]
        self.stage.label = self.slots[0]
        self.stage.colours = colour_table(self.painter._colours)

    def _prepared(self, _: None) -> None:
        self._ready = True

    def _solved(self, result: Preview | None) -> None:
        self._result = result
        self.stage.show_result(result)

    def _say(self, message: str, colour: str = TEXT) -> None:
        self._message = printable(message), colour

    def _failed(self, error: Exception) -> None:
        self._saving = False
        self._say(describe(error), WARNING)
        note(f"Error: {describe(error)}")
