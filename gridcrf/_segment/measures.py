"""Two measures of a prediction, which say how much cleaning it needs and can bear."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._segment.planes import Planes
from gridcrf._segment.prediction import Form

_ROWS_AT_ONCE = 64


def breadth(form: Form, maps: list[NDArray[Any]]) -> float:
    """The side, in the map's pixels, of the blocks in which a typical region loses the vote.

    The largest class is the background, and does not count. Each halving of the resolution adds
    an octave, in proportion to the area that survives it. Speckle is gone before counting starts.
    """
    levels = [_shares_of_blocks(form, values) for values in maps]
    background = int(np.argmax(sum(level.sum(axis=(1, 2)) for level in levels)))
    areas = []
    while any(level.size for level in levels):
        won = sum(np.count_nonzero(level.max(axis=0) > level[background]) for level in levels)
        areas.append(won / sum(level[0].size for level in levels))
        levels = [_halved(level) for level in levels]
    if not areas or areas[0] == 0:
        return 2.0
    return float(2 ** (1 + np.minimum.accumulate(areas).sum() / areas[0]))


def speckle(form: Form, maps: list[NDArray[Any]]) -> float:
    """The share of the doubt in the probabilities that changes from one pixel to the next."""
    change = doubt = 0.0
    for values in maps:
        planes = form.planes(values[:: len(values) // _ROWS_AT_ONCE + 1])
        # Noise makes a pixel differ from both neighbours in the same way. An edge does not.
        steps = np.diff(planes)
        change += float(np.maximum(-steps[..., 1:] * steps[..., :-1], 0).sum())
        doubt += float((planes * (1 - planes)).sum())
    return change / (change + doubt) if change else 0.0


def _shares_of_blocks(form: Form, values: NDArray[Any]) -> Planes:
    def winners(top: int) -> Planes:
        planes = form.planes(values[top : top + _ROWS_AT_ONCE])
        return _halved(((planes == planes.max(axis=0)) & (planes > 0)).astype(np.float32))

    return np.hstack([winners(top) for top in range(0, len(values), _ROWS_AT_ONCE)])


def _halved(planes: Planes) -> Planes:
    planes = planes[:, :-1:2] + planes[:, 1::2]
    return planes[:, :, :-1:2] + planes[:, :, 1::2]
