"""A classifier's output in any of its usual forms, read as planes of probabilities.

Maps are (..., K), as `layout.classes_last` gives them. They may be masked arrays.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import ArgumentError, axis_names, checked_number
from gridcrf._image.planes import Mask, Planes
from gridcrf._image.resampling import Resampler
from gridcrf._labels.layout import OVERSHOOT
from gridcrf._labels.masks import check_classes, mask_values, numbers_objects
from gridcrf._labels.probabilities import Labels, from_logits, with_background
from gridcrf._regions import Region, Shape

_SUMMED_PIXELS = 1 << 13
_LEAST_UNCLAIMED = 0.05  # The share of pixels that sigmoids must leave to a background.


class ReadingOptions(NamedTuple):
    """What the user has said about a prediction. None leaves it to the values."""

    logits: bool = False
    confidence: float | None = None
    unknown: float | None = None
    sigmoids: bool | None = None
    objects: bool | None = None

    def check(self, shape: Shape) -> None:
        """Refuse options that are invalid, or that do not go with a map of this shape."""
        if (
            self.confidence is not None
            and not 0 < checked_number("confidence", self.confidence) < 1
        ):
            raise ArgumentError(
                "confidence", f"must be above 0 and below 1, got {self.confidence:g}"
            )
        for name, flag in ("sigmoids", self.sigmoids), ("objects", self.objects):
            if not isinstance(flag, bool | np.bool_ | None):
                raise TypeError(f"{name} must be True, False or None, got {flag!r:.60}")
        if self.unknown is not None:
            checked_number("unknown", self.unknown)
        if self.names_a_mask and (self.logits or shape[-1] > 1):
            name = "objects" if self.unknown is None else "unknown"
            came, axes = "logits" if self.logits else f"shape {shape}", axis_names(len(shape) - 1)
            raise ValueError(f"{name}= goes with an ({axes}) mask of labels, got {came}")

    @property
    def names_a_mask(self) -> bool:
        return self.unknown is not None or bool(self.objects)

    def reads_as_mask(self, maps: list[NDArray[Any]]) -> bool:
        """Whether these parts of a map hold labels, and not scores."""
        shown = (part for part in map(_visible, maps) if part.size)
        return self.names_a_mask or (not self.logits and any(map(_is_label_mask, shown)))


class PredictionReader(NamedTuple):
    """Reads any part of one map, in a way that was decided once for the whole."""

    classes: Labels
    is_mask: bool
    is_numbered: bool  # Then there are two planes: the background, and all the objects.
    is_sigmoids: bool  # Each channel is a class's own probability, and none is the background.
    logits: bool
    confidence: float | None  # None if the values are taken as they are.
    unknown: float | None

    @classmethod
    def of(
        cls,
        maps: list[NDArray[Any]],
        options: ReadingOptions,
        usual_confidence: float,
        values: ArrayLike | None = None,
    ) -> "PredictionReader":
        """Decide from some parts of a map. `values` are all those of a mask, if parts miss some."""
        options.check(maps[0].shape)
        logits, confidence, unknown, sigmoids, objects = options
        shown = [part for part in map(_visible, maps) if part.size]
        if not shown:
            raise ArgumentError(
                "probabilities", "must have some values, got a mask that hides them all"
            )
        is_mask = options.reads_as_mask(shown)
        is_hard = is_mask or (not logits and all(map(_is_binary, shown)))
        if is_mask:
            classes, sigmoids = (
                mask_values([*shown] if values is None else [values], unknown),
                False,
            )
            if objects is None:
                objects = numbers_objects([part[..., 0] for part in maps], classes, unknown)
            if not objects:
                check_classes(classes, may_be_greys=confidence is None)
        else:
            channels = maps[0].shape[-1]
            if sigmoids is None:
                sigmoids = not (logits or is_hard) and lacks_background(shown)
            sigmoids = sigmoids or channels == 1
            classes = np.arange(channels + int(sigmoids), dtype=np.int32)
        if confidence is None and is_hard:
            confidence = usual_confidence
        reader = cls(
            classes, is_mask, bool(objects), bool(sigmoids), bool(logits), confidence, unknown
        )
        for part in shown:
            reader.check(part)
        return reader

    @property
    def plane_classes(self) -> Labels:
        """The class that each plane stands for."""
        return np.arange(2, dtype=np.uint8) if self.is_numbered else self.classes

    def check(self, values: NDArray[Any]) -> None:
        """Refuse a part of the map whose values cannot be read in this way."""
        values = _visible(values)
        if self.is_mask or not values.size:
            return
        low, high = float(values.min()), float(values.max())
        if math.isnan(low):
            raise ArgumentError("probabilities", "must be numbers, got NaN")
        if self.logits:
            return
        if values.dtype.kind in "iu" and low >= 0 and not self.is_sigmoids:
            totals = values.sum(axis=-1, dtype=np.float32)
            if high > 1 and (totals < 0.8 * totals.max()).mean() > 0.05:
                raise ArgumentError(
                    "probabilities",
                    "that are integers must have the same sum at every pixel, got "
                    f"sums up to {totals.max():g}: give a mask as class numbers, not colours",
                )
        else:
            check_range("probabilities", low, high)

    def knows_any(self, values: NDArray[Any]) -> bool:
        """Whether a part of the map has a pixel that is neither hidden nor unknown."""
        shown = _visible(values)
        return bool(shown.size and (self.unknown is None or (shown != self.unknown).any()))

    def planes(self, values: NDArray[Any]) -> Planes:
        """(K, ...) planes that sum to 1, or to 0 where nothing is known."""
        if isinstance(values, np.ma.MaskedArray):
            return np.where(_is_hidden(values), np.float32(0), self.planes(values.filled(0)))
        if self.is_numbered:
            numbers = values[..., 0]
            return np.array([numbers == 0, (numbers != 0) & (numbers != self.unknown)], np.float32)
        if self.is_mask:
            return np.asarray(np.equal.outer(self.classes, values[..., 0]), np.float32)
        scores = np.moveaxis(values, -1, 0)
        if not self.logits:
            planes = np.maximum(scores.astype(np.float32, order="C"), 0)
        elif self.is_sigmoids and len(scores) > 1:
            planes = np.array([from_logits(plane[None])[1] for plane in scores])
        else:
            return from_logits(scores)
        if self.is_sigmoids:
            planes = with_background(planes)
        planes /= np.maximum(planes.sum(axis=0), 1e-30)
        return planes

    def read(self, values: NDArray[Any], shape: Shape, window: Region) -> Planes:
        """The probabilities in a window of an image of `shape`, to which the map is resized."""
        if values.shape[:-1] == shape:
            planes = self.planes(values[window])
        else:
            resampler, part = Resampler.spanning(shape, values.shape[:-1]).within(window).cropped()
            planes = resampler.linear(self.planes(values[part]))
        if self.confidence is not None:
            planes *= self.confidence
        planes += np.maximum(1 - planes.sum(axis=0), 0) / len(planes)
        return planes


def prediction_meaning(
    maps: list[NDArray[Any]], logits: bool = False, unknown: float | None = None
) -> dict[str, bool]:
    """Decide once what several predictions mean, so that `refine` reads all of them alike.

    Parameters
    ----------
    maps : list of (..., K) arrays
        Some predictions of one job, with their classes last. A mask has one channel.
    logits, unknown
        As for `gridcrf.refine`.

    Returns
    -------
    dict
        The keywords `sigmoids` and `objects`, to pass to each call of `refine`.
    """
    reader = PredictionReader.of(maps, ReadingOptions(logits, unknown=unknown), 0.5)
    return {"sigmoids": reader.is_sigmoids, "objects": reader.is_numbered}


def check_range(name: str, low: float, high: float, advice: str = "") -> None:
    """Refuse extremes that probabilities cannot have."""
    if not -OVERSHOOT <= low <= high <= 1 + OVERSHOOT:
        raise ArgumentError(
            name,
            f"must be from 0 to 1, got {low:g} to {high:g}: for scores before the softmax "
            f"or sigmoid, pass logits=True{advice}",
        )


def _is_label_mask(values: NDArray[Any]) -> bool:
    """Whether a map has one channel, of integers or of whole floats that go beyond 1."""
    if values.shape[-1] > 1 or values.dtype.kind != "f":
        return bool(values.shape[-1] == 1)
    return bool(values.min() >= 0 and 1 < values.max() < np.inf and (values % 1 == 0).all())


def lacks_background(maps: list[NDArray[Any]]) -> bool:
    """Whether float channels are separate sigmoids: their sum varies, and is often under a half.

    Pixels of all zeros do not count against a constant sum, since padding leaves them in a softmax.
    """
    if maps[0].dtype.kind != "f":
        return False
    step = math.ceil(
        (sum(m[..., 0].size for m in maps) / _SUMMED_PIXELS) ** (1 / (maps[0].ndim - 1))
    )
    samples = (values[(slice(None, None, step),) * (values.ndim - 1)] for values in maps)
    sums = np.concatenate(
        [s.astype(np.float64).clip(0, 1).sum(axis=-1) for s in samples], axis=None
    )
    positive = sums[sums > 0]
    if not positive.size or np.mean(abs(positive / np.median(positive) - 1) < OVERSHOOT) > 0.95:
        return False
    return bool(np.mean(sums < 0.5) > _LEAST_UNCLAIMED)


def _is_binary(values: NDArray[Any]) -> bool:
    """Whether the map holds only zeros and ones. A few rows usually settle that it does not."""
    return all(((part == 0) | (part == 1)).all() for part in (values[::16], values))


def _is_hidden(values: NDArray[Any]) -> Mask:
    """Where a masked array hides the value of any class."""
    return np.asarray(np.ma.getmaskarray(values).any(axis=-1))


def _visible(values: NDArray[Any]) -> NDArray[Any]:
    """The map itself, or the pixels that its mask leaves, as a map of one row."""
    if isinstance(values, np.ma.MaskedArray):
        return np.asarray(values)[~_is_hidden(values)][None]
    return values
