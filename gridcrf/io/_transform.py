"""Where an image's pixels lie in the world: one affine transform, whatever the file's format."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gridcrf._checks import ArgumentError
from gridcrf.io._axes import Array, orientation_steps
from gridcrf.io._units import unit_factor, unit_symbol


@dataclass(frozen=True, eq=False)
class Transform:
    """An affine transform from the centres of pixels to the world.

    Attributes
    ----------
    matrix : (4, 4) array
        It takes (column, row, slice, 1) to the world's (x, y, z, 1).
    unit : str or None
        Of the world's coordinates, such as ``"µm"``, ``"mm"``, ``"m"`` or ``"degree"``.
    space : {"local", "patient", "map"}
        A microscope's own coordinates; NIfTI's, which grow towards the patient's right, front and
        head; or those of a map, east and then north.
    crs : str or None
        A map's coordinate reference system, as text for pyproj, if the file names one.
    has_depth : bool
        Whether the distance between slices is known. If not, it is taken to be a pixel's width.
    """

    matrix: Array
    unit: str | None = None
    space: Literal["local", "patient", "map"] = "local"
    crs: str | None = None
    has_depth: bool = True

    def __post_init__(self) -> None:
        matrix = np.array(self.matrix, np.float64)
        if matrix.shape != (4, 4) or not is_invertible(matrix):
            raise ArgumentError("matrix", f"must be an invertible 4 x 4 array, got {matrix}")
        object.__setattr__(self, "matrix", matrix)
        object.__setattr__(self, "unit", unit_symbol(self.unit))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Transform)
            and (self.unit, self.space, self.crs) == (other.unit, other.space, other.crs)
            and np.array_equal(self.matrix, other.matrix)
        )

    @classmethod
    def from_array_affine(cls, affine: ArrayLike, unit: str | None = None) -> "Transform":
        """From a 3 x 3 or 4 x 4 matrix with its axes in an array's order, as napari has it."""
        given = np.asarray(affine, np.float64)
        order, matrix = [*range(len(given) - 2, -1, -1), 3], np.eye(4)
        matrix[np.ix_(order, order)] = given
        return cls(matrix, unit, has_depth=len(given) == 4)

    def to_world(self, points: ArrayLike) -> Array:
        """From (..., [slice,] row, column) to (..., x, y[, z])."""
        indices = np.asarray(points, np.float64)[..., ::-1]
        n_axes = indices.shape[-1]
        return np.asarray(indices @ self.matrix[:n_axes, :n_axes].T + self.matrix[:n_axes, 3])

    @property
    def sizes(self) -> dict[str, float]:
        """A pixel's size along X, Y and Z. Between tilted slices it is the shortest distance."""
        across, down, deep = self.matrix[:3, :3].T
        normal = np.cross(across, down)
        depth = abs(deep @ normal) / np.linalg.norm(normal)
        lengths = np.linalg.norm(across), np.linalg.norm(down)
        lengths_3d = *lengths, depth if self.has_depth else lengths[0]
        return {axis: float(f"{x:.12g}") for axis, x in zip("XYZ", lengths_3d, strict=True)}

    @property
    def origin(self) -> dict[str, float]:
        """The first pixel's position along the array's own axes, for formats that hold no rotation.

        It is empty if the position is zero, or if such a format could not give it truly.
        """
        steps = np.diag(self.matrix)[:3]
        is_straight = np.allclose(self.matrix[:3, :3], np.diag(steps), 0, 1e-6 * abs(steps).min())
        if self.space == "map" or not is_straight or not self.matrix[:3, 3].any():
            return {}
        return dict(zip("XYZ", (self.matrix[:3, 3] * np.sign(steps)).tolist(), strict=True))

    def ground_sizes(self, row: float, column: float) -> tuple[float, float] | None:
        """The height and width of a map's pixel in metres on the ground. None if unknown.

        Their product is its true area, also where the projection skews it.
        """
        if self.crs is None:
            return None
        import pyproj

        crs = pyproj.CRS(self.crs).to_2d()
        ellipsoid, degrees = crs.get_geod(), crs.geodetic_crs
        if ellipsoid is None or degrees is None:
            return None
        ends = np.add([row, column], [(-0.5, 0), (0, -0.5), (0.5, 0), (0, 0.5)])
        to_degrees = pyproj.Transformer.from_crs(crs, degrees, always_xy=True)
        east, north = to_degrees.transform(*self.to_world(ends).T)
        bearings, _, lengths = ellipsoid.inv(east[:2], north[:2], east[2:], north[2:])
        height = lengths[0] * abs(np.sin(np.radians(bearings[0] - bearings[1])))
        return (float(height), float(lengths[1])) if 0 < height * lengths[1] < np.inf else None


