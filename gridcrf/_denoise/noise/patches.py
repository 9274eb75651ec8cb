"""The noise estimator's input: the power of each patch, by frequency and by position.

Noise fills a patch evenly and has the same spectrum in every patch, and detail does neither. No
number here depends on the image's units.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import doubled, halved
from gridcrf._denoise.noise.components import Components, mix
from gridcrf._denoise.noise.spectra import PATCH, dct, is_live, patch_means, patches_of
from gridcrf._denoise.noise.tones import Tones
from gridcrf._image.planes import Planes

FEATURES = 174
_TINY = 1e-30


class Patches(NamedTuple):
    """The patches of one component. Each array starts with the axes (..., rows, columns)."""

    shapes: Planes  # 82 numbers, of which the first 64 are half the log of the spectrum.
    log_power: Planes
    brightness: Planes
    censored: Planes  # The shares of its pixels at the least value, at the greatest, and missing.
    usable: NDArray[np.bool_]  # It is neither blank nor mostly missing.

    @classmethod
    def of(
        cls, planes: Planes, known: NDArray[np.bool_], ends: Planes, components: Components
    ) -> list["Patches"]:
        """For each component of (C, ..., H, W) planes, whose extremes are the (C, 2) `ends`."""
        channels = np.ascontiguousarray(patches_of(planes))
        censored = np.zeros((*channels.shape[:-2], 3), np.float32)
        for side, end in enumerate(ends.T):
            censored[..., side] = patch_means(channels == end.reshape(-1, *[1] * planes.ndim, 1))
        if not known.all():
            censored[..., 2] = patch_means(patches_of(~known))
        usable = is_live(channels) & (censored[..., 2].mean(axis=0) < 0.9)
        return [
            cls(*_shapes(patches), brightness, shares, usable)
            for patches, brightness, shares in zip(
                mix(components.forward, channels),
                mix(components.brightness, patch_means(channels)),
                mix(components.shares, censored),
                strict=True,
            )
        ]


class Reference(NamedTuple):
    """The scales, taken from the whole image, against which a component's patches are measured."""

    tones: Tones
    log_power: float  # Of a fairly flat patch.
    contrast: float  # The log of the range of brightness, over that patch's deviation.

    @classmethod
    def of(cls, patches: Patches, brightness: Planes) -> "Reference":
        """`brightness` is that of the pixels, whose range is wider than that of the patches."""
        flat = float(np.quantile(patches.log_power[patches.usable], 0.25))
        spread = np.ptp(np.quantile(patches.brightness[patches.usable], [0.02, 0.98]))
        inner = (brightness.min() < brightness) & (brightness < brightness.max())
        if inner.any() and not patches.usable.all():  # Leave out blank margins.
            brightness = brightness[inner]
        return cls(Tones.of(brightness), flat, float(np.log(spread + _TINY)) - flat / 2)


def patch_features(
    patches: Sequence[Patches], references: Sequence[Reference], j: int, *, is_colour: bool
) -> Planes:
    """The (..., rows, columns, FEATURES) input for component `j`.

    In a colour image it includes a second component. The luminance shows where the detail is, and
    a colour shows the noise with little detail.
    """
    own, reference = patches[j], references[j]
    other = int(j == 0) if is_colour and len(patches) > 1 else j
    columns = [
        *(np.clip(patches[k].log_power - references[k].log_power, -12, 12) / 3 for k in (j, other)),
        reference.tones(own.brightness) * 2 - 1,
        np.clip(reference.contrast, -2, 6) / 2 - 1,
        np.log(reference.tones.knee) / 3,
        np.clip(reference.log_power - references[other].log_power, -8, 8) / 3,
        np.sign(j - other),
    ]
    numbers = np.stack(np.broadcast_arrays(*columns), axis=-1)
    parts = own.shapes, patches[other].shapes, own.censored, numbers
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def _shapes(patches: Planes) -> tuple[Planes, Planes]:
    """How each patch's power is distributed, and the log of that power."""
    grid = patches.shape[:-2]
    patches = (patches - patches[..., :1, :1]).reshape(-1, PATCH, PATCH)
    scale = np.sqrt(patch_means(patches * patches)) + 1e-12
    patches /= scale[:, None, None]

    powers = dct(patches) ** 2
    powers[:, 0, 0] = 0
    spectrum = halved(powers).reshape(-1, PATCH**2 // 4)
    power = spectrum[:, 1:].mean(axis=1, keepdims=True) + 1e-8

    detail = patches - doubled(halved(patches))
    squares = detail * detail
    variance = patch_means(squares)[:, None] + 1e-8
    quarters = np.sort(halved(halved(squares)).reshape(-1, PATCH**2 // 16))
    skewness = patch_means(squares * detail)[:, None] / variance**1.5
    kurtosis = patch_means(squares * squares)[:, None] / variance**2
    logs = np.log(np.hstack([spectrum / power, quarters / variance]) + 1e-4) / 2
    shapes = np.hstack([logs, np.arcsinh(2 * skewness), np.log(kurtosis / 3 + 0.1)])
    log_power = np.log(power[:, 0]) + 2 * np.log(scale)
    return shapes.reshape(*grid, shapes.shape[1]), log_power.reshape(grid)
