"""`refine` as the models in files of version 2 were fitted with it. Nothing here may change.

Those files hold no regression. All of them used the formula below, and another solver.
"""

import math

import numpy as np

from gridcrf._refine.measures import Measures, stride_for
from gridcrf._refine.parameters import FieldParameters
from gridcrf.solvers._graph_cut import GraphCut

# Each row is a parameter's usual value, and its factors for thin, speckled and doubtful regions.
_BLENDS = np.array(
    [
        (0.13, 1.9, 0.42, 2.5),  # reach, as a share of the breadth
        (3.3, 0.24, 0.28, 0.8),  # dense_weight
        (1.5, 11.0, 4.4, 0.4),  # balance
        (1.6, 0.31, 1.1, 5.0),  # smoothness
        (0.03, 4.7, 0.71, 5.3),  # edge_floor
    ]
)


class OneRoundOfCuts(GraphCut):
    max_iter = 1


def format_2_rule(found: Measures) -> FieldParameters:
    """Blend settings for the usual predictions with gentle ones for those that are sharp."""
    thinness = _ramp(math.log(found.breadth), math.log(50), math.log(10))
    noisiness = _ramp(found.speckle / found.zoom, 0, 0.1)
    vagueness = _ramp(found.doubt, 0.2, 0.5) * (1 - noisiness)
    blended = np.prod(_BLENDS ** (1, thinness, noisiness, vagueness), axis=1)
    share, weight, balance, smoothness, edge_floor = blended
    reach, stride = max(21, share * found.breadth), stride_for(found.breadth)

    usual = 0.38, 0.011, reach, weight, 2.5, min(balance, 1), smoothness, edge_floor
    for_masks = 0.38, 0.011, 9 * stride, 0.8, 2.0, 0.8, 0.35, 0.03
    for_scores = 0.25, 0.0035, 7 * stride, 0.5, 0.93, 0.5, 0.11, 0.17
    gentle, sharpness = for_masks if found.is_hard else for_scores, _sharpness(found, thinness)
    chosen = (np.power(usual, 1 - sharpness) * np.power(gentle, sharpness)).tolist()
    bandwidth, floor, reach, weight, attraction, balance, smoothness, edge_floor = chosen
    return FieldParameters(
        floor=floor,
        reach=reach,
        bandwidth=math.sqrt(bandwidth**2 + 0.11 * found.contrast),
        dense_weight=weight,
        attraction=attraction,
        repulsion=1.4 * balance,
        balance=balance,
        smoothness=smoothness,
        contrast=found.contrast,
        edge_floor=edge_floor,
        slack=0.27,
        own_colour=1.0,
        border=12.0,
    )


def _sharpness(found: Measures, thinness: float) -> float:
    """From 0 to 1: how surely the predicted outlines lie on the image's edges already."""
    fit = found.fit + 0.11 * _ramp(found.steepness, 0.15, 0.3)
    is_placed = _ramp(fit, 1.15, 1.27) * _ramp(found.misses, 0.28, 0.2)
    is_smooth = _ramp(found.speckle / found.zoom, 0.15, 0.08) * _ramp(found.variety, 0.15, 0.3)
    is_frail = 0 if found.is_hard else thinness * _ramp(found.doubt, 0.05, 0.12)
    return is_placed * is_smooth * (1 - is_frail)


def _ramp(value: float, zero: float, one: float) -> float:
    """A linear function that is clipped to 0 and 1, given by where it reaches each."""
    return min(max((value - zero) / (one - zero), 0), 1)
