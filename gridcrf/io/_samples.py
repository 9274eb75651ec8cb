"""An image's samples: its channels and then its alpha, in one array, as files hold them."""

from dataclasses import replace

import numpy as np

from gridcrf.io._axes import Array, rearranged
from gridcrf.io._image import Image


def sample_axes(image: Image) -> str:
    """The letters of the axes of `samples`. They end in C only for channels on their own pages."""
    if not image.has_channels and image.alpha is None:
        return image.axes
    return image.leading + ("YXC" if image.has_separate_channels else "YXS")


def stored_axes(image: Image) -> str:
    """The same letters, in the order of the image's file."""
    axes = sample_axes(image)
    return "".join(sorted(axes, key=(image.storage.axes + axes).index))


def samples(image: Image, axes: str | None = None) -> Array:
    """The array with alpha as its last channel, and with these `axes` if they are given."""
    array = image.array
    if image.alpha is not None:
        channels = array if image.has_channels else array[..., None]
        array = np.concatenate([channels, image.alpha[..., None]], axis=-1)
    return array if axes is None else rearranged(array, sample_axes(image), axes)


def with_samples(image: Image, array: Array, has_alpha: bool) -> Image:
    """The inverse of `samples`."""
    if not has_alpha:
        return replace(image, array=array, alpha=None)
    channels = array[..., 0] if array.shape[-1] == 2 else array[..., :-1]
    return replace(image, array=channels, alpha=array[..., -1])
