"""NIfTI, through nibabel. Its axes are X, Y, Z, time and channels, and its values may be scaled."""

import gzip
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import nibabel
import numpy as np
from nibabel import orientations

from gridcrf.io._axes import (
    UNNAMED,
    Spacing,
    UnreadableError,
    converted,
    lettered,
    rearranged,
)
from gridcrf.io._depth import Pixels
from gridcrf.io._picture import Picture
from gridcrf.io._stored import Stored

_UNITS = {"m": "meter", "mm": "mm", "µm": "micron"}
_NIFTI2_HEADER_BYTES = 540
_STORED_AS = {"bool": "uint8", "float16": "float32"}
_SPARE = UNNAMED[-1]  # An axis that the picture does not have.

Scaling = tuple[float, float]  # The slope and the intercept.


class Layout(NamedTuple):
    header: Any
    spacing: Spacing
    scaling: Scaling | None  # If the values are to keep it.


@dataclass(frozen=True)
class _Voxels:
    """In the units that the scaling gives."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __array__(self, *_: Any, **__: Any) -> Pixels:
        with _opened(self.path) as image:
            return np.asarray(image.dataobj, self.dtype)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as raw:
        stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        start = stream.read(4)
        stream.seek(0)
        is_second = _NIFTI2_HEADER_BYTES in (int.from_bytes(start), int.from_bytes(start[::-1]))
        yield (nibabel.Nifti2Image if is_second else nibabel.Nifti1Image).from_stream(stream)


def open_nifti(path: Path) -> Stored:
    with _opened(path) as image:
        header, scaling = image.header, (float(image.dataobj.slope), float(image.dataobj.inter))
    dtype, shape = header.get_data_dtype().newbyteorder("="), image.shape
    if dtype.kind not in "iuf" or len(shape) < 2 or 0 in shape:
        raise UnreadableError(f"holds {dtype} of shape {shape}, but an image is real numbers")
    is_scaled = scaling != (1, 0)
    dtype = np.promote_types(dtype, np.float32) if is_scaled else dtype
    unit = header.get_xyzt_units()[0]
    unit = "mm" if unit == "unknown" else unit  # As every viewer assumes.
    zooms = zip("XYZ", header.get_zooms(), strict=False)
    spacing = Spacing.of({axis: (float(str(zoom)), unit) for axis, zoom in zooms})
    return Stored.of(
        _Voxels(path, shape, dtype),
        lettered("XYZTC??"[: len(shape)]),
        native={"NIFTI": Layout(header, spacing, scaling if is_scaled else None)},
        spacing=spacing,
        nodata=math.nan if dtype.kind == "f" else None,
    )


def oriented_like(picture: Picture, image: Picture) -> Picture:
    """Flip and swap the axes of a NIfTI file, if that puts its voxels where the image's are."""
    own, wanted = (each.native["NIFTI"].header.get_best_affine() for each in (picture, image))
    turn = orientations.ornt_transform(*map(orientations.io_orientation, (own, wanted)))
    axes = "XYZ" + "".join(axis for axis in picture.axes if axis not in "XYZ")
    voxels = picture.samples(axes)
    if not np.allclose(own @ orientations.inv_ornt_aff(turn, voxels.shape), wanted, atol=0.01):
        return picture
    voxels = orientations.apply_orientation(voxels, turn)
    return replace(picture, pixels=rearranged(voxels, axes, picture.axes))


def write_nifti(stream: BinaryIO, picture: Picture, is_compressed: bool) -> None:
    layout = picture.native.get("NIFTI")
    voxels = picture.samples(_new_axes(picture) if layout is None else _kept_axes(picture, layout))
    voxels = voxels.astype(_STORED_AS.get(voxels.dtype.name, voxels.dtype), copy=False)
    header = nibabel.Nifti1Header() if layout is None else layout.header.copy()
    scaling = None if layout is None or picture.is_derived else layout.scaling
    if scaling:
        voxels, scaling = _unscaled(voxels, scaling, header.get_data_dtype())
    kind = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
    image = kind(voxels, None, header, dtype=voxels.dtype)
    header = image.header
    header.set_slope_inter(*scaling or (1, 0))  # Once they are set, nibabel scales nothing.
    if picture.is_derived:
        header["cal_min"] = header["cal_max"] = 0
        header.set_intent("none")
    if layout is None or layout.spacing != picture.spacing:
        _set_spacing(image, picture.spacing, is_new=layout is None)
    packer = gzip.GzipFile("", "wb", 3, stream, mtime=0) if is_compressed else nullcontext(stream)
    with packer as target:
        image.to_stream(target)


def _unscaled(voxels: Pixels, scaling: Scaling, dtype: np.dtype[Any]) -> tuple[Pixels, Scaling]:
    """The numbers to store. A value that `dtype` cannot reach, as a cut-out's 0, keeps floats."""
    numbers = (voxels - np.float64(scaling[1])) / scaling[0]
    if dtype.kind != "f":
        numbers = numbers.round()
        if numbers.min() < np.iinfo(dtype).min or numbers.max() > np.iinfo(dtype).max:
            return voxels, (1, 0)
    return numbers.astype(dtype), scaling


def _kept_axes(picture: Picture, source: Layout) -> str:
    """Those of the source. The first three are for space, even where one has a length of 1."""
    if not picture.is_derived:
        return picture.stored + "".join(a for a in picture.axes if a not in picture.stored)
    axes, shape = picture.stored_axes, source.header.get_data_shape()
    lacks_depth = shape[2] == 1 if len(shape) > 2 else len(axes) > 2
    return axes[:2] + _SPARE * lacks_depth + axes[2:]


def _new_axes(picture: Picture) -> str:
    """Pages take the place of depth. Classes take that of time, as other tools expect."""
    depth = picture.leading.replace("T", "")[-1:] or "Z"
    series, channel = picture.leading.replace(depth, ""), picture.axes[len(picture.leading) + 2 :]
    if channel and not series and not picture.is_derived:
        series = "T"
    return "XY" + depth + series + channel


def _set_spacing(image: Any, spacing: Spacing, is_new: bool) -> None:
    unit = spacing.unit if spacing.unit in _UNITS else "mm"
    sizes = [converted(size, spacing.unit, unit) for size in spacing.along("XYZ")]
    affine = np.eye(4) if is_new else image.header.get_best_affine()
    affine[:3, :3] *= sizes / np.linalg.norm(affine[:3, :3], axis=0)
    image.set_qform(affine, "aligned")
    image.set_sform(affine, "aligned")
    name = _UNITS[str(unit)] if spacing.unit else "unknown"
    image.header.set_xyzt_units(name, image.header.get_xyzt_units()[1])
