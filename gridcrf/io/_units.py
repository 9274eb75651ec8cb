"""Units of length and time, in the spellings that files use."""

# Each unit's symbol in OME-XML, its length in metres, and its other spellings, OME-Zarr's first.
_LENGTHS = {
    "pm": (1e-12, "picometer", "picometre"),
    "Å": (1e-10, "angstrom", "a"),
    "nm": (1e-9, "nanometer", "nanometre"),
    "µm": (1e-6, "micrometer", "micrometre", "micron", "um", "\u03bcm", "\\u00b5m"),
    "mm": (1e-3, "millimeter", "millimetre"),
    "cm": (1e-2, "centimeter", "centimetre"),
    "in": (0.0254, "inch", "inches"),
    "ft": (0.3048, "foot", "feet"),
    "US survey ft": (1200 / 3937, "foot", "us survey foot"),
    "m": (1.0, "meter", "metre"),
    "km": (1e3, "kilometer", "kilometre"),
}
_SECONDS = {
    1e-9: ("ns", "nanosecond"),
    1e-6: ("µs", "us", "usec", "microsecond"),
    1e-3: ("ms", "msec", "millisecond"),
    1.0: ("s", "sec", "second"),
    60.0: ("min", "minute"),
    3600.0: ("h", "hr", "hour"),
    86400.0: ("d", "day"),
}


def unit_symbol(unit: str | None) -> str | None:
    """The usual symbol of a unit of length, or its own text if it is no such unit."""
    name = (unit or "").strip().lower()
    for symbol, (_, *names) in _LENGTHS.items():
        if name == symbol.lower() or {name, name.removesuffix("s")} & {*names}:
            return symbol
    return None if name in ("", "pixel", "pixels", "unknown") else unit


def unit_name(symbol: str | None) -> str | None:
    """The unit as OME-Zarr spells it, or None if it is no known length."""
    return str(_LENGTHS[symbol][1]) if symbol in _LENGTHS else None


def unit_factor(symbol: str | None, wanted: str | None) -> float:
    """What to multiply by to convert a length. It is 1 if either unit is no known length."""
    if symbol == wanted or symbol not in _LENGTHS or wanted not in _LENGTHS:
        return 1.0
    return float(_LENGTHS[symbol][0]) / float(_LENGTHS[wanted][0])


def in_seconds(duration: float | None, unit: str | None) -> float | None:
    """None if the duration or its unit is unknown."""
    name = (unit or "").strip().lower()
    for seconds, names in _SECONDS.items():
        if duration and duration > 0 and {name, name.removesuffix("s")} & {*names}:
            return float(f"{duration * seconds:.12g}")
    return None
