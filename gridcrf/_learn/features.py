"""Multi-scale pixel features: colour, edges, ridges and texture.

Level l of the pyramid is the image blurred l times, each time twice as widely; its standard
deviation is 0, 1, 2.2, 4.6, 9.2, 18 and 37 pixels. Every feature is local, and none changes when
the image is mirrored left to right.

Saved models hold weights for exactly these features in this order, so they must never change.
"""

from typing import NamedTuple

import numpy as np

from gridcrf._engine.threads import parallel_map
from gridcrf._learn.blur import Plane, blur
from gridcrf._regions import Region

REACH = 130  # The farthest pixel that a feature sees: 126 by blurring, and 4 by a derivative.

_TOP = 6
_FILTERED_COMPONENTS = 3  # Any further ones give their smoothed values alone.
_TEXTURE_LEVELS = range(4)
_POOLED_LEVELS = (2, 4, 6)
_FAINT = 0.01  # A slope, in the image's standard deviations, too slight to have a direction.


class _Derivatives(NamedTuple):
    across: Plane
    down: Plane
    slope: Plane
    laplacian: Plane
    elongation: Plane  # the gap between the Hessian's eigenvalues


def multiscale_features(components: Plane, inner: Region) -> list[Plane]:
    """The features of the `inner` part of (C, H, W) planes, which come by falling variance."""

    def pyramid(index: int) -> list[Plane]:
        levels = [components[index]]
        for level in range(_TOP if index < _FILTERED_COMPONENTS else 2):
            levels.append(blur(levels[-1], 2**level))
        return levels

    def describe(place: tuple[int, int]) -> list[Plane]:
        index, level = place
        plane = pyramids[index][level]
        features = [plane[inner]]
        if index < _FILTERED_COMPONENTS and level < _TOP:
            found = _derivatives(plane, step=max(1, 2**level // 2))
            features += _shape(found, level, inner)
            if level in _TEXTURE_LEVELS:
                features += _texture(found, level, inner, in_detail=index == 0)
        return features

    pyramids = parallel_map(pyramid, range(len(components)))
    places = [(i, level) for i, levels in enumerate(pyramids) for level in range(len(levels))]
    return [feature for group in parallel_map(describe, places) for feature in group]


def _derivatives(plane: Plane, step: int) -> _Derivatives:
    padded = np.pad(plane, step, "symmetric")
    before, after, same = slice(None, -2 * step), slice(2 * step, None), slice(step, -step)
    left, right = padded[same, before], padded[same, after]
    above, below = padded[before, same], padded[after, same]
    rise = padded[after] - padded[before]
    across, down = right - left, rise[:, same]
    sideways, upright = left + right, above + below
    twist = rise[:, after] - rise[:, before]
    twist /= 2
    laplacian = sideways + upright - 4 * plane
    return _Derivatives(
        across, down, _length(across, down), laplacian, _length(sideways - upright, twist)
    )


def _shape(found: _Derivatives, level: int, inner: Region) -> list[Plane]:
    """Edges, blobs and ridges; and at coarse levels, whether it is brighter above or below."""
    if level == 0:  # Mostly noise, until it is pooled as texture.
        return []
    features = [
        np.sqrt(found.slope[inner]),
        found.laplacian[inner],
        np.sqrt(found.elongation[inner]),
    ]
    return [*features, found.down[inner].copy()] if level >= 3 else features


def _texture(found: _Derivatives, level: int, inner: Region, in_detail: bool) -> list[Plane]:
    """How rough the surroundings are; and in detail, how streaked, and with which kind of line."""
    bands = [found.slope]
    if in_detail:
        slope = found.slope + _FAINT
        bands += [
            # The direction at twice its angle, so that the two flanks of a line do not cancel.
            (found.across**2 - found.down**2) / slope,
            2 * found.across * found.down / slope,
            np.maximum(found.elongation + found.laplacian, 0),
            np.maximum(found.elongation - found.laplacian, 0),
        ]
    features = []
    for pooled in range(level + 1, _TOP + 1):
        bands = [blur(band, 2 ** (pooled - 1)) for band in bands]
        if pooled not in _POOLED_LEVELS:
            continue
        roughness = bands[0][inner] + _FAINT
        features.append(np.sqrt(np.sqrt(roughness)))
        if in_detail:
            upright, slanted, dark, bright = (band[inner] / roughness for band in bands[1:])
            features += [upright, _length(upright, slanted), np.sqrt(dark), np.sqrt(bright)]
    return features


def _length(a: Plane, b: Plane) -> Plane:
    """`np.hypot`, which takes ten times as long to guard against overflow."""
    squares: Plane = a * a + b * b
    return np.sqrt(squares, out=squares)
