"""Multi-scale pixel features: colour, edges, ridges and texture.

Level l of the pyramid is the image blurred l times, each time twice as widely; its standard
deviation is 0, 1, 2.2, 4.6, 9.2, 18 and 37 pixels of the finest axis. Every feature is local, and
none of a picture's changes when it is mirrored left to right.

Saved models hold weights for exactly these features in this order, so they must never change.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gridcrf._engine.threads import parallel_map
from gridcrf._image.blur import Plane, blur
from gridcrf._learn.geometry import Geometry
from gridcrf._regions import Region, Shape, Spacing, steps_for, whole

_FILTERED_COMPONENTS = 3  # Any further ones give their smoothed values alone.
_TEXTURE_LEVELS = range(4)
_POOLED_LEVELS = (2, 4, 6)
_FAINT = 0.01  # A slope, in the image's standard deviations, too slight to have a direction.


class Group(NamedTuple):
    """The features of one level of one component: its values, then its shape, then its texture."""

    level: int
    planes: list[Plane]


class _Derivatives(NamedTuple):
    rises: list[Plane]  # along each axis
    slope: Plane
    laplacian: Plane
    elongation: Plane  # how far apart the Hessian's eigenvalues are


def reach(geometry: Geometry) -> Shape:
    """The farthest pixel that a feature sees along each axis: by all blurs, and a derivative."""
    blurs = np.sum([_blur_steps(level, geometry) for level in range(geometry.levels)], axis=0)
    derivative = steps_for(_derivative_step(_TEXTURE_LEVELS[-1]), geometry.spacing)
    return tuple((2 * blurs + derivative).tolist())


def multiscale_features(components: Plane, inner: Region, geometry: Geometry) -> list[Plane]:
    """The features of the `inner` part of (C, ...) planes, which come by falling variance."""
    return [
        plane for group in feature_groups(components, inner, geometry) for plane in group.planes
    ]


def feature_groups(components: Plane, inner: Region, geometry: Geometry) -> list[Group]:
    def pyramid(index: int) -> list[Plane]:
        levels = [components[index]]
        for level in range(geometry.levels if index < _FILTERED_COMPONENTS else 2):
            levels.append(blur(levels[-1], _blur_steps(level, geometry)))
        return levels

    def describe(place: tuple[int, int]) -> Group:
        index, level = place
        plane = pyramids[index][level]
        features = [plane[inner]]
        if index < _FILTERED_COMPONENTS and level < geometry.levels:
            found = _derivatives(plane, _derivative_step(level), geometry.spacing)
            features += _shape(found, level, inner)
            if level in _TEXTURE_LEVELS:
                features += _texture(found, level, inner, geometry, in_detail=index == 0)
        return Group(level, features)

    pyramids = parallel_map(pyramid, range(len(components)))
    places = [(i, level) for i, levels in enumerate(pyramids) for level in range(len(levels))]
    return parallel_map(describe, places)


def _blur_steps(level: int, geometry: Geometry) -> Shape:
    """From a level to the next. Slices that are thicker than the blur is wide are left alone."""
    return steps_for(2**level, geometry.spacing, least=0)


def _derivative_step(level: int) -> int:
    return max(1, 1 << level >> 1)


def _derivatives(plane: Plane, step: int, spacing: Spacing) -> _Derivatives:
    """Central differences, as they would be with taps `step` away along every axis."""
    steps, axes = steps_for(step, spacing), range(plane.ndim)
    units = [step / (count * length) for count, length in zip(steps, spacing, strict=True)]
    padded = np.pad(plane, [(count, count) for count in steps], "symmetric")

    def moved(ways: dict[int, int]) -> Plane:
        return padded[whole(plane.shape, tuple(steps[a] * (1 + ways.get(a, 0)) for a in axes))]

    def flanks(a: int) -> Plane:
        both = moved({a: -1}) + moved({a: 1})
        return both if units[a] == 1 else 2 * plane + _times(both - 2 * plane, units[a] ** 2)

    def twist(a: int, b: int) -> Plane:
        after, before = (moved({a: 1, b: way}) - moved({a: -1, b: way}) for way in (1, -1))
        return _times(after - before, units[a] * units[b] / 2)

    rises = [_times(moved({a: 1}) - moved({a: -1}), units[a]) for a in axes]
    sums, pairs = list(map(flanks, axes)), list(combinations(axes, 2))
    laplacian = sum(sums[1:], sums[0]) - 2 * plane.ndim * plane
    # With this factor, the elongation is the same however the axes are turned.
    gaps = [_times(sums[b] - sums[a], math.sqrt(2 / plane.ndim)) for a, b in pairs]
    elongation = _length([*gaps, *(twist(a, b) for a, b in pairs)])
    return _Derivatives(rises, _length(rises), laplacian, elongation)


def _shape(found: _Derivatives, level: int, inner: Region) -> list[Plane]:
    """Edges, blobs and ridges; and on which side it is brighter."""
    if level == 0:  # Mostly noise, until it is pooled as texture.
        return []
    features = [
        np.sqrt(found.slope[inner]),
        found.laplacian[inner],
        np.sqrt(found.elongation[inner]),
    ]
    # All scans of a set lie the same way. Pictures share only up and down, and only broadly.
    sides = found.rises if len(inner) > 2 else found.rises[:1] if level >= 3 else []
    return features + [rise[inner].copy() for rise in sides]


def _texture(
    found: _Derivatives, level: int, inner: Region, geometry: Geometry, in_detail: bool
) -> list[Plane]:
    """How rough the surroundings are; and in detail, how streaked, and with which kind of line."""
    bands, pairs = [found.slope], list(combinations(found.rises, 2))
    if in_detail:
        slope = found.slope + _FAINT
        bands += [
            np.maximum(found.elongation + found.laplacian, 0),
            np.maximum(found.elongation - found.laplacian, 0),
            # The direction at twice its angle, so that the two flanks of a line do not cancel.
            *((across**2 - down**2) / slope for down, across in pairs),
            *(2 * across * down / slope for down, across in pairs),
        ]
    features = []
    for pooled in range(level + 1, geometry.levels + 1):
        bands = [blur(band, _blur_steps(pooled - 1, geometry)) for band in bands]
        if pooled not in _POOLED_LEVELS:
            continue
        roughness = bands[0][inner] + _FAINT
        features.append(np.sqrt(np.sqrt(roughness)))
        if in_detail:
            dark, bright, *streaks = (band[inner] / roughness for band in bands[1:])
            features += [*streaks[: len(pairs)], _length(streaks), np.sqrt(dark), np.sqrt(bright)]
    return features


def _times(plane: Plane, factor: float) -> Plane:
    """In place."""
    return plane if factor == 1 else np.multiply(plane, factor, out=plane)


def _length(parts: list[Plane]) -> Plane:
    """`np.hypot`, which takes ten times as long to guard against overflow."""
    squares: Plane = parts[0] * parts[0]
    for part in parts[1:]:
        squares += part * part
    return np.sqrt(squares, out=squares)
