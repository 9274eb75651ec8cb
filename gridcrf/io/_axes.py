"""What each axis of an array means, as one letter, and how long a step along it is.

T is time, Z depth, Y the row and X the column. C is a channel on a page of its own, and S one that
is stored with its pixel, as the colours of a photo are. `UNNAMED` letters are for other pages.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gridcrf.io._depth import Pixels
from gridcrf.io._options import Reading

UNNAMED = "PQRUVW"
# Each unit's symbol in OME-XML, its length in metres, and its other spellings, OME-Zarr's first.
_UNITS = {
    "Å": (1e-10, "angstrom", "a"),
    "nm": (1e-9, "nanometer", "nanometre"),
    "µm": (1e-6, "micrometer", "micrometre", "micron", "um", "\u03bcm", "\\u00b5m"),
    "mm": (1e-3, "millimeter", "millimetre"),
    "cm": (1e-2, "centimeter", "centimetre"),
    "in": (0.0254, "inch", "inches"),
    "ft": (0.3048, "foot", "feet"),
    "m": (1.0, "meter", "metre"),
    "km": (1e3, "kilometer", "kilometre"),
}


class UnreadableError(ValueError):
    """A sound file that is refused, with a reason that follows the file's name."""


class Spacing(NamedTuple):
    """A pixel's size along those of Z, Y and X for which it is known."""

    sizes: Mapping[str, float] = {}
    unit: str | None = None

    @classmethod
    def of(cls, lengths: Mapping[str, tuple[float | None, str | None]]) -> "Spacing":
        """From a length and a unit for each axis. All are given in the unit of X."""
        known = {a: (x, symbol(unit)) for a, (x, unit) in lengths.items() if x and 0 < x < np.inf}
        if "X" not in known:
            return cls()
        unit = known["X"][1]
        sizes = {axis: converted(float(x), own, unit) for axis, (x, own) in known.items()}
        return cls({"Y": sizes["X"]} | sizes, unit)

    def along(self, axes: str) -> tuple[float, ...]:
        """An axis of unknown size is taken to be like X."""
        return tuple(self.sizes.get(axis, self.sizes.get("X", 1.0)) for axis in axes)


def symbol(unit: str | None) -> str | None:
    """The usual symbol of a unit of length, or its own text if it is no such unit."""
    name = (unit or "").strip().lower()
    for short, (_, *names) in _UNITS.items():
        if name == short.lower() or {name, name.removesuffix("s")} & {*names}:
            return short
    return None if name in ("", "pixel", "pixels", "unknown") else unit


def full_name(unit: str | None) -> str | None:
    """The unit as OME-Zarr spells it, or None if it is not known."""
    return str(_UNITS[unit][1]) if unit in _UNITS else None


def converted(length: float, unit: str | None, wanted: str | None) -> float:
    if unit == wanted or unit not in _UNITS or wanted not in _UNITS:
        return length
    return length * float(_UNITS[unit][0]) / float(_UNITS[wanted][0])


def lettered(names: str) -> str:
    """Give a letter of its own to each axis that is not known here, or that comes twice."""
    others = iter(UNNAMED * 9)
    letters = "".join(
        name if name in "TZCYXS" and name not in names[:at] else next(others)
        for at, name in enumerate(names)
    )
    if len(set(letters)) < len(letters):
        raise UnreadableError(f"has {len(names)} axes, which is too many for an image")
    return letters[:-1] + "S" if letters.endswith("C") and "S" not in letters else letters


def guessed(shape: tuple[int, ...]) -> str:
    """Tell (N, H, W) from (H, W, C): channels are few, or at least not the width of an image."""
    if len(shape) == 2:
        return "YX"
    first, second, last = shape[-3:]
    is_stack = last > 4 and first != second and (first < min(second, last) or second == last)
    return lettered(("YX" if is_stack else "YXS").rjust(len(shape), "?"))


def chosen(stored: str, shape: tuple[int, ...], is_guess: bool, reading: Reading) -> str:
    """The letters of a file's axes, after what the user says of them."""
    if reading.axes is not None:
        if len(reading.axes) != len(shape):
            raise UnreadableError(
                f"has {len(shape)} axes, of shape {shape}, but --axes {reading.axes} names "
                f"{len(reading.axes)}"
            )
        is_planar = "S" in stored and reading.axes[stored.index("S")] == "C"
        return lettered(reading.axes.replace("C", "S") if is_planar else reading.axes)
    sizes = dict(zip(stored, shape, strict=True))
    if is_guess and stored == "YXS" and (reading.wants_volume or reading.volume is False):
        return "ZYX" if reading.wants_volume else "PYX"
    if not reading.wants_volume or sizes.get("Z", 1) > 1:
        return stored
    pages = [axis for axis in stored[: stored.index("Y")] if sizes[axis] > 1 and axis != "X"]
    if not pages:
        raise UnreadableError("is a single picture, and cannot be read as a volume")
    depth = max(pages, key=f"SCT{UNNAMED}".index)
    return stored.translate(str.maketrans(depth + "Z", "Z" + depth))


def rearranged(array: Pixels, axes: str, wanted: str) -> Pixels:
    """With other axes. Those that come or go have a length of 1. A lazy array stays lazy."""
    array = array[tuple(slice(None) if axis in wanted else 0 for axis in axes)]
    kept = [axis for axis in axes if axis in wanted]
    array = array.transpose([kept.index(axis) for axis in wanted if axis in kept])
    return array[tuple(slice(None) if axis in kept else None for axis in wanted)]


def turned(array: Pixels, orientation: int, first: int = 0) -> Pixels:
    """Undo an EXIF orientation on the axis `first` and the next."""
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    array = array.swapaxes(first, first + 1) if orientation > 4 else array
    return array[*[slice(None)] * first, ::down, ::across].copy()
