"""One Gaussian term of a fully connected CRF: its settings, checked, and its pixels' features."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import plain_array, require_memory
from gridcrf._engine.threads import parallel_map
from gridcrf._models.dense.layout import paged_empty
from gridcrf._models.dense.simplices import Features
from gridcrf._regions import Shape

Widths = float | tuple[float, ...]

_LARGEST_WEIGHT = 1e20  # Sums of costs must fit in float32.
_LARGEST_FEATURE = 1e12  # Beyond it, float64 loses a point's place in its simplex.


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Kernel:
    """A term of a `DenseCRF`: pixels that are near, and look alike, should have the same label.

    Before normalisation, the pixels at places p and q are joined with the strength::

        exp(-|(p - q) / distance|^2 / 2 - |(image[p] - image[q]) / contrast|^2 / 2)

    Parameters
    ----------
    weight : float or (K, K) array
        The cost of two different labels, or a table with the cost of each pair. An edge has no
        direction, so a table counts as the mean of itself and its transpose.
    distance : float, or one for each axis
        In pixels. `inf` ignores an axis.
    image : array, optional
        The lattice's shape, with or without a last axis of channels, in any real dtype. The kernel
        keeps a read-only copy.
    contrast : float, or one for each channel
        In the image's own units. It goes with `image`.
    """

    weight: float | NDArray[np.float64]
    distance: Widths
    image: NDArray[Any] | None
    contrast: Widths | None

    def __init__(
        self,
        weight: ArrayLike,
        distance: ArrayLike,
        image: ArrayLike | None = None,
        contrast: ArrayLike | None = None,
    ) -> None:
        if (image is None) != (contrast is None):
            came = "contrast" if image is None else "image"
            raise ValueError(f"image and contrast go together, got only {came}")
        vars(self).update(
            weight=_checked_weight(weight),
            distance=_checked_widths("distance", distance),
            image=None if image is None else _checked_image(image),
            contrast=None if contrast is None else _checked_widths("contrast", contrast),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.weight, self.distance, self.image, self.contrast)

    def __repr__(self) -> str:
        weight = self.weight if isinstance(self.weight, float) else f"table {self.weight.shape}"
        looks = (
            "" if self.image is None else f", image {self.image.shape}, contrast {self.contrast}"
        )
        return f"<Kernel {weight}, distance {self.distance}{looks}>"


def features_of(kernel: Kernel, shape: Shape) -> Features:
    """(d, N): each pixel's place, and then its channels."""
    places = np.indices(shape, sparse=True)
    planes = _with_widths("distance", kernel.distance, list(places), "axes")
    if len(shape) == 2:
        # The filter's errors depend on the order. pydensecrf's users give (x, y), but (z, y, x).
        planes.reverse()
    if kernel.image is not None and kernel.contrast is not None:
        if shape not in (kernel.image.shape, kernel.image.shape[:-1]):
            raise ValueError(
                f"image must have the lattice's shape {shape}, with any channels last, got "
                f"{kernel.image.shape}"
            )
        channels = np.moveaxis(kernel.image.reshape(*shape, -1), -1, 0)
        planes += _with_widths("contrast", kernel.contrast, list(channels), "channels")
    count = math.prod(shape)
    require_memory(16 * count * (len(planes) + 1), f"a kernel in {len(planes)} dimensions")
    features = paged_empty((len(planes), *shape), np.float64)
    parallel_map(lambda i: np.divide(*planes[i], features[i], dtype=np.float64), range(len(planes)))
    return features.reshape(len(planes), count)


def _with_widths(
    name: str, widths: Widths, planes: list[NDArray[Any]], parts: str
) -> list[tuple[NDArray[Any], float]]:
    """Each plane that is not ignored, and its width."""
    if isinstance(widths, float):
        widths = (widths,) * len(planes)
    if len(widths) != len(planes):
        raise ValueError(
            f"{name} must be one number, or one for each of the {len(planes)} {parts}, got {widths}"
        )
    pairs = [pair for pair in zip(planes, widths, strict=True) if pair[1] < math.inf]
    for plane, width in pairs:
        least = max(-float(plane.min()), float(plane.max())) / _LARGEST_FEATURE
        if width < least:
            raise ValueError(f"{name} must be at least {least:g} for these {parts}, got {width:g}")
    return pairs


def _checked_weight(value: ArrayLike) -> float | NDArray[np.float64]:
    weight = plain_array("weight", value).astype(np.float64)
    if weight.ndim not in (0, 2) or weight.shape != weight.shape[::-1]:
        raise ValueError(f"weight must be a number or a (K, K) table, got shape {weight.shape}")
    wrong = weight[~(np.abs(weight) <= _LARGEST_WEIGHT)]
    if wrong.size:
        raise ValueError(f"weight must be finite, and at most 1e20 in size, got {wrong[0]:g}")
    weight.flags.writeable = False
    return weight if weight.ndim else float(weight)


def _checked_widths(name: str, value: ArrayLike) -> Widths:
    widths = plain_array(name, value).astype(np.float64)
    if widths.ndim > 1 or not (widths > 0).all():
        raise ValueError(f"{name} must be a number above 0, or a list of them, got {value!r:.60}")
    return tuple(widths.tolist()) if widths.ndim else float(widths)


def _checked_image(value: ArrayLike) -> NDArray[Any]:
    image = np.array(plain_array("image", value), order="C")
    if image.ndim not in (2, 3, 4) or image.size == 0:
        raise ValueError(
            "image must have shape (H, W) or (Z, H, W), with any channels last and no empty axis, "
            f"got {image.shape}"
        )
    if image.dtype.kind == "f" and not np.isfinite(image).all():
        raise ValueError("image must be finite, got NaN or infinity")
    image.flags.writeable = False
    return image
