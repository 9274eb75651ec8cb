"""Line up the axes of a mask or a prediction with those of its image.

The file that goes with an image is called its overlay here.
"""

import math
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from gridcrf._labels.layout import layout_fit
from gridcrf.io._axes import Array, rearranged, size_text, turned
from gridcrf.io._image import Image
from gridcrf.io._messages import explained, remark
from gridcrf.io._placement import Placement
from gridcrf.io._samples import sample_axes, samples, stored_axes

_SQUARE = 0.05  # In the logarithm of the aspect.


@dataclass(frozen=True)
class Placer:
    """Moves arrays on an overlay's grid to its image's, by the transforms of both."""

    placement: Placement
    overlay_axes: str  # Without channels.
    image_axes: str

    def apply(self, values: Any, is_exact: bool, may_stay_coarse: bool = False) -> Any:
        """`values` may have a last axis of classes."""
        classes = "S" * (values.ndim > len(self.overlay_axes))
        own, wanted = map(self._padded, (self.overlay_axes, self.image_axes))
        values = rearranged(values, self.overlay_axes + classes, f"{own}S")
        values = self.placement.resampled(values, is_exact, may_stay_coarse)
        wanted = wanted[-len(own) :]  # One frame's strokes may serve a series.
        kept = "".join(axis for axis in self.image_axes if axis in wanted)
        return rearranged(values, f"{wanted}S", kept + classes)

    def covered(self, lazy: bool = False) -> Any:
        """Where the overlay reaches, along the image's last axes. None if that is everywhere."""
        found = self.placement.covered(lazy)
        is_deep = self.placement.n_axes == 3 and "Z" in self.image_axes
        return found if found is None or is_deep else found[0]

    def _padded(self, axes: str) -> str:
        """With three spatial axes. A flat placement has a spare one, and takes Z as a series."""
        if self.placement.n_axes == 2:
            return f"{axes[:-2]}_YX"
        return f"{axes[:-2].removesuffix('Z')}ZYX"


def placer_for(path: Path, overlay: Image, image: Image) -> Placer | None:
    """None unless both files have transforms that say where the overlay lies."""
    shape = overlay.grid[-3:] if overlay.leading.endswith("Z") else overlay.plane_shape
    placement = Placement.between(overlay.transform, shape, image)
    if placement is None:
        own, wanted = overlay.transform, image.transform
        if own and wanted and own.space == wanted.space == "patient" and own != wanted:
            remark(
                path, "its affine is only a placeholder, so it is laid on the image voxel by voxel"
            )
        return None
    with explained(path):
        placement.check_overlap()
    if (share := placement.coverage()) < 1:
        remark(path, f"by its coordinates it covers about {share:.0%} of the image")
    return Placer(placement, overlay.leading + "YX", image.leading + "YX")


def with_classes_last(path: Path, overlay: Image, image: Image, n_spatial: int) -> Image:
    """For an overlay whose spatial axes are named: any axis that the image lacks is the classes."""
    spatial = "ZYX"[-n_spatial:]
    series, wanted = ([a for a in each.leading if a not in spatial] for each in (overlay, image))
    if len(series) == len(wanted) + 1 and not overlay.has_channels:
        axes = overlay.axes.replace(series[-1], "")
        array = rearranged(overlay.array, overlay.axes, axes + series[-1])
        storage = replace(overlay.storage, is_array=True)
        return replace(overlay, array=array, axes=axes, alpha=None, hidden=None, storage=storage)
    if len(series) != len(wanted):
        raise _mismatch(path, overlay.array.shape, image)
    return overlay


def with_image_grid(path: Path, overlay: Image, image: Image, fewest_axes: int | None) -> Image:
    """For a mask of the image's size. It may have only its last axes, down to `fewest_axes`."""
    for count in range(len(image.grid), (fewest_axes or len(image.grid)) - 1, -1):
        axes, grid = (image.leading + "YX")[-count:], image.grid[-count:]
        found = _with_grid(overlay, axes, grid, image)
        if found is None and image.storage.orientation > 4:
            found = _with_grid(overlay, axes, (*grid[:-2], grid[-1], grid[-2]), image)
        if found is not None:
            return found
    names = "width x height" + " x pages" * (max(len(overlay.grid), len(image.grid)) > 2)
    sizes = size_text(overlay.grid), size_text(image.grid)
    raise ValueError(f"{path} is {sizes[0]} pixels, but the image is {sizes[1]} ({names})")


