"""Put a cut-out on a colour or on another picture."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from gridcrf import io
from gridcrf.support import full_scale, value_range

Backdrop = tuple[int, int, int] | Path  # A colour from 0 to 255, or a picture's file.


def check_takes_backdrop(image: io.Image) -> None:
    if image.leading or image.has_separate_channels or image.channels not in (1, 3):
        raise ValueError(f"a backdrop goes behind a grey or colour picture, not {image.summary()}")


def on_backdrop(cutout: io.Image, backdrop: Backdrop, white: float) -> io.Image:
    """The opaque picture that a viewer would show. A coloured backdrop makes a grey one RGB.

    `white` is its value in the picture that was cut.
    """
    assert cutout.alpha is not None
    dtype, metadata = cutout.array.dtype, cutout.metadata
    if isinstance(backdrop, Path):
        behind = _covering(_read(backdrop), cutout.plane_shape)
    else:
        behind = np.array([[backdrop]], np.float32) / 255
    if (behind == behind[..., :1]).all():
        behind = behind[..., :1]
    elif cutout.channels == 1:
        metadata = replace(metadata, icc=None)  # A grey profile does not fit RGB.
    alpha = (cutout.alpha / np.float32(full_scale(cutout.alpha.dtype)))[..., None]
    mixed = alpha * np.atleast_3d(cutout.array) + (1 - alpha) * (white * behind)
    mixed = (mixed if dtype.kind == "f" else mixed.round()).astype(dtype)
    mixed = mixed[..., 0] if mixed.shape[2] == 1 else mixed
    return replace(cutout, array=mixed, alpha=None, nodata=None, hidden=None, metadata=metadata)


def _read(path: Path) -> NDArray[Any]:
    """(H, W, 1 or 3) from 0 to 1. What is transparent becomes white."""
    picture = io.read(path).displayed()
    if picture.leading or picture.channels not in (1, 3):
        raise ValueError(f"{path} holds {picture.summary()}, but a backdrop is one picture")
    black, white = value_range(picture.array, picture.white)
    values = (np.atleast_3d(picture.filled()).astype(np.float32) - black) / (white - black)
    if picture.alpha is not None:
        values = 1 - (1 - values) * picture.alpha[..., None] / full_scale(picture.alpha.dtype)
    return np.nan_to_num(values).clip(0, 1).astype(np.float32)


def _covering(picture: NDArray[Any], shape: tuple[int, int]) -> NDArray[Any]:
    """The largest middle part that has the proportions of `shape`, resized to it."""
    scale = min(picture.shape[0] / shape[0], picture.shape[1] / shape[1])
    height, width = (max(1, round(scale * side)) for side in shape)
    top, left = (picture.shape[0] - height) // 2, (picture.shape[1] - width) // 2
    part = picture[top : top + height, left : left + width]
    method = cv2.INTER_AREA if scale >= 1 else cv2.INTER_CUBIC
    return np.atleast_3d(cv2.resize(part, shape[::-1], interpolation=method)).clip(0, 1)
