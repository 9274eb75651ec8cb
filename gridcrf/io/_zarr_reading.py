"""A Zarr array, or the full-size level of an OME-Zarr image."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr

from gridcrf.io._axes import Spacing, UnreadableError, guessed, lettered
from gridcrf.io._names import is_zarr
from gridcrf.io._stored import Stored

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
class Layout:
    """What a Zarr result takes over from a Zarr input."""

    zarr_format: int = 3
    attributes: Mapping[str, Any] = field(default_factory=dict)
    fill_value: Any = 0
    names: Mapping[str, str] = field(default_factory=dict)  # By letter.
    spacing: Spacing = field(default_factory=Spacing)
    group: Mapping[str, Any] | None = None  # The attributes of an OME-Zarr image.
    axes: Mapping[str, Any] = field(default_factory=dict)  # Its description of each, by letter.
    levels: Sequence[Level] = ()


def open_zarr(path: Path) -> Stored:
    node = zarr.open(path.resolve(), mode="r")
    is_group = isinstance(node, zarr.Group)
    owner = node if is_group else _parent(path.resolve())
    about = {} if owner is None else dict(owner.attrs)
    described: Any = about.get("ome", about)
    image = described.get("multiscales", [None])[0]
    if isinstance(node, zarr.Group):
        if image is None:
            names = sorted(name for name, _ in node.members())[:3]
            hint = f", such as {' or '.join(str(path / name) for name in names)}" if names else ""
            raise UnreadableError(f"is a Zarr group; name one array in it{hint}")
        node = node[image["datasets"][0]["path"]]
    array: Any = node
    shape = array.shape
    if np.dtype(array.dtype).kind not in "biuf" or len(shape) < 2 or 0 in shape:
        raise UnreadableError(f"holds {array.dtype} of shape {shape}, which is not an image")

    attributes = dict(array.attrs)
    datasets = image["datasets"] if image else []
    datasets = datasets if is_group else [each for each in datasets if each["path"] == path.name]
    # Before version 0.4 an axis was only a name, and before 0.3 there were always five.
    entries = image.get("axes", "tczyx") if datasets else []
    entries = [{"name": each} if isinstance(each, str) else each for each in entries]
    names = (
        [each["name"] for each in entries]
        or getattr(array.metadata, "dimension_names", None)
        or attributes.get("_ARRAY_DIMENSIONS", ())
    )
    said = "".join(_LETTER_OF.get(str(name).lower(), "?") for name in names)
    is_guess = len(said) != len(shape) or not {"Y", "X"} <= set(said)
    letters = guessed(shape) if is_guess else lettered(said)

    axes = dict(zip(letters, entries, strict=False))
    levels = [_level(each, image, letters) for each in datasets]
    if levels:
        lengths = {a: (levels[0].scale[a], axes[a].get("unit")) for a in "ZYX" if a in letters}
    else:
        kept = attributes.get("gridcrf_spacing", {})
        lengths = {a: (kept.get(a.lower()), kept.get("unit")) for a in "ZYX"}
    layout = Layout(
        array.metadata.zarr_format,
        attributes,
        array.fill_value,
        dict(zip(letters, names, strict=False)),
        Spacing.of(lengths),
        about if is_group else None,
        axes,
        levels,
    )
    pieces = dict(zip(letters, array.shards or array.chunks, strict=True))
    channels = described.get("omero", {}).get("channels", []) if levels else []
    return Stored.of(
        array,
        letters,
        pieces=(pieces["Y"], pieces["X"]),
        native={"ZARR": layout},
        is_guess=is_guess,
        spacing=layout.spacing,
        nodata=_nodata(array),
        channel_names=tuple(channel.get("label", "") for channel in channels),
        unread=_unread(owner, levels, names),
    )


def _unread(owner: Any, levels: Sequence[Level], names: Sequence[str | None]) -> tuple[str, ...]:
    """What lies beside the array in its group, and belongs to it."""
    if owner is None:
        return ()
    if levels:
        return ("labels",) * ("labels" in owner)
    return ("coordinate arrays",) * any(name in owner for name in names if name)


def _parent(path: Path) -> Any:
    with suppress(FileNotFoundError):
        return zarr.open_group(path.parent, mode="r") if is_zarr(path.parent) else None
    return None


def _level(dataset: Mapping[str, Any], image: Mapping[str, Any], letters: str) -> Level:
    scale, translation = np.ones(len(letters)), np.zeros(len(letters))
    for owner in dataset, image:
        for step in owner.get("coordinateTransformations") or []:
            factor = step.get("scale", 1)
            scale, translation = scale * factor, translation * factor + step.get("translation", 0)
    by_letter = (dict(zip(letters, each.tolist(), strict=True)) for each in (scale, translation))
    return Level(dataset["path"], *by_letter)


def _nodata(array: Any) -> float | None:
    """Every array has a fill value. It means no data if it is no likely measurement."""
    for key in "nodata", "_FillValue":
        if isinstance(said := array.attrs.get(key), int | float):
            return float(said)
    fill = float(array.fill_value or 0)
    return None if 0 <= fill < 2**16 else fill
