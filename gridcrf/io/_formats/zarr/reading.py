"""Read a Zarr array, or the full-size level of an OME-Zarr image."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr

from gridcrf.io._axes import guessed_axes, normalised_axes
from gridcrf.io._formats.own_metadata import with_own_record
from gridcrf.io._messages import UnreadableError
from gridcrf.io._metadata import Metadata, Storage
from gridcrf.io._registry import is_zarr
from gridcrf.io._stored import StoredImage, check_numbers
from gridcrf.io._transform import Transform, from_sizes
from gridcrf.io._units import in_seconds

OWN_KEY = "gridcrf"
# The attributes that the writer sets from the image, in the CF conventions' names.
OF_THE_VALUES = ("scale_factor", "add_offset", "_FillValue", "nodata")

_SPACING_KEY = "gridcrf_spacing"  # Earlier releases wrote a pixel's size under this name.
_LETTERS = {
    "T": ("t", "time"),
    "Z": ("z", "depth", "slice"),
    "C": ("c", "ch", "channel", "channels", "band", "bands", "s", "rgb", "class", "classes"),
    "Y": ("y", "row", "lat", "latitude"),
    "X": ("x", "col", "column", "lon", "longitude"),
}
_LETTER_OF = {name: letter for letter, names in _LETTERS.items() for name in names}


class Level(NamedTuple):
    """One of an OME-Zarr image's resolutions, with a number for each axis's letter."""

    path: str
    scale: Mapping[str, float]
    translation: Mapping[str, float]


@dataclass(frozen=True)
class ZarrLayout:
    """What a Zarr result takes over from a Zarr input. Axes go by their letters.

    Attributes
    ----------
    attributes, group
        Those of the array, and those of its group if that is an OME-Zarr image.
    names, axes
        Each axis's name, and OME-Zarr's description of it.
    transform
        As it was read. The `levels` hold only for this.
    """

    zarr_format: int = 3
    attributes: Mapping[str, Any] = field(default_factory=dict)
    group: Mapping[str, Any] | None = None
    fill_value: Any = None
    names: Mapping[str, str] = field(default_factory=dict)
    axes: Mapping[str, Any] = field(default_factory=dict)
    transform: Transform | None = None
    levels: Sequence[Level] = ()

    def contents(self) -> list[str]:
        keys = {*self.attributes, *(self.group or {})}
        known = {*OF_THE_VALUES, "_ARRAY_DIMENSIONS", "ome", "multiscales", "omero"}
        return ["Zarr attributes"] * bool(keys - known)

    def anonymous(self) -> "ZarrLayout":
        return replace(
            self, attributes={}, group=None if self.group is None else {}, fill_value=None
        )


def open_file(path: Path, _series: str | None) -> list[StoredImage]:
    array, owner, is_group = _array_in(path)
    check_numbers(array.shape, np.dtype(array.dtype))
    attributes, about = dict(array.attrs), {} if owner is None else dict(owner.attrs)
    image = ome_part(about).get("multiscales", [{}])[0]
    datasets = [each for each in image.get("datasets", []) if is_group or each["path"] == path.name]
    # Before version 0.4 an axis was only a name, and before 0.3 there were always five.
    entries = image.get("axes", "tczyx") if datasets else []
    entries = [{"name": each} if isinstance(each, str) else each for each in entries]
    names = (
        [each["name"] for each in entries]
        or getattr(array.metadata, "dimension_names", None)
        or attributes.get("_ARRAY_DIMENSIONS", ())
    )
    said = "".join(_LETTER_OF.get(str(name).lower(), "?") for name in names)
    is_guess = len(said) != len(array.shape) or not {"Y", "X"} <= set(said)
    letters = guessed_axes(array.shape) if is_guess else normalised_axes(said)

    axes = dict(zip(letters, entries, strict=False))
    levels = [_level(each, image, letters) for each in datasets]
    spacing = attributes.pop(_SPACING_KEY, {})
    record = attributes.pop(OWN_KEY, None) or (about.pop(OWN_KEY, None) if is_group else None)
    transform = _transform(levels[0], axes) if levels else None
    transform = transform or from_sizes(
        {a: (spacing.get(a.lower()), spacing.get("unit")) for a in "XYZ"}
    )
    layout = ZarrLayout(
        array.metadata.zarr_format,
        attributes,
        about if is_group else None,
        array.fill_value,
        dict(zip(letters, names, strict=False)),
        axes,
        transform,
        levels,
    )
    channels = ome_part(about).get("omero", {}).get("channels", []) if levels else []
    calibration = float(attributes.get("scale_factor", 1)), float(attributes.get("add_offset", 0))
    smaller = (dict(zip(letters, owner[level.path].shape, strict=True)) for level in levels[1:])
    metadata = Metadata(
        channel_names=tuple(channel.get("label", "") for channel in channels),
        channel_colours=tuple(
            tuple(bytes.fromhex(code))
            for channel in channels
            if len(code := channel.get("color", "")) == 6
        ),
        time_step=in_seconds(levels[0].scale["T"], axes["T"].get("unit")) if "T" in axes else None,
        calibration=(calibration,) * (calibration != (1, 0)),
        levels=tuple({a: n for a, n in sizes.items() if a in "ZYX"} for sizes in smaller),
        native={"Zarr": layout},
        unread=_unread(owner, levels, names),
    )
    pieces = dict(zip(letters, array.shards or array.chunks, strict=True))
    storage = Storage(axes=letters, is_guess=is_guess, is_array=True)
    found = StoredImage(
        array, storage, metadata, transform, _nodata(array), pieces=(pieces["Y"], pieces["X"])
    )
    return [with_own_record(found, record)]


def ome_part(attributes: Mapping[str, Any]) -> Any:
    """From version 0.5, OME's attributes of a group are under one key."""
    return attributes.get("ome", attributes)


