"""Recover the few colours that a mask was painted in, from blurred edges and JPEG's ripples.

Every function takes (H, W, C) uint8 colours. Transparent paint is premultiplied, so that a soft
edge is a straight blend of two colours there too.
"""

from typing import NamedTuple

import numpy as np

from gridcrf.io._axes import Array

SAME_PAINT = 32  # Colours nearer than this, in every channel, are one paint.
_RIPPLE = 12  # The spread of a 3 x 3 patch that JPEG leaves inside a painted area.
_SHADE = 4  # JPEG moves the colour of a flat area by no more than this.
_FAINTEST_STROKE = 64
_FAINTEST_SHARE = 0.6  # A thin stroke with less of the contrast of another is another paint.
_HUE_TOLERANCE = 0.22  # The sine of the angle within which two thin strokes are one paint.
_BLUR_REACH = 3  # These three are in pixels.
_STROKE_REACH = 8
_MIN_AREA = 6
_NO_PAINT = 255
_MAX_PAINTS = 48


class IndexedColours(NamedTuple):
    """The distinct colours, (N, C), and each pixel's row in that table, (H, W)."""

    colours: Array
    rows: Array

    def areas(self, where: Array | None = None) -> Array:
        """Return how many pixels have each colour, among those in `where`."""
        chosen = self.rows.ravel() if where is None else self.rows[where]
        return np.bincount(chosen, minlength=len(self.colours))


def indexed_colours(image: Array) -> IndexedColours:
    """List the distinct colours in ascending order."""
    channels = image.shape[2]
    packed = np.zeros(image.shape[:2], np.uint32)
    for channel in range(channels):
        packed = packed << 8 | image[..., channel]
    codes = np.unique(packed)
    colours = codes[:, None] >> 8 * np.arange(channels)[::-1] & 255
    return IndexedColours(colours.astype(np.int16), np.searchsorted(codes, packed))


def is_blurred(image: Array, found: IndexedColours) -> bool:
    """Tell blended edges from thin classes, such as one-pixel strokes or a trimap's band."""
    index = found.rows
    corner = index[:-1, :-1]
    square = (corner == index[1:, :-1]) & (corner == index[:-1, 1:]) & (corner == index[1:, 1:])
    counts = found.areas()
    thin = np.bincount(corner[square], minlength=len(counts)) * 10 < counts
    if thin.sum() < max(3, len(counts) / 2):
        return False
    blends = thin & (found.areas(_between(image, margin=0)) * 2 > counts)
    return bool(thin.sum() > _MAX_PAINTS or blends.sum() >= max(3, thin.sum() / 3))


def recover(image: Array, found: IndexedColours) -> IndexedColours | None:
    """Give each pixel the paint that it was meant to have, or return None for a photograph."""
    low, high = _extremes(image)
    flat = (high - low).max(axis=2) <= _RIPPLE
    paints = _area_paints(found, flat)
    if not 0 < len(paints) <= _MAX_PAINTS or _is_shaded(found, flat, paints):
        return None
    distances = _squared_distances(found, paints)
    nearest = np.where(distances.min(axis=0) <= SAME_PAINT**2, distances.argmin(axis=0), _NO_PAINT)
    seeds = nearest.astype(np.uint8)[found.rows]
    seeds[_between(image, margin=_RIPPLE)] = _NO_PAINT
    paints = _stroke_paints(image, paints, seeds)
    return (
        IndexedColours(paints, _spread(found, paints, seeds))
        if len(paints) <= _MAX_PAINTS
        else None
    )


def _extremes(image: Array) -> tuple[Array, Array]:
    """Return the least and greatest value in each 3 x 3 patch, channel by channel."""
    return ~_greatest_nearby(~image, 1), _greatest_nearby(image, 1)


def _greatest_nearby(image: Array, reach: int) -> Array:
    import cv2

    return cv2.dilate(image, np.ones((2 * reach + 1,) * 2, np.uint8)).reshape(image.shape)


def _between(image: Array, margin: int) -> Array:
    """Mark the pixels on a slope: between their neighbours in every channel that varies."""
    low, high = _extremes(image)
    inside = np.minimum(image - low, high - image) > margin
    level = high - low <= 4 * margin
    marked: Array = (inside | level).all(axis=2) & inside.any(axis=2)
    return marked


def _gaps(colours: Array, paint: Array) -> Array:
    gaps: Array = np.abs(colours - paint).max(axis=-1)
    return gaps


def _area_paints(found: IndexedColours, flat: Array) -> Array:
    """Return the commonest colours of flat areas, each standing for those near it."""
    counts, everywhere = found.areas(flat), found.areas()
    unclaimed = counts.copy()
    paints: list[Array] = []
    while unclaimed.any() and len(paints) <= _MAX_PAINTS:
        paint = found.colours[unclaimed.argmax()]
        gaps = _gaps(found.colours, paint)
        near = gaps <= SAME_PAINT
        area = counts[near].sum()
        # A soft edge is nearly flat too, but it has as much of one shade as of the next.
        peaked = counts[gaps <= _SHADE].sum() >= area / 3
        if peaked and area >= max(_MIN_AREA, everywhere[near].sum() / 20):
            paints.append(paint)
        unclaimed[near] = 0
    return np.array(paints)


