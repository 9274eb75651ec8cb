"""A few crops of an image at several strengths, each as the whole image's result would have it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gridcrf._checks import ArgumentError, checked_number
from gridcrf._denoise.api import Restoration
from gridcrf._denoise.arguments import checked_options, checked_stack
from gridcrf._denoise.findings import Findings
from gridcrf._denoise.plan import plan_for
from gridcrf._denoise.tiling import denoise_in_tiles
from gridcrf._engine.threads import parallel_map
from gridcrf._image.tiling import Tile
from gridcrf._regions import Region, whole


def denoise_crops(
    image: ArrayLike,
    windows: Sequence[Region],
    factors: Sequence[float] = (1,),
    *,
    mask: ArrayLike | None = None,
    **settings: Any,
) -> list[list[Restoration]]:
    """Parts of what `restore` would give for a picture, without waiting for all of it.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array
    windows : list of (rows, columns), as slices
    factors : list of float
        Each multiplies both strengths.
    mask, sigma, noise, solver, model, strength, seed, colour_strength, colour
        As for `denoise`.

    Returns
    -------
    list of lists
        For each window, a `Restoration` at each factor.
    """
    pixels, options = checked_stack(image, mask), checked_options(**settings)
    factors = [checked_number("a factor", factor, low=0) for factor in factors]
    windows = [_checked_window(window, pixels.image.shape[1:3]) for window in windows]
    plan = plan_for(pixels, options)
    findings = Findings.of(plan)._asdict()

    def row(window: Region) -> list[Restoration]:
        halo = plan.halo[1] * plan.mosaic.period
        tile = Tile.around((slice(0, 1), *window), halo, whole(pixels.image.shape[:3]))
        origin, crops = tuple(span.start for span in tile.window), []
        for factor in factors:
            scaled = options._replace(
                strength=factor * options.strength, colour_strength=factor * options.colour_strength
            )
            found = denoise_in_tiles(
                replace(plan, options=scaled), pixels.part(tile.window), origin
            )
            crop = found.image[tile.kept][0]
            crop = crop if np.ndim(image) > 2 else crop[..., 0]
            crops.append(Restoration(image=crop, std=None, **findings))
        return crops

    return parallel_map(row, windows)


def _checked_window(window: Region, shape: tuple[int, ...]) -> Region:
    if isinstance(window, tuple) and len(window) == 2 and all(isinstance(s, slice) for s in window):
        spans = [range(length)[span] for length, span in zip(shape, window, strict=True)]
        if all(span and span.step == 1 for span in spans):
            return tuple(slice(span.start, span.stop) for span in spans)
    raise ArgumentError(
        "windows", f"must each be two slices that hold some of {shape} pixels, got {window}"
    )
