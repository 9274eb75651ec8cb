"""Apply a saved model to a layer, or to a folder by running ``gridcrf predict``."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from magicgui.widgets import Container, FileEdit, PushButton

import gridcrf
from gridcrf_apps._gui.napari.dock import form
from gridcrf_apps._gui.napari.stacks import Stack
from gridcrf_apps._gui.napari.working import Runner, ViewerTask, notifying
from gridcrf_apps._gui.painter.annotation import Array

_MOST_LINES = 5
_GLANCE_SECONDS = 0.3


class ModelForm(Container):
    """`show` gets the chosen image's `stack`, the model's labels for it, and its background."""

    def __init__(
        self,
        stack: Callable[[], Stack],
        show: Callable[[Stack, Array, tuple[int, ...] | None], str],
    ) -> None:
        self._stack, self._show = stack, show
        self.model = FileEdit(filter="*.npz", label="Model", nullable=True)
        self.images = FileEdit(mode="d", label="Images", nullable=True)
        self.masks = FileEdit(mode="d", label="Masks", nullable=True)
        for edit in self.model, self.images, self.masks:
            edit.choose_btn.text = "…"
        self.to_layer = PushButton(text="Apply to the image", label="")
        self.to_folder = PushButton(text="Apply to the folder", label="")
        self.runner = Runner()
        fields = form(self.model, self.to_layer, self.images, self.masks, self.to_folder)
        super().__init__(widgets=[fields, self.runner], labels=False)
        self.margins = 0, 0, 0, 0
        self.to_layer.clicked.connect(self._apply_to_layer)
        self.to_folder.clicked.connect(self._apply_to_folder)

    @notifying
    def _apply_to_layer(self) -> None:
        stack, path = self._stack(), self.model.value
        if path is None:
            raise ValueError("choose a saved model first")
        stack.require_room(stack.shape)

        def work(task: ViewerTask) -> Iterator[tuple[Array, tuple[int, ...] | None]]:
            model, labels = gridcrf.load(path.expanduser()), []
            if not isinstance(model, gridcrf.Segmenter):
                raise ValueError(f"{path.name} is a {type(model).__name__}, which takes no images")
            for index, frame in enumerate(np.ndindex(stack.frames)):
                pixels, progress = stack.read(frame), task.part(index, math.prod(stack.frames))
                is_grey = pixels.shape[-1] == 1
                labels.append(
                    model.predict(pixels[..., 0] if is_grey else pixels, progress=progress)
                )
            yield np.reshape(labels, stack.shape), model.background

        self.runner.submit("Applying", work, lambda outcome: self._show(stack, *outcome))

    @notifying
    def _apply_to_folder(self) -> None:
        paths = [edit.value for edit in (self.model, self.images, self.masks)]
        if None in paths:
            raise ValueError("choose a saved model, a folder of images, and one for their masks")
        model, images, masks = (path.expanduser().absolute() for path in paths)
        self.runner.submit("Applying", lambda task: _predict(task, model, images, masks), str)


def _predict(task: ViewerTask, model: Path, images: Path, masks: Path) -> Iterator[str]:
    """In a process of its own, which stops at once when told, and leaves no file half written."""
    total, before = len(_listed(images)), _listed(masks)
    command = [sys.executable, "-P", "-m", "gridcrf_apps", "predict", str(model), str(images)]
    command += ["-o", f"{masks}{os.sep}", "--resume"]
    with tempfile.TemporaryFile("w+", errors="replace") as notes:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=notes) as child:
            try:
                while child.poll() is None:
                    task.pause(_GLANCE_SECONDS)
                    task.progress(len(_listed(masks)), total)
            finally:
                child.terminate()
        notes.seek(0)
        lines = notes.read().splitlines()
    if child.returncode:
        raise OSError("\n".join(lines[-_MOST_LINES:]) or f"predict ended with {child.returncode}")
    if not (written := _listed(masks) - before):
        raise ValueError(
            f"nothing to do: {masks} has a mask for each image. Choose an empty folder"
        )
    kept = f" Files that were there are kept: {len(before):,}." if before else ""
    yield "\n".join([f"Masks written: {len(written):,}.{kept}", *lines[-_MOST_LINES:]])


def _listed(folder: Path) -> set[Path]:
    return set(folder.glob("[!.]*"))
