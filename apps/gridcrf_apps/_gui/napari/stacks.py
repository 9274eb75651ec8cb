"""Layers as the arrays that the library takes, and its results as layers in the same place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Layer
from napari.utils.transforms import CompositeAffine
from numpy.typing import NDArray

Frame = tuple[int, ...]
Region = tuple[slice, ...]

_MOST_VALUES = 1 << 31


def levels_of(layer: Layer) -> list[Any]:
    """A layer's arrays, from fine to coarse. They may be lazy."""
    return list(layer.data) if layer.multiscale else [layer.data]


@dataclass(frozen=True)
class Stack:
    """Layers that are the channels of one image, at one level.

    The last `n_axes` axes are space. Any before them, such as time, number its frames.
    """

    layers: tuple[Layer, ...]
    level: int
    n_axes: int

    @property
    def layer(self) -> Layer:
        return self.layers[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(levels_of(self.layer)[self.level].shape[: self.layer.ndim])

    @property
    def frames(self) -> tuple[int, ...]:
        return self.shape[: -self.n_axes]

    @property
    def shrinking(self) -> Any:
        """How many of the finest level's pixels one of this level's spans, on each axis."""
        return np.divide(levels_of(self.layer)[0].shape[: self.layer.ndim], self.shape)

    @property
    def lengths(self) -> tuple[float, ...]:
        """A pixel's size along each axis of space, in the last one's unit."""
        sizes = np.abs(self.layer.scale * self.shrinking)[-self.n_axes :]
        units = self.layer.units[-self.n_axes :]
        return tuple(
            float((size * unit).m_as(units[-1]) if unit.is_compatible_with(units[-1]) else size)
            for size, unit in zip(sizes, units, strict=True)
        )

    @property
    def spacing(self) -> tuple[float, ...] | None:
        return self.lengths if self.n_axes == 3 else None

    @property
    def unit(self) -> str:
        """Its symbol, such as "mm". It is empty for a layer that has a scale and names no unit."""
        unit = self.layer.units[-1]
        if str(unit) != "pixel":
            return f"{unit:~}"
        return "pixel" if set(self.lengths) == {1} else ""

    @property
    def channel_names(self) -> list[str]:
        colours = " red", " green", " blue"
        return [layer.name + c for layer in self.layers for c in (colours if _rgb(layer) else [""])]

    @property
    def edition(self) -> tuple[int, ...]:
        """It changes when a layer is given other data."""
        return tuple(id(levels_of(layer)[0]) for layer in self.layers)

    def frame_in(self, viewer: Viewer) -> Frame:
        return self.point_in(viewer)[: -self.n_axes]

    def point_in(self, viewer: Viewer) -> tuple[int, ...]:
        """The pixel that the viewer's sliders point at."""
        point = np.round(self.layer.world_to_data(viewer.dims.point)) // self.shrinking
        return tuple(np.clip(point, 0, np.subtract(self.shape, 1)).astype(int).tolist())

    def crops(self, frame: Frame, region: Region = ()) -> list[NDArray[Any]]:
        """Read a part of each layer, and no more of a lazy one."""
        if not region:
            self.require_room(self.shape[-self.n_axes :])
        return [np.asarray(levels_of(layer)[self.level][frame + region]) for layer in self.layers]

    def channels(self, crop: NDArray[Any]) -> NDArray[Any]:
        """A view with channels last, and without alpha."""
        return crop[..., :3] if crop.ndim > self.n_axes else crop[..., None]

    def read(self, frame: Frame) -> NDArray[Any]:
        return joined([self.channels(crop) for crop in self.crops(frame)])

    def require_room(self, shape: tuple[int, ...]) -> None:
        if math.prod(shape) * len(self.channel_names) > _MOST_VALUES:
            raise ValueError(
                f"{self.layer.name} is too large to hold in memory, with shape {shape}: "
                "choose a coarser level, crop it, or give its file to the gridcrf command"
            )

    def placement(self, corner: Sequence[int] | int = 0) -> dict[str, Any]:
        """The keywords that put a new layer's first pixel on this level's pixel `corner`."""
        layer, shrinking = self.layer, self.shrinking
        turned = {"rotate": layer.rotate, "shear": layer.shear}
        placed = CompositeAffine(layer.scale, layer.translate, **turned)
        return turned | {
            "scale": layer.scale * shrinking,
            "translate": placed(shrinking * corner + (shrinking - 1) / 2),
            "affine": layer.affine.affine_matrix,
            "units": layer.units,
            "axis_labels": layer.axis_labels,
        }


def to_world(layer: Layer, axes: Sequence[int]) -> NDArray[Any]:
    """The affine matrix from a layer's pixels to the world, along some of its axes."""
    origin = np.array(layer.data_to_world(np.zeros(layer.ndim)))
    steps = np.array([layer.data_to_world(step) for step in np.eye(layer.ndim)]) - origin
    matrix = np.eye(len(axes) + 1)
    matrix[:-1, :-1], matrix[:-1, -1] = steps.T[np.ix_(axes, axes)], origin[list(axes)]
    return matrix


def joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def _rgb(layer: Layer) -> bool:
    return bool(getattr(layer, "rgb", False))
