"""Measures of a prediction, from which `parameters.py` sets how hard it is refined.

Maps are (h, w, K). A volume is measured on some of its slices. Saved models hold constants for
exactly these measures, so a measure may be added but never changed.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._image.colour import ColourTransform
from gridcrf._image.planes import Planes
from gridcrf._labels.prediction import PredictionReader
from gridcrf._labels.reporter import Reporter
from gridcrf._regions import Spacing, whole

_ROWS_AT_ONCE = 64
_MOST_SECTIONS = 32
_VALUES_ON_LINES = 1 << 17
_SIDE_STEPS = 3
_CLEAR_EDGE = 5  # A clear edge has this many times the median contrast around it.


class Measures(NamedTuple):
    is_hard: bool  # The prediction is a mask, or is read with a confidence as a mask is.
    breadth: float  # The width of a typical region, in the image's pixels.
    zoom: float  # The image's pixels for each of the map's, along one axis.
    doubt: float  # How often the prediction expects to be wrong.
    speckle: float  # The share of that doubt that is noise from pixel to pixel.
    # The rest are measured where lines along the axes cross the predicted outlines.
    fit: float  # The image's contrast there, over the contrast to either side.
    misses: float  # The share of the crossings that lie just beside one clear edge.
    steepness: float  # How much of the probability changes class in one stride.
    variety: float  # The share of positions at which some line has a crossing. Blocks have few.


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
    """The fit, misses, steepness and variety of (map, image) crops, in strides of some pixels."""
    contrasts, jumps, varieties = [], [], []
    across_slices = coarsest_axis(spacing) if len(spacing) > 2 else None  # Crops may skip some.
    for (values, pixels), axis in product(crops, range(len(spacing))):
        shape = pixels.shape[:-1]
        if axis == across_slices or shape[axis] <= stride:
            continue
        size = math.prod(shape) * len(crops) * len(reader.plane_classes) / stride
        apart = math.ceil((size / _VALUES_ON_LINES) ** (1 / (len(shape) - 1)))
        lines = tuple(slice(None, None, stride if a == axis else apart) for a in range(len(shape)))
        planes, colours = (
            np.moveaxis(each, axis + 1, -1)
            for each in (reader.read(values, shape, lines), transform.planes(pixels[lines]))
        )
        *line, position = np.nonzero(np.diff(planes.argmax(axis=0)))
        if not len(position):
            continue
        varieties.append(len(np.unique(position)) / min(int(np.ptp(position)) + 1, len(position)))
        jumps.append(np.abs(np.diff(planes)).sum(axis=0)[*line, position] / 2)
        steps = np.sqrt(np.square(np.diff(colours)).sum(axis=0)) + 1e-4
        around = position + np.arange(-_SIDE_STEPS, _SIDE_STEPS + 1)[:, None]
        contrasts.append(steps[*line, around.clip(0, steps.shape[-1] - 1)])
    if not jumps:
        return 1, 0, 1, 1

    profiles = np.hstack(contrasts)
    profiles /= profiles[1:-1].mean(axis=0)
    on, beside = profiles[_SIDE_STEPS], np.delete(profiles, [0, _SIDE_STEPS, -1], axis=0)
    is_missed = beside.max(axis=0) > np.maximum(2 * on, _CLEAR_EDGE * np.median(profiles, axis=0))
    steepness = np.hstack(jumps).mean() / (reader.confidence or 1)
    fit = on.mean() / beside.mean()
    return tuple(map(float, (fit, is_missed.mean(), steepness, np.mean(varieties))))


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
