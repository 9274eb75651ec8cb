"""Aligning one frame to another: the smooth motion of a hand-held camera or a drifting stage.

Cross-correlation finds the shift, and the method of Lucas and Kanade (1981) refines it, from coarse
to fine, into a displacement that is quadratic in the position. That covers turning and zooming, and
nearly the perspective of a tilt. Whatever moves by itself is an outlier to this fit.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcrf._denoise.filters import Plane, box_mean
from gridcrf._image.resampling import block_sums
from gridcrf._regions import Region, Shape, whole

_COARSEST_PIXELS = 64**2
_SHORTEST_SIDE = 16
_STEPS = 6
_SETTLED = 0.01  # Pixels.
# The shift is free. The other terms are held back, so that a plain scene cannot lead them astray.
_RIDGE = np.tile([1e-6, 1e-3, 1e-3, 1e-2, 1e-2, 1e-2], 2)
_LEAST_GAIN = 0.02  # A motion that lowers the cost by a smaller share could be fitted to noise.


class Motion(NamedTuple):
    """Where each pixel of one frame lies in another."""

    terms: NDArray[np.float64]  # (2, 6): for the rows and the columns, in pixels.
    shape: Shape

    def positions(self, region: Region) -> Plane:
        """(2, H, W): the row and column in the other frame, for a region of the first."""
        rows, columns = (np.arange(span.start, span.stop, dtype=np.float32) for span in region)
        y, x = (
            (rows[:, None] + 0.5) / self.shape[0] * 2 - 1,
            (columns + 0.5) / self.shape[1] * 2 - 1,
        )
        moved = [
            (a + (b + d * y) * y) + (c + f * x) * x + e * y * x + start
            for (a, b, c, d, e, f), start in zip(
                self.terms.tolist(), (rows[:, None], columns), strict=True
            )
        ]
        return np.stack(moved)


def pyramid_of(plane: Plane) -> list[Plane]:
    """A picture's detail at halving sizes, scaled so that its exposure does not matter."""
    levels: list[Plane] = []
    while not levels or (plane.size >= _COARSEST_PIXELS and min(plane.shape) >= _SHORTEST_SIDE):
        detail = box_mean(box_mean(plane, 1), 1) - box_mean(plane, 6)
        levels.append(detail / (np.abs(detail).mean() + np.float32(1e-20)))
        plane = block_sums(plane[: len(plane) // 2 * 2, : plane.shape[1] // 2 * 2], (2, 2))
    return levels


def estimate_motion(first: list[Plane], second: list[Plane]) -> Motion | None:
    """From two pyramids, in pixels of their finest level. None if the frames are still."""
    shape = first[0].shape
    if min(shape) < _SHORTEST_SIDE:
        return None
    still, shifted = Motion(np.zeros((2, 6)), shape), Motion(np.zeros((2, 6)), shape)
    shifted.terms[:, 0] = _correlation_peak(first[0], second[0])
    scale = _scale_of(_misfit(first[0], second[0], shifted)[0])

    def cost(motion: Motion) -> float:
        misfit, inside, _ = _misfit(first[0], second[0], motion)
        return float(np.mean(1 - _inlier(misfit[inside], scale))) if inside.any() else 1.0

    motion = min(still, shifted, key=cost)
    for level in reversed(range(len(first))):
        reduced = Motion(motion.terms / 2**level, first[level].shape)
        refined = Motion(_refined(first[level], second[level], reduced) * 2**level, shape)
        motion = min(motion, refined, key=cost)
    return motion if cost(motion) < (1 - _LEAST_GAIN) * cost(still) else None


def warped(planes: Plane, positions: Plane) -> Plane:
    """(C, ...) planes at (2, H, W) positions. Lanczos interpolation nearly keeps noise white."""
    import cv2  # Slow to import, and only frames need it.

    maps = positions[1], positions[0], cv2.INTER_LANCZOS4
    return np.stack([cv2.remap(plane, *maps, borderMode=cv2.BORDER_REFLECT) for plane in planes])


def is_inside(positions: Plane, shape: Shape) -> NDArray[np.bool_]:
    rows, columns = positions
    is_after = (rows > -0.5) & (columns > -0.5)
    return np.asarray(is_after & (rows < shape[0] - 0.5) & (columns < shape[1] - 0.5))


def _correlation_peak(first: Plane, second: Plane) -> NDArray[np.intp]:
    """Values are limited, so that the area that agrees counts, and not one bright object."""
    a, b = (np.fft.rfft2(np.clip(each, -2, 2)) for each in (first, second))
    correlation, sides = np.fft.irfft2(a.conj() * b, first.shape), np.array(first.shape)
    peak = np.unravel_index(correlation.argmax(), first.shape)
    return np.asarray((peak + sides // 2) % sides - sides // 2)


def _misfit(first: Plane, second: Plane, motion: Motion) -> tuple[Plane, NDArray[np.bool_], Plane]:
    positions = motion.positions(whole(first.shape))
    moved = warped(second[None], positions)[0] if motion.terms.any() else second
    return moved - first, is_inside(positions, first.shape), moved


def _scale_of(misfit: Plane) -> float:
    return 4 * float(np.median(np.abs(misfit[::3, ::3]))) + 0.02


def _inlier(misfit: Plane, scale: float) -> Plane:
    """1 less the bounded cost of Geman and McClure."""
    return np.asarray(1 / (1 + (misfit / scale) ** 2))


def _refined(first: Plane, second: Plane, motion: Motion) -> NDArray[np.float64]:
    """Gauss-Newton steps with robust weights. The planes are smooth, so every other pixel does."""
    some = np.s_[::2, ::2]
    y, x = ((np.indices(first.shape)[axis][some] + 0.5) / first.shape[axis] for axis in (0, 1))
    y, x = 2 * y.ravel() - 1, 2 * x.ravel() - 1
    basis = np.array([np.ones_like(y), y, x, y * y, y * x, x * x], np.float32)
    for _ in range(_STEPS):
        misfit, inside, moved = _misfit(first, second, motion)
        weights = (inside * _inlier(misfit, _scale_of(misfit)) ** 2)[some].ravel()
        slopes = np.gradient((first + moved) / 2)
        design = np.concatenate([basis * slope[some].ravel() for slope in slopes])
        matrix = (design * weights) @ design.T
        ridge = _RIDGE * (np.trace(matrix) / len(matrix) + 1e-20)
        downhill = -design @ (weights * misfit[some].ravel()) - ridge * motion.terms.ravel()
        step = np.linalg.solve(matrix + np.diag(ridge), downhill).reshape(2, 6)
        motion = motion._replace(terms=motion.terms + step)
        if math.hypot(*step.ravel()) < _SETTLED:
            break
    return motion.terms
