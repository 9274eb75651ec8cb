"""Apply what the user says of a file's axes and spacing, or remark on what is in doubt."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gridcrf._checks import ArgumentError
from gridcrf.io._axes import UNNAMED, normalised_axes
from gridcrf.io._messages import UnreadableError
from gridcrf.io._stored import StoredImage
from gridcrf.io._transform import with_sizes


def check_options(axes: str | None, spacing: Sequence[float] | None) -> None:
    if axes is not None and not (
        set("YX") <= set(axes) <= set("TZCYXSPQ") and len(set(axes)) == len(axes)
    ):
        problem = "must be Y, X and any of T, Z, C and P, each once, such as ZCYX"
        raise ArgumentError("axes", f"{problem}; got {axes!r}")
    if spacing is not None and not (
        len(spacing) in (2, 3) and all(0 < x < np.inf for x in spacing)
    ):
        raise ArgumentError("spacing", f"must be two or three sizes above 0; got {spacing}")


def with_spacing(found: StoredImage, spacing: tuple[float, ...], unit: str | None) -> StoredImage:
    problem = found.depth_problem if len(spacing) == 2 else None
    transform = with_sizes(found.transform, spacing, unit)
    storage = replace(found.storage, replaced_transform=found.transform)
    return replace(found, transform=transform, storage=storage, depth_problem=problem)


def with_chosen_axes(found: StoredImage, axes: str | None, volume: bool | None) -> StoredImage:
    """Apply what the user says of the axes. If that is nothing, remark on what is doubtful."""
    storage, shape = found.storage, found.array.shape
    if axes is None and volume is None:
        return replace(found, remarks=found.remarks + _doubts(found))
    if axes is None:
        letters = _with_depth(found, bool(volume))
    elif len(axes) != len(shape):
        raise UnreadableError(
            f"has {len(shape)} axes, of shape {shape}, but --axes {axes} names {len(axes)}"
        )
    else:
        is_planar = "S" in storage.axes and axes[storage.axes.index("S")] == "C"
        letters = normalised_axes(axes.replace("C", "S") if is_planar else axes)
    if "S" not in letters and "S" in storage.axes:
        found, storage = replace(found, has_alpha=False), replace(storage, coding="plain")
    return replace(found, storage=replace(storage, axes=letters))


def _with_depth(found: StoredImage, is_volume: bool) -> str:
    """The letters of the axes when the pages are, or are not, one volume."""
    letters, sizes = found.storage.axes, found.sizes
    if found.storage.is_guess and letters == "YXS":
        return "ZYX" if is_volume else "PYX"
    if not is_volume or sizes.get("Z", 1) > 1:
        return letters
    pages = [axis for axis in letters[: letters.index("Y")] if sizes[axis] > 1 and axis != "X"]
    if not pages:
        raise UnreadableError("is a single picture, and cannot be read as a volume")
    depth = max(pages, key=f"SCT{UNNAMED}".index)
    return letters.translate(str.maketrans(depth + "Z", "Z" + depth))


def _doubts(found: StoredImage) -> tuple[str, ...]:
    sizes, storage = found.sizes, found.storage
    unnamed = "it does not name its axes, and is read as {}; see --volume and --axes"
    pages = math.prod(size for axis, size in sizes.items() if axis in UNNAMED)
    if pages > 1:
        return (unnamed.format(f"{pages} separate pages"),)
    if storage.is_guess and sizes.get("S", 1) > 4:
        return (unnamed.format(f"one picture of {sizes['S']} channels"),)
    if storage.axes == "XYZT" and sizes["T"] > 1:
        return ("its fourth axis is read as time; if it holds channels, pass --axes XYZC",)
    # tifffile labels the pages of any stack as channels, unless it is told otherwise.
    if sizes.get("C", 1) > 4 and sizes.get("Z", 1) == 1 and not any(found.metadata.channel_names):
        return (f"it says that its {sizes['C']} pages are channels; see --volume and --pages",)
    return ()
