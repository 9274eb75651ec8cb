"""The noise: for each component a spectrum, and a level that follows brightness and place.

log variance = 2 log sigma + curve(brightness) + map(row, column)
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridcrf._denoise.filters import BLOCK, WHITE, Plane
from gridcrf._denoise.noise.bias import Bias
from gridcrf._denoise.noise.components import Components, mix
from gridcrf._denoise.noise.spectra import frequencies
from gridcrf._denoise.noise.tones import KNOTS, Tones, brightness_of, on_curve
from gridcrf._engine.jit import lean_kernel
from gridcrf._image.resampling import Resampler
from gridcrf._regions import Shape

_NEARLY_WHITE, _NEARLY_EVEN = 1.6, 1.3
_SHADES = 4096  # In the tables that stand for a curve.
_WIDEST = 14  # The most that the brightness, or the place, adds to the log of the variance.
_QUIETEST = 0.15  # No frequency is trusted as if it had less than this share of the noise.


class NoiseMap(NamedTuple):
    """What the place adds to the log of the variance, on a grid of square cells."""

    cells: Plane = np.zeros((1, 1), np.float32)
    side: int = 1  # Of a cell, in pixels.

    def at(self, rows: Plane, columns: Plane) -> Plane:
        """Interpolated at a grid of positions in the image."""
        positions = map(np.minimum, (rows / self.side, columns / self.side), self.cells.shape)
        return np.asarray(Resampler(positions).linear(self.cells[None])[0])

    def nearest(self, rows: Plane, columns: Plane) -> Plane:
        """At a list of pixels."""
        height, width = self.cells.shape
        cells = (
            np.minimum(rows // self.side, height - 1),
            np.minimum(columns // self.side, width - 1),
        )
        return np.asarray(self.cells[cells])


class Noise(NamedTuple):
    """The noise in one component. By default it is white, and the same everywhere."""

    sigma: float  # The root mean square over the picture.
    spectrum: Plane = WHITE  # The variance of each coefficient of an 8x8 DCT, with a mean of 1.
    tones: Tones = Tones()
    curve: Plane = np.zeros(KNOTS)
    map: NoiseMap = NoiseMap()

    @property
    def tilt(self) -> float:
        """The variance at low frequencies over that at high ones."""
        radius = frequencies(BLOCK)
        return float(self.spectrum[radius < 0.35].mean() / self.spectrum[radius > 0.7].mean())

    @property
    def is_white(self) -> bool:
        return 1 / _NEARLY_WHITE < self.tilt < _NEARLY_WHITE and self.spectrum.max() < 2

    @property
    def rise(self) -> float:
        """The deviation in the lights over that in the shadows."""
        dark, bright = on_curve(self.curve, self.tones.usual)
        return float(np.exp((bright - dark) / 2))

    @property
    def is_plain(self) -> bool:
        """Whether it is about white, and about the same at any brightness."""
        return self.is_white and 1 / _NEARLY_EVEN < self.rise < _NEARLY_EVEN

    def at(self, brightness: Plane, origin: Shape) -> tuple[Plane, Plane]:
        """The deviation and skew of `LocalNoise`, for (Z, H / 2, W / 2) cells from `origin` on."""
        deviation, skew = (
            np.ones(brightness.shape, np.float32),
            np.zeros(brightness.shape, np.float32),
        )
        if self.map.cells.size > 1:
            rows, columns = (2.0 * np.arange(length) + 1 for length in brightness.shape[1:])
            halves = self.map._replace(cells=self.map.cells.clip(-_WIDEST, _WIDEST) / 2)
            np.exp(halves.at(origin[-2] + rows, origin[-1] + columns), out=deviation[0])
            deviation[1:] = deviation[0]
        if np.any(self.curve):
            above_low: Plane = self.tones.length * np.linspace(0, 1, _SHADES) ** 2
            levels = on_curve(self.curve, self.tones(np.asarray(self.tones.low + above_low)))
            slopes = self.sigma * np.gradient(self.curve / 2, self.tones.knots)
            skews = np.interp(above_low, self.tones.knots, slopes).clip(-1e3, 1e3)
            table = np.stack(
                [np.exp(levels.clip(-_WIDEST, _WIDEST) / 2), skews], 1, dtype=np.float32
            )
            scale = np.float32(self.tones.low), np.float32(1 / self.tones.length)
            _look_up(table, np.ravel(brightness), *scale, deviation.ravel(), skew.ravel())
        return deviation, skew


@lean_kernel
def _look_up(
    table: Plane,
    brightness: Plane,
    low: np.float32,
    gain: np.float32,
    deviation: Plane,
    skew: Plane,
) -> None:
    """The table goes by the root of the brightness, so that it is finest in the shadows."""
    for i in range(len(brightness)):
        share = (brightness[i] - low) * gain
        share = min(share, np.float32(1)) if share > 0 else np.float32(0)
        shade = np.uintp(np.int32(np.sqrt(share) * np.float32(_SHADES - 1) + np.float32(0.5)))
        deviation[i] *= table[shade, 0]
        skew[i] = deviation[i] * table[shade, 1]


class LocalNoise(NamedTuple):
    """The noise in each 2x2 cell of a tile's components: (J, Z, H / 2, W / 2)."""

    deviation: Plane  # In units of the component's sigma.
    skew: Plane  # The deviation's slope against brightness, which is 1 / sqrt(4 photons).


