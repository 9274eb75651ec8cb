"""The image's own values, of any type and scale, and the float32 planes that the fields see."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._checks import ArgumentError
from gridcrf._denoise.filters import Plane
from gridcrf._denoise.highlights import Highlights
from gridcrf._denoise.pixels import Pixels
from gridcrf._image.planes import Mask


class Extent(NamedTuple):
    """The known values of an image. A channel with none has a low of +inf and a high of -inf."""

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    is_two_valued: bool
    has_missing: bool

    @classmethod
    def of(cls, pixels: Pixels) -> "Extent":
        extremes: list[set[float]] = [set() for _ in range(pixels.image.shape[-1])]
        is_two_valued, has_missing = True, False
        for strip in pixels.strips():
            for found, values, known in zip(extremes, *strip.planes(), strict=True):
                if not known.all():
                    values, has_missing = values[known], True
                if values.size:
                    low, high = values.min(), values.max()
                    found.update((float(low), float(high)))
                    is_two_valued = is_two_valued and not np.any((low < values) & (values < high))
        return cls(
            np.array([min(found, default=np.inf) for found in extremes]),
            np.array([max(found, default=-np.inf) for found in extremes]),
            is_two_valued and max(map(len, extremes)) <= 2,
            has_missing,
        )

    def has_only(self, low: NDArray[np.float64], high: NDArray[np.float64]) -> bool:
        """Whether each known value is its channel's `low` or its `high`."""
        found = np.array([self.low, self.high])
        is_allowed = (found == low.ravel()) | (found == high.ravel()) | np.isinf(found)
        return self.is_two_valued and bool(is_allowed.all())


class Levels(NamedTuple):
    """For each channel, as (C, 1, 1, 1): a plane is (value - middle) / (high - low).

    With `highlights`, the values are compressed first.
    """

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    middle: NDArray[np.float64]  # A typical value, so that float32 is precise where it matters.
    highlights: Highlights | None = None

    @classmethod
    def of(cls, extent: Extent, sample: Pixels) -> "Levels":
        is_empty = extent.low > extent.high
        if is_empty.any():
            where = "" if is_empty.all() else f" of channel {is_empty.argmax()}"
            raise ArgumentError(
                "image",
                f"must have a pixel to start from, but every pixel{where} is missing "
                "(mask is True, or the value is NaN, where a pixel is missing)",
            )
        middle = extent.low.copy()
        for c, (values, known) in enumerate(zip(*sample.planes(), strict=True)):
            if known.any():
                some = np.sort(values[known][::37])
                middle[c] = some[len(some) // 2]
        return cls(*np.array([extent.low, extent.high, middle])[..., None, None, None])

    @property
    def unit(self) -> NDArray[np.float64]:
        """The length of each channel's range, or 1 for a constant channel."""
        high = self.highlights.compressed(self.high) if self.highlights else self.high
        with np.errstate(over="ignore"):
            length = np.minimum(high - self.low, np.finfo(np.float64).max)
        return np.where(length > 0, length, 1.0)

    @property
    def origin(self) -> NDArray[np.float64]:
        """What is subtracted, so that a plane is 0 at the `middle`."""
        return self.highlights.compressed(self.middle) if self.highlights else self.middle

    @property
    def ends(self) -> list[tuple[float, float]]:
        """Each channel's least and greatest value, as its plane has them."""
        ends = self.to_planes(np.concatenate([self.low, self.high], axis=3), np.True_)
        return [(float(low), float(high)) for low, high in ends[:, 0, 0]]

    def to_planes(self, values: NDArray[Any], known: Mask | np.bool_) -> Plane:
        """From (C, Z, H, W) values."""
        scaled = self._filled(values, known)
        if self.highlights:
            scaled = self.highlights.compressed(scaled)
        if scaled.dtype == np.float32:  # Bytes subtract exactly, so their ends equal `ends`.
            scaled -= self.origin.astype(np.float32)
            scaled /= self.unit.astype(np.float32)
        else:  # Dividing first cannot overflow.
            scaled /= self.unit
            scaled -= self.origin / self.unit
        return np.asarray(scaled, np.float32)

    def nearer_end(self, planes: Plane) -> NDArray[np.float64]:
        halfway = np.mean(self.ends, axis=1).reshape(self.low.shape)
        return np.where(planes > halfway, self.high, self.low)

    def corrected(
        self, values: NDArray[Any], known: Mask, change: Plane, dither: Plane | None = None
    ) -> NDArray[Any]:
        """`values` with a change of their planes, in their own type and range.

        `dither`, from -1/2 to 1/2, is added before rounding to integers.
        """
        start = self._filled(values, known)
        # A range that was taken from crops of the image may be too narrow for this part of it.
        low = np.minimum(self.low, start.min(axis=(1, 2, 3), keepdims=True))
        high = np.maximum(self.high, start.max(axis=(1, 2, 3), keepdims=True))
        with np.errstate(over="ignore"):
            step = change * self.unit.astype(start.dtype)
            moved = self.highlights.moved(start, step) if self.highlights else start + step
        if values.dtype.kind != "f":
            np.rint(moved if dither is None else moved + dither, out=moved)
        if values.dtype.kind in "iu":  # The greatest 64-bit integers round up to floats too large.
            high = np.minimum(high, np.nextafter(float(np.iinfo(values.dtype).max + 1), 0))
        np.clip(moved, low.astype(start.dtype), high.astype(start.dtype), out=moved)
        result: NDArray[Any] = moved.astype(values.dtype)
        if values.itemsize >= start.itemsize:  # Then `start` may have rounded them.
            np.copyto(result, values, where=known & (moved == start))
        return result

    def deviation(self, variance: Plane, values: NDArray[Any]) -> Plane:
        """In the image's units, from the variance of the planes of these values."""
        unit = self.unit * self.highlights.stretch(values) if self.highlights else self.unit
        with np.errstate(over="ignore"):
            return (np.sqrt(variance) * unit).astype(np.float32)

    def _filled(self, values: NDArray[Any], known: Mask | np.bool_) -> NDArray[Any]:
        """As floats that are precise enough, with `middle` where they are not known."""
        filled = values.astype(
            np.float32 if values.itemsize == 1 and not self.highlights else np.float64
        )
        if not known.all():
            np.copyto(filled, self.middle, where=~known)
        return np.asarray(filled)
