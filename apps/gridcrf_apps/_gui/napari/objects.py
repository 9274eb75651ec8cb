"""A layer of numbered objects, which follows a layer of classes and is measured as it changes."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Layer
from scipy import ndimage

from gridcrf_apps._gui.napari.hand_edits import ObjectEdits
from gridcrf_apps._gui.napari.layers import add_labels
from gridcrf_apps._gui.napari.stacks import Frame, Stack
from gridcrf_apps._gui.napari.working import Runner, ViewerTask, Work
from gridcrf_apps._gui.painter.annotation import Array
from gridcrf_apps._measure.objects import Objects, find_objects, measure_objects


class ObjectLayer:
    """The objects of the labels in `source`, for the frame on show.

    The `layer`'s `features` are the measures of what it holds now. While those are not known, they
    are empty and `objects` is None. `on_change` is called whenever `objects` changes.
    """

    def __init__(
        self, viewer: Viewer, stack: Stack, source: Layer, on_change: Callable[[], None]
    ) -> None:
        self.viewer, self.stack, self.source, self._on_change = viewer, stack, source, on_change
        self.layer = add_labels(viewer, np.zeros(stack.shape, np.int32), stack, "objects")
        self.runner = Runner()
        self.objects: Objects | None = None
        self._edits: dict[Frame, ObjectEdits] = {}
        self._found_for: dict[Frame, object] = {}
        self._measured_for: object = None
        self._asked: object = None

    @property
    def frame(self) -> Frame:
        return self.stack.frame_in(self.viewer)

    def suits(self, stack: Stack, source: Layer) -> bool:
        """Whether it can go on with these. The image's channels may have changed."""
        is_same = source is self.source and stack.frames == self.stack.frames
        return is_same and self.layer in self.viewer.layers

    def update(self, options: dict[str, Any], retry: bool = False) -> None:
        """Find and measure whatever has changed. `options` are for `find_objects`.

        Work that was cancelled or has failed starts again only with `retry`.
        """
        stack, frame = self.stack, self.frame
        classes, numbers = np.array(self.source.data[frame]), np.array(self.layer.data[frame])
        finding = frame, zlib.crc32(classes.data), options, stack.edition, stack.spacing
        measuring = (
            finding,
            zlib.crc32(numbers.data),
            stack.lengths,
            stack.unit,
            stack.channel_names,
        )
        scale: dict[str, Any] = {"spacing": stack.lengths, "unit": stack.unit}
        names = stack.channel_names

        def find(_: ViewerTask) -> Iterator[Array]:
            yield find_objects(classes, stack.read(frame), **scale, **options).numbers

        def show_found(found: Array) -> str:
            edits = self._edits.setdefault(frame, ObjectEdits(found.shape))
            self.layer.data[frame] = edits.merge(found, self.layer.data[frame])
            self._found_for[frame] = finding
            self.layer.refresh()
            self.update(options, retry=True)
            return ""

        def measure(_: ViewerTask) -> Iterator[Objects]:
            image = stack.read(frame)
            yield measure_objects(numbers, image, classes=classes, **scale, channel_names=names)

        def show_measured(objects: Objects) -> str:
            self._measured_for, self._asked = measuring, None
            self._publish(objects)
            return ""

        if self._found_for.get(frame) != finding:
            self._ask(finding, retry, "Finding objects", find, show_found)
        elif self._measured_for != measuring:
            self._ask(measuring, retry, "Measuring", measure, show_measured)

    def outdate(self) -> None:
        """Withdraw the measures until the next `update`."""
        self.runner.cancel()
        self._measured_for = self._asked = None
        if self.objects is not None:
            self._publish(None)

    def delete(self, numbers: Sequence[int]) -> None:
        self._assign(np.isin(self.layer.data[self.frame], numbers), 0)

    def merge(self, numbers: Sequence[int]) -> None:
        self._assign(np.isin(self.layer.data[self.frame], numbers), min(numbers))

    def split(self, number: int) -> None:
        """Into its separate pieces if it has several, or else at its necks and dark seams."""
        frame = self.frame
        inside = self.layer.data[frame] == number
        (bounds,) = ndimage.find_objects(inside.view(np.uint8))
        region = tuple(slice(max(side.start - 2, 0), side.stop + 2) for side in bounds)
        pieces, count = ndimage.label(inside[region])
        if count < 2:
            image, spacing = self.stack.read(frame)[region], self.stack.lengths
            pieces = find_objects(inside[region], image, spacing=spacing, split=True).numbers
        if pieces.max() < 2:
            raise ValueError(
                f"object {number} has no neck to split at: erase a line across it in the layer "
                f"{self.layer.name}, and press Split again"
            )
        with self.layer.block_history():
            for piece in range(2, pieces.max() + 1):
                inside[region] = pieces == piece
                self._assign(inside, self._edits[frame].unused_number(self.layer.data[frame]))

    def forget_edits(self) -> None:
        """Start this frame afresh at the next `update`, and number its objects from 1."""
        self._edits.pop(self.frame, None)
        self._found_for.pop(self.frame, None)
        self.layer.data[self.frame] = 0
        self.outdate()

    def _assign(self, where: Array, number: int) -> None:
        """As the brush would, so that napari's undo takes it back."""
        places = np.nonzero(where)
        frames = (np.full(len(places[0]), index) for index in self.frame)
        self.layer.data_setitem((*frames, *places), number)

    def _ask(
        self, question: object, retry: bool, title: str, work: Work, show: Callable[[Any], str]
    ) -> None:
        if question != self._asked or retry:
            self.outdate()
            self._asked = question
            self.runner.submit(title, work, show)

    def _publish(self, objects: Objects | None) -> None:
        self.objects, features = objects, {}
        if objects is not None:
            features = {name: [row[name] for row in objects.rows] for name in objects.columns}
            features["index"] = features["object"]  # napari finds a label's row by this column.
        self.layer.features = features
        self._on_change()
