"""The cut-out of some classes: on transparency, on a backdrop, or on a plain value.

A cut-out is made to be shared. So it holds neither the pixels that were removed, nor any metadata
but its geometry and its colour profile.
"""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gridcrf
from gridcrf import io
from gridcrf.support import full_scale, value_range
from gridcrf_apps._backdrops import Backdrop, check_takes_backdrop, on_backdrop

Array = NDArray[Any]


def write_cutout(
    path: Path,
    image: io.Image,
    labels: Array,
    keep: Collection[int],
    soft: bool = True,
    *,
    backdrop: Backdrop | None = None,
    overwrite: bool = True,
) -> None:
    """Write the pixels of `image` whose labels are in `keep`."""
    kept, void = np.isin(labels, list(keep)), image.nodata_pixels()
    kept, image = kept if void is None else kept & ~void, image.anonymous()
    if backdrop is not None:
        check_takes_backdrop(image)
        white = value_range(image.array, image.white)[1]
        cutout = on_backdrop(_on_transparency(image, kept, soft), backdrop, white)
        io.write(path, cutout, overwrite=overwrite)
        return
    if _can_be_transparent(path, image):
        io.write(path, _on_transparency(image, kept, soft), overwrite=overwrite)
        return
    has_code = image.nodata is not None and (image.is_map or void is not None)
    background = image.nodata if image.nodata is not None and has_code else 0
    hidden = ~kept if image.is_map and not has_code else None
    cutout = replace(image, array=_only(image, image.array, kept, background), hidden=hidden)
    io.write(path, cutout, overwrite=overwrite)
    logging.getLogger("gridcrf").warning(
        "%s: it has no transparency, so the rest is %g.", path, background
    )


def may_be_soft(image: io.Image) -> bool:
    """Whether the colours may be changed in the fringe. Measurements, such as a map's, may not."""
    is_measured = image.transform or image.nodata is not None or image.has_separate_channels
    return not is_measured and image.array.dtype.kind != "b"


def _can_be_transparent(path: Path, image: io.Image) -> bool:
    suffix = io.split_name(path)[1]
    if image.leading or image.has_separate_channels or suffix in (".nii", ".nii.gz", ".zarr"):
        return False
    # GDAL takes a band for alpha only after one or three of 8 or 16 bits.
    is_photo = image.channels in (1, 3) and image.array.dtype.name in ("uint8", "uint16")
    return is_photo or not (image.is_map and suffix in (".tif", ".tiff")) or image.alpha is not None


def _only(image: io.Image, pixels: Array, kept: Array, background: float) -> Array:
    value = np.array(background).astype(pixels.dtype)
    return np.where(kept[..., None] if image.has_channels else kept, pixels, value)


def _on_transparency(image: io.Image, kept: Array, soft: bool) -> io.Image:
    pixels, dtype = image.array, image.array.dtype
    opacity = full_scale(dtype) if image.alpha is None else image.alpha
    if soft and may_be_soft(image):
        share = gridcrf.matte(image.filled(), kept)
        pixels = gridcrf.unmix(pixels, share)
        alpha = share * np.asarray(opacity, np.float64 if dtype.itemsize > 2 else np.float32)
        alpha = alpha if dtype.kind == "f" else alpha.round()
    else:
        alpha = np.where(kept, opacity, 0)
    # If a map has a value for no data, GDAL ignores alpha.
    background = image.nodata if image.is_map and image.nodata is not None else 0
    return replace(
        image, array=_only(image, pixels, alpha > 0, background), alpha=alpha.astype(dtype)
    )
