"""What a file's header says, before any pixel is read."""

import math
from typing import Any, NamedTuple

import numpy as np

from gridcrf.io._axes import UnreadableError
from gridcrf.io._picture import Picture

MAX_PIXELS = 500_000_000
MAX_CHANNELS_AT_MAX_PIXELS = 4


class Stored(NamedTuple):
    """What the reader of a format finds in a header.

    `array` has a shape and a dtype, and gives its values to `np.asarray` or for a tuple of slices.
    `about` is a picture with everything but pixels. `pieces` is the shape of what is decoded at
    once. If `has_alpha` is None, the last sample is tagged so, and its contents decide.
    `valid` is a second page, which is 0 where there is no data.
    """

    array: Any
    about: Picture
    has_alpha: bool | None = False
    pieces: tuple[int, ...] | None = None
    valid: "Stored | None" = None

    @classmethod
    def of(
        cls,
        array: Any,
        axes: str,
        has_alpha: bool | None = False,
        pieces: tuple[int, ...] | None = None,
        **fields: Any,
    ) -> "Stored":
        return cls(array, Picture(np.empty((0, 0)), stored=axes, **fields), has_alpha, pieces)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.about.stored, self.array.shape, strict=True))

    @property
    def pixel_count(self) -> int:
        return math.prod(size for axis, size in self.sizes.items() if axis != "S")


def check_size(pixels: int, values: int) -> None:
    """Refuse a file, from its header, that holds too many pixels or values over all its pages."""
    max_values = MAX_PIXELS * MAX_CHANNELS_AT_MAX_PIXELS
    for count, limit, unit in (pixels, MAX_PIXELS, "pixels"), (values, max_values, "values"):
        if count > limit:
            raise UnreadableError(
                f"holds {count:,} {unit}, over the limit of {limit:,}; crop it, or save it as "
                "Zarr or as a tiled TIFF"
            )
