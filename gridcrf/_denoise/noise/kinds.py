"""The noise models that `noise=` names.

To add one, write a function that fits a `NoiseModel` to a sample, and list it in `KINDS`. Most
start from the estimator's general model, and then impose what they know.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from gridcrf._denoise.filters import WHITE, Plane
from gridcrf._denoise.noise.bias import Clipping, RicianFloor, rice_moments
from gridcrf._denoise.noise.components import mix
from gridcrf._denoise.noise.estimate import NoiseSample, estimate_noises
from gridcrf._denoise.noise.model import Noise, NoiseModel
from gridcrf._denoise.noise.spectra import PATCH, dct, frequencies, is_live, patch_means, patches_of
from gridcrf._denoise.noise.tones import KNOTS, Tones, on_curve

_LOUDEST = 1e3  # Of the range.
_PILE = 1e-3  # The share of pixels at an end of the range that shows clipping.
_UNSEEN = 0.8  # The share of what clipping takes that the estimator does not allow for.
_CALMEST, _CALMEST_POWER = 0.02, 0.8  # Of pure noise, that share of patches has less than this.
_FEWEST_AIR_PATCHES = 6
_QUANTILES = np.array([0.01, 0.1, 0.5, 0.9])
_RAYLEIGH = np.sqrt(-2 * np.log1p(-_QUANTILES))


class Kind(NamedTuple):
    # From a sample, and the caller's sigma in the image's units if one was given.
    fit: Callable[[NoiseSample, float | None], NoiseModel] | None
    # Single pixels that the noise does not explain, and that are looked for.
    outliers: Literal["hot pixels", "impulses", "flips"] | None = None
    # Whether "auto" should turn to this kind, given the general model.
    recognise: Callable[[NoiseSample, NoiseModel], bool] | None = None


def _general(sample: NoiseSample, sigma: float | None) -> NoiseModel:
    """Any spectrum, and a level that follows brightness and place."""
    if sample.is_raw and sigma is None:
        return _photosites(sample)
    noises = estimate_noises(sample)
    # A camera clips its noise before it shapes it, so only white noise shows where.
    biases = _clipping(sample, noises[0]) if noises[0].is_white else [None] * len(sample.planes)
    if any(biases):
        noises = _before_clipping(noises, biases, sample)
    return NoiseModel(sample.components, _at_level(noises, sample, sigma), biases)


def _gaussian(sample: NoiseSample, sigma: float | None) -> NoiseModel:
    """One level everywhere. If that level is given, the luminance's noise is white."""
    noises = [Noise(0.0)] * len(sample.components.forward)
    if sigma is None or sample.components.is_shared:
        noises = [Noise(each.sigma, each.spectrum, each.tones) for each in estimate_noises(sample)]
    if sigma is not None:
        noises[0] = noises[0]._replace(spectrum=WHITE)
    return NoiseModel(sample.components, _at_level(noises, sample, sigma), _clipping(sample))


def _under_impulses(sample: NoiseSample, sigma: float | None) -> NoiseModel:
    return _general(sample, None) if sigma is None else _gaussian(sample, sigma)


def _poisson(sample: NoiseSample, sigma: float | None) -> NoiseModel:
    """A variance in proportion to the light."""
    noises, zeros = [], sample.components.brightness @ sample.zeros
    for noise, zero in zip(estimate_noises(sample), zeros.tolist(), strict=True):
        line, knots = PhotonLine.of(noise, zero), noise.tones.knots
        curve = np.log(np.maximum(knots - line.black, knots[1] / 3) * line.slope)
        noises.append(Noise(noise.sigma, noise.spectrum, noise.tones, curve))
    biases = _clipping(sample, noises[0], is_counted=True)
    return NoiseModel(sample.components, _at_level(noises, sample, sigma), biases)


