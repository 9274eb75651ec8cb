"""Compute a lazy picture into a Zarr array, or into an OME-Zarr image with its smaller levels."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr

from gridcrf.io._axes import UNNAMED, full_name
from gridcrf.io._picture import Picture
from gridcrf.io._writing import array_axes
from gridcrf.io._zarr_reading import Layout, Level

Run = Callable[[Any], None]  # Computes a Dask collection for its side effects.

_OF_THE_VALUES = ("scale_factor", "add_offset", "_FillValue", "nodata", "units", "long_name")
_KINDS = {"T": "time", "C": "channel"}


def write_zarr(path: Path, picture: Picture, as_ome: bool, side: int, run: Run) -> None:
    layout = picture.native.get("ZARR", Layout())
    fill = (
        picture.nodata if picture.is_derived or "ZARR" not in picture.native else layout.fill_value
    )
    settings = {"zarr_format": layout.zarr_format, "fill_value": fill or 0}
    if as_ome or layout.group is not None:
        _write_image(path, picture, layout, side, run, settings)
        return
    axes = array_axes(picture)
    stale = _OF_THE_VALUES if picture.is_derived else ()
    attributes = {key: value for key, value in layout.attributes.items() if key not in stale}
    if picture.nodata is not None and (picture.is_derived or "ZARR" not in picture.native):
        attributes |= {"nodata": picture.nodata} if math.isfinite(picture.nodata) else {}
    if picture.spacing.sizes:
        sizes = {axis.lower(): size for axis, size in picture.spacing.sizes.items()}
        attributes["gridcrf_spacing"] = sizes | {"unit": picture.spacing.unit}
    if layout.names or set(axes) & set("TZC") or not picture.is_guess:
        names = [_name(axis, layout.names) for axis in axes]
        if layout.zarr_format == 2:
            attributes["_ARRAY_DIMENSIONS"] = names
        else:
            settings["dimension_names"] = names
    store(path, picture.samples(axes), side, run, attributes=attributes, **settings)


def store(path: Path, samples: Any, side: int, run: Run, **settings: Any) -> Any:
    stored = tuple(min(size, side) for size in samples.chunksize)
    # A task writes whole stored chunks, so that no two need a lock.
    written = tuple(
        n * math.ceil(size / n) for n, size in zip(stored, samples.chunksize, strict=True)
    )
    array: Any = zarr.create_array(
        path,
        shape=samples.shape,
        dtype=samples.dtype,
        chunks=stored,
        config={"write_empty_chunks": True},
        **settings,
    )
    run(da.store(samples.rechunk(written), array, lock=False, compute=False))
    # Zarr reads a missing chunk as its fill value, so its absence would go unnoticed.
    if array.nchunks_initialized != array.nchunks:
        raise OSError(
            "the workers' results did not arrive; every worker must see that folder under the "
            "same path"
        )
    return array


def _name(axis: str, names: Mapping[str, str]) -> str:
    return names.get(axis, "c" if axis == "S" and "C" not in names else axis.lower())


def _write_image(
    path: Path, picture: Picture, layout: Layout, side: int, run: Run, settings: dict[str, Any]
) -> None:
    kept = set(layout.axes) - ({"C", "S"} if picture.has_channels else set())
    axes = "".join(sorted({*picture.axes, *kept}, key=f"{UNNAMED}TCSZYX".index))
    entries = [_entry(axis, picture, layout) for axis in axes]
    if layout.zarr_format == 2:
        settings |= {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    else:
        settings |= {"dimension_names": [entry["name"] for entry in entries]}

    group = zarr.create_group(path, zarr_format=settings["zarr_format"])
    first, *smaller = levels = _levels(picture, layout, axes)
    full = da.from_zarr(store(path / first.path, picture.samples(axes), side, run, **settings))
    for level in smaller:
        factors = [max(1, round(level.scale[axis] / first.scale[axis])) for axis in axes]
        store(path / level.path, _reduced(full, factors, picture), side, run, **settings)
    image = {"axes": entries, "datasets": [_dataset(level, axes) for level in levels]}
    group.attrs.update(_described(picture, layout, image))


def _entry(axis: str, picture: Picture, layout: Layout) -> dict[str, str]:
    """How OME-Zarr describes an axis."""
    kind = "space" if axis in "ZYX" else _KINDS.get(axis.replace("S", "C"), "other")
    entry = dict(layout.axes.get(axis) or {"name": _name(axis, {}), "type": kind})
    unit = full_name(picture.spacing.unit)
    if unit and kind == "space" and picture.spacing != layout.spacing:
        entry["unit"] = unit
    return entry


def _levels(picture: Picture, layout: Layout, axes: str) -> list[Level]:
    """Those of the source, with a scale for each of the `axes`, and at the picture's spacing."""
    ones = dict.fromkeys(axes, 1.0)
    levels = [each._replace(scale=ones | dict(each.scale)) for each in layout.levels]
    levels = levels or [Level("0", ones, {})]
    if picture.spacing == layout.spacing:
        return levels
    first = levels[0].scale
    sizes = dict(first) | dict(zip("ZYX", picture.spacing.along("ZYX"), strict=True))
    return [
        level._replace(scale={a: sizes[a] * (level.scale[a] / first[a]) for a in axes})
        for level in levels
    ]


def _dataset(level: Level, axes: str) -> dict[str, Any]:
    steps: list[Any] = [{"type": "scale", "scale": [level.scale[axis] for axis in axes]}]
    if any(level.translation.values()):
        shifts = [level.translation.get(axis, 0.0) for axis in axes]
        steps.append({"type": "translation", "translation": shifts})
    return {"path": level.path, "coordinateTransformations": steps}


def _reduced(full: Any, factors: list[int], picture: Picture) -> Any:
    factors = [min(factor, length) for factor, length in zip(factors, full.shape, strict=True)]
    if picture.is_derived or picture.nodata is not None:  # Neither can be averaged.
        return full[tuple(slice(n - 1, None, n) for n in factors)]
    means = da.coarsen(np.mean, full, dict(enumerate(factors)), trim_excess=True)
    return (means if full.dtype.kind == "f" else means.round()).astype(full.dtype)


def _described(picture: Picture, layout: Layout, image: dict[str, Any]) -> dict[str, Any]:
    about = dict(layout.group or {})
    is_newer = layout.zarr_format > 2
    own = dict(about.pop("ome", {"version": "0.5"})) if is_newer else about
    old = own.get("multiscales", [{}])[0]
    if "name" in old:
        image["name"] = old["name"]
    if not is_newer:
        image["version"] = "0.4"
    own["multiscales"] = [image]
    if picture.is_derived:
        own.pop("omero", None)
    return about | {"ome": own} if is_newer else own
