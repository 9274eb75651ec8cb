"""The learned unary term of `matte`: each pixel's likely opacity, and how sure that is.

A pixel alone cannot tell a wisp of hair from a speck of the object's colour in the background. The
outline around it can: a hard edge has all its contrast on the outline, and nothing beside it. So a
small perceptron reads a draft of the opacities at the pixel, and its averages nearby at several
distances from the outline. `training/matte.py` learns the weights through the field.
"""

from pathlib import Path

import numpy as np

from gridcrf._image.blur import blur
from gridcrf._image.contrast import squared_differences
from gridcrf._image.perceptron import outputs_of
from gridcrf._image.planes import Mask, Planes, channels_last
from gridcrf._matte.colour_models import colour_evidence

# One perceptron for each kind of draft.
FROM_MASK, FROM_COARSER = (Path(__file__).with_name(name) for name in ("unary.npz", "finer.npz"))
LOG_PRECISIONS = (-6.0, 2.0)  # The range of the second output.

_COLOUR_REACH = 10  # Of the colour models, in pixels.
_ZONES = np.array([1.5, 3.5, 7.5])  # Distances from the outline that part the zones on each side.
_DEEPEST = 16  # Further pixels are in no zone.
_CELL, _NEARBY = 8, (1, 1)  # "Nearby" is a blur of cells of this side, with these steps in turn.
_FAINT = 1e-4  # A squared colour difference that is about the noise.


def band_features(
    colours: Planes,
    alpha: Planes,
    examples: Planes,
    mask: Mask,
    depth: Planes,
    free: Mask,
    noise: float,
) -> Planes:
    """(N, F) features of the `free` pixels. Opacities count from the mask's value to the other."""
    seen, separation = colour_evidence(colours, examples, _COLOUR_REACH, noise)
    moved, seen = (np.where(mask, 1 - plane, plane) for plane in (alpha, seen.clip(-0.5, 1.5)))
    right, down = squared_differences(channels_last(colours), 4)
    edges = right + down
    edges[:, 1:] += right[:, :-1]
    edges[1:] += down[:-1]
    contrast = np.log1p(edges / _FAINT) / 4
    planes = np.stack([moved, seen, contrast, abs(seen - moved)])

    at = np.flatnonzero(free)
    own = [plane.take(at) for plane in (*planes, *blur(planes, (1, 1)), mask)]
    own += [np.log(np.minimum(depth.take(at), _DEEPEST)), np.log1p(separation.take(at)) / 4]
    rows, columns = np.divmod(at, free.shape[1])
    nearby = _zone_means(planes, mask, depth)[rows // _CELL, columns // _CELL]
    return np.hstack([np.array(own, np.float32).T, nearby])


def _zone_means(planes: Planes, mask: Mask, depth: Planes) -> Planes:
    """(rows, columns, zones * N): for each cell, the means of N planes in each zone nearby."""
    at = np.flatnonzero(depth <= _DEEPEST)
    rows, columns = np.divmod(at, mask.shape[1])
    zones = 2 * _ZONES.searchsorted(depth.take(at)) + mask.take(at)
    shape = (*(-(-side // _CELL) for side in mask.shape), 2 * len(_ZONES) + 2)
    bins = np.ravel_multi_index((rows // _CELL, columns // _CELL, zones), shape)
    sums = [
        np.bincount(bins, values, np.prod(shape))
        for values in (None, *(plane.take(at) for plane in planes))
    ]
    totals = np.stack(sums, axis=-1, dtype=np.float32).reshape(*shape, -1)
    for step in _NEARBY:
        totals = blur(totals.reshape(*shape[:2], -1), (step, step, 0)).reshape(totals.shape)
    return np.asarray(totals[..., 1:] / (totals[..., :1] + 1e-2)).reshape(*shape[:2], -1)


def unary_terms(features: Planes, mask: Mask, weights: Path) -> tuple[Planes, Planes]:
    """The (N,) targets and precisions of some pixels, from their features and the mask there."""
    values = outputs_of(weights, features)
    moved = features[:, 0] + values[:, 0]
    return np.where(mask, 1 - moved, moved), np.exp(values[:, 1].clip(*LOG_PRECISIONS))
