"""Denoising: a likelihood for the damage and a field for the image, solved in tiles."""

from gridcrf._denoise.api import MAX_PIXELS, Restoration, denoise, restore
from gridcrf._denoise.chunks import ChunkPlan, plan_denoising
from gridcrf._denoise.pixels import sample_windows

__all__ = [
    "MAX_PIXELS",
    "ChunkPlan",
    "Restoration",
    "denoise",
    "plan_denoising",
    "restore",
    "sample_windows",
]
