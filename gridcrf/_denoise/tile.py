"""Denoise one tile by a plan: infer the pixels that have no precision, then remove the noise."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane, box_mean
from gridcrf._denoise.frames import Neighbour
from gridcrf._denoise.inpainting import Backdrop
from gridcrf._denoise.network import CELL
from gridcrf._denoise.outliers import suspected_impulses
from gridcrf._denoise.pixels import Pixels
from gridcrf._denoise.plan import Plan
from gridcrf._denoise.removal import remove_noise
from gridcrf._engine.simd import LANES
from gridcrf._image.planes import Mask
from gridcrf._regions import Shape, whole

_WIDE_HOLE = 3  # With no known pixel this near, the slices beside it say more than its own.
# Inpainting is solved more exactly, since its errors would be taken for detail.
_INPAINTING: dict[str, Any] = {"tol": 1e-3, "max_iter": 8}
_DITHER_STEPS = 1.324717957244746 ** -np.array([3, 1, 2])  # They spread evenly (Roberts, 2018).
_DIM = 25  # Counts above the least value. Rounding can move a brighter region by 2% at most.
_FAINT = 0.5  # Counts. With less noise than this, an image of a wider range is as good as clean.


class TileResult(NamedTuple):
    """(Z, H, W, C) arrays."""

    image: NDArray[Any]
    std: Plane | None
    removed: Mask  # The values that were taken for outliers.


def denoise_tile(
    plan: Plan,
    tile: Pixels,
    origin: Shape,
    backdrops: Sequence[Backdrop],
    neighbours: Sequence[Neighbour] = (),
) -> TileResult:
    """`origin` is the tile's first pixel in the image, and may be anywhere.

    Pixels at least `plan.halo` from a side that was cut out of the image hardly depend on where it
    was cut.
    """
    values, known = tile.planes()
    observed, options = plan.levels.to_planes(values, known), plan.options
    # The network's cells must fall on the same pixels in every tile, and a row is whole vectors.
    top, left = origin[1] % CELL, origin[2] % LANES
    bottom, right = top + values.shape[2], left + values.shape[3]
    margins = (0, 0), (0, 0), (top, -bottom % CELL), (left, -right % LANES)
    planes, trusted = (np.pad(each, margins, "symmetric") for each in (observed, known))
    corner, kept = (
        (origin[0], origin[1] - top, origin[2] - left),
        np.s_[..., top:bottom, left:right],
    )

    variances, removed = np.zeros(planes.shape, np.float32), np.zeros(planes.shape, bool)
    for c, backdrop in enumerate(backdrops):
        _repair(plan, c, backdrop, corner, planes[c], trusted[c], variances[c], removed[c])
    dither = None
    if plan.noise and max(options.strength, options.colour_strength) > 0:
        noisy, region = plan.noise.channels, whole(planes.shape[2:], corner[1:])
        aligned = (each.at(region, plan.levels) for each in neighbours)
        others = ((each[noisy], is_known) for each, is_known in aligned)
        denoised = remove_noise(plan, planes[noisy], trusted[noisy], corner, others)
        planes[noisy] = denoised.means
        if denoised.variances is not None:
            variances[noisy] += denoised.variances
        if denoised.hot is not None:
            removed[noisy] |= denoised.hot
        if values.dtype.kind in "iu":
            dither = _dither(plan, planes[kept], origin)

    if options.kind.outliers == "flips":
        result = plan.levels.nearer_end(planes[kept]).astype(values.dtype)
    else:
        result = plan.levels.corrected(values, known, planes[kept] - observed, dither)
    std = None
    if options.inference.uncertainty:
        std = np.moveaxis(plan.levels.deviation(variances[kept], result), 0, -1)
    result = np.moveaxis(result, 0, -1)
    if not known.all():
        np.copyto(result, tile.image, where=tile.no_data())
    return TileResult(result, std, np.moveaxis(removed[kept], 0, -1))


def _dither(plan: Plan, planes: Plane, origin: Shape) -> Plane | None:
    """Offsets for rounding the dim parts, so that a mean between two counts survives it.

    A camera's processed photo needs none, since its values are not counts of light.
    """
    if not plan.noise or plan.noise.model.components.is_shared:
        return None
    unit = plan.levels.unit.astype(np.float32)
    lows = np.array(plan.levels.ends, np.float32)[:, 0].reshape(unit.shape)
    sigmas = np.reshape([channel.sigma for channel in plan.channels], unit.shape)
    is_dim = ((planes - lows) * unit < _DIM) & ((sigmas * unit > _FAINT) | (unit < _DIM))
    axes: Any = zip(np.indices(planes.shape[1:], sparse=True), origin, _DITHER_STEPS, strict=True)
    phases: Any = sum(np.float32((places + start) * step % 1) for places, start, step in axes)
    return np.asarray((phases - np.rint(phases)) * is_dim)


def _repair(
    plan: Plan,
    c: int,
    backdrop: Backdrop,
    corner: Shape,
    slices: Plane,
    known: Mask,
    variances: Plane,
    removed: Mask,
) -> None:
    """Infer one channel's missing pixels, impulses or flips. The four arrays change in place."""
    is_binary = plan.options.kind.outliers == "flips"
    is_all_in_doubt = is_binary or (plan.channels[c].impulses and plan.options.strength > 0)
    if not is_all_in_doubt and known.all():
        return
    coarse = backdrop.behind(corner[1:], slices.shape[1:])
    given, weights = slices * known, known.astype(np.float32)
    for z, plane in enumerate(slices):
        if is_all_in_doubt or not known[z].all():
            # What the slices on either side show of a hole is better than any blur.
            beside = [other for other in (z - 1, z + 1) if 0 <= other < len(slices)]
            seen = weights[beside].sum(axis=0)
            behind = np.where(seen > 0, given[beside].sum(axis=0) / np.maximum(seen, 1), coarse)
            is_wide = (seen > 0) & (box_mean(weights[z], _WIDE_HOLE) == 0) & (not is_binary)
            plane[is_wide], repair = behind[is_wide], _unflip if is_binary else _inpaint
            plane[:], variances[z], removed[z] = repair(plan, c, plane, known[z] | is_wide, behind)
            variances[z][is_wide] = plan.channels[c].contrast ** 2
    known &= ~removed


