"""NumPy's .npy, and one array of a .npz, such as the softmax that nnU-Net saves."""

import math
import zipfile
from pathlib import Path

import numpy as np

from gridcrf.io._axes import guessed_axes
from gridcrf.io._image import Image
from gridcrf.io._messages import UnreadableError
from gridcrf.io._metadata import Storage
from gridcrf.io._samples import sample_axes, samples, stored_axes
from gridcrf.io._stored import Deferred, StoredImage, Target, check_numbers

_USUAL_NAMES = ("probabilities", "softmax")
_ARRAY_FORMATS = ("NumPy", "NIfTI", "Zarr")


def open_file(path: Path, series: str | None) -> list[StoredImage]:
    with path.open("rb") as stream:
        is_archive = stream.read(2) == b"PK"
    array = _member(path, series) if is_archive else np.lib.format.open_memmap(path, mode="r")
    check_numbers(array.shape, array.dtype)
    axes = "PYXS" if len(array.shape) == 4 else guessed_axes(array.shape)
    return [StoredImage(array, Storage(axes=axes, is_guess=True, is_array=True))]


def why_no_image(path: Path) -> str | None:
    """For a .npz in a folder of images. A damaged one counts as an image, and is reported."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "is a gridcrf model" if "header.npy" in archive.namelist() else None
    return None


def _member(path: Path, name: str | None) -> Deferred:
    if reason := why_no_image(path):
        raise UnreadableError(f"{reason}, and not an image")
    found = _headers(path)
    images = [key for key, (shape, _) in found.items() if len(shape) > 1 and math.prod(shape) > 16]
    usual = [key for key in _USUAL_NAMES if key in images] or images or list(found)
    chosen = usual if name is None else [name] * (name in found)
    if len(chosen) != 1:
        raise UnreadableError(f"holds the arrays {', '.join(found)}; choose one with --series NAME")

    def decode() -> np.ndarray:
        with np.load(path) as archive:
            return np.asarray(archive[chosen[0]])

    return Deferred(*found[chosen[0]], decode)


def _headers(path: Path) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    """Each array's shape and dtype, so that the size is checked before anything is inflated."""
    found, npy = {}, np.lib.format
    with zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(name) as stream:
                is_first = npy.read_magic(stream) == (1, 0)
                read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
                shape, _, dtype = read(stream)
            found[name.removesuffix(".npy")] = shape, dtype
    return found


def array_axes(image: Image) -> str:
    """The order of the axes in a bare array: as they came from one, or else with colours last."""
    axes, stored = sample_axes(image), image.storage.axes
    if image.storage.format in _ARRAY_FORMATS:
        return stored + "".join(axis for axis in axes if axis not in stored)
    return stored_axes(image).replace("S", "") + "S" * ("S" in axes)


def write_file(target: Target, images: list[Image]) -> None:
    [image] = images
    with target.open() as stream:
        np.save(stream, samples(image, array_axes(image)))
