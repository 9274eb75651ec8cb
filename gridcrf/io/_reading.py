"""Read any image file: find its format, settle its axes, and turn it upright."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gridcrf._extras import require_extra
from gridcrf.io import _stored
from gridcrf.io._alpha import looks_like_alpha
from gridcrf.io._axes import UNNAMED, Array, rearranged, turned
from gridcrf.io._folders import dicom_files
from gridcrf.io._image import Image, without_palette
from gridcrf.io._messages import UnreadableError, explained, remark
from gridcrf.io._overrides import check_options, with_chosen_axes, with_spacing
from gridcrf.io._registry import (
    DICOM,
    NIFTI,
    NPY,
    TIFF,
    ZARR,
    FileName,
    Format,
    format_by_contents,
    is_zarr,
    split_name,
    suffixes,
    why_unreadable,
)
from gridcrf.io._samples import samples, with_samples
from gridcrf.io._stored import StoredImage, check_size
from gridcrf.io._transform import upright
from gridcrf.io._world_file import read_world_file

LARGE_IF_TILED = 50_000_000  # Pixels in one frame.


def read(
    path: FileName,
    *,
    axes: str | None = None,
    volume: bool | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    series: str | None = None,
    lazy: bool = False,
) -> Image:
    """Read an image, a volume or a series, upright and in the file's own dtype.

    The format is told from the contents. A palette is replaced by its colours.

    Parameters
    ----------
    path
        A file, a Zarr store, or a folder that holds a DICOM series.
    axes : str, optional
        The file's axes in its own order, such as ``"ZCYX"``, if it names none or the wrong ones.
    volume : bool, optional
        Whether the pages are one volume, or separate pictures. By default the file decides.
    spacing : (y, x) or (z, y, x), optional
        A pixel's size, in place of the file's. Three sizes make the pages a volume.
    unit : str, optional
        That of `spacing`, such as ``"um"``.
    series : str, optional
        The number or description of one of several DICOM series, or an array's name in a .npz.
    lazy : bool
        Return Dask arrays, which read a TIFF or a Zarr store a chunk at a time.

    Raises
    ------
    ValueError
        If the file is damaged, too large, or of another kind. The message says which.
    """
    options: Any = {"spacing": spacing, "unit": unit, "series": series, "lazy": lazy}
    runs = _read_runs(Path(path), axes=axes, volume=volume, **options)
    return without_palette(_only(path, runs))


def read_all(path: FileName, **options: Any) -> list[Image]:
    """Like `read`, for a TIFF whose pages differ in size or kind: an image for each run of them."""
    return list(map(without_palette, _read_runs(Path(path), **options)))


def read_overlay(path: Path, lazy: bool = False) -> Image:
    """Read a mask or a prediction. A palette stays, and its image will settle doubtful axes."""
    return _only(path, _read_runs(path, lazy=lazy, is_overlay=True))


def _only(path: FileName, runs: list[Image]) -> Image:
    first, *others = runs
    if others:
        raise ValueError(
            f"{path} has pages of different sizes or kinds; save them as several files"
        )
    return first


def is_large(path: FileName) -> bool:
    """Whether a file is best read with ``lazy=True``. It is told from the header."""
    form = _format_of(Path(path))
    for found in open_header(Path(path), None) if form in (TIFF, ZARR) else []:
        is_tiled = form is ZARR or (found.pieces and found.pieces[1] != found.sizes["X"])
        frame = math.prod(found.sizes.get(axis, 1) for axis in "ZYX")
        if found.pixel_count > _stored.MAX_PIXELS or (is_tiled and frame > LARGE_IF_TILED):
            return True
    return False


def default_suffix(path: FileName, mask: bool = False) -> str:
    """The suffix for a result of this file, or for its `mask`: the plainest that loses nothing.

    It never raises for a bad file, which is reported when it is read.
    """
    path = Path(path)
    stem, suffix = split_name(path)
    if not mask and (is_zarr(path) or (suffix in suffixes("image") and not path.is_dir())):
        return ".zarr" if is_zarr(path) else path.name[len(stem) :]
    try:
        form = _format_of(path)
        if form.is_picture:
            return ".png" if mask and not read_world_file(path) else ".tif"
        found = open_header(path, None) if form is not DICOM or path.is_file() else []
    except (OSError, ValueError, ImportError):
        return ".png" if mask else ".tif"
    is_scan = all(each.transform and each.transform.space == "patient" for each in found)
    if form is NIFTI or (form is DICOM and is_scan):
        return suffix if suffix in NIFTI.suffixes else ".nii.gz"
    if mask and all(map(_is_plain_picture, found)):
        return ".png"
    return {ZARR.name: ".zarr", NPY.name: ".npy"}.get(form.name, ".tif")


def _is_plain_picture(found: StoredImage) -> bool:
    has_pages = found.pixel_count > found.sizes["Y"] * found.sizes["X"]
    native = found.metadata.native
    is_placed = getattr(native.get("TIFF"), "geo_tags", ()) or getattr(
        native.get("Zarr"), "axes", ()
    )
    return not (has_pages or is_placed or found.transform)


def _format_of(path: Path) -> Format:
    path.stat()
    if path.is_dir() and not is_zarr(path):
        if not dicom_files(path):
            raise IsADirectoryError(f"{path} is a folder, and holds no DICOM series")
        return DICOM
    if (form := format_by_contents(path)) is None:
        raise ValueError(f"{path} {why_unreadable(path)}")
    return form


def open_header(path: Path, series: str | None) -> list[StoredImage]:
    """Read the header. The pixels of an array format are left for later."""
    form = _format_of(path)
    module = form.load(path)
    with explained(path):
        found: list[StoredImage] = module.open_file(path, series)
    may_be_placed = "georeference" in form.keeps and found[0].transform is None
    placed = read_world_file(path) if may_be_placed else None
    return [
        replace(
            each,
            storage=replace(each.storage, path=path.resolve(), format=form.name),
            transform=each.transform or placed,
        )
        for each in found
    ]


def _read_runs(
    path: Path,
    *,
    axes: str | None = None,
    volume: bool | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    series: str | None = None,
    lazy: bool = False,
    is_overlay: bool = False,
) -> list[Image]:
    check_options(axes, spacing)
    if volume is None and spacing is not None and len(spacing) == 3:
        volume = True
    runs = open_header(path, series)
    if lazy:
        require_extra("dask", path)
    with explained(path):
        if not is_overlay:
            runs = [with_chosen_axes(each, axes, volume) for each in runs]
        if spacing is not None:
            runs = [with_spacing(each, tuple(spacing), unit) for each in runs]
        if not lazy:
            values = sum(math.prod(each.array.shape) for each in runs)
            check_size(sum(each.pixel_count for each in runs), values)
        return [_as_image(path, each, volume is False, lazy) for each in runs]


def _as_image(path: Path, found: StoredImage, by_page: bool, lazy: bool) -> Image:
    """Put frames first, then depth, row, column and channel. Other axes of length 1 go."""
    live = "".join(axis for axis, size in found.sizes.items() if size > 1)
    channel = "S" if "S" in live else "C" if "C" in live and not by_page else ""
    leading = "".join(sorted(set(live) - {"Y", "X", channel}, key=f"T{UNNAMED}CZ".index))
    remarks = found.remarks
    if "Z" in leading and not by_page:
        if found.depth_problem:
            raise UnreadableError(found.depth_problem)
        if found.transform and not found.transform.has_depth:
            remarks += ("it gives no distance between slices, so voxels are cubes; see --spacing",)

    array = rearranged(_load(path, found, lazy), found.storage.axes, f"{leading}YX{channel}")
    image = Image(array, f"{leading}YX", found.transform, found.metadata, None, found.nodata)
    image = replace(image, by_page=by_page, storage=found.storage)
    has_alpha, alpha_remarks = _alpha_verdict(found, array) if channel == "S" else (False, ())
    image = with_samples(image, array, has_alpha)
    if found.valid is not None:
        image = replace(
            image, hidden=np.broadcast_to(_load(path, found.valid, lazy) == 0, image.grid)
        )
    elif image.alpha is not None and image.is_map:  # On a map, transparency means no data.
        image = replace(image, hidden=image.alpha == 0)
    for text in remarks + alpha_remarks:
        remark(path, text)
    return _upright(image)


def _load(path: Path, found: StoredImage, lazy: bool) -> Array:
    if lazy:
        from gridcrf.io._chunks import read_in_chunks

        return read_in_chunks(path, found)  # type: ignore[no-any-return]
    array = np.asarray(found.array)
    is_borrowed = isinstance(found.array, np.memmap) or not array.flags.writeable
    return np.array(array, array.dtype.newbyteorder("="), copy=is_borrowed or None)


def _alpha_verdict(found: StoredImage, array: Array) -> tuple[bool, tuple[str, ...]]:
    """Whether the last band is alpha, and a remark if that is open to doubt."""
    if found.has_alpha is False or found.storage.palette is not None:
        return bool(found.has_alpha), ()
    band, is_alpha = f"band {array.shape[-1]}", looks_like_alpha(array[..., -1])
    if found.has_alpha is None and is_alpha:
        return True, (f"{band} is alpha, and counts for nothing",)
    if found.has_alpha is None:
        return False, (f"{band} is taken as a channel, though it is tagged as alpha",)
    doubt = f"{band} is left out as alpha; if it is a measurement, save it as TIFF"
    return True, () if is_alpha else (doubt,)


def _upright(image: Image) -> Image:
    """Undo the EXIF or TIFF orientation."""
    orientation, row_axis = image.storage.orientation, len(image.leading)
    if orientation == 1:
        return image
    hidden = None if image.hidden is None else turned(image.hidden, orientation, row_axis)
    array = turned(samples(image), orientation, row_axis)
    image = with_samples(replace(image, hidden=hidden), array, image.alpha is not None)
    metadata = image.metadata
    if orientation > 4:
        levels = tuple({**level, "X": level["Y"], "Y": level["X"]} for level in metadata.levels)
        metadata = replace(metadata, dpi=metadata.dpi and metadata.dpi[::-1], levels=levels)
    transform = image.transform and upright(image.transform, orientation, image.plane_shape)
    return replace(image, transform=transform, metadata=metadata)
