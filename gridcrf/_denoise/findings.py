"""What a plan has found out about the damage, in the image's units and in words."""

import math
from statistics import fmean
from typing import NamedTuple

import numpy as np

from gridcrf._denoise.hot_pixels import MANY_HOT
from gridcrf._denoise.noise.kinds import PhotonLine
from gridcrf._denoise.noise.tones import on_curve
from gridcrf._denoise.plan import Noisiness, Plan

_WORTH_SAYING = 1.5  # A ratio of two standard deviations.
_PHOTON_MISFIT = 0.5
_UNSEEN = 0.002  # Of the range: half a grey level.
_SINGULAR = {"hot pixels": "hot pixel", "impulses": "impulse", "flips": "speck pixel"}


class Findings(NamedTuple):
    """See `Restoration`."""

    noise: str
    sigma: float | None
    gain: float | None
    rate: float | None
    removed: int | None
    description: str

    @classmethod
    def of(cls, plan: Plan, removed: int | None = None) -> "Findings":
        kind, outliers = plan.options.noise, plan.options.kind.outliers
        if kind == "auto":
            kind = _nearest_kind(plan.noise) if plan.noise else "gaussian"
        sigma = _sigma(plan) if plan.options.kind.fit else None
        gain = None
        if kind == "poisson":
            gain = _gain(plan, plan.noise) if plan.noise else 0.0
        rate = _rate(plan)

        numbers = {"sigma": sigma, "gain": gain, "rate": rate}
        said = [f"{name} {value:.4g}" for name, value in numbers.items() if value is not None]
        description = ", ".join([f"{kind} noise", *said])
        if traits := _traits(plan, kind):
            description += f" ({', '.join(traits)})"
        if removed and outliers:
            description += f", removed {removed:,} {_SINGULAR[outliers]}{'s' * (removed > 1)}"
        return cls(kind, sigma, gain, rate, removed, description)


def _sigma(plan: Plan) -> float:
    if plan.options.sigma is not None:
        return plan.options.sigma
    scaled = zip(plan.channels, plan.levels.unit.ravel().tolist(), strict=True)
    share = len(plan.channels) ** -0.5
    return math.hypot(*(channel.sigma * share * unit for channel, unit in scaled))


def _rate(plan: Plan) -> float | None:
    if plan.options.kind.outliers in ("impulses", "flips"):
        return fmean([each.rate for c in plan.channels if (each := c.impulses or c.flips)] or [0])
    hot_pixels = plan.noise.hot_pixels if plan.noise else []
    return hot_pixels[0].rate if hot_pixels and hot_pixels[0].rate > MANY_HOT else None


def _nearest_kind(found: Noisiness) -> str:
    """The name that best describes the general model."""
    lead = found.model.noises[0]
    if (found.model.components.is_shared and found.model.noises[1:]) or not lead.is_white:
        return "correlated"
    is_photons = lead.rise > 1 and not lead.is_plain and PhotonLine.of(lead).misfit < _PHOTON_MISFIT
    return "poisson" if is_photons else "gaussian"


def _gain(plan: Plan, found: Noisiness) -> float:
    """The slope of the variance against brightness. Of a colour picture, in its luminance."""
    components, units = found.model.components, plan.levels.unit.ravel()[found.channels]
    gains = []
    for noise, shares in zip(found.model.noises, components.shares, strict=True):
        tone = np.mean(noise.tones.usual)
        light = noise.tones.above_low(tone) - PhotonLine.of(noise).black
        variance = noise.sigma**2 * np.exp(on_curve(noise.curve, tone))
        gains.append(float(variance / light * (shares @ (units / components.scales))))
    return gains[0] if components.is_colour else fmean(gains)


def _traits(plan: Plan, kind: str) -> list[str]:
    traits = []
    if plan.mosaic.period > 1:
        is_bayer, zoom = plan.mosaic.is_bayer, plan.mosaic.period
        traits.append("a colour mosaic" if is_bayer else f"pixels repeated {zoom}x")
    if not plan.noise:
        return traits
    if all(channel.sigma < _UNSEEN for channel in plan.channels):
        return [*traits, "very faint"]
    lead, *others = plan.noise.model.noises
    if not lead.is_white:
        traits.append("coarse grain" if lead.tilt > _WORTH_SAYING else "fine or patterned grain")
    if plan.noise.model.components.is_colour and any(noise.tilt > 10 for noise in others):
        traits.append("colour blotches")
    rise = lead.rise
    if kind not in ("poisson", "rician") and max(rise, 1 / rise) > _WORTH_SAYING:
        traits.append(f"{max(rise, 1 / rise):.1f}x in the {'lights' if rise > 1 else 'shadows'}")
    drift = math.exp(np.ptp(np.quantile(lead.map.cells, [0.03, 0.97])) / 2)
    if drift > _WORTH_SAYING:
        traits.append(f"varies {drift:.1f}x across the frame")
    return traits
