"""Give class numbers to the regions of one mask file, or of a whole set alike."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridcrf._labels.palette import PALETTE
from gridcrf.io._axes import Array
from gridcrf.io._labels.paint import SAME_PAINT
from gridcrf.io._labels.regions import BLACK, CLEAR, DARKEST_PAINT, WHITE, Colour, Regions

_PALETTE_CLASSES = {tuple(colour): label for label, colour in enumerate(PALETTE.tolist())}


class ClassNumbering(NamedTuple):
    """The colour of each class, and the class of each colour unless the files' numbers stand."""

    colours: dict[int, Colour]
    classes: dict[Colour, int] | None = None

    def labels(self, regions: Regions) -> Array:
        """Return the class of each pixel."""
        if self.classes is None:
            return regions.labels
        old = sorted(regions.colours)
        new = np.array([self.classes[regions.colours[label]] for label in old])
        return new.astype(np.min_scalar_type(new.max()))[np.searchsorted(old, regions.labels)]


def number_file(regions: Regions) -> ClassNumbering:
    """Number the classes of one file."""
    return (_by_colour if regions.kind == "colours" else _by_number)([regions])


def number_set(files: Sequence[tuple[Path, Regions]]) -> ClassNumbering:
    """Number the classes of several files or chunks, from their colours and kinds alone."""
    found = [regions for _, regions in files]
    if _numbers_agree(found):
        return _by_number(found)
    for path, regions in files:
        if regions.kind == "numbers" and 0 < max(regions.colours) < DARKEST_PAINT:
            raise ValueError(
                f"{path} holds class numbers, but other masks tell classes apart by colour; "
                "save them all in one form"
            )
    return _by_colour(found)


def is_grey(colour: Colour) -> bool:
    """Say whether the three channels are equal."""
    return len(set(colour)) == 1


def nearest_colour(colour: Colour, known: Iterable[Colour]) -> Colour:
    """Return the known colour that `colour` is a slight variation of, or else `colour`."""
    gaps = {
        other: max(abs(a - b) for a, b in zip(colour, other, strict=True))
        for other in known
        if CLEAR not in (colour, other)
    }
    best = min(gaps, key=gaps.__getitem__, default=colour)
    return best if gaps.get(best, 0) <= SAME_PAINT else colour


def _numbers_agree(found: Sequence[Regions]) -> bool:
    """Say whether the files' own numbers can be trusted. Optimisers reorder palettes."""
    if any(regions.kind == "colours" for regions in found):
        return False
    palettes = [regions.colours for regions in found if regions.kind != "numbers"]
    pairs = {pair for palette in palettes for pair in palette.items()}
    labels, colours = {label for label, _ in pairs}, {colour for _, colour in pairs}
    repeats_colours = any(len(set(palette.values())) < len(palette) for palette in palettes)
    if len(labels) < len(pairs) or (len(colours) < len(pairs) and not repeats_colours):
        return False
    # A 0/255 mask that was saved with one bit, or a black and white palette, is still 0/255.
    greys = {c for regions in found if regions.kind == "numbers" for c in regions.colours.values()}
    return not (palettes and colours <= greys and any(k != c[0] for k, c in pairs))


def _visible(colours: Mapping[int, Colour]) -> dict[int, Colour]:
    backdrop = WHITE if BLACK in colours.values() else BLACK
    return {
        label: backdrop if colours[label] == CLEAR else colours[label] for label in sorted(colours)
    }


def _by_number(found: Sequence[Regions]) -> ClassNumbering:
    palettes = [regions.colours for regions in found if regions.kind != "numbers"]
    return ClassNumbering(
        _visible({label: c for palette in palettes for label, c in palette.items()})
    )


def _by_colour(found: Sequence[Regions]) -> ClassNumbering:
    # Exact files go first, so that a JPEG's colours settle on theirs.
    meant = {c: c for regions in found if not regions.approximate for c in regions.colours.values()}
    for regions in found:
        for colour in regions.colours.values():
            if colour not in meant:
                meant[colour] = nearest_colour(colour, meant.values())
    numbers = _class_numbers(set(meant.values()))
    as_greys = all(colour == CLEAR or colour == (k, k, k) for colour, k in numbers.items())
    colours = {} if as_greys else _visible({k: colour for colour, k in numbers.items()})
    return ClassNumbering(colours, {seen: numbers[colour] for seen, colour in meant.items()})


def _class_numbers(colours: set[Colour]) -> dict[Colour, int]:
    """Number colours: greys by their level, gridcrf's own by their class, others red to blue."""
    backdrop = CLEAR if CLEAR in colours else BLACK
    paints = colours - {backdrop}
    if BLACK not in paints and all(map(is_grey, paints)):
        numbers = {colour: colour[0] for colour in paints}
    elif BLACK not in paints and paints <= _PALETTE_CLASSES.keys():
        numbers = {colour: _PALETTE_CLASSES[colour] for colour in paints}
    else:
        numbers = {colour: k for k, colour in enumerate(sorted(paints, reverse=True), start=1)}
    return numbers | ({backdrop: 0} if backdrop in colours else {})
