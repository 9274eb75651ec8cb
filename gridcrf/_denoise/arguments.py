"""The checks of the denoiser's arguments."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import (
    ArgumentError,
    checked_flag,
    checked_image,
    checked_integer,
    checked_number,
    checked_spacing,
    real_array,
)
from gridcrf._denoise.classic import ClassicField
from gridcrf._denoise.field import LearnedField
from gridcrf._denoise.inference import Inference
from gridcrf._denoise.noise.kinds import NOISES
from gridcrf._denoise.pixels import Pixels
from gridcrf._denoise.plan import Options
from gridcrf.solvers._protocol import Solver
from gridcrf.solvers._registry import checked_solver

_MAX_CHANNELS = 512
_MAX_STRENGTH = 100
_MODELS = ("learned", "classic")


def checked_options(
    sigma: float | None = None,
    noise: str = "auto",
    solver: str | Solver[Any] | None = None,
    model: str = "learned",
    strength: float = 1.0,
    seed: int = 0,
    colour_strength: float | None = None,
    colour: bool | None = None,
    frames: bool = False,
    uncertainty: bool = False,
) -> Options:
    inference = Inference(
        None if solver is None else checked_solver(solver),
        checked_integer("seed", seed),
        uncertainty=bool(uncertainty),
    )
    is_classic = _checked_choice("model", model, _MODELS) == "classic"
    strength = checked_number("strength", strength, low=0, high=_MAX_STRENGTH)
    if colour_strength is None:
        colour_strength = strength
    return Options(
        _checked_choice("noise", noise, NOISES),
        None if sigma is None else checked_number("sigma", sigma, low=0),
        strength,
        checked_number("colour_strength", colour_strength, low=0, high=_MAX_STRENGTH),
        None if colour is None else checked_flag("colour", colour),
        checked_flag("frames", frames),
        ClassicField if is_classic else LearnedField,
        inference,
    )


def checked_axes(spacing: ArrayLike | None, options: Options) -> tuple[int, int]:
    """How many axes the image has before its channels, and across which one its slices lie.

    That is the coarsest, so that the pixels of a slice are as square as can be.
    """
    if options.frames and spacing is not None:
        raise ArgumentError(
            "frames", "must be pictures, but spacing was given: denoise each volume by itself"
        )
    lengths = checked_spacing(spacing)
    return 3 if options.frames else len(lengths), int(np.argmax(lengths))


def checked_stack(image: ArrayLike, mask: ArrayLike | None, n_axes: int = 2) -> Pixels:
    """As (Z, H, W, C). What a masked array hides is missing too."""
    array = checked_image(image, n_axes=n_axes)
    sides = array.shape[:n_axes]

    def stacked(each: NDArray[Any]) -> NDArray[Any]:
        each = each if each.ndim > n_axes else each[..., None]
        return each if n_axes == 3 else each[None]

    channels_last = stacked(array)
    if channels_last.shape[3] > _MAX_CHANNELS:
        raise ArgumentError(
            "image",
            f"must have at most {_MAX_CHANNELS} channels, got shape {array.shape}: channels come "
            "last, a volume needs its spacing, and a film needs frames=True",
        )
    missing = np.zeros((1, 1, 1, 1), bool)
    if mask is not None:
        given = real_array("mask", mask)
        if given.shape not in (array.shape, sides):
            raise ArgumentError("mask", f"must have the image's shape {sides}, got {given.shape}")
        if given.dtype.kind == "f" and not np.all((given == 0) | (given >= 1)):
            raise ArgumentError("mask", "must be True or False at each pixel, got fractions or NaN")
        missing = stacked(given.astype(bool, copy=False))
    if isinstance(image, np.ma.MaskedArray):
        missing = missing | stacked(np.ma.getmaskarray(image))
    return Pixels(channels_last, np.broadcast_to(missing, channels_last.shape))


def warn_if_channels_first(shape: tuple[int, ...], n_axes: int) -> None:
    if len(shape) > n_axes and shape[0] <= 4 and min(shape[-2:]) > 8:
        part = "row" if n_axes == 2 else "slice"
        warnings.warn(
            f"an image of shape {shape} is read as {shape[0]} {part}(s) with {shape[-1]} "
            "channels: if its channels come first, pass np.moveaxis(image, 0, -1)",
            stacklevel=3,
        )


def _checked_choice(name: str, value: object, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(name, f"must be one of {', '.join(choices)}, got {value!r}")
    return value
