"""The colour of each class, which is the same in every front end and in mask files."""

from collections.abc import Mapping

import numpy as np

from gridcrf.support import class_colours
from gridcrf_apps._gui.painter.annotation import Array

Colours = Mapping[int, tuple[int, int, int]]  # Of the classes whose file of strokes gave them one.


def colour_table(colours: Colours, highest: int) -> Array:
    """An RGBA row for each class up to `highest`: from `colours`, or else from the palette."""
    table = np.full((highest + 1, 4), 255, np.uint8)
    table[:, :3] = class_colours(np.arange(highest + 1))
    for label, colour in colours.items():
        if 0 < label <= highest:
            table[label, :3] = colour
    return table


def hex_colour(colours: Colours, label: int) -> str:
    return "#" + bytes(colour_table(colours, label)[label, :3]).hex()