def is_invertible(matrix: Array) -> bool:
    return bool(np.isfinite(matrix).all() and np.linalg.det(matrix[:3, :3]))


def from_sizes(
    sizes: Mapping[str, tuple[float | None, str | None]],
    origin: Mapping[str, tuple[float, str | None]] | None = None,
) -> Transform | None:
    """A local transform, from a (length, unit) for some of X, Y and Z. None if X has no size."""
    known = {a: (x, unit) for a, (x, unit) in sizes.items() if x and 0 < x < np.inf}
    if "X" not in known:
        return None
    unit, matrix = unit_symbol(known["X"][1]), np.eye(4)
    for at, axis in enumerate("XYZ"):
        size, own = known.get(axis, known["X"])
        matrix[at, at] = size * unit_factor(unit_symbol(own), unit)
        position, own = (origin or {}).get(axis, (0, None))
        matrix[at, 3] = position * unit_factor(unit_symbol(own), unit)
    return Transform(matrix, unit, has_depth="Z" in known)


def from_map_corner(affine: ArrayLike, unit: str | None, crs: str | None) -> Transform | None:
    """From a (2, 3) matrix whose (column, row) count from the first pixel's outer corner."""
    matrix = np.eye(4)
    matrix[np.ix_([0, 1], [0, 1, 3])] = affine
    matrix[:2, 3] += matrix[:2, :2].sum(axis=1) / 2
    if not is_invertible(matrix):
        return None
    if crs is not None:
        import pyproj

        unit = pyproj.CRS(crs).axis_info[0].unit_name
    return Transform(matrix, unit, "map", crs, has_depth=False)


def map_corner(transform: Transform) -> Array:
    """The inverse of `from_map_corner`."""
    affine = transform.matrix[np.ix_([0, 1], [0, 1, 3])]
    affine[:, 2] -= affine[:, :2].sum(axis=1) / 2
    return affine


def with_sizes(old: Transform | None, sizes: tuple[float, ...], unit: str | None) -> Transform:
    """With the user's ([z,] y, x) pixel sizes. A scan keeps its orientation and origin."""
    if old is None or old.space == "map":
        old = Transform(np.eye(4), old.unit if old else None, has_depth=False)
    unit, matrix = unit_symbol(unit) or old.unit, old.matrix.copy()
    matrix[:3] *= unit_factor(old.unit, unit)
    before = Transform(matrix).sizes
    for at, size in enumerate(sizes[::-1]):
        matrix[:3, at] *= size / before["XYZ"[at]]
    return replace(old, matrix=matrix, unit=unit, has_depth=old.has_depth or len(sizes) == 3)


def upright(transform: Transform, orientation: int, shape: tuple[int, int]) -> Transform:
    """The transform after an EXIF orientation is undone. `shape` is that of the upright picture."""
    is_transposed, down, across = orientation_steps(orientation)
    to_stored = np.diag([across, down, 1.0, 1.0])
    to_stored[:2, 3] = (shape[1] - 1) * (across < 0), (shape[0] - 1) * (down < 0)
    matrix = transform.matrix @ (to_stored[[1, 0, 2, 3]] if is_transposed else to_stored)
    if transform.space == "local":  # These coordinates belong to the picture, and turn with it.
        matrix = np.diag([*np.linalg.norm(matrix[:3, :3], axis=0), 1])
    return replace(transform, matrix=matrix)
