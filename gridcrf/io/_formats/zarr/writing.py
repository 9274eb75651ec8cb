"""Write a Zarr array, or an OME-Zarr image with its smaller levels."""

import json
import math
import os
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

import dask.array as da
import zarr

from gridcrf._atomic import inherit_permissions
from gridcrf._image.levels import full_scale
from gridcrf.io import _chunks as chunks
from gridcrf.io._axes import UNNAMED
from gridcrf.io._formats.numpy import array_axes
from gridcrf.io._formats.own_metadata import is_more_than_sizes, own_record
from gridcrf.io._formats.zarr.reading import OWN_KEY, Level, ZarrLayout, ome_part
from gridcrf.io._image import Image
from gridcrf.io._pyramid import reduced, reduction
from gridcrf.io._samples import sample_axes, samples
from gridcrf.io._stored import Target
from gridcrf.io._units import unit_name

_KINDS = {"T": "time", "C": "channel", "S": "channel", "Z": "space", "Y": "space", "X": "space"}
_WHITE = 255, 255, 255
_HEADERS = {"zarr.json", ".zattrs", ".zgroup", ".zmetadata"}


def check_replaceable(store: Path, sources: Iterable[Path | None]) -> None:
    """Raise if a new image at `store` would delete anything that it does not take the place of."""
    for source in filter(None, sources):
        if store.resolve() in source.parents:
            raise ValueError(f"{store} would replace the input {source}; write it elsewhere")
    if store.is_dir() and not _is_one_image(store):
        raise IsADirectoryError(f"{store} is a folder that holds more than one image; name another")


def _is_one_image(store: Path) -> bool:
    def header(name: str) -> Any:
        return json.loads((store / name).read_bytes()) if (store / name).is_file() else {}

    newer = header("zarr.json")
    if newer.get("node_type") == "array" or (store / ".zarray").is_file():
        return True
    images = ome_part(newer.get("attributes") or header(".zattrs")).get("multiscales", [])
    own = {dataset["path"] for image in images for dataset in image["datasets"]}
    return {path.name for path in store.iterdir()} <= (own | _HEADERS if images else set())


def write_file(target: Target, images: list[Image]) -> None:
    [image] = images
    layout = image.metadata.native.get("Zarr", ZarrLayout())
    fill = (image.nodata or 0) if layout.fill_value is None else layout.fill_value
    settings = {"zarr_format": layout.zarr_format, "fill_value": fill}
    write = _write_ome if target.is_ome or layout.group is not None else _write_array
    with chunks.scratch_folder(target.path) as scratch:
        write(target._replace(path=scratch / "new"), image, layout, settings)
        _swap_in(scratch / "new", target, scratch / "old")
    if image.is_map:
        target.warn("holds no georeference that other programs read; a .tif does")


def _swap_in(new: Path, target: Target, old: Path) -> None:
    """A folder cannot be renamed over another, so the old one steps aside until the new is in."""
    path = target.path.resolve()
    try:
        if target.overwrite and os.path.lexists(path):
            inherit_permissions(path, new)
            path.rename(old)
        new.rename(path)
    except OSError:
        if target.overwrite or not os.path.lexists(path):
            raise
        raise FileExistsError(
            f"{target.path} already exists; pass --overwrite to replace it"
        ) from None
    finally:
        if os.path.lexists(old) and not os.path.lexists(path):
            old.rename(path)


def _value_attributes(image: Image, layout: ZarrLayout) -> dict[str, Any]:
    attributes = dict(layout.attributes)
    if image.nodata is not None and math.isfinite(image.nodata) and layout.fill_value is None:
        attributes["nodata"] = image.nodata
    for slope, offset in image.metadata.calibration:
        attributes |= {"scale_factor": slope, "add_offset": offset}
    return attributes


def _write_array(
    target: Target, image: Image, layout: ZarrLayout, settings: dict[str, Any]
) -> None:
    axes, attributes = array_axes(image), _value_attributes(image, layout)
    if record := own_record(image, set()):
        attributes[OWN_KEY] = record
    if layout.names or set(axes) & set("TZC") or not image.storage.is_guess:
        names = [_name(axis, layout.names, axes) for axis in axes]
        if layout.zarr_format == 2:
            attributes["_ARRAY_DIMENSIONS"] = names
        else:
            settings["dimension_names"] = names
    array = chunks.as_lazy(samples(image, axes), axes)
    chunks.store(target.path, array, chunks.SIDE, target.compute, attributes=attributes, **settings)


def _name(axis: str, names: Mapping[str, str], axes: str) -> str:
    return names.get(axis, "c" if axis == "S" and "C" not in axes else axis.lower())


