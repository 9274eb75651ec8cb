"""Solver objects, which hold settings, and what a solver of your own needs."""

from gridcrf.solvers._protocol import Estimate, Solver

__all__ = ["Estimate", "Solver"]
