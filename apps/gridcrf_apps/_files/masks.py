"""Masks and strokes: from the files that people make to class numbers, and back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import ImageColor

from gridcrf_apps._files.depth import Pixels
from gridcrf_apps._files.paint import SAME_PAINT
from gridcrf_apps._files.palette import BLACK, PALETTE, WHITE, Colour
from gridcrf_apps._files.picture import Picture
from gridcrf_apps._files.reading import read_page
from gridcrf_apps._files.regions import CLEAR, DARKEST_PAINT, Regions, find_regions
from gridcrf_apps._files.writing import write_image
from gridcrf_apps._outputs import MASK_SUFFIXES

_PALETTE_CLASSES = {tuple(colour): label for label, colour in enumerate(PALETTE.tolist())}


@dataclass(frozen=True)
class Mask:
    """The (H, W) integer `labels` of a file, and the colour in which it showed each class.

    `colours` is empty for plain numbers and greys.
    """

    labels: Pixels
    colours: Mapping[int, Colour] = field(default_factory=dict)

    def class_named(self, name: str) -> int:
        """Return the class that a number, a colour's name or ``#rrggbb`` stands for."""
        if name.removeprefix("-").isdecimal():
            return int(name)
        try:
            red, green, blue = ImageColor.getrgb(name)[:3]
        except ValueError:
            raise ValueError(
                f"a class is a number, or a colour such as black or #ff8000; got {name!r}"
            ) from None
        if not self.colours and red == green == blue:
            return red
        colour = _nearest((red, green, blue), self.colours.values())
        for label, shown in self.colours.items():
            if shown == colour:
                return label
        legend = ", ".join(f"{k} is #{bytes(c).hex()}" for k, c in list(self.colours.items())[:12])
        raise ValueError(f"no class has the colour {name}: {legend or 'the mask is grey'}")


def read_mask(path: Path, shape: tuple[int, ...] | None = None) -> Mask:
    """Read a mask, which must have the height and width in `shape`, if that is given."""
    return to_mask(_read_regions(path, shape))


def read_masks(paths: Sequence[Path]) -> list[Mask]:
    """Read a set of masks, so that a class has the same number in every one."""
    found = [_read_regions(path) for path in paths]
    if _numbers_agree(found):
        return _by_number(found)
    for path, regions in zip(paths, found, strict=True):
        if regions.kind == "numbers" and 0 < max(regions.colours) < DARKEST_PAINT:
            raise ValueError(
                f"{path} holds class numbers, but other masks tell classes apart by colour; "
                "save them all in one form"
            )
    return _by_colour(found)


def read_strokes(path: Path, shape: tuple[int, ...] | None = None) -> Mask:
    """Read strokes as a mask in which 0 is unmarked, whatever they were painted on."""
    return _strokes(_read_regions(path, shape))


def read_missing(path: Path) -> Pixels:
    """Return the marked pixels: all but black in a grey file, and the painted ones in any other."""
    regions = _read_regions(path)
    if all(_is_grey(colour) and colour != CLEAR for colour in regions.colours.values()):
        marked = [label for label, colour in regions.colours.items() if colour != BLACK]
        return np.isin(regions.labels, marked)
    painted: Pixels = _strokes(regions).labels != 0
    return painted


def write_mask(
    path: Path, labels: Pixels, colours: Mapping[int, Colour] | None = None
) -> list[str]:
    """Write (H, W) integer `labels`, in `colours` where given, so that they read back the same."""
    suffix, low, high = path.suffix.lower(), int(labels.min()), int(labels.max())
    if suffix not in MASK_SUFFIXES:
        raise ValueError(f"cannot write {path}: a mask's name ends in {', '.join(MASK_SUFFIXES)}")
    if suffix == ".npy":
        return write_image(path, Picture(labels))
    if low >= 0 and high < len(PALETTE):
        palette = PALETTE.copy()
        for label, colour in (colours or {}).items():
            if 0 <= label < len(palette):
                palette[label] = colour
        return write_image(path, Picture(labels.astype(np.uint8), palette=palette))

    dtype = np.promote_types(np.min_scalar_type(low), np.min_scalar_type(high))
    if suffix == ".bmp" or (suffix == ".png" and dtype != np.uint16):
        raise ValueError(f"{path} cannot hold classes from {low} to {high}; write a .tif or .npy")
    write_image(path, Picture(labels.astype(dtype)))
    return [f"{path}: no palette holds classes {low} to {high}, so they are {dtype} greys."]


