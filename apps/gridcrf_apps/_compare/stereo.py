"""Stereo matching. A pixel's label is how far to the left it lies in the right view."""

from pathlib import Path

import cv2
import numpy as np

from gridcrf import Solution, io
from gridcrf_apps._compare.pictures import (
    Pixels,
    check_size,
    heading,
    read_grey,
    read_picture,
    shrunk,
)
from gridcrf_apps._compare.request import Prior, Request, Task
from gridcrf_apps._samples import sample_path

_SIZE, _SAMPLE_SIZE, _N_DISPARITIES = 450, 300, 16
_GREYS_PER_COST, _MOST_COST = 4, 4  # The cap keeps an occluded pixel from counting for much.
_SIMULATED_SIGMA = 2


def stereo(request: Request) -> Task:
    size = request.size or (_SIZE if request.image else _SAMPLE_SIZE)
    count = request.labels or _N_DISPARITIES
    path = request.image or sample_path("coffee.png")
    whole = read_grey(path)
    left, truth = shrunk(whole, size), None
    if count > left.shape[1]:
        raise ValueError(f"--labels must be at most the width, {left.shape[1]}, got {count}")
    if request.right:
        right = shrunk(read_grey(request.right, whole), size)
        if request.reference:
            truth = _read_disparities(request.reference, whole.shape, size, count)
    else:
        truth = _simulated_disparities(size, count)
        right = _right_view(left, truth, np.random.default_rng(request.seed))
    crf = request.model(_matching_costs(left, right, count), Prior("truncated-linear", 1.5, cap=3))
    pair = "stereo" if request.right else "simulated stereo"
    task = Task(f"{heading(path, crf.shape)}: {pair}, {count} disparities", crf, left, truth)
    if truth is None:
        return task

    def bad_pixels(solution: Solution) -> float:
        """Middlebury's score, which forgives the rounding of the true disparities."""
        return 100 * float(np.mean(abs(solution.labels - truth)[truth >= 0] > 1))

    return task._replace(metrics={"% off by over 1": bad_pixels})


def _matching_costs(left: Pixels, right: Pixels, count: int) -> Pixels:
    width = left.shape[1]
    # A match that lies outside the right view is neither good nor bad.
    costs = np.full((*left.shape, count), _MOST_COST / 4, np.float32)
    for shift in range(count):
        difference = left[:, shift:].astype(np.float32) - right[:, : width - shift]
        costs[:, shift:, shift] = np.minimum(abs(difference) / _GREYS_PER_COST, _MOST_COST)
    return costs


def _read_disparities(path: Path, shape: tuple[int, ...], size: int, count: int) -> Pixels:
    """As labels at the model's size. As in Middlebury's files, 0 and infinity mean unknown."""
    given = np.atleast_3d(read_picture(path).array)[..., 0].astype(np.float32)
    check_size(path, given.shape, shape)
    small = shrunk(given, size, cv2.INTER_NEAREST_EXACT)
    known = np.isfinite(small) & (small > 0)
    labels: Pixels = np.where(known, np.rint(small * (small.shape[1] / shape[1])), -1)
    if not known.any():
        raise ValueError(f"{path} must hold disparities above 0, but has none")
    if labels.max() >= count:
        raise ValueError(
            f"{path} needs --labels {labels.max() + 1:.0f} or more, got {count}. "
            "Its values must be disparities in pixels, with no factor"
        )
    return labels.astype(np.int32)


def _simulated_disparities(size: int, count: int) -> Pixels:
    """The sample's table slopes towards the camera, and its cup and saucer stand out of it."""
    is_cup = io.read_mask(sample_path("coffee_truth.png")).labels == 1
    down = np.linspace(0, 1, len(is_cup))[:, None]
    nearness = shrunk(np.where(is_cup, 1 - 0.25 * down, 0.1 + 0.35 * down), size, cv2.INTER_NEAREST)
    return np.asarray(np.rint(nearness * (count - 1)), np.int32)


def _right_view(left: Pixels, disparities: Pixels, rng: np.random.Generator) -> Pixels:
    """Near pixels hide far ones. What only this view sees is filled with unrelated texture."""
    right, width = left[::-1].copy(), left.shape[1]
    for shift in np.unique(disparities):
        moved = disparities[:, shift:] == shift
        np.copyto(right[:, : width - shift], left[:, shift:], where=moved)
    return rng.normal(right, _SIMULATED_SIGMA)
