"""Which axis of a prediction holds its classes. The arrays may be lazy."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gridcrf._checks import ArgumentError, axis_names
from gridcrf._regions import Shape

OVERSHOOT = 0.05  # Resizing and rounding leave probabilities a little outside 0 to 1.
_CLEAR_DISTORTION = 0.1


class LayoutFit(NamedTuple):
    """How well a (..., K) array suits an image as its prediction. A greater one is better."""

    has_image_size: bool
    has_constant_sum: bool
    # Minus the logarithm of its distortion. Networks keep the aspect, or make a square.
    likeness: float


def layout_fit(array: Any, shapes: Sequence[Shape]) -> LayoutFit:
    """Score one reading of a prediction's axes, for an image that has any of these `shapes`."""
    size = array.shape[: len(shapes[0])]
    distortion = min(np.ptp(np.log(size) - np.log(shape)) for shape in [*shapes, (1,)])
    has_classes = array.ndim > len(size) and array.shape[-1] > 1
    return LayoutFit(
        size in shapes, has_classes and has_constant_sum(array), -round(float(distortion), 2)
    )


def has_constant_sum(scores: Any) -> bool:
    """Whether (..., K) scores add up to the same positive number everywhere, as a softmax does.

    It looks at about 16 pixels along each axis, and leaves out those that are hidden or not finite.
    """
    sample = scores[tuple(slice(None, None, n // 16 + 1) for n in scores.shape[:-1])]
    values = np.ma.filled(np.asanyarray(sample).astype(np.float64), np.nan)
    with np.errstate(all="ignore"):
        sums = values.sum(axis=-1)
    values, sums = values[np.isfinite(sums)], sums[np.isfinite(sums)]
    if not sums.size or sums.min() <= 0:
        return False
    return bool(values.min() >= -OVERSHOOT and np.ptp(sums) < 2 * OVERSHOOT * sums.min())


def classes_last(
    array: Any,
    image_shape: Shape,
    n_axes: int,
    channels_first: bool | None,
    name: str = "probabilities",
) -> Any:
    """A prediction as (..., K). A mask or a sigmoid gets one channel.

    A `channels_first` that the shapes contradict is refused. With None the shapes decide.
    """
    came, shape, axes = array.shape, image_shape[:n_axes], axis_names(n_axes)
    if array.ndim == n_axes + 2 and len(array) == 1:  # A batch of one.
        array = array[0]
    if array.ndim - n_axes not in (0, 1) or array.size == 0:
        raise ArgumentError(
            name, f"must have shape ({axes}, K) or ({axes}) with no empty axis, got {came}"
        )
    if array.ndim == n_axes:
        array = array[..., None]
    else:
        first = np.moveaxis(array, 0, -1)
        array, other = (first, array) if channels_first else (array, first)
        if _fits_better(other, array, shape):
            if channels_first is not None:
                advice = "last: leave out" if channels_first else "first: pass"
                raise ArgumentError(
                    name,
                    f"of shape {came}, for an image of shape {image_shape}, seems to "
                    f"have its channels {advice} channels_first=True",
                )
            array = other
        elif channels_first is None and _is_ambiguous(array, other, shape):
            raise ArgumentError(
                name,
                f"of shape {came} may have its classes first or last: set "
                "channels_first to True or False",
            )
    _refuse_swapped_axes(array.shape[:-1], came, image_shape, name)
    return array


def _fits_better(other: Any, stated: Any, shape: Shape) -> bool:
    """Whether the other choice of the class axis explains the array and the stated one does not."""
    if stated.shape[:-1] == shape:
        return False
    own, rival = layout_fit(stated, [shape]), layout_fit(other, [shape])
    if own.has_constant_sum != rival.has_constant_sum:
        return rival.has_constant_sum
    return rival.has_image_size or rival.likeness > own.likeness + _CLEAR_DISTORTION


def _is_ambiguous(last: Any, first: Any, shape: Shape) -> bool:
    return last.shape[:-1] != shape and not _fits_better(last, first, shape)


def _refuse_swapped_axes(size: Shape, came: Shape, image_shape: Shape, name: str) -> None:
    shape = image_shape[: len(size)]
    if size == shape:
        return
    if size == image_shape[1:] and image_shape[0] < min(size):
        raise ArgumentError("image", f"must have its channels last, got shape {image_shape}")
    if sorted(size) == sorted(shape):
        swapped = "rows and columns" if len(size) == 2 else "their axes"
        raise ArgumentError(
            name,
            f"of shape {came} seems to have {swapped} swapped, for an image of shape {image_shape}",
        )
