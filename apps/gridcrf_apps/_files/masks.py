"""Masks and strokes: from the files that people make to class numbers, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageColor

from gridcrf_apps._files.depth import Pixels
from gridcrf_apps._files.numbering import (
    Numbering,
    is_grey,
    nearest_colour,
    number_file,
    number_set,
)
from gridcrf_apps._files.paint import SAME_PAINT
from gridcrf_apps._files.palette import BLACK, PALETTE, Colour
from gridcrf_apps._files.picture import Picture
from gridcrf_apps._files.reading import read_page
from gridcrf_apps._files.regions import CLEAR, Regions, find_regions
from gridcrf_apps._files.writing import write_image
from gridcrf_apps._outputs import MASK_SUFFIXES, ZARR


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
        colour = nearest_colour((red, green, blue), self.colours.values())
        for label, shown in self.colours.items():
            if shown == colour:
                return label
        legend = ", ".join(f"{k} is #{bytes(c).hex()}" for k, c in list(self.colours.items())[:12])
        raise ValueError(f"no class has the colour {name}: {legend or 'the mask is grey'}")


def read_mask(path: Path, shape: tuple[int, ...] | None = None) -> Mask:
    """Read a mask, which must have the height and width in `shape`, if that is given."""
    return to_mask(_read_regions(path, shape))


class _MaskFiles(Sequence[Mask]):
    """Masks that are read again when asked for, so that a set of any size fits in memory."""

    def __init__(self, paths: Sequence[Path], numbering: Numbering) -> None:
        self._paths, self._numbering = paths, numbering

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _MaskFiles(self._paths[index], self._numbering)
        regions = _read_regions(self._paths[index])
        return Mask(self._numbering.labels(regions), self._numbering.colours)


def read_masks(paths: Sequence[Path]) -> Sequence[Mask]:
    """Read a set of masks, so that a class has the same number in every one."""
    legends = {path: _read_regions(path)._replace(labels=np.empty(0)) for path in paths}
    return _MaskFiles(paths, number_set(legends))


def read_strokes(path: Path, shape: tuple[int, ...] | None = None) -> Mask:
    """Read strokes as a mask in which 0 is unmarked, whatever they were painted on."""
    return _strokes(_read_regions(path, shape))


def read_missing(path: Path) -> Pixels:
    """Return the marked pixels: all but black in a grey file, and the painted ones in any other."""
    regions = _read_regions(path)
    if all(is_grey(colour) and colour != CLEAR for colour in regions.colours.values()):
        marked = [label for label, colour in regions.colours.items() if colour != BLACK]
        return np.isin(regions.labels, marked)
    painted: Pixels = _strokes(regions).labels != 0
    return painted


def write_mask(
    path: Path, labels: Pixels, colours: Mapping[int, Colour] | None = None
) -> list[str]:
    """Write (H, W) integer `labels`, in `colours` where given, so that they read back the same."""
    if path.suffix.lower() not in MASK_SUFFIXES:
        raise ValueError(f"cannot write {path}: a mask's name ends in {', '.join(MASK_SUFFIXES)}")
    picture, notes = mask_picture(path, labels, (int(labels.min()), int(labels.max())), colours)
    return write_image(path, picture) + notes


def mask_picture(
    path: Path, labels: Pixels, ends: tuple[int, int], colours: Mapping[int, Colour] | None
) -> tuple[Picture, list[str]]:
    """Return the form in which `path` holds labels between two `ends`, and a note if it is odd."""
    suffix, (low, high) = path.suffix.lower(), ends
    if suffix == ".npy":
        return Picture(labels), []
    if low >= 0 and high < len(PALETTE):
        palette = PALETTE.copy()
        for label, colour in (colours or {}).items():
            if 0 <= label < len(palette):
                palette[label] = colour
        return Picture(labels.astype(np.uint8), palette=palette), []

    dtype = np.promote_types(np.min_scalar_type(low), np.min_scalar_type(high))
    if suffix == ".bmp" or (suffix == ".png" and dtype != np.uint16):
        raise ValueError(f"{path} cannot hold classes from {low} to {high}; write a .tif or .npy")
    said = f"{path}: no palette holds classes {low} to {high}, so they are {dtype} greys."
    return Picture(labels.astype(dtype)), [said] * (suffix != ZARR)


def to_mask(regions: Regions) -> Mask:
    """Give class numbers to the regions of one file."""
    numbering = number_file(regions)
    return Mask(numbering.labels(regions), numbering.colours)


def _read_regions(path: Path, shape: tuple[int, ...] | None = None) -> Regions:
    return find_regions(path, read_page(path, shape))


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
