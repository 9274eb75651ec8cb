"""Masks and strokes: from the files that people make to class numbers, and back."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from gridcrf.io._depth import Pixels
from gridcrf.io._names import ARRAY_SUFFIXES, MASK_SUFFIXES, TIFF_SUFFIXES, suffix_of
from gridcrf.io._numbering import (
    Numbering,
    is_grey,
    nearest_colour,
    number_file,
    number_set,
)
from gridcrf.io._paint import SAME_PAINT
from gridcrf.io._palette import BLACK, PALETTE, Colour
from gridcrf.io._partners import on_grid, read_partner, upright
from gridcrf.io._picture import Picture
from gridcrf.io._regions import CLEAR, Regions, find_regions
from gridcrf.io._writing import write_image

_NOTES = 0x9213


@dataclass(frozen=True)
class Mask:
    """The integer `labels` of a file, and the colour in which it showed each class.

    `colours` is empty for plain numbers and greys. The label `nodata` is no class.
    """

    labels: Pixels
    colours: Mapping[int, Colour] = field(default_factory=dict)
    nodata: int | None = None
    text: Mapping[str, str] = field(default_factory=dict)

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


def read_mask(path: Path, image: Picture | None = None) -> Mask:
    """Read a mask, which must have the grid of its `image`, if that is given."""
    return to_mask(_read_regions(path, image, has_edges=True))


class _MaskFiles(Sequence[Mask]):
    """Masks that are read again when asked for, so that a set of any size fits in memory."""

    def __init__(self, read: Callable[[int], Regions], count: int, numbering: Numbering) -> None:
        self._read, self._count, self._numbering = read, count, numbering

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        regions = self._read(range(self._count)[index])
        return Mask(self._numbering.labels(regions), self._numbering.colours, regions.nodata)


def read_masks(
    paths: Sequence[Path], image_of: Callable[[int], Picture | None] = lambda _: None
) -> Sequence[Mask]:
    """Read a set of masks, so that a class has the same number in every one."""

    def read(index: int) -> Regions:
        return _read_regions(paths[index], image_of(index), has_edges=True)

    legends = {path: read(at)._replace(labels=np.empty(0)) for at, path in enumerate(paths)}
    return _MaskFiles(read, len(paths), number_set(legends))


def read_strokes(path: Path, image: Picture | None = None) -> Mask:
    """Read strokes as a mask in which 0 is unmarked, whatever they were painted on.

    Those of one frame serve all the frames of an image.
    """
    regions = _read_regions(path, image, len(image.frame_axes) if image else None)
    if regions.nodata is not None:
        labels = np.where(regions.labels == regions.nodata, 0, regions.labels)
        regions = regions._replace(labels=labels, colours={0: BLACK} | regions.colours, nodata=None)
    exif = Image.Exif()
    exif.load(read_partner(path, None).exif or b"")
    return replace(_strokes(regions), text=json.loads(exif.get(_NOTES, "{}")))


def _as_exif(text: Mapping[str, str]) -> bytes:
    exif = Image.Exif()
    exif[_NOTES] = json.dumps(dict(text))
    return exif.tobytes()


def read_missing(path: Path, image: Picture | None = None) -> Pixels:
    """Return the marked pixels: all but black in a grey file, and the painted ones in any other."""
    regions = _read_regions(path, image, 2)
    if all(is_grey(colour) and colour != CLEAR for colour in regions.colours.values()):
        marked = [label for label, colour in regions.colours.items() if colour != BLACK]
        return np.isin(regions.labels, marked)
    painted: Pixels = _strokes(regions).labels != 0
    return painted


def write_mask(
    path: Path,
    labels: Pixels,
    colours: Mapping[int, Colour] | None = None,
    like: Picture | None = None,
    *,
    text: Mapping[str, str] | None = None,
) -> list[str]:
    """Write integer `labels`, in `colours` where given, so that they read back the same."""
    if suffix_of(path) not in MASK_SUFFIXES:
        raise ValueError(f"cannot write {path}: a mask's name ends in {', '.join(MASK_SUFFIXES)}")
    ends = int(labels.min()), int(labels.max())
    picture, notes = mask_picture(path, labels, ends, colours, like or Picture(labels))
    picture = replace(picture, exif=_as_exif(text)) if text else picture
    return write_image(path, picture) + notes


def mask_picture(
    path: Path,
    labels: Pixels,
    ends: tuple[int, int],
    colours: Mapping[int, Colour] | None,
    image: Picture,
) -> tuple[Picture, list[str]]:
    """Return the form in which `path` holds labels between two `ends`, and notes if it is odd."""
    suffix, (low, high), notes = suffix_of(path), ends, []
    void, nodata = image.void(), None
    if void is not None:
        high = nodata = next(code for code in (255, 2**16 - 1, high + 1) if code > high)
        labels = np.where(void, np.min_scalar_type(nodata).type(nodata), labels)
        if suffix not in TIFF_SUFFIXES:
            notes.append(f"{path}: {nodata} stands for no data.")
    picture = image.derived(labels, nodata=nodata)
    if suffix == ".npy":
        return picture, notes
    dtype = np.promote_types(np.min_scalar_type(low), np.min_scalar_type(high))
    picture = replace(picture, pixels=labels.astype(dtype))
    if suffix in ARRAY_SUFFIXES and suffix not in TIFF_SUFFIXES:
        return picture, notes
    if dtype == np.uint8:
        palette = PALETTE.copy()
        for label, colour in (colours or {}).items():
            if 0 <= label < len(palette):
                palette[label] = colour
        return replace(picture, palette=palette), notes
    if suffix == ".bmp" or (suffix == ".png" and dtype != np.uint16):
        raise ValueError(f"{path} cannot hold classes from {low} to {high}; write a .tif or .npy")
    said = f"{path}: no palette holds classes {low} to {high}, so they are {dtype} greys."
    return picture, [*notes, said]


def to_mask(regions: Regions) -> Mask:
    """Give class numbers to the regions of one file."""
    numbering = number_file(regions)
    return Mask(numbering.labels(regions), numbering.colours, regions.nodata)


def _read_regions(
    path: Path, image: Picture | None, fewest_axes: int | None = None, has_edges: bool = False
) -> Regions:
    picture = read_partner(path, image)
    if image is None:
        return find_regions(path, picture)
    regions = find_regions(path, on_grid(path, picture, image, fewest_axes))
    labels = upright(path, regions.labels, picture.orientation, image, has_edges)
    if labels.shape[-2:] != image.shape:
        raise ValueError(f"{path} has the image's width and height swapped")
    return regions._replace(labels=labels)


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
