"""Write pictures in the format that a name asks for, converting only what it cannot hold."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridcrf._extras import require_extra
from gridcrf.io._depth import Pixels, full_scale, rescale, value_range
from gridcrf.io._everyday import write_everyday
from gridcrf.io._names import NIFTI_SUFFIXES, TIFF_SUFFIXES, is_ome, is_zarr, suffix_of
from gridcrf.io._picture import Picture
from gridcrf.support import atomic_write


class _Format(NamedTuple):
    """What a one-page format can hold. Its dtypes go from shallow to deep."""

    name: str
    dtypes: tuple[str, ...]
    channels: tuple[int, ...] = (1, 3)
    alpha: bool = False
    icc: bool = False
    max_side: int = 2**31 - 1


_JPEG = _Format("JPEG", ("uint8",), icc=True, max_side=65500)
_FORMATS = {
    ".png": _Format("PNG", ("bool", "uint8", "uint16"), alpha=True, icc=True),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".webp": _Format("WEBP", ("uint8",), alpha=True, icc=True, max_side=16383),
    ".bmp": _Format("BMP", ("bool", "uint8")),
    ".gif": _Format("GIF", ("uint8",), alpha=True, max_side=65535),
    ".pbm": _Format("PPM", ("bool",), channels=(1,)),
    ".pgm": _Format("PPM", ("uint8", "uint16"), channels=(1,)),
    ".ppm": _Format("PPM", ("uint8", "uint16"), channels=(3,)),
    ".pnm": _Format("PPM", ("bool", "uint8", "uint16")),
    ".pfm": _Format("PPM", ("float32",), channels=(1,)),
}
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)

_Tell = Callable[[str], None]


def check_fits(path: Path, pictures: list[Picture]) -> None:
    """Raise if no conversion would get `pictures` into the format of `path`."""
    suffix, first = suffix_of(path), pictures[0]
    if suffix not in TIFF_SUFFIXES and len(pictures) > 1:
        raise ValueError(f"{path} cannot hold pages of different sizes or kinds; write a .tif file")
    if suffix not in _FORMATS:
        return
    if first.leading:
        excess = f"{math.prod(first.grid[:-2])} pages"
    elif first.channels not in (1, 3) and first.coding != "cmyk":
        excess = f"{first.channels} channels"
    elif max(first.shape) > _FORMATS[suffix].max_side:
        excess = f"a side of {max(first.shape)} pixels"
    else:
        return
    raise ValueError(f"{path} cannot hold {excess}; write a .tif or .npy file")


def write_pictures(path: Path, pictures: list[Picture]) -> list[str]:
    """Write `pictures` to `path`, and return a note on each conversion that its format needed."""
    check_fits(path, pictures)
    suffix, first = suffix_of(path), pictures[0]
    # The writers' libraries are slow to import.
    if is_zarr(path):
        require_extra("dask", path)
        from gridcrf.io._lazy import save_pictures

        return save_pictures(path, pictures)
    changes: list[str] = []
    with atomic_write(path) as stream:
        if suffix == ".npy":
            np.save(stream, _as_array(first))
        elif suffix in _FORMATS:
            write_everyday(
                stream, _fitted(first, _FORMATS[suffix], changes.append), _FORMATS[suffix].name
            )
        elif suffix in NIFTI_SUFFIXES:
            from gridcrf.io._nifti import write_nifti

            write_nifti(stream, first, is_compressed=suffix.endswith(".gz"))
        else:
            from gridcrf.io._tiff_writing import write_tiff

            write_tiff(stream, [_for_tiff(p, changes.append) for p in pictures], is_ome(path))
    converted = [f"{path}: a {suffix} file {change}." for change in dict.fromkeys(changes)]
    return losses(path, first) + converted


def write_image(path: Path, picture: Picture) -> list[str]:
    """Write one picture, as `write_pictures` does."""
    return write_pictures(path, [picture])


def array_axes(picture: Picture) -> str:
    """The order of the axes in a bare array: as they came, or else with colours last."""
    if {"NPY", "ZARR", "NIFTI"} & picture.native.keys():
        return picture.stored + "".join(a for a in picture.axes if a not in picture.stored)
    return picture.stored_axes.replace("S", "") + "S" * ("S" in picture.axes)


def _as_array(picture: Picture) -> Pixels:
    axes = array_axes(picture)
    array = picture.samples(axes)
    if picture.is_derived or {"NPY", "NIFTI"} & picture.native.keys() or axes.find("Y") < 2:
        return array
    pages = array.reshape(-1, *array.shape[axes.index("Y") :])
    return pages if len(pages) > 1 else pages[0]


def losses(path: Path, picture: Picture) -> list[str]:
    """A note on each thing that the picture's source said, and that `path` does not."""
    suffix, store = suffix_of(path), picture.native.get("ZARR")
    lacking = {}  # By name, the format that would keep it.
    if picture.is_map and suffix not in TIFF_SUFFIXES:
        lacking["georeference"] = ".tif"
    elif "NIFTI" in picture.native and suffix not in NIFTI_SUFFIXES:
        lacking["affine"] = ".nii.gz"
    elif picture.spacing.unit and (suffix in _FORMATS or suffix == ".npy"):
        lacking["pixel size"] = ".tif"
    if store and "scale_factor" in store.attributes and not (is_zarr(path) or picture.is_derived):
        lacking["scale_factor"] = ".zarr"
    has_code = picture.nodata is not None and math.isfinite(picture.nodata) and not is_zarr(path)
    has_mask = picture.hidden is not None and picture.alpha is None
    if (has_code or has_mask) and not picture.is_derived and suffix not in TIFF_SUFFIXES:
        lacking["mark for no data"] = ".tif"
    notes = [
        f"{path}: a {suffix} file holds no {name}, so that was left out; a {keeper} keeps it."
        for name, keeper in lacking.items()
    ]
    return notes + [f"{path}: the input's {part} were not copied." for part in picture.unread]


