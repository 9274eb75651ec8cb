"""Take the noise out of a tile with no holes left: to components, through the field, and back."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gridcrf._denoise.filters import Plane, box_mean, doubled
from gridcrf._denoise.frames import merged
from gridcrf._denoise.hot_pixels import Peaks
from gridcrf._denoise.noise.components import mix
from gridcrf._denoise.noise.model import LocalNoise, Noise, NoiseModel, Noisy
from gridcrf._denoise.plan import Noisiness, Plan
from gridcrf._image.planes import Mask
from gridcrf._regions import Shape

_FURTHEST = 16.0  # No noise moves a pixel by more deviations. Rounding in the features can.
_MARGIN = 7  # A radius in pixels.
_NUDGE = 0.015  # Of the median brightness: the least noise that a unit of extra strength assumes.


class Denoised(NamedTuple):
    """(C, Z, H, W) arrays."""

    means: Plane
    variances: Plane | None
    hot: Mask | None  # The middle of each hot pixel that was removed.


def remove_noise(
    plan: Plan, planes: Plane, known: Mask, origin: Shape, others: Iterable[tuple[Plane, Mask]]
) -> Denoised:
    """For the channels that have noise. `others` are the same pixels in other frames."""
    assert plan.noise
    model, options, hot = plan.noise.model, plan.options, None
    local = model.local(planes, origin)
    if plan.noise.hot_pixels and options.strength > 0:
        hot, mended = _remove_hot_pixels(plan.noise, planes, local)
        if hot is not None:
            known, local = known & ~mended, model.local(planes, origin)
    deviations = model.channel_deviations(local)

    # Past strength 1 the field is told of more noise than there is. Below, it is partly undone.
    strengths = np.full(len(model.noises), options.strength, np.float32)
    if model.components.is_colour:
        strengths[1:] = options.colour_strength
    if strengths.max() > 1:
        model = _louder(model, strengths, is_estimated=options.sigma is None)
        local = model.local(planes, origin)
    least = 1e-3 * model.sigmas.max() * model.components.is_colour + 1e-12
    sigmas, spectra = np.maximum(model.sigmas, least), np.array([n.spectrum for n in model.noises])
    forward, backward = (
        model.components.forward / sigmas[:, None],
        model.components.backward * sigmas,
    )
    observed = joined = mix(forward, planes)

    if options.frames:
        frames = ((mix(forward, each[:, 0]), is_known) for each, is_known in others)
        mean, left = merged(
            observed[:, 0], frames, local.deviation[:, 0], list(spectra), plan.volume.correlation
        )
        joined, gain = mean[:, None], np.sqrt(left)
        local = model.local(planes + mix(backward, joined - observed), origin)
        local = LocalNoise(gain * local.deviation, gain * local.skew)

    share, spans = known.mean(axis=0, dtype=np.float32), plan.noise.spans / sigmas[:, None]
    corner = origin[1], origin[2]
    # The network is told the true balance of the components, by which it corrects their means.
    measured = sigmas / np.maximum(strengths, 1)
    noisy = Noisy(
        joined, share, local.deviation, local.skew, spectra, measured, spans, False, corner
    )
    means, *variances = _posterior(plan, model, noisy, origin[0])
    changes = np.subtract(means, joined, out=means)
    furthest = doubled(_FURTHEST * local.deviation)
    np.minimum(changes, furthest, out=changes)
    np.maximum(changes, np.negative(furthest, out=furthest), out=changes)
    if joined is not observed:
        changes += joined - observed

    result = mix(backward * np.minimum(strengths, 1), changes)
    result += planes
    for mean, deviation, bias in zip(result, deviations, model.biases, strict=True):
        if bias:
            mean -= min(options.strength, 1) * bias.of(mean, doubled(deviation))
    _keep_margins(plan, planes, deviations, result)
    return Denoised(result, mix(backward**2, variances[0]) if variances else None, hot)


def _remove_hot_pixels(
    noise: Noisiness, planes: Plane, local: LocalNoise
) -> tuple[Mask | None, Mask]:
    """Mend them in place. Return their middles if there are any, and all that was mended."""
    contrasts = np.array([each.contrast for each in noise.hot_pixels], np.float32)
    peaks = Peaks.of(planes, noise.model, local, contrasts)
    chosen, middles = peaks.are_hot(noise.hot_pixels), np.zeros(planes.shape, bool)
    middles[*peaks.places[:, chosen]] = True
    return middles if chosen.any() else None, peaks.mend(planes, chosen)


def _keep_margins(plan: Plan, planes: Plane, deviations: Plane, result: Plane) -> None:
    """A wide area at one end of the range has no noise, unless it could just have got no photon."""
    assert plan.noise
    ends = np.array(plan.levels.ends, np.float32)[plan.noise.channels]
    for c, (low, high) in enumerate(ends):
        for z, plane in enumerate(planes[c]):
            glance = (plane[::4, ::4] == low) | (plane[::4, ::4] == high)
            if np.any(glance[1:, 1:] & glance[:-1, 1:] & glance[1:, :-1] & glance[:-1, :-1]):
                at_end = (plane == low) | (plane == high)
                is_margin = box_mean(at_end.astype(np.float32), _MARGIN) > 0.999
                is_margin &= doubled(deviations[c, z]) > plan.noise.steps[c]
                np.copyto(result[c, z], plane, where=is_margin)


def _posterior(plan: Plan, model: NoiseModel, noisy: Noisy, first_slice: int) -> Plane:
    """The means and perhaps the variances of all components. `noisy` has a skew for each."""
    denoiser = plan.options.model(plan.options.inference).denoise
    parts: list[Plane] = []
    for group in _groups(len(model.noises), model.components.is_colour):
        own = Noisy(
            noisy.planes[group],
            noisy.known,
            noisy.deviation[group],
            noisy.skew[group[0]],
            noisy.spectra[group],
            noisy.sigmas[group],
            noisy.spans[group],
            is_plain=all(model.noises[j].is_plain for j in group),
            origin=noisy.origin,
        )
        if group[-1] in group[:-1]:
            own.planes[-1] = 0
        found = plan.volume.denoise(denoiser, own, first_slice)
        parts.append(found[:, 1:] if parts and model.components.is_colour else found)
    return (np.concatenate(parts, axis=1) if parts[1:] else parts[0])[:, : len(model.noises)]


def _groups(count: int, is_colour: bool) -> list[list[int]]:
    """Colours go in pairs, with the luminance. One that is left over is paired with a blank."""
    if not is_colour or count == 1:
        return [[j] for j in range(count)]
    return [[0, j, min(j + 1, count - 1)] for j in range(1, count, 2)]


def _louder(model: NoiseModel, strengths: Plane, *, is_estimated: bool) -> NoiseModel:
    """Strength also acts where the estimate is that there is next to no noise."""

    def louder(noise: Noise, strength: float) -> Noise:
        least = is_estimated * _NUDGE * (strength - 1) * noise.tones.knee * noise.tones.length
        sigma = noise.sigma * max(strength, 1)
        return noise._replace(sigma=sigma) if sigma >= least else Noise(least)

    return model._replace(noises=list(map(louder, model.noises, strengths.tolist())))
