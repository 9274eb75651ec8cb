"""Training pictures and volumes, with strokes of the kinds that people draw, drawn by a script."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

import volume_cases
from click_cases import click_sets
from segmentation_cases import UNSCORED, grabcut_photos, msrc_photos, with_straight_strokes

Generator = np.random.Generator
PHOTO_PIXELS = 140_000  # Larger photos are shrunk, to save time.


class Example(NamedTuple):
    image: np.ndarray
    truth: np.ndarray  # The strokes' classes, 0 for an unmarked rest, and UNSCORED.
    strokes: np.ndarray
    spacing: tuple[float, ...] = (1.0, 1.0)


def examples(data: Path, n_axes: int, count: int, rng: Generator) -> Iterator[Example]:
    source = _pictures(data, rng) if n_axes == 2 else _volumes(data, rng)
    while count:
        image, truth, strokes, spacing = next(source)
        if rng.random() < 0.15:  # Only the object is marked.
            strokes, truth = strokes * (strokes == 1), np.where(truth > 1, 0, truth)
        marked = np.union1d(strokes, 0)
        if len(marked) > 1 + (truth.max() > 1) and np.isin(truth[truth > 0], marked).all():
            count -= 1
            yield Example(image, truth, strokes, spacing)


def _depth(region: np.ndarray, spacing: tuple[float, ...] | None = None) -> np.ndarray:
    inner = (slice(1, -1),) * region.ndim
    return ndimage.distance_transform_edt(np.pad(region, 1), spacing)[inner]


def _drawn(region: np.ndarray, rng: Generator, dots: int, lines: int, radius: int) -> np.ndarray:
    """In a 2-D region. The first dot is at or near its deepest point."""
    canvas = np.zeros(region.shape, np.uint8)
    if region.any():
        depth = _depth(region)
        core = np.argwhere(rng.uniform(0.1, 0.5) * depth.max() <= depth.T)
        middle = np.argwhere(rng.choice([0.6, 1]) * depth.max() <= depth.T)
        for dot in range(dots):
            cv2.circle(canvas, rng.choice(core if dot else middle).tolist(), radius, 1, -1)
        for _ in range(lines):
            cv2.line(canvas, *rng.choice(core, 2).tolist(), 1, max(radius - 1, 1))
        region = depth >= min(radius, depth.max())
    return region & (canvas > 0)


def _on_picture(truth: np.ndarray, rng: Generator) -> np.ndarray:
    strokes, style = np.zeros(truth.shape, np.uint8), rng.choice(3, p=[0.4, 0.3, 0.3])
    gap = ndimage.distance_transform_edt(truth != 1)
    around = gap < rng.choice([0.5, 1, 10]) * np.sqrt(np.sum(truth == 1))
    for value, region in (1, truth == 1), (2, (truth == 2) & (around | (style == 0))):
        count = rng.integers(1, 3 + 2 * value)
        dots, lines = [(1, 0), (count, 0), (0, count)][style]
        strokes[_drawn(region, rng, dots, lines, 3)] = value
    return strokes


def _pictures(data: Path, rng: Generator) -> Iterator[Example]:
    objects = [case for cases in click_sets(data, "train").values() for case in cases]
    scenes = list(msrc_photos(data, "train"))
    by_people = [case for n in "12" for case in list(grabcut_photos(data, f"scribbles{n}"))[::2]]
    sources = objects, scenes, by_people, list(with_straight_strokes(scenes))
    while True:
        cases = sources[rng.choice(len(sources), p=[0.5, 0.22, 0.18, 0.1])]
        image, truth, strokes, _ = cases[rng.integers(len(cases))]
        if strokes is None:
            sizes = np.bincount(truth[truth > 0])
            chosen = rng.choice(np.flatnonzero(sizes > 0.02 * sizes.sum()))
            parts, _ = ndimage.label(truth == chosen, np.ones((3, 3)))
            if cases is scenes:  # One object: its fellows are not scored.
                largest = parts == np.bincount(parts[parts > 0]).argmax()
                truth = np.where((parts > 0) & ~largest, UNSCORED, truth)
            truth = np.where(truth == UNSCORED, UNSCORED, 2 - (truth == chosen))
        window = _cropped(truth.shape, 0.2, rng)
        scale = min(1, np.sqrt(PHOTO_PIXELS / truth[window].size)) * rng.uniform(0.8, 1)
        image = cv2.resize(image[window], None, None, scale, scale, cv2.INTER_AREA)
        truth = _resized(truth[window], image.shape)
        if rng.random() < 0.15:
            image = image.mean(axis=2)
        strokes = (
            _on_picture(truth, rng) if strokes is None else _resized(strokes[window], truth.shape)
        )
        yield Example(image, truth, strokes)


def _resized(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(labels.astype(np.int16), shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def _cropped(shape: tuple[int, ...], most: float, rng: Generator) -> tuple[slice, ...]:
    cuts = (rng.uniform(-most, most, (len(shape), 2)).clip(0).T * shape).T.astype(int)
    return tuple(slice(start, n - end) for n, (start, end) in zip(shape, cuts, strict=True))


def _on_volume(inside: np.ndarray, rng: Generator) -> np.ndarray:
    """On one to five slices across the first axis."""
    strokes, present = np.zeros(inside.shape, np.uint8), np.flatnonzero(inside.any(axis=(1, 2)))
    count, own, other = rng.choice([1, 2, 3, 3, 3, 3, 5]), rng.integers(4), rng.integers(5)
    places = (np.arange(count) + rng.uniform(0.2, 0.8, count)) / count
    gap, radius = rng.integers(2, 9), rng.integers(2)
    for z in present[(places * len(present)).astype(int)]:
        strokes[z][volume_cases.object_stroke(inside[z], volume_cases.OBJECT_STYLES[own], rng)] = 1
        style = volume_cases.BACKGROUND_STYLES[other]
        around = volume_cases.background_stroke(inside[z], style, gap, rng)
        strokes[z][ndimage.maximum_filter(around, 1 + radius) & ~inside[z]] = 2
    return strokes


def _volumes(data: Path, rng: Generator) -> Iterator[Example]:
    """Cropped and padded, so that the object is not always in the middle and of one size."""
    scans, blobs = volume_cases.hippocampus(data, slice(15)), volume_cases.blobs(40)
    while True:
        cases = scans if rng.random() < 0.65 else blobs
        case = cases[rng.integers(len(cases))]
        if cases is scans and rng.random() < 0.25:
            case = case.thickened(rng.choice([2, 3]))
        volume, inside = case.volume, case.truth > 0
        if rng.random() < 0.5:
            window = _cropped(inside.shape, 0.3, rng)
            volume, inside = volume[window], inside[window]
        elif rng.random() < 0.4:
            pads = (rng.uniform(0, 0.5, (3, 2)).T * inside.shape).T.astype(int)
            mirrored = np.pad(inside, pads, "reflect")
            volume, inside = np.pad(volume, pads, "reflect"), np.pad(inside, pads)
            volume[mirrored & ~inside] = rng.choice(
                case.volume[case.truth == 0], (mirrored & ~inside).sum()
            )
        axis = rng.choice(3, p=[0.5, 0.25, 0.25]) if case.spacing[0] == 1 else 0
        strokes = np.moveaxis(_on_volume(np.moveaxis(inside, axis, 0), rng), 0, axis)
        yield Example(volume, 2 - inside, strokes, tuple(map(float, case.spacing)))


def correcting(
    labels: np.ndarray, truth: np.ndarray, spacing: tuple[float, ...], rng: Generator
) -> tuple[np.ndarray, int] | None:
    """The cells of a stroke, and its label: mostly a dot deep in an error, sometimes a line."""
    wrong = (labels != truth) & (truth != UNSCORED)
    depths = np.array([_depth(wrong & (truth == k), spacing) for k in range(truth.max() + 1)])
    if not wrong.any():
        return None
    kind = rng.choice(["deepest", "inside", "line", "anywhere"], p=[0.55, 0.2, 0.17, 0.08])
    candidates = depths >= (1 if kind == "deepest" else 0.5) * depths.max()
    if kind == "anywhere":
        candidates = np.equal.outer(np.arange(len(depths)), truth)
    label, *place = rng.choice(np.argwhere(candidates))
    path = np.array([place], float)
    if kind == "line":
        path = path + np.linspace(-1, 1, 40)[:, None] * rng.normal(0, 2 * depths.max(), labels.ndim)
    added = np.zeros(labels.shape, bool)
    added[*path.round().clip(0, np.subtract(labels.shape, 1)).astype(int).T] = True
    added = ndimage.maximum_filter(added, rng.integers(1, 6 - labels.ndim))
    added &= truth == label
    added[*place] = True
    return added, int(label)
