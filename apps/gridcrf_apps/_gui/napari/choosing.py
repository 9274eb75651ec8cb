"""The controls that say which layers are the image, and what its axes mean."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from magicgui.widgets import CheckBox, ComboBox, Select
from napari import Viewer
from napari.layers import Image, Layer

from gridcrf_apps._gui.napari.layers import ROLE, source_of
from gridcrf_apps._gui.napari.stacks import Stack, levels_of

_USUAL_PIXELS = 50_000_000
_NOT_DEPTH = "t", "time", "frame", "c", "ch", "channel", "channels"


class _Use(NamedTuple):
    """How a widget last read an image. The next widget starts from this."""

    level: int
    is_volume: bool
    is_channel: WeakKeyDictionary[Layer, bool]  # For the layers that were offered under With.


_last_uses: WeakKeyDictionary[Layer, _Use] = WeakKeyDictionary()


def layer_choices(viewer: Viewer, *kinds: Any) -> Callable[[Any], list[tuple[str, Layer]]]:
    """napari asks for a widget's choices again whenever its layers change."""
    return lambda _: [
        (layer.name, layer)
        for layer in viewer.layers
        if isinstance(layer, kinds) and layer.metadata.get(ROLE) != "preview"
    ]


def _reset_by_identity(box: Any, reset: Callable[[], None]) -> None:
    """magicgui matches choices by their text, and so would lose a layer that has been renamed."""
    chosen = box.value
    with box.changed.blocked():
        reset()
        if isinstance(chosen, list):
            box.value = [layer for layer in chosen if layer in box.choices]
        elif chosen in box.choices:
            box.value = chosen
    if box.value != chosen:
        box.changed.emit(box.value)


class LayerBox(ComboBox):
    """Chooses one of the viewer's layers of some kinds."""

    def __init__(self, viewer: Viewer, *kinds: type, **options: Any) -> None:
        super().__init__(choices=layer_choices(viewer, *kinds), **options)
        narrow = self.native.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        self.native.setSizeAdjustPolicy(narrow)  # A long name must not widen the dock.

    def reset_choices(self, *_: Any) -> None:
        _reset_by_identity(self, super().reset_choices)


class _LayerList(Select):
    def reset_choices(self, *_: Any) -> None:
        _reset_by_identity(self, super().reset_choices)


class ImageChoice:
    """Controls appear only for a layer that needs them."""

    def __init__(self, viewer: Viewer) -> None:
        self._images = layer_choices(viewer, Image)
        self.image = LayerBox(viewer, Image, label="Image")
        self.channels = _LayerList(
            choices=self._siblings,
            label="With",
            tooltip="The layers that are the image's other channels. Ctrl-click to choose.",
        )
        self.channels.max_height = 60
        self.level = ComboBox(choices=self._levels, label="Level", tooltip="Of a multiscale layer.")
        self.volume = CheckBox(
            text="A volume",
            label="",
            tooltip="The third axis from the end is depth. Otherwise it numbers separate pictures.",
        )
        self.widgets: list[Any] = [self.image, self.channels, self.level, self.volume]
        self._guessed: Layer | None = None
        self._known: list[Layer] = []

    def watch(self, viewer: Viewer) -> None:
        self.image.changed.connect(self._guess)
        for event in viewer.layers.events.inserted, viewer.layers.events.removed:
            event.connect(self._guess, position="last")
        active = viewer.layers.selection.active
        for layer in source_of(active), active:
            if layer in self.image.choices:
                self.image.value = layer
        self._guess()

    def stack(self) -> Stack:
        layer = self.image.value
        if layer is None:
            raise ValueError("there is no image: open one first")
        chosen = [layer, *self.channels.value]
        layers = tuple(each for _, each in self._images(None) if each in chosen)
        level = min(self.level.value or 0, len(levels_of(layer)) - 1)
        is_channel = WeakKeyDictionary({each: each in layers for each in (layer, *self._known)})
        _last_uses.update(dict.fromkeys(layers, _Use(level, self.volume.value, is_channel)))
        return Stack(layers, level, 3 if self.volume.value and layer.ndim > 2 else 2)

    def _guess(self) -> None:
        for widget in self.widgets[:3]:
            widget.reset_choices()
        layer = self.image.value
        if layer != self._guessed:
            self._guessed, self._known, self.channels.value = layer, [], []
            if layer is not None and layer in _last_uses:
                self.level.value, self.volume.value, is_channel = _last_uses[layer]
                self._known = [other for other in self.channels.choices if other in is_channel]
                self.channels.value = [other for other in self._known if is_channel[other]]
            elif layer is not None:
                self.level.value, self.volume.value = _usual_use(layer)
        new = [other for other in self.channels.choices if other not in self._known]
        self._known = list(self.channels.choices)
        if found := [other for other in new if self._were_split(layer, other)]:
            self.channels.value = [*self.channels.value, *found]
        self.channels.visible = bool(self._known)
        self.level.visible = len(self.level.choices) > 1
        self.volume.visible = layer is not None and layer.ndim > 2

    def _were_split(self, *pair: Layer) -> bool:
        """napari lists an image's channels in a row, and blends all but the first additively."""
        layers = [layer for _, layer in self._images(None)]
        low, high = sorted(map(layers.index, pair))
        return all(layer.blending == "additive" for layer in layers[low + 1 : high + 1])

    def _siblings(self, _: object) -> list[tuple[str, Layer]]:
        layer = self.image.value
        return [
            (name, other)
            for name, other in self._images(None)
            if layer not in (None, other) and _kind(other) == _kind(layer)
        ]

    def _levels(self, _: object) -> list[tuple[str, int]]:
        layer = self.image.value
        arrays = [] if layer is None else levels_of(layer)
        return [(" x ".join(map(str, array.shape)), level) for level, array in enumerate(arrays)]


def _kind(layer: Layer) -> object:
    return [level.shape for level in levels_of(layer)], layer.rgb, layer.metadata.get(ROLE)


def _usual_use(layer: Layer) -> tuple[int, bool]:
    """The finest level that is not too large, and whether the layer is a volume."""
    is_volume = layer.ndim > 2 and layer.axis_labels[-3].lower() not in _NOT_DEPTH
    axes = 2 + is_volume + layer.rgb
    sizes = [math.prod(level.shape[-axes:]) for level in levels_of(layer)]
    return sum(size > _USUAL_PIXELS for size in sizes[:-1]), is_volume
