"""Refinement of a classifier's output."""

from gridcrf._refine.refinement import plan_refinement, refine

__all__ = ["plan_refinement", "refine"]
