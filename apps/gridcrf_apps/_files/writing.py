"""Write pictures in the format that a name asks for, converting only what it cannot hold."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridcrf._atomic import atomic_write
from gridcrf_apps._files.depth import Pixels, full_scale, rescale, value_range
from gridcrf_apps._files.everyday import write_everyday
from gridcrf_apps._files.picture import Picture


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


def check_fits(path: Path, pages: list[Picture]) -> None:
    """Raise if no conversion would get `pages` into the format of `path`."""
    suffix, first = path.suffix.lower(), pages[0]
    if suffix == ".npy" and len({page.pixels.shape for page in pages}) > 1:
        raise ValueError(f"{path} cannot hold pages of different sizes; write a .tif file")
    if suffix not in _FORMATS:
        return
    if len(pages) > 1:
        excess = f"{len(pages)} pages"
    elif first.channels not in (1, 3) and first.coding != "cmyk":
        excess = f"{first.channels} channels"
    elif max(first.shape) > _FORMATS[suffix].max_side:
        excess = f"a side of {max(first.shape)} pixels"
    else:
        return
    raise ValueError(f"{path} cannot hold {excess}; write a .tif or .npy file")


def write_pages(path: Path, pages: list[Picture]) -> list[str]:
    """Write `pages` to `path`, and return a note on each conversion that its format needed."""
    check_fits(path, pages)
    suffix = path.suffix.lower()
    changes: list[str] = []
    with atomic_write(path) as stream:
        if suffix == ".npy":
            stacked = len(pages) > 1 or pages[0].native.get("NPY")
            arrays = [page.samples() for page in pages]
            np.save(stream, np.stack(arrays) if stacked else arrays[0])
        elif suffix in _FORMATS:
            picture = _fitted(pages[0], _FORMATS[suffix], changes.append)
            write_everyday(stream, picture, _FORMATS[suffix].name)
        else:
            from gridcrf_apps._files.tiff import write_tiff  # tifffile is slow to import.

            write_tiff(stream, [_for_tiff(page, changes.append) for page in pages])
    return [f"{path}: a {suffix} file {change}." for change in dict.fromkeys(changes)]


def write_image(path: Path, picture: Picture) -> list[str]:
    """Write one picture, as `write_pages` does."""
    return write_pages(path, [picture])


def write_cutout(path: Path, picture: Picture, keep: Pixels) -> list[str]:
    """Write `picture`, transparent wherever the (H, W) array `keep` is false."""
    pixels = picture.pixels
    opacity = full_scale(pixels.dtype) if picture.alpha is None else picture.alpha
    alpha = np.where(keep, opacity, 0).astype(pixels.dtype)
    return write_image(path, replace(picture, alpha=alpha, native={}))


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
    if pixels.dtype.name in form.dtypes and not (one_bit and picture.samples().ndim == 3):
        return picture
    dtype = np.dtype("uint8" if one_bit and "uint8" in form.dtypes else form.dtypes[-1])
    low, high = value_range(pixels)
    lacks = f"holds no {pixels.dtype} values, so"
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