def _photosites(sample: NoiseSample) -> NoiseModel:
    """A sensor's mosaic, whose noise is white and follows the light.

    Each colour is sampled so sparsely that fine texture looks white too, and can be taken for
    noise. But no patch is calmer than its noise, so the calmest ones bound it everywhere.
    """
    model, noises = _poisson(sample, None)._replace(is_raw=True), []
    components, is_fine = sample.components, frequencies(PATCH) > 0.5
    patches = patches_of(sample.planes)
    is_clipped = patches_of((sample.planes == sample.ends[:, 1, None, None, None]) | ~sample.known)
    patches = patches[:, is_live(patches) & ~is_clipped.any(axis=(0, -2, -1))]
    if not patches.size:
        return model
    powers = np.mean(dct(mix(components.forward, patches))[..., is_fine] ** 2, axis=-1)
    brightness = mix(components.brightness, patch_means(patches))
    for noise, power, light in zip(model.noises, powers, brightness, strict=True):
        shares = power / np.exp(on_curve(noise.curve, noise.tones(light)))
        bound = math.sqrt(np.quantile(shares, _CALMEST) / _CALMEST_POWER)
        noises.append(noise._replace(sigma=min(noise.sigma, bound), spectrum=WHITE))
    return model._replace(noises=noises)


def _rician(sample: NoiseSample, sigma: float | None) -> NoiseModel:
    """Magnitude MRI. Sigma is that of the complex noise, which the air shows best."""
    _, expected, variances = rice_moments()
    noises = _at_level(estimate_noises(sample), sample, sigma)
    for c, (noise, zero) in enumerate(zip(noises, sample.zeros.tolist(), strict=True)):
        level = noise.sigma
        if sigma is None:
            air = _air(sample, c)
            level = float(np.mean(air) / expected[0]) if air.size else _level_in_the_lights(noise)
        tones = Tones(zero, 8 * level + 1e-20)
        curve = np.log(np.interp(tones.knots / (level + 1e-20), expected, variances))
        noises[c] = Noise(level, noise.spectrum, tones, curve)
    biases = [RicianFloor(n.tones.low, n.sigma) if n.sigma else None for n in noises]
    return NoiseModel(sample.components, noises, biases)


def _is_rician(sample: NoiseSample, model: NoiseModel) -> bool:
    """Whether there is air with Rayleigh's distribution, and tissue with the noise to match.

    A few photons in a dark ground can look like air, but their noise goes on rising with the light.
    """
    if len(sample.planes) > 1 or sample.ends[0, 0] < sample.zeros[0]:
        return False
    air, noise = _air(sample, 0), model.noises[0]
    if not air.size:
        return False
    sigma = float(air.mean()) / math.sqrt(math.pi / 2)
    misfit = np.abs(np.quantile(air, _QUANTILES) / sigma - _RAYLEIGH).max()
    light = noise.tones.low + noise.tones.above_low(noise.tones.usual[1]) - sample.zeros[0]
    if_photons = float(air.std()) * math.sqrt(max(light, 0) / air.mean())
    is_level = (
        0.75 * sigma < _level_in_the_lights(noise) < min(1.25 * sigma, (sigma + if_photons) / 2)
    )
    return bool(misfit < 0.06 and light > 4 * sigma and is_level)


KINDS = {
    "auto": Kind(_general, "hot pixels"),
    "gaussian": Kind(_gaussian),
    "poisson": Kind(_poisson),
    "correlated": Kind(_general),
    "rician": Kind(_rician, recognise=_is_rician),
    "impulse": Kind(_under_impulses, "impulses"),
    "binary": Kind(None, "flips"),
}
NOISES = tuple(KINDS)


class PhotonLine(NamedTuple):
    """A variance of `slope * sigma**2` times the light: the brightness above a black level."""

    black: float  # From the tones' low end. Read noise acts as a lower black level.
    slope: float
    misfit: float  # The root mean square of the error in the log variance.

    @classmethod
    def of(cls, noise: Noise, zero: float = np.inf) -> "PhotonLine":
        """The nearest to a curve, in the usual tones. Black is at `zero` if the curve allows."""
        tones = np.linspace(*noise.tones.usual, KNOTS)
        brightness, wanted = noise.tones.above_low(tones), on_curve(noise.curve, tones)

        def line(black: float) -> PhotonLine:
            logs = wanted - np.log(brightness - black)
            return cls(black, math.exp(logs.mean()), float(logs.std()))

        # From just under the darkest tone, to so far below that the noise is as good as Gaussian.
        blacks = brightness.min() - noise.tones.length * np.geomspace(1e-4, 30, 60)
        best = min(map(line, blacks.tolist()), key=lambda each: each.misfit)
        black = zero - noise.tones.low
        if black < brightness.min() and line(black).misfit < best.misfit + 0.06:
            return line(black)
        return best


