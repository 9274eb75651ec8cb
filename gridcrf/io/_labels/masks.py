"""Masks and strokes: from the files that people make to class numbers, and back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import ImageColor

from gridcrf._checks import ArgumentError, maskable_array
from gridcrf._labels.palette import PALETTE
from gridcrf.io._axes import Array, is_lazy
from gridcrf.io._image import Image
from gridcrf.io._labels import alignment
from gridcrf.io._labels.numbering import (
    ClassNumbering,
    is_grey,
    nearest_colour,
    number_file,
    number_set,
)
from gridcrf.io._labels.paint import SAME_PAINT
from gridcrf.io._labels.regions import BLACK, CLEAR, Colour, Regions, find_regions, is_own_palette
from gridcrf.io._messages import warn
from gridcrf.io._reading import is_large, open_header, read_overlay
from gridcrf.io._registry import TIFF, FileName, format_by_suffix, split_name, suffixes
from gridcrf.io._stored import Compute
from gridcrf.io._writing import write


@dataclass(frozen=True)
class Mask:
    """The integer `labels` of a file, and the colour in which it showed each class.

    `colours` is empty for plain numbers and greys. The label `nodata` is no class.
    """

    labels: Array
    colours: Mapping[int, Colour] = field(default_factory=dict)
    nodata: int | None = None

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


class _MaskFile(NamedTuple):
    """The regions of a file on its own grid, and what moves them to the image's."""

    regions: Regions
    placer: alignment.Placer | None = None

    def placed(self, labels: Array, outside: int) -> Array:
        """`outside` is the label for the image's pixels that the file does not reach."""
        if self.placer is None:
            return labels
        labels = np.asarray(self.placer.apply(labels, is_exact=True))
        covered = self.placer.covered()
        filler = np.min_scalar_type(outside).type(outside)
        return labels if covered is None else np.where(covered, labels, filler)

    def mask(self, numbering: ClassNumbering) -> Mask:
        labels, nodata = numbering.labels(self.regions), self.regions.nodata
        if not nodata and self.placer is not None and self.placer.placement.coverage() < 1:
            nodata = -1
        return Mask(self.placed(labels, nodata or 0), numbering.colours, nodata)


def _open(path: Path, image: Image | None, fewest_axes: int | None = None) -> _MaskFile:
    overlay = read_overlay(path)
    if image is None:
        return _MaskFile(find_regions(path, overlay))
    if placer := alignment.placer_for(path, overlay, image):
        n_axes = placer.placement.n_axes
        own, wanted = (
            each.grid[: len(each.leading.removesuffix("Z" * (n_axes == 3)))]
            for each in (overlay, image)
        )
        if own == wanted or (fewest_axes and not own):
            return _MaskFile(find_regions(path, overlay), placer)
        if placer.placement.source.shape != placer.placement.target.shape:
            raise ValueError(f"{path} holds {overlay.summary()}, but the image {image.summary()}")
    overlay = alignment.with_image_grid(path, overlay, image, fewest_axes)
    regions = find_regions(path, overlay)
    labels = alignment.upright(regions.labels, alignment.rotation_of(path, overlay, image, None))
    if labels.shape[-2:] != image.plane_shape:
        raise ValueError(f"{path} has the image's width and height swapped")
    return _MaskFile(regions._replace(labels=labels))


def read_mask(path: FileName, image: Image | None = None) -> Mask:
    """Read class numbers from a palette, greys, colours or an array.

    With an `image`, the labels lie on its grid. The file is placed by the transforms if both have
    one, and must otherwise have the image's size.
    """
    file = _open(Path(path), image)
    return file.mask(number_file(file.regions))


def is_mask(path: FileName) -> bool:
    """Whether a file is marked as holding classes, as those of `write_mask` are.

    A .npy and a 16-bit PNG have no such mark.
    """
    storage = open_header(Path(path), None)[0].storage
    return storage.is_mask or (storage.palette is not None and is_own_palette(storage.palette))


class OnDemand(Sequence[Any]):
    """Items that are read each time they are asked for, so that any number fit in memory."""

    def __init__(self, read: Callable[[int], Any], count: int) -> None:
        self._read, self._count = read, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._read(range(self._count)[index])


def read_masks(
    paths: Sequence[FileName], image_of: Callable[[int], Image | None] = lambda _: None
) -> Sequence[Mask]:
    """Read a set of masks, so that a class has the same number in every one.

    `image_of` gives the image that goes with the mask at an index.
    """

    def open_at(index: int) -> _MaskFile:
        return _open(Path(paths[index]), image_of(index))

    legends = [(Path(path), open_at(at).regions.legend()) for at, path in enumerate(paths)]
    numbering = number_set(legends)
    return OnDemand(lambda index: open_at(index).mask(numbering), len(paths))


def read_strokes(path: FileName, image: Image | None = None) -> Mask:
    """Read strokes as a mask in which 0 is unmarked, whatever they were painted on.

    Those of one frame serve all the frames of an image.
    """
    file = _open(Path(path), image, len(image.frame_axes) if image else None)
    regions = file.regions
    if regions.nodata is not None:
        labels = np.where(regions.labels == regions.nodata, 0, regions.labels)
        regions = regions._replace(labels=labels, colours={0: BLACK} | regions.colours, nodata=None)
    strokes = _strokes(regions)
    return replace(strokes, labels=file.placed(strokes.labels, 0))


