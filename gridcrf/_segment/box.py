"""Coarse labels from a box around one object."""

import numpy as np

from gridcrf._image.planes import Planes, normalised
from gridcrf._labels.potts import graph_cut, potts_model
from gridcrf._labels.probabilities import Labels, one_hot
from gridcrf._segment.coarse_grid import NEAR, CoarseGrid
from gridcrf._segment.scribbles import Scribbles, constrained

_ROUNDS = 6
_AROUND_BOX = 6  # In cells.


def label_box(grid: CoarseGrid, scribbles: Scribbles, weights: Planes) -> tuple[Labels, Planes]:
    """Initialise by geodesic distance from the background, then refit the colour models.

    The distance counts for less in each round. Returns the labels, and the last round's costs.
    """
    constants, box = grid.constants, scribbles.box_on(grid.shape)
    stroked, given = scribbles._replace(box=None).counts(grid.shape), scribbles.counts(grid.shape)
    if not given[1].any():  # The box is the whole image, so its border stands for the background.
        given[1] = grid.border & ~given.any(axis=0)
    # The background inside the box is most like the background just outside it.
    outside = box.distance(grid.shape)
    known = normalised(given * np.asarray(np.exp(-outside / _AROUND_BOX) + 0.02, np.float32))
    found, labels = np.zeros_like(known), None
    found[0] = outside == 0
    for pull in constants.box_pull * np.geomspace(1, constants.box_fade, _ROUNDS):
        colour, probabilities = grid.colour_costs(known + normalised(found))
        costs = constants.box_colour * colour
        if stroked.any():
            reach = constants.box_stroke_reach
            costs += constants.distance * grid.log_distances(stroked, probabilities, reach)
        # Where the box meets the image's border, the background may come in from beyond it.
        seeds = given[1] + (grid.border & (probabilities[1] > constants.box_border))
        distance = grid.distance(seeds, probabilities[1], constants.box_step_change)
        depth = np.quantile(distance[box.inside], 0.9) + 1e-6
        costs[1] += pull * np.log((distance + NEAR) / (constants.box_depth * depth + NEAR))
        labels = graph_cut(potts_model(constrained(costs, given), weights), labels).labels
        found = one_hot(labels, len(known)) * (outside == 0)
        # Cells near the background may be mislabelled, so they count less in the object's model.
        found[0] *= np.minimum(distance / depth, 1)
    assert labels is not None
    return labels, costs
