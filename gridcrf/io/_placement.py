"""Put a mask or a map of probabilities on its image's grid, through the transforms of both."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gridcrf._checks import ArgumentError, maskable_array
from gridcrf._regions import Region, Shape, tiles, whole
from gridcrf.io._axes import Array, is_lazy
from gridcrf.io._image import Image
from gridcrf.io._messages import UnreadableError
from gridcrf.io._nodata import masked
from gridcrf.io._transform import Transform
from gridcrf.io._units import unit_factor, unit_name

_ALIGNED = 0.1  # Grids whose corners are this many pixels apart count as one extent.
_TILE = (16, 512, 512)


@dataclass(frozen=True)
class PlacedGrid:
    """A transform, and the (Z, H, W) of the pixels that it places."""

    transform: Transform
    shape: Shape

    @property
    def corners(self) -> Array:
        """The (3, 8) indices of its outer corners."""
        return np.transpose(list(itertools.product(*((-0.5, n - 0.5) for n in self.shape))))

    def indices_in(self, other: "PlacedGrid", indices: Array) -> Array:
        """Where (3, N) indices of this grid lie in `other`, both as (slice, row, column)."""
        own, wanted = self.transform, other.transform
        world = own.matrix[:3, :3] @ indices[::-1] + own.matrix[:3, 3:]
        if own.crs and wanted.crs and own.crs != wanted.crs:
            world[:2] = _reprojection(own.crs, wanted.crs).transform(*world[:2])
        else:
            world *= unit_factor(own.unit, wanted.unit)
        inverse = np.linalg.inv(wanted.matrix)
        with np.errstate(invalid="ignore"):  # A point may lie outside the other projection.
            found = (inverse[:3, :3] @ world + inverse[:3, 3:])[::-1]
        return np.asarray(np.nan_to_num(found, nan=-1e9, posinf=1e9, neginf=-1e9))


@functools.cache
def _reprojection(source: str, target: str) -> Any:
    import pyproj

    return pyproj.Transformer.from_crs(source, target, always_xy=True)


@dataclass(frozen=True)
class Placement:
    """How values on the `source` grid come to lie on the `target` grid.

    Its arrays are (..., Z, H, W, K), and may be lazy. If `n_axes` is 2, both grids have one slice.
    """

    source: PlacedGrid
    target: PlacedGrid
    n_axes: int

    @classmethod
    def between(cls, own: Transform | None, shape: Shape, image: Image) -> "Placement | None":
        """For values of a (Z, H, W) or (H, W) `shape`. None if the transforms do not tell."""
        wanted = image.storage.replaced_transform or image.transform
        if own is None or wanted is None or not _share_a_world(own, wanted):
            return None
        depth = image.grid[image.axes.index("Z")] if "Z" in image.axes else 1
        is_deep = len(shape) == 3 and depth > 1 and own.has_depth and wanted.has_depth
        if own.space == "patient" or is_deep:
            sizes = (1, *shape)[-3:], (depth, *image.plane_shape)
            placement = cls(PlacedGrid(own, sizes[0]), PlacedGrid(wanted, sizes[1]), 3)
        else:
            flat = (
                PlacedGrid(_flat(own), (1, *shape[-2:])),
                PlacedGrid(_flat(wanted), (1, *image.plane_shape)),
            )
            placement = cls(*flat, 2)
        is_same_size = placement.source.shape == placement.target.shape
        if (is_same_size and own in (wanted, image.transform)) or placement._is_placeholder():
            return None
        return placement._with_common_corner()

    def _is_placeholder(self) -> bool:
        """Whether the source's transform is one that programs write when they are told none."""
        own = self.source.transform
        steps = np.diag(own.matrix)[:3]
        if own.space == "map" or not np.array_equal(own.matrix, np.diag([*steps, 1])):
            return False
        if self.source.shape == self.target.shape or (
            own.space == "patient" and set(abs(steps)) == {1}
        ):
            return True
        # It has no origin, but if it is as large as the image, it covers that.
        factor = unit_factor(own.unit, self.target.transform.unit)
        sizes = np.array(
            [[g.transform.sizes[a] for a in "ZYX"] for g in (self.source, self.target)]
        )
        gaps = sizes[0] * factor * self.source.shape - sizes[1] * self.target.shape
        return own.space == "local" and bool((abs(gaps) < sizes[0] * factor).all())

    def _with_common_corner(self) -> "Placement":
        """Two grids with no origins begin at one corner, and not at one pixel's centre."""
        grids = self.source, self.target
        if any(g.transform.space != "local" or g.transform.matrix[:3, 3].any() for g in grids):
            return self

        def shifted(grid: PlacedGrid) -> PlacedGrid:
            matrix = grid.transform.matrix.copy()
            matrix[: self.n_axes, 3] = matrix[: self.n_axes, :3].sum(axis=1) / 2
            return replace(grid, transform=replace(grid.transform, matrix=matrix))

        return replace(self, source=shifted(self.source), target=shifted(self.target))

    def coverage(self) -> float:
        """About what share of the target the source reaches. It is 1 if only a sliver is left."""
        # Coarse grids are often cut to a whole number of their pixels.
        inner = self.target.corners.clip(0, np.subtract(self.target.shape, 1)[:, None])
        ends, lengths = self.target.indices_in(self.source, inner).T, np.array(self.source.shape)
        is_coarse = math.prod(self.source.shape) < math.prod(self.target.shape)
        slack = np.where(is_coarse & (lengths > 1), 1.25, 0.5)
        if ((ends >= -slack) & (ends <= lengths - 1 + slack)).all():
            return 1.0
        box = self.source.indices_in(self.target, self.source.corners)
        low, high = (np.clip(end + 0.5, 0, self.target.shape) for end in (box.min(1), box.max(1)))
        return min(float(np.prod((high - low) / self.target.shape)), 0.99)

    def check_overlap(self) -> None:
        if not self.coverage():
            raise UnreadableError(
                "lies outside its image, by the coordinates that both files give; correct them, or "
                "for a prediction pass --fit stretch to ignore them"
            )

    def covered(self, lazy: bool) -> Any:
        """The (Z, H, W) pixels of the target that the source reaches. None if that is all."""
        if self.coverage() == 1:
            return None
        return _by_windows(self._is_inside, self.target.shape, bool, lazy)

    def resampled(self, values: Any, is_exact: bool, may_stay_coarse: bool = False) -> Any:
        """The values on the target grid: the nearest if `is_exact`, and else linear between them.

        With `may_stay_coarse`, values that span the same extent are only flipped and transposed.
        """
        turned = self._reoriented(values)
        if turned is not None and (may_stay_coarse or turned.shape[-4:-1] == self.target.shape):
            return turned
        shape = *values.shape[:-4], *self.target.shape, values.shape[-1]
        dtype = values.dtype if is_exact else np.promote_types(values.dtype, np.float32)
        sample = functools.partial(self._sample, values, is_exact, dtype)
        return _by_windows(sample, shape, dtype, is_lazy(values), has_channels=True)

    def _reoriented(self, values: Any) -> Any:
        """None unless the grids have the same corners."""
        corners, lengths = self.source.corners, np.array(self.target.shape)[:, None]
        found = self.source.indices_in(self.target, corners) + 0.5
        sides = np.round(found / lengths)  # 0 or 1 for each axis and corner, if they are the same.
        if not np.isin(sides, (0, 1)).all() or abs(found - sides * lengths).max() > _ALIGNED:
            return None
        steps = sides[:, [4, 2, 1]] - sides[:, :1]  # From the first corner along each source axis.
        if (abs(steps).sum(axis=1) != 1).any():
            return None
        order, first = abs(steps).argmax(axis=1).tolist(), values.ndim - 4
        values = values.transpose(*range(first), *(first + axis for axis in order), first + 3)
        return values[..., *(slice(None, None, int(step)) for step in steps.sum(axis=1)), :]

    def _positions(self, window: Region) -> Array:
        indices = np.mgrid[window].astype(np.float64)
        return self.target.indices_in(self.source, indices.reshape(3, -1)).reshape(indices.shape)

    def _is_inside(self, window: Region) -> Array:
        positions, lengths = self._positions(window), np.reshape(self.source.shape, (3, 1, 1, 1))
        return np.asarray(((positions >= -0.501) & (positions <= lengths - 0.499)).all(axis=0))

    def _sample(self, values: Any, is_exact: bool, dtype: Any, window: Region) -> Array:
        """One window of the target. Outside the source, its edge is repeated."""
        from scipy import ndimage

        last = np.reshape(self.source.shape, (3, 1, 1, 1)) - 1
        positions = self._positions(window[-4:-1]).clip(0, last)
        box = tuple(slice(int(each.min()), math.ceil(each.max()) + 1) for each in positions)
        part = values[*window[:-4], *box, window[-1]]
        part = part.compute(scheduler="synchronous") if is_lazy(part) else part
        positions -= np.reshape([span.start for span in box], (3, 1, 1, 1))
        if is_exact:
            return np.asarray(part[..., *np.floor(positions + 0.5).astype(np.intp), :])
        result = np.empty((*part.shape[:-4], *positions.shape[1:], part.shape[-1]), dtype)
        for *index, k in np.ndindex(*part.shape[:-4], part.shape[-1]):
            plane = part[*index, ..., k].astype(dtype)
            result[*index, ..., k] = ndimage.map_coordinates(
                plane, positions, order=1, mode="nearest"
            )
        return result


