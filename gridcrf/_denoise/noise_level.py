"""How much noise there is, from the DCT of 8x8 blocks (after Ponomarenko et al., 2007).

White noise is independent from one coefficient to the next. So the low frequencies can pick the
flattest blocks, and the high frequencies of those blocks measure the noise, without bias.
"""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import BLOCK, Plane
from gridcrf._denoise.impulses import Flags

Floats = NDArray[np.floating[Any]]

_FLATTEST_SHARE = 0.08
_ENOUGH_BLOCKS = 16
_EVEN_BLOCKS = 100  # Fewer cannot show that the noise is the same everywhere.
_LOUDEST_BLOTCHES = 0.15  # Of the range. Louder ones are the picture: grass, or gravel.
_WHITE = 0.85  # Choosing the flattest blocks of white noise tilts them below this.
_PAIRS = slice(0, -1, 2), slice(1, None, 2)
_NORMAL = NormalDist()


class Blocks(NamedTuple):
    """One number for each block. The two energies are what they would be with nothing lost."""

    means: Floats
    structure: Floats
    noise: Floats
    ties: Floats  # The share of pixels that equal the one before.

    @classmethod
    def of(cls, plane: Plane, known: Flags, limits: tuple[float, float]) -> "Blocks":
        """`plane` is smoothly filled where it is not known, and was clipped at `limits`."""
        pixels, share = _cut(plane), _cut(known).mean(axis=1)
        low, high = spectra(plane)
        clipped = np.mean((pixels <= limits[0]) | (pixels >= limits[1]), axis=1)
        usable = (clipped < 0.65) & (share >= 0.7 * share.mean()) & (np.ptp(pixels, axis=1) > 0)
        usable &= high.size > 0
        if not usable.any():
            return cls(*np.empty((4, 0)))
        # A filled pixel has no noise of its own, and it also smooths that of its neighbours.
        left = (share**1.5 * np.interp(clipped, _CLIPPED_SHARES, _VARIANCE_LEFT))[usable]
        pixels = pixels[usable]
        return cls(
            pixels.mean(axis=1, dtype=np.float64),
            np.mean(low[usable] ** 2, axis=1) / left,
            np.mean(high[usable] ** 2, axis=1) / left,
            np.mean(pixels[:, 1:] == pixels[:, :-1], axis=1),
        )

    @property
    def level(self) -> float:
        return float(self.noise.mean() ** 0.5)

    @property
    def tilt(self) -> float:
        """The energy at low frequencies over that at high ones: about 1 for white noise."""
        return float(max(self.structure.mean(), 1e-100) / max(self.noise.mean(), 1e-100))

    def select(self, which: NDArray[Any]) -> "Blocks":
        return Blocks(*(column[which] for column in self))

    def flattest(self, share: float = _FLATTEST_SHARE) -> "Blocks":
        return self.select(_least(self.structure, share))


def gaussian_sigma(plane: Plane, known: Flags, limits: tuple[float, float]) -> float:
    return noise_levels(plane, known, limits)[1]


def noise_levels(plane: Plane, known: Flags, limits: tuple[float, float]) -> tuple[float, float]:
    """The noise's level at high and at low frequencies. A camera or JPEG lowers the first."""
    blocks = Blocks.of(plane, known, limits)
    noisy = blocks.select(blocks.ties < 0.5)
    # Flat areas say nothing of the noise elsewhere: they may be a border. But where most of what
    # is not flat has runs of equal pixels, the image is a drawing, and its edges are not noise.
    if 2 * len(noisy.noise) <= len(blocks.noise):
        return 0.0, 0.0
    flattest = noisy.flattest()
    ties = np.count_nonzero((plane[:, 1:] == plane[:, :-1]) & known[:, 1:])
    unclipped = known & (plane > limits[0]) & (plane < limits[1])
    fine = flattest.level / max(1, flattest.tilt / 4) ** 0.5
    # Where even the flattest blocks are far from white, most of what they show is detail. In an
    # image with flat areas too, all of it is.
    if flattest.tilt > 1.4 and ties > 0.2 * np.count_nonzero(known):
        fine = 0.0
    elif (finest := _finest_sigma(plane, unclipped)) < 0.45 * fine:
        fine = finest
    coarse = _smoothed_sigma(plane, unclipped, flattest.tilt) if flattest.tilt > _WHITE else 0.0
    return fine, coarse if coarse > 1.15 * fine else fine


def blotch_level(plane: Plane) -> float:
    """The most noise that the image can have at half or quarter size.

    JPEG leaves little but the lowest frequencies of colour, so those count as noise too.
    """
    reduced = _reductions(plane, np.ones(plane.shape, bool), _ENOUGH_BLOCKS)
    flattest = (blocks.flattest() for blocks in reduced)
    return max((blocks.level * max(blocks.tilt, 1) ** 0.5 for blocks in flattest), default=0.0)


def _smoothed_sigma(plane: Plane, usable: Flags, tilt: float) -> float:
    """The level of noise that is whiter in the image at half or quarter size, or 0.

    Detail can look so too, but only noise puts an even floor under the energies of all blocks.
    """
    sigma, loudest = 0.0, _LOUDEST_BLOTCHES * np.ptp(plane)
    for blocks in _reductions(plane, usable, _EVEN_BLOCKS):
        flattest, (lowest, low) = blocks.flattest(), np.quantile(blocks.noise, [0.05, 0.3])
        is_floor = low < lowest * min(2.5, 4.8 / flattest.tilt)
        if is_floor and flattest.tilt < tilt and flattest.level < loudest:
            sigma = flattest.level
        tilt = flattest.tilt
        if tilt < 1.15:
            break
    return sigma


