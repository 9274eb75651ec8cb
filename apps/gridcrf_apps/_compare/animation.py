"""Each solver's picture over the iterations, as a GIF."""

import io
from collections.abc import Iterator

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from gridcrf_apps._compare.figure import add_title
from gridcrf_apps._compare.gallery import Gallery
from gridcrf_apps._compare.runs import Run
from gridcrf_apps._compare.styles import styles_for
from gridcrf_apps._compare.tables import number
from gridcrf_apps._plots.figure import Figure

_INCHES, _DPI = 10.5, 100
_FRAME_MS, _FIRST_MS, _LAST_MS = 250, 800, 2500


def animation_as_gif(runs: dict[str, Run], gallery: Gallery, title: str | None) -> bytes:
    first, *rest = _frames(runs, gallery, title)
    durations = [_FIRST_MS] + [_FRAME_MS] * len(rest)
    durations[-1] = _LAST_MS
    stream = io.BytesIO()
    first.save(stream, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return stream.getvalue()


def _frames(runs: dict[str, Run], gallery: Gallery, title: str | None) -> Iterator[Image.Image]:
    figure = Figure((_INCHES, gallery.inches_high(_INCHES) + 1), dpi=_DPI, layout="constrained")
    canvas = FigureCanvasAgg(figure)
    add_title(figure, title)
    panels, counter = gallery.draw(figure, styles_for(runs)), figure.supxlabel("")
    longest = max(runs.values(), key=lambda run: run.solution.iterations)
    for iteration in longest._frames:
        counter.set_text(f"Iteration {iteration}, with each solver's energy")
        for name, run in runs.items():
            shown = min(iteration, run.solution.iterations)  # One that has stopped stays.
            panels[name].images[0].set_data(run._frames[shown])
            gallery.caption(panels[name], name, number(run.trace["energy"][shown - 1]))
        canvas.draw()  # type: ignore[no-untyped-call]
        figure.set_layout_engine("none")  # Or the pictures would move as their captions change.
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")  # type: ignore[no-untyped-call]
