"""What is estimated once, from a sample of the image, so that all tiles are treated alike."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridcrf._denoise.binary import Flips
from gridcrf._denoise.classic import ClassicField
from gridcrf._denoise.filters import Plane
from gridcrf._denoise.gaps import smooth_fill
from gridcrf._denoise.impulses import Flags, Impulses
from gridcrf._denoise.learned import LearnedField
from gridcrf._denoise.levels import Extent, Levels
from gridcrf._denoise.noise import Components, GaussianNoise, PhotonNoise, mix
from gridcrf._denoise.noise_level import Blocks, noise_levels, photon_line
from gridcrf._denoise.pixels import Pixels
from gridcrf._engine.threads import parallel_map

_HALO = 32  # For one field. What lies further off moves a pixel by far less than a grey level.
_FAINTEST = 1e-12  # Of the range. Float32 cannot square the image in units of fainter noise.
_LOUDEST = 1e3
_UNCLIPPED = -np.inf, np.inf
_PILE = 1e-3  # The share of pixels at an end of the range that shows clipping.
_GRAIN = 0.3  # Of the contrast. Beside impulses, weaker noise is left as the image's own grain.


class Options(NamedTuple):
    noise: str
    sigma: float | None
    strength: float
    field: LearnedField | ClassicField


class Channel(NamedTuple):
    """The damage to one channel, in the units of its plane."""

    contrast: float = 1.0  # The unit of the field that fills gaps.
    sigma: float = 0.0  # For photons, at the mean level.
    noise: GaussianNoise | PhotonNoise | None = None
    impulses: Impulses | None = None
    flips: Flips | None = None


@dataclass(frozen=True)
class Plan:
    options: Options
    levels: Levels
    channels: list[Channel]
    components: Components  # Of the channels that have noise.
    spans: Plane  # The least and greatest value of each component.
    has_gaps: bool

    @property
    def halo(self) -> int:
        """How far a tile must reach beyond the pixels that are kept from it."""
        mends = self.has_gaps or self.options.noise == "impulse"
        return 2 * _HALO if mends else _HALO


def make_plan(sample: Pixels, extent: Extent, options: Options) -> Plan:
    levels = Levels.of(extent, sample)
    options = options._replace(noise=_kind_of_noise(sample, extent, options))
    values, known = sample.planes()
    planes = levels.to_planes(values, known)
    channels = parallel_map(
        lambda c: _survey(planes[c], known[c], _Scale.of(levels, c), options), range(len(planes))
    )
    stable = [c.noise.stabilise(x) for c, x in zip(channels, planes, strict=True) if c.noise]
    stabilised = np.reshape(stable, (-1, *planes.shape[1:]))
    components = Components.of(stabilised)
    rotated = mix(components.forward, stabilised)
    spans = np.stack([rotated.min(axis=(1, 2)), rotated.max(axis=(1, 2))], axis=1)
    return Plan(options, levels, channels, components, spans, extent.has_gaps)


def _kind_of_noise(sample: Pixels, extent: Extent, options: Options) -> str:
    if options.noise == "binary" and not extent.is_two_valued:
        raise ValueError(
            'noise="binary" needs an image with two values, got more: threshold it first, or use '
            'noise="impulse"'
        )
    is_open = options.sigma is None and options.noise != "poisson"
    has_two = extent.is_two_valued and bool(np.any(extent.high > extent.low))
    return "binary" if sample.image.dtype == bool or (is_open and has_two) else options.noise


class _Scale(NamedTuple):
    """Where a channel's plane has the ends of its range and the value 0, and what 1 stands for."""

    ends: tuple[float, float]
    zero: float
    unit: float

    @classmethod
    def of(cls, levels: Levels, channel: int) -> "_Scale":
        unit = levels.unit[channel].item()
        return cls(levels.ends[channel], -levels.middle[channel].item() / unit, unit)


def _survey(plane: Plane, known: Flags, scale: _Scale, options: Options) -> Channel:
    """Estimate one channel's damage from its sample, which is mended in place."""
    channel = Channel()
    if scale.ends[0] == scale.ends[1] or not known.any():
        # The sample shows nothing, but a sigma that was given holds for the rest of the image.
        given = min((options.sigma or 0) / scale.unit, _LOUDEST) * (options.strength > 0)
        is_noisy = given > _FAINTEST and options.noise != "binary"
        return channel._replace(noise=GaussianNoise(given, _UNCLIPPED, given) if is_noisy else None)
    if options.noise == "binary":
        return channel._replace(flips=Flips.of(plane != 0, known))
    flat = np.zeros_like(plane)
    if options.noise == "impulse" and options.strength > 0:
        impulses = Impulses.of(plane, known, scale.ends)
        odds = options.strength**2 * impulses.random_rate
        impulses = impulses._replace(random_rate=min(max(odds, 1e-12), 0.6))
        channel = channel._replace(impulses=impulses)
        known = known & ~impulses.suspects(plane, known, flat)
        if not known.any():
            return channel
    if not known.all():
        plane[:] = smooth_fill(plane, known.astype(np.float32), flat)

    intact = plane[known]
    low, high = (
        end if np.count_nonzero(intact == end) > max(2, _PILE * intact.size) else side * np.inf
        for end, side in zip(scale.ends, (-1, 1), strict=True)
    )
    contrast = max(float(intact.std()) / 4, _FAINTEST)
    sigma = None if options.sigma is None else min(options.sigma / scale.unit, _LOUDEST)
    noise: GaussianNoise | PhotonNoise
    if options.noise == "poisson":
        gain, black = photon_line(Blocks.of(plane, known, (-np.inf, high)), scale.zero)
        light = max(float(intact.mean()) - black, _FAINTEST)
        sigma = (gain * light) ** 0.5 if sigma is None else sigma
        noise = PhotonNoise(sigma**2 / light, black)
    else:
        fine, sigma = noise_levels(plane, known, (low, high)) if sigma is None else (sigma, sigma)
        if options.sigma is None and options.noise == "impulse" and sigma < _GRAIN * contrast:
            sigma = 0.0
        noise = GaussianNoise(sigma, (low, high), (fine * sigma) ** 0.5)
    is_noisy = sigma > _FAINTEST and options.strength > 0
    return channel._replace(
        contrast=max(contrast, sigma), sigma=sigma, noise=noise if is_noisy else None
    )
