"""Recover the few colours that a mask was painted in, from blurred edges and JPEG's ripples.

Every function takes (H, W, C) uint8 colours. Transparent paint is premultiplied, so that a soft
edge is a straight blend of two colours there too.
"""

from typing import NamedTuple

import numpy as np

from gridcrf_apps._files.depth import Pixels

SAME_PAINT = 32  # Colours nearer than this, in every channel, are one paint.
_RIPPLE = 12  # The spread of a 3 x 3 patch that JPEG leaves inside a painted area.
_OFF_BLEND = 80  # How far from every blend of known paints a thin stroke's colour must be.
_MIN_AREA = 6
_REACH = 3  # How far, in pixels, an edge's blur extends.
_MAX_PAINTS = 48


class Tally(NamedTuple):
    """The distinct colours, (N, C), and each pixel's row in that table, (H, W)."""

    colours: Pixels
    rows: Pixels

    def areas(self, where: Pixels | None = None) -> Pixels:
        """Return how many pixels have each colour, among those in `where`."""
        chosen = self.rows.ravel() if where is None else self.rows[where]
        return np.bincount(chosen, minlength=len(self.colours))


def tally(image: Pixels) -> Tally:
    """List the distinct colours in ascending order."""
    channels = image.shape[2]
    packed = np.zeros(image.shape[:2], np.uint32)
    for channel in range(channels):
        packed = packed << 8 | image[..., channel]
    codes = np.unique(packed)
    colours = codes[:, None] >> 8 * np.arange(channels)[::-1] & 255
    return Tally(colours.astype(np.int16), np.searchsorted(codes, packed))


def is_blurred(image: Pixels, found: Tally) -> bool:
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


def recover(image: Pixels, found: Tally) -> Tally | None:
    """Give each pixel the paint that it was meant to have, or return None for a photograph."""
    low, high = _extremes(image)
    flat = (high - low).max(axis=2) <= _RIPPLE
    paints = _area_paints(found, flat)
    if not 0 < len(paints) <= _MAX_PAINTS or _is_shaded(found, flat, paints):
        return None
    paints = _with_stroke_paints(found, paints)
    if len(paints) > _MAX_PAINTS:
        return None
    return Tally(paints, _nearest_local_paint(image, found, paints))


def _extremes(image: Pixels) -> tuple[Pixels, Pixels]:
    """Return the least and greatest value in each 3 x 3 patch, channel by channel."""
    return ~_greatest_nearby(~image, 1), _greatest_nearby(image, 1)


def _greatest_nearby(image: Pixels, reach: int) -> Pixels:
    import cv2

    return cv2.dilate(image, np.ones((2 * reach + 1,) * 2, np.uint8)).reshape(image.shape)


def _between(image: Pixels, margin: int) -> Pixels:
    """Mark the pixels on a slope: between their neighbours in every channel that varies."""
    low, high = _extremes(image)
    inside = np.minimum(image - low, high - image) > margin
    level = high - low <= 4 * margin
    marked: Pixels = (inside | level).all(axis=2) & inside.any(axis=2)
    return marked


def _gaps(colours: Pixels, paint: Pixels) -> Pixels:
    gaps: Pixels = np.abs(colours - paint).max(axis=-1)
    return gaps


def _area_paints(found: Tally, flat: Pixels) -> Pixels:
    """Return the commonest colours of flat areas, each standing for those near it."""
    counts, everywhere = found.areas(flat), found.areas()
    paints: list[Pixels] = []
    while counts.any() and len(paints) <= _MAX_PAINTS:
        paint = found.colours[counts.argmax()]
        near = _gaps(found.colours, paint) <= SAME_PAINT
        # A long edge has flat patches here and there, but they are a small part of it.
        if counts[near].sum() >= max(_MIN_AREA, everywhere[near].sum() / 20):
            paints.append(paint)
        counts[near] = 0
    return np.array(paints)


def _is_shaded(found: Tally, flat: Pixels, paints: Pixels) -> bool:
    """In a mask, a flat area has a paint's own colour. In a photograph, it has any shade."""
    gaps = np.min([_gaps(found.colours, paint) for paint in paints], axis=0)
    counts = found.areas(flat)
    return bool(flat.mean() < 0.1 or counts[gaps > 5].sum() > 0.2 * counts.sum())


def _with_stroke_paints(found: Tally, paints: Pixels) -> Pixels:
    """Add the colours of strokes too thin to be flat: those that no blend of the rest explains."""
    colours, counts = found.colours, found.areas()
    while len(paints) <= _MAX_PAINTS:
        unexplained = _distance_to_blends(colours, paints) > _OFF_BLEND
        colours, counts = colours[unexplained], counts[unexplained]
        if counts.sum() < _MIN_AREA:
            break
        # The purest sample of a thin stroke is the one furthest from the background.
        purest = colours[np.square(colours - paints[0], dtype=np.int32).sum(axis=1).argmax()]
        alike = _distance_to_blends(colours, np.array([paints[0], purest])) <= _OFF_BLEND
        if counts[alike].sum() >= _MIN_AREA:
            paints = np.vstack([paints, purest])
        colours, counts = colours[~alike], counts[~alike]
    return paints


def _distance_to_blends(colours: Pixels, paints: Pixels) -> Pixels:
    """Return each colour's distance to the nearest segment that joins two paints."""
    distances = np.full(len(colours), np.inf, np.float32)
    ends = paints.astype(np.float32)
    for first, start in enumerate(ends):
        offsets = colours - start
        for step in ends[first:] - start:
            share = (offsets @ step / max(step @ step, 1)).clip(0, 1)
            np.minimum(
                distances, np.linalg.norm(offsets - share[:, None] * step, axis=1), distances
            )
    return distances


def _nearest_local_paint(image: Pixels, found: Tally, paints: Pixels) -> Pixels:
    """Choose among the paints that occur nearby, since a blend of two may look like a third."""
    table = np.array([np.square(found.colours - p, dtype=np.int32).sum(axis=1) for p in paints])
    nearest = table.argmin(axis=0).astype(np.uint8)[found.rows]
    pure = (table.min(axis=0) <= SAME_PAINT**2)[found.rows] & ~_between(image, margin=_RIPPLE)

    doubtful = np.flatnonzero(~pure)
    doubtful_colours = found.rows.ravel()[doubtful]
    choice = nearest.ravel()[doubtful]
    least = np.full(len(doubtful), np.inf)
    for number, distances in enumerate(table):
        nearby = _greatest_nearby((pure & (nearest == number)).view(np.uint8), _REACH)
        cost = np.where(nearby.ravel()[doubtful], distances[doubtful_colours], np.inf)
        choice[cost < least] = number
        least = np.minimum(cost, least)
    nearest.flat[doubtful] = choice
    labels: Pixels = nearest
    return labels
