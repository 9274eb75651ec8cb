"""Run several solvers on one model: their traces, a table and a figure."""

from gridcrf_apps._compare.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
