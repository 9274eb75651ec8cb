"""Colour channels, rotated to a luminance and colours whose noises are independent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.noise.spectra import PATCH, dct, frequencies, is_live, patch_means, patches_of
from gridcrf._image.planes import Planes

_SHARED = 0.4  # Texture alone can correlate the channels' finest detail nearly this much.
# The least correlation of every two channels' detail: for three, which are likely to be red, green
# and blue, and for any other number.
_RGB_ALIKE, _OTHERS_ALIKE = 0.3, 0.8
_DARK = 0.2  # Of the range. A dark field has its median below this.
_SAME_NOISE = 1.5  # Channels whose noises differ by less than this factor keep their common units.
_SAME_UNITS = 20  # The same for a camera's, where clipping can take most of one channel's noise.
_FLATTEST_SHARE = 0.15
_MOST_PATCHES = 1024
_EMPTY = 1e-9  # Of the first component's power: the rounding error of grey that was saved as RGB.


class Components(NamedTuple):
    """`forward` takes channels to components, strongest first. `backward` is its inverse."""

    forward: Planes
    backward: Planes
    scales: Planes  # What each channel is multiplied by before the rotation.
    is_colour: bool = False  # The channels show one scene, so the first component is luminance.
    is_shared: bool = False  # The channels have much of their noise in common.

    @classmethod
    def of(cls, planes: Planes, units: NDArray[Any], colour: bool | None = None) -> "Components":
        """From (C, ..., H, W) planes, and what 1 stands for in each.

        Unless `colour` says so, channels are only mixed if all of them show the same detail, or
        share their noise as a camera's do. Otherwise one's structure could appear in another.
        """
        count, scales = len(planes), units / units.max()
        if count == 1 or colour is False:
            return cls.separate(count)
        detail, noise, finest = _covariances(planes)
        is_shared = bool(np.abs(_correlations(finest)).max() > _SHARED)
        likeness = _correlations(detail - 0.9 * np.diag(np.diag(noise))).min()
        is_rgb = count == 3 and (
            is_shared or (likeness > _RGB_ALIKE and not _is_dark_field(planes))
        )
        if not (colour or is_rgb or likeness > _OTHERS_ALIKE):
            return cls.separate(count)

        levels = np.sqrt(np.diag(finest) + 1e-8 * np.trace(finest) + 1e-30)
        if np.ptp(np.log(levels * scales + 1e-300)) > np.log(
            _SAME_UNITS if is_shared else _SAME_NOISE
        ):
            scales = levels.min() / levels
        scales = np.maximum(scales, 1e-12)
        # Independent noise is the same along any axes, which leaves the choice to the detail.
        outer = np.outer(scales, scales)
        axes = np.linalg.eigh((noise if is_shared else detail) * outer)[1].T
        axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
        strengths = np.diag(axes @ (detail * outer) @ axes.T)
        order = np.argsort(-strengths, kind="stable")
        axes = axes[order[strengths[order] >= _EMPTY * strengths.max()]]
        matrices = axes * scales, axes.T / scales[:, None], scales
        forward, backward, scales = (each.astype(np.float32) for each in matrices)
        return cls(forward, backward, scales, True, is_shared)

    @classmethod
    def separate(cls, count: int) -> "Components":
        same = np.eye(count, dtype=np.float32)
        return cls(same, same, np.ones(count, np.float32))

    @property
    def shares(self) -> Planes:
        """How much of each component's noise comes from each channel."""
        squares = (self.forward * self.backward.T).clip(0)
        return np.asarray(squares / squares.sum(axis=1, keepdims=True))

    @property
    def brightness(self) -> Planes:
        """The matrix that takes channels to the brightness that each component's noise follows."""
        return np.asarray(self.shares * self.scales)


def mix(matrix: Planes, planes: Planes | Sequence[Planes]) -> Planes:
    """Multiply the first axis of `planes` by a matrix."""
    if matrix.shape == (1, 1):
        return np.asarray(matrix[0, 0] * np.asarray(planes))
    return np.asarray(np.tensordot(matrix, planes, 1))


def _is_dark_field(planes: Planes) -> bool:
    """Whether every channel shows bright objects on a dark ground, as fluorescent stains do."""
    means = patch_means(patches_of(planes)[..., :4, :4]).reshape(len(planes), -1)
    if not means.size:
        return False
    dark, middle, bright = np.quantile(means, [0.1, 0.5, 0.995], axis=1)
    return bool(np.all(middle - dark < _DARK * (bright - dark)))


def _covariances(planes: Planes) -> tuple[Planes, Planes, Planes]:
    """Between the channels: of coarse detail, of the noise, and of the noise's finest grain."""
    count, radius = len(planes), frequencies(PATCH).ravel()
    patches = patches_of(planes).reshape(count, -1, PATCH, PATCH)
    patches = patches[:, is_live(patches)]
    if not patches.size:
        same = np.eye(count, dtype=np.float32)
        return _covariance(planes), same, same
    spectra = dct(patches[:, :: patches.shape[1] // _MOST_PATCHES + 1]).reshape(count, -1, PATCH**2)
    coarse = spectra[..., (radius > 0) & (radius < 0.2)]
    powers = np.sum(coarse**2, axis=2)
    roughness = np.sum(powers / (powers.mean(axis=1, keepdims=True) + 1e-30), axis=0)
    flat = spectra[:, np.argsort(roughness)[: int(_FLATTEST_SHARE * len(roughness)) + 1]]
    noise, finest = (_covariance(flat[..., radius > least]) for least in (0.15, 0.5))
    return _covariance(coarse), noise, finest


def _covariance(coefficients: Planes) -> Planes:
    rows = coefficients.reshape(len(coefficients), -1).astype(np.float64)
    return np.asarray(rows @ rows.T / rows.shape[1])


def _correlations(covariance: Planes) -> Planes:
    """Of each pair of channels."""
    deviations = np.sqrt(np.maximum(np.diag(covariance), 1e-100))
    pairs = np.triu_indices(len(covariance), 1)
    return np.asarray((covariance / np.outer(deviations, deviations))[pairs])
