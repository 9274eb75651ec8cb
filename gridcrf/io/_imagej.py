"""ImageJ's description of a stack: lines of ``key=value``, and two tags for what is longer."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tifffile

from gridcrf.io._axes import Spacing
from gridcrf.io._picture import Picture

_DTYPES = ("uint8", "uint16", "int16", "float32")
_COUNTS = {"C": "channels", "Z": "slices", "T": "frames"}
_IN_TAGS = ("Info", "Labels", "Ranges", "LUTs", "Plot", "ROI", "Overlays", "Properties")
_REWRITTEN = ("images", *_COUNTS.values(), "hyperstack", "unit", "yunit", "zunit", "spacing")
_OF_THE_GRID = ("ImageJ", "Info", "finterval", "tunit", "fps", "xorigin", "yorigin", "zorigin")


def voxel_size(metadata: Mapping[str, Any], resolution: tuple[float, float] | None) -> Spacing:
    """ImageJ leaves out a distance between slices of 1, and a unit that is the same as X's."""
    unit, (across, down) = metadata.get("unit"), resolution or (1, 1)
    if unit is None and "spacing" not in metadata:
        return Spacing()
    return Spacing.of(
        {
            "Z": (abs(metadata.get("spacing", 1)), metadata.get("zunit", unit)),
            "Y": (1 / down, metadata.get("yunit", unit)),
            "X": (1 / across, unit),
        }
    )


def channel_names(metadata: Mapping[str, Any]) -> tuple[str, ...]:
    labels = metadata.get("Labels", ())
    labels = [labels] if isinstance(labels, str) else labels
    return tuple(label.partition("\n")[0] for label in labels[: metadata.get("channels", 0)])


def holds(sizes: Mapping[str, int], dtype: np.dtype[Any]) -> bool:
    """Within a pixel, ImageJ knows only the colours of a photo."""
    is_known = dtype == np.uint8 and sizes["S"] in (3, 4) if "S" in sizes else dtype.name in _DTYPES
    return is_known and bool(re.fullmatch("(T?Z?C?|P)YXS?", "".join(sizes)))


def described(
    picture: Picture, sizes: Mapping[str, int], metadata: Mapping[str, Any]
) -> tuple[str, tuple[Any, ...]]:
    """The first page's description and tags. `sizes` has the length of each axis."""
    kept = {
        key: value
        for key, value in metadata.items()
        if key not in _REWRITTEN and (key in _OF_THE_GRID or not picture.is_derived)
    }
    lines = {"ImageJ": "1.11a", "images": math.prod(n for a, n in sizes.items() if a not in "YXS")}
    counts = {name: sizes[axis] for axis, name in _COUNTS.items() if axis in sizes}
    lines |= counts | ({"hyperstack": True} if len(counts) > 1 else {})
    if "C" in sizes:
        lines["mode"] = "composite"
    if picture.spacing.unit:
        lines["unit"] = picture.spacing.unit.replace("µm", "um")
        if metadata and Spacing.of({"X": (1, metadata.get("unit"))}).unit == picture.spacing.unit:
            lines["unit"] = metadata["unit"]
    if "Z" in picture.spacing.sizes and ("Z" in sizes or "spacing" in metadata):
        lines["spacing"] = picture.spacing.sizes["Z"]
    lines |= {key: value for key, value in kept.items() if key not in _IN_TAGS}
    text = "".join(
        f"{key}={str(value).lower() if isinstance(value, bool) else value}\n"
        for key, value in lines.items()
    )
    in_tags = {key: kept[key] for key in _IN_TAGS if key in kept}
    return text, tuple(tifffile.imagej_metadata_tag(in_tags, "<"))
