"""A picture's colours, at its own size or at a half, a quarter and so on."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import ArgumentError
from gridcrf._image.colour import ColourTransform
from gridcrf._image.planes import Planes
from gridcrf._regions import Region

_MOST_PLANES = 3


def require_same_size(name: str, plane: NDArray[Any], pixels: NDArray[Any]) -> None:
    if plane.shape != pixels.shape[:2]:
        raise ArgumentError(
            name,
            f"must have the image's height and width {pixels.shape[:2]}, got shape {plane.shape}",
        )


class Picture(NamedTuple):
    """Gives the principal components of any window, scaled to a range of about 1."""

    pixels: NDArray[Any]
    transform: ColourTransform
    step: int = 1  # A pixel of the planes is the mean of a square of this side.

    @classmethod
    def of(cls, pixels: NDArray[Any]) -> "Picture":
        return cls(pixels, ColourTransform.principal(pixels, _MOST_PLANES))

    def halved(self) -> "Picture":
        return self._replace(step=2 * self.step)

    def planes(self, window: Region) -> Planes:
        """(at most 3, h, w). Four samples stand for a square, so its size does not cost time."""
        if self.step == 1:
            return self.transform.planes(self.pixels[window])
        rows, columns = (
            np.minimum(
                np.arange(2 * span.start, 2 * span.stop) * (self.step // 2) + self.step // 4, n - 1
            )
            for span, n in zip(window, self.pixels.shape, strict=False)
        )
        left, right = columns[0], columns[-1] + 1
        planes = self.transform.planes(self.pixels[rows, left:right].take(columns - left, axis=1))
        planes = planes[:, ::2] + planes[:, 1::2]
        return (planes[:, :, ::2] + planes[:, :, 1::2]) / 4
