"""The two public functions, and the checks of their arguments."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import (
    checked_image,
    checked_integer,
    checked_number,
    real_array,
    require_memory,
)
from gridcrf._denoise.classic import ClassicField
from gridcrf._denoise.inference import Inference
from gridcrf._denoise.learned import LearnedField
from gridcrf._denoise.levels import Pixels
from gridcrf._denoise.noise import PhotonNoise
from gridcrf._denoise.plan import Options, Plan, make_plan
from gridcrf._denoise.tiling import denoise_in_tiles
from gridcrf.solvers._protocol import Solver
from gridcrf.solvers._registry import checked_solver

MAX_PIXELS = 500_000_000
MAX_CHANNELS = 512
_MAX_STRENGTH = 100
_NOISES = ("gaussian", "poisson", "impulse", "binary")
_MODELS = ("learned", "classic")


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
        The kind of damage that was removed: "binary" if that was chosen for a two-valued image.
    sigma : float or None
        The noise level, given or estimated, as the root mean square over the channels. For photon
        noise, its level at the mean brightness. None for "binary".
    gain : float or None
        For "poisson", the image's units per photon.
    rate : float or None
        For "impulse" and "binary", the estimated share of damaged pixels.
    """

    image: NDArray[Any] = field(repr=False)
    std: NDArray[np.float32] | None = field(repr=False)
    noise: str
    sigma: float | None
    gain: float | None
    rate: float | None


def denoise(
    image: ArrayLike,
    sigma: float | None = None,
    noise: str = "gaussian",
    mask: ArrayLike | None = None,
    solver: str | Solver[Any] | None = None,
    *,
    model: str = "learned",
    strength: float = 1.0,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
) -> NDArray[Any]:
    """Remove noise from an image, and fill in its missing pixels.

    The result is the posterior mean of a CRF, or its minimum for a solver without marginals. The
    energy is the negative log likelihood of the damage, plus unary and edge terms that are learned
    functions of pixel features, as in the Gaussian CRFs of Tappen et al. (2007).

    Parameters
    ----------
    image : (H, W) or (H, W, C) array
        Booleans, integers or floats of any range. Every channel is denoised, so leave alpha out.
    sigma : float, optional
        The noise's standard deviation in the image's own units, estimated if not given. For
        "poisson", at the mean brightness. For "impulse", of the noise on the intact pixels.
    noise : "gaussian", "poisson", "impulse" or "binary"
        Additive noise; photon counts of unknown gain; salt and pepper or hot pixels; or flipped
        pixels. A two-valued image is taken as "binary", unless `sigma` or "poisson" is given.
    mask : (H, W) or (H, W, C) array, optional
        True where a pixel is missing. NaN and infinite values are missing too.
    solver : str or solver object, optional
        As for `gridcrf.solve`. The default is "mean-field".
    model : "learned" or "classic"
        "classic" is the textbook field: the likelihood plus a truncated linear prior.
    strength : float
        Above 1 smooths more, and below 1 keeps more detail and noise. 0 only fills in.
    seed : int
        For a solver that draws samples.
    progress : callable, optional
        Called with (done, total) between tiles, in the caller's thread.

    Returns
    -------
    array
        With the shape and dtype of `image`, and within the range of its values.

    See Also
    --------
    restore : The same, with the uncertainty and the estimated noise.
    """
    settings: dict[str, Any] = {"model": model, "strength": strength, "seed": seed}
    return restore(image, sigma, noise, mask, solver, progress=progress, **settings).image


