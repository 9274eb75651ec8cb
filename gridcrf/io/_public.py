"""The public names, over the readers and writers."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from gridcrf.io import _names
from gridcrf.io._nodata import measured
from gridcrf.io._options import Reading
from gridcrf.io._picture import Picture
from gridcrf.io._reading import read_picture
from gridcrf.io._writing import write_image

FileName = str | os.PathLike[str]


class Image(Picture):
    """An image with its axes."""

    def __init__(self, pixels: Any, axes: str = "YX", **fields: Any) -> None:
        super().__init__(pixels, **{"leading": axes[: axes.index("Y")]} | fields)

    array = property(lambda self: self.pixels)
    plane_shape = property(lambda self: self.shape)
    metadata = property(lambda self: SimpleNamespace(**vars(self), text={}, time_step=None))
    transform = white = None
    filled = measured
    nodata_pixels = Picture.void


def read(path: FileName, *, axes: str | None = None, volume: bool | None = None) -> Image:
    return Image(**vars(read_picture(Path(path), Reading(volume, axes)).without_palette()))


def write(path: FileName, array: Any, like: Picture | None = None) -> None:
    for line in write_image(Path(path), replace(like or Picture(array), pixels=np.asarray(array))):
        logging.getLogger(__name__).warning(line)


def suffixes(kind: str) -> tuple[str, ...]:
    special = {"mask": _names.MASK_SUFFIXES, "cutout": _names.CUTOUT_SUFFIXES}
    return special.get(kind, _names.IMAGE_SUFFIXES)


def split_name(path: FileName) -> tuple[str, str]:
    return _names.stem_of(Path(path)), _names.suffix_of(Path(path))


def list_images(folder: Path) -> list[Path]:
    named = (path for path in folder.glob("[!.]*") if split_name(path)[1] in suffixes("readable"))
    if files := sorted(path for path in named if not _names.is_folder(path)):
        return files
    raise ValueError(f"there are no images in the folder {folder} (subfolders are not searched)")


def default_suffix(path: FileName, mask: bool = False) -> str:
    if not mask:
        return split_name(path)[1]
    image = read(path)
    return ".tif" if image.spacing.sizes or image.is_map or image.leading else ".png"
