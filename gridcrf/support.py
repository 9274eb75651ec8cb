"""What a front end or a solver of your own needs in order to behave as the library does."""

from gridcrf._atomic import atomic_write
from gridcrf._checks import ArgumentError, maskable_array, plain_array, require_memory
from gridcrf._extras import require_extra
from gridcrf._models.grid import edge_costs
from gridcrf.solvers._registry import checked_solver

__all__ = [
    "ArgumentError",
    "atomic_write",
    "checked_solver",
    "edge_costs",
    "maskable_array",
    "plain_array",
    "require_extra",
    "require_memory",
]
