"""Apply a saved model to a folder, by running ``gridcrf predict``."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from magicgui.widgets import Container, FileEdit, PushButton

from gridcrf_apps._gui.napari.panel import form
from gridcrf_apps._gui.napari.working import Job, Runner, notifying

_MOST_LINES = 5
_GLANCE_SECONDS = 0.3


class FolderForm(Container):
    def __init__(self) -> None:
        self.model = FileEdit(filter="*.npz", label="Model", nullable=True)
        self.images = FileEdit(mode="d", label="Images", nullable=True)
        self.masks = FileEdit(mode="d", label="Masks", nullable=True)
        for edit in self.model, self.images, self.masks:
            edit.choose_btn.text = "…"
        self.run, self.runner = PushButton(text="Apply to the folder"), Runner()
        fields = form(self.model, self.images, self.masks)
        super().__init__(widgets=[fields, self.run, self.runner], labels=False)
        self.margins = 0, 0, 0, 0
        self.run.clicked.connect(self._apply)

    @notifying
    def _apply(self) -> None:
        paths = [edit.value for edit in (self.model, self.images, self.masks)]
        if None in paths:
            raise ValueError("choose a saved model, a folder of images, and one for their masks")
        model, images, masks = (path.expanduser().absolute() for path in paths)
        self.runner.submit("Applying", lambda job: _predict(job, model, images, masks), str)


def _predict(job: Job, model: Path, images: Path, masks: Path) -> Iterator[str]:
    """In a process of its own, which stops at once when told, and leaves no file half written."""
    total, before = len(_listed(images)), _listed(masks)
    command = [sys.executable, "-P", "-m", "gridcrf_apps", "predict", str(model), str(images)]
    command += ["-o", f"{masks}{os.sep}", "--resume"]
    with tempfile.TemporaryFile("w+", errors="replace") as notes:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=notes) as child:
            try:
                while child.poll() is None:
                    job.pause(_GLANCE_SECONDS)
                    job.progress(len(_listed(masks)), total)
            finally:
                child.terminate()
        notes.seek(0)
        lines = notes.read().splitlines()
    if child.returncode:
        errors = [line.removeprefix("Error: ") for line in lines if line.startswith("Error: ")]
        raise OSError("\n".join(errors[-_MOST_LINES:]) or f"predict ended with {child.returncode}")
    if not (written := _listed(masks) - before):
        raise ValueError(
            f"nothing to do: {masks} has a mask for each image. Choose an empty folder"
        )
    kept = f" Files that were there are kept: {len(before):,}." if before else ""
    yield "\n".join([f"Masks written: {len(written):,}.{kept}", *lines[-_MOST_LINES:]])


def _listed(folder: Path) -> set[Path]:
    return set(folder.glob("[!.]*"))
