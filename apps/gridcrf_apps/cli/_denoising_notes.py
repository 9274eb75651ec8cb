"""What ``gridcrf denoise`` says of a result."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from gridcrf import Restoration, io
from gridcrf_apps._terminal import note

_UNSEEN = 0.01  # A change of this share of the picture's contrast is about half a grey level.


def summary(images: list[io.Image], results: list[Restoration]) -> str:
    """Say how the file was understood, and what noise was found in it."""
    parts = [f"{len(results)} pages"] if len(images) > 1 else []
    parts += dict.fromkeys(image.summary() for image in images)
    if len(results) == 1:
        return ", ".join([*parts, results[0].description])
    parts += dict.fromkeys(f"{result.noise} noise" for result in results)
    for name in ("sigma", "gain", "rate"):
        values = [value for result in results if (value := getattr(result, name)) is not None]
        if values:
            ends = dict.fromkeys(f"{value:.4g}" for value in (min(values), max(values)))
            parts.append(f"{name} {' to '.join(ends)}")
    if removed := sum(result.removed or 0 for result in results):
        parts.append(f"removed {removed:,} hot pixels or impulses")
    return ", ".join(parts)


@contextmanager
def noting_warnings(target: Path) -> Iterator[None]:
    """Pass on what the library warns of."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    texts = {each.lineno: str(each.message) for each in caught if each.category is UserWarning}
    for text in texts.values():  # One of each kind, however many pages there are.
        note(f"{target}: {text}.")


def advice(noise: str, settings: Mapping[str, Any]) -> str:
    """For a result that is nearly the input."""
    if noise == "binary":
        return "no specks were found, so the result is the input."
    if settings["sigma"] is not None:
        hint = "Try a larger --sigma, which is in the image's own units, or leave it out."
    elif settings["strength"] < 1:
        hint = "Try a larger --strength."
    elif settings["noise"] != "auto":
        hint = "If it is noisy, try without --noise."
    else:
        hint = "If it is noisy, try --strength 3 with --preview, or give --sigma."
    return f"the result is nearly the input, as little noise was removed. {hint}"


def is_unchanged(frame: io.Image, result: Restoration) -> bool:
    if result.noise == "binary":
        return bool(np.array_equal(frame.array, result.image))
    step, absent = (
        max(1, len(frame.array) // (16 if frame.is_volume else 256)),
        frame.nodata_values(),
    )
    known = np.s_[...] if absent is None else ~absent[::step]
    before, after = (x[::step][known].astype(np.float64) for x in (frame.array, result.image))
    if not before.size or not np.isfinite(before).all():
        return False
    # The contrast is from percentiles, so that a fill value does not set it.
    contrast = np.ptp(np.percentile(before, [2, 98])) / 4
    with np.errstate(over="ignore"):
        return bool(np.sqrt(np.mean((after - before) ** 2)) <= _UNSEEN * contrast)