def _array_in(path: Path) -> tuple[Any, Any, bool]:
    """The array, the group that it is in if any, and whether `path` names that group."""
    node = zarr.open(path.resolve(), mode="r")
    if isinstance(node, zarr.Array):
        with suppress(FileNotFoundError):
            if is_zarr(path.resolve().parent):
                return node, zarr.open_group(path.resolve().parent, mode="r"), False
        return node, None, False
    if images := ome_part(node.attrs).get("multiscales"):
        return node[images[0]["datasets"][0]["path"]], node, True
    names = sorted(name for name, _ in node.members())[:3]
    hint = f", such as {' or '.join(str(path / name) for name in names)}" if names else ""
    raise UnreadableError(f"is a Zarr group; name one array in it{hint}")


def _level(dataset: Mapping[str, Any], image: Mapping[str, Any], letters: str) -> Level:
    scale, translation = np.ones(len(letters)), np.zeros(len(letters))
    for owner in dataset, image:
        for step in owner.get("coordinateTransformations") or []:
            factor = step.get("scale", 1)
            scale, translation = scale * factor, translation * factor + step.get("translation", 0)
    by_letter = (dict(zip(letters, each.tolist(), strict=True)) for each in (scale, translation))
    return Level(dataset["path"], *by_letter)


def _transform(level: Level, axes: Mapping[str, Any]) -> Transform | None:
    """A scale is required, so a scale of 1 with no unit and no translation says nothing."""
    units = {axis: axes[axis].get("unit") for axis in "XYZ" if axis in axes}
    if not any(unit or level.scale[a] != 1 or level.translation[a] for a, unit in units.items()):
        return None
    sizes = {axis: (level.scale[axis], unit) for axis, unit in units.items()}
    return from_sizes(sizes, {a: (level.translation[a], unit) for a, unit in units.items()})


def _unread(owner: Any, levels: Sequence[Level], names: Sequence[str | None]) -> tuple[str, ...]:
    """What lies beside the array in its group, and belongs to it."""
    if owner is None:
        return ()
    if levels:
        return ("labels",) * ("labels" in owner)
    return ("coordinate arrays",) * any(name in owner for name in names if name)


def _nodata(array: Any) -> float | None:
    """Every array has a fill value. It means no data if it is no likely measurement."""
    for key in "nodata", "_FillValue":
        if isinstance(said := array.attrs.get(key), int | float):
            return float(said)
    fill = float(array.fill_value or 0)
    return None if 0 <= fill < 2**16 else fill
