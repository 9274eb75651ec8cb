"""What Segment Anything is shown: a picture in red, green and blue, and points on the strokes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from skimage.measure import label as connected_regions

from gridcrf._image.colour import ColourTransform, channel_ranges
from gridcrf._image.planes import Planes
from gridcrf._labels.probabilities import Labels
from gridcrf._pretrained.sam import Prompt
from gridcrf._regions import Shape
from gridcrf._segment.scribbles import Scribbles

_MOST_POINTS = 12  # Inside an object, and as many outside it.
_POINTS_APART = 0.1  # Along a stroke, as a share of the picture's side.


def prompt_for(scribbles: Scribbles, label: int, grid: Shape) -> Prompt:
    """The strokes of `label` are inside, and all others outside. Strokes meet on the `grid`."""
    cells = scribbles.cells(grid)
    strokes = np.zeros(grid, np.int32)
    strokes[cells] = 1 + scribbles.labels
    positions, numbers = (
        (scribbles.positions.T + 0.5) / scribbles.shape,
        connected_regions(strokes)[cells],
    )
    is_own = scribbles.labels == label
    inside, outside = (prompt_points(positions[own], numbers[own]) for own in (is_own, ~is_own))
    points = np.concatenate([inside, outside])
    corners = (
        np.reshape(scribbles.box, (2, 2)) / scribbles.shape
        if scribbles.box and label == 0
        else None
    )
    return Prompt(points, np.arange(len(points)) < len(inside), corners)


def prompt_points(positions: NDArray[np.float64], strokes: Labels) -> NDArray[np.float64]:
    """Of (N, 2) `positions`, the middle of each numbered stroke, then some along long ones."""
    chosen = []
    numbers, sizes = np.unique(strokes, return_counts=True)
    for number in numbers[np.argsort(-sizes, kind="stable")[:_MOST_POINTS]]:
        own = positions[strokes == number]
        chosen.append(own[np.square(own - own.mean(axis=0)).sum(axis=1).argmin()])
    while 0 < len(chosen) < _MOST_POINTS:
        gaps = cdist(positions, chosen).min(axis=1)
        if gaps.max() < _POINTS_APART:
            break
        chosen.append(positions[gaps.argmax()])
    return np.reshape(chosen, (-1, 2))


def as_rgb(pixels: NDArray[Any]) -> Planes:
    """(3, H, W) from 0 to 1. Eight-bit pictures keep their levels, and others are stretched.

    A flat channel after the colours, such as an opaque alpha, is dropped. More than three channels
    are averaged in three runs, as the bands of a spectrum would be.
    """
    if pixels.shape[2] in (2, 4) and (pixels[..., -1] == pixels[0, 0, -1]).all():
        pixels = pixels[..., :-1]
    count = pixels.shape[2]
    if pixels.dtype == np.uint8 and count in (1, 3):
        return np.asarray(np.moveaxis(pixels, 2, 0).repeat(3 // count, 0) / np.float32(255))
    centre, span = channel_ranges(pixels)
    if count == 3:  # One stretch for all, so that hues stay.
        low, high = (centre - span / 2).min(), (centre + span / 2).max()
        centre, span = np.full(3, low / 2 + high / 2), np.full(3, high - low)
    runs = np.kron(np.eye(3), np.ones(count)).reshape(3, count, 3).mean(axis=2)
    mixing = np.asarray(runs / runs.sum(axis=1, keepdims=True), np.float32)
    return (ColourTransform(centre, span, mixing).planes(pixels) + np.float32(0.5)).clip(0, 1)
