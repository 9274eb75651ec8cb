"""What a format's module hands to `read`, and what it is handed by `write`."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from gridcrf._atomic import atomic_write
from gridcrf.io._axes import Array
from gridcrf.io._messages import UnreadableError, warn
from gridcrf.io._metadata import Metadata, Storage
from gridcrf.io._registry import split_name
from gridcrf.io._transform import Transform

MAX_PIXELS = 500_000_000
_MAX_CHANNELS_AT_MAX_PIXELS = 4

Compute = Callable[[Any], object]  # Computes a Dask collection for its side effects.


@dataclass(frozen=True)
class StoredImage:
    """One image in a file, with its axes in the file's order.

    Attributes
    ----------
    array
        Anything with a shape and a dtype that gives its values to `np.asarray`.
    has_alpha
        Whether the last sample is alpha. None if it is tagged so by a writer that tags any.
    pieces
        The height and width of a tile or strip, if `array` can also be read by slices.
    valid
        A second page, which is 0 where there is no data.
    remarks
        How the file was understood, where that is open to doubt.
    depth_problem
        Why the slices cannot be taken as one regular volume, if they cannot.
    """

    array: Any
    storage: Storage
    metadata: Metadata = field(default_factory=Metadata)
    transform: Transform | None = None
    nodata: float | None = None
    has_alpha: bool | None = False
    pieces: tuple[int, int] | None = None
    valid: "StoredImage | None" = None
    remarks: tuple[str, ...] = ()
    depth_problem: str | None = None

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.storage.axes, self.array.shape, strict=True))

    @property
    def pixel_count(self) -> int:
        return math.prod(size for axis, size in self.sizes.items() if axis != "S")


@dataclass(frozen=True)
class Deferred:
    """An array that is decoded only when its values are asked for."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    decode: Callable[[], Array]

    def __array__(self, *_: Any, **__: Any) -> Array:
        return self.decode()


class Target(NamedTuple):
    """A file to write."""

    path: Path
    overwrite: bool = True
    compute: Compute | None = None

    @property
    def suffix(self) -> str:
        return split_name(self.path)[1]

    @property
    def is_ome(self) -> bool:
        return split_name(self.path)[0].lower().endswith(".ome")

    def open(self) -> AbstractContextManager[BinaryIO]:
        """A stream whose contents take the file's name only when they are whole."""
        return atomic_write(self.path, overwrite=self.overwrite)

    def warn(self, change: str) -> None:
        """Log a change, in words that follow "a .png file"."""
        warn(self.path, f"a {self.suffix} file {change}")


def check_size(pixels: int, values: int = 0) -> None:
    """Refuse a file, from its header, that holds too many pixels or values over all its pages."""
    max_values = MAX_PIXELS * _MAX_CHANNELS_AT_MAX_PIXELS
    for count, limit, unit in (pixels, MAX_PIXELS, "pixels"), (values, max_values, "values"):
        if count > limit:
            raise UnreadableError(
                f"holds {count:,} {unit}, over the limit of {limit:,}; crop it, or save it as "
                "Zarr or as a tiled TIFF"
            )


def check_numbers(shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biuf" or len(shape) < 2 or 0 in shape:
        raise UnreadableError(
            f"holds {dtype} of shape {shape}, but an image is real numbers along two axes or more"
        )