class NoiseModel(NamedTuple):
    components: Components
    noises: Sequence[Noise]
    biases: Sequence[Bias | None]  # For each channel.
    is_raw: bool = False  # The channels are the four sites of a colour mosaic.

    @property
    def sigmas(self) -> Plane:
        return np.array([noise.sigma for noise in self.noises], np.float32)

    def local(self, planes: Plane, origin: Shape) -> LocalNoise:
        """For a tile's (C, Z, H, W) channels. Its sides and its origin are even."""
        pairs = zip(self.noises, brightness_of(self.components, planes), strict=True)
        found = [noise.at(brightness, origin) for noise, brightness in pairs]
        return LocalNoise(*map(np.stack, zip(*found, strict=True)))

    def channel_deviations(self, local: LocalNoise) -> Plane:
        """(C, Z, H / 2, W / 2): the noise in each channel's 2x2 cells."""
        return np.sqrt(mix((self.components.backward * self.sigmas) ** 2, local.deviation**2))


class Noisy(NamedTuple):
    """What a field is given: one component, or a luminance and two colours, over their sigmas.

    The shapes are those of a picture. A volume has one more axis, before H.
    """

    planes: Plane  # (J, H, W)
    known: Plane  # (H, W): the share of the channels that were observed at each pixel.
    deviation: Plane  # (J, H / 2, W / 2)
    skew: Plane  # (H / 2, W / 2): that of the first component.
    spectra: Plane  # (J, 8, 8)
    sigmas: Plane  # As measured, before any strength. Only their ratios count.
    spans: Plane  # (J, 2): the least and greatest value of each component in the image.
    is_plain: bool  # As `Noise.is_plain`, of them all.
    origin: tuple[int, int] = (0, 0)  # The first row and column, in the whole image.


def precision_of(spectrum: Plane) -> tuple[float, float, float]:
    """The Gaussian field that comes nearest to noise of this spectrum, as (a, right, down) in

        sum over pixels of  a / 2 * n[p] ** 2  +  sum over edges of  w / 2 * (n[q] - n[p]) ** 2

    White noise has no edges. Smooth noise has strong ones: its neighbours differ little.
    """
    rough = 2 - 2 * np.cos(np.pi / BLOCK * np.indices(spectrum.shape))
    terms = np.stack([np.ones_like(spectrum), *rough[::-1]]) * np.maximum(spectrum, _QUIETEST)
    fitted = np.linalg.lstsq(terms.reshape(3, -1).T, np.ones(spectrum.size))[0]
    right, down = np.maximum(fitted[1:], 0)
    return float(np.clip(fitted[0], 1 / spectrum.max(), 2)), float(right), float(down)
