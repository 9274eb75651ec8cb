"""Put DICOM frames together as one image in the patient's coordinates."""

import functools
import itertools
import warnings
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gridcrf.io._axes import Array
from gridcrf.io._folders import dicom_files
from gridcrf.io._formats.dicom import frames as dicom
from gridcrf.io._formats.dicom.frames import Frame
from gridcrf.io._messages import UnreadableError
from gridcrf.io._metadata import Metadata, Storage
from gridcrf.io._stored import Deferred, StoredImage
from gridcrf.io._transform import Transform, from_sizes

_TO_RAS = np.diag([-1.0, -1, 1, 1])  # DICOM counts towards the left and the back.
_SAME_PLACE = 0.01  # mm
_EVEN = 0.05  # How far a slice may lie from its place on a regular grid, as a share of a gap.


def has_series(files: list[Path]) -> bool:
    """Whether two of the files are slices of one series."""
    counts: Counter[str] = Counter()
    for path in files:
        with suppress(Exception):  # A damaged file is reported when the series is read.
            header = dicom.read_header(path)
            is_slice = "ImagePositionPatient" in header or "SliceThickness" in header
            if is_slice and "Rows" in header:
                counts[header.get("SeriesInstanceUID")] += 1
        if counts and max(counts.values()) > 1:
            return True
    return False


def open_file(path: Path, series: str | None) -> list[StoredImage]:
    with warnings.catch_warnings(action="ignore"):  # Scanners break small rules of the standard.
        return [_open(path, series)]


def _open(path: Path, series: str | None) -> StoredImage:
    if not path.is_dir() and (reason := dicom.why_no_image(path)):
        raise UnreadableError(reason)
    files = _series_files(path, series) if path.is_dir() else [path]
    frames, remarks = _largest_stack([frame for file in files for frame in _frames_in(file)])
    first, (grid, series_axis) = frames[0], _ordered(frames)
    is_placed = all(frame.position is not None for frame in frames)
    transform, problem = _patient_transform(grid[0]) if is_placed else (_sizes_only(first), None)
    if (
        is_placed
        and len(grid[0]) > 1
        and transform is not None
        and (tilt := _tilt(transform)) > 0.5
    ):
        remarks += (
            f"its gantry was tilted by {tilt:.1f} degrees, which the result's affine keeps",
        )

    header, ordered = first.header, [frame for volume in grid for frame in volume]
    is_colour, (dtype, nodata) = dicom.is_colour(header), _value_type(ordered)
    shape = len(grid), len(grid[0]), header.Rows, header.Columns, *[3] * is_colour
    array = Deferred(shape, dtype, functools.partial(_values, ordered, shape, dtype, nodata))
    is_raw = all((frame.slope, frame.intercept) == (1, 0) for frame in frames) and dtype.kind == "u"
    storage = Storage(
        axes=f"{series_axis}ZYX" + "S" * is_colour,
        coding="inverted" if header.PhotometricInterpretation == "MONOCHROME1" else "plain",
        white=dicom.stored_range(header)[1] if is_raw and is_colour else None,
        is_array=not is_colour,
    )
    milliseconds = header.get("FrameTime") or header.get("TemporalResolution") or 0
    metadata = Metadata(time_step=float(milliseconds) / 1000 or None, unread=("DICOM tags",))
    return StoredImage(
        array, storage, metadata, transform, nodata, remarks=remarks, depth_problem=problem
    )


def _frames_in(path: Path) -> list[Frame]:
    try:
        return dicom.frames_of(path)
    except Exception as error:
        raise EOFError(f"{path.name}: {error}") from error


def _series_files(folder: Path, wanted: str | None) -> list[Path]:
    """The files of the folder's only series or of the `wanted` one, without second copies."""
    found: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in dicom_files(folder):
        if not dicom.why_no_image(path):
            [first, *_] = _frames_in(path)
            instance = first.header.get("SOPInstanceUID"), str(first.position), first.moment
            found[str(first.header.get("SeriesInstanceUID"))].setdefault(str(instance), path)
    if not found:
        raise UnreadableError("holds DICOM files, but none with a picture")
    groups = {key: list(files.values()) for key, files in found.items()}
    names = {key: _series_names(key, files[0]) for key, files in groups.items()}
    chosen = [key for key in groups if wanted is None or wanted in names[key]]
    if len(chosen) == 1:
        return groups[chosen[0]]
    is_numbered = len({each[0] for each in names.values()} - {""}) == len(groups)
    listing = ", ".join(
        f"{names[key][0] if is_numbered else key} "
        f"({names[key][1] or 'no name'}, {len(paths)} files)"
        for key, paths in groups.items()
    )
    raise UnreadableError(f"holds {len(groups)} DICOM series: {listing}; choose one with --series")


def _series_names(key: str, path: Path) -> tuple[str, ...]:
    header = dicom.read_header(path)
    return *(str(header.get(name) or "") for name in ("SeriesNumber", "SeriesDescription")), key


def _largest_stack(frames: list[Frame]) -> tuple[list[Frame], tuple[str, ...]]:
    """Scanners put a localiser, which has another orientation or size, among the slices."""
    stacks: list[list[Frame]] = []
    for frame in frames:
        if (stack := next((s for s in stacks if _are_parallel(s[0], frame)), None)) is None:
            stacks.append(stack := [])
        stack.append(frame)
    largest, *others = sorted(stacks, key=len, reverse=True)
    if others and (len(others[0]) > 1 or len(largest) <= len(others)):
        raise UnreadableError(
            f"holds a series of {len(stacks)} orientations or sizes, which is not one volume; "
            "name its files one by one, or sort them into folders"
        )
    left_out = "{} has another orientation or size than the slices, and is left out"
    return largest, tuple(left_out.format(stack[0].path.name) for stack in others)


