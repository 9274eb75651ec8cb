"""The one image type: an array, what its axes mean, where it lies, and its metadata."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from gridcrf._checks import ArgumentError
from gridcrf._image.levels import full_scale, rescale
from gridcrf.io import _coding as coding
from gridcrf.io._axes import UNNAMED, Array, is_lazy, size_text
from gridcrf.io._metadata import Metadata, Storage
from gridcrf.io._nodata import equals_nodata, filled_from_nearest, masked, with_nodata
from gridcrf.io._transform import Transform

_PAGE_NOUNS = {"T": "time points", "Z": "slices", "C": "channel pages"}


@dataclass(frozen=True, eq=False)
class Image:
    """An upright picture or volume, or a series of them. Each picture or volume is a frame.

    Attributes
    ----------
    array : (..., H, W) or (..., H, W, C) array
        In the file's own dtype, without alpha. It may be a Dask array.
    axes : str
        A letter for each axis, such as ``"YXC"`` or ``"TZYX"``: T time, P pages of unknown
        meaning, Z depth, Y row, X column and C channel.
    transform : Transform or None
        Where the pixels lie in the world.
    metadata : Metadata
    alpha : (..., H, W) array or None
        Opacity, in the dtype of `array`.
    nodata : float or None
        The value that marks a missing measurement. If there is one, NaN does too.
    hidden : (..., H, W) bool array or None
        Further pixels with no measurement.
    by_page : bool
        Whether each slice is a frame of its own, and not part of a volume.
    """

    array: Array = field(repr=False)
    axes: str = "YX"
    transform: Transform | None = None
    metadata: Metadata = field(default_factory=Metadata)
    alpha: Array | None = field(default=None, repr=False)
    nodata: float | None = None
    hidden: Array | None = field(default=None, repr=False)
    by_page: bool = False
    storage: Storage = field(default_factory=Storage, repr=False)

    def __post_init__(self) -> None:
        leading, plane, rest = self.axes.partition("YX")
        is_valid = plane and rest in ("", "C", "S") and set(leading) <= set(f"TCZ{UNNAMED}")
        if not is_valid or self.array.ndim - len(leading) not in (2, 3):
            raise ArgumentError(
                "axes",
                f"must name the axes of an array of shape {self.array.shape} and end in YX or YXC, "
                f"as in ZYX or TYXC, got {self.axes!r}",
            )
        channel = "S" if "C" in leading else "C"  # Channel pages may themselves be in colour.
        object.__setattr__(self, "axes", f"{leading}YX{channel}"[: self.array.ndim])

    # The axes.

    @property
    def leading(self) -> str:
        """The letters of the axes before Y and X."""
        return self.axes[: self.axes.index("Y")]

    @property
    def grid(self) -> tuple[int, ...]:
        """The shape without channels."""
        return tuple(self.array.shape[: len(self.leading) + 2])

    @property
    def plane_shape(self) -> tuple[int, int]:
        """The height and width."""
        return self.grid[-2], self.grid[-1]

    @property
    def is_volume(self) -> bool:
        return self.leading.endswith("Z") and not self.by_page

    @property
    def frame_axes(self) -> str:
        return "ZYX" if self.is_volume else "YX"

    @property
    def series_shape(self) -> tuple[int, ...]:
        """The lengths of the axes along which the frames lie."""
        return self.grid[: -len(self.frame_axes)]

    @property
    def has_channels(self) -> bool:
        return self.array.ndim > len(self.grid)

    @property
    def channels(self) -> int:
        """The number of channels, not counting alpha."""
        return int(self.array.shape[-1]) if self.has_channels else 1

    @property
    def has_separate_channels(self) -> bool:
        """Whether the file keeps each channel on a page of its own, as microscopes do."""
        return self.axes.endswith("YXC") and "C" in self.storage.axes and self.alpha is None

    @property
    def is_colour(self) -> bool:
        """Whether the channels are red, green and blue."""
        is_rgb = getattr(self.metadata.native.get("TIFF"), "is_rgb", None)
        return self.channels == 3 and not self.has_separate_channels and is_rgb is not False

    @property
    def white(self) -> float | None:
        """The value of white, if the file or its format's standard says."""
        return self.storage.white

    def part(self, index: tuple[int, ...]) -> "Image":
        """What lies at an index of the first axes."""
        return replace(
            self,
            array=self.array[index],
            axes=self.axes[len(index) :],
            alpha=None if self.alpha is None else self.alpha[index],
            hidden=None if self.hidden is None else self.hidden[index],
        )

    def frames(self) -> list["Image"]:
        """Each picture or volume of the series, in order."""
        return [self.part(index) for index in np.ndindex(self.series_shape)]

    def joined(self, frames: Sequence[Array]) -> Array:
        """Join an array for each frame into one array with the axes of the series."""
        if not self.series_shape:
            return frames[0]
        return np.stack(frames).reshape(self.series_shape + frames[0].shape)

    # Sizes in the world.

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """A pixel's size in `unit`, as (z, y, x) if there is a Z axis and else (y, x)."""
        if self.transform is None:
            return None
        return tuple(self.transform.sizes[axis] for axis in self.axes if axis in "ZYX")

    @property
    def unit(self) -> str | None:
        return self.transform.unit if self.transform else None

    @property
    def voxel(self) -> tuple[float, ...] | None:
        """What to pass to `denoise`, `segment` or `refine` as a frame's `spacing`."""
        return (self.spacing or (1.0, 1.0, 1.0)) if self.is_volume else None

    @property
    def is_map(self) -> bool:
        """Whether it has a georeference."""
        has_tags = bool(getattr(self.metadata.native.get("TIFF"), "geo_tags", ()))
        return has_tags or (self.transform is not None and self.transform.space == "map")

    def ground_spacing(
        self, at: tuple[float, float] | None = None
    ) -> tuple[tuple[float, ...], str | None]:
        """A pixel's true size along each axis of a frame, and its unit. Unknown sizes are 1.

        On a map this is in metres on the ground, at the pixel `at` or else at the centre.
        """
        n_axes = len(self.frame_axes)
        if self.transform is None or self.spacing is None:
            return (1.0,) * n_axes, None
        row, column = ((n - 1) / 2 for n in self.plane_shape) if at is None else at
        if n_axes == 2 and (sizes := self.transform.ground_sizes(row, column)):
            return sizes, "m"
        return self.spacing[-n_axes:], self.unit

    # The values.

    def nodata_values(self) -> Array | None:
        """Where a value is no measurement, in the shape of `array`. None if all are."""
        absent = None if self.nodata is None else equals_nodata(self.array, self.nodata)
        if self.hidden is not None:
            hidden = self.hidden[..., None] if self.has_channels else self.hidden
            hidden = np.broadcast_to(hidden, self.array.shape)
            absent = hidden if absent is None else absent | hidden
        return absent if absent is None or is_lazy(absent) or absent.any() else None

    def nodata_pixels(self) -> Array | None:
        """Where no channel has a measurement, in the shape of `grid`. None if nowhere."""
        absent = self.nodata_values()
        return absent if absent is None or not self.has_channels else np.all(absent, axis=-1)

    def filled(self) -> Array:
        """The array, with the nearest real value in place of no data, so that no edge shows."""
        if (absent := self.nodata_values()) is None:
            return self.array
        if self.has_channels:
            return cast(Array, filled_from_nearest(self.array, absent))
        filled: Array = filled_from_nearest(self.array[..., None], absent[..., None])
        return filled[..., 0]

    def calibrated(self) -> Array:
        """The measurements, after the file's slope and offset. No data is masked."""
        return masked(calibrated_values(self), self.nodata_values())

    def masked(self, values: Array) -> Array:
        """Mask an array on this grid, such as labels, wherever the image has no data."""
        return masked(values, self.nodata_pixels())

    # Other images on the same grid.

    def displayed(self) -> "Image":
        """The image as a viewer would show it, without CMYK, inversion or premultiplied alpha."""
        array, metadata, storage = self.array, self.metadata, self.storage
        if storage.coding == "cmyk":
            array, metadata = coding.cmyk_to_rgb(array, metadata.icc), replace(metadata, icc=None)
            storage = replace(storage, white=None)
        elif storage.coding == "inverted":
            array = coding.inverted(array)
        elif storage.coding == "premultiplied" and self.alpha is not None:
            array = coding.unmultiplied(array, self.alpha)
        storage = replace(storage, coding="plain")
        return without_palette(replace(self, array=array, metadata=metadata, storage=storage))

    def with_array(self, array: Array) -> "Image":
        """A new version of the picture, such as a denoised one, with its no-data put back."""
        source = self if array.dtype == self.array.dtype else self.astype(array.dtype)
        array = with_nodata(array, self.array, self.nodata_values(), self.nodata)
        return replace(source, array=array)

    def astype(self, dtype: DTypeLike) -> "Image":
        """The same values in another dtype, in which a writer then stores them."""
        alpha, wanted, native = self.alpha, np.dtype(dtype), dict(self.metadata.native)
        if alpha is not None and wanted.kind == "f":
            alpha = (alpha / full_scale(alpha.dtype)).astype(wanted)
        elif alpha is not None:
            alpha = rescale(alpha, (0, full_scale(alpha.dtype)), wanted)
        if "NIfTI" in native:
            native["NIfTI"] = replace(native["NIfTI"], scaling=None)
        metadata, storage = replace(self.metadata, native=native), replace(self.storage, white=None)
        array = self.array.astype(wanted)
        return replace(self, array=array, alpha=alpha, metadata=metadata, storage=storage)

    def with_limits(self, black: float, white: float) -> "Image":
        """Set the values that become black and white if a format needs them scaled."""
        return replace(self, storage=replace(self.storage, black=black, white=white))

    def anonymous(self) -> "Image":
        """The image with only its geometry and colour profile, as a cut-out should be."""
        return replace(self, metadata=self.metadata.anonymous())

    def derived(self, array: Array, nodata: float | None = None) -> "Image":
        """A result such as labels or probabilities. It inherits only the image's geometry."""
        axes = self.storage.axes
        if array.shape != self.array.shape or not self.has_channels:
            is_paged = "C" not in self.leading and (self.leading or self.has_separate_channels)
            axes = "".join(axis for axis in axes if axis in self.leading + "YX")
            axes += "C" * bool(is_paged and array.ndim > len(self.grid))
        metadata = replace(self.metadata.anonymous(), icc=None, calibration=())
        storage = Storage(self.storage.path, self.storage.format, axes, is_derived=True)
        return Image(
            array, self.axes, self.transform, metadata, None, nodata, None, self.by_page, storage
        )

    def summary(self) -> str:
        """Its sizes in words, as the commands print them."""
        pages = zip(self.leading, self.series_shape, strict=False)
        parts = [f"{length} {_PAGE_NOUNS.get(axis, 'pages')}" for axis, length in pages]
        n_axes = len(self.frame_axes)
        parts.append(size_text(self.grid[-n_axes:]) + " volume" * self.is_volume)
        if self.unit and self.spacing:
            sizes = "x".join(f"{size:.4g}" for size in self.spacing[::-1][:n_axes])
            parts[-1] += f" at {sizes} {self.unit}"
        is_unusual = self.channels not in (1, 3) or self.has_separate_channels
        if is_unusual and not self.storage.is_derived:
            parts.append(f"{self.channels} channels")
        return ", ".join(parts)


def without_palette(image: Image) -> Image:
    """Replace palette indices by their colours. Pixels that had no data stay hidden."""
    if image.storage.palette is None:
        return image
    may_be_grey = image.metadata.icc is None  # A profile would be for RGB.
    colours = coding.palette_colours(image.array, image.storage.palette, may_be_grey)
    storage = replace(image.storage, palette=None)
    return replace(image, array=colours, nodata=None, hidden=image.nodata_pixels(), storage=storage)


def calibrated_values(image: Image) -> Array:
    """The array times its slope plus its offset, in floats. Without a calibration, the array."""
    pairs = image.metadata.calibration
    if len(pairs) not in (1, image.channels):
        return image.array
    slopes, offsets = np.array(pairs, np.promote_types(image.array.dtype, np.float32)).T
    values: Array = image.array * slopes + offsets
    return values
