"""The colour of each class, in mask files and on the screen.

Masks that users have saved are read by these colours, so they must never change.
"""

import colorsys
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Okabe and Ito's seven colours, which colour-blind readers can tell apart, and then two more.
_FIRST_NINE = "e69f00 0072b2 009e73 f0e442 cc79a7 56b4e9 d55e00 7b3fbf 8c510a"
_GOLDEN_TURN = (5**0.5 - 1) / 2


def _palette() -> NDArray[np.uint8]:
    chosen = [tuple(bytes.fromhex(code)) for code in _FIRST_NINE.split()]
    spread = [
        colorsys.hsv_to_rgb(
            label * _GOLDEN_TURN % 1, 0.45 + 0.25 * (label % 3), 255 - label % 4 * 35
        )
        for label in range(len(chosen) + 1, 255)
    ]
    palette = np.array([(0, 0, 0), *chosen, *spread, (255, 255, 255)]).round().astype(np.uint8)
    palette.flags.writeable = False
    return palette


PALETTE = _palette()  # (256, 3). Class 0 is black, and class 255 is white.


def class_colours(labels: NDArray[Any]) -> NDArray[np.uint8]:
    """The (..., 3) colours of labels. Beyond 255 the palette repeats, without its black."""
    labels = np.asarray(labels, np.int64)
    return PALETTE.take(np.where(labels == 0, 0, 1 + (labels - 1) % (len(PALETTE) - 1)), axis=0)
