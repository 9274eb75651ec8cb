"""The Refine widget."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, PushButton
from napari import Viewer
from napari.layers import Image, Labels, Layer
from numpy.typing import NDArray

import gridcrf
from gridcrf_apps._gui.napari.choosing import layer_box
from gridcrf_apps._gui.napari.panel import Panel, add_labels, strength_slider
from gridcrf_apps._gui.napari.stacks import Frame, Stack, levels_of
from gridcrf_apps._gui.napari.working import Job, notifying


class Refine(Panel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.prediction = layer_box(self.viewer, Image, Labels, label="Prediction", nullable=True)
        self.prediction.tooltip = "Labels, one class's probability, or an extra axis of classes."
        self.logits = CheckBox(text="Logits", label="", tooltip="Scores before the softmax.")
        self.strength = strength_slider()
        self.run = PushButton(text="Refine")
        self.lay_out([self.prediction, self.logits, self.strength, self.run])
        self.run.clicked.connect(self._refine)

    @notifying
    def _refine(self) -> None:
        stack, layer = self.choice.stack(), self.prediction.value
        if layer is None or layer in stack.layers:
            raise ValueError("choose the prediction: a layer of labels or probabilities")
        stack.require_room(stack.shape)
        data = levels_of(layer)[min(stack.level, len(levels_of(layer)) - 1)]
        class_axis = _class_axis(layer, data.shape, stack)
        is_mask = isinstance(layer, Labels)
        logits, strength = self.logits.value and not is_mask, self.strength.value

        def read(frame: Frame) -> NDArray[Any]:
            if class_axis is None:
                return np.asarray(data[frame])
            before = min(class_axis, len(frame))
            index = (*frame[:before], slice(None), *frame[before:])
            return np.moveaxis(np.asarray(data[index]), class_axis - before, -1)

        def work(job: Job) -> Iterator[NDArray[Any]]:
            results = []
            for index, frame in enumerate(np.ndindex(stack.frames)):
                if index:
                    job.progress(index, math.prod(stack.frames))
                options = {"spacing": stack.spacing, "strength": strength, "logits": logits}
                results.append(gridcrf.refine(read(frame), stack.read(frame), **options).labels)
            yield np.reshape(results, stack.shape)

        def show(labels: NDArray[Any]) -> str:
            layer.visible = False
            return (
                f"Refined, as the layer {add_labels(self.viewer, labels, stack, 'refined').name}."
            )

        self.runner.submit("Refining", work, show)


def _class_axis(layer: Layer, shape: tuple[int, ...], stack: Stack) -> int | None:
    """Of the places where an extra axis may be, the one that leaves the image's proportions."""

    def misfit(axis: int | None) -> float:
        rest = tuple(side for at, side in enumerate(shape) if at != axis)
        if len(rest) != len(stack.shape) or rest[: -stack.n_axes] != stack.frames:
            return math.inf
        return float(np.ptp(np.log(np.divide(rest, stack.shape))[-stack.n_axes :]))

    axis = min([None, *range(len(shape))], key=misfit)
    if misfit(axis) == math.inf:
        raise ValueError(
            f"{layer.name} must have the axes and frames of {stack.layer.name}, which has shape "
            f"{stack.shape}, and at most one more axis, for its classes: got shape {shape}"
        )
    return axis