def _is_shaded(found: IndexedColours, flat: Array, paints: Array) -> bool:
    """In a mask, a flat area has a paint's own colour. In a photograph, it has any shade."""
    gaps = np.min([_gaps(found.colours, paint) for paint in paints], axis=0)
    counts = found.areas(flat)
    # The flatter the picture, the likelier that its other shades come from a soft brush.
    return bool(flat.mean() < 0.25 or counts[gaps > _SHADE].sum() > counts.sum() * flat.mean() / 2)


def _stroke_paints(image: Array, paints: Array, seeds: Array) -> Array:
    """Add the paints of strokes too thin to be flat, and mark those strokes in `seeds`."""
    ridge, colours = _ridges(image, paints[0], seeds)
    vectors = colours - paints[0]
    owner = np.full(len(vectors), _NO_PAINT, np.uint8)
    for number, paint in enumerate(paints[1:], start=1):
        owner[_alike(vectors, paint - paints[0], faintest=0)] = number
    least_area = max(_MIN_AREA, len(vectors) / 100)
    while len(free := np.flatnonzero(owner == _NO_PAINT)) and len(paints) <= _MAX_PAINTS:
        candidates = vectors[free[:: len(free) // 64 + 1]]
        group = free[max((_alike(vectors[free], c) for c in candidates), key=np.count_nonzero)]
        typical = np.median(vectors[group], axis=0)
        group = np.union1d(group, free[_alike(vectors[free], typical)])
        if len(group) < least_area:
            break
        owner[group] = len(paints)
        paints = np.vstack([paints, _saturated(typical + paints[0])])
    seeds[ridge] = owner
    return paints


def _ridges(image: Array, background: Array, seeds: Array) -> tuple[Array, Array]:
    """Return the middles of thin strokes on the background, and their colours there.

    JPEG keeps colour at half resolution, so the colours are averaged along the strokes.
    """
    import cv2

    contrast = _gaps(image, background).astype(np.uint8)
    painted = (seeds != 0) & (seeds != _NO_PAINT)
    areas = ~_greatest_nearby((~painted).view(np.uint8), 1).view(bool)
    strongest = _greatest_nearby(contrast, _BLUR_REACH)
    ridge = (contrast > _FAINTEST_STROKE) & (contrast > 0.8 * strongest)
    ridge &= ~_greatest_nearby(areas.view(np.uint8), _STROKE_REACH).view(bool)

    def local_sums(plane: Array) -> Array:
        window = (2 * _STROKE_REACH + 1,) * 2
        return cv2.boxFilter(plane * ridge, cv2.CV_32F, window, normalize=False)[ridge]

    sums = np.column_stack([local_sums(image[..., c]) for c in range(image.shape[2])])
    return ridge, sums / local_sums(ridge.view(np.uint8))[:, None]


def _alike(vectors: Array, paint: Array, faintest: float = _FAINTEST_SHARE) -> Array:
    """Mark the departures from the background that are `paint`, more or less thickly laid."""
    paint = paint.astype(np.float32)
    share = vectors @ paint / (paint @ paint)
    aside = np.linalg.norm(vectors - share[:, None] * paint, axis=1)
    alike: Array = aside <= _HUE_TOLERANCE * np.linalg.norm(vectors, axis=1)
    alike &= (share > faintest) & (share < 1 / _FAINTEST_SHARE)
    return alike


def _saturated(colour: Array) -> Array:
    """Round a thin stroke's colour, which blur has kept from reaching black or white."""
    ends = [colour < SAME_PAINT * 1.5, colour > 255 - SAME_PAINT * 1.5]
    rounded: Array = np.select(ends, [0, 255], colour).round().astype(np.int16)
    return rounded


def _spread(found: IndexedColours, paints: Array, seeds: Array) -> Array:
    """Give the other pixels the likeliest paint nearby: a blend of two may look like a third."""
    distances = _squared_distances(found, paints)
    doubtful = seeds == _NO_PAINT
    rows = found.rows[doubtful]
    choice = distances.argmin(axis=0)[rows]
    least = np.full(len(rows), np.inf)
    for number, distance in enumerate(distances):
        nearby = _greatest_nearby((seeds == number).view(np.uint8), _BLUR_REACH)[doubtful]
        cost = np.where(nearby, distance[rows], np.inf)
        choice[cost < least] = number
        least = np.minimum(cost, least)
    labels = seeds.copy()
    labels[doubtful] = choice
    return labels


def _squared_distances(found: IndexedColours, paints: Array) -> Array:
    return np.array([np.square(found.colours - p, dtype=np.int32).sum(axis=1) for p in paints])
