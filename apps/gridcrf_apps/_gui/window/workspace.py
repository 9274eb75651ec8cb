"""Saving, and going to another photo or away, without losing strokes or other people's files."""

import os
import shlex
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from functools import partial
from pathlib import Path
from typing import Any

from gridcrf_apps._gui.painter.editor import Editor
from gridcrf_apps._gui.painter.worker import Task
from gridcrf_apps._gui.window.files import rescue
from gridcrf_apps._gui.window.photo_folder import OpenPhoto, PhotoFolder
from gridcrf_apps._terminal import describe, note, printable, report

Step = Callable[[], None]
# Takes a question, its details and the default answer. Gives yes or no, or None for Cancel.
Ask = Callable[[str, str, bool], bool | None]


class Workspace:
    """Holds the open `current` and its `editor`. The window calls `poll`, and obeys `closing`."""

    current: OpenPhoto
    editor: Editor

    def __init__(
        self, current: OpenPhoto, ask: Ask, overwrite: bool = False, soft: bool = True
    ) -> None:
        self._ask, self._overwrite, self._soft = ask, overwrite, soft
        self.closing = False
        self._own: set[Path] = set()  # Files that may be replaced without a question.
        self._saves: list[tuple[Task, list[Path]]] = []
        self._after_saving: Step | None = None
        self._show(current)

    @property
    def unsaved(self) -> bool:
        document = self.current.document
        return document.unsaved or (self._save_failed and bool(document.classes))

    @property
    def title(self) -> str:
        photo, photos = self.current.photo, self.current.photo_folder.photos
        place = f" ({photos.index(photo) + 1} of {len(photos)})" if len(photos) > 1 else ""
        return printable(photo.name) + place

    def can_turn(self, step: int) -> bool:
        return self.current.photo != self.current.photo_folder.photos[-1 if step > 0 else 0]

    def turn(self, step: int) -> None:
        """Go to the next photo that can be read, or with a `step` of -1 to the previous one."""
        photo_folder = self.current.photo_folder
        self._leave(
            "going on",
            partial(self._open, photo_folder, photo_folder.beyond(self.current.photo, step)),
        )

    def open(self, photo: Path) -> None:
        """Go to a photo and its folder. The results of another folder's photos lie beside them."""
        try:
            is_here = photo.parent.samefile(self.current.photo.parent)
            results = self.current.photo_folder.results if is_here else photo.parent
            photo_folder = PhotoFolder.of(photo.parent, results, photo)
        except (OSError, ValueError) as error:
            self.editor.fail(error)
        else:
            self._leave("going on", partial(self._open, photo_folder, [photo]))

    def quit(self) -> None:
        self._leave("closing", partial(setattr, self, "closing", True))

    def reopen(self) -> None:
        """Load the strokes that were last saved. Like any change, it can be undone."""
        strokes = self.current.files.strokes
        try:
            self.current.document.load(strokes)
        except (OSError, ValueError) as error:
            self.editor.fail(error)
        else:
            self._own.add(strokes.absolute())
            self.editor.say(f"Reopened {strokes.name}.")

    def save(self, then: Step | None = None) -> None:
        others = (path for path in self._due().values() if path.absolute() not in self._own)
        in_the_way = [printable(str(path)) for path in others if os.path.lexists(path)]
        if in_the_way and not self._overwrite:
            details = "\n".join([*in_the_way, "", "No keeps them, and numbers the new files."])
            replace = self._ask("Replace these files?", details, False)
            if replace is None:
                return
            if not replace:
                self.current = self.current._replace(files=self.current.files.numbered())
        due = self._due()
        self._own.update(path.absolute() for path in due.values())
        options: dict[str, Any] = {**due, "soft": self._soft}
        write = partial(self.current.document.save, **options)
        task = self.editor.worker.submit("Saving…", lambda task: write(progress=task.progress))
        self._saves.append((task, list(due.values())))
        self._after_saving = then

    def poll(self) -> None:
        """Report the saves that have ended, and go on with what was waiting for them."""
        while self._saves and self._saves[0][0].future.done():
            self._report(*self._saves.pop(0))
        if self._after_saving and not self._saves:
            then, self._after_saving = self._after_saving, None
            then()

    def finish(self) -> None:
        """However the window was closed, keep strokes that were neither saved nor given up."""
        self._after_saving = None
        self.editor.close()
        if not self._saves:
            self._rescue()  # Before any wait for the worker, which the user may cut short.
        self.editor.worker.wait()
        self.poll()
        self._rescue()

    def _show(self, current: OpenPhoto) -> None:
        self.current, self._save_failed = current, False
        self.editor = Editor(current.document, soft=self._soft)
        self.editor.start()
        if not current.document.classes and current.files.strokes.is_file():
            self.reopen()

    def _report(self, task: Task, paths: list[Path]) -> None:
        try:
            notes = task.future.result()
        except Exception as error:
            self._save_failed, self._after_saving = True, None
            if not isinstance(error, CancelledError):
                self.editor.fail(error)
                note(f"Error: {describe(error)}")
            return
        self._save_failed = False
        for line in notes:
            note(line)
        report(f"Saved {', '.join(map(str, paths))}")
        self.editor.say(" ".join([f"Saved {', '.join(path.name for path in paths)}.", *notes]))

    def _leave(self, doing: str, go: Step) -> None:
        """Call `go` once the strokes are saved or given up."""
        again = partial(self._leave, doing, go)  # The user may paint on during a save.
        if self._saves:
            self._after_saving = again
        elif not self.unsaved:
            go()
        elif save := self._ask(f"Save before {doing}?", "Your latest changes are not saved.", True):
            self.save(again)
        elif save is not None:
            go()

    def _open(self, photo_folder: PhotoFolder, photos: Iterable[Path]) -> None:
        """The settings carry over to the next photo, unless its saved strokes have their own."""
        failure, earlier = None, self.current.document
        for photo in photos:
            try:
                current = photo_folder.open(photo, earlier.settings)
            except (OSError, ValueError, MemoryError) as error:
                failure = f"Skipped: {describe(error)}"
                note(failure)
            else:
                current.document.keep = earlier.snapshot().keep
                self.editor.close()
                self._show(current)
                break
        if failure:
            self.editor.say(failure, is_error=True)

    def _rescue(self) -> None:
        photo, document, files, _ = self.current
        if document.unsaved and not self.closing:
            path = rescue(document, files.strokes)
            command = ["gridcrf", "segment", str(photo), "--window", "--scribbles", str(path)]
            note(f"Your unsaved strokes are in {path}.")
            note(f"To go on from them: {shlex.join(command)}")

    def _due(self) -> dict[str, Path]:
        due = self.current.files._asdict()
        if self.current.document.scope != "everywhere":
            del due["model"]
        return due
