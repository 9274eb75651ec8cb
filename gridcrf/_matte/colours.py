"""Any picture as at most three planes of a standard range."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import checked_channels
from gridcrf._image.components import principal_axes, projected
from gridcrf._matte.field import Floats
from gridcrf._regions import Region

_SAMPLES = 10_000
_MOST_PLANES = 3


def checked_picture(image: ArrayLike) -> NDArray[Any]:
    """`image` as finite (H, W, C) numbers."""
    pixels = checked_channels(image, "image", 2)
    if pixels.dtype.kind == "f" and not np.isfinite([pixels.min(), pixels.max()]).all():
        raise ValueError("image must be finite, got NaN or infinity")
    return pixels


def require_same_size(name: str, plane: NDArray[Any], pixels: NDArray[Any]) -> None:
    if plane.shape != pixels.shape[:2]:
        raise ValueError(
            f"{name} must have the image's height and width {pixels.shape[:2]}, got shape "
            f"{plane.shape}"
        )


class Colours(NamedTuple):
    """The principal components of a picture whose values are scaled to a range of about 1."""

    pixels: NDArray[Any]
    centre: float
    span: float
    axes: Floats
    step: int = 1  # A pixel of the planes is the mean of a square of this side.

    @classmethod
    def of(cls, pixels: NDArray[Any]) -> "Colours":
        step = 1 + math.isqrt(pixels[..., 0].size // _SAMPLES)
        sample = pixels[::step, ::step].reshape(-1, pixels.shape[2]).astype(np.float64)
        low, high = np.quantile(sample, [0.001, 0.999]).tolist()
        if low == high:  # Flat, except perhaps for something small.
            low, high = float(pixels.min()), float(pixels.max())
        centre, span = low / 2 + high / 2, (high - low) or 1.0
        sample = (sample - centre).clip(-2 * span, 2 * span) / span
        sample -= sample.mean(axis=0)
        _, axes = principal_axes(sample.T @ sample, _MOST_PLANES)
        return cls(pixels, centre, span, axes.astype(np.float32))

    def halved(self) -> "Colours":
        return self._replace(step=2 * self.step)

    def planes(self, window: Region) -> Floats:
        """(at most 3, h, w). Four samples stand for a square, so its size does not cost time."""
        if self.step == 1:
            return self._projected(self.pixels[window])
        rows, columns = (
            np.minimum(
                np.arange(2 * span.start, 2 * span.stop) * (self.step // 2) + self.step // 4, n - 1
            )
            for span, n in zip(window, self.pixels.shape, strict=False)
        )
        left, right = columns[0], columns[-1] + 1
        planes = self._projected(self.pixels[rows, left:right].take(columns - left, axis=1))
        planes = planes[:, ::2] + planes[:, 1::2]
        return (planes[:, :, ::2] + planes[:, :, 1::2]) / 4

    def _projected(self, pixels: NDArray[Any]) -> Floats:
        def centred(run: NDArray[Any]) -> Floats:
            offsets = np.subtract(run, self.centre, dtype=np.float64)
            return np.asarray(offsets.clip(-2 * self.span, 2 * self.span) / self.span, np.float32)

        return projected(pixels, self.axes, centred)
