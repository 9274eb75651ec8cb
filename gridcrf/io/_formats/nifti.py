"""NIfTI, through nibabel. Its axes are X, Y, Z, time and channels, and its values may be scaled."""

import functools
import gzip
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from gridcrf.io._axes import UNNAMED, Array, normalised_axes
from gridcrf.io._formats.photo_metadata import decoded
from gridcrf.io._image import Image
from gridcrf.io._messages import UnreadableError
from gridcrf.io._metadata import Metadata, Storage
from gridcrf.io._samples import sample_axes, samples, stored_axes
from gridcrf.io._stored import Deferred, StoredImage, Target, check_numbers
from gridcrf.io._transform import Transform, from_sizes, is_invertible
from gridcrf.io._units import in_seconds, unit_factor, unit_name

_UNITS = {"m": "meter", "mm": "mm", "µm": "micron"}
_KINDS = {348: nibabel.Nifti1Image, 540: nibabel.Nifti2Image}  # By the length of the header.
_STORED_AS = {"bool": "uint8", "float16": "float32"}
_SPARE = UNNAMED[-1]  # An axis that the image does not have.
_GEOMETRY = (
    *("dim", "pixdim", "xyzt_units", "toffset", "qform_code", "sform_code"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("srow_x", "srow_y", "srow_z", "datatype", "bitpix"),
)
_FEWEST_STEPS = 64  # Values that span fewer steps of the source's integers are stored as floats.


@dataclass(frozen=True)
class Header:
    """The source's header, the transform that it gave, and its (slope, intercept) if it has one."""

    fields: Any
    transform: Transform | None
    scaling: tuple[float, float] | None

    def contents(self) -> list[str]:
        return ["header extensions"] * bool(self.fields.extensions)

    def anonymous(self) -> "Header":
        fields = type(self.fields)()
        for name in _GEOMETRY:
            fields[name] = self.fields[name]
        return Header(fields, self.transform, self.scaling)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    with path.open("rb") as raw:
        stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        start = stream.read(348)
        kind = _KINDS.get(int.from_bytes(start[:4])) or _KINDS.get(int.from_bytes(start[3::-1]))
        if kind is None:
            raise UnreadableError("is a gzip archive, and holds no NIfTI volume")
        if len(start) == 348 and b"n+" not in (start[4:6], start[344:346]):
            raise UnreadableError("is the header of an Analyze or NIfTI pair; save it as one .nii")
        stream.seek(0)
        yield kind.from_stream(stream), stream


def _voxels(path: Path, dtype: np.dtype[Any]) -> Array:
    with _opened(path) as (volume, stream):
        # nibabel may map the file, which a result must be free to replace.
        voxels = np.require(np.asarray(volume.dataobj, dtype), requirements=["OWNDATA"])
        while stream.read(1 << 20):  # gzip tests its checksum only at the end.
            pass
    return voxels


def open_file(path: Path, _series: str | None) -> list[StoredImage]:
    with _opened(path) as (volume, _):
        fields, scaling = volume.header, (float(volume.dataobj.slope), float(volume.dataobj.inter))
    dtype, shape = fields.get_data_dtype().newbyteorder("="), volume.shape
    check_numbers(shape, dtype)
    is_scaled, transform = scaling != (1, 0), _transform(fields)
    dtype = np.promote_types(dtype, np.float32) if is_scaled else dtype
    description = decoded(fields["descrip"].item())
    metadata = Metadata(
        text={"Description": description} if description else {},
        time_step=in_seconds(float(str(fields["pixdim"][4])), fields.get_xyzt_units()[1]),
        native={"NIfTI": Header(fields, transform, scaling if is_scaled else None)},
    )
    array = Deferred(shape, dtype, functools.partial(_voxels, path, dtype))
    storage = Storage(
        axes=normalised_axes("XYZTC??"[: len(shape)]),
        is_array=True,
        is_mask=fields.get_intent()[0] == "label",
    )
    return [
        StoredImage(array, storage, metadata, transform, math.nan if dtype.kind == "f" else None)
    ]


def _transform(fields: Any) -> Transform | None:
    unit = fields.get_xyzt_units()[0].replace("unknown", "mm")  # As every viewer assumes.
    # Through text, so that a float32 of 0.7 becomes 0.7.
    affine = fields.get_best_affine().astype(fields["srow_x"].dtype).astype(str).astype(float)
    if (fields["sform_code"] or fields["qform_code"]) and is_invertible(affine):
        return Transform(affine, unit, "patient")
    zooms = zip("XYZ", fields["pixdim"][1:4], strict=True)
    return from_sizes({axis: (abs(float(str(zoom))), unit) for axis, zoom in zooms})


def write_file(target: Target, images: list[Image]) -> None:
    [image] = images
    source: Header | None = image.metadata.native.get("NIfTI")
    voxels = samples(image, _new_axes(image) if source is None else _kept_axes(image, source))
    voxels = voxels.astype(_STORED_AS.get(voxels.dtype.name, voxels.dtype), copy=False)
    scaling = 1.0, 0.0
    if source is not None and source.scaling and not image.storage.is_derived:
        voxels, scaling = _unscaled(voxels, source.scaling, source.fields.get_data_dtype())
    if source is not None:
        fields = source.fields.copy()
    else:
        fields = nibabel.Nifti1Header() if max(voxels.shape) < 2**15 else nibabel.Nifti2Header()
    volume = _KINDS[int(fields["sizeof_hdr"])](voxels, None, fields, dtype=voxels.dtype)
    volume.header.set_slope_inter(*scaling)  # Once they are set, nibabel scales nothing.
    if image.storage.is_mask:
        volume.header.set_intent("label")
    if source is None or source.transform != image.transform:
        _set_transform(volume, image.transform)
    if source is None and image.metadata.time_step and "T" in image.axes:
        volume.header["pixdim"][4] = image.metadata.time_step
        volume.header.set_xyzt_units(volume.header.get_xyzt_units()[0], "sec")
    with target.open() as stream:
        is_packed = target.suffix.endswith(".gz")
        packer = gzip.GzipFile("", "wb", 3, stream, mtime=0) if is_packed else nullcontext(stream)
        with packer as packed:
            volume.to_stream(packed)


def _unscaled(
    voxels: Array, scaling: tuple[float, float], dtype: np.dtype[Any]
) -> tuple[Array, tuple[float, float]]:
    """The numbers to store. Values that the source's integers cannot hold well stay floats."""
    exact = (voxels - np.float64(scaling[1])) / scaling[0]
    if dtype.kind == "f":
        return exact.astype(dtype), scaling
    numbers, limits = exact.round(), np.iinfo(dtype)
    is_fine = np.ptp(numbers) >= _FEWEST_STEPS or np.allclose(numbers, exact, 0, 0.01)
    if is_fine and limits.min <= numbers.min() and numbers.max() <= limits.max:
        return numbers.astype(dtype), scaling
    return voxels, (1, 0)


def _kept_axes(image: Image, source: Header) -> str:
    """Those of the source. The first three are for space, even where one has a length of 1."""
    stored = image.storage.axes
    if not image.storage.is_derived:
        return stored + "".join(axis for axis in sample_axes(image) if axis not in stored)
    axes, shape = stored_axes(image), source.fields.get_data_shape()
    lacks_depth = shape[2] == 1 if len(shape) > 2 else len(axes) > 2
    return axes[:2] + _SPARE * lacks_depth + axes[2:]


def _new_axes(image: Image) -> str:
    """Pages take the place of depth. Classes take that of time, as other tools expect."""
    depth = image.leading.replace("T", "")[-1:] or "Z"
    series, channel = image.leading.replace(depth, ""), sample_axes(image)[len(image.grid) :]
    if channel and not series and not image.storage.is_derived:
        series = "T"
    return "XY" + depth + series + channel


def _set_transform(volume: Any, transform: Transform | None) -> None:
    """Of a map, only the pixel's size is kept."""
    affine, name = np.eye(4), "unknown"
    if transform is not None:
        is_map = transform.space == "map"
        affine = np.diag([*transform.sizes.values(), 1]) if is_map else transform.matrix.copy()
        if unit_name(transform.unit):
            unit = transform.unit if transform.unit in _UNITS else "mm"
            affine[:3] *= unit_factor(transform.unit, unit)
            name = _UNITS[str(unit)]
    directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    is_sheared = not np.allclose(directions.T @ directions, np.eye(3), atol=1e-3)
    code = "scanner" if transform is not None and transform.space == "patient" else "aligned"
    volume.set_qform(affine, "unknown" if is_sheared else code)  # A qform holds no shear.
    volume.set_sform(affine, code)
    volume.header.set_xyzt_units(name, volume.header.get_xyzt_units()[1])