def _reductions(plane: Plane, usable: Flags, fewest: int) -> Iterator[Blocks]:
    """At half size and then quarter size, scaled so that white noise keeps its level."""
    share = usable.astype(np.float32)
    for _ in range(2):
        plane, share = np.sum(_corners(plane), axis=0) / 2, np.mean(_corners(share), axis=0)
        if np.count_nonzero(share > 0.7) <= share.size / 2:
            return
        blocks = Blocks.of(plane, share > 0.7, (-np.inf, np.inf))
        if len(blocks.noise) < fewest:
            return
        yield blocks


def _corners(plane: NDArray[Any]) -> list[Any]:
    """The four pixels of each 2x2 cell."""
    return [plane[rows, columns] for rows in _PAIRS for columns in _PAIRS]


def _finest_sigma(plane: Plane, usable: Flags) -> float:
    """A rough level from 2x2 cells, which find the smooth spots between the edges of an icon."""
    (a, b, c, d), whole = _corners(plane), np.logical_and.reduce(_corners(usable))
    twists = np.abs(a - b - c + d)[whole & ((a != b) | (a != c) | (a != d))] / 2
    if len(twists) < 64:
        return np.inf
    return float(np.quantile(twists, 0.3) / _NORMAL.inv_cdf(0.65))


def photon_line(blocks: Blocks, zero: float) -> tuple[float, float]:
    """The gain and the black level in `variance = gain * (mean - black)`.

    The black level stays at `zero`, the value 0 of the image, unless the blocks disagree.
    """
    blocks = blocks.select(blocks.noise > 0)
    if not len(blocks.means):
        return 0.0, zero
    groups = np.array_split(np.argsort(blocks.means), np.clip(len(blocks.means) // 24, 1, 24))
    flat = [blocks.select(group).flattest(0.2) for group in groups]
    means, structure, variances, _ = np.array([np.mean(group, axis=1) for group in flat]).T
    # Texture leaks into the high frequencies, so a group counts less the less white it is.
    errors = 0.06 + 0.5 * np.log(np.maximum(structure / variances, 1))

    def fit(black: float) -> tuple[float, float, float]:
        ratios = np.log(variances / (means - black))
        log_gain = np.average(ratios, weights=errors**-2)
        return float(np.sum(((ratios - log_gain) / errors) ** 2)), np.exp(log_gain), black

    # From just under the darkest blocks, to so far below that the noise is as good as Gaussian.
    misfit, gain, black = min(map(fit, means[0] - np.geomspace(1e-5, 30, 200)))
    if zero < means[0] and fit(zero)[0] <= 1.5 * misfit + 10:
        _, gain, black = fit(zero)
    return float(gain), float(black)


def channel_statistics(planes: Plane) -> tuple[Floats, Floats]:
    """The covariance of the channels' detail, and the correlation of their noise."""
    low, high = (np.stack(band) for band in zip(*map(spectra, planes), strict=True))
    flat = high[:, _least(np.sum(low**2, axis=(0, 2)), _FLATTEST_SHARE)].reshape(len(planes), -1)
    detail, noise = low.reshape(len(planes), -1), flat @ flat.T
    levels = np.sqrt(np.diag(noise))
    if flat.shape[1] < 200 or not levels.all():
        return detail @ detail.T, np.eye(len(planes))
    return detail @ detail.T, noise / np.outer(levels, levels)


def spectra(plane: Plane) -> tuple[Floats, Floats]:
    """Each block's low frequencies, but for its mean, and its high ones."""
    height, width = np.minimum(plane.shape, BLOCK)
    blocks = _cut(plane).astype(np.float64).reshape(-1, height, width)
    coefficients = (_dct_matrix(height) @ blocks @ _dct_matrix(width).T).reshape(len(blocks), -1)
    order = np.argsort(np.add.outer(np.arange(height), np.arange(width)), axis=None, kind="stable")
    first_high = max(2, len(order) * 7 // 16)
    return coefficients[:, order[1:first_high]], coefficients[:, order[first_high:]]


def _cut(plane: NDArray[Any]) -> NDArray[Any]:
    """(blocks, pixels). The blocks are smaller if the image is."""
    height, width = np.minimum(plane.shape, BLOCK)
    rows, columns = plane.shape[0] // height, plane.shape[1] // width
    whole = plane[: rows * height, : columns * width].reshape(rows, height, columns, width)
    return whole.swapaxes(1, 2).reshape(rows * columns, -1)


def _least(values: Floats, share: float) -> NDArray[np.intp]:
    count = max(int(share * len(values)), min(_ENOUGH_BLOCKS, len(values) // 3), 1)
    return np.argsort(values, kind="stable")[:count]


def _dct_matrix(size: int) -> Floats:
    rows = np.cos(np.pi / size * np.outer(np.arange(size), np.arange(size) + 0.5))
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def _variance_left(share: float) -> float:
    """The variance of a standard normal, of which the lowest `share` has been clipped."""
    limit = _NORMAL.inv_cdf(share)
    mean = limit * share + _NORMAL.pdf(limit)
    return 1 - share + limit * mean - mean**2


_CLIPPED_SHARES = np.linspace(1e-9, 0.65, 66)
_VARIANCE_LEFT = np.array([_variance_left(share) for share in _CLIPPED_SHARES])