def _write_ome(target: Target, image: Image, layout: ZarrLayout, settings: dict[str, Any]) -> None:
    from ome_zarr.format import FormatV04, FormatV05
    from ome_zarr.writer import write_multiscales_metadata

    kept = set(layout.axes) - ({"C", "S"} if image.has_channels else set())
    axes = "".join(sorted({*sample_axes(image), *kept}, key=f"T{UNNAMED}CSZYX".index))
    entries = [_axis_entry(axis, axes, image, layout) for axis in axes]
    if layout.zarr_format == 2:
        settings["chunk_key_encoding"] = {"name": "v2", "separator": "/"}
    else:
        settings["dimension_names"] = [entry["name"] for entry in entries]
    array = chunks.as_lazy(samples(image, axes), axes)
    levels = _levels(image, layout, dict(zip(axes, array.shape, strict=True)))

    attributes = _group_attributes(image, layout)
    group = zarr.create_group(
        target.path, zarr_format=settings["zarr_format"], attributes=attributes
    )
    name = ome_part(attributes).get("multiscales", [{}])[0].get("name", "image")
    version = FormatV04() if layout.zarr_format == 2 else FormatV05()
    datasets = [_dataset(level, axes) for level in levels]
    write_multiscales_metadata(group, datasets, version, entries, name=name)

    def store(level: Level, values: Any) -> Any:
        place, own = target.path / level.path, _value_attributes(image, layout)
        return chunks.store(place, values, chunks.SIDE, target.compute, attributes=own, **settings)

    full = da.from_zarr(store(levels[0], array))
    for level, sizes in zip(levels[1:], image.metadata.levels, strict=True):
        store(level, reduced(full, axes, sizes, image))


def _has_own_levels(image: Image, layout: ZarrLayout) -> bool:
    return bool(layout.levels) and (
        image.transform == layout.transform or is_more_than_sizes(image.transform)
    )


def _axis_entry(axis: str, axes: str, image: Image, layout: ZarrLayout) -> dict[str, str]:
    """How OME-Zarr describes an axis."""
    kind = "other" if axis == "S" and "C" in axes else _KINDS.get(axis, "other")
    entry: dict[str, str] = {"name": _name(axis, {}, axes), "type": kind} | layout.axes.get(
        axis, {}
    )
    unit = unit_name(image.unit) if kind == "space" else None
    unit = "second" if axis == "T" and image.metadata.time_step else unit
    return entry | {"unit": unit} if unit and not _has_own_levels(image, layout) else entry


def _levels(image: Image, layout: ZarrLayout, sizes: Mapping[str, int]) -> list[Level]:
    """Those of the source if they still hold, and else new ones, with a scale for each axis."""
    ones = dict.fromkeys(sizes, 1.0)
    if _has_own_levels(image, layout):
        return [level._replace(scale=ones | dict(level.scale)) for level in layout.levels]
    scale = ones | {"T": image.metadata.time_step or 1.0}
    scale |= image.transform.sizes if image.transform else {}
    origin = image.transform.origin if image.transform else {}
    levels = []
    for number, lengths in enumerate([{}, *image.metadata.levels]):
        factors = {axis: reduction(n, lengths.get(axis, n)) for axis, n in sizes.items()}
        # A level's first pixel is centred on the block that it stands for.
        shifts = {a: origin.get(a, 0.0) + (f - 1) / 2 * scale[a] for a, f in factors.items()}
        levels.append(Level(str(number), {a: scale[a] * f for a, f in factors.items()}, shifts))
    return levels


def _dataset(level: Level, axes: str) -> dict[str, Any]:
    steps: list[Any] = [{"type": "scale", "scale": [level.scale[axis] for axis in axes]}]
    if any(level.translation.values()):
        shifts = [level.translation.get(axis, 0.0) for axis in axes]
        steps.append({"type": "translation", "translation": shifts})
    return {"path": level.path, "coordinateTransformations": steps}


def _group_attributes(image: Image, layout: ZarrLayout) -> dict[str, Any]:
    """All but the description of the levels."""
    attributes: dict[str, Any] = json.loads(json.dumps(layout.group or {}))
    own = attributes if layout.zarr_format == 2 else attributes.setdefault("ome", {})
    if (any(image.metadata.channel_names) or image.metadata.channel_colours) and "omero" not in own:
        own["omero"] = {"channels": _channel_entries(image)}
    standard = {"time_step", "channel_names"}
    standard |= set() if is_more_than_sizes(image.transform) else {"transform"}
    record = own_record(image, standard)
    return attributes | {OWN_KEY: record} if record else attributes


def _channel_entries(image: Image) -> list[dict[str, Any]]:
    """OME-Zarr wants a colour and a display range beside each name."""
    top = float(image.white or full_scale(image.array.dtype))
    window = {"min": 0.0, "start": 0.0, "end": top, "max": top}
    pairs = zip_longest(image.metadata.channel_names, image.metadata.channel_colours)
    return [
        {"label": name or "", "color": bytes(colour or _WHITE).hex().upper(), "window": window}
        for name, colour in pairs
    ]
