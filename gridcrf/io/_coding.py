"""From the ways in which files code colours, to plain grey or RGB."""

import io
import math

import numpy as np
from PIL import Image

from gridcrf.io._depth import Pixels, full_scale, rescale, value_range


def inverted(pixels: Pixels) -> Pixels:
    flipped = sum(value_range(pixels)) - pixels if pixels.dtype.kind == "f" else ~pixels
    return flipped.astype(pixels.dtype, copy=False)


def unmultiplied(pixels: Pixels, alpha: Pixels) -> Pixels:
    dtype = pixels.dtype
    opacity = np.where(alpha > 0, alpha / np.float32(full_scale(dtype)), 1)
    plain = pixels / (opacity[..., None] if pixels.ndim > alpha.ndim else opacity)
    return (plain if dtype.kind == "f" else plain.round().clip(0, full_scale(dtype))).astype(dtype)


def cmyk_to_rgb(inks: Pixels, icc: bytes | None) -> Pixels:
    from PIL import ImageCms

    inks = rescale(inks, (0, full_scale(inks.dtype)), np.uint8)
    image = Image.frombytes("CMYK", (inks.shape[-2], math.prod(inks.shape[:-2])), inks.tobytes())
    if icc is None:
        colours = np.asarray(image.convert("RGB"))
    else:
        profiles = io.BytesIO(icc), ImageCms.createProfile("sRGB")
        colours = np.asarray(ImageCms.profileToProfile(image, *profiles, outputMode="RGB"))
    return colours.reshape(*inks.shape[:-1], 3)
