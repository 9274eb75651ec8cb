"""What a file says besides its pixels and their place, and how the file stored them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from gridcrf.io._axes import Array
from gridcrf.io._transform import Transform


class Native(Protocol):
    """Metadata that only its own format's writer understands."""

    def contents(self) -> list[str]:
        """Name what is lost when another format is written."""

    def anonymous(self) -> "Native":
        """A copy with nothing but geometry and the meaning of colours."""


@dataclass(frozen=True)
class Metadata:
    """An image's metadata, in forms that any format's writer can take.

    Attributes
    ----------
    icc, exif, xmp, iptc : bytes or None
        The colour profile, and the three standard blocks of a photo.
    dpi : (x, y) or None
        The resolution for printing.
    text : mapping of str to str
        By PNG's keywords, such as ``"Description"``, ``"Comment"`` and ``"Copyright"``.
    channel_names : tuple of str
    channel_colours : tuple of (red, green, blue)
        The tint in which a viewer shows each channel.
    time_step : float or None
        Seconds from one time point to the next.
    calibration : tuple of (slope, offset)
        What turns the array's values into measurements: one pair, or one for each channel.
    levels : tuple of mappings
        For each smaller level of a pyramid, its length along X, Y and perhaps Z.
    native : mapping
        By the name of a format, what only that format holds.
    unread : tuple of str
        The parts of the file that no writer copies.
    """

    icc: bytes | None = field(default=None, repr=False)
    exif: bytes | None = field(default=None, repr=False)
    xmp: bytes | None = field(default=None, repr=False)
    iptc: bytes | None = field(default=None, repr=False)
    dpi: tuple[float, float] | None = None
    text: Mapping[str, str] = field(default_factory=dict)
    channel_names: tuple[str, ...] = ()
    channel_colours: tuple[tuple[int, ...], ...] = ()
    time_step: float | None = None
    calibration: tuple[tuple[float, float], ...] = ()
    levels: tuple[Mapping[str, int], ...] = ()
    native: Mapping[str, Any] = field(default_factory=dict, repr=False)  # Each is a `Native`.
    unread: tuple[str, ...] = ()

    def anonymous(self) -> "Metadata":
        """Keep only geometry, and what gives the values their meaning. All else may identify."""
        return Metadata(
            icc=self.icc,
            dpi=self.dpi,
            time_step=self.time_step,
            calibration=self.calibration,
            levels=self.levels,
            native={name: kept.anonymous() for name, kept in self.native.items()},
        )


@dataclass(frozen=True)
class Storage:
    """How a file stored an image, so that a result can be stored in the same way.

    Attributes
    ----------
    path, format
        The file, and the name of its format.
    axes, is_guess
        The letters of the axes in the file's order, and whether the file left them unnamed.
    coding
        ``"plain"`` is grey, RGB or any number of measured channels. ``"inverted"`` is grey with 0
        for white, and ``"premultiplied"`` is scaled by alpha.
    palette
        If given, the pixels are indices into this (N, 3) table of colours.
    black, white
        Their values, if the file or its format's standard says what white is.
    greatest
        The greatest number of a file with under 8 bits, whose greys were scaled up to 255.
    orientation
        The EXIF rotation, which reading undoes.
    replaced_transform
        The file's own transform, if the user gave another spacing. Masks are placed by it.
    is_lossy, is_array
        Whether the values have been through compression such as JPEG's, and whether the format is
        for computed numbers, which are exact and are not paint.
    is_derived, is_mask
        Whether it is a result that has its source's grid but not its channels, and whether the
        file is marked as holding classes.
    """

    path: Path | None = None
    format: str = ""
    axes: str = ""
    is_guess: bool = False
    coding: Literal["plain", "cmyk", "inverted", "premultiplied"] = "plain"
    palette: Array | None = None
    black: float = 0
    white: float | None = None
    greatest: int | None = None
    orientation: int = 1
    replaced_transform: Transform | None = None
    is_lossy: bool = False
    is_array: bool = False
    is_derived: bool = False
    is_mask: bool = False
