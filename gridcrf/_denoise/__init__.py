"""Denoising and inpainting. `field.py` has the energy, and `plan.py` what all tiles share."""

from gridcrf._denoise.api import MAX_PIXELS, Restoration, denoise, merge_burst, restore

__all__ = ["MAX_PIXELS", "Restoration", "denoise", "merge_burst", "restore"]
