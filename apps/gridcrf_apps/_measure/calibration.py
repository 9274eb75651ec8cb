"""What objects are measured against: the picture's values, and the true size of its pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from gridcrf import io
from gridcrf.support import ArgumentError, maskable_array, plain_array
from gridcrf_apps._measure.geometry import Doubles, Numbers

_EVEN_SCALE = 1e-3  # A map whose scale varies by less than this share has one pixel size.
_SCALE_SAMPLES = (33, 9)  # Down and across any other map.


@dataclass(frozen=True)
class Calibration:
    """The checked arguments of `find_objects`, which describes them.

    Attributes
    ----------
    channels : (..., C) array or None
        No data is masked or NaN.
    map : Image or None
        The picture, if it has a georeference.
    """

    channels: NDArray[Any] | None
    channel_names: list[str]
    spacing: tuple[float, ...]
    unit: str
    map: io.Image | None = None
    is_on_ground: bool = False

    @classmethod
    def of(
        cls,
        shape: tuple[int, ...],
        image: ArrayLike | io.Image | None,
        spacing: ArrayLike | None,
        unit: str | None,
        channel_names: Sequence[str] | None,
    ) -> "Calibration":
        """An `Image` supplies whatever is not given."""
        if unit is not None and not isinstance(unit, str):
            raise TypeError(f"unit must be a name such as 'mm', got {type(unit).__name__}")
        georeferenced, is_on_ground = None, False
        if isinstance(image, io.Image):
            if image.series_shape or image.grid != shape:
                problem = f"must be one frame of the labels' shape {shape}, got {image.summary()}"
                raise ArgumentError("image", problem)
            if image.transform and image.transform.space == "map":
                georeferenced = image
            if spacing is None and image.spacing:
                spacing, own_unit = image.ground_spacing()
                unit, is_on_ground = unit or own_unit, georeferenced is not None
            own_names = image.metadata.channel_names
            if channel_names is None and len(own_names) == image.channels and all(own_names):
                channel_names = own_names
            image = image.calibrated()
        channels = None if image is None else _checked_channels(image, shape)
        names = _checked_names(channel_names, 0 if channels is None else channels.shape[-1])
        unit = unit or ("pixel" if spacing is None else "")
        lengths = _checked_spacing(spacing, len(shape))
        return cls(channels, names, lengths, unit, georeferenced, is_on_ground)

    def spacings(self, numbers: Numbers, count: int) -> Doubles:
        """(count, axes): each object's mean pixel size, which varies over a wide map."""
        everywhere = np.tile(self.spacing, (count, 1))
        if not (self.is_on_ground and count and numbers.ndim == 2):
            return everywhere
        if np.allclose(self._ground_sizes((3, 3)), self.spacing, rtol=_EVEN_SCALE, atol=0):
            return everywhere
        samples, where = self._ground_sizes(_SCALE_SAMPLES), np.nonzero(numbers)
        steps = (np.array(_SCALE_SAMPLES) - 1) / np.maximum(np.array(numbers.shape) - 1, 1)
        places, region = np.multiply(where, steps[:, None]), numbers[where] - 1
        heights, areas = (
            np.bincount(region, ndimage.map_coordinates(values, places, order=1, mode="nearest"))
            for values in (samples[..., 0], samples.prod(axis=-1))
        )
        return np.column_stack([heights / np.bincount(region), areas / heights])

    def _ground_sizes(self, counts: tuple[int, int]) -> Doubles:
        """(*counts, 2), on an even grid. A place that is off the globe takes the centre's."""
        assert self.map
        rows, columns = map(np.linspace, (0, 0), np.array(self.map.plane_shape) - 1, counts)
        found = [self.map.ground_spacing((row, column)) for row in rows for column in columns]
        sizes = [size if unit == self.unit else self.spacing for size, unit in found]
        return np.reshape(sizes, (*counts, 2))


def _checked_spacing(spacing: ArrayLike | None, n_axes: int) -> tuple[float, ...]:
    lengths = np.ones(n_axes) if spacing is None else plain_array("spacing", spacing)
    if lengths.shape != (n_axes,) or not (np.isfinite(lengths) & (lengths > 0)).all():
        raise ArgumentError(
            "spacing",
            f"must be a finite number above 0 for each of the labels' {n_axes} axes, got "
            f"{spacing!r:.60}",
        )
    return tuple(map(float, lengths))


def _checked_channels(image: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    array = maskable_array("image", image)
    if shape not in (array.shape, array.shape[:-1]) or array.size == 0:
        raise ArgumentError(
            "image",
            f"must have the labels' shape {shape}, with or without channels last, got "
            f"{array.shape}",
        )
    return array.reshape(*shape, -1)


def _checked_names(names: Sequence[str] | None, count: int) -> list[str]:
    if names is None:
        return ["intensity"] if count == 1 else [str(number + 1) for number in range(count)]
    if isinstance(names, str) or len(names) != count:
        problem = f"must be a name for each of the image's {count} channels, got {names!r:.60}"
        raise ArgumentError("channel_names", problem)
    if len(set(names)) < count:  # Microscopes do repeat them.
        return [f"{name}_{number}" for number, name in enumerate(names, start=1)]
    return list(names)
