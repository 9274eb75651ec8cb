"""Saving, and going to another photo or away, without losing strokes or other people's files."""

import os
import shlex
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gridcrf_apps._gui.window.album import Album, Page
from gridcrf_apps._gui.window.controls import TEXT, WARNING, Action
from gridcrf_apps._gui.window.editor import Editor
from gridcrf_apps._gui.window.files import rescue
from gridcrf_apps._terminal import describe, note, report

Step = Callable[[], None]


class Question(NamedTuple):
    title: str
    lines: list[str]
    answers: list[Action]


class Filing:
    """The window reads `question` and `closing`."""

    def __init__(self, editor: Editor, page: Page, overwrite: bool) -> None:
        self._editor, self.page, self._overwrite = editor, page, overwrite
        self.question: Question | None = None
        self.closing = False
        self._own: set[Path] = set()
        self._saves = 0  # under way
        self._after_saving: Step | None = None
        self._saved_with: object = None
        self._resume()

    @property
    def saving(self) -> bool:
        return self._saves > 0

    @property
    def unsaved(self) -> bool:
        """Whether the strokes, or the settings that make a result of them, have changed."""
        painter = self.page.painter
        return painter.unsaved or (bool(painter.classes) and self._saved_with != self._settings())

    @property
    def title(self) -> str:
        photo, photos = self.page.photo, self.page.album.photos
        place = f" ({photos.index(photo) + 1} of {len(photos)})" if len(photos) > 1 else ""
        return photo.name + place

    def can_turn(self, step: int) -> bool:
        return self.page.photo != self.page.album.photos[-1 if step > 0 else 0]

    def turn(self, step: int) -> None:
        """Go to the next photo that can be read, or with a `step` of -1 to the previous one."""
        album = self.page.album
        self._leave("going on", partial(self._open, album, album.beyond(self.page.photo, step)))

    def open(self, photo: Path) -> None:
        """Go to a photo and its folder. The results of another folder's photos lie beside them."""
        try:
            is_here = photo.parent.samefile(self.page.photo.parent)
            album = Album.of(
                photo.parent, self.page.album.results if is_here else photo.parent, photo
            )
        except (OSError, ValueError) as error:
            self._editor.fail(error)
        else:
            self._leave("going on", partial(self._open, album, [photo]))

    def quit(self) -> None:
        self._leave("closing", partial(setattr, self, "closing", True))

    def reopen(self) -> None:
        """Load the strokes that were last saved. Like any change, it can be undone."""
        strokes = self.page.files.strokes
        try:
            self.page.painter.load(strokes)
        except (OSError, ValueError) as error:
            self._editor.fail(error)
            return
        self._own.add(strokes.absolute())
        self._editor.loaded()
        self._editor.say(f"Reopened {strokes.name}.")

    def save(self, then: Step | None = None) -> None:
        def keep_both() -> None:
            self.page = self.page._replace(files=self.page.files.numbered())
            self._write(then)

        others = (path for path in self._due().values() if path.absolute() not in self._own)
        in_the_way = [str(path) for path in others if os.path.lexists(path)]
        if self._overwrite or not in_the_way:
            self._write(then)
            return
        answers = [
            Action("Keep both", ("k", "enter"), keep_both),
            Action("Replace", ("r",), partial(self._write, then)),
        ]
        self._ask("Replace these files?", in_the_way, answers)

    def finish(self) -> None:
        """However the window was closed, keep strokes that were neither saved nor given up."""
        self._after_saving = None
        if not self.saving:
            self._rescue()  # Before any wait for the worker, which the user may cut short.
        self._editor.worker.finish()
        self._rescue()

    def _leave(self, doing: str, go: Step) -> None:
        """Call `go` once the strokes are saved or given up."""
        again = partial(self._leave, doing, go)  # The user may paint on during a save.
        if self.saving:
            self._after_saving = again
        elif self.unsaved:
            answers = [
                Action("Save", ("s", "enter"), partial(self.save, again)),
                Action("Discard", ("d",), go),
            ]
            self._ask(f"Save before {doing}?", ["Your latest changes are not saved."], answers)
        else:
            go()

    def _open(self, album: Album, photos: Iterable[Path]) -> None:
        failure = None
        for photo in photos:
            try:
                self.page = album.open(photo, self.page.painter._settings()._asdict())
            except (OSError, ValueError, MemoryError) as error:
                failure = f"Skipped: {describe(error)}"
                note(failure)
            else:
                self._editor.open(self.page.painter)
                self._resume()
                break
        if failure:
            self._editor.say(failure, WARNING)

    def _settings(self) -> object:
        return self.page.painter._settings(), self.page.painter._keep

    def _resume(self) -> None:
        self._saved_with = self._settings()
        if not self.page.painter.classes and self.page.files.strokes.is_file():
            self.reopen()

    def _rescue(self) -> None:
        photo, painter, files, _ = self.page
        if painter.unsaved and not self.closing:
            path = rescue(painter, files.strokes)
            command = ["gridcrf", "segment", str(photo), "--window", "--scribbles", str(path)]
            note(f"Your unsaved strokes are in {path}.")
            note(f"To go on from them: {shlex.join(command)}")

    def _due(self) -> dict[str, Path]:
        due = self.page.files._asdict()
        if self.page.painter.scope != "everywhere":
            del due["model"]
        return due

    def _write(self, then: Step | None) -> None:
        due, editor = self._due(), self._editor

        def saved(notes: list[str]) -> None:
            self._saves -= 1
            for line in notes:
                note(line)
            report(f"Saved {', '.join(map(str, due.values()))}")
            names = ", ".join(path.name for path in due.values())
            editor.say(" ".join(notes) or f"Saved {names}.", WARNING if notes else TEXT)
            then, self._after_saving = self._after_saving, None
            if then:
                then()

        def failed(error: Exception) -> None:
            self._saves, self._after_saving = self._saves - 1, None
            self._saved_with = None
            editor.fail(error)

        self._saves, self._after_saving = self._saves + 1, then
        self._saved_with = self._settings()
        self._own.update(path.absolute() for path in due.values())
        editor.worker.submit(
            partial(self.page.painter.save, **due, soft=editor.soft), saved, failed
        )

    def _ask(self, title: str, lines: list[str], answers: list[Action]) -> None:
        cancel = Action("Cancel", ("escape",), lambda: None)
        self.question = Question(title, lines, [*answers, cancel])