def _at_level(noises: Sequence[Noise], sample: NoiseSample, sigma: float | None) -> list[Noise]:
    """With `sigma` in each channel. Noise that they share adds up in the first component."""
    if sigma is None:
        return list(noises)
    components = sample.components
    with np.errstate(over="ignore"):
        channels = np.minimum(sigma / sample.units, _LOUDEST)
    levels = np.linalg.norm(components.forward * channels, axis=1)
    if components.is_shared and noises[0].sigma:
        found = np.clip([noise.sigma / noises[0].sigma for noise in noises], 0.1, 1)
        levels = found * np.linalg.norm(components.scales * channels) / np.linalg.norm(found)
    return [n._replace(sigma=level) for n, level in zip(noises, levels.tolist(), strict=True)]


def _clipping(
    sample: NoiseSample, noise: Noise | None = None, *, is_counted: bool = False
) -> list[Clipping | None]:
    """For each channel, from the piles of values at its ends.

    Given the `noise`, a pile at the least value may instead be of pixels that got no photon.
    """
    biases: list[Clipping | None] = []
    for plane, known, (low, high), step in zip(*sample[:2], sample.ends, sample.steps, strict=True):
        values = plane[known]
        enough = max(2, _PILE * values.size) if low < high else np.inf
        has_low, has_high = (np.count_nonzero(values == end) > enough for end in (low, high))
        if has_low and noise:
            is_coarse = step > 0.5 * noise.sigma * np.exp(noise.curve.min() / 2)
            has_low = not (is_counted or is_coarse or noise.rise > 1.8)
        clipping = Clipping(low if has_low else -np.inf, high if has_high else np.inf)
        biases.append(clipping if has_low or has_high else None)
    return biases


def _before_clipping(
    noises: Sequence[Noise], clippings: Sequence[Clipping | None], sample: NoiseSample
) -> list[Noise]:
    """With the variance restored that clipping took near the ends of the range."""
    ends = np.clip([each or (-np.inf, np.inf) for each in clippings], -_LOUDEST, _LOUDEST)
    restored = []
    for noise, limits in zip(noises, sample.components.brightness @ ends, strict=True):
        usual = np.linspace(*noise.tones.usual, KNOTS)
        before = on_curve(noise.curve, usual)
        deviation = noise.sigma * np.exp(before.max() / 2) + 1e-30
        left = Clipping(*limits).variance_left(noise.tones.low + noise.tones.knots, deviation)
        curve = np.asarray(noise.curve - _UNSEEN * np.log(left), np.float32)
        growth = float(np.exp(on_curve(curve, usual)).mean() / np.exp(before).mean())
        restored.append(
            noise._replace(sigma=noise.sigma * growth**0.5, curve=curve - np.log(growth))
        )
    return restored


def _air(sample: NoiseSample, c: int) -> Plane:
    """The magnitudes in the darkest patches, if these stand apart and look like noise alone."""
    patches = patches_of(sample.planes[c] - np.float32(sample.zeros[c]))
    patches = patches[patch_means(patches > 0) > 0.9]  # A scanner may blank the corners.
    if len(patches) < _FEWEST_AIR_PATCHES:
        return patches[:0]
    means, squares = patch_means(patches), patch_means(patches * patches)
    darkest = np.quantile(means, 0.02)
    is_air = (means < 1.2 * darkest) & (np.abs(means**2 - math.pi / 4 * squares) < 0.05 * squares)
    dim = int(np.count_nonzero((means >= 1.2 * darkest) & (means < 1.45 * darkest)))
    is_enough = np.count_nonzero(is_air) >= max(_FEWEST_AIR_PATCHES, 2 * dim)
    return np.asarray(patches[is_air & is_enough])


def _level_in_the_lights(noise: Noise) -> float:
    return noise.sigma * math.exp(on_curve(noise.curve, noise.tones.usual[1]) / 2)
