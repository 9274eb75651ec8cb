"""Keep a widget's strokes when its cell is run again, and so makes a new painter."""

from typing import NamedTuple

import numpy as np
from IPython.core.getipython import get_ipython

from gridcrf_apps._gui.painter.annotation import Annotation
from gridcrf_apps._gui.painter.document import Document


class _Shown(NamedTuple):
    """A painter that was given a widget, and the strokes that the cell's code had given it."""

    document: Document
    start: Annotation
    run: str  # Identifies one execution of the cell.


_shown_by_cell: dict[str, list[_Shown]] = {}


def take_over_strokes(document: Document) -> bool:
    """Give `document` what was painted on the same image after this cell's last run, if anything.

    Undo leads back to the strokes that the cell's code gives. If the code gives other strokes than
    last time, they are left as they are, unless that would lose unsaved work.
    """
    cell, run = _running_cell()
    shown = _shown_by_cell.setdefault(cell, [])
    if not cell or any(each.document is document for each in shown):
        return False
    earlier = next((e for e in shown if e.run != run and _same_image(e.document, document)), None)
    start = document.annotation
    shown[:] = [*(each for each in shown if each is not earlier), _Shown(document, start, run)]
    if earlier is None or earlier.document.annotation.serial == earlier.start.serial:
        return False
    if start.equals(earlier.document.annotation):
        return False
    if start.equals(earlier.start):
        document.history = earlier.document.history.copy()
        shown[-1] = _Shown(document, earlier.start, run)
    elif earlier.document.unsaved:
        document.annotation = earlier.document.annotation
    return document.annotation is not start


def _running_cell() -> tuple[str, str]:
    """The cell's id, or else its code, and the id of this run. Outside a kernel they are empty."""
    kernel = getattr(get_ipython(), "kernel", None)
    request = kernel.get_parent() if hasattr(kernel, "get_parent") else {}  # type: ignore[union-attr]
    cell = request.get("metadata", {}).get("cellId") or request.get("content", {}).get("code", "")
    return cell, request.get("header", {}).get("msg_id", "")


def _same_image(one: Document, other: Document) -> bool:
    return np.array_equal(one.pixels, other.pixels, equal_nan=one.pixels.dtype.kind == "f")
