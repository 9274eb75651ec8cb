"""What the network is shown. Each plane is in units of the local noise, and blind to offsets."""

from typing import NamedTuple

import numpy as np

from gridcrf._denoise.filters import BLOCK, Plane, box_mean, doubled, halved
from gridcrf._denoise.noise.model import Noisy
from gridcrf._denoise.noise.spectra import frequencies
from gridcrf._denoise.noise.tones import hat_weights
from gridcrf._denoise.non_local import similar_pixels
from gridcrf._denoise.shrinkage import dct_shrinkage, spread_shifts
from gridcrf._engine.jit import inline, kernel
from gridcrf._engine.simd import LANES

SATURATION = 16.0
_PATCH_TOLERANCE = 1.2
_SHIFTS = 16, 8  # Of the DCT's blocks: for the finest scale of the luminance, and for the rest.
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
    cells = cell_features(estimate, deviation, planes - estimate, 4 * (non_local - estimate[0]))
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
    shifts = spread_shifts(_SHIFTS[is_colour or halvings < _HALVINGS], 0, origin)
    estimate = dct_shrinkage(noisy, variance, spectrum, shifts)
    if not halvings:
        return estimate
    lower = hat_weights(np.arange(BLOCK) / (2 * BLOCK - 2), BLOCK)
    caution = _BLOTCHES if is_colour else 1
    spectrum = (caution / 4 * np.exp(lower @ np.log(spectrum) @ lower.T)).astype(np.float32)
    halves = halved(noisy), halved(variance), spectrum, (origin[0] // 2, origin[1] // 2)
    coarse = first_estimate(*halves, halvings=halvings - 1)
    return np.asarray(estimate + box_mean(doubled(box_mean(coarse - halved(estimate), 1)), 1))


def blended_channels(components: int) -> list[tuple[int, int]]:
    """For each component, where `cells` has two planes that the network may blend into it.

    One is what the first estimate removed. The other is the hint, or for a colour the detail of
    the luminance.
    """
    return [(9 * j + 4, 0 if j else 9 * components) for j in range(components)]


def cell_features(estimate: Plane, deviation: Plane, removed: Plane, hint: Plane) -> Plane:
    """The estimate's detail at two scales, what it `removed`, and one more plane as a `hint`."""
    count, height, width = estimate.shape
    channels = -(-(9 * count + 5) // LANES) * LANES
    cells = np.zeros((height // 2 + 2, width // 2 + 2, channels), np.float32)
    fine, coarse = np.empty_like(estimate), halved(estimate)
    for plane, detail, means in zip(estimate, fine, coarse, strict=True):
        np.subtract(plane, box_mean(plane, 2), out=detail)
        means -= box_mean(means, 6)
    fine *= 2
    _place(cells, (fine, removed, hint[None]), coarse, deviation)
    return cells


@inline
def squash(x: Plane) -> Plane:
    """About x where that is a few times the noise, and bounded whatever the contrast."""
    return x / (np.float32(1) + np.abs(x) * np.float32(1 / SATURATION))  # type: ignore[no-any-return]


@kernel
def _place(cells: Plane, sources: tuple[Plane, Plane, Plane], coarse: Plane, unit: Plane) -> None:
    """Put the four pixels of each cell in four channels. A row is done while in the cache."""
    count, height, width = unit.shape
    squashed = np.empty(width, np.float32)
    for y in range(height):
        row = cells[y // 2 + 1, 1:]
        for kind, planes in enumerate(sources):
            for j in range(len(planes)):
                for x in range(width):
                    squashed[x] = squash(planes[j, y, x] / unit[j, y, x])
                first = np.uintp((9 * count if kind == 2 else 9 * j + 4 * kind) + 2 * (y & 1))
                for x in range(width // 2):
                    row[x, first], row[x, first + np.uintp(1)] = (
                        squashed[2 * x],
                        squashed[2 * x + 1],
                    )
        if y & 1 == 0:
            for j in range(count):
                for x in range(width // 2):
                    row[x, 9 * j + 8] = squash(coarse[j, y // 2, x] / unit[j, y, 2 * x])
