"""What a pixel's colour says about its opacity, given the two layers' colours nearby."""

import numpy as np
from scipy import ndimage

from gridcrf._image.planes import Planes
from gridcrf._image.resampling import Resampler
from gridcrf._regions import whole

_UNSEEN = 1e-6
_CELL = 6


def colour_evidence(
    colours: Planes, examples: Planes, reach: float, noise: float
) -> tuple[Planes, Planes]:
    """A Gaussian's mean and precision, from (C, H, W) colours and (2, H, W) examples' weights.

    Each layer, background first, has a Gaussian model of colour in every cell, which is fitted to
    the examples within `reach` pixels. The mean is how far a pixel lies along the way from one to
    the other, by Fisher's discriminant, and the precision is how well that tells them apart.
    """
    moments = ndimage.gaussian_filter(
        _moments(colours, examples, _CELL), reach / _CELL, axes=(1, 2)
    )
    counts = moments[..., :1, :1]
    moments = moments / (counts + _UNSEEN)
    means = moments[..., 1:, :1]
    scatter = (moments[..., 1:, 1:] - means * means.swapaxes(-1, -2)).sum(axis=0)
    contrast = means[1] - means[0]
    normal = np.linalg.solve(scatter + noise * np.eye(len(colours)), contrast)
    separation = (normal * contrast).sum(axis=(-2, -1))
    slopes = np.moveaxis(normal[..., 0], -1, 0) / (separation + _UNSEEN)
    offset = -(slopes * np.moveaxis(means[0, ..., 0], -1, 0)).sum(axis=0)
    separation *= counts.min(axis=0)[..., 0, 0] > 1e3 * _UNSEEN

    resampler = Resampler.of_blocks(whole(colours.shape[1:]), (_CELL, _CELL))
    planes = resampler.linear(np.array([separation, offset, *slopes], np.float32))
    return planes[1] + np.einsum("cyx,cyx->yx", planes[2:], colours), planes[0]


def _moments(colours: Planes, examples: Planes, cell: int) -> Planes:
    """(2, rows, columns, C + 1, C + 1): weighted sums of the products of (1, colour)."""
    count, height, width = colours.shape
    rows, columns = -(-height // cell), -(-width // cell)
    planes = np.zeros((count + 3, rows * cell, columns * cell), np.float32)
    planes[:2, :height, :width], planes[2], planes[3:, :height, :width] = examples, 1, colours
    by_cell = planes.reshape(-1, rows, cell, columns, cell).transpose(1, 3, 0, 2, 4)
    by_cell = by_cell.reshape(rows, columns, -1, cell * cell)
    terms = by_cell[:, :, 2:]
    sums = [(terms * by_cell[:, :, side, None]) @ terms.swapaxes(-1, -2) for side in range(2)]
    return np.array(sums, np.float64)
