"""Read any image file, whatever its name says it is, or say why not."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import UnidentifiedImageError

from gridcrf._extras import require_extra
from gridcrf.io import _axes as axes
from gridcrf.io._alpha import looks_like_alpha
from gridcrf.io._axes import UNNAMED, Spacing, UnreadableError
from gridcrf.io._depth import Pixels
from gridcrf.io._everyday import read_everyday
from gridcrf.io._names import is_zarr
from gridcrf.io._options import AS_STORED, Reading
from gridcrf.io._picture import Picture
from gridcrf.io._stored import Stored, check_size

Loader = Callable[[Stored], Pixels]

_NPY_MAGIC = b"\x93NUM"
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# That of gzip, or the length of a header of either version, in either byte order.
_NIFTI_MAGIC = (b"\x1f\x8b", b"\x5c\x01\0\0", b"\0\0\x01\x5c", b"\x1c\x02\0\0", b"\0\0\x02\x1c")


def read_pictures(
    path: Path, reading: Reading = AS_STORED, load: Loader | None = None
) -> list[Picture]:
    """Return a file's contents, upright, in the coding and depth that the file uses.

    There is one picture, unless pages differ in size or kind. `load` may make the pixels lazy.
    """
    found = open_header(path)
    with explained(path):
        found = [_relettered(each, reading) for each in found or [read_everyday(path)]]
        if load is None:
            values = sum(math.prod(each.array.shape) for each in found)
            check_size(sum(each.pixel_count for each in found), values)
        return [_arranged(each, load or _in_memory, reading) for each in found]


def read_picture(path: Path, reading: Reading = AS_STORED, load: Loader | None = None) -> Picture:
    """Return the contents of a file whose pages are all alike."""
    first, *others = read_pictures(path, reading, load)
    if others:
        raise ValueError(
            f"{path} has pages of different sizes or kinds; save them as several files"
        )
    return first


def read_image(path: Path) -> Picture:
    """Return a file of one picture as a viewer would show it: grey, RGB or measured channels."""
    picture = read_picture(path)
    if picture.leading:
        raise ValueError(f"{path} holds {picture.summary()}, but one picture is needed here")
    return picture.displayed()


def open_header(path: Path) -> list[Stored]:
    """What the header says, for a format whose pixels can wait. For any other, nothing."""
    # The readers' libraries are slow to import.
    if is_zarr(path):
        path.stat()
        require_extra("dask", path)
        from gridcrf.io._zarr_reading import open_zarr

        with explained(path):
            return [open_zarr(path)]
    with path.open("rb") as stream:
        magic = stream.read(4)
    with explained(path):
        if not magic:
            raise UnreadableError("is empty")
        if magic == _NPY_MAGIC:
            return [_open_array(path)]
        if magic in _TIFF_MAGIC:
            from gridcrf.io._tiff_reading import open_tiff

            return open_tiff(path)
        if magic.startswith(_NIFTI_MAGIC):
            from gridcrf.io._nifti import open_nifti

            return [open_nifti(path)]
    return []


def check_same_size(path: Path, found: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Raise, naming both sizes, unless the grid that was `found` in `path` is its image's."""
    if found != expected:
        sizes = ["x".join(map(str, grid[::-1])) for grid in (found, expected)]
        names = "width x height" + " x pages" * (max(len(found), len(expected)) > 2)
        raise ValueError(f"{path} is {sizes[0]} pixels, but the image is {sizes[1]} ({names})")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn a failure to decode `path` into a ValueError that names the file and the cause."""
    try:
        yield
    except UnreadableError as error:
        raise ValueError(f"{path} {error}") from error
    except UnidentifiedImageError as error:
        raise ValueError(
            f"{path} is damaged, or is not a PNG, JPEG, TIFF, WebP, BMP, GIF, Netpbm, NIfTI or "
            ".npy image"
        ) from error
    except MemoryError:
        raise
    except Exception as error:  # Decoders raise anything, from SyntaxError to struct.error.
        raise ValueError(
            f"{path} cannot be read, and may be damaged or cut short: {error}"
        ) from error


def _open_array(path: Path) -> Stored:
    array = np.lib.format.open_memmap(path, mode="r")
    if array.dtype.kind not in "biuf" or array.ndim < 2 or array.size == 0:
        raise UnreadableError(
            f"holds {array.dtype} of shape {array.shape}, but an image is real numbers of "
            "shape (H, W) or (H, W, C), or a stack of those"
        )
    letters = "PYXS" if array.ndim == 4 else axes.guessed(array.shape)
    return Stored.of(array, letters, is_guess=True, native={"NPY": None})


def _in_memory(found: Stored) -> Pixels:
    array = found.array
    copy = True if isinstance(array, np.memmap) else None
    return np.array(np.asarray(array), array.dtype.newbyteorder("="), copy=copy)


def _relettered(found: Stored, reading: Reading) -> Stored:
    about, shape = found.about, found.array.shape
    letters = axes.chosen(about.stored, shape, about.is_guess, reading)
    spacing, remarks = about.spacing, about.remarks
    if reading.spacing:
        sizes = dict(zip("XYZ", reading.spacing[::-1], strict=False))
        unit = axes.symbol(reading.unit) or spacing.unit
        kept = {axis: axes.converted(x, spacing.unit, unit) for axis, x in spacing.sizes.items()}
        spacing = Spacing(kept | sizes, unit)
    if reading.axes is None and reading.volume is None and letters == about.stored:
        remarks += _doubts(found)
    if "S" not in letters and "S" in about.stored:
        found, about = found._replace(has_alpha=False), replace(about, coding="plain")
    return found._replace(about=replace(about, stored=letters, spacing=spacing, remarks=remarks))


def _doubts(found: Stored) -> tuple[str, ...]:
    sizes, about = found.sizes, found.about
    unnamed = "it does not name its axes, and is read as {}; see --volume and --axes"
    pages = math.prod(size for axis, size in sizes.items() if axis in UNNAMED)
    if pages > 1:
        return (unnamed.format(f"{pages} separate pages"),)
    if about.is_guess and sizes.get("S", 1) > 4:
        return (unnamed.format(f"one picture of {sizes['S']} channels"),)
    if "NIFTI" in about.native and about.stored == "XYZT" and sizes["T"] > 1:
        return ("its fourth axis is read as time; if it holds channels, pass --axes XYZC",)
    # tifffile labels the pages of any stack so, unless it is told otherwise.
    if sizes.get("C", 1) > 4 and sizes.get("Z", 1) == 1 and not any(about.channel_names):
        return (f"it says that its {sizes['C']} pages are channels; see --volume and --pages",)
    return ()


def _arranged(found: Stored, load: Loader, reading: Reading) -> Picture:
    """Frames first, then depth, row, column and channel. Axes of length 1 go."""
    about, is_paged = found.about, reading.volume is False
    live = "".join(axis for axis, size in found.sizes.items() if size > 1)
    channel = "S" if "S" in live else "C" if "C" in live and not is_paged else ""
    leading = "".join(sorted(set(live) - {"Y", "X", channel}, key=f"T{UNNAMED}CZ".index))
    samples = axes.rearranged(load(found), about.stored, leading + "YX" + channel)
    is_volume, remarks = "Z" in leading and not is_paged, about.remarks
    if is_volume and about.spacing.sizes and "Z" not in about.spacing.sizes:
        remarks += ("it gives no distance between slices, so voxels are cubes; see --spacing",)

    hidden = None
    if found.valid is not None:
        hidden = np.broadcast_to(load(found.valid) == 0, samples.shape[: len(leading) + 2])
    has_alpha, of_alpha = _alpha_verdict(found, samples)
    picture = replace(
        about,
        leading=leading,
        is_volume=is_volume,
        hidden=hidden,
        remarks=remarks + of_alpha,
        orientation=1,
    )
    return picture.with_samples(samples, has_alpha).upright(about.orientation)


def _alpha_verdict(found: Stored, samples: Pixels) -> tuple[bool, tuple[str, ...]]:
    """Whether the last band is alpha, and a remark if that is open to doubt."""
    if found.has_alpha is False or found.about.palette is not None:
        return bool(found.has_alpha), ()
    band, is_alpha = f"band {samples.shape[-1]}", looks_like_alpha(samples[..., -1])
    if found.has_alpha is None and is_alpha:
        return True, (f"{band} is alpha, and counts for nothing",)
    if found.has_alpha is None:
        return False, (f"{band} is taken as a channel, though it is tagged as alpha",)
    doubt = f"{band} is left out as alpha; if it is a measurement, save it as TIFF"
    return True, () if is_alpha else (doubt,)