def _with_grid(overlay: Image, axes: str, grid: tuple[int, ...], image: Image) -> Image | None:
    array, sizes = samples(overlay, stored_axes(overlay)), dict(zip(axes, grid, strict=True))
    is_named = overlay.grid == grid
    if overlay.storage.is_guess or not is_named:
        for order in _orders(overlay, axes, image):
            if array.shape == tuple(sizes[axis] for axis in order):
                return replace(overlay, array=rearranged(array, order, axes), axes=axes, alpha=None)
    return replace(overlay, axes=axes) if is_named else None


def _orders(overlay: Image, axes: str, image: Image) -> list[str]:
    """The orders that a bare array may have, the likelier first: the image file's, or as read.

    nnU-Net, whose files are .npz, reverses a NIfTI's axes as gridcrf does.
    """
    storage = overlay.storage
    if not storage.is_guess or storage.format == "TIFF":
        return [axes]
    orders = ["".join(axis for axis in stored_axes(image) if axis in axes), axes]
    return orders[::-1] if storage.path and storage.path.suffix.lower() == ".npz" else orders


def with_image_axes(path: Path, overlay: Image, image: Image, channels_first: bool) -> Image:
    """For a prediction of any size: find its axis of classes, and order the rest as the image's."""
    if not overlay.storage.is_guess and len(overlay.grid) == len(image.grid):
        return replace(overlay, axes=image.leading + "YX")
    shapes = [image.grid]
    if image.storage.orientation > 4:
        shapes.append((*image.grid[:-2], *image.plane_shape[::-1]))
    views = _views(path, overlay, image, channels_first)
    array = max(views, key=lambda view: layout_fit(view, shapes)) if views[1:] else views[0]
    storage = replace(overlay.storage, is_array=True)
    return replace(
        overlay, array=array, axes=image.leading + "YX", alpha=None, hidden=None, storage=storage
    )


def _views(path: Path, overlay: Image, image: Image, channels_first: bool) -> list[Array]:
    """Each way to read the array as the image's axes and then classes, the most usual first."""
    axes = image.leading + "YX"
    # With no axis to spare for classes, pages that a writer called channels are the image's.
    is_as_stored = overlay.storage.is_guess or len(sample_axes(overlay)) == len(axes)
    array = samples(overlay, stored_axes(overlay) if is_as_stored else None)
    orders = _orders(overlay, axes, image)
    if array.ndim == len(axes):
        return [rearranged(array, order, axes) for order in orders]
    if array.ndim != len(axes) + 1:
        raise _mismatch(path, array.shape, image)
    after_frames = len(image.series_shape)
    places = [after_frames] if channels_first else [len(axes), after_frames, 0]
    return [
        rearranged(array, f"{order[:at]}_{order[at:]}", f"{axes}_")
        for at, order in product(places, orders)
    ]


def _mismatch(path: Path, shape: tuple[int, ...], image: Image) -> ValueError:
    return ValueError(
        f"{path} holds an array of shape {shape}, which does not go with an image of "
        f"{image.summary()}"
    )


def rotation_of(path: Path, overlay: Image, image: Image, before_rotation: bool | None) -> int:
    """The photo's EXIF orientation if the overlay was made for its stored pixels, and else 1.

    Only the user or a quarter turn of its shape can tell. With None, there is no flag to suggest.
    """
    orientation = image.storage.orientation
    if orientation == 1 or overlay.storage.orientation != 1 or image.leading:
        return 1
    own, wanted = (
        math.log(height / width) for height, width in (overlay.plane_shape, image.plane_shape)
    )
    is_swapped = overlay.plane_shape == image.plane_shape[::-1] != image.plane_shape
    is_telling = orientation > 4 and (is_swapped or min(abs(own), abs(wanted)) > _SQUARE)
    if before_rotation or (is_telling and own * wanted < 0):
        remark(path, "it fits the photo before its EXIF rotation, so it was turned upright too")
        return orientation
    if not is_telling:
        advice = "; if it was made before that, pass --before-rotation" * (
            before_rotation is not None
        )
        remark(path, f"it is taken to fit the photo after its EXIF rotation{advice}")
    return 1


def upright(values: Any, orientation: int) -> Any:
    return values if orientation == 1 else turned(values, orientation)
