"""The image to paint on, from a file, a Pillow image or an array."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from gridcrf import io
from gridcrf.support import ArgumentError, full_scale, plain_array
from gridcrf_apps._gui.painter.annotation import Array

_PLAIN_MODES = "1", "L", "I", "I;16", "I;16B", "I;16L", "F", "RGB"  # Of Pillow's.


def as_image(image: Any) -> io.Image:
    """One picture in the colours that a viewer would show, with its alpha apart from them."""
    if isinstance(image, str | os.PathLike):
        return _read(Path(image))
    if isinstance(image, PIL.Image.Image) and image.mode not in _PLAIN_MODES:
        if image.has_transparency_data:
            return _with_alpha(np.array(image.convert("RGBA")))
        image = image.convert("RGB")  # As an array, a palette image would be its indices.
    pixels = plain_array("image", image).copy()
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise ArgumentError("image", f"must have shape (H, W) or (H, W, C), got {pixels.shape}")
    return _with_alpha(pixels) if _is_rgba(pixels) else io.Image(pixels)


def _read(path: Path) -> io.Image:
    image = io.read(path)
    if image.leading:
        raise ValueError(
            f"{path} is a stack ({image.summary()}): paint on it in napari, or pass "
            "gridcrf segment its strokes with --scribbles FILE"
        )
    return image.displayed()


def _is_rgba(pixels: Array) -> bool:
    """A fourth channel is alpha, and no measurement, if it is mostly opaque where it is not 0."""
    if pixels.shape[2:] != (4,):
        return False
    last = pixels[..., 3]
    return bool(2 * np.count_nonzero(last == full_scale(pixels.dtype)) > np.count_nonzero(last))


def _with_alpha(rgba: Array) -> io.Image:
    return io.Image(np.ascontiguousarray(rgba[..., :3]), alpha=rgba[..., 3])
