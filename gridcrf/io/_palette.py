"""The colour of each class, in mask files and on the screen."""

import colorsys

import numpy as np

from gridcrf.io._depth import Pixels

Colour = tuple[int, int, int]

BLACK: Colour = (0, 0, 0)
WHITE: Colour = (255, 255, 255)

# Okabe and Ito's seven colours, which colour-blind readers can tell apart, then two more.
_FIRST_NINE = (
    "e69f00",
    "0072b2",
    "009e73",
    "f0e442",
    "cc79a7",
    "56b4e9",
    "d55e00",
    "7b3fbf",
    "8c510a",
)
_GOLDEN_TURN = (5**0.5 - 1) / 2


def _palette() -> Pixels:
    chosen = [tuple(bytes.fromhex(code)) for code in _FIRST_NINE]
    spread = [
        colorsys.hsv_to_rgb(
            label * _GOLDEN_TURN % 1, 0.45 + 0.25 * (label % 3), 255 - label % 4 * 35
        )
        for label in range(len(chosen) + 1, 255)
    ]
    palette = np.array([BLACK, *chosen, *spread, WHITE]).round().astype(np.uint8)
    palette.flags.writeable = False
    return palette


PALETTE = _palette()
