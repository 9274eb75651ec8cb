"""Write an image in the format that its name asks for."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gridcrf._checks import ArgumentError, maskable_array
from gridcrf.io import _stored
from gridcrf.io._axes import guessed_axes, is_lazy
from gridcrf.io._conversion import for_array_format, for_picture_format, log_losses
from gridcrf.io._image import Image
from gridcrf.io._metadata import Storage
from gridcrf.io._registry import TIFF, ZARR, FileName, Format, format_by_suffix, suffixes
from gridcrf.io._samples import samples, with_samples
from gridcrf.io._stored import Compute, Target
from gridcrf.io._world_file import check_world_file, write_world_file

_SAMPLE, _FEW_VALUES = 100_003, 16


def write(
    path: FileName,
    array: ArrayLike | Image | Sequence[Image],
    like: Image | None = None,
    *,
    overwrite: bool = True,
    compute: Compute | None = None,
) -> None:
    """Write an array or an image. The file takes its name only when it is whole.

    What the format cannot hold is converted or left out, and a warning is logged for each.

    Parameters
    ----------
    path
        Its suffix chooses the format. ``.ome.tif`` and ``.ome.zarr`` ask for OME.
    array
        An array, which may be lazy; an `Image`; or, for a TIFF, a list of images.
    like : Image, optional
        The image that the array was made from, and whose axes and transform it takes. An array of
        its shape, in its dtype or in floats, is a new version of it and keeps all its metadata.
        Any other keeps only the geometry, and so does one with a few values, such as labels.
    overwrite : bool
        If false, an existing file is an error, even one that another process has just made.
    compute : callable, optional
        Computes a Dask collection, for example with a progress bar. By default `dask.compute`.
    """
    target = Target(Path(path), overwrite, compute)
    images = _as_images(array, like)
    form = _checked_format(target, images)
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(f"{path} already exists; pass --overwrite to replace it")
    if form not in (TIFF, ZARR):
        images = [_in_memory(target, images[0])]
    fit = for_picture_format if form.is_picture else for_array_format
    has_world_file = form.is_picture and "georeference" in form.keeps
    if has_world_file:
        check_world_file(target, images[0].transform)
    form.load(path).write_file(target, [fit(target, form, image) for image in images])
    if has_world_file:
        write_world_file(target, images[0].transform)
    log_losses(target, form, images[0])


def check_writable(path: FileName, image: Image | Sequence[Image] | None = None) -> None:
    """Raise what `write` would for this name and such an image, before the work is done."""
    _checked_format(Target(Path(path)), [image] if isinstance(image, Image) else image or [])


def _checked_format(target: Target, images: Sequence[Image]) -> Format:
    path, form = target.path, format_by_suffix(target.path)
    if form is None or not form.is_writable:
        raise ValueError(
            f"cannot write {path}: its name must end in {', '.join(suffixes('image'))}"
        )
    if form.extra:
        module = form.load(path)
    if form is ZARR:
        module.check_replaceable(path, [image.storage.path for image in images])
    elif path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file to write")
    if images[1:] and form is not TIFF:
        raise ValueError(f"{path} cannot hold pages of different sizes or kinds; write a .tif file")
    if images and (excess := _excess(form, images[0])):
        raise ValueError(f"{path} cannot hold {excess}; write a .tif or .zarr file")
    return form


def _excess(form: Format, image: Image) -> str | None:
    """What no conversion would get into the format."""
    if form not in (TIFF, ZARR) and math.prod(image.grid) > _stored.MAX_PIXELS:
        return "so many pixels"
    if not form.is_picture:
        return None
    if image.leading:
        return f"{math.prod(image.grid[:-2])} pages"
    if image.channels not in (1, 3) and image.storage.coding != "cmyk":
        return f"{image.channels} channels"
    side = max(image.plane_shape)
    return f"a side of {side} pixels" if side > form.max_side else None


def _as_images(given: Any, like: Image | None) -> list[Image]:
    images = list(given) if isinstance(given, list | tuple) else [given]
    if images and all(isinstance(each, Image) for each in images):
        if like is not None:
            raise ArgumentError("like", "goes with an array, and not with an Image")
        return images
    array = given if is_lazy(given) else maskable_array("array", given)
    hidden: Any = None
    if isinstance(array, np.ma.MaskedArray):
        array, hidden = array.data, np.ma.getmaskarray(array)
    image = _bare_image(array) if like is None else _image_like(array, like)
    if hidden is None:
        return [image]
    hidden = hidden.reshape(*image.grid, -1).any(axis=-1)
    return [replace(image, hidden=hidden if image.hidden is None else hidden | image.hidden)]


def _bare_image(array: Any) -> Image:
    """Axes are guessed as for a .npy file. A last axis of 4 is RGB and alpha."""
    if array.ndim < 2 or not array.size:
        raise ArgumentError(
            "array", f"must have two axes or more and no empty one, got {array.shape}"
        )
    axes = guessed_axes(array.shape)
    image = Image(array, axes, storage=Storage(axes=axes, is_guess=True))
    is_rgba = axes == "YXS" and array.shape[2] == 4 and array.dtype.name in ("uint8", "uint16")
    return with_samples(image, array, is_rgba)


def _image_like(array: Any, like: Image) -> Image:
    if not isinstance(like, Image):
        raise TypeError(f"like must be an Image from gridcrf.io.read, got {type(like).__name__}")
    is_alike = array.dtype == like.array.dtype or array.dtype.kind == "f"
    if array.shape == like.array.shape and is_alike and not _are_labels(array, like.array):
        return like.with_array(array)
    if like.grid not in (array.shape, array.shape[:-1]):
        raise ArgumentError(
            "array",
            f"must have the shape {like.grid} of `like`, with or without a last axis of channels, "
            f"got {array.shape}",
        )
    return like.derived(array)


def _are_labels(array: Any, source: Any) -> bool:
    """Whether it has a few values where its source has many, as a uint8 mask of a photo does."""
    if is_lazy(array) or is_lazy(source):
        return False
    step = array.size // _SAMPLE + 1
    own, given = (len(np.unique(each.flat[::step])) for each in (array, source))
    return own <= _FEW_VALUES and given > 4 * own + _FEW_VALUES


def _in_memory(target: Target, image: Image) -> Image:
    """Compute a lazy image, for a format that is written whole."""
    if not is_lazy(image.array):
        return image
    from gridcrf.io import _chunks

    with _chunks.scratch_folder(target.path) as folder:
        stored = _chunks.store(folder / "samples", samples(image), _chunks.SIDE, target.compute)
        image = with_samples(image, stored[...], image.alpha is not None)
    return image if image.hidden is None else replace(image, hidden=np.asarray(image.hidden))