def _are_parallel(one: Frame, other: Frame) -> bool:
    def numbers(frame: Frame) -> Array:
        directions = np.zeros(6) if frame.directions is None else frame.directions.ravel()
        size = frame.header.Rows, frame.header.Columns, dicom.is_colour(frame.header)
        return np.array([*size, *(frame.spacing or (0, 0)), *directions], float)

    return bool(np.abs(numbers(one) - numbers(other)).max() < 1e-3)


def _ordered(frames: list[Frame]) -> tuple[list[list[Frame]], str]:
    """The frames as volumes of slices, and the letter of the axis along which the volumes lie."""
    header, frames = frames[0].header, sorted(frames, key=lambda frame: frame.moment)
    is_timed = len({frame.moment[:2] for frame in frames}) > 1 or any(
        keyword in header for keyword in ("FrameTime", "FrameTimeVector", "CineRate", "TriggerTime")
    )
    letter = "T" if is_timed and len({frame.moment[2] for frame in frames}) == 1 else "P"
    if any(frame.position is None for frame in frames):
        is_stack = frames[0].thickness is not None and not is_timed
        return [frames] if is_stack else [[frame] for frame in frames], letter
    heights = _heights(frames)
    order = np.argsort(heights, kind="stable")
    places = np.split(order, np.flatnonzero(np.diff(heights[order]) > _SAME_PLACE) + 1)
    counts = sorted({len(place) for place in places})
    if counts[1:]:
        raise UnreadableError(
            f"has from {counts[0]} to {counts[-1]} slices at one position, so some are missing or "
            "belong to another scan"
        )
    return [[frames[at] for at in volume] for volume in np.sort(places).T], letter


def _heights(frames: list[Frame]) -> Array:
    """How far along the slices' normal each frame lies."""
    directions: Any = frames[0].directions
    return np.asarray(np.array([frame.position for frame in frames]) @ np.cross(*directions))


def _patient_transform(slices: list[Frame]) -> tuple[Transform | None, str | None]:
    """The transform of slices in order, and why they are no regular volume, if they are not."""
    first, problem = slices[0], None
    directions: Any = first.directions
    positions = np.array([frame.position for frame in slices])
    step = np.cross(*directions) * (first.thickness or 1)
    if len(slices) > 1:
        step, gaps = (positions[-1] - positions[0]) / (len(slices) - 1), np.diff(_heights(slices))
        errors = np.linalg.norm(
            positions - np.linspace(positions[0], positions[-1], len(slices)), axis=1
        )
        if errors.max() > max(_EVEN * gaps.mean(), _SAME_PLACE):
            problem = (
                f"has uneven gaps between its slices, from {gaps.min():.4g} to {gaps.max():.4g} "
                "mm, so some may be missing; pass --pages to work slice by slice, or give "
                "--spacing Z,Y,X"
            )
            return _sizes_only(first._replace(thickness=None)), problem
    between_rows, between_columns = first.spacing or (1, 1)
    matrix = np.eye(4)
    matrix[:3] = np.transpose(
        [*directions * [[between_columns], [between_rows]], step, positions[0]]
    )
    return Transform(_TO_RAS @ matrix + 0.0, "mm", "patient"), None


def _sizes_only(frame: Frame) -> Transform | None:
    sizes = zip("YXZ", (*(frame.spacing or (None, None)), frame.thickness), strict=True)
    return from_sizes({axis: (size, "mm") for axis, size in sizes})


def _tilt(transform: Transform) -> float:
    upright_share = transform.sizes["Z"] / np.linalg.norm(transform.matrix[:3, 2])
    return float(np.degrees(np.arccos(min(upright_share, 1))))


def _value_type(frames: list[Frame]) -> tuple[np.dtype[Any], float | None]:
    """The least dtype that holds every rescaled value, and the value that marks padding."""
    padded = ((frame, dicom.padding_range(frame.header)) for frame in frames)
    marks = [ends[0] * frame.slope + frame.intercept for frame, ends in padded if ends]
    ends = [end * f.slope + f.intercept for f in frames for end in dicom.stored_range(f.header)]
    low, high, nodata = min(ends + marks), max(ends + marks), marks[0] if marks else None
    if all(f.slope % 1 == 0 and f.intercept % 1 == 0 for f in frames) and np.isfinite(high):
        for dtype in map(np.dtype, ("uint8", "uint16", "int16", "int32", "uint32")):
            if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
                return dtype, nodata
    return np.dtype(np.float32), None if nodata is None else float(np.float32(nodata))


def _values(
    frames: list[Frame], shape: tuple[int, ...], dtype: np.dtype[Any], nodata: float | None
) -> Array:
    """Decode each file once, and rescale its frames into their places."""
    values = np.empty((len(frames), *shape[2:]), dtype)
    by_file = sorted(enumerate(frames), key=lambda pair: pair[1].path)
    for path, members in itertools.groupby(by_file, lambda pair: pair[1].path):
        try:
            stored = dicom.decode(path)
        except Exception as error:
            raise EOFError(f"{path.name}: {error}") from error
        for at, frame in members:
            numbers = stored[frame.number]
            values[at] = numbers * np.float64(frame.slope) + frame.intercept
            if padding := dicom.padding_range(frame.header):
                values[at][(padding[0] <= numbers) & (numbers <= padding[1])] = nodata
    # A CT may reserve all 16 bits, which would overflow with its intercept, and use only 12.
    is_narrow = dtype == np.int32 and values.min() >= -(2**15) and values.max() < 2**15
    return (values.astype(np.int16) if is_narrow else values).reshape(shape)
