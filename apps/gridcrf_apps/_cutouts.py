"""The cut-out of some classes: on a transparent ground, or where a format has none, on a value."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

import gridcrf
from gridcrf.io import Picture, write_image
from gridcrf.io._depth import Pixels, full_scale
from gridcrf.io._names import NIFTI_SUFFIXES, TIFF_SUFFIXES, is_zarr, suffix_of
from gridcrf.io._nodata import measured


def write_cutout(
    path: Path, image: Picture, labels: Pixels, keep: Collection[int], soft: bool = True
) -> list[str]:
    """Return a note on each conversion that the file's format needed."""
    kept, void = np.isin(labels, list(keep)), image.void()
    kept = kept if void is None else kept & ~void
    if _can_be_clear(path, image):
        return write_image(path, _on_clear(image, kept, soft))
    has_code = image.nodata is not None and (image.is_map or void is not None)
    ground = image.nodata if has_code else 0
    hidden = ~kept if image.is_map and not has_code else None
    cutout = replace(image, pixels=_on_ground(image, kept, ground), hidden=hidden)
    return [
        *write_image(path, cutout),
        f"{path}: it has no transparency, so the rest is {ground:g}.",
    ]


def may_be_soft(image: Picture) -> bool:
    """Whether the colours may be changed in the fringe. Measurements, such as a map's, may not."""
    is_measured = image.spacing.sizes or image.nodata is not None or "C" in image.axes
    return not is_measured and image.pixels.dtype.kind != "b"


def _can_be_clear(path: Path, image: Picture) -> bool:
    suffix = suffix_of(path)
    if image.leading or image.axes.endswith("C") or suffix in NIFTI_SUFFIXES or is_zarr(path):
        return False
    # GDAL takes a band for alpha only after one or three of 8 or 16 bits.
    is_photo = image.channels in (1, 3) and image.pixels.dtype.name in ("uint8", "uint16")
    return is_photo or not (image.is_map and suffix in TIFF_SUFFIXES) or image.alpha is not None


def _on_ground(image: Picture, kept: Pixels, ground: float | None) -> Pixels:
    value = np.array(ground).astype(image.pixels.dtype)
    return np.where(kept[..., None] if image.has_channels else kept, image.pixels, value)


def _on_clear(image: Picture, kept: Pixels, soft: bool) -> Picture:
    pixels, dtype = image.pixels, image.pixels.dtype
    opacity = full_scale(dtype) if image.alpha is None else image.alpha
    if soft and may_be_soft(image):
        share = gridcrf.matte(measured(image), kept)
        pixels = gridcrf.unmix(pixels, share)
        alpha = share * np.asarray(opacity, np.float64 if dtype.itemsize > 2 else np.float32)
        alpha = alpha if dtype.kind == "f" else alpha.round()
    else:
        alpha = np.where(kept, opacity, 0)
    if image.is_map and image.nodata is not None:  # With such a value, GDAL ignores alpha.
        pixels = _on_ground(image, kept, image.nodata)
    return replace(image, pixels=pixels, alpha=alpha.astype(dtype))