def restore(
    image: ArrayLike,
    sigma: float | None = None,
    noise: str = "gaussian",
    mask: ArrayLike | None = None,
    solver: str | Solver[Any] | None = None,
    *,
    model: str = "learned",
    strength: float = 1.0,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
    uncertainty: bool = False,
) -> Restoration:
    """Like `denoise`, but also report the noise and, on request, the uncertainty.

    Parameters
    ----------
    image, sigma, noise, mask, solver, model, strength, seed, progress
        As for `denoise`.
    uncertainty : bool
        Fill in `Restoration.std`. This needs a solver with marginals: "mean-field", "sum-product"
        or "gibbs".

    Returns
    -------
    Restoration
    """
    array = checked_image(image)
    _check_size(array, uncertainty)
    pixels = Pixels(np.atleast_3d(array), _checked_mask(mask, image, array.shape))
    inference = Inference(
        checked_solver("mean-field" if solver is None else solver), checked_integer("seed", seed)
    )
    is_classic = _checked_choice("model", model, _MODELS) == "classic"
    options = Options(
        _checked_choice("noise", noise, _NOISES),
        None if sigma is None else checked_number("sigma", sigma, low=0),
        checked_number("strength", strength, low=0, high=_MAX_STRENGTH),
        ClassicField(inference) if is_classic else LearnedField(inference),
    )
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a callable (done, total), got {type(progress).__name__}")
    if uncertainty and not inference.has_marginals:
        name = solver if isinstance(solver, str) else type(solver).__name__
        raise ValueError(
            f"uncertainty needs a solver with marginals (mean-field, sum-product, gibbs), got {name}"
        )

    plan = make_plan(pixels, options)
    result, std = denoise_in_tiles(plan, pixels, uncertainty, progress)
    return Restoration(
        image=result.reshape(array.shape),
        std=None if std is None else std.reshape(array.shape),
        **_findings(plan),
    )


def _findings(plan: Plan) -> dict[str, Any]:
    noise, sigma = plan.options.noise, plan.options.sigma
    scaled = list(zip(plan.channels, plan.levels.unit.ravel().tolist(), strict=True))
    if sigma is None:
        sigma = math.hypot(*(channel.sigma * unit for channel, unit in scaled)) / len(scaled) ** 0.5
    gains = [c.noise.gain * unit for c, unit in scaled if isinstance(c.noise, PhotonNoise)]
    rates = [damage.rate for c in plan.channels if (damage := c.impulses or c.flips)]
    return {
        "noise": noise,
        "sigma": None if noise == "binary" else sigma,
        "gain": fmean(gains or [0]) if noise == "poisson" else None,
        "rate": fmean(rates or [0]) if noise in ("impulse", "binary") else None,
    }


def _check_size(image: NDArray[Any], uncertainty: bool) -> None:
    height, width, channels = np.atleast_3d(image).shape
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"image must have at most {MAX_PIXELS:,} pixels, got {height:,} x {width:,}: crop it, "
            "or denoise overlapping parts with the same sigma"
        )
    if channels > MAX_CHANNELS:
        raise ValueError(
            f"image must have at most {MAX_CHANNELS} channels, got shape {image.shape}: channels "
            "come last, and the pages of a stack are denoised one at a time"
        )
    require_memory(image.size * (image.itemsize + 4 * uncertainty), f"a result of {image.shape}")


def _checked_choice(name: str, value: object, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
    return value


def _checked_mask(
    mask: ArrayLike | None, image: ArrayLike, shape: tuple[int, ...]
) -> NDArray[np.bool_] | None:
    """(H, W, C), with whatever a masked array hides."""
    missing = None
    if mask is not None:
        array = real_array("mask", mask)
        if array.shape not in (shape, shape[:2]):
            raise ValueError(f"mask must have the image's shape {shape[:2]}, got {array.shape}")
        if array.dtype.kind == "f" and not np.all((array == 0) | (array >= 1)):
            raise ValueError("mask must be True or False at each pixel, got fractions or NaN")
        missing = np.atleast_3d(array.astype(bool, copy=False))
    if isinstance(image, np.ma.MaskedArray):
        hidden = np.atleast_3d(np.ma.getmaskarray(image))
        missing = hidden if missing is None else missing | hidden
    return None if missing is None else np.broadcast_to(missing, (*shape, 1)[:3])
