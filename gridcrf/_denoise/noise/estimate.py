"""Running the noise estimator on a sample of the image, which gives the general noise model."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import BLOCK, Plane
from gridcrf._denoise.network import stored_weights
from gridcrf._denoise.noise import estimator
from gridcrf._denoise.noise.components import Components, mix
from gridcrf._denoise.noise.model import Noise, NoiseMap
from gridcrf._denoise.noise.patches import Patches, Reference, patch_features
from gridcrf._denoise.noise.spectra import PATCH, STRIDE
from gridcrf._denoise.noise.tones import brightness_of, on_curve
from gridcrf._engine.threads import parallel_map
from gridcrf._image.planes import Mask
from gridcrf._models.gaussian import GaussianCRF
from gridcrf.solvers._gaussian.chebyshev import Chebyshev
from gridcrf.solvers._solve import solve

_FEWEST_PATCHES = 3
_ENOUGH_VALUES = 20_000
_VISIBLE = 0.16  # Of the power of the flattest patches.
_TEXTURE = 1.4
_EVEN = 0.7  # The range of a map that is as good as flat.
_GROUP, _AGREEMENT = 150, 1.5  # Patches, and a difference in the log of the variance.
_ENOUGH_PATCHES, _FAINT = 25, 0.03  # The second is a share of the range.
_MOST_CELLS = 16**2  # In a noise map.


class NoiseSample(NamedTuple):
    """Crops of an image as (C, N, H, W) planes, smoothly filled where they are not known."""

    planes: Plane
    known: Mask
    corners: NDArray[np.intp]  # (N, 2): each crop's first row and column in the image.
    ends: Plane  # (C, 2): each plane's least and greatest value.
    zeros: Plane  # Where each plane has the image's value 0.
    units: Plane  # What 1 stands for in each plane.
    components: Components
    is_raw: bool = False  # The planes are the four sites of a colour mosaic.

    @property
    def steps(self) -> Plane:
        """The least difference between two values of each plane: one count, if they are counts."""
        values = self.planes.reshape(len(self.planes), -1)
        steps = np.diff(np.sort(values[:, :: values.shape[1] // _ENOUGH_VALUES | 1]))
        return np.asarray(np.min(steps, axis=1, where=steps > 0, initial=1))


def estimate_noises(sample: NoiseSample) -> list[Noise]:
    """The noise in each component."""
    components = sample.components
    patches = Patches.of(sample.planes, sample.known, sample.ends, components)
    if np.count_nonzero(patches[0].usable) < _FEWEST_PATCHES:
        return [Noise(_rough_sigma(crops)) for crops in mix(components.forward, sample.planes)]
    references = list(map(Reference.of, patches, brightness_of(components, sample.planes)))
    cells, side = _cells_of(sample)

    def estimate(j: int) -> Noise:
        features = patch_features(patches, references, j, is_colour=components.is_colour)
        return _fitted(patches[j], references[j], features, cells, side)

    noises = parallel_map(estimate, range(len(patches)))
    # A few patches cannot tell a faint, coarse grain from texture, and harm is the worse mistake.
    lead = noises[0]
    if np.count_nonzero(patches[0].usable) < _ENOUGH_PATCHES:
        trust = 1 if lead.is_white else min(lead.sigma / _FAINT, 1) ** 4
        noises = [noise._replace(sigma=trust * noise.sigma) for noise in noises]
        noises = list(map(_at_least_white, noises, mix(components.forward, sample.planes)))
    if not sample.known.all():
        observed = mix(
            components.forward, np.where(sample.known.all(axis=0), sample.planes, np.nan)
        )
        noises = list(map(_limited, noises, observed))
    return _pooled(noises) if components.is_colour and len(noises) > 2 else noises


def _at_least_white(noise: Noise, crops: Plane) -> Noise:
    """If each of a few patches holds an edge, the network misses white noise between the edges.

    Unlike texture, such noise is no rougher at every second pixel than at every pixel.
    """
    fine, coarse = _rough_sigma(crops), _rough_sigma(crops, step=2)
    return Noise(fine) if noise.sigma < fine / 2 and 0 < coarse < _TEXTURE * fine else noise


def _limited(noise: Noise, observed: Plane) -> Noise:
    """Filled holes blur the estimate. Even, white noise is at most what the known pixels show."""
    is_even = noise.is_plain and np.ptp(noise.map.cells) < _EVEN
    limit = _rough_sigma(observed) if is_even else 0
    return noise._replace(sigma=limit) if 0 < limit < noise.sigma else noise


def _pooled(noises: list[Noise]) -> list[Noise]:
    """White noise is the same in all components, and detail hides it least in the colours.

    So if the luminance seems only a little noisier than they are, the excess is fine texture.
    """
    lead, *colours = noises
    sigma = float(np.mean([noise.sigma for noise in colours]))
    if all(noise.is_plain for noise in colours) and sigma < lead.sigma < _TEXTURE * sigma:
        spectrum = np.mean([noise.spectrum for noise in colours], axis=0)
        lead = lead._replace(sigma=sigma, spectrum=spectrum)
    return [lead, *colours]


def _fitted(
    patches: Patches, reference: Reference, features: Plane, cells: NDArray[np.intp], side: int
) -> Noise:
    powers = patches.log_power.ravel() - reference.log_power
    tones = reference.tones(patches.brightness.ravel())
    places = np.column_stack([tones, *(cells + 0.5) / (cells.max(axis=1, keepdims=True) + 1)])
    places, features = places.astype(np.float32), features.reshape(len(powers), -1)
    summary, readings, usable = _consensus(features, powers, places, patches.usable.ravel())
    curve = estimator.fit_curve(summary, readings, powers, places, usable)
    evidence = estimator.map_evidence(readings, powers - on_curve(curve, tones), usable)
    noise_map = _solved_map(summary, evidence, cells)

    at_patches = noise_map[tuple(cells)]
    offset = np.average(at_patches, weights=usable)
    level = np.log(np.average(np.exp(on_curve(curve, tones) + at_patches), weights=usable))
    # Under texture that covers everything, a faint noise may as well be the finest of that texture.
    visibility = math.exp(min(level - np.quantile(powers[usable > 0], 0.05), 0)) / _VISIBLE
    return Noise(
        sigma=math.exp((level + reference.log_power) / 2) * min(visibility, 1) ** 2,
        spectrum=_extended(np.exp(estimator.log_spectrum(summary)).reshape(BLOCK, BLOCK)),
        tones=reference.tones,
        curve=curve + offset - level,
        map=NoiseMap((noise_map - offset).astype(np.float32), side),
    )


def _consensus(
    features: Plane, powers: Plane, places: Plane, usable: Mask
) -> tuple[estimator.Summary, Plane, Plane]:
    """The summary and readings of the groups of patches that agree, and 1 for each such patch.

    The network was trained on groups of this size. A few odd patches can sway its verdict on a
    group, so a large picture is read as several, and those far from their median are left out.
    """
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(usable))
    count = max(len(chosen) // _GROUP, 1)
    groups = chosen[: len(chosen) // count * count].reshape(count, -1)
    ones = np.ones(groups.shape, np.float32)
    summary, found = estimator.summarise(stored_weights("estimator"), features[groups], ones)
    curves = estimator.fit_curve(summary, found, powers[groups], places[groups], ones)
    levels = np.array([on_curve(curve, places[chosen, 0]).mean() for curve in curves])
    agrees = np.abs(levels - np.sort(levels)[count // 2]) < _AGREEMENT
    readings, kept = np.zeros((len(usable), found.shape[2]), np.float32), np.zeros_like(powers)
    readings[groups], kept[groups[agrees]] = found, 1
    return estimator.Summary(*(each[agrees].mean(axis=0) for each in summary)), readings, kept


def _extended(spectrum: Plane) -> Plane:
    """Detail hides the lowest frequency, so a spectrum that rises towards it goes on rising."""
    spectrum = spectrum.clip(1e-4)
    first, second = (float(np.mean(spectrum[[0, 1, n, n], [n, n, 0, 1]])) for n in (1, 3))
    spectrum[0, 0] = max(spectrum[0, 0], first * min(first / second, 2))
    return spectrum


def _solved_map(summary: estimator.Summary, evidence: Plane, cells: NDArray[np.intp]) -> Plane:
    """The mean of the field over the map's cells, each of which averages its patches' evidence."""
    grid = tuple(cells.max(axis=1) + 1)
    totals, counts = np.zeros((*grid, evidence.shape[1])), np.zeros((*grid, 1))
    np.add.at(totals, tuple(cells), evidence)
    np.add.at(counts, tuple(cells), 1)
    terms = estimator.map_terms(summary, totals / np.maximum(counts, 1))
    mean, precision, weights = (term.astype(np.float32) for term in terms)
    field = GaussianCRF(mean, precision, weights, assume_definite=True)
    return solve(field, Chebyshev(degree=30, radius=0.99), tol=1e-3).labels


def _cells_of(sample: NoiseSample) -> tuple[NDArray[np.intp], int]:
    """The (2, patches) cell of the noise map in which each patch lies, and a cell's side.

    Cells are wide enough that the gaps between evenly spread crops leave none of them empty.
    """
    sides = sample.planes.shape[2:]
    within = np.indices([(side - PATCH) // STRIDE + 1 for side in sides]) * STRIDE + PATCH // 2
    centres = (sample.corners.T[:, :, None, None] + within[:, None]).reshape(2, -1)
    pitch = max(np.median(np.diff(np.unique(starts), prepend=0)) for starts in sample.corners.T)
    area = math.prod((centres.max(axis=1) + PATCH // 2).tolist())
    side = max(STRIDE * math.ceil(math.sqrt(area / _MOST_CELLS) / STRIDE), int(pitch))
    return centres // side, side


def _rough_sigma(crops: Plane, step: int = 1) -> float:
    """The level of white noise, from the smaller second differences. It needs no patches."""
    lines = np.moveaxis(crops, 1 + int(np.argmax(crops.shape[1:])), 0)
    bends = np.abs(lines[: -2 * step] - 2 * lines[step:-step] + lines[2 * step :])
    bends = bends[np.isfinite(bends)]
    if bends.size < 64 or np.mean(bends < 1e-6) > 0.15:  # Too few, or drawn.
        return 0.0
    return float(np.quantile(bends, 0.3)) / NormalDist().inv_cdf(0.65) / 6**0.5
