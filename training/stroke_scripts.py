"""A script that draws clicks, strokes, boxes and corrections on the coarse grid, as people do."""

from collections.abc import Generator as Dialogue
from functools import partial

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

import volume_cases
from gridcrf._image.blur import smoothed
from gridcrf._image.planes import border_of
from gridcrf._segment.features import ClassPrompt, Features

Generator = np.random.Generator
STARTS = {"click": 0.3, "dots": 0.06, "sparse": 0.3, "dense": 0.16, "box": 0.18}


def session(
    truth: np.ndarray, features: Features, rng: Generator
) -> Dialogue[ClassPrompt, np.ndarray, None]:
    """Yields prompts for the object.

    It is sent each answer, from -1 to 1, and corrects that. The rounds are those of `segment`.
    """
    inside, outside = truth > 0.5, truth < 0.5
    nothing, spacing = np.zeros(truth.shape, np.float32), features.spacing
    start = rng.choice(list(STARTS), p=list(STARTS.values())) if truth.ndim == 2 else "slices"
    own, rivals, box = _first_strokes(start, inside, outside, features, rng)
    if box.any():
        inside, outside = inside & ~rivals, outside | rivals
        own = _dot(inside, 0.3, rng) if rng.random() < 0.1 and inside.any() else own
    previous = nothing
    for _ in range(rng.choice([2, 2, 3])):
        previous = yield ClassPrompt(own, rivals, previous, nothing, box)
    for _ in range(rng.integers(2, 7) if start == "click" else rng.poisson(0.6)):
        if rivals.any() or rng.random() < 0.3:
            stroke, is_own = _correction(previous > 0, inside, outside, spacing, rng)
        else:  # The first stroke on the background.
            stroke, is_own = _dot(outside, rng.choice([0.1, 1]), rng, spacing), False
        own, rivals = own & ~stroke | stroke & is_own, rivals & ~stroke | stroke & (not is_own)
        if rng.random() < 0.3:  # All the strokes at once.
            previous = yield ClassPrompt(own, rivals, nothing, nothing, box)
            previous = yield ClassPrompt(own, rivals, previous, nothing, box)
        elif np.any((previous[stroke] > 0) != is_own):
            newest = np.float32(stroke) * (1 if is_own else -1)
            previous = yield ClassPrompt(own, rivals, previous, newest, box)


