"""Separate objects that touch, by their shapes and by the seams that the picture shows.

`fragments` and `merging` find how many objects there are, and roughly where. A CRF then gives each
pixel to one of them. Its labels are the objects, and its energy is

    E(y) = sum over pixels p of (squared distance from p to object y[p]) / radius
         + sum over neighbours p, q with y[p] != y[q] of outline length * exp(SEAM_GAIN * detail)

The distance is in standard deviations of the object's ellipse. `detail` is negative in a seam.
So the line between two objects is short, follows their seam, and leaves both of them round.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import measure, segmentation

from gridcrf import GridCRF, Potts, solve
from gridcrf_apps._measure import geometry
from gridcrf_apps._measure.fragments import Maps, RegionGraph
from gridcrf_apps._measure.geometry import Box, Doubles, Mask, Numbers
from gridcrf_apps._measure.merging import merge, seam_scores

_SEAM_GAIN = 3.0
_LARGEST_RADIUS = 64  # In pixels. The network has seen few objects that are larger.


def split_touching(mask: Mask, image: NDArray[Any] | None, spacing: tuple[float, ...]) -> Numbers:
    """Number the objects in a mask from 1. `image` has channels last, and NaN for no data."""
    if mask.all() or not mask.any():
        return mask.astype(np.int32)
    outline = geometry.crossings(mask.view(np.uint8), 1)[0] @ geometry.crofton_weights(spacing)
    radius = mask.ndim * np.count_nonzero(mask) * np.prod(spacing) / outline  # Exact for a ball.
    strides = np.ceil(radius / _LARGEST_RADIUS / np.array(spacing)).astype(int)
    if strides.max() > 1:
        return _split_coarsely(mask, image, spacing, strides)
    maps = Maps.of(mask, image, spacing)
    fragments = maps.fragments()
    graph = RegionGraph.of(fragments, maps)
    groups = merge(graph, lambda graph: seam_scores(graph, maps))
    numbers: Numbers = np.r_[0, groups + 1].astype(np.int32)[fragments]
    _solve_field(numbers, graph.merged(groups), maps)
    return numbers


def _split_coarsely(
    mask: Mask, image: NDArray[Any] | None, spacing: tuple[float, ...], strides: Numbers
) -> Numbers:
    """Split large objects on a coarser grid, and give each pixel to the nearest one."""
    coarse = tuple(slice(None, None, stride) for stride in strides)
    if image is not None:
        known = np.isfinite(image)
        sums, shares = (
            ndimage.uniform_filter(values, [*strides, 1], output=np.float32)[coarse]
            for values in (np.where(known, image, 0), known)
        )
        image = sums / np.where(known[coarse], shares, np.nan)
    seeds = np.zeros(mask.shape, np.int32)
    seeds[coarse] = split_touching(mask[coarse], image, tuple(strides * spacing))
    flat = np.zeros(mask.shape, np.uint8)
    numbers = segmentation.watershed(flat, seeds, mask.ndim, mask=mask, compactness=1)
    missed = measure.label(mask & (numbers == 0))  # Specks between the coarse pixels.
    return np.asarray(np.where(missed, missed + seeds.max(), numbers))


def _solve_field(numbers: Numbers, graph: RegionGraph, maps: Maps) -> None:
    """Lower the energy in place, by one swap move for each pair of objects that touch.

    A swap (Boykov, Veksler and Zabih 2001) shares the pixels of two labels between them in the best
    way, which is a minimum cut. So no model needs more than two labels, or the whole picture.
    """
    boxes = ndimage.find_objects(numbers)
    _, centres, covariances = geometry.ellipses(graph.regions["moments"])
    precisions = np.linalg.inv(covariances + np.eye(numbers.ndim) / 12)
    for pair in graph.pairs:
        radius = graph.regions["most depth"][pair].min()
        box = _around_seam(boxes[pair[0]], boxes[pair[1]], radius / np.array(maps.spacing))
        sides = numbers[box][..., None] == pair + 1
        apart = np.moveaxis(np.mgrid[box], 0, -1)[..., None, :] - centres[pair]
        distances = np.einsum("...ki,kij,...kj->...k", apart, precisions[pair], apart)
        unary = distances * np.prod(maps.spacing) / radius
        second = _best_swap(sides, unary, maps.detail[box], maps.spacing)
        moved = sides.any(axis=-1)[..., None] & (second[..., None] == (False, True))
        if _pieces(moved) == _pieces(sides):  # No object may vanish or fall apart.
            numbers[box][moved[..., 0]], numbers[box][moved[..., 1]] = pair + 1


def _best_swap(sides: Mask, unary: Doubles, detail: Any, spacing: tuple[float, ...]) -> Mask:
    """Which pixels go to the second object. Those on the box's border keep their object."""
    inside, n_axes = sides.any(axis=-1), len(spacing)
    unary[sides[..., ::-1] & geometry.border_of(inside.shape)[..., None]] = np.inf
    strength = inside * np.exp(_SEAM_GAIN / 2 * detail.clip(-1, 1))
    weights = np.zeros((len(geometry.steps(n_axes)), *inside.shape), np.float32)
    for weight, length, (near, far) in zip(
        weights, geometry.crofton_weights(spacing), geometry.neighbour_slices(n_axes), strict=True
    ):
        weight[near] = length * strength[near] * strength[far]
    crf = GridCRF(unary.astype(np.float32), Potts(1.0), weights, offsets=geometry.steps(n_axes))
    return np.asarray(solve(crf, "graph-cut").labels == 1)


def _around_seam(first: Box, second: Box, margins: Doubles) -> Box:
    """Where two boxes meet, with a margin as far as either reaches."""
    sides = []
    for a, b, margin in zip(first, second, np.ceil(margins).astype(int) + 1, strict=True):
        start = max(max(a.start, b.start) - margin, min(a.start, b.start))
        sides.append(slice(start, min(min(a.stop, b.stop) + margin, max(a.stop, b.stop))))
    return tuple(sides)


def _pieces(sides: Mask) -> list[int]:
    everywhere = np.ones((3,) * (sides.ndim - 1))
    return [ndimage.label(sides[..., k], everywhere)[1] for k in (0, 1)]
