"""What the network is shown. Each plane is in units of the local noise, and blind to offsets."""

from typing import NamedTuple

import numpy as np

from gridcrf._denoise.filters import BLOCK, Plane, box_mean, doubled, halved
from gridcrf._denoise.noise.model import Noisy
from gridcrf._denoise.noise.spectra import frequencies
from gridcrf._denoise.noise.tones import hat_weights
from gridcrf._denoise.non_local import similar_pixels
from gridcrf._denoise.shrinkage import dct_shrinkage, spread_shifts
from gridcrf._engine.jit import inline, lean_kernel
from gridcrf._engine.simd import LANES

SATURATION = 16.0
_PATCH_TOLERANCE = 1.2
_SHIFTS = 16, 8  # Of the DCT's blocks: for the luminance, and for a colour.
_HALVINGS = 2
_BLOTCHES = 1.5  # Colour noise goes on rising below the lowest frequency of a spectrum.
_RING = np.digitize(frequencies(BLOCK), [0.1, 0.2, 0.35, 0.55, 0.8])
_ROW, _COLUMN = np.indices((BLOCK, BLOCK))
BANDS = np.stack([*np.equal.outer(range(6), _RING), _ROW > 2 * _COLUMN, _COLUMN > 2 * _ROW])


class Features(NamedTuple):
    """For one component, or for a luminance and two colours."""

    estimate: Plane  # (J, H, W): what the features make of the image without the field.
    deviation: Plane  # (J, H, W): of the noise.
    cells: Plane  # (H / 2 + 2, W / 2 + 2, channels): for each 2x2 cell, inside a border of zeros.
    conditions: Plane  # What holds for the whole image: the shape of each spectrum.


def noise_features(noisy: Noisy) -> Features:
    """For planes of shape (J, H, W)."""
    planes, deviation = noisy.planes, doubled(noisy.deviation)
    estimate = np.empty_like(planes)
    for j, spectrum in enumerate(noisy.spectra):
        variance = noisy.deviation[j] ** 2
        estimate[j] = first_estimate(planes[j], variance, spectrum, noisy.origin, is_colour=j > 0)
    non_local = similar_pixels(planes[0], estimate[0], _PATCH_TOLERANCE * noisy.deviation[0])
    cells = cell_features(estimate, deviation, planes, non_local, 4)
    cells[1:-1, 1:-1, -1] = 2 * np.clip(noisy.skew, -2, 2)
    bands = [[spectrum[band].mean() for band in BANDS] for spectrum in noisy.spectra]
    levels = np.clip(noisy.sigmas[1:] / noisy.sigmas[0], 0.03, 10)
    conditions = np.concatenate([np.log(np.ravel(bands) + 0.02) / 2, np.log(levels)])
    return Features(estimate, deviation, cells, conditions.astype(np.float32))


def first_estimate(
    noisy: Plane,
    variance: Plane,
    spectrum: Plane,
    origin: tuple[int, int] = (0, 0),
    *,
    is_colour: bool = False,
    halvings: int = _HALVINGS,
) -> Plane:
    """DCT shrinkage at three scales, since blotches wider than a block pass through one.

    `variance` is that of the noise in each 2x2 cell.
    """
    shifts = spread_shifts(_SHIFTS[is_colour], 0, origin)
    estimate = dct_shrinkage(noisy, variance, spectrum, shifts)
    if not halvings:
        return estimate
    lower = hat_weights(np.arange(BLOCK) / (2 * BLOCK - 2), BLOCK)
    caution = _BLOTCHES if is_colour and halvings == _HALVINGS else 1
    spectrum = (caution / 4 * np.exp(lower @ np.log(spectrum) @ lower.T)).astype(np.float32)
    halves = halved(noisy), halved(variance), spectrum, (origin[0] // 2, origin[1] // 2)
    coarse = first_estimate(*halves, is_colour=is_colour, halvings=halvings - 1)
    return np.asarray(estimate + box_mean(doubled(box_mean(coarse - halved(estimate), 1)), 1))


def blended_channels(components: int) -> list[tuple[int, int]]:
    """For each component, where `cells` has two planes that the network may blend into it.

    One is what the first estimate removed. The other is the hint, or for a colour the detail of
    the luminance.
    """
    return [(9 * j + 4, 0 if j else 9 * components) for j in range(components)]


def cell_features(
    estimate: Plane, deviation: Plane, observed: Plane, other: Plane, gain: float
) -> Plane:
    """The estimate's detail at two scales, and how `observed` differs from it.

    As a hint, `gain` times the difference of an `other` estimate of the first component follows.
    """
    count, height, width = estimate.shape
    channels = -(-(9 * count + 5) // LANES) * LANES
    cells = np.zeros((height // 2 + 2, width // 2 + 2, channels), np.float32)
    smooth, coarse = np.empty_like(estimate), halved(estimate)
    for plane, blurred, means in zip(estimate, smooth, coarse, strict=True):
        box_mean(plane, 2, out=blurred)
        means -= box_mean(means, 6)
    sources = smooth, np.ascontiguousarray(observed), other[None]
    gains = np.array([-2, 1, gain], np.float32)
    rows = np.empty((2 * count + 1, 2, width), np.float32)
    _place(cells, estimate, sources, gains, coarse, deviation, rows)
    return cells


@inline
def squash(x: Plane) -> Plane:
    """About x where that is a few times the noise, and bounded whatever the contrast."""
    return x / (np.float32(1) + abs(x) * np.float32(1 / SATURATION))


@lean_kernel
def _place(
    cells: Plane,
    estimate: Plane,
    sources: tuple[Plane, Plane, Plane],
    gains: Plane,
    coarse: Plane,
    unit: Plane,
    rows: Plane,
) -> None:
    """Put the four pixels of each cell in four channels, by way of two `rows` of each feature."""
    count, height, width = unit.shape
    for top in range(0, height, 2):
        for feature in range(len(rows)):
            j, kind = divmod(feature, 2) if feature < 2 * count else (0, 2)
            given, gain = sources[kind], gains[kind]
            for i in range(2):
                y = top + i
                for x in range(width):
                    difference = given[j, y, x] - estimate[j, y, x]
                    rows[feature, i, x] = squash(gain * difference / unit[j, y, x])
        for x in range(width // 2):
            cell = cells[top // 2 + 1, x + 1]
            for feature in range(len(rows)):
                first = np.uintp(4 * feature + feature // 2)
                for corner in range(4):
                    cell[first + np.uintp(corner)] = rows[feature, corner // 2, 2 * x + corner % 2]
            for j in range(count):
                cell[9 * j + 8] = squash(coarse[j, top // 2, x] / unit[j, top, 2 * x])
