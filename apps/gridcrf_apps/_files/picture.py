"""One page of an image file: its pixels, and all that must go back into the file with them."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from PIL import Image

from gridcrf_apps._files.depth import Pixels, full_scale, rescale, value_range

MAX_PIXELS = 500_000_000
MAX_CHANNELS_AT_MAX_PIXELS = 4


class UnreadableError(ValueError):
    """A sound file that is refused, with a reason that follows the file's name."""


@dataclass(frozen=True)
class Picture:
    """An upright image.

    Attributes
    ----------
    pixels
        (H, W) or (H, W, C), in the file's own depth, without alpha.
    alpha
        (H, W) opacity, in the dtype of the pixels.
    coding
        How to take the pixels. ``"plain"`` is grey, RGB or any number of measured channels,
        ``"inverted"`` is grey with 0 for white, and ``"premultiplied"`` is scaled by alpha.
    palette
        If given, the pixels are indices into this (N, 3) table of colours.
    icc, dpi, exif
        The colour profile, the resolution as (x, y), and the camera's data.
    lossy
        Whether the values have been through JPEG.
    native
        By the name of a format, what only that format's writer understands.
    """

    pixels: Pixels
    alpha: Pixels | None = None
    coding: Literal["plain", "cmyk", "inverted", "premultiplied"] = "plain"
    palette: Pixels | None = None
    icc: bytes | None = None
    dpi: tuple[float, float] | None = None
    exif: bytes | None = None
    lossy: bool = False
    native: Mapping[str, Any] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width."""
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def channels(self) -> int:
        """The number of channels, not counting alpha."""
        return 1 if self.pixels.ndim == 2 else int(self.pixels.shape[2])

    def samples(self) -> Pixels:
        """Return the pixels with alpha as their last channel, as files store them."""
        return self.pixels if self.alpha is None else np.dstack([self.pixels, self.alpha])

    def with_samples(self, samples: Pixels) -> "Picture":
        """Return the picture with other `samples`, laid out as its own are."""
        pixels, alpha = split_alpha(samples, self.alpha is not None)
        return replace(self, pixels=pixels, alpha=alpha)

    def without_palette(self) -> "Picture":
        """Replace palette indices by their colours, or by greys if all of those are grey."""
        if self.palette is None:
            return self
        pixels = self.palette[self.pixels]
        if self.icc is None and (pixels == pixels[..., :1]).all():  # A profile would be for RGB.
            pixels = pixels[..., 0]
        native = {name: kept for name, kept in self.native.items() if name != "TIFF"}
        return replace(self, pixels=pixels, palette=None, native=native)

    def displayed(self) -> "Picture":
        """Return the picture in plain coding, as a viewer would show it."""
        pixels, dtype = self.pixels, self.pixels.dtype
        if self.coding == "cmyk":
            return replace(self, pixels=_cmyk_to_rgb(pixels, self.icc), coding="plain", icc=None)
        if self.coding == "inverted":
            pixels = sum(value_range(pixels)) - pixels if dtype.kind == "f" else ~pixels
        if self.coding == "premultiplied" and self.alpha is not None:
            opacity = np.where(self.alpha > 0, self.alpha / np.float32(full_scale(dtype)), 1)
            pixels = pixels / (opacity if pixels.ndim == 2 else opacity[..., None])
            if dtype.kind != "f":
                pixels = pixels.round().clip(0, full_scale(dtype))
        plain = replace(self, pixels=pixels.astype(dtype, copy=False), coding="plain")
        return plain.without_palette()

    def upright(self, orientation: object) -> "Picture":
        """Undo an EXIF or TIFF orientation, 1 to 8."""
        if orientation not in range(2, 9):
            return self
        transposed = orientation in (5, 6, 7, 8)
        down = -1 if orientation in (3, 4, 7, 8) else 1
        across = -1 if orientation in (2, 3, 6, 7) else 1

        def turn(array: Pixels) -> Pixels:
            turned = array.swapaxes(0, 1) if transposed else array
            return np.ascontiguousarray(turned[::down, ::across])

        return replace(
            self,
            pixels=turn(self.pixels),
            alpha=None if self.alpha is None else turn(self.alpha),
            dpi=(self.dpi[1], self.dpi[0]) if self.dpi and transposed else self.dpi,
        )


def split_alpha(samples: Pixels, has_alpha: bool) -> tuple[Pixels, Pixels | None]:
    """Return the pixels and the alpha of stored samples, the inverse of `Picture.samples`."""
    if not has_alpha:
        return samples, None
    return samples[..., 0] if samples.shape[2] == 2 else samples[..., :-1], samples[..., -1]


def check_size(pixels: int, values: int) -> None:
    """Refuse a file, from its header, that holds too many pixels or values over all its pages."""
    max_values = MAX_PIXELS * MAX_CHANNELS_AT_MAX_PIXELS
    for count, limit, unit in (pixels, MAX_PIXELS, "pixels"), (values, max_values, "values"):
        if count > limit:
            raise UnreadableError(
                f"holds {count:,} {unit}, over the limit of {limit:,}; crop it, or save it as "
                "Zarr or as a tiled TIFF"
            )


def _cmyk_to_rgb(inks: Pixels, icc: bytes | None) -> Pixels:
    from PIL import ImageCms

    inks = rescale(inks, (0, full_scale(inks.dtype)), np.uint8)
    image = Image.frombytes("CMYK", (inks.shape[1], inks.shape[0]), inks.tobytes())
    if icc is None:
        return np.asarray(image.convert("RGB"))
    srgb = ImageCms.createProfile("sRGB")
    return np.asarray(ImageCms.profileToProfile(image, io.BytesIO(icc), srgb, outputMode="RGB"))
