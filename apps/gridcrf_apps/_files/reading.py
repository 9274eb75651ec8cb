"""Read any image file, whatever its name says it is, or say why not."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import UnidentifiedImageError

from gridcrf_apps._files.depth import Pixels
from gridcrf_apps._files.everyday import read_everyday
from gridcrf_apps._files.picture import Picture, UnreadableError, check_size

_NPY_MAGIC = b"\x93NUM"
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_pages(path: Path) -> list[Picture]:
    """Return every page of a file, upright, in the coding and depth that the file uses."""
    magic = _magic(path)
    if magic == _NPY_MAGIC:
        return _array_pages(load_array(path))
    with explained(path):
        if not magic:
            raise UnreadableError("is empty")
        if magic in _TIFF_MAGIC:
            from gridcrf_apps._files.tiff import read_tiff  # tifffile is slow to import.

            return read_tiff(path)
        return [read_everyday(path)]


def is_tiff(path: Path) -> bool:
    """Say whether a file is a TIFF, by its contents."""
    return _magic(path) in _TIFF_MAGIC


def _magic(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(4)


def read_page(path: Path, shape: tuple[int, ...] | None = None) -> Picture:
    """Return the only page of a file, which must have the height and width in `shape`, if given."""
    picture = only_page(path, read_pages(path))
    if shape is not None:
        check_same_size(path, picture.shape, shape)
    return picture


def only_page(path: Path, pages: list[Picture]) -> Picture:
    """Return the page of a file that must have just one."""
    if len(pages) > 1:
        raise ValueError(f"{path} has {len(pages)} pages, but one image is needed here")
    return pages[0]


def read_image(path: Path) -> Picture:
    """Return a one-page file as a viewer would show it: grey, RGB or measured channels."""
    return read_page(path).displayed()


def load_array(path: Path) -> Pixels:
    """Return the array in a .npy file: (H, W), (H, W, C), or a stack of either."""
    with explained(path):
        array = np.lib.format.open_memmap(path, mode="r")
        if array.dtype.kind not in "biuf" or array.ndim not in (2, 3, 4) or array.size == 0:
            raise UnreadableError(
                f"holds {array.dtype} of shape {array.shape}, but an image is real numbers of "
                "shape (H, W) or (H, W, C), or a stack of those"
            )
        check_size(math.prod(array.shape[: 3 if is_stack(array.shape) else 2]), array.size)
        return np.array(array, dtype=array.dtype.newbyteorder("="), order="C")


def check_same_size(path: Path, found: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Raise, naming both sizes, unless what was `found` in `path` fits its image."""
    if found[:2] != expected[:2]:
        raise ValueError(
            f"{path} is {found[1]}x{found[0]} pixels, but the image is "
            f"{expected[1]}x{expected[0]} (width x height)"
        )


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn a failure to decode `path` into a ValueError that names the file and the cause."""
    try:
        yield
    except UnreadableError as error:
        raise ValueError(f"{path} {error}") from error
    except UnidentifiedImageError as error:
        raise ValueError(
            f"{path} is damaged, or is not a PNG, JPEG, TIFF, WebP, BMP, GIF, Netpbm or .npy image"
        ) from error
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise anything, from SyntaxError to struct.error.
        raise ValueError(
            f"{path} cannot be read, and may be damaged or cut short: {error}"
        ) from error


def _array_pages(array: Pixels) -> list[Picture]:
    stacked = is_stack(array.shape)
    return [Picture(page, native={"NPY": stacked}) for page in (array if stacked else [array])]


def is_stack(shape: tuple[int, ...]) -> bool:
    """Tell (N, H, W) from (H, W, C): channels are few, or at least not the width of an image."""
    if len(shape) != 3:
        return len(shape) == 4
    first, second, last = shape
    return last > 4 and first != second and (first < min(second, last) or second == last)
