"""Painting in a notebook. Only `widget.py` needs the extra."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from gridcrf._extras import require_extra
from gridcrf.io._depth import Pixels

if TYPE_CHECKING:
    from gridcrf_apps._gui.notebook.widget import PainterWidget
    from gridcrf_apps._gui.painter.painter import Painter

_USUAL_NAMES = "object", "background"
_MOST_NAMES = 255


def painter_widget(
    painter: "Painter", class_names: Iterable[str] | None, colours: Pixels
) -> "PainterWidget":
    """`colours` has a row for each class."""
    names = _checked_names(_USUAL_NAMES if class_names is None else class_names)
    require_extra("notebook", "the widget", ModuleNotFoundError)
    from gridcrf_apps._gui.notebook.widget import PainterWidget

    return PainterWidget(painter, dict(enumerate(names, start=1)), colours)


def _checked_names(class_names: Iterable[str]) -> list[str]:
    if isinstance(class_names, str) or not isinstance(class_names, Iterable):
        raise TypeError(f"class_names must be a list of strings, got {type(class_names).__name__}")
    names = list(class_names)
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"class_names must be strings, got {name!r}")
    if not 1 <= len(names) <= _MOST_NAMES:
        raise ValueError(f"class_names must hold 1 to {_MOST_NAMES} names, got {len(names)}")
    return names