def _fitted(picture: Picture, form: _Format, tell: _Tell) -> Picture:
    if picture.coding == "cmyk" and form.name != "JPEG":
        tell("holds no CMYK, so the colours were converted to RGB")
    if picture.coding != "plain" and (picture.coding, form.name) != ("cmyk", "JPEG"):
        picture = picture.displayed()
    if picture.pixels.shape[2:] == (1,):
        picture = replace(picture, pixels=picture.pixels[..., 0])
    picture = _fit_channels(picture, form, tell)
    if picture.alpha is not None and not form.alpha:
        picture = _on_white(picture, picture.alpha, tell)
    picture = _fit_depth(picture, form, tell)
    if picture.icc and not form.icc:
        tell("holds no colour profile, so that was left out")
    return _for_gif(picture, tell) if form.name == "GIF" else picture


def _for_tiff(picture: Picture, tell: _Tell) -> Picture:
    if picture.pixels.dtype != np.bool_:
        return picture
    return _fit_depth(picture, _Format("TIFF", ("bool", "uint8")), tell)


def _for_gif(picture: Picture, tell: _Tell) -> Picture:
    if picture.alpha is None:
        if picture.channels == 3:
            tell("holds 256 colours, so the colours were reduced")
        return picture
    tell("holds 256 colours and no partial transparency, so both were reduced")
    opaque = picture.alpha >= 128
    # Pillow keeps transparency only from RGBA, and only for one colour.
    pixels = np.broadcast_to(np.atleast_3d(picture.pixels), (*picture.shape, 3)) * opaque[..., None]
    return replace(picture, pixels=pixels, alpha=opaque * np.uint8(255))


def _fit_channels(picture: Picture, form: _Format, tell: _Tell) -> Picture:
    pixels = picture.pixels
    if picture.channels in form.channels or picture.coding == "cmyk":
        return picture
    if picture.channels == 1:
        return replace(picture, pixels=np.dstack([pixels] * 3))
    tell("holds no colour, so the picture was converted to grey")
    return replace(picture, pixels=_as_dtype(pixels @ _LUMA, pixels))


def _on_white(picture: Picture, alpha: Pixels, tell: _Tell) -> Picture:
    pixels = picture.pixels
    clear = 1 - alpha / np.float32(full_scale(alpha.dtype))
    if clear.any():
        tell("holds no transparency, so the picture was laid on white")
        clear = clear if pixels.ndim == 2 else clear[..., None]
        white = 0 if picture.coding == "cmyk" else value_range(pixels)[1]
        pixels = _as_dtype(pixels * (1 - clear) + white * clear, pixels)
    return replace(picture, pixels=pixels, alpha=None)


def _as_dtype(values: Pixels, like: Pixels) -> Pixels:
    return (values if like.dtype.kind == "f" else values.round()).astype(like.dtype)


def _fit_depth(picture: Picture, form: _Format, tell: _Tell) -> Picture:
    pixels, alpha = picture.pixels, picture.alpha
    one_bit = pixels.dtype == np.bool_
    if pixels.dtype.name in form.dtypes and not (one_bit and picture.axes[-1] == "S"):
        return picture
    dtype = np.dtype("uint8" if one_bit and "uint8" in form.dtypes else form.dtypes[-1])
    if (absent := picture.absent()) is not None:
        pixels = np.where(absent, np.nan, pixels)
    low, high = value_range(pixels)
    lacks = f"holds no {picture.pixels.dtype} values, so"
    if dtype.kind == "b":
        tell(f"{lacks} those above {(low + high) / 2:g} became white and the rest black")
        pixels = pixels > (low + high) / 2
    elif dtype.kind == "f" or (pixels.dtype.kind in "iu" and 0 <= low < high <= full_scale(dtype)):
        tell(f"{lacks} they were stored as {dtype}")
        pixels = pixels.astype(dtype)
    else:
        tell(f"{lacks} {low:g} to {high:g} was scaled to {dtype}, 0 to {full_scale(dtype)}")
        pixels = rescale(pixels, (low, high), dtype)
    if alpha is not None:
        alpha = rescale(alpha, (0, full_scale(alpha.dtype)), dtype)
    return replace(picture, pixels=pixels, alpha=alpha)
