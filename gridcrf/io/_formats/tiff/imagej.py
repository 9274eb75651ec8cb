"""ImageJ's description of a stack: lines of ``key=value``, and two tags for what is longer."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tifffile

from gridcrf.io._image import Image
from gridcrf.io._transform import Transform, from_sizes
from gridcrf.io._units import in_seconds, unit_symbol

_DTYPES = ("uint8", "uint16", "int16", "float32")
_COUNTS = {"C": "channels", "Z": "slices", "T": "frames"}
_IN_TAGS = ("Info", "Labels", "Ranges", "LUTs", "Plot", "ROI", "Overlays", "Properties")
_OF_SIZES = ("unit", "yunit", "zunit", "spacing", "xorigin", "yorigin", "zorigin")
_OF_VALUES = ("mode", "LUTs", "Ranges", "min", "max")
_STRAIGHT_LINE = 0  # Among ImageJ's calibration functions.


def read_transform(
    said: Mapping[str, Any], resolution: tuple[float, float] | None
) -> Transform | None:
    """ImageJ leaves out a distance between slices of 1, and a unit that is the same as X's."""
    unit, (across, down) = said.get("unit"), resolution or (1, 1)
    if unit is None and "spacing" not in said:
        return None
    sizes = {
        "X": (1 / across, unit),
        "Y": (1 / down, said.get("yunit", unit)),
        "Z": (abs(said.get("spacing", 1 if "slices" in said else 0)), said.get("zunit", unit)),
    }
    # It gives the pixel at which each coordinate is 0.
    origin = {a: (-said.get(f"{a.lower()}origin", 0) * x, own) for a, (x, own) in sizes.items()}
    return from_sizes(sizes, origin)


def channel_names(said: Mapping[str, Any]) -> tuple[str, ...]:
    labels = said.get("Labels", ())
    labels = [labels] if isinstance(labels, str) else labels
    return tuple(label.partition("\n")[0] for label in labels[: said.get("channels", 0)])


def channel_colours(said: Mapping[str, Any]) -> tuple[tuple[int, ...], ...]:
    """The brightest entry of each channel's lookup table."""
    tables = np.reshape(said.get("LUTs", ()), (-1, 3, 256))
    return tuple(map(tuple, tables[:, :, -1].tolist()))


def time_step(said: Mapping[str, Any]) -> float | None:
    return in_seconds(said.get("finterval"), said.get("tunit", "s"))


def calibration(said: Mapping[str, Any]) -> tuple[tuple[float, float], ...]:
    """ImageJ stores signed 16-bit values, such as a CT's, as unsigned ones with an offset."""
    if said.get("cf") != _STRAIGHT_LINE:
        return ()
    return ((float(said.get("c1", 1)), float(said.get("c0", 0))),)


def holds(sizes: Mapping[str, int], dtype: np.dtype[Any]) -> bool:
    """Within a pixel, ImageJ knows only the colours of a photo."""
    is_known = dtype == np.uint8 and sizes["S"] in (3, 4) if "S" in sizes else dtype.name in _DTYPES
    return is_known and bool(re.fullmatch("(T?Z?C?|P)YXS?", "".join(sizes)))


def described(
    image: Image, sizes: Mapping[str, int], source: Mapping[str, Any]
) -> tuple[str, tuple[Any, ...]]:
    """The first page's description and tags. `sizes` has the length of each axis."""
    pages = math.prod(length for axis, length in sizes.items() if axis not in "YXS")
    counts = {name: sizes[axis] for axis, name in _COUNTS.items() if axis in sizes}
    lines: dict[str, Any] = {"ImageJ": "1.11a", "images": pages, **counts}
    lines |= {"hyperstack": True} if len(counts) > 1 else {}
    lines |= {"mode": "composite"} if "C" in sizes else {}
    lines |= _size_lines(image.transform, "Z" in sizes, source)
    metadata = image.metadata
    if metadata.time_step:
        lines["finterval"] = metadata.time_step
    if len(metadata.calibration) == 1:
        [(slope, offset)] = metadata.calibration
        lines |= {"cf": _STRAIGHT_LINE, "c0": offset, "c1": slope, "vunit": "Gray Value"}
    if len(metadata.channel_names) == sizes.get("C") and any(metadata.channel_names):
        lines["Labels"] = list(metadata.channel_names) * (pages // sizes["C"])
    if len(metadata.channel_colours) == sizes.get("C"):
        ramps = np.linspace(0, metadata.channel_colours, 256, axis=-1)
        lines["LUTs"] = list(ramps.round().astype(np.uint8))
    stale = "images", "hyperstack", *_COUNTS.values(), *_OF_SIZES
    stale += _OF_VALUES if image.storage.is_derived else ()
    lines |= {key: value for key, value in source.items() if key not in stale}
    text = "".join(
        f"{key}={str(value).lower() if isinstance(value, bool) else value}\n"
        for key, value in lines.items()
        if key not in _IN_TAGS
    )
    in_tags = {key: lines[key] for key in _IN_TAGS if key in lines}
    return text, tuple(tifffile.imagej_metadata_tag(in_tags, "<"))


def _size_lines(
    transform: Transform | None, has_slices: bool, source: Mapping[str, Any]
) -> dict[str, Any]:
    if transform is None:
        return {}
    lines: dict[str, Any] = {}
    if transform.unit:
        is_same = unit_symbol(source.get("unit")) == transform.unit
        lines["unit"] = source["unit"] if is_same else transform.unit.replace("µm", "um")
    if (transform.has_depth and (has_slices or "spacing" in source)) or not transform.unit:
        lines["spacing"] = transform.sizes["Z"]
    for axis, position in transform.origin.items():
        lines[f"{axis.lower()}origin"] = -position / transform.sizes[axis] + 0.0
    return lines
