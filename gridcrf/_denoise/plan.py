"""What is estimated once, from a sample of the image, so that all tiles are treated alike."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridcrf._checks import ArgumentError
from gridcrf._denoise.binary import Flips
from gridcrf._denoise.classic import ClassicField
from gridcrf._denoise.field import LearnedField
from gridcrf._denoise.filters import Plane
from gridcrf._denoise.frames import REACH
from gridcrf._denoise.highlights import Highlights
from gridcrf._denoise.hot_pixels import MANY_HOT, Peaks, contrast_of, estimate_hot_pixels
from gridcrf._denoise.inference import Inference
from gridcrf._denoise.inpainting import smooth_fill
from gridcrf._denoise.levels import Extent, Levels
from gridcrf._denoise.mosaic import Mosaic
from gridcrf._denoise.noise.components import Components, mix
from gridcrf._denoise.noise.estimate import NoiseSample
from gridcrf._denoise.noise.kinds import KINDS, Kind
from gridcrf._denoise.noise.model import LocalNoise, NoiseMap, NoiseModel
from gridcrf._denoise.outliers import Outliers, estimate_impulses, is_salted, suspected_impulses
from gridcrf._denoise.pixels import Pixels
from gridcrf._denoise.sample import Sample, sample_of
from gridcrf._denoise.volume import Volume
from gridcrf._engine.threads import parallel_map
from gridcrf._image.planes import Mask
from gridcrf._process import serial_blas
from gridcrf._regions import Shape

_HALO = 40  # For one field. What lies further off moves a pixel by far less than a grey level.
_SALT = 0.004  # With a greater share of hot pixels, they are treated as impulses.
_GRAIN = 0.3  # Of the contrast.
_STILL_TEXTURE = 0.25
_FAINTEST = 1e-12  # Of the range. Float32 cannot square the image in units of fainter noise.


class Options(NamedTuple):
    """The arguments of `denoise`, checked."""

    noise: str
    sigma: float | None
    strength: float
    colour_strength: float
    colour: bool | None
    frames: bool
    model: type[LearnedField] | type[ClassicField]
    inference: Inference

    @property
    def kind(self) -> Kind:
        return KINDS[self.noise]


class Channel(NamedTuple):
    """The damage to one channel, in the units of its plane."""

    contrast: float = 1.0  # The unit of the field that fills holes.
    sigma: float = 0.0  # The root mean square of its noise.
    impulses: Outliers | None = None
    flips: Flips | None = None


class Noisiness(NamedTuple):
    """The noise in the channels that have any."""

    channels: list[int]
    model: NoiseModel
    spans: Plane  # The least and greatest value of each component.
    steps: Plane  # The least difference between two values of each channel.
    hot_pixels: list[Outliers]  # For each of these channels. Empty if they are not looked for.


@dataclass(frozen=True)
class Plan:
    options: Options
    mosaic: Mosaic
    levels: Levels
    limits: Plane | None  # Of the data, as in `Pixels`.
    channels: list[Channel]
    noise: Noisiness | None
    has_missing: bool
    volume: Volume

    @property
    def halo(self) -> Shape:
        """How far a tile must reach beyond the pixels that are kept from it, in true pixels."""
        inpaints = self.has_missing or self.options.kind.outliers == "impulses"
        deep = REACH if self.options.frames else self.volume.run - 1 + inpaints
        return deep, *[2 * _HALO if inpaints else _HALO] * 2


def plan_for(pixels: Pixels, options: Options) -> Plan:
    """For an image in memory."""
    sample = sample_of(lambda some: list(map(pixels.part, some)), pixels.image.shape, is_cheap=True)
    packed, _ = sample.mosaic.packed(pixels._replace(limits=sample.pixels.limits))
    return make_plan(sample, Extent.of(packed), options)


def make_plan(sample: Sample, extent: Extent, options: Options) -> Plan:
    """Estimate the damage, and again if that shows that another treatment suits the image."""
    levels = Levels.of(extent, sample.pixels)
    is_auto = options.noise == "auto"
    options = options._replace(noise=_kind_of_noise(sample, extent, levels, options))
    with serial_blas():  # Its threads would go on spinning while ours denoise.
        channels, noise, seen = _damage(sample, levels, options)
        better = options.noise
        if noise and seen and is_auto and options.noise == "auto":
            better = _recognised(seen, noise)
        highlights = None
        if noise and better in ("auto", "correlated") and len(noise.channels) == len(channels):
            highlights = Highlights.of(noise.model, levels.low, levels.unit)
        if highlights or better != options.noise:
            levels, options = levels._replace(highlights=highlights), options._replace(noise=better)
            channels, noise, _ = _damage(sample, levels, options)
        volume = _volume(sample, levels, noise, options)
    limits = sample.pixels.limits
    return Plan(options, sample.mosaic, levels, limits, channels, noise, extent.has_missing, volume)


def _kind_of_noise(sample: Sample, extent: Extent, levels: Levels, options: Options) -> str:
    """What can be told before the noise is estimated."""
    if options.noise == "binary" and not extent.is_two_valued:
        raise ArgumentError(
            "noise",
            '"binary" needs an image with two values, got more: threshold it first, or use '
            '"impulse"',
        )
    if sample.pixels.image.dtype == bool:
        return "binary"
    if options.sigma is not None:
        return "gaussian" if options.noise == "auto" else options.noise
    if extent.is_two_valued and np.any(extent.high > extent.low) and options.noise != "poisson":
        return "binary"
    if options.noise == "auto":
        values, known = sample.pixels.planes()
        plane = sample.joined(levels.to_planes(values, known)[0])
        if is_salted(plane, sample.joined(known[0]), levels.ends[0]):
            return "impulse"
    return options.noise


def _recognised(sample: NoiseSample, noise: Noisiness) -> str:
    if noise.hot_pixels and noise.hot_pixels[0].rate > _SALT and noise.model.noises[0].is_plain:
        return "impulse"
    tests = ((name, kind.recognise) for name, kind in KINDS.items())
    return next((name for name, test in tests if test and test(sample, noise.model)), "auto")


def _damage(
    sample: Sample, levels: Levels, options: Options
) -> tuple[list[Channel], Noisiness | None, NoiseSample | None]:
    """Each channel's outliers, the noise under them, and the sample that showed that noise."""
    values, known = sample.pixels.planes()
    planes, ends = levels.to_planes(values, known), levels.ends
    channels = parallel_map(
        lambda c: _survey(sample, planes[c], known[c], ends[c], options.kind), range(len(planes))
    )
    # Where the sample shows nothing, a sigma that was given holds for the rest of the image.
    noisy = [c for c, plane in enumerate(planes) if plane.any()]
    noisy = noisy or list(range(len(planes) if options.sigma else 0))
    if not noisy or options.sigma == 0 or not options.kind.fit:
        return channels, None, None

    planes, units = planes[noisy], levels.unit.ravel()[noisy]
    colour = False if options.noise == "rician" else sample.mosaic.is_bayer or options.colour
    components = Components.of(planes, units, colour)
    zeros, extremes = -levels.origin.ravel()[noisy] / units, np.array(ends, np.float32)[noisy]
    seen = NoiseSample(planes, known[noisy], sample.corners, extremes, zeros, units, components)
    seen = seen._replace(is_raw=sample.mosaic.is_bayer)
    model, hot_pixels = _noise_and_hot_pixels(seen, options)
    if levels.highlights:
        model = levels.highlights.imposed_on(model, levels.origin, levels.unit)

    squares = components.backward**2 @ model.sigmas**2
    for c, sigma in zip(noisy, np.sqrt(squares).tolist(), strict=True):
        channels[c] = channels[c]._replace(contrast=max(channels[c].contrast, sigma), sigma=sigma)
    is_grain = options.sigma is None and all(map(_has_only_grain, channels))
    if is_grain or model.sigmas.max() < _FAINTEST:
        return [channel._replace(sigma=0.0) for channel in channels], None, None
    rotated = mix(components.forward, planes).reshape(len(model.noises), -1)
    spans = np.stack([rotated.min(axis=1), rotated.max(axis=1)], axis=1)
    return channels, Noisiness(noisy, model, spans, seen.steps, hot_pixels), seen


