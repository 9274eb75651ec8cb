"""Write a segmentation: its mask, and the cut-out of some of its classes."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from gridcrf_apps._files import Picture, write_cutout, write_mask
from gridcrf_apps._files.depth import Pixels
from gridcrf_apps._files.palette import Colour


def write_results(
    picture: Picture,
    labels: Pixels,
    colours: Mapping[int, Colour],
    keep: Collection[int],
    mask: Path | None,
    cutout: Path | None,
) -> list[str]:
    """Return a note on each conversion that a file's format needed."""
    notes = write_mask(mask, labels, colours) if mask else []
    if cutout:
        notes += write_cutout(cutout, picture, np.isin(labels, list(keep)))
    return notes
