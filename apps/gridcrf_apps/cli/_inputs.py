"""Open a command's image, in memory or in chunks, and say how it was understood."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gridcrf._extras import require_extra
from gridcrf.io._names import NIFTI_SUFFIXES, ZARR, is_zarr, suffix_of
from gridcrf.io._options import Reading
from gridcrf.io._picture import Picture
from gridcrf.io._reading import Loader, open_header, read_picture, read_pictures
from gridcrf.io._stored import MAX_PIXELS, Stored
from gridcrf_apps._terminal import note

ONLY_IN_MEMORY = "cannot go with a file this large, or with --scheduler, which work in chunks"
_LARGE_IF_TILED = 50_000_000
_ARRAYS = {"ZARR": ZARR, "NPY": ".npy"}


def loader_for(inputs: Sequence[Path], output: Path, scheduler: str | None) -> Loader | None:
    """None for work in memory. Raises if the work needs Dask and that is not installed."""
    large = [path for path in inputs if any(map(_is_large, open_header(path)))]
    if is_zarr(output):
        require_extra("dask", output)
    if scheduler is None and not large:
        return None
    require_extra("dask", large[0] if large else "--scheduler")
    from gridcrf.io._lazy import in_chunks

    return in_chunks


def _is_large(found: Stored) -> bool:
    if found.pieces is None:
        return False
    sizes = found.sizes
    is_tiled = "ZARR" in found.about.native or found.pieces[1] != sizes["X"]
    frame = math.prod(sizes.get(axis, 1) for axis in "ZYX")
    return found.pixel_count > MAX_PIXELS or (is_tiled and frame > _LARGE_IF_TILED)


def open_pictures(path: Path, reading: Reading, load: Loader | None = None) -> list[Picture]:
    """As the file codes them."""
    pictures = list(map(_hiding_clear, read_pictures(path, reading, load)))
    _announce(path, pictures)
    return [p if p.palette is None else _plain(path, p) for p in pictures]


def open_image(path: Path, reading: Reading, load: Loader | None = None) -> Picture:
    """As a viewer would show it: grey, RGB or measured channels."""
    picture = _hiding_clear(read_picture(path, reading, load))
    _announce(path, [picture])
    is_coded = picture.palette is not None or picture.coding != "plain"
    return _plain(path, picture).displayed() if is_coded else picture


def _announce(path: Path, pictures: Sequence[Picture]) -> None:
    for remark in dict.fromkeys(remark for picture in pictures for remark in picture.remarks):
        note(f"{path}: {remark}.")


def _hiding_clear(picture: Picture) -> Picture:
    """On a map, what is fully transparent has no data."""
    if picture.alpha is None or not picture.is_map:
        return picture
    return replace(picture, hidden=picture.alpha == 0)


def _plain(path: Path, picture: Picture) -> Picture:
    """Decoding colours needs them in memory."""
    if hasattr(picture.pixels, "compute"):
        if math.prod(picture.grid) > _LARGE_IF_TILED:
            kind = "palette" if picture.palette is not None else picture.coding
            raise ValueError(
                f"{path} has {kind} colours; to work in chunks, save it as grey or RGB"
            )
        return picture.with_samples(picture.samples().compute())  # type: ignore[attr-defined]
    return picture


def mask_suffix(source: Path, usual: str, keeps_place: bool = False) -> str:
    """The `usual` format for the mask of one picture, and otherwise its source's.

    With `keeps_place`, also for a picture with a pixel size or a place. Programs that call
    `segment` and `predict` rely on the name that a picture's mask has.
    """
    with suppress(OSError, ValueError):  # The job itself reports an unreadable file.
        for found in open_header(source):
            about, suffix = found.about, suffix_of(source)
            has_pages = found.pixel_count > found.sizes["Y"] * found.sizes["X"]
            if suffix in NIFTI_SUFFIXES:
                return suffix
            is_group = "ZARR" in about.native and about.native["ZARR"].group
            if has_pages or is_group or (keeps_place and (about.spacing.sizes or about.is_map)):
                return next((own for name, own in _ARRAYS.items() if name in about.native), ".tif")
    return usual
