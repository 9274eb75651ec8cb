"""CSV files that a spreadsheet opens as they were meant."""

import calendar
import csv
import io
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from gridcrf.support import atomic_write

_FORMULA_STARTS = ("=", "+", "-", "@", "#", "'", "\t", "\r")
_MONTHS = {name[:length].lower() for name in calendar.month_name for length in (3, 4, None)}
_WORDS_IN_NUMBERS = _MONTHS | {"e", "t", "a", "p", "am", "pm"}


def write_csv(
    path: str | os.PathLike[str],
    columns: Sequence[str],
    rows: Iterable[Mapping[str, object]],
    *,
    overwrite: bool = True,
) -> None:
    """Write all of it or nothing. A cell is empty where a row has no value, or NaN."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    # Excel reads UTF-8 only after a byte-order mark, which ASCII can do without.
    encoding = "ascii" if text.getvalue().isascii() else "utf-8-sig"
    with atomic_write(Path(path), overwrite=overwrite) as stream:
        stream.write(text.getvalue().encode(encoding, "backslashreplace"))


def _cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if _would_be_converted(value) else value
    return None if isinstance(value, float) and math.isnan(value) else value


def _would_be_converted(text: str) -> bool:
    """Whether a spreadsheet would take it for a formula, a truth value, a number or a date."""
    bare = text.strip(" \n").lower()
    if bare.startswith(_FORMULA_STARTS) or bare in ("true", "false"):
        return True
    words = re.findall(r"[^\W\d]+", bare)
    return any(map(str.isdigit, bare)) and _WORDS_IN_NUMBERS.issuperset(words)
