"""The Denoise widget."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, PushButton
from napari import Viewer
from napari.layers import Layer
from numpy.typing import NDArray

import gridcrf
from gridcrf.support import NOISES
from gridcrf_apps._gui.napari.dock import Delayed, Dock, strength_slider
from gridcrf_apps._gui.napari.layers import ROLE, keep_in_place
from gridcrf_apps._gui.napari.stacks import Frame, Region, Stack, joined, levels_of
from gridcrf_apps._gui.napari.working import ViewerTask, notifying

_PREVIEW_PIXELS = 500_000
_LEAST_SIDE = 256  # Enough of a picture to estimate its noise from.
_LEAST_SLICES = 5
_LOOKS = "rgb", "colormap", "contrast_limits", "gamma", "blending"

Outcome = tuple[list[NDArray[Any]], str]  # An array for each layer, and the noise that was found.


class Denoise(Dock):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.noise = ComboBox(choices=NOISES, label="Noise")
        self.strength = strength_slider()
        self.colour_strength = strength_slider("Colour")
        self.colour_strength.tooltip = "Times the strength, for what the channels do not share."
        self.frames = CheckBox(text="Frames of one scene", label="")
        self.frames.tooltip = "As in a time-lapse: each frame also draws on its neighbours."
        self.preview = CheckBox(text="Preview what is in view", label="")
        self.run = PushButton(text="Denoise")
        controls = [self.noise, self.strength, self.colour_strength, self.frames, self.preview]
        self.lay_out([*controls, self.run])
        self._previews: dict[Layer, Layer] = {}
        self._previewed: object = None

        self._soon = Delayed(self, self._refresh, 120)
        for widget in *self.choice.widgets, *controls:
            widget.changed.connect(self._soon.ask)
        camera, dims = self.viewer.scene.camera.events, self.viewer.dims.events
        for event in camera.center, camera.zoom, dims.point, dims.order, dims.ndisplay:
            event.connect(self._soon.ask)
        self.run.clicked.connect(self._denoise)
        for widget in self.choice.image, self.choice.volume:
            widget.changed.connect(self._offer_frames)
        self._offer_frames()

    def stop(self) -> None:
        super().stop()
        self.preview.value = False
        self._end_preview()

    def _offer_frames(self) -> None:
        """For a series of pictures. It starts ticked if their axis is named as time."""
        layer = self.choice.image.value
        is_series = layer is not None and layer.ndim > 2 and not self.choice.volume.value
        self.frames.visible = is_series
        self.frames.value = is_series and layer.axis_labels[-3].lower() in ("t", "time")

    def _stack(self) -> Stack:
        """Frames of one scene are read together, as the slices of a volume are."""
        stack = self.choice.stack()
        return replace(stack, n_axes=3) if self.frames.value else stack

    @notifying
    def _denoise(self) -> None:
        self.stop()
        stack, settings = self._stack(), self._settings()
        stack.require_room(stack.shape)

        def work(task: ViewerTask) -> Iterator[Outcome]:
            arrays = [levels_of(layer)[stack.level] for layer in stack.layers]
            results = [np.empty(array.shape, array.dtype) for array in arrays]
            for index, frame in enumerate(np.ndindex(stack.frames)):
                progress = task.part(index, math.prod(stack.frames))
                cleaned, found = _restored(stack, frame, (), progress=progress, **settings)
                for result, part in zip(results, cleaned, strict=True):
                    result[frame] = part
            yield results, found

        def show(outcome: Outcome) -> str:
            for layer, result in zip(stack.layers, outcome[0], strict=True):
                keep_in_place(self._add(result, layer, "denoised", stack.placement()), stack)
                layer.visible = False  # Channels are blended, so the noise would show through.
            return outcome[1]

        self.runner.submit("Denoising", work, show)

    @notifying
    def _refresh(self) -> None:
        if not self.preview.value or self.choice.image.value is None:
            self._end_preview()
            return
        stack, settings = self._stack(), self._settings()
        frame, region = stack.frame_in(self.viewer), _in_view(stack, self.viewer)
        if self._previewed == (question := (stack, stack.lengths, frame, region, settings)):
            return
        self._previewed = question

        def work(task: ViewerTask) -> Iterator[Outcome]:
            yield _restored(stack, frame, region, progress=task.progress, **settings)

        def show(outcome: Outcome) -> str:
            placement = stack.placement([*frame, *(side.start for side in region)])
            selected = list(self.viewer.layers.selection)
            if list(self._previews) != list(stack.layers):
                self._remove_previews()
            for index, (layer, crop) in enumerate(zip(stack.layers, outcome[0], strict=True)):
                crop = crop[(None,) * len(frame)]
                if self._previews.get(layer) not in self.viewer.layers:
                    self._previews[layer] = self._add(crop, layer, "preview", placement)
                    # The first covers the noisy channels, and the rest are added to it.
                    self._previews[layer].blending = "additive" if index else "translucent_no_depth"
                shown = self._previews[layer]
                shown.data, shown.scale = crop, placement["scale"]
                shown.translate = placement["translate"]
            self.viewer.layers.selection = selected
            return f"Preview: {outcome[1]}"

        self.runner.submit("Previewing", work, show)

    def _end_preview(self) -> None:
        if self._previewed:
            self._previewed = None
            self.runner.cancel()
            self.runner.status.value = ""
            self._remove_previews()

    def _remove_previews(self) -> None:
        while self._previews:
            if (shown := self._previews.popitem()[1]) in self.viewer.layers:
                self.viewer.layers.remove(shown)

    def _settings(self) -> dict[str, Any]:
        strength = self.strength.value
        colour = strength * self.colour_strength.value
        return {
            "noise": self.noise.value,
            "strength": strength,
            "colour_strength": colour,
            "frames": self.frames.value,
        }

    def _add(self, data: NDArray[Any], like: Layer, role: str, placement: dict[str, Any]) -> Layer:
        looks = {name: getattr(like, name) for name in _LOOKS}
        return self.viewer.add_image(
            data, name=f"{like.name} {role}", metadata={ROLE: role}, **looks, **placement
        )


def _restored(stack: Stack, frame: Frame, region: Region, **settings: Any) -> Outcome:
    """The channels are denoised together, and go back to their layers' shapes and types."""
    originals = stack.crops(frame, region)
    parts = [stack.channels(original) for original in originals]
    spacing = None if settings["frames"] else stack.spacing
    colour = False if len(parts) > 1 else None  # Layers are stains or bands, and are never mixed.
    found = gridcrf.restore(joined(parts), spacing=spacing, colour=colour, **settings)
    ends = np.cumsum([part.shape[-1] for part in parts])
    results = [original.copy() for original in originals]  # with their alpha
    for result, cleaned in zip(results, np.split(found.image, ends[:-1], axis=-1), strict=True):
        if result.dtype.kind in "iu":
            limits = np.iinfo(result.dtype)
            cleaned = cleaned.round().clip(limits.min, limits.max)
        stack.channels(result)[...] = cleaned
    return results, found.description


def _in_view(stack: Stack, viewer: Viewer) -> Region:
    """The middle of what is on the screen, and in a volume the slices beside it."""
    layer, n_frame_axes = stack.layer, len(stack.frames)
    zoom = layer.downsample_factors[layer.data_level] / stack.shrinking
    first, last = layer.corner_pixels
    middles, sides = (
        zoom * (first + last + 1) / 2,
        np.maximum(zoom * (last + 1 - first), _LEAST_SIDE),
    )
    for axis, at in enumerate(stack.point_in(viewer)):
        if axis + viewer.dims.ndim - layer.ndim not in viewer.dims.displayed:
            middles[axis], sides[axis] = at + 0.5, _LEAST_SLICES
    shape = np.array(stack.shape[n_frame_axes:])
    middles, sides = middles[n_frame_axes:], np.minimum(sides[n_frame_axes:], shape)
    while sides.prod() > _PREVIEW_PIXELS:
        sides[sides.argmax()] *= 0.95
    starts = np.clip(middles - sides / 2, 0, shape - sides).astype(int)
    return tuple(map(slice, starts.tolist(), np.ceil(starts + sides).astype(int).tolist()))
