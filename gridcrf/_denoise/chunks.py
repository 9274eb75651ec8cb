"""Denoising for an image that is never in memory as a whole: plan once, then work on chunks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcrf._checks import ArgumentError
from gridcrf._denoise.arguments import checked_stack
from gridcrf._denoise.frames import REACH
from gridcrf._denoise.levels import Extent
from gridcrf._denoise.pixels import Pixels
from gridcrf._denoise.plan import Options, Plan, make_plan
from gridcrf._denoise.sample import sample_of
from gridcrf._denoise.tiling import denoise_in_tiles
from gridcrf._regions import Region, Shape


@dataclass(frozen=True)
class ChunkPlan:
    """Chunks and crops are (Z, H, W) or (Z, H, W, C), and a picture's have one slice."""

    plan: Plan
    shape: Shape  # Of the whole image, as (Z, H, W, C).

    @classmethod
    def of(
        cls,
        read: Callable[[Sequence[Region]], Sequence[Sequence[ArrayLike]]],
        shape: Shape,
        options: Options,
        *,
        has_missing: bool = False,
    ) -> "ChunkPlan":
        """Estimate what all chunks share.

        `read` gives a list of the image's crops at some regions, and of its mask's if it has one.
        `has_missing` says that pixels outside these crops may be missing.
        """

        def crops(regions: Sequence[Region]) -> list[Pixels]:
            images, *masks = read(regions)
            return [
                checked_stack(x, masks[0][i] if masks else None, 3) for i, x in enumerate(images)
            ]

        sample = sample_of(crops, shape, is_cheap=False)
        extent = Extent.of(sample.pixels)
        extent = extent._replace(has_missing=has_missing or extent.has_missing)
        return cls(make_plan(sample, extent, options), shape)

    @property
    def halo(self) -> Shape:
        """Frames are aligned as a whole, so their halo spans them."""
        deep, *sides = self.plan.halo
        if self.plan.options.frames:
            return deep, *self.shape[1:3]
        return deep, *(side * self.plan.mosaic.period for side in sides)

    def denoise(
        self, chunk: ArrayLike, mask: ArrayLike | None = None, origin: Shape = (0, 0, 0)
    ) -> NDArray[Any]:
        """Denoise a chunk with its halo. `origin` is where its first pixel lies in the image."""
        pixels = checked_stack(chunk, mask, 3)._replace(limits=self.plan.limits)
        extent = Extent.of(self.plan.mosaic.packed(pixels, origin)[0])
        levels = self.plan.levels
        if self.plan.options.noise == "binary" and not extent.has_only(levels.low, levels.high):
            raise ArgumentError(
                "image",
                f"was taken as two-valued from a sample of it, but the chunk at {origin} has other "
                "values: give sigma, to have it treated as grey levels",
            )
        plan = replace(self.plan, has_missing=self.plan.has_missing or extent.has_missing)
        if not plan.options.frames:
            return denoise_in_tiles(plan, pixels, origin).image.reshape(np.shape(chunk))
        # The frames of the halo only lend their pixels.
        count, result = len(pixels.image), pixels.image.copy()
        kept = range(REACH * (origin[0] > 0), count - REACH * (origin[0] + count < self.shape[0]))
        result[kept.start : kept.stop] = denoise_in_tiles(plan, pixels, origin, frames=kept).image
        return result.reshape(np.shape(chunk))
