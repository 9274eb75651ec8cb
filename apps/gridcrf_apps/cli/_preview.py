"""The contact sheet of ``gridcrf denoise --preview``."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from gridcrf import denoise_crops, io
from gridcrf.support import atomic_write, contrast_limits
from gridcrf_apps._plots.before_and_after import show
from gridcrf_apps._terminal import printable, report
from gridcrf_apps.cli._inputs import Inputs, require_memory_for
from gridcrf_apps.cli._labelling import Array
from gridcrf_apps.cli._pages import page_name, page_with_most_contrast
from gridcrf_apps.cli._restoring import colour_of, missing_values

_FACTORS = 0.5, 1, 1.5, 2.5
_SIDE = 150
_PLACES_ACROSS = 12
# In pixels of the sheet. A crop is drawn at twice its size.
_PANEL, _GAP, _LEFT, _TOP = 300, 6, 30, 66
_DPI = 100


def write_preview(
    files: Inputs,
    source: Path,
    target: Path,
    mask: Path | None,
    settings: Mapping[str, Any],
    overwrite: bool,
) -> None:
    """Of a stack, one page is drawn, and denoised by itself."""
    picture = files.open_all(source)[0]
    require_memory_for(picture, preview=True)
    index = page_with_most_contrast(picture)
    missing = np.broadcast_to(io.read_missing(mask, picture), picture.grid)[index] if mask else None
    page = picture.part(index)
    missing, absent = missing_values(page, missing), page.nodata_values()
    page = replace(page, array=page.filled())
    windows = _preview_crops(page.array)
    crops = denoise_crops(
        page.array,
        list(windows.values()),
        _FACTORS,
        mask=missing,
        colour=colour_of(page),
        **settings,
    )
    description = crops[0][0].description

    columns = ["input", *(_flags(settings, factor) for factor in _FACTORS)]
    step = _PANEL + _GAP
    width, height = _LEFT + step * len(columns), _TOP + step * len(windows)
    figure = Figure(figsize=(width / _DPI, height / _DPI), dpi=_DPI)
    name = printable(source.name) + page_name(picture, index)
    figure.suptitle(f"{name}: {description}", y=1 - 8 / height, parse_math=False)
    rows = []
    for window, results in zip(windows.values(), crops, strict=True):
        before = page.array[window]
        row = [
            replace(page, array=x, alpha=None, hidden=None)
            for x in (before, *(r.image for r in results))
        ]
        shown = [each.displayed().array for each in row]
        rows.append([x if absent is None else np.ma.array(x, mask=absent[window]) for x in shown])
    limits = contrast_limits(np.ma.vstack([row[2] for row in rows]))
    for (i, name), (j, title) in product(enumerate(windows), enumerate(columns)):
        left, bottom = _LEFT + j * step, height - _TOP - i * step - _PANEL
        axes = figure.add_axes((left / width, bottom / height, _PANEL / width, _PANEL / height))
        show(axes, rows[i][j], limits, "nearest")
        if i == 0:
            axes.set_title(title, fontsize="small" if len(title) > 24 else "medium")
        if j == 0:
            axes.text(
                -0.02, 0.5, name, rotation=90, ha="right", va="center", transform=axes.transAxes
            )
    with atomic_write(target, overwrite=overwrite) as stream:
        figure.savefig(stream, format=target.suffix[1:].lower())
    report(f"{target}: {len(windows)} crop(s) at {len(_FACTORS)} strengths, {description}")


def _flags(settings: Mapping[str, Any], factor: float) -> str:
    names = (name for name in ("strength", "colour_strength") if settings[name] is not None)
    return " ".join(f"--{name.replace('_', '-')} {factor * settings[name]:g}" for name in names)


def _preview_crops(pixels: Array) -> dict[str, tuple[slice, slice]]:
    """Where smoothing harms most, and where noise shows most. No two overlap, and none is blank."""
    spans = []
    for length in pixels.shape[:2]:
        side = min(_SIDE, length)
        starts = np.linspace(0, length - side, min(_PLACES_ACROSS, length // side), dtype=int)
        spans.append([slice(start, start + side) for start in starts.tolist()])
    windows: list[Any] = list(product(*spans))
    greys = [np.atleast_3d(pixels[window]).mean(axis=2, dtype=np.float64) for window in windows]
    greys = [np.nan_to_num(grey).clip(-1e30, 1e30) for grey in greys]
    is_live = [np.mean(grey[1:] != grey[:-1]) > 0.3 if len(grey) > 1 else True for grey in greys]
    left = np.flatnonzero(is_live).tolist() or list(range(len(windows)))

    def detail(at: int) -> float:
        coarse = np.add.reduceat(greys[at], range(0, len(greys[at]), 5))[:, ::2]
        return float(np.abs(np.diff(coarse[:-1], axis=0)).sum())

    chosen = {}
    for name, score in [
        ("detail", detail),
        ("shadows", lambda at: -greys[at].mean()),
        ("smooth area", lambda at: -detail(at)),
    ]:
        if left:
            best = max(left, key=score)
            chosen[name] = windows[best]
            left.remove(best)
    return chosen
