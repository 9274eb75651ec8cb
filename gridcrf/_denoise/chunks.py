"""Denoising for an image that is never in memory as a whole: plan once, then work on chunks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._denoise.arguments import checked_options, checked_pixels
from gridcrf._denoise.levels import Extent
from gridcrf._denoise.pixels import mosaic
from gridcrf._denoise.plan import Plan, make_plan
from gridcrf._denoise.tiling import denoise_in_tiles
from gridcrf.solvers._protocol import Solver


@dataclass(frozen=True)
class ChunkPlan:
    plan: Plan

    @property
    def halo(self) -> int:
        return self.plan.halo

    def denoise(
        self, chunk: ArrayLike, mask: ArrayLike | None = None, origin: tuple[int, int] = (0, 0)
    ) -> NDArray[Any]:
        """Denoise a chunk with its halo. `origin` is where its first pixel lies in the image."""
        pixels = checked_pixels(chunk, mask)
        extent = Extent.of(pixels)
        levels = self.plan.levels
        if self.plan.options.noise == "binary" and not extent.has_only(levels.low, levels.high):
            raise ValueError(
                "image was taken as two-valued from a sample of it, but the chunk at "
                f"{origin} has other values: give sigma, to have it treated as grey levels"
            )
        plan = replace(self.plan, has_gaps=self.plan.has_gaps or extent.has_gaps)
        return denoise_in_tiles(plan, pixels, origin)[0].reshape(np.shape(chunk))


def plan_denoising(
    crops: Sequence[ArrayLike],
    sigma: float | None = None,
    noise: str = "gaussian",
    masks: Sequence[ArrayLike] | None = None,
    solver: str | Solver[Any] | None = None,
    *,
    model: str = "learned",
    strength: float = 1.0,
    seed: int = 0,
    has_gaps: bool = False,
) -> ChunkPlan:
    """Estimate what all chunks share, from the image's `sample_windows` and those of its mask.

    `has_gaps` says that pixels outside the crops may be missing.
    """
    options = checked_options(sigma, noise, solver, model, strength, seed)
    sample = mosaic([checked_pixels(x, masks[i] if masks else None) for i, x in enumerate(crops)])
    extent = Extent.of(sample)
    return ChunkPlan(
        make_plan(sample, extent._replace(has_gaps=has_gaps or extent.has_gaps), options)
    )
