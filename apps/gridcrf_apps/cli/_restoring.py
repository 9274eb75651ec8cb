"""Hand an image to the denoiser: a picture or a volume at a time, as a film, or as a burst."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gridcrf
from gridcrf import Restoration, io
from gridcrf_apps._terminal import note
from gridcrf_apps.cli._inputs import is_lazy
from gridcrf_apps.cli._labelling import Array


class Part(NamedTuple):
    """What one call of the denoiser takes: a frame or a film, and the pixels to fill in."""

    image: io.Image
    missing: Array | None
    is_film: bool = False

    def restore(self, settings: Mapping[str, Any], **in_memory: Any) -> Restoration | None:
        """None if it has no data. `in_memory` are keywords that work in chunks does not take."""
        image = self.image
        options = {
            "mask": missing_values(image, self.missing),
            "colour": colour_of(image),
            **settings,
        }
        options |= {"spacing": image.voxel, "frames": self.is_film}
        if is_lazy(image):
            from gridcrf.dask import restore

            return restore(image.array, **options)
        if (void := image.nodata_pixels()) is not None and void.all():
            return None
        return gridcrf.restore(image.array, **options, **in_memory)


class FrameSplit(NamedTuple):
    """An image, and the lengths of the axes along which its parts lie."""

    image: io.Image
    shape: tuple[int, ...]

    @classmethod
    def of(cls, path: Path, image: io.Image, frames: bool | None) -> "FrameSplit":
        """With `frames` None, the pages are a film if the file says that they lie in time."""
        is_timed = image.leading.endswith("T") and not image.by_page
        if frames and "T" in image.leading[:-1]:
            note(f"{path}: --frames takes pictures, so each time point is denoised by itself.")
        elif image.leading and (is_timed if frames is None else frames):
            return cls(replace(image, by_page=True), image.grid[:-3])
        return cls(image, image.series_shape)

    def parts(self, missing: Array | None) -> Iterator[Part]:
        is_film = self.shape != self.image.series_shape
        marked = None if missing is None else np.broadcast_to(missing, self.image.grid)
        for index in np.ndindex(self.shape):
            yield Part(self.image.part(index), None if marked is None else marked[index], is_film)

    def joined(self, arrays: Iterator[Any]) -> Array:
        """Take an array for each part, and join them."""
        taken = [next(arrays) for _ in np.ndindex(self.shape)]
        return np.stack(taken).reshape(self.shape + taken[0].shape) if self.shape else taken[0]


def merge(
    photos: Mapping[Path, io.Image], missing: Array | None, settings: Mapping[str, Any], **more: Any
) -> Restoration:
    """One picture from a burst. `missing` marks the same pixels of the sensor in each photo."""
    (first_path, first), *_ = photos.items()
    for path, photo in photos.items():
        if photo.leading:
            raise ValueError(f"{path} holds {photo.summary()}, but --merge takes single photos")
        if (photo.array.shape, photo.array.dtype) != (first.array.shape, first.array.dtype):
            own, wanted = (
                f"{x.summary()} in {x.channels} x {x.array.dtype}" for x in (photo, first)
            )
            raise ValueError(f"{path} is {own}, but {first_path} is {wanted}")
    mask = _stacked([missing_values(photo, missing) for photo in photos.values()], first)
    arrays = [photo.array for photo in photos.values()]
    return gridcrf.merge_burst(arrays, mask=mask, colour=colour_of(first), **settings, **more)


def _stacked(masks: Sequence[Array | None], like: io.Image) -> Array | None:
    if all(each is None for each in masks):
        return None
    shape = np.atleast_3d(like.array).shape
    stack = [
        np.broadcast_to(False if each is None else np.atleast_3d(each), shape) for each in masks
    ]
    return np.reshape(stack, (len(masks), *like.array.shape))


def colour_of(image: io.Image) -> bool | None:
    """False if the file says that its channels are separate measurements, and else None."""
    is_separate = image.has_separate_channels or (image.channels == 3 and not image.is_colour)
    return False if is_separate else None


def missing_values(image: io.Image, missing: Array | None) -> Array | None:
    """The values to fill in: those with no data, and those at the `missing` pixels."""
    absent = image.nodata_values()
    if absent is None or missing is None:
        return missing if absent is None else absent
    return absent | (missing[..., None] if image.has_channels else missing)