def _share_a_world(one: Transform, other: Transform) -> bool:
    are_lengths = bool(unit_name(one.unit) and unit_name(other.unit))
    return one.space == other.space and (
        one.space == "map" or one.unit == other.unit or are_lengths
    )


def _flat(transform: Transform) -> Transform:
    matrix = transform.matrix.copy()
    matrix[2], matrix[:, 2] = (0, 0, 1, 0), (0, 0, 1, 0)
    return replace(transform, matrix=matrix, has_depth=True)


def _by_windows(
    function: Callable[[Region], Array],
    shape: Shape,
    dtype: Any,
    lazy: bool,
    has_channels: bool = False,
) -> Any:
    """Make an array a tile at a time, since the positions take 24 bytes for each pixel."""
    sides = (1,) * len(shape) + _TILE + shape[-1:] * has_channels
    if lazy:
        from gridcrf.io._chunks import from_windows

        return from_windows(function, shape, dtype, sides[-len(shape) :])
    result = np.empty(shape, dtype)
    for window in tiles(whole(shape), sides[-len(shape) :]):
        result[window] = function(window)
    return result


def place(values: ArrayLike, transform: Transform, image: Image, labels: bool = False) -> Array:
    """Resample a mask or probabilities onto the grid of one frame of an image.

    Parameters
    ----------
    values : ([Z,] H, W) or ([Z,] H, W, K) array
        With as many spatial axes as the frame.
    transform : Transform
        Where `values` lie, in the same world as ``image.transform``.
    image : Image
    labels : bool
        Take the nearest value, and do not interpolate.

    Returns
    -------
    array
        With the frame's shape. It is masked where `values` do not reach.
    """
    array, n_axes = maskable_array("values", values), len(image.frame_axes)
    if array.ndim - n_axes not in (0, 1):
        raise ArgumentError("values", f"must have {n_axes} spatial axes, got shape {array.shape}")
    wanted = image.transform or Transform(np.eye(4), transform.unit, transform.space)
    if not _share_a_world(transform, wanted):
        raise ArgumentError("transform", "must have the space and the kind of unit of the image's")
    ends = (transform, wanted) if n_axes == 3 else (_flat(transform), _flat(wanted))
    frame = image.grid[-n_axes:]
    sizes = (1, *array.shape[:n_axes])[-3:], (1, *frame)[-3:]
    placement = Placement(PlacedGrid(ends[0], sizes[0]), PlacedGrid(ends[1], sizes[1]), n_axes)
    if not placement.coverage():
        raise ArgumentError(
            "values", "must overlap the image, but their transform puts them outside"
        )

    def on_grid(part: Array, is_exact: bool) -> Array:
        found = placement.resampled(part.reshape(*sizes[0], -1), is_exact)
        return np.asarray(found).reshape(*frame, *array.shape[n_axes:])

    result, covered = on_grid(np.ma.filled(array, 0), labels), placement.covered(lazy=False)
    result = masked(
        result, on_grid(np.ma.getmaskarray(array), True) if np.ma.is_masked(array) else None
    )
    return masked(result, None if covered is None else ~covered.reshape(frame))
