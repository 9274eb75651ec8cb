"""The public functions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import ArgumentError, checked_progress, require_memory
from gridcrf._denoise.arguments import (
    checked_axes,
    checked_options,
    checked_stack,
    warn_if_channels_first,
)
from gridcrf._denoise.findings import Findings
from gridcrf._denoise.frames import REACH
from gridcrf._denoise.pixels import Pixels
from gridcrf._denoise.plan import Options, plan_for
from gridcrf._denoise.tiling import Result, denoise_in_tiles
from gridcrf._denoise.watch import Watch, watched
from gridcrf.solvers._protocol import Solver

MAX_PIXELS = 500_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Restoration:
    """A denoised image, and what was found out on the way.

    Attributes
    ----------
    image : array
        With the shape, dtype and range of the input.
    std : float32 array or None
        With `uncertainty=True`, the posterior's standard deviation, in the image's shape and units.
    noise : str
        The kind of damage that was removed. "auto" reports the kind that it found.
    sigma : float or None
        The noise's standard deviation, given or estimated, as the root mean square over the pixels
        and channels. None for "binary".
    gain : float or None
        For "poisson", the image's units per photon.
    rate : float or None
        The estimated share of pixels that are hot, replaced or flipped, where there are such.
    removed : int or None
        How many values were replaced as hot pixels, impulses or flips. None where only a part of
        the image has been denoised yet.
    description : str
        One line that gives these, and how the noise varies with brightness, place and colour.
    """

    image: NDArray[Any] = field(repr=False)
    std: NDArray[np.float32] | None = field(repr=False)
    noise: str
    sigma: float | None
    gain: float | None
    rate: float | None
    removed: int | None = None
    description: str = field(default="", repr=False)

    def _repr_png_(self) -> bytes:
        from gridcrf._display import restoration_png

        return restoration_png(self.image, self.std)


def denoise(
    image: ArrayLike,
    sigma: float | None = None,
    noise: str = "auto",
    mask: ArrayLike | None = None,
    solver: str | Solver[Any] | None = None,
    *,
    model: str = "learned",
    strength: float = 1.0,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
    colour_strength: float | None = None,
    spacing: ArrayLike | None = None,
    colour: bool | None = None,
    frames: bool = False,
) -> NDArray[Any]:
    """Remove noise from an image, and fill in its missing pixels.

    One small network estimates the noise from the pixels. Another gives the unary and edge terms
    of a `GaussianCRF`, as in Tappen et al. (2007), to which the likelihood of the noise is added.
    The result is that field's mean, which `solve` finds.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array
        Booleans, integers or floats of any range. Every channel is denoised, so leave alpha out.
    sigma : float, optional
        The noise's standard deviation in the image's own units, estimated if not given. With
        "auto" it means white Gaussian noise. For "poisson" it is the level at the mean brightness,
        and for "impulse" that of the noise on the intact pixels.
    noise : "auto", "gaussian", "poisson", "correlated", "rician", "impulse" or "binary"
        "auto" estimates how the noise varies with brightness and place, its spectrum and what the
        channels share, and takes out hot pixels. "correlated" does so but keeps them. The others
        are additive noise of one level; photon counts of unknown gain; the magnitudes of MRI; salt
        and pepper or random values; and flipped pixels. "auto" turns to the last three where they
        fit. A two-valued image is taken as "binary", unless `sigma` or "poisson" is given.
    mask : (H, W) or (H, W, C) array, optional
        True where a pixel is missing. NaN and infinite values are missing too.
    solver : str or solver object, optional
        As for `gridcrf.solve`. By default Chebyshev's iteration, or "mean-field" for the classic
        model and for a two-valued image, whose fields are a `GridCRF`.
    model : "learned" or "classic"
        "classic" is the textbook field: the likelihood plus a truncated linear prior.
    strength : float
        Above 1 smooths more, and below 1 keeps more detail and noise. 0 only fills in.
    seed : int
        For a solver that draws samples.
    progress : callable, optional
        Called with (done, total) several times a second, in the caller's thread. To cancel the
        work, raise an exception from it.
    colour_strength : float, optional
        The same as `strength`, for the colours apart from the luminance. By default, `strength`.
    spacing : (z, y, x), optional
        A voxel's size. It says that `image` and `mask` are volumes, (Z, H, W) or (Z, H, W, C).
    colour : bool, optional
        True if the channels are colours of one scene, and False if they are separate measurements,
        such as stains, which must never be mixed. By default this is judged from the pixels.
    frames : bool
        `image` and `mask` are frames of one scene, (T, H, W) or (T, H, W, C). Each is joined to the
        four before it and the four after it, once they are aligned, except where something moved.

    Returns
    -------
    array
        With the shape and dtype of `image`, and within the range of its values.

    See Also
    --------
    restore : The same, with the uncertainty and the estimated noise.
    merge_burst : One photo from several.
    """
    settings: dict[str, Any] = {"model": model, "strength": strength, "seed": seed}
    settings |= {"progress": progress, "colour_strength": colour_strength, "spacing": spacing}
    settings |= {"colour": colour, "frames": frames}
    return restore(image, sigma, noise, mask, solver, **settings).image


def restore(
    image: ArrayLike,
    sigma: float | None = None,
    noise: str = "auto",
    mask: ArrayLike | None = None,
    solver: str | Solver[Any] | None = None,
    *,
    model: str = "learned",
    strength: float = 1.0,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
    colour_strength: float | None = None,
    spacing: ArrayLike | None = None,
    colour: bool | None = None,
    frames: bool = False,
    uncertainty: bool = False,
) -> Restoration:
    """Like `denoise`, but also report the noise and, on request, the uncertainty.

    Parameters
    ----------
    image, sigma, noise, mask, solver, model, strength, seed, progress, colour_strength, spacing
        As for `denoise`.
    colour, frames
        As for `denoise`.
    uncertainty : bool
        Fill in `Restoration.std`. This needs the default solver, or one with marginals:
        "mean-field", "sum-product" or "gibbs".

    Returns
    -------
    Restoration
    """
    options = checked_options(
        sigma, noise, solver, model, strength, seed, colour_strength, colour, frames, uncertainty
    )
    n_axes, axis = checked_axes(spacing, options)
    pixels = checked_stack(image, mask, n_axes)
    pixels = Pixels(np.moveaxis(pixels.image, axis, 0), np.moveaxis(pixels.mask, axis, 0))
    _check_size(pixels.image, options)
    warn_if_channels_first(np.shape(image), n_axes)
    (result, std, _), findings = _run(pixels, options, progress)
    return Restoration(
        image=np.moveaxis(result, 0, axis).reshape(np.shape(image)),
        std=None if std is None else np.moveaxis(std, 0, axis).reshape(np.shape(image)),
        **findings._asdict(),
    )


def merge_burst(
    photos: Sequence[ArrayLike] | NDArray[Any],
    sigma: float | None = None,
    noise: str = "auto",
    *,
    mask: ArrayLike | None = None,
    progress: Callable[[int, int], object] | None = None,
    **settings: Any,
) -> Restoration:
    """One clean photo from a hand-held burst.

    The others are aligned to the first, and joined to it in the field as with `frames=True`. What
    moved between the shots stays where it is in the first.

    Parameters
    ----------
    photos : list of (H, W) or (H, W, C) arrays of one shape and dtype, or their stack
    mask : (T, H, W) or (T, H, W, C) array, optional
    sigma, noise, progress, solver, model, strength, seed, colour_strength, colour, uncertainty
        As for `restore`. `sigma` is the noise in one photo.

    Returns
    -------
    Restoration
        Its image is like `photos[0]`.
    """
    options = checked_options(sigma, noise, frames=True, **settings)
    kinds = {(np.shape(photo), np.asarray(photo).dtype.name) for photo in photos}
    if len(kinds) != 1:
        found = " and ".join(f"{shape} {dtype}" for shape, dtype in sorted(kinds)[:2]) or "none"
        raise ArgumentError("photos", f"must all have one shape and dtype, got {found}")
    pixels = checked_stack(np.asanyarray(photos), mask, 3)
    _check_size(pixels.image[:1], options)
    (result, std, _), findings = _run(pixels, options, progress, range(1), len(pixels.image))
    shape = np.shape(photos[0])
    std = None if std is None else std.reshape(shape)
    return Restoration(image=result.reshape(shape), std=std, **findings._asdict())


def _run(
    pixels: Pixels,
    options: Options,
    progress: Callable[[int, int], object] | None,
    frames: range | None = None,
    reach: int = REACH,
) -> tuple[Result, Findings]:
    def work(watch: Watch) -> tuple[Result, Findings]:
        plan = plan_for(pixels, options)
        result = denoise_in_tiles(plan, pixels, watch=watch, frames=frames, reach=reach)
        return result, Findings.of(plan, result.removed)

    return watched(work, None if progress is None else checked_progress(progress))


def _check_size(image: NDArray[Any], options: Options) -> None:
    sides = image.shape[len(image) == 1 : 3]
    if math.prod(sides) > MAX_PIXELS:
        size = " x ".join(f"{side:,}" for side in sides)
        raise ArgumentError(
            "image",
            f"must have at most {MAX_PIXELS:,} pixels, got {size}: crop it, or use "
            "gridcrf.dask.denoise",
        )
    each = image.itemsize + 4 * options.inference.uncertainty
    require_memory(image.size * each, f"a result of {image.shape}")
