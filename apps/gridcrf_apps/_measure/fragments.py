"""Cut a mask into fragments: so many that hardly any spans two objects.

A fragment is a basin of a watershed, whose ridges follow both the necks of the mask and the seams
in the picture. `RegionGraph` then holds all that is needed to decide which belong together.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import segmentation

from gridcrf_apps._measure import geometry
from gridcrf_apps._measure.geometry import Doubles, Mask, Numbers

Floats = NDArray[np.floating[Any]]

MAP_NAMES = ("depth", "raw_depth", "notch", "bay", "brightness", "detail", "slope")

_SEAM_WEIGHT = 0.7  # In the watershed, against the depth as a share of the typical radius.
_ROUND_HOLE = 0.85  # Its ellipticity. The gap between three discs has about 0.7.
_DIMMEST = 0.3  # Added to a brightness before dividing by it.


class Maps(NamedTuple):
    """A mask and its picture, as the splitting sees them. Lengths are in the finest spacing."""

    mask: Mask
    spacing: tuple[float, ...]
    radius: float  # Of a typical object.
    depth: Floats  # The distance to the mask's edge, once its round holes are filled.
    raw_depth: Floats  # The same with its holes.
    notch: Floats  # On the mask's edge, its share of the pixels nearby: over a half in a notch.
    bay: Floats  # The same, on the scale of the objects.
    brightness: Floats  # 0 like the objects' surroundings, and 1 like the average object.
    detail: Floats  # The brightness relative to that of the mask nearby. A seam is negative.
    slope: Floats  # The relative change of brightness over the width of the smoothing.

    @classmethod
    def of(cls, mask: Mask, image: NDArray[Any] | None, spacing: tuple[float, ...]) -> "Maps":
        """`image` has channels last, and NaN for no data. Some pixel must lie outside the mask."""
        spacing = tuple(length / min(spacing) for length in spacing)
        depth = raw_depth = _depth(mask, spacing)
        if (holes := _round_holes(mask, spacing, _typical_radius(raw_depth, mask))).any():
            depth = _depth(mask | holes, spacing)
        radius = _typical_radius(depth, mask)
        zoom = max(1, radius / 10)
        fine, wide = np.divide([[0.7 * zoom], [radius / 2]], spacing)
        depth = ndimage.gaussian_filter(depth, fine)
        share, is_edge = _box_blur(mask, wide), mask & (raw_depth < 1.5 * max(spacing))
        notch = ndimage.gaussian_filter(mask, 1.8 * fine, output=np.float32)
        shape = depth, raw_depth, ndimage.maximum_filter(notch * is_edge, 3), share * is_edge

        raw = None if image is None else _brightness(mask, image)
        if raw is None:
            flat = np.broadcast_to(np.float32(0), mask.shape)
            return cls(mask, spacing, radius, *shape, flat, flat, flat)
        fine /= zoom**0.5  # A sheet of cells has a large radius, but its seams are still thin.
        brightness = ndimage.gaussian_filter(raw, fine)
        nearby = _box_blur(raw * mask, wide) / np.maximum(share, 1e-6)
        scale = np.maximum(nearby, 0) + _DIMMEST
        slope = np.zeros_like(brightness)
        for axis in np.flatnonzero(np.array(mask.shape) > 1):
            slope += np.square(np.gradient(brightness, axis=axis) * float(fine[axis]))
        detail = (brightness - nearby) / scale
        return cls(mask, spacing, radius, *shape, brightness, detail, slope**0.5 / scale)

    def fragments(self) -> Numbers:
        """Numbered from 1, with 0 outside the mask."""
        height = self.depth / self.radius + _SEAM_WEIGHT * self.detail
        relief = np.where(self.mask, -height, 1 - height.min())
        return np.asarray(segmentation.watershed(relief, None, self.mask.ndim, mask=self.mask))


@dataclass(frozen=True)
class RegionGraph:
    """Regions, the seams between those that touch, and sums and maxima over each.

    Attributes
    ----------
    pairs : (seams, 2) array
        The two regions of each seam, counted from 0, with the lower first.
    regions, seams : dict of arrays
        An entry whose name starts with "most" is a maximum, and any other is a sum.
    """

    pairs: Numbers
    regions: dict[str, Doubles]
    seams: dict[str, Doubles]

    @classmethod
    def of(cls, numbers: Numbers, maps: Maps) -> "RegionGraph":
        count, mask = int(numbers.max()), maps.mask
        weights = geometry.crofton_weights(maps.spacing)
        pixels = {
            "brightness": maps.brightness[mask],
            "detail": maps.detail[mask],
            "squared detail": maps.detail[mask] ** 2,
            "slope": maps.slope[mask],
            "border": geometry.border_of(mask.shape)[mask],
            "most notch": maps.notch[mask],
            "most depth": maps.depth[mask],
            "most brightness": maps.brightness[mask],
        }
        regions = _pooled(pixels, numbers[mask] - 1, count)
        regions["moments"] = geometry.moments(numbers, count)
        regions["outline"] = geometry.crossings(numbers, count) @ weights

        pairs, edges = [], []
        for weight, (near, far) in zip(weights, geometry.neighbour_slices(mask.ndim), strict=True):
            cut = np.nonzero(mask[near] & mask[far] & (numbers[near] != numbers[far]))
            pairs.append(np.column_stack([numbers[near][cut], numbers[far][cut]]) - 1)
            length = np.full(len(cut[0]), max(weight, 1e-3))
            edge = {"length": length}
            for name in MAP_NAMES:
                ends = [getattr(maps, name)[side][cut] for side in (near, far)]
                edge |= {name: length * np.mean(ends, axis=0), f"most {name}": np.max(ends, axis=0)}
            edge["edge"] = length * (edge["most notch"] > 0)
            edges.append(edge)
        seams = {name: np.concatenate([edge[name] for edge in edges]) for name in edges[0]}
        return cls(np.concatenate(pairs), regions, seams).merged(np.arange(count))

    def __len__(self) -> int:
        return len(self.regions["moments"])

    def merged(self, group: Numbers) -> "RegionGraph":
        """The graph in which each region has become part of its group, counted from 0."""
        count, ends = int(group.max()) + 1, np.sort(group[self.pairs], axis=1).astype(np.int64)
        is_left = ends[:, 0] != ends[:, 1]
        keys, seam = np.unique(ends[is_left] @ [count, 1], return_inverse=True)
        seams = _pooled({name: each[is_left] for name, each in self.seams.items()}, seam, len(keys))
        regions = _pooled(self.regions, group, count)
        regions["outline"] -= 2 * np.bincount(
            ends[~is_left, 0], self.seams["length"][~is_left], count
        )
        return RegionGraph(np.column_stack(np.divmod(keys, count)), regions, seams)


def _pooled(values: dict[str, NDArray[Any]], group: Numbers, count: int) -> dict[str, Doubles]:
    pooled = {}
    for name, each in values.items():
        combine, start = (np.maximum, -np.inf) if name.startswith("most") else (np.add, 0.0)
        pooled[name] = np.full((count, *each.shape[1:]), start)
        combine.at(pooled[name], group, each.astype(float, copy=False))
    return pooled


def _depth(mask: Mask, spacing: tuple[float, ...]) -> Floats:
    """The picture's border is no edge: an object that it cuts off has no neck there."""
    return np.asarray(ndimage.distance_transform_edt(mask, sampling=spacing), np.float32)


