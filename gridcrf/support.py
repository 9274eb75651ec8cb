"""What a front end or a solver of your own needs in order to behave as the library does."""

from gridcrf._atomic import atomic_write
from gridcrf._checks import ArgumentError, maskable_array, plain_array, require_memory
from gridcrf._denoise.noise.kinds import NOISES
from gridcrf._display import contrast_limits, for_screen
from gridcrf._extras import require_extra
from gridcrf._image.levels import full_scale, rescale, to_8bit, unit_ratio, value_range
from gridcrf._labels.metrics import Overlaps
from gridcrf._labels.palette import PALETTE, class_colours
from gridcrf._labels.prediction import prediction_meaning
from gridcrf._models.grid import edge_costs
from gridcrf.solvers._registry import checked_solver

__all__ = [
    "NOISES",
    "PALETTE",
    "ArgumentError",
    "Overlaps",
    "atomic_write",
    "checked_solver",
    "class_colours",
    "contrast_limits",
    "edge_costs",
    "for_screen",
    "full_scale",
    "maskable_array",
    "plain_array",
    "prediction_meaning",
    "require_extra",
    "require_memory",
    "rescale",
    "to_8bit",
    "unit_ratio",
    "value_range",
]
