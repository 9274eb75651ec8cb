"""Minimising a Potts energy of more than two classes, in a time that hardly grows with them.

An expansion move on all pixels for each class would spend most of its work on broad regions, which
a coarser grid decides as well. So the moves first run on cells. On the pixels, a class is then
offered only where it is in doubt: in a band around its cells (Lombaert et al. 2005), and where it
is clearly the cheapest, since cells cannot hold thin things.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from gridcrf._engine.jit import lean_kernel
from gridcrf._engine.stencil import Stencil
from gridcrf._image.contrast import stencil_of
from gridcrf._image.planes import Mask, Planes
from gridcrf._image.resampling import Resampler, block_means
from gridcrf._labels.potts import graph_cut, potts_model
from gridcrf._labels.probabilities import Labels, cheapest_labels, labels_in_use
from gridcrf._regions import Region, Shape, Spacing, steps_for
from gridcrf.solvers._max_flow import Graph, empty_graph, minimum_cut_among

_CELL = 4  # Its side, in pixels.
_CLEAR_SAVING = 0.1  # As a share of the weight of a pixel's edges.
_LEAST_WEIGHT = np.float32(1e-20)


def coarse_to_fine_labels(
    costs: Planes, weights: Planes, cheapest: Labels, region: Region, spacing: Spacing
) -> Labels:
    """Labels for (K, ...) costs and (D, ...) weights that lie at `region` in their image."""
    stencil, cell = stencil_of(cheapest.shape, 2 * len(weights)), steps_for(_CELL, spacing)
    coarse = _labels_of_cells(costs, weights, stencil, region, cell)
    origin = [span.start - span.start % side for span, side in zip(region, cell, strict=True)]
    numbers = np.arange(coarse.size).reshape(coarse.shape)
    cells = Resampler.of_blocks(region, cell, origin).nearest(numbers).ravel()
    labels, cheapest = coarse.take(cells), cheapest.ravel()

    weights = weights.copy()
    stencil.clear_outside(weights)
    costs, weights = costs.reshape(len(costs), -1), weights.reshape(len(weights), -1)
    at = np.flatnonzero(labels != cheapest)
    savings = costs[labels[at], at] - costs[cheapest[at], at]
    clear = at[savings > _CLEAR_SAVING * 2 * weights.sum(axis=0)[at]]

    graph = empty_graph(stencil.numbering)
    for label in np.flatnonzero(np.bincount(np.r_[coarse.ravel(), cheapest[clear]])).tolist():
        is_node = ndimage.maximum_filter(coarse == label, 3).take(cells)
        is_node[clear[cheapest[clear] == label]] = True
        is_node &= labels != label
        nodes = np.flatnonzero(is_node).astype(np.uint32)
        _write_expansion(label, costs, weights, labels, is_node, nodes, graph)
        labels[nodes[minimum_cut_among(graph, nodes)]] = label
    return labels.reshape(stencil.shape)


def _labels_of_cells(
    costs: Planes, weights: Planes, stencil: Stencil, region: Region, cell: Shape
) -> Labels:
    costs = block_means(costs, region, cell)
    # An outline would follow the cheapest edges in a cell, so these count most in the mean.
    weights = np.reciprocal(block_means(1 / np.maximum(weights, _LEAST_WEIGHT), region, cell))
    for plane, offset in zip(weights, stencil.offsets, strict=True):
        plane /= np.abs(np.multiply(offset, cell)).max()  # A cell has fewer edges for each pixel.
    present, labels = labels_in_use(cheapest_labels(costs))
    if len(present) > 1:
        labels = graph_cut(potts_model(costs[present], weights), labels).labels
    return present.take(labels)


@lean_kernel
def _write_expansion(
    label: int,
    costs: Planes,
    weights: Planes,
    labels: Labels,
    is_node: Mask,
    nodes: NDArray[np.uint32],
    graph: Graph,
) -> None:
    """The graph in which some pixels may take `label`, by joining the source. The rest stay."""
    for p in nodes:
        gain = np.float64(costs[labels[p], p]) - costs[label, p]
        for arc in range(len(graph.offsets)):
            q = p + graph.offsets[arc]
            if not 0 <= q < len(labels):
                continue
            weight, differs = weights[arc >> 1, min(p, q)], labels[p] != labels[q]
            if is_node[q]:  # An edge that is cut already is mended only if both ends move.
                graph.capacity[p, arc] = weight / 2 if differs else weight
                gain += differs * weight / 2
            else:
                gain += weight * (int(differs) - int(labels[q] != label))
        graph.terminal[p] = gain
