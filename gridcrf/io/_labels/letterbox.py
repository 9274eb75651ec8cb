"""How a map covers an image that has other proportions, when no transform says.

Networks take a square. Some stretch the photo to it, YOLO centres it between two bars of padding,
and SAM puts it in the top left corner. Only the right reading puts the map's outlines on the
image's edges.
"""

from collections.abc import Mapping
from typing import Any, Literal, get_args

import numpy as np

from gridcrf.io._axes import Array

Fit = Literal["stretch", "centre", "corner"]

_SIDE = 96  # Of the small copies that are compared.
_BARS_WEIGHT = 0.2
_CLUTTER = 0.02  # The share of a bar that may have other classes than its commonest.
_CLEARLY_BETTER = 0.06
_SLIGHT = 0.1  # The greatest share of padding for which the best guess will do.


def content_window(
    size: tuple[int, ...], image_size: tuple[int, ...], fit: Fit
) -> tuple[slice, ...]:
    """The rows and columns of a map of this `size` that show the image."""
    scale = min(np.divide(size, image_size))
    lengths = size if fit == "stretch" else [max(1, round(n * scale)) for n in image_size]
    starts = [(n - kept) // 2 * (fit == "centre") for n, kept in zip(size, lengths, strict=True)]
    return tuple(slice(start, start + kept) for start, kept in zip(starts, lengths, strict=True))


def padding(size: tuple[int, ...], image_size: tuple[int, ...]) -> float:
    """The share of a letterboxed map that would be padding. Rounding accounts for one pixel."""
    window = content_window(size, image_size, "corner")
    bars = ((n - span.stop, n) for n, span in zip(size, window, strict=True))
    return max(bar / n if bar > 1 else 0.0 for bar, n in bars)


def agreements(labels: Array, pixels: Array) -> dict[Fit, float]:
    """For each fit, how well the map's (h, w) labels agree with an (H, W, C) image.

    It is the correlation of their outlines with the image's gradient, plus the share of the
    variance of its colours that their classes explain, plus what the bars of padding show.
    """
    import cv2

    height, width = (max(2, round(n * _SIDE / max(pixels.shape[:2]))) for n in pixels.shape[:2])

    def small(plane: Array, method: int = cv2.INTER_AREA) -> Array:
        return cv2.resize(plane.astype(np.float32), (width, height), interpolation=method)

    planes = np.moveaxis(np.nan_to_num(pixels, posinf=0, neginf=0), -1, 0)
    colours = np.array([small(plane) for plane in planes], np.float64)
    colours -= colours.mean(axis=(1, 2), keepdims=True)
    gradient = np.sqrt(np.square(np.gradient(colours, axis=(1, 2))).sum(axis=(0, 1)))
    ranks = np.unique(labels, return_inverse=True)[1].reshape(labels.shape)

    found = {}
    for fit in get_args(Fit):
        window = content_window(labels.shape, pixels.shape[:2], fit)
        classes = small(ranks[window], cv2.INTER_NEAREST_EXACT).astype(np.intp)
        outlines = np.any(np.gradient(classes), axis=0)
        blurred = [cv2.GaussianBlur(x.astype(np.float64), (0, 0), 1) for x in (outlines, gradient)]
        agreement = _correlation(*blurred) + _explained_variance(classes, colours)
        found[fit] = agreement + _BARS_WEIGHT * _bar_evidence(ranks, window)
    return found


def _bar_evidence(classes: Array, window: tuple[slice, ...]) -> float:
    """From -1 to 1. Padding holds no objects, and cuts off those that reach it."""
    is_bar = np.ones(classes.shape, bool)
    is_bar[window] = False
    if not is_bar.any():
        return 0
    clutter = 1 - np.bincount(classes[is_bar]).max() / is_bar.sum()
    cuts = [np.diff(classes, axis=axis)[np.diff(is_bar, axis=axis)] != 0 for axis in (0, 1)]
    return -1 if clutter > _CLUTTER else float(min(1, 4 * np.concatenate(cuts).mean()))


def _correlation(one: Any, other: Any) -> float:
    one, other = one - one.mean(), other - other.mean()
    return float((one * other).sum() / (np.linalg.norm(one) * np.linalg.norm(other) or 1))


def _explained_variance(classes: Array, colours: Array) -> float:
    areas = np.maximum(np.bincount(classes.ravel()), 1)
    between = sum((np.bincount(classes.ravel(), c.ravel()) ** 2 / areas).sum() for c in colours)
    return float(between / (np.square(colours).sum() or 1))


def best_fit(scores: list[Mapping[Fit, float]], most_padding: float) -> Fit | None:
    """The fit that agrees clearly best over some maps. None if that matters and is unclear."""
    totals = {fit: sum(each[fit] for each in scores) for fit in get_args(Fit)}
    best, second = sorted(totals, key=totals.__getitem__, reverse=True)[:2]
    if totals[best] - totals[second] > _CLEARLY_BETTER * len(scores) ** 0.5:
        return best  # type: ignore[no-any-return]
    return "stretch" if most_padding < _SLIGHT or not any(totals.values()) else None
