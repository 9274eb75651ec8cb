"""From the ways in which files code colours, to plain grey or RGB. The arrays may be lazy."""

import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gridcrf._image.levels import full_scale, rescale, value_range
from gridcrf.io._axes import Array, is_lazy


def inverted(pixels: Array) -> Array:
    """Swap black and white."""
    if pixels.dtype.kind != "f":
        return ~pixels
    extremes = np.array([float(np.nanmin(pixels)), float(np.nanmax(pixels))])
    return (sum(value_range(extremes)) - pixels).astype(pixels.dtype)


def unmultiplied(pixels: Array, alpha: Array) -> Array:
    """Divide premultiplied colours by their alpha."""
    dtype = pixels.dtype
    opacity = np.where(alpha > 0, alpha / np.float32(full_scale(dtype)), 1)
    plain = pixels / (opacity[..., None] if pixels.ndim > alpha.ndim else opacity)
    return (plain if dtype.kind == "f" else plain.round().clip(0, full_scale(dtype))).astype(dtype)


def cmyk_to_rgb(inks: Array, icc: bytes | None) -> Array:
    """8-bit sRGB, through the profile if there is one."""
    from PIL import Image, ImageCms

    def convert(block: Array) -> Array:
        size = block.shape[-2], math.prod(block.shape[:-2])
        data = rescale(block, (0, full_scale(block.dtype)), np.uint8).tobytes()
        image = Image.frombytes("CMYK", size, data)
        if icc is None:
            colours = np.asarray(image.convert("RGB"))
        else:
            profiles = io.BytesIO(icc), ImageCms.createProfile("sRGB")
            colours = np.asarray(ImageCms.profileToProfile(image, *profiles, outputMode="RGB"))
        return colours.reshape(*block.shape[:-1], 3)

    return per_pixel(convert, inks, 3, np.uint8)


def palette_colours(indices: Array, palette: Array, may_be_grey: bool) -> Array:
    """Look up each pixel's colour, or its grey level if all the colours in use are grey."""
    used = palette if is_lazy(indices) else palette[np.flatnonzero(np.bincount(indices.ravel()))]
    if may_be_grey and (used == used[:, :1]).all():
        return per_pixel(lambda block: palette[block, 0], indices[..., None], 1, np.uint8)[..., 0]
    return per_pixel(lambda block: palette[block[..., 0]], indices[..., None], 3, np.uint8)


def per_pixel(function: Callable[[Array], Array], pixels: Any, channels: int, dtype: Any) -> Array:
    """Apply a function from (..., C) to (..., channels), to a lazy array a chunk at a time."""
    if not is_lazy(pixels):
        return function(pixels)
    pixels = pixels.rechunk({pixels.ndim - 1: -1})
    chunks, meta = (*pixels.chunks[:-1], (channels,)), np.empty((0,) * pixels.ndim, dtype)
    lazy: Array = pixels.map_blocks(function, chunks=chunks, meta=meta)
    return lazy
