"""Tune the constants of `matte` on the training composites, and print them.

PYTHONPATH=benchmarks python training/matte.py DATA [STEPS]
"""

import sys
from pathlib import Path

import numpy as np

from gridcrf._matte.api import opacities
from gridcrf._matte.constants import MATTE
from gridcrf._matte.picture import Picture
from matting_cases import TUNED_EDGES, composites
from segmentation import tune
from segmentation_cases import cached

SIDE, CROPS = 128, 3
WIDTHS = 20, 20, 42  # The wider band is solved on two lattices.


@cached
def crops(data: Path, edge: str) -> list[tuple]:
    """Squares on the outline, each with the colours of its whole picture."""
    rng, found = np.random.default_rng(0), []
    for case in composites(data, "train", edge):
        colours = Picture.of(case.image)
        for place in rng.choice(np.argwhere(np.diff(case.mask)), CROPS):
            window = tuple(slice(at, at + SIDE) for at in np.maximum(place - SIDE // 2, 0))
            image, mask, alpha = (array[window].copy() for array in case[:3])
            found.append((colours._replace(pixels=image), mask, alpha))
    return found


def error(constants, crop: tuple) -> float:
    colours, mask, alpha, width = crop
    return np.abs(opacities(colours, mask, width, constants) - alpha).sum()


def score(constants, crop: tuple) -> float:
    """Relative, so that easy pictures count as much as hard ones."""
    return -0.2 * np.log(error(constants, crop) + 10)


if __name__ == "__main__":
    sets = {
        edge: [(*crop, width) for crop in crops(Path(sys.argv[1]), edge) for width in WIDTHS]
        for edge in TUNED_EDGES
    }
    sets["out of focus, again"] = sets["out of focus"]  # The other kinds all reward hardness.
    found = tune(MATTE, score, sets, int(sys.argv[2]) if sys.argv[2:] else 400)
    print(found)
    for edge, cases in sets.items():
        before, after = (np.mean([error(c, crop) for crop in cases[::4]]) for c in (MATTE, found))
        print(f"{edge}: {before:.0f} -> {after:.0f}")
