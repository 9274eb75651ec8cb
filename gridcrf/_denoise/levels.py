"""The image's own values, of any type and scale, and the float32 planes that the fields see."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane
from gridcrf._denoise.impulses import Flags

_SAMPLE_SIDE = 768
_SAMPLE_VALUES = 1 << 22
_RUN = 32


class Pixels(NamedTuple):
    """An (H, W, C) image, and an (H, W, C) mask that is True where it is missing, or None."""

    image: NDArray[Any]
    mask: Flags | None

    def part(self, index: Any) -> "Pixels":
        return Pixels(self.image[index], None if self.mask is None else self.mask[index])

    def planes(self) -> tuple[NDArray[Any], Flags]:
        """(C, H, W) values, and which of them are known."""
        values = np.ascontiguousarray(np.moveaxis(self.image, -1, 0))
        known = np.isfinite(values)
        if self.mask is not None:
            known &= ~np.moveaxis(self.mask, -1, 0)
        return values, known

    def strips(self) -> Iterator["Pixels"]:
        """The whole image, a little at a time."""
        rows = _RUN * max(1, _SAMPLE_VALUES // (_RUN * self.image[0].size))
        return (self.part(np.s_[top : top + rows]) for top in range(0, len(self.image), rows))

    def sample(self) -> "Pixels":
        """A small image as it is. Of a large one, a mosaic of evenly spread squares."""
        height, width, channels = self.image.shape
        side = max(2 * _RUN, min(_SAMPLE_SIDE, int((_SAMPLE_VALUES / channels) ** 0.5)))
        if height * width <= side * side:
            return self
        rows = _runs(height, max(side, side * side // width))
        return self.part(np.ix_(rows, _runs(width, side * side // len(rows))))


def _runs(length: int, most: int) -> NDArray[np.intp]:
    if length <= most:
        return np.arange(length)
    starts = np.linspace(0, length - _RUN, max(1, most // _RUN)).astype(np.intp)
    return np.add.outer(starts, np.arange(_RUN)).ravel()


class Levels(NamedTuple):
    """For each channel, as (C, 1, 1): a plane is (value - middle) / (high - low)."""

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    middle: NDArray[np.float64]  # A typical value, so that float32 is precise where it matters.
    is_two_valued: bool
    has_gaps: bool

    @classmethod
    def of(cls, pixels: Pixels) -> "Levels":
        channels = pixels.image.shape[2]
        extremes: list[set[float]] = [set() for _ in range(channels)]
        is_two_valued, has_gaps = True, False
        for strip in pixels.strips():
            for found, values, known in zip(extremes, *strip.planes(), strict=True):
                if not known.all():
                    values, has_gaps = values[known], True
                if values.size:
                    low, high = values.min(), values.max()
                    found.update((float(low), float(high)))
                    is_two_valued = is_two_valued and np.all((values == low) | (values == high))
        if not all(extremes):
            where = f" of channel {extremes.index(set())}" if any(extremes) else ""
            raise ValueError(
                f"image must have a pixel to start from, but every pixel{where} is missing "
                "(mask is True, or the value is NaN, where a pixel is missing)"
            )
        rows = []
        for found, values, known in zip(extremes, *pixels.sample().planes(), strict=True):
            some = np.sort(values[known][::37])
            rows.append((min(found), max(found), some[len(some) // 2] if some.size else min(found)))
        low, high, middle = np.array(rows, np.float64).T[..., None, None]
        return cls(
            low, high, middle, bool(is_two_valued) and max(map(len, extremes)) <= 2, has_gaps
        )

    @property
    def unit(self) -> NDArray[np.float64]:
        """The length of each channel's range, or 1 for a constant channel."""
        with np.errstate(over="ignore"):
            length = np.minimum(self.high - self.low, np.finfo(np.float64).max)
        return np.where(length > 0, length, 1.0)

    @property
    def ends(self) -> list[tuple[float, float]]:
        """Each channel's least and greatest value, as its plane has them."""
        ends = self.to_planes(np.concatenate([self.low, self.high], axis=2), np.True_)
        return [(float(low), float(high)) for low, high in ends[:, 0]]

    def to_planes(self, values: NDArray[Any], known: Flags | np.bool_) -> Plane:
        scaled = np.where(known, values, self.middle) / self.unit
        scaled -= self.middle / self.unit
        return np.asarray(scaled, np.float32)

    def nearer_end(self, planes: Plane) -> NDArray[np.float64]:
        halfway = np.mean(self.ends, axis=1)[:, None, None]
        return np.where(planes > halfway, self.high, self.low)

    def corrected(self, values: NDArray[Any], known: Flags, change: Plane) -> NDArray[Any]:
        """`values` with a change of their planes, in their own type and range."""
        with np.errstate(over="ignore"):
            moved = np.where(known, values, self.middle) + change * self.unit
        high = self.high
        if values.dtype.kind != "f":
            np.rint(moved, out=moved)
        if values.dtype.kind in "iu":  # The greatest 64-bit integers round up to floats too large.
            high = np.minimum(high, np.nextafter(float(np.iinfo(values.dtype).max + 1), 0))
        result = np.clip(moved, self.low, high, out=moved).astype(values.dtype)
        np.copyto(result, values, where=known & (change == 0))
        return result
