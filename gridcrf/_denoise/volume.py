"""A volume's field, made of pictures' fields by a cosine transform along its slices.

Slices that are alike put nearly all their detail in the first few planes of the transform, and the
noise stays spread over all of them. Each plane is then a picture to denoise.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import BLOCK, Plane, box_mean, doubled
from gridcrf._denoise.inference import Belief
from gridcrf._denoise.noise.model import Noisy
from gridcrf._denoise.noise.spectra import dct, dct_matrix, frequencies
from gridcrf._engine.threads import parallel_map

Denoiser: TypeAlias = Callable[[Noisy], list[Belief]]

# The least likeness of neighbouring slices at which so many of them are worth taking together.
_RUNS = {8: 0.97, 4: 0.88, 2: 0.8}
_HIDDEN = 4.0  # A change from slice to slice counts for less where noise would hide it.
_SHEET_PIXELS = 1 << 17
_LEFTOVER, _NEAR = 0.03, 3  # A share of the noise's variance, and a radius in pixels.
_GUTTER = 4


class Volume(NamedTuple):
    slices: int = 1  # In the whole image.
    run: int = 1  # The slices that are transformed together.
    correlation: float = 0.0  # Of the noise in neighbouring slices: a fixed pattern, or resampling.

    @classmethod
    def of(cls, slices: int, crops: Plane, following: Plane, spectrum: Plane) -> "Volume":
        """From (N, H, W) crops of slices, the same of the next slices, and the noise's spectrum."""
        first, second = _block_spectra(crops), _block_spectra(following)
        is_live = np.any(first[:, 1:] != 0, axis=(1, 2)) & np.any(second[:, 1:] != 0, axis=(1, 2))
        if not is_live.any():
            return cls(slices)
        first, second, radius = first[is_live], second[is_live], frequencies(BLOCK)
        powers, changes = (first * first + second * second) / 2, (first - second) ** 2 / 2
        coarse, fine = (radius > 0) & (radius < 0.3), radius > 0.7
        detail = powers[:, coarse].mean(axis=1)
        flat = detail <= np.quantile(detail, 0.3)
        correlation = 1 - changes[flat][:, fine].mean() / (powers[flat][:, fine].mean() + 1e-100)

        # At fine frequencies the slices differ by their noise alone.
        noise = changes[:, fine].mean() * spectrum[coarse].mean() / spectrum[fine].mean()
        change, signal = changes[:, coarse].mean() - noise, max(detail.mean() - noise, 0)
        likeness = 1 - change / (signal + _HIDDEN * noise + 1e-100)
        runs = (run for run, least in _RUNS.items() if likeness >= least and run <= slices)
        return cls(slices, max(runs, default=1), float(np.clip(correlation, 0, 0.95)))

    def denoise(self, denoiser: Denoiser, noisy: Noisy, first: int) -> Plane:
        """The means, and the variances if there are any, as (1 or 2, J, Z, H, W).

        `noisy` has the slices from `first` on. Runs overlap by half, so a slice is complete if
        `run - 1` others lie on each side of it.
        """
        if self.slices == 1:
            return _stacked(denoiser(_each_plane(noisy, lambda x: x[..., 0, :, :])))[:, :, None]
        count, run = noisy.planes.shape[1], self.run
        starts = np.arange(-(run // 2), self.slices, max(run // 2, 1))
        mirrored = np.pad(np.arange(self.slices), run, "symmetric")
        runs = mirrored[starts[:, None] + run + np.arange(run)]
        runs = runs[((runs >= first) & (runs < first + count)).all(axis=1)] - first
        taper = np.sin(np.pi * (np.arange(run, dtype=np.float32) + 0.5) / run)

        totals, weights = np.zeros((2, *noisy.planes.shape), np.float32), np.zeros(count, "f4")
        # Small slices are laid out on one sheet, since each call to the field has a fixed cost.
        together = max(1, _SHEET_PIXELS // noisy.known[0].size)
        for batch in (runs[at : at + together] for at in range(0, len(runs), together)):
            found = self._denoise_runs(denoiser, noisy, batch)
            totals = totals[: len(found)]
            for (n, z), number in np.ndenumerate(batch):
                totals[:, :, number] += taper[z] * found[:, :, n, z]
                weights[number] += taper[z]
        totals /= np.maximum(weights, 1e-9)[:, None, None]
        return totals

    def _denoise_runs(self, denoiser: Denoiser, noisy: Noisy, runs: NDArray[np.intp]) -> Plane:
        """(1 or 2, J, runs, run, H, W). All planes of a run have the mean of its slices' noise."""
        basis, lags = dct_matrix(self.run), np.abs(np.subtract.outer(*[range(self.run)] * 2))
        levels = np.sqrt(np.diag(basis @ self.correlation**lags @ basis.T)).tolist()
        spectra = np.einsum("kz,jnzyx->kjnyx", basis, noisy.planes[:, runs], optimize=True)
        shared = noisy._replace(
            known=noisy.known[runs].mean(axis=1),
            deviation=np.sqrt(np.mean(noisy.deviation[:, runs] ** 2, axis=2)),
        )
        skew, gutter = noisy.skew[runs].mean(axis=1) / self.run**0.5, _GUTTER * (len(runs) > 1)
        height, width = noisy.known.shape[1:]

        def denoise_plane(k: int) -> Plane:
            planes = shared._replace(planes=spectra[k] / levels[k], skew=skew * (k == 0))
            sheet = _each_plane(planes, partial(_sheet, gutter, height))
            found = _stacked(denoiser(sheet))
            if k:
                found[0] = _towards_zero(found[0], doubled(sheet.deviation))
            found = found.reshape(*found.shape[:2], len(runs), -1, width)
            return found[..., gutter : gutter + height, :]

        found = np.stack(parallel_map(denoise_plane, range(self.run)), axis=1)
        inverse = basis * np.array(levels, np.float32)[:, None]
        parts = zip((inverse, inverse**2), found, strict=False)
        return np.stack([np.einsum("kz,kjnyx->jnzyx", *part, optimize=True) for part in parts])


def _towards_zero(means: Plane, deviation: Plane) -> Plane:
    """A Wiener filter for the planes after the first, which are 0 where the slices are alike.

    A picture's field has no such prior, and leaves a little of their noise.
    """
    powers = np.stack([box_mean(each * each, _NEAR) for each in means / deviation])
    return np.asarray(means * powers / (powers + _LEFTOVER))


def _block_spectra(crops: Plane) -> NDArray[np.float64]:
    rows, columns = (side // BLOCK for side in crops.shape[1:])
    grid = crops[:, : rows * BLOCK, : columns * BLOCK]
    blocks = grid.reshape(len(crops), rows, BLOCK, columns, BLOCK).swapaxes(2, 3)
    return dct(blocks.reshape(-1, BLOCK, BLOCK)).astype(np.float64)


def _stacked(beliefs: list[Belief]) -> Plane:
    return np.array([parts for parts in zip(*beliefs, strict=True) if parts[0] is not None])


def _each_plane(noisy: Noisy, change: Callable[[Plane], Plane]) -> Noisy:
    planes, known, deviation, skew = map(change, noisy[:4])
    return noisy._replace(planes=planes, known=known, deviation=deviation, skew=skew)


def _sheet(gutter: int, height: int, planes: Plane) -> Plane:
    """(..., N, H, W) planes, or their 2x2 cells, one below the other between mirrored gutters."""
    rows = np.pad(np.arange(planes.shape[-2]), gutter * planes.shape[-2] // height, "symmetric")
    return planes.take(rows, axis=-2).reshape(*planes.shape[:-3], -1, planes.shape[-1])
