"""The figures that gridcrf returns."""

import io

import matplotlib.figure

_SCREEN_DPI = 100


class Figure(matplotlib.figure.Figure):
    """A matplotlib figure that a notebook shows without pyplot or a ``%matplotlib`` line."""

    def _repr_png_(self) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format="png", dpi=_SCREEN_DPI)
        return stream.getvalue()
