"""The contents of an image file: its pixels, what their axes mean, and all that goes with them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from gridcrf.io._axes import Spacing, rearranged, turned
from gridcrf.io._coding import cmyk_to_rgb, inverted, unmultiplied
from gridcrf.io._depth import Pixels

_ROUNDED_EXTREME = 1e30  # Files give the least float32 with anything from 6 to 17 digits.
_LEADING_NOUNS = {"T": "time points", "Z": "slices", "C": "channel pages"}


@dataclass(frozen=True)
class Picture:
    """An upright picture or volume, or a series of them. Each of those is a frame.

    Attributes
    ----------
    pixels
        (..., H, W) or (..., H, W, C), in the file's own depth, without alpha. They may be lazy.
    alpha
        (..., H, W) opacity, in the dtype of the pixels.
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
    leading
        The letters of the axes before H and W, as in `axes.py`.
    is_volume
        Whether the last of those, Z, belongs to a frame. Otherwise slices are frames.
    stored, is_guess
        The letters of all the axes in the file's order, and whether the file left them unsaid.
    nodata, hidden
        The value that stands for no measurement (with any, NaN does too), and a (..., H, W) mask
        of further pixels without one.
    orientation
        The EXIF rotation that has been undone.
    is_derived
        Whether it is a mask or the like, which has its source's place but not its channels.
    remarks, unread
        How the file was understood, where that is open to doubt, and the parts that were not read.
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
    leading: str = ""
    is_volume: bool = False
    stored: str = ""
    is_guess: bool = False
    spacing: Spacing = field(default_factory=Spacing)
    nodata: float | None = None
    hidden: Pixels | None = None
    orientation: int = 1
    is_derived: bool = False
    channel_names: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()

    @property
    def grid(self) -> tuple[int, ...]:
        """The shape without channels."""
        return tuple(self.pixels.shape[: len(self.leading) + 2])

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width."""
        return self.grid[-2], self.grid[-1]

    @property
    def frame_axes(self) -> str:
        return "ZYX" if self.is_volume else "YX"

    @property
    def series_shape(self) -> tuple[int, ...]:
        """The lengths of the axes along which the frames lie."""
        return self.grid[: -len(self.frame_axes)]

    @property
    def has_channels(self) -> bool:
        return self.pixels.ndim > len(self.grid)

    @property
    def channels(self) -> int:
        """The number of channels, not counting alpha."""
        return int(self.pixels.shape[-1]) if self.has_channels else 1

    @property
    def axes(self) -> str:
        """The letters of the axes of `samples`."""
        if not self.has_channels and self.alpha is None:
            return self.leading + "YX"
        is_paged = "C" in self.stored and "C" not in self.leading and self.alpha is None
        return self.leading + ("YXC" if is_paged else "YXS")

    @property
    def stored_axes(self) -> str:
        """The same, in the file's order."""
        order = self.stored + self.axes
        return "".join(sorted(self.axes, key=order.index))

    @property
    def is_array(self) -> bool:
        """Whether a program computed it, so that its values are exact and are not colours."""
        return bool(self.leading or {"NPY", "NIFTI", "ZARR"} & self.native.keys())

    @property
    def is_map(self) -> bool:
        """Whether it has a georeference."""
        return "TIFF" in self.native and bool(self.native["TIFF"].place)

    @property
    def voxel(self) -> tuple[float, ...] | None:
        """The library's `spacing` for a frame."""
        return self.spacing.along("ZYX") if self.is_volume else None

    def samples(self, axes: str | None = None) -> Pixels:
        """Return the pixels with alpha as their last channel, and with these `axes` if given."""
        samples = self.pixels
        if self.alpha is not None:
            samples = np.concatenate([self.with_channel_axis(), self.alpha[..., None]], axis=-1)
        return samples if axes is None else rearranged(samples, self.axes, axes)

    def with_channel_axis(self) -> Pixels:
        return self.pixels if self.has_channels else self.pixels[..., None]

    def with_samples(self, samples: Pixels, has_alpha: bool | None = None) -> "Picture":
        """Return the picture with other `samples`, laid out as its own are."""
        if not (self.alpha is not None if has_alpha is None else has_alpha):
            return replace(self, pixels=samples, alpha=None)
        pixels = samples[..., 0] if samples.shape[-1] == 2 else samples[..., :-1]
        return replace(self, pixels=pixels, alpha=samples[..., -1])

    def frames(self) -> list["Picture"]:
        return [self.part(index) for index in np.ndindex(self.series_shape)]

    def part(self, index: tuple[int, ...]) -> "Picture":
        """What lies at an index of the first leading axes."""
        leading = self.leading[len(index) :]
        return replace(
            self,
            pixels=self.pixels[index],
            alpha=None if self.alpha is None else self.alpha[index],
            hidden=None if self.hidden is None else self.hidden[index],
            leading=leading,
            is_volume=self.is_volume and bool(leading),
        )

    def joined(self, frames: Sequence[Pixels]) -> Pixels:
        """One array, from an array for each frame."""
        if not self.series_shape:
            return frames[0]
        return np.stack(frames).reshape(self.series_shape + frames[0].shape)

    def flat(self) -> "Picture":
        """All its pages as one tall picture."""
        samples = self.samples()
        tall = samples.reshape(-1, *samples.shape[len(self.leading) + 1 :])
        native = {**self.native, "NPY": None} if self.leading else self.native
        hidden = None if self.hidden is None else self.hidden.reshape(tall.shape[:2])
        page = replace(self, leading="", is_volume=False, native=native, hidden=hidden)
        return page.with_samples(tall)

    def derived(self, pixels: Pixels, **fields: Any) -> "Picture":
        """A mask or the like, on the same grid and in the same place."""
        stored = "".join(axis for axis in self.stored if axis in self.leading + "YX")
        is_paged = "C" not in self.leading and (self.leading or self.axes.endswith("C"))
        return Picture(
            pixels,
            dpi=self.dpi,
            native={k: kept for k, kept in self.native.items() if k not in ("PNG", "PPM")},
            leading=self.leading,
            is_volume=self.is_volume,
            stored=stored + "C" * bool(is_paged and pixels.ndim > len(self.grid)),
            spacing=self.spacing,
            is_derived=True,
            **fields,
        )

    def absent(self) -> Pixels | None:
        """Where a value is no measurement, in the shape of the pixels; None if all are."""
        absent = None if self.nodata is None else _equals_nodata(self.pixels, self.nodata)
        if self.hidden is not None:
            hidden = self.hidden[..., None] if self.has_channels else self.hidden
            hidden = np.broadcast_to(hidden, self.pixels.shape)
            absent = hidden if absent is None else absent | hidden
        return absent if not isinstance(absent, np.ndarray) or absent.any() else None

    def void(self) -> Pixels | None:
        """Where no channel has a measurement, in the shape of the grid."""
        absent = self.absent()
        return absent if absent is None or not self.has_channels else np.all(absent, axis=-1)

    def without_palette(self) -> "Picture":
        """Replace palette indices by their colours, or by greys if all of those are grey."""
        if self.palette is None:
            return self
        pixels = self.palette[self.pixels]
        if self.icc is None and (pixels == pixels[..., :1]).all():  # A profile would be for RGB.
            pixels = pixels[..., 0]
        return replace(self, pixels=pixels, palette=None, nodata=None)

    def displayed(self) -> "Picture":
        """Return the picture in plain coding, as a viewer would show it."""
        pixels, icc = self.pixels, self.icc
        if self.coding == "cmyk":
            pixels, icc = cmyk_to_rgb(pixels, icc), None
        elif self.coding == "inverted":
            pixels = inverted(pixels)
        elif self.coding == "premultiplied" and self.alpha is not None:
            pixels = unmultiplied(pixels, self.alpha)
        return replace(self, pixels=pixels, coding="plain", icc=icc).without_palette()

    def upright(self, orientation: Any) -> "Picture":
        """Undo an EXIF or TIFF orientation, 1 to 8."""
        if orientation not in range(2, 9):
            return self
        samples = turned(self.samples(), orientation, len(self.leading))
        hidden = None if self.hidden is None else turned(self.hidden, orientation)
        picture = replace(self.with_samples(samples), hidden=hidden, orientation=int(orientation))
        if orientation < 5:
            return picture
        sizes = {{"Y": "X", "X": "Y"}.get(a, a): size for a, size in self.spacing.sizes.items()}
        dpi = self.dpi and (self.dpi[1], self.dpi[0])
        return replace(picture, dpi=dpi, spacing=self.spacing._replace(sizes=sizes))

    def summary(self) -> str:
        """Its sizes, as the commands print them."""
        axes = self.frame_axes
        parts = [
            f"{length} {_LEADING_NOUNS.get(axis, 'pages')}"
            for axis, length in zip(self.leading, self.series_shape, strict=False)
        ]
        size = "x".join(map(str, self.grid[: -len(axes) - 1 : -1]))
        parts.append(f"{size} volume" if self.is_volume else size)
        if self.spacing.unit:
            lengths = "x".join(f"{length:.4g}" for length in self.spacing.along(axes[::-1]))
            parts[-1] += f" at {lengths} {self.spacing.unit}"
        if not self.is_derived and (self.channels not in (1, 3) or self.axes.endswith("C")):
            parts.append(f"{self.channels} channels")
        return ", ".join(parts)


def _equals_nodata(pixels: Pixels, nodata: float) -> Pixels:
    absent: Pixels = pixels == nodata
    if pixels.dtype.kind == "f":
        absent |= np.isnan(pixels)
        if abs(nodata) > _ROUNDED_EXTREME:
            absent |= pixels * math.copysign(1, nodata) > _ROUNDED_EXTREME
    return absent
