"""Refinement of a classifier's output. `api.py` states the energy."""

from gridcrf._refine.api import refine

__all__ = ["refine"]