def _first_strokes(
    start: str, inside: np.ndarray, outside: np.ndarray, features: Features, rng: Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    own, rivals, box = (np.zeros(inside.shape, dtype) for dtype in (bool, bool, np.float32))
    size = np.sqrt(inside.sum())
    # People mark the background where it could be taken for the object.
    doubt = features.likeness(inside) - features.likeness(border_of(inside.shape))
    around = partial(
        _around, inside, outside, np.exp(smoothed(doubt, features.spacing).clip(-1, 1))
    )
    if start == "slices":
        own, rivals = _on_slices(inside, features.spacing, rng)
    elif start == "click":
        own = _dot(inside, 1, rng) if rng.random() < 0.7 else _along(inside, size, rng)
    elif start == "dots":
        own = np.any([_dot(inside, 0.4, rng) for _ in range(rng.integers(1, 5))], axis=0)
        rivals = np.any(
            [_dot(outside, 0.1, rng) for _ in range(rng.choice([1, 1, 2, 3, 5, 20]))], axis=0
        )
    elif start == "sparse":
        own = _along(inside, size * rng.uniform(0.2, 0.7), rng)
        rivals = around(rng.choice([1, 2, 3, 3, 3, 4]), len(own) / 3, len(own) / 4, rng)
    elif start == "dense":
        own = _along(inside, size * rng.uniform(0.6, 2), rng) | _along(inside, size / 2, rng)
        rivals = around(rng.integers(2, 6), len(own) / 6, size, rng)
    else:
        held, margins = np.argwhere(inside), rng.uniform(0, rng.choice([3, 6, 14]), (2, 2))
        corners = np.array([held.min(axis=0) - margins[0], held.max(axis=0) + 1 + margins[1]])
        if rng.random() < 0.25:  # It cuts the object short.
            side, axis = rng.integers(2, size=2)
            corners[side, axis] += (
                rng.uniform(0.1, 0.55) * (corners[1 - side] - corners[side])[axis]
            )
        box[*map(slice, *corners.round().clip(0).astype(int))] = 1
        rivals = box == 0
    return own, rivals, box


def _depth(region: np.ndarray, spacing: tuple[float, ...] | None = None) -> np.ndarray:
    inner, padded = (slice(1, -1),) * region.ndim, np.pad(region, 1)
    if region.ndim == 2:
        return cv2.distanceTransform(padded.view(np.uint8), cv2.DIST_L2, 5)[inner]
    return ndimage.distance_transform_edt(padded, spacing)[inner]


def _near(place: np.ndarray, radius: float, shape: tuple[int, ...]) -> np.ndarray:
    axes = np.indices(shape, sparse=True)
    return sum((axis - at) ** 2 for axis, at in zip(axes, place, strict=True)) <= radius**2


def _dot(
    region: np.ndarray, deep: float, rng: Generator, spacing: tuple[float, ...] | None = None
) -> np.ndarray:
    """At a share `deep` of the region's greatest depth, or deeper."""
    depth = _depth(region, spacing)
    place = rng.choice(np.argwhere(depth >= deep * depth.max()))
    return region & _near(
        place + rng.uniform(-0.3, 0.3, region.ndim), rng.uniform(0.6, 2), region.shape
    )


def _thickened(stroke: np.ndarray, region: np.ndarray, rng: Generator) -> np.ndarray:
    side = rng.choice([1, 2, 2, 3])
    return region & (cv2.dilate(stroke.astype(np.uint8), np.ones((side, side))) > 0)


def _along(region: np.ndarray, reach: float, rng: Generator) -> np.ndarray:
    """A stroke from a deep point: along the region's middle, or straight."""
    depth = _depth(region)
    core = depth >= rng.uniform(0.15, 0.55) * depth.max()
    place = rng.choice(np.argwhere(depth >= 0.7 * depth.max()))
    stroke = skeletonize(region) & core & _near(place, reach, region.shape)
    if rng.random() < 0.55 or not stroke.any():
        ends = rng.choice(np.argwhere(core & _near(place, reach, region.shape)), 4)
        end = ends[np.linalg.norm(ends - place, axis=1).argmax()]
        start = place + rng.random() * (place - end)
        stroke = _line(start, end, region.shape) & core
    return _thickened(stroke, region, rng)


def _line(start: np.ndarray, end: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    ends = (np.rint(point[::-1]).astype(int).tolist() for point in (start, end))
    return cv2.line(np.zeros(shape, np.uint8), *ends, 1) > 0


def _around(
    inside: np.ndarray,
    outside: np.ndarray,
    doubt: np.ndarray,
    count: int,
    gap: float,
    reach: float,
    rng: Generator,
) -> np.ndarray:
    """Strokes on the background that follow the outline at a distance, well apart."""
    distance = cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 5) * outside
    stroke, centres = np.zeros_like(inside), [np.argwhere(inside).mean(axis=0)]
    for _ in range(count):
        ring = outside & (
            abs(distance - min(rng.uniform(2, max(gap, 3)), 0.8 * distance.max())) < 0.7
        )
        if ring.any():
            places = rng.choice(np.argwhere(ring), 8)
            apart = np.linalg.norm(places[:, None] - centres, axis=2).min(axis=1)
            centres.append(places[(apart * doubt[*places.T]).argmax()])
            arc = ring & _near(centres[-1], reach * rng.uniform(0.3, 1), inside.shape)
            if rng.random() < 0.5:
                arc = _line(*np.argwhere(arc)[[0, -1]], inside.shape) & (distance > 1) | (
                    arc & _near(centres[-1], 0, inside.shape)
                )
            stroke |= arc
    return _thickened(stroke, outside, rng) if stroke.any() else _dot(outside, 0.5, rng)


def _on_slices(
    inside: np.ndarray, spacing: tuple[float, ...], rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """On one to five slices: the thick ones if there are any, and mostly across the long axis."""
    extents = np.ptp(np.argwhere(inside), axis=0) * rng.uniform(0.4, 1, 3)
    axis = np.argmax(spacing) if max(spacing) > 1.2 else extents.argmax()
    own, rivals = np.zeros_like(inside), np.zeros_like(inside)
    slices, own_slices, rival_slices = (
        np.moveaxis(each, axis, 0) for each in (inside, own, rivals)
    )
    present, count = np.flatnonzero(slices.any(axis=(1, 2))), rng.choice([1, 1, 2, 3, 3, 3, 5])
    places = (np.arange(count) + rng.uniform(0.2, 0.8, count)) / count
    styles = rng.choice(volume_cases.OBJECT_STYLES), rng.choice(volume_cases.BACKGROUND_STYLES)
    for z in present[(places * len(present)).astype(int)]:
        own_slices[z] = volume_cases.object_stroke(slices[z], styles[0], rng)
        if not slices[z].all():
            rival_slices[z] = volume_cases.background_stroke(
                slices[z], styles[1], rng.integers(2, 6), rng
            )
    return own, rivals & (rng.random() < 0.88)


def _correction(
    found: np.ndarray,
    inside: np.ndarray,
    outside: np.ndarray,
    spacing: tuple[float, ...],
    rng: Generator,
) -> tuple[np.ndarray, bool]:
    """Mostly a dot in the middle of the worst error. Sometimes a stroke, or a needless dot."""
    errors = inside & ~found, outside & found
    depths = [_depth(error, spacing).max() for error in errors]
    kind = rng.choice(["deepest", "deep", "stroke", "anywhere"], p=[0.6, 0.17, 0.15, 0.08])
    if kind == "anywhere" or max(depths) == 0:
        is_own = rng.random() < 0.5
        return _dot(inside if is_own else outside, 0.1, rng, spacing), is_own
    is_own = bool(depths[0] > depths[1])
    error = errors[not is_own]
    if kind == "stroke" and error.ndim == 2:
        return _along(error, 4 * max(depths), rng), is_own
    return _dot(error, 1 if kind == "deepest" else 0.5, rng, spacing), is_own