def read_missing(path: FileName, image: Image | None = None) -> Array:
    """Return the marked pixels: all but black in a grey file, and the painted ones in any other.

    A large file that goes with a lazy `image` is read lazily, and marks all but black.
    """
    path = Path(path)
    if image is not None and is_lazy(image.array) and is_large(path):
        overlay = alignment.with_image_grid(
            path, read_overlay(path, lazy=True), image, 2
        ).displayed()
        is_marked: Array = overlay.array != 0
        return np.any(is_marked, axis=-1) if overlay.has_channels else is_marked
    file = _open(path, image, 2)
    regions = file.regions
    if all(is_grey(colour) and colour != CLEAR for colour in regions.colours.values()):
        marked = [label for label, colour in regions.colours.items() if colour != BLACK]
        return file.placed(np.isin(regions.labels, marked), 0).astype(bool)
    return file.placed(_strokes(regions).labels != 0, 0).astype(bool)


def _strokes(regions: Regions) -> Mask:
    background = _background(regions)
    if regions.kind == "colours" or background not in (0, None):
        colours = regions.colours | ({} if background is None else {background: CLEAR})
        regions = regions._replace(colours=colours, kind="colours")
    numbering = number_file(regions)
    return Mask(numbering.labels(regions), numbering.colours, regions.nodata)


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
    is_sheet = counts.max() > counts.sum() * (0.5 if len(counts) > 2 else 0.8)
    is_white = all(255 - SAME_PAINT <= value <= 255 for value in regions.colours[by_area[0]])
    if is_sheet and (is_white or (regions.kind == "colours" and BLACK not in label_of)):
        return by_area[0]
    return label_of.get(BLACK)


def write_mask(
    path: FileName,
    labels: ArrayLike,
    colours: Mapping[int, Colour] | None = None,
    like: Image | None = None,
    *,
    overwrite: bool = True,
    classes: Collection[int] | None = None,
    compute: Compute | None = None,
) -> None:
    """Write integer labels so that they read back the same, and a viewer shows them in colour.

    Parameters
    ----------
    path, overwrite, compute
        As for `write`. A lossy format is refused.
    labels
        Integers on the grid of `like`. They may be lazy, or masked where there is no data.
    colours : mapping of int to (red, green, blue), optional
        For some classes, in place of gridcrf's own.
    like : Image, optional
        The mask takes its geometry and its no-data, and none of its other metadata.
    classes : optional
        Those that lazy labels may hold, so that they need not be computed to find out.
    """
    if split_name(path)[1] not in suffixes("mask"):
        raise ValueError(
            f"cannot write {path}: a mask's name ends in {', '.join(suffixes('mask'))}"
        )
    array: Any = labels if is_lazy(labels) else maskable_array("labels", labels)
    like = like or Image(np.ma.getdata(array), "ZYX"[-array.ndim :].rjust(array.ndim, "T"))
    if array.dtype.kind not in "biu" or array.shape != like.grid:
        came = f"{array.dtype} of shape {array.shape}"
        raise ArgumentError("labels", f"must be integers of shape {like.grid}, got {came}")
    void: Any = like.nodata_pixels()
    if isinstance(array, np.ma.MaskedArray):
        void, array = array.mask if void is None else array.mask | void, array.filled(0)
    known = array if classes is None else np.array([*classes])
    low, high, nodata = int(known.min()), int(known.max()), None
    if void is not None:
        high = nodata = next(code for code in (255, 2**16 - 1, high + 1) if code > high)
        array = np.where(void, np.min_scalar_type(nodata).type(nodata), array)
    image = _in_least_dtype(Path(path), like.derived(array, nodata), low, high, colours or {})
    write(path, image, overwrite=overwrite, compute=compute)
    if nodata is not None and format_by_suffix(path) is not TIFF:
        warn(path, f"{nodata} stands for no data")


def _in_least_dtype(
    path: Path, mask: Image, low: int, high: int, colours: Mapping[int, Colour]
) -> Image:
    """With a palette, if the format has one and it holds the classes from `low` to `high`."""
    suffix = split_name(path)[1]
    if suffix == ".npy":
        return mask
    dtype = np.promote_types(np.min_scalar_type(low), np.min_scalar_type(high))
    mask = replace(
        mask, array=mask.array.astype(dtype), storage=replace(mask.storage, is_mask=True)
    )
    if suffix not in (".png", ".bmp", *TIFF.suffixes):
        return mask
    if dtype == np.uint8:
        palette = PALETTE.copy()
        for label in (label for label in colours if 0 <= label < len(palette)):
            palette[label] = colours[label]
        return replace(mask, storage=replace(mask.storage, palette=palette))
    if suffix == ".bmp" or (suffix == ".png" and dtype != np.uint16):
        raise ValueError(f"{path} cannot hold classes from {low} to {high}; write a .tif or .npy")
    warn(path, f"no palette holds classes {low} to {high}, so they are {dtype} greys")
    return mask