def to_mask(regions: Regions) -> Mask:
    """Give class numbers to the regions of one file."""
    return (_by_colour if regions.kind == "colours" else _by_number)([regions])[0]


def _read_regions(path: Path, shape: tuple[int, ...] | None = None) -> Regions:
    return find_regions(path, read_page(path, shape))


def _is_grey(colour: Colour) -> bool:
    return len(set(colour)) == 1


def _nearest(colour: Colour, known: Iterable[Colour]) -> Colour:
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


def _by_number(found: Sequence[Regions]) -> list[Mask]:
    palettes = [regions.colours for regions in found if regions.kind != "numbers"]
    colours = _visible({label: c for palette in palettes for label, c in palette.items()})
    return [Mask(regions.labels, colours) for regions in found]


def _by_colour(found: Sequence[Regions]) -> list[Mask]:
    # Exact files go first, so that a JPEG's colours settle on theirs.
    meant = {c: c for regions in found if not regions.approximate for c in regions.colours.values()}
    for regions in found:
        for colour in regions.colours.values():
            if colour not in meant:
                meant[colour] = _nearest(colour, meant.values())
    numbers = _class_numbers(set(meant.values()))
    as_greys = all(colour == CLEAR or colour == (k, k, k) for colour, k in numbers.items())
    colours = {} if as_greys else _visible({k: colour for colour, k in numbers.items()})
    return [
        Mask(_relabel(r.labels, {k: numbers[meant[c]] for k, c in r.colours.items()}), colours)
        for r in found
    ]


def _class_numbers(colours: set[Colour]) -> dict[Colour, int]:
    """Number colours: greys by their level, gridcrf's own by their class, others red to blue."""
    backdrop = CLEAR if CLEAR in colours else BLACK
    paints = colours - {backdrop}
    if BLACK not in paints and all(map(_is_grey, paints)):
        numbers = {colour: colour[0] for colour in paints}
    elif BLACK not in paints and paints <= _PALETTE_CLASSES.keys():
        numbers = {colour: _PALETTE_CLASSES[colour] for colour in paints}
    else:
        numbers = {colour: k for k, colour in enumerate(sorted(paints, reverse=True), start=1)}
    return numbers | ({backdrop: 0} if backdrop in colours else {})


def _relabel(labels: Pixels, numbers: Mapping[int, int]) -> Pixels:
    old = sorted(numbers)
    new = np.array([numbers[label] for label in old], np.min_scalar_type(max(numbers.values())))
    return new[np.searchsorted(old, labels)]


def _strokes(regions: Regions) -> Mask:
    background = _background(regions)
    if regions.kind != "colours" and background in (0, None):
        return to_mask(regions)
    colours = regions.colours | ({} if background is None else {background: CLEAR})
    return to_mask(regions._replace(colours=colours, kind="colours"))


def _background(regions: Regions) -> int | None:
    """Return the label that strokes were painted on: clear, else a sheet of white, else black."""
    labels, counts = np.unique(regions.labels, return_counts=True)
    by_area = [int(label) for label in labels[np.argsort(-counts)]]
    label_of = {regions.colours[label]: label for label in reversed(by_area)}
    if regions.kind == "own":
        return 0
    if CLEAR in label_of:
        return label_of[CLEAR]
    # With two colours and neither much the larger, every pixel is painted.
    sheet = counts.max() > counts.sum() * (0.5 if len(counts) > 2 else 0.8)
    white = (
        min(regions.colours[by_area[0]]) >= 255 - SAME_PAINT
        and max(regions.colours[by_area[0]]) <= 255
    )
    if sheet and (white or (regions.kind == "colours" and BLACK not in label_of)):
        return by_area[0]
    return label_of.get(BLACK)
