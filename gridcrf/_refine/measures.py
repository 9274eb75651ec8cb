"""Measures of a prediction, from which `parameters.py` sets how hard it is refined.

Maps are (h, w, K). A volume is measured on some of its slices. Saved models hold a regression on
exactly these measures, so a measure may be added but never changed.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._image.colour import ColourTransform
from gridcrf._image.contrast import contrast_scale
from gridcrf._image.planes import Planes, channels_last
from gridcrf._labels.prediction import PredictionReader
from gridcrf._labels.probabilities import Labels, cheapest_labels
from gridcrf._labels.reporter import Reporter
from gridcrf._regions import Spacing, whole

_ROWS_AT_ONCE = 64
_MOST_SECTIONS = 32
_VALUES_ON_LINES = 1 << 17
_WHITENING = 0.9  # Of the colour transform, from 0 to 1.
_CONTRAST_SIDE = 256  # The contrast is measured on about as many pixels as a square of this side.
_BAND_ROWS = 32
_STRIDES_PER_BREADTH = 100
_SIDE_STEPS = 3
_SURROUNDINGS = np.array([-6, -3, -1, 2, 4, 7])  # In strides from a crossing, for the separation.
_MOST_CROSSINGS = 500  # For the same.
_LEAST_SEPARATION = 1e-3
_CLEAR_EDGE = 5  # A clear edge has this many times the median contrast around it.
_NO_OUTLINES = 1, 0, 1, 1, 1  # The last five measures, where no line crosses an outline.


class Measures(NamedTuple):
    is_hard: bool  # The prediction is a mask, or is read with a confidence as a mask is.
    breadth: float  # The width of a typical region, in the image's pixels.
    zoom: float  # The image's pixels for each of the map's, along one axis.
    contrast: float  # Twice the mean squared colour difference between neighbours.
    doubt: float  # How often the prediction expects to be wrong.
    speckle: float  # The share of that doubt that is noise from pixel to pixel.
    # The rest are measured where lines along the axes cross the predicted outlines.
    fit: float  # The image's contrast there, over the contrast to either side.
    misses: float  # The share of the crossings that lie just beside one clear edge.
    steepness: float  # How much of the probability changes class in one stride.
    variety: float  # The share of positions at which some line has a crossing. Blocks have few.
    separation: float  # The median there of the largest colour difference to a pixel nearby.

    @property
    def has_outlines(self) -> bool:
        return self[-len(_NO_OUTLINES) :] != _NO_OUTLINES


def coarsest_axis(spacing: Spacing) -> int:
    return spacing.index(max(spacing))


def section_slice(length: int) -> slice:
    """Which of so many slices are measured."""
    step = -(-length // _MOST_SECTIONS)
    return slice(step // 2, None, step)


def sections(
    arrays: list[NDArray[Any]], spacing: Spacing, wanted: Callable[[Any], Any] | None = None
) -> list[NDArray[Any]]:
    """Pictures as they are, or evenly spread slices of volumes. `wanted` slices are preferred."""
    if len(spacing) == 2:
        return arrays
    axis, found = coarsest_axis(spacing), []
    for array in arrays:
        every = list(np.moveaxis(array, axis, 0))
        some = (wanted and list(filter(wanted, every))) or every
        found += some[section_slice(len(some))]
    return found


def colour_statistics(pictures: list[NDArray[Any]]) -> tuple[ColourTransform, float]:
    """The colour transform of some pictures, and their contrast under it."""
    width = min(picture.shape[1] for picture in pictures)
    pixels = np.vstack([each[:, :width] for each in pictures]) if pictures[1:] else pictures[0]
    transform = ColourTransform.whitened(pixels, _WHITENING)
    step = _BAND_ROWS * (1 + math.isqrt(len(pixels) * width) // _CONTRAST_SIDE)
    bands = (pixels[top : top + _BAND_ROWS] for top in range(0, len(pixels), step))
    return transform, contrast_scale(*(channels_last(transform.planes(band)) for band in bands))


def stride_for(breadth: float) -> int:
    """The pixels from one sample to the next, on the lines along which outlines are measured."""
    return max(2, round(breadth / _STRIDES_PER_BREADTH))


def breadth(reader: PredictionReader, maps: list[NDArray[Any]], reporter: Reporter) -> float:
    """About how wide a typical region is, in the map's pixels.

    The largest class is the background, and does not count. Each doubling of the blocks adds an
    octave, in proportion to the area in which the other classes still outnumber it three to one.
    The first blocks are 2x2, so that speckle is gone before counting starts.
    """
    levels = [_winners_by_block(reader, values, reporter) for values in maps]
    background = int(np.argmax(sum(level.sum(axis=(1, 2)) for level in levels)))
    levels = [np.array([level.sum(axis=0), level[background]]) for level in levels]
    areas = []
    while any(level.size for level in levels):
        won = sum(np.count_nonzero(4 * level[1] < level[0]) for level in levels)
        areas.append(won / sum(level[0].size for level in levels))
        levels = [_halved(level) for level in levels]
    if not areas or areas[0] == 0:
        return 2.0
    return float(2 ** (1 + np.minimum.accumulate(areas).sum() / areas[0]))


def object_size(masks: list[NDArray[Any]]) -> float:
    """The square root of the median area of numbered objects."""
    numbers = (np.ma.filled(mask, 0) for mask in masks)
    areas = np.concatenate([np.unique(n[n != 0], return_counts=True)[1] for n in numbers])
    return float(np.sqrt(np.median(areas))) if len(areas) else 1.0


def outline_measures(
    reader: PredictionReader,
    transform: ColourTransform,
    crops: list[tuple[NDArray[Any], NDArray[Any]]],
    spacing: Spacing,
    stride: int,
) -> tuple[float, ...]:
    """The fit, misses, steepness, variety and separation of (map, image) crops."""
    contrasts, jumps, varieties, separations = [], [], [], []
    across_slices = coarsest_axis(spacing) if len(spacing) > 2 else None  # Crops may skip some.
    for (values, pixels), axis in product(crops, range(len(spacing))):
        shape = pixels.shape[:-1]
        if axis == across_slices or shape[axis] <= stride:
            continue
        size = math.prod(shape) * len(crops) * len(reader.plane_classes) / stride
        apart = math.ceil((size / _VALUES_ON_LINES) ** (1 / (len(shape) - 1)))
        lines = tuple(slice(None, None, stride if a == axis else apart) for a in range(len(shape)))
        planes, colours = reader.read(values, shape, lines), transform.planes(pixels[lines])
        crossings = _Crossings.of(cheapest_labels(-planes), axis)
        position = crossings.position
        if not len(position):
            continue
        varieties.append(len(np.unique(position)) / min(int(np.ptp(position)) + 1, len(position)))
        before, after = (crossings.read(planes, np.array(step)) for step in (0, 1))
        jumps.append(np.abs(after - before).sum(axis=0) / 2)
        around = np.arange(-_SIDE_STEPS, _SIDE_STEPS + 1)[:, None]
        contrasts.append(crossings.contrasts(colours, around) + 1e-4)
        few = crossings.at_most(_MOST_CROSSINGS)
        gaps = few.read(colours, _SURROUNDINGS[:, None]) - few.read(colours, np.zeros((1, 1), int))
        separations.append(np.sqrt(np.square(gaps).sum(axis=0).max(axis=0)))
    if not jumps:
        return _NO_OUTLINES

    profiles = np.hstack(contrasts)
    profiles /= profiles[1:-1].mean(axis=0)
    on, beside = profiles[_SIDE_STEPS], np.delete(profiles, [0, _SIDE_STEPS, -1], axis=0)
    is_missed = beside.max(axis=0) > np.maximum(2 * on, _CLEAR_EDGE * np.median(profiles, axis=0))
    steepness = np.hstack(jumps).mean() / (reader.confidence or 1)
    fit = on.mean() / beside.mean()
    separation = max(np.median(np.hstack(separations)), _LEAST_SEPARATION)
    return tuple(map(float, (fit, is_missed.mean(), steepness, np.mean(varieties), separation)))


class _Crossings(NamedTuple):
    """The samples whose label differs from that of the next one along an axis."""

    axis: int
    first: NDArray[np.intp]  # The flat index of the first sample on each one's line.
    position: NDArray[np.intp]  # Its place along that line.

    @classmethod
    def of(cls, labels: Labels, axis: int) -> "_Crossings":
        differs = np.diff(labels, axis=axis, append=labels.take([-1], axis)) != 0
        at, step = np.flatnonzero(differs), math.prod(labels.shape[axis + 1 :])
        position = at // step % labels.shape[axis]
        return cls(axis, at - step * position, position)

    def at_most(self, count: int) -> "_Crossings":
        step = -(-len(self.first) // count)
        return _Crossings(self.axis, self.first[::step], self.position[::step])

    def read(self, planes: Planes, moves: NDArray[np.intp], spare: int = 0) -> Planes:
        """(N, ...) values, `moves` further along each line but at most `spare` from its end."""
        length, *later = planes.shape[self.axis + 1 :]
        position = (self.position + moves).clip(0, length - 1 - spare)
        at = self.first + math.prod(later) * position
        return np.asarray(planes.reshape(len(planes), -1).take(at, axis=1))

    def contrasts(self, colours: Planes, moves: NDArray[np.intp]) -> Planes:
        """The distance in colour to the next sample, `moves` further along each line."""
        squares = np.square(np.roll(colours, -1, self.axis + 1) - colours).sum(axis=0)
        return np.asarray(np.sqrt(self.read(squares[None], moves, spare=1)[0]))


def doubt_and_speckle(reader: PredictionReader, maps: list[NDArray[Any]]) -> tuple[float, float]:
    """How often the prediction expects to be wrong, and how much of that is noise in the pixels."""
    rows = [values[:: len(values) // _ROWS_AT_ONCE + 1] for values in maps]
    doubt = noise = 0.0
    for values in rows:
        planes = reader.read(values, values.shape[:2], whole(values.shape[:2]))
        doubt += float((planes * (1 - planes)).sum(axis=0).mean()) / len(rows)
        # Noise makes a pixel differ from both neighbours in the same way. An edge does not.
        steps = np.diff(planes)
        noise += float(np.maximum(-steps[..., 1:] * steps[..., :-1], 0).sum()) / planes[0].size
    return doubt, noise / (noise + doubt * len(rows)) if noise else 0.0


def _winners_by_block(reader: PredictionReader, values: NDArray[Any], reporter: Reporter) -> Planes:
    """1 for the class that is the most probable at most pixels of each 2x2 block."""

    def in_band(top: int) -> Planes:
        reporter.pulse()
        return _winners(_halved(_winners(reader.planes(values[top : top + _ROWS_AT_ONCE]))))

    return np.hstack([in_band(top) for top in range(0, len(values), _ROWS_AT_ONCE)])


def _winners(planes: Planes) -> Planes:
    return np.asarray((planes == planes.max(axis=0)) & (planes > 0), np.float32)


def _halved(planes: Planes) -> Planes:
    planes = planes[:, :-1:2] + planes[:, 1::2]
    return planes[:, :, :-1:2] + planes[:, :, 1::2]
