"""A tone curve that keeps padding, and a few very bright objects, from setting an image's scale.

Colour models and edge weights are measured against the image's own variance. Values that lie far
from all that the user has marked would make up most of that, and the marked classes would then
look alike. Ordinary pictures have no such values, and their curve changes nothing.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_SAMPLES = 1 << 13
_LEAST_PADDING = 0.01  # As a share of the image.
_PADDING_GAP = 2  # In median differences between neighbours. It keeps the padding distinct.
_LINEAR_RANGE = 4  # The curve is straight for about this many times the range of what is marked.
_FAR = 8  # It is straight throughout, unless the image has this many times that range.
_SOFTNESS = 0.02  # The scale of the logarithm beyond that, as a share of the straight part.
_FEW_PIXELS = 5e-4  # A share of the image that is too small to matter.


class ToneCurve(NamedTuple):
    """Clips each channel, and compresses it logarithmically from `limit` beyond its centre."""

    floor: Array  # (C,), -inf where nothing is clipped
    ceiling: Array  # (C,)
    centre: Array  # (C,)
    limit: float

    def apply(self, pixels: Array) -> Array:
        """The curve of (..., C) pixels, as floats."""
        precision = np.result_type(pixels.dtype, np.float32)
        result: Array = pixels.astype(precision)
        for c, centre in enumerate(self.centre):
            plane = result[..., c]
            plane.clip(self.floor[c], self.ceiling[c], out=plane)
            is_far = (plane > centre + self.limit) | (plane < centre - self.limit)
            excess, scale = plane[is_far] - centre, _SOFTNESS * self.limit
            beyond = scale * np.log1p((abs(excess) - self.limit) / scale)
            plane[is_far] = centre + np.copysign(self.limit + beyond, excess)
        return result

    def for_units(self, gain: float, offset: float) -> "ToneCurve":
        """The same curve for an image that `gain * image + offset` brings to this one's units."""
        floor, ceiling, centre = ((levels - offset) / gain for levels in self[:3])
        return ToneCurve(floor, ceiling, centre, self.limit / gain)


class ToneSurvey:
    """Finds an image's padding and its range, and from them the curve for any marked pixels."""

    def __init__(self, pixels: Array) -> None:
        shape, rng = np.array(pixels.shape[:-1]), np.random.default_rng(0)
        here = rng.integers(shape, size=(_SAMPLES, len(shape)))
        beside = np.minimum(here + np.eye(len(shape), dtype=int)[-1], shape - 1)
        sample, neighbours = (pixels[*at.T].T.astype(np.float64) for at in (here, beside))
        self._floor = np.array(list(map(_floor_above_padding, sample, neighbours)))
        self._ceiling = -np.array(list(map(_floor_above_padding, -sample, -neighbours)))
        sample = sample.clip(self._floor[:, None], self._ceiling[:, None])
        self._centre = np.median(sample, axis=1)
        ranges = np.quantile(self._distances(sample.T), [0.75, 1 - _FEW_PIXELS])
        self._usual, self._extreme = ranges.tolist()

    def curve(self, marked: Sequence[Array] = ()) -> ToneCurve | None:
        """For each class's (N, C) marked values, or None if no curve is needed.

        The limit and the centre are rounded, so that they seldom change as strokes are added.
        """
        centre, limit = self._centre, math.inf
        if marked:
            centre, reach = self._range_of(marked)
            if reach > 0 and self._extreme > _FAR * reach:
                octaves = round(math.log2(self._extreme) - math.log2(_LINEAR_RANGE * reach))
                limit = math.ldexp(self._extreme, -octaves)
                centre = self._centre + np.round((centre - self._centre) * 2 / limit) * limit / 2
        if np.isinf([limit, *self._floor, *self._ceiling]).all():
            return None
        return ToneCurve(
            self._floor, self._ceiling, centre if limit < math.inf else self._centre, limit
        )

    def _range_of(self, marked: Sequence[Array]) -> tuple[Array, float]:
        """The centre and half the width of the values that matter.

        That is usually most of the image, and all that is marked. But the classes of a scan may
        differ far less, as soft tissues do beside air. Then it is their typical values alone.
        """
        reach = max(self._usual, float(np.quantile(self._distances(np.vstack(marked)), 0.99)))
        if len(self._centre) == 1 and len(marked) > 1:
            medians = [np.median(values.astype(np.float64)) for values in marked]
            middle = min(medians) / 2 + max(medians) / 2
            narrow = max(float(np.median(abs(values - middle))) for values in marked)
            if 0 < _FAR * narrow < reach:
                return np.array([middle]), narrow
        return self._centre, reach

    def _distances(self, values: Array) -> Array:
        """How far each of (N, C) values is from the centre, in its furthest channel."""
        return np.asarray(abs(values.clip(self._floor, self._ceiling) - self._centre).max(axis=1))


def _floor_above_padding(values: Array, neighbours: Array) -> float:
    """Where to clip a channel whose least value is common and far below the rest, or -inf."""
    is_padding = values == values.min()
    if not _LEAST_PADDING < is_padding.mean() < 1:
        return -math.inf
    grain = np.median(abs(values - neighbours)[~is_padding])
    floor = float(values[~is_padding].min() - _PADDING_GAP * grain)
    return floor if grain > 0 and floor > values.min() else -math.inf