def _survey(
    sample: Sample, crops: Plane, known: Mask, ends: tuple[float, float], kind: Kind
) -> Channel:
    """Find one channel's flips or impulses. Its crops are filled in, and impulses leave `known`."""
    channel = Channel()
    if ends[0] == ends[1] or not known.any():
        return channel
    plane, trusted = sample.joined(crops), sample.joined(known)
    if kind.outliers == "flips":
        return channel._replace(flips=Flips.of(plane != 0, trusted))
    flat = np.zeros_like(plane)
    if kind.outliers == "impulses":
        impulses = estimate_impulses(plane, trusted, ends)
        channel = channel._replace(impulses=impulses)
        trusted &= ~suspected_impulses(impulses, plane, trusted, flat)
    if not trusted.all():
        crops[:], known[:] = map(sample.parted, (smooth_fill(plane, trusted, flat), trusted))
        plane = plane[trusted]
    if not plane.size:
        return channel
    return channel._replace(contrast=max(float(plane.std()) / 4, _FAINTEST))


def _noise_and_hot_pixels(
    sample: NoiseSample, options: Options
) -> tuple[NoiseModel, list[Outliers]]:
    """Many hot pixels disturb the estimate of the noise, so it is made again without them."""
    assert options.kind.fit
    model = options.kind.fit(sample, options.sigma)
    if (
        not options.kind.outliers
        or model.sigmas.max() < _FAINTEST
        or min(sample.planes.shape[2:]) < 2
    ):
        return model, []
    height, width = (side // 2 * 2 for side in sample.planes.shape[2:])
    crops = sample.planes[..., :height, :width]
    contrasts = np.array(list(map(contrast_of, sample.planes, sample.steps)), np.float32)
    peaks = Peaks.of(crops, model, _local_noise(model, crops, sample), contrasts)
    outliers = estimate_hot_pixels(peaks, sample.ends, contrasts, max(crops.size, 1))
    if outliers[0].rate > MANY_HOT:
        peaks.mend(crops, peaks.are_hot(outliers))
        model = options.kind.fit(sample, options.sigma)
    return model, outliers


def _local_noise(model: NoiseModel, crops: Plane, sample: NoiseSample) -> LocalNoise:
    """The noise in (C, N, H, W) crops. Of several crops, each takes the map at its middle."""
    if not sample.corners.any():
        return model.local(crops, (0, 0))
    even = [noise._replace(map=NoiseMap()) for noise in model.noises]
    deviation, skew = model._replace(noises=even).local(crops, (0, 0))
    middles = (sample.corners + np.array(crops.shape[2:]) // 2).T
    gains = np.exp([noise.map.nearest(*middles) / 2 for noise in model.noises])[..., None, None]
    return LocalNoise(deviation * gains, skew * gains)


def _has_only_grain(channel: Channel) -> bool:
    """Among many impulses, weak noise is the picture's own grain, or impulses too small to find."""
    is_salt = channel.impulses is not None and channel.impulses.rate > 5 * _SALT
    return is_salt and channel.sigma < _GRAIN * channel.contrast


def _volume(sample: Sample, levels: Levels, noise: Noisiness | None, options: Options) -> Volume:
    if sample.slices == 1 or not noise or (options.model is ClassicField and not options.frames):
        return Volume(sample.slices)
    (first, known), (second, also_known) = sample.pixels.planes(), sample.following.planes()
    planes = (levels.to_planes(values, known & also_known) for values in (first, second))
    crops, following = (each[noise.channels].sum(axis=0) for each in planes)
    volume = Volume.of(sample.slices, crops, following, noise.model.noises[0].spectrum)
    if options.noise == "gaussian" and options.sigma is not None:
        volume = volume._replace(correlation=0.0)
    if options.frames:  # Fine texture that stands still looks like a little shared noise.
        return Volume(
            correlation=max(volume.correlation - _STILL_TEXTURE, 0) / (1 - _STILL_TEXTURE)
        )
    return volume