def _typical_radius(depth: Floats, mask: Mask) -> float:
    """The mean depth in a disc is a third of its radius, and in a ball a quarter."""
    return (mask.ndim + 1) * float(depth[mask].mean())


def _round_holes(mask: Mask, spacing: tuple[float, ...], largest_radius: float) -> Mask:
    """Pinholes and nucleoli, but not the concave gaps that a cluster of discs encloses."""
    gaps, count = ndimage.label(~mask)
    sums = geometry.moments(gaps, count)
    largest = geometry.ball_volume(mask.ndim) * largest_radius**mask.ndim / np.prod(spacing)
    is_hole = np.r_[False, (geometry.ellipticity(sums) > _ROUND_HOLE) & (sums[:, 0, 0] < largest)]
    is_hole[gaps[geometry.border_of(mask.shape)]] = False
    is_hole[1 + sums[:, 0, 0].argmax()] = False  # Some gap must stay, to measure depths from.
    return np.asarray(is_hole[gaps])


def _brightness(mask: Mask, image: NDArray[Any]) -> Floats | None:
    """Project the colours on the line from the surroundings' mean to the objects', if they differ.

    So dark objects on a light ground are bright too, and seams that show the ground are dark.
    """
    is_known = np.isfinite(image).all(axis=-1)
    inside, around = mask & is_known, ndimage.maximum_filter(mask, 7) & ~mask & is_known
    if not (inside.any() and around.any()):
        return None
    ground = image[around].mean(axis=0, dtype=float)
    contrast = image[inside].mean(axis=0, dtype=float) - ground
    if not contrast.any():
        return None
    brightness = np.zeros(mask.shape, np.float32)
    for c, factor in enumerate(contrast / (contrast @ contrast)):
        brightness += factor * (np.where(is_known, image[..., c], ground[c]) - ground[c])
    return np.asarray(np.where(is_known, brightness.clip(-10, 10), mask), np.float32)


def _box_blur(values: NDArray[Any], sigmas: Doubles) -> Floats:
    """Nearly a Gaussian blur, at a cost that does not grow with its width."""
    widths = 2 * np.round(1.22 * sigmas).astype(int) + 1
    once = ndimage.uniform_filter(values, widths, output=np.float32)
    return np.asarray(ndimage.uniform_filter(once, widths))
