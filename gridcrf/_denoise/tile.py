"""Denoise one tile by a plan: mend missing and replaced pixels, then remove the noise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane, dct_shrinkage
from gridcrf._denoise.gaps import CERTAIN, Backdrop
from gridcrf._denoise.impulses import Flags
from gridcrf._denoise.inference import Belief, Likelihood
from gridcrf._denoise.network import CELL
from gridcrf._denoise.noise import PhotonNoise, mix, poisson_costs
from gridcrf._denoise.pixels import Pixels
from gridcrf._denoise.plan import Plan

_FURTHEST = 8.0  # No noise moves a pixel by more standard deviations. Rounding in the features can.


def denoise_tile(
    plan: Plan, tile: Pixels, origin: tuple[int, int], backdrops: list[Backdrop]
) -> tuple[NDArray[Any], Plane]:
    """The (H, W, C) result and its variance, in squares of `plan.levels.unit`.

    `origin` is the tile's first pixel in the image, and may be anywhere. Pixels at least
    `plan.halo` from a side that was cut out of the image do not depend on where it was cut.
    """
    values, known = tile.planes()
    observed = plan.levels.to_planes(values, known)
    # The network's cells and the solvers' sweeps must fall on the same pixels in every tile.
    top, left = origin[0] % CELL, origin[1] % CELL
    margins = (0, 0), (top, 0), (left, 0)
    planes, trusted = np.pad(observed, margins, "edge"), np.pad(known, margins, "edge")
    corner = origin[0] - top, origin[1] - left

    variances = np.zeros_like(planes)
    for c, backdrop in enumerate(backdrops):
        if plan.options.noise == "binary" or plan.channels[c].impulses or not trusted[c].all():
            repair = _unflip if plan.options.noise == "binary" else _mend
            behind = backdrop.behind(corner, planes[c].shape)
            planes[c], variances[c] = repair(plan, c, planes[c], trusted[c], behind)
    noisy = [c for c, channel in enumerate(plan.channels) if channel.noise]
    if noisy:
        planes[noisy], remaining = _remove_noise(plan, planes[noisy], trusted[noisy])
        variances[noisy] += remaining

    planes, variances = planes[:, top:, left:], variances[:, top:, left:]
    if plan.options.noise == "binary":
        result = plan.levels.nearer_end(planes).astype(values.dtype)
    else:
        result = plan.levels.corrected(values, known, planes - observed)
    return np.moveaxis(result, 0, -1), np.moveaxis(variances, 0, -1)


def _unflip(plan: Plan, c: int, plane: Plane, known: Flags, backdrop: Plane) -> Belief:
    """Label 0 is the value that the plane has at 0, so that a negative is treated the same."""
    channel, other = plan.channels[c], sum(plan.levels.ends[c])
    if channel.flips is None:
        return Belief(plane, np.zeros_like(plane))
    strength, inference = plan.options.strength, plan.options.field.inference
    mean, variance = channel.flips.posterior(
        plane != 0, known, backdrop / other, strength, inference
    )
    return Belief(mean * other, variance)


def _mend(plan: Plan, c: int, plane: Plane, known: Flags, backdrop: Plane) -> Belief:
    """Infer the missing pixels and the suspected impulses, which are struck off `known`."""
    channel, unit = plan.channels[c], plan.channels[c].contrast
    observed, exact = plane / unit, None
    if channel.impulses:
        suspects = channel.impulses.suspects(plane, known, backdrop)
        known &= ~suspects
        mixture = channel.impulses.costs(plane, suspects, unit, channel.sigma)

        def exact(values: Plane, spacing: Plane) -> Plane:
            return np.where(known, CERTAIN / 2 * (values - observed) ** 2, mixture(values, spacing))

    likelihood = Likelihood(observed, known * np.float32(CERTAIN), exact)
    span = np.array(plan.levels.ends[c], np.float32) / unit
    mean, variance = plan.options.field.fill(likelihood, backdrop / unit, span)
    return Belief(np.where(known, plane, mean * unit), np.where(known, 0, variance * unit**2))


def _remove_noise(plan: Plan, planes: Plane, known: Flags) -> Belief:
    noises = [channel.noise for channel in plan.channels if channel.noise]
    # Past strength 1 the field is told of more noise than there is. Below, it is partly undone.
    boost, share = max(plan.options.strength, 1), min(plan.options.strength, 1)
    forward, backward = plan.components.forward / boost, plan.components.backward * boost
    observed = mix(forward, [noise.stabilise(x) for noise, x in zip(noises, planes, strict=True)])
    precision = known.mean(axis=0, dtype=np.float32)
    photons = [
        n.counts(x) for n, x in zip(noises, planes, strict=True) if isinstance(n, PhotonNoise)
    ]

    means, variances = observed.copy(), np.empty_like(observed)
    if photons:  # Each component's likelihood needs the others, which are rough until their turn.
        for j in range(1, len(means)):
            means[j] = dct_shrinkage(observed[j])
    for j in range(len(means)):
        exact = None
        if photons:
            others = mix(np.delete(backward, j, axis=1), np.delete(means, j, axis=0))
            weights = known * np.float32(1 / (boost * boost))
            exact = poisson_costs(np.stack(photons), weights, others, backward[:, j])
        likelihood, guide = Likelihood(observed[j], precision, exact), means[0] if j else None
        mean, variances[j] = plan.options.field.denoise(likelihood, guide, plan.spans[j] / boost)
        means[j] = np.clip(mean, observed[j] - _FURTHEST, observed[j] + _FURTHEST)

    means, variances = mix(backward, means), mix(backward**2, variances)
    for mean, variance, noise, plane in zip(means, variances, noises, planes, strict=True):
        mean[:] = noise.restore(mean)
        variance *= noise.deviation(mean) ** 2
        mean += (1 - share) * (plane - mean)
    return Belief(means, variances)
