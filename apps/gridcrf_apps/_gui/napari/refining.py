"""The Refine widget."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, PushButton
from napari import Viewer
from napari.layers import Image, Labels, Layer
from numpy.typing import NDArray

import gridcrf
from gridcrf import io
from gridcrf_apps._gui.napari.choosing import LayerBox
from gridcrf_apps._gui.napari.dock import Dock, strength_slider
from gridcrf_apps._gui.napari.layers import add_labels
from gridcrf_apps._gui.napari.stacks import Frame, Stack, levels_of, to_world
from gridcrf_apps._gui.napari.working import ViewerTask, notifying


class Refine(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.prediction = LayerBox(self.viewer, Image, Labels, label="Prediction", nullable=True)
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
        transforms = _transforms(layer, data.shape, class_axis, stack)
        logits, strength = self.logits.value and not is_mask, self.strength.value

        def read(frame: Frame) -> NDArray[Any]:
            if class_axis is None:
                return np.asarray(data[frame])
            before = min(class_axis, len(frame))
            index = (*frame[:before], slice(None), *frame[before:])
            return np.moveaxis(np.asarray(data[index]), class_axis - before, -1)

        def on_image(values: NDArray[Any]) -> NDArray[Any]:
            if transforms is None:
                return values
            grid = np.broadcast_to(np.uint8(0), stack.shape[-stack.n_axes :])
            image = io.Image(grid, "ZYX"[-stack.n_axes :], transforms[1])
            return io.place(values, transforms[0], image, labels=is_mask)

        def work(task: ViewerTask) -> Iterator[NDArray[Any]]:
            results = []
            for index, frame in enumerate(np.ndindex(stack.frames)):
                prediction = on_image(read(frame))
                found = gridcrf.refine(
                    prediction,
                    stack.read(frame),
                    spacing=stack.spacing,
                    strength=strength,
                    logits=logits,
                    progress=task.part(index, math.prod(stack.frames)),
                )
                labels = np.ma.filled(found.labels, 0)
                if transforms:  # Where the prediction does not reach, nothing is labelled.
                    is_outside = np.ma.getmaskarray(prediction).reshape(*labels.shape, -1)
                    labels[is_outside.all(axis=-1)] = 0
                results.append(labels)
            yield np.reshape(results, stack.shape)

        def show(labels: NDArray[Any]) -> str:
            layer.visible = False
            return (
                f"Refined, as the layer {add_labels(self.viewer, labels, stack, 'refined').name}."
            )

        self.runner.submit("Refining", work, show)


def _transforms(
    layer: Layer, shape: tuple[int, ...], class_axis: int | None, stack: Stack
) -> tuple[io.Transform, io.Transform] | None:
    """Those of the prediction and of the image. None if the prediction simply spans the image.

    It is taken to do so if it has no scale or position of its own.
    """
    axes = [axis for axis in range(layer.ndim) if axis != class_axis][-stack.n_axes :]
    image_axes = range(stack.layer.ndim)[-stack.n_axes :]
    if len(axes) < stack.n_axes or np.allclose(to_world(layer, axes), np.eye(stack.n_axes + 1)):
        return None

    def matrix(layer: Layer, axes: Sequence[int], shape: tuple[int, ...]) -> NDArray[Any]:
        shrinking = np.divide(levels_of(layer)[0].shape[: layer.ndim], shape[: layer.ndim])[axes]
        to_finest = np.diag([*shrinking, 1])
        to_finest[:-1, -1] = (shrinking - 1) / 2
        return np.asarray(to_world(layer, axes) @ to_finest)

    own, wanted = matrix(layer, axes, shape), matrix(stack.layer, list(image_axes), stack.shape)
    is_same_size = tuple(shape[axis] for axis in axes) == stack.shape[-stack.n_axes :]
    if is_same_size and np.allclose(own, wanted):
        return None
    return io.Transform.from_array_affine(own), io.Transform.from_array_affine(wanted)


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
