"""The layers that the widgets add, and how they stay on their image."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary, ref

from napari import Viewer
from napari.layers import Layer
from napari.utils import CyclicLabelColormap

from gridcrf_apps._gui.napari.stacks import Stack
from gridcrf_apps._gui.painter.annotation import Array
from gridcrf_apps._gui.painter.palette import Colours, colour_table

ROLE = "gridcrf"  # The key, in a layer's metadata, for what we made it as.
PLACEMENT_EVENTS = "scale", "translate", "rotate", "shear", "affine", "units"

_sources: WeakKeyDictionary[Layer, ref[Layer]] = WeakKeyDictionary()


def colormap(colours: Colours | None = None) -> CyclicLabelColormap:
    """The colours that classes have in the window and in mask files."""
    table = colour_table(colours or {}, 255) / 255
    table[0] = 0
    return CyclicLabelColormap(colors=table)


def source_of(layer: Layer | None) -> Layer | None:
    """The image that a layer was made for."""
    return _sources[layer]() if layer is not None and layer in _sources else None


def keep_in_place(layer: Layer, stack: Stack) -> Layer:
    """Have `layer` follow later changes to its image's scale, units and position."""
    _sources[layer], follower = ref(stack.layer), ref(layer)

    def follow() -> None:
        if (layer := follower()) is not None:
            for name, value in stack.placement().items():
                setattr(layer, name, value)

    for name in PLACEMENT_EVENTS:
        stack.layer.events[name].connect(follow)
    return layer


def add_labels(viewer: Viewer, data: Array, stack: Stack, role: str, **looks: Any) -> Layer:
    options: Mapping[str, Any] = {"colormap": colormap(), "opacity": 0.45} | looks
    name, metadata = f"{stack.layer.name} {role}", {ROLE: role}
    layer = viewer.add_labels(data, name=name, metadata=metadata, **stack.placement(), **options)
    return keep_in_place(layer, stack)


def slip_in(viewer: Viewer, data: Array, stack: Stack, role: str, under: Layer) -> Layer:
    """Add labels under another layer, in its colours, and leave the brush in the user's hand."""
    layers, selected = viewer.layers, list(viewer.layers.selection)
    layer = add_labels(viewer, data, stack, role, colormap=under.colormap.copy())
    layers.move(layers.index(layer), layers.index(under))
    layers.selection = selected
    return layer