def _unflip(
    plan: Plan, c: int, plane: Plane, known: Mask, backdrop: Plane
) -> tuple[Plane, Plane, Mask]:
    """Label 0 is the value that the plane has at 0, so that a negative is treated the same."""
    flips, other, options = plan.channels[c].flips, sum(plan.levels.ends[c]), plan.options
    if flips is None:
        return plane, np.zeros_like(plane), np.zeros_like(known)
    seen = plane != 0
    mean, variance = flips.posterior(
        seen, known, backdrop / other, options.strength, options.inference
    )
    return mean * other, variance, known & (mean != seen)


def _inpaint(
    plan: Plan, c: int, plane: Plane, known: Mask, backdrop: Plane
) -> tuple[Plane, Plane, Mask]:
    """The mean and variance with the missing pixels and the impulses inferred, and the impulses."""
    channel, options, suspects = plan.channels[c], plan.options, np.zeros_like(known)
    impulses = None
    if channel.impulses and options.strength > 0:
        impulses = channel.impulses.at_strength(options.strength)
        suspects = suspected_impulses(impulses, plane, known, backdrop)
    trusted, unit = known & ~suspects, channel.contrast
    span = np.array(plan.levels.ends[c], np.float32) / unit
    field = options.model(replace(options.inference, variance=True, **_INPAINTING))
    mean, variance = field.inpaint(plane / unit, trusted, backdrop / unit, span)
    assert variance is not None
    mean, variance = np.where(trusted, plane, mean * unit), np.where(trusted, 0, variance * unit**2)
    if impulses:
        beliefs = plane[suspects], mean[suspects], variance[suspects]
        mean[suspects], chance = impulses.reconsidered(*beliefs, channel.sigma)
        suspects[suspects] = chance > 0.5
    return mean, variance, suspects
