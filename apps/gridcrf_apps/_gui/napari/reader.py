"""`gridcrf.io` as a napari reader: layers get the file's scale, and masks open as Labels."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gridcrf import io
from gridcrf.support import PALETTE
from gridcrf_apps._gui.napari.layers import colormap
from gridcrf_apps._gui.painter.annotation import Array
from gridcrf_apps._gui.painter.stroke_files import holds_strokes

LayerData = tuple[Any, dict[str, Any], str]  # The array, the layer's keywords, and its kind.

_AXIS_NAMES = {"T": "time", "Z": "z", "Y": "y", "X": "x", "C": "channel"}
_UNITS = "nm", "um", "µm", "mm", "cm", "m", "km"  # Those of ours that napari knows too.
_MOST_CLASSES = 32  # Of a mask that is known only by its values.
_SAMPLE_PIXELS = 1 << 22


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """A folder is read if it holds a DICOM series or is a Zarr store, and not as a set of files."""
    return read_layers if isinstance(path, str) and not io.is_folder(Path(path)) else None


def read_layers(name: str) -> list[LayerData]:
    path = Path(name)
    is_large = io.is_large(path)
    image, stem = io.read(path, lazy=is_large).displayed(), io.split_name(path)[0]
    options = {"name": stem, **_placement(image)}
    if not is_large and (image.storage.is_mask or holds_strokes(path) or _looks_like_mask(image)):
        mask = io.read_mask(path)
        labels = np.where(mask.labels == mask.nodata, 0, mask.labels)
        return [(labels, options | {"colormap": colormap(mask.colours)}, "labels")]
    array = np.ma.getdata(image.calibrated()) if image.metadata.calibration else image.array
    if image.is_colour:
        if image.alpha is not None:
            array = np.concatenate([array, image.alpha[..., None]], axis=-1)
        return [(array, options | {"rgb": True}, "image")]
    if not image.has_channels:
        return [(array, options | {"rgb": False}, "image")]
    names = image.metadata.channel_names or [str(c + 1) for c in range(image.channels)]
    options |= {"name": [f"{stem} {name}" for name in names], "channel_axis": array.ndim - 1}
    options |= {key: [options[key]] * image.channels for key in _placement(image)}
    return [(array, options, "image")]


def _placement(image: io.Image) -> dict[str, Any]:
    """The layer's keywords for the names, the scale and the position of its axes."""
    axes = image.leading + "YX"
    options: dict[str, Any] = {"axis_labels": tuple(_AXIS_NAMES.get(a, "frame") for a in axes)}
    if image.spacing:
        sizes = dict(zip((axis for axis in axes if axis in "ZYX"), image.spacing, strict=True))
        if image.transform is not None and image.transform.space == "patient":
            sizes, starts = _as_radiologists_view(image.transform)
            options["translate"] = tuple(starts.get(axis, 0.0) for axis in axes)
        options["scale"] = tuple(sizes.get(axis, 1.0) for axis in axes)
        if image.unit in _UNITS:
            options["units"] = tuple(image.unit if axis in sizes else "pixel" for axis in axes)
    return options


def _as_radiologists_view(transform: io.Transform) -> tuple[dict[str, float], dict[str, float]]:
    """For X, Y and Z: the signed step from pixel to pixel, and the first pixel's coordinate.

    Each axis is flipped as needed, so that the patient's left, back and feet lie to the right or
    below. The array is not turned, so slices stay slices, and strokes fit the file's own voxels.
    """
    steps, origin = transform.matrix[:3, :2].T, transform.matrix[:3, 3]
    # The world's axes grow towards the patient's right, front and head.
    right, down = (-np.sign(x[abs(x).argmax()]) * x / np.linalg.norm(x) for x in steps)
    to_screen = np.array([right, down, np.cross(down, right)])  # The third is towards the viewer.
    sizes, starts = np.diag(to_screen @ transform.matrix[:3, :3]), to_screen @ origin
    return dict(zip("XYZ", sizes, strict=True)), dict(zip("XYZ", starts, strict=True))


def _looks_like_mask(image: io.Image) -> bool:
    """It has only the palette's colours, or it has patches of a few small whole numbers."""
    array = image.array
    if array.dtype.kind not in "iu" or image.alpha is not None or image.channels not in (1, 3):
        return False
    rows = array.reshape(-1, image.plane_shape[1], image.channels)
    rows = rows[:: array.size // _SAMPLE_PIXELS + 1]
    if image.channels == 3:
        codes = _codes(rows)
        is_coloured = (rows != rows[..., :1]).any()
        return bool(
            array.dtype == np.uint8 and is_coloured and np.isin(codes, _codes(PALETTE)).all()
        )
    values = np.where(rows == image.nodata, 0, rows)[..., 0]
    is_set = values[:, 1:] > 0
    n_repeated = np.count_nonzero(is_set & (values[:, 1:] == values[:, :-1]))
    # In a count of a few photons, a pixel equals its neighbour less than half of the time.
    is_patchy = n_repeated > 0.6 * np.count_nonzero(is_set)
    return bool(values.min() >= 0 and values.max() < _MOST_CLASSES and is_patchy)


def _codes(colours: Array) -> Array:
    return np.asarray(colours.astype(np.int64) @ [1 << 16, 1 << 8, 1])
