"""Any image as a screen can show it, and results as the small PNG pictures of a notebook."""

import colorsys
import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridcrf._image.levels import full_scale, rescale, value_range

Colouring = Callable[[NDArray[Any]], NDArray[np.uint8]]  # From labels to RGB.
Limits = list[tuple[float, float]]  # Black and white, for each channel.

_SAMPLE_SIDE = 512
_PERCENTILES = (0.1, 99.5)  # Of black and white, in a stretched picture.
_DARK_WHITE = 100  # An 8-bit picture whose white is below this is stretched.
_TWO_TINTS = [(0, 1, 0), (1, 0, 1)]  # Green and magenta, which colour-blind readers can tell apart.
_SMALLEST, _LARGEST = 256, 640  # The longer side of a notebook's panel.
_MARGIN = 8


def contrast_limits(image: NDArray[Any], stretch: bool | None = None) -> Limits:
    """Choose the values to show as black and white, for each channel of a picture.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array
        Masked and non-finite values are left out.
    stretch : bool, optional
        True takes the 0.1th and 99.5th percentiles, without the saturated pixels. False takes the
        customary range of the dtype. By default only an 8-bit picture that is not dark keeps that.
    """
    pixels = np.atleast_3d(image)
    sample = _colour_channels(_sample_of(pixels))
    usual = value_range(np.ma.compressed(sample))
    if stretch is False:
        return [usual] * pixels.shape[2]
    if sample.shape[2] == 3:  # One stretch for all, so that colours keep their balance.
        limits = [_stretched_limits(sample) or usual] * pixels.shape[2]
    else:
        limits = [_stretched_limits(plane) or usual for plane in np.moveaxis(sample, 2, 0)]
    is_bright_8_bit = pixels.itemsize == 1 and max(white for _, white in limits) >= _DARK_WHITE
    return [usual] * len(limits) if stretch is None and is_bright_8_bit else limits


def for_screen(image: NDArray[Any], limits: Limits | None = None) -> NDArray[np.uint8]:
    """Convert a picture of any dtype and number of channels to 8-bit RGB.

    Parameters
    ----------
    image : (H, W) or (H, W, C) array
        Grey, RGB and RGBA keep their colours. Other channels get a tint each, and are added up.
        Masked pixels are black.
    limits : list of (black, white), optional
        One pair for each channel. By default, `contrast_limits(image)`.
    """
    pixels = np.atleast_3d(image)
    limits = limits or contrast_limits(pixels)
    if np.ma.is_masked(pixels):
        shown = for_screen(np.ma.getdata(pixels), limits)
        return np.asarray(shown * ~np.ma.getmaskarray(pixels).all(axis=2, keepdims=True))
    pixels = _colour_channels(pixels)
    count = pixels.shape[2]
    if count in (1, 3):
        is_ready = pixels.dtype == np.uint8 and limits[0] == (0, 255)
        shown = pixels if is_ready else rescale(pixels, limits[0], np.uint8)
        return np.ascontiguousarray(np.broadcast_to(shown, (*shown.shape[:2], 3)))
    hues = [colorsys.hsv_to_rgb(c / count, 1, 1) for c in range(count)]
    tints = np.array(_TWO_TINTS if count == 2 else hues, np.float32)
    tints /= tints.sum(axis=0)
    total = np.zeros((*pixels.shape[:2], 3), np.float32)
    for c, tint in enumerate(tints):
        total += rescale(pixels[..., c], limits[c], np.uint8)[..., None] * tint
    return total.round().astype(np.uint8)


def restoration_png(image: NDArray[Any], std: NDArray[Any] | None) -> bytes:
    """The image and, if it is known, its standard deviation beside it."""
    has_channels = image.ndim == 4 or (image.ndim == 3 and image.shape[2] <= 4)
    panels = [for_screen(_middle_plane(image, has_channels))]
    if std is not None:
        spread = np.atleast_3d(_middle_plane(std, has_channels)).mean(axis=2)
        largest = float(spread.max(initial=0, where=np.isfinite(spread)))
        panels.append(rescale(spread, (0, largest or 1), np.uint8))
    return _side_by_side(panels)


def labels_png(labels: NDArray[Any], uncertainty: NDArray[Any], colours: Colouring) -> bytes:
    """The classes in colour, and their uncertainty beside them."""
    labels, uncertainty = (_middle_plane(each, False) for each in (labels, uncertainty))
    return _side_by_side([colours(labels), rescale(uncertainty, (0, 1), np.uint8)])


def _sample_of(pixels: NDArray[Any]) -> NDArray[Any]:
    return pixels[tuple(slice(None, None, n // _SAMPLE_SIDE + 1) for n in pixels.shape[:2])]


def _colour_channels(pixels: NDArray[Any]) -> NDArray[Any]:
    """Drop the last of four channels if it is an alpha: in 8 bits, or if it is mostly opaque."""
    if pixels.shape[2] != 4:
        return pixels
    is_opaque = np.ma.getdata(_sample_of(pixels)[..., 3]) == full_scale(pixels.dtype)
    return pixels[..., :3] if pixels.dtype == np.uint8 or is_opaque.mean() > 0.5 else pixels


def _stretched_limits(sample: NDArray[Any]) -> tuple[float, float] | None:
    """Percentiles without the saturated values, or else with them, or else the extremes."""
    values = np.ma.compressed(sample)
    values = values[np.isfinite(values)].astype(np.float64)
    unsaturated = values[values < values.max(initial=-np.inf)]
    for part, ends in (unsaturated, _PERCENTILES), (values, _PERCENTILES), (values, (0, 100)):
        low, high = np.percentile(part, ends).tolist() if part.size else (0, 0)
        if low < high:
            return low, high
    return None


def _middle_plane(array: NDArray[Any], has_channels: bool) -> NDArray[Any]:
    """A view of a picture, or of a volume's middle plane, thinned if it is large.

    The plane lies across the shortest axis. That is also right for a picture of many channels,
    which has the same shape as a volume.
    """
    if array.ndim - has_channels == 3:
        array = np.moveaxis(array, int(np.argmin(array.shape[:3])), 0)
        array = array[len(array) // 2]
    step = math.ceil(max(array.shape[:2]) / (2 * _LARGEST))
    return array[::step, ::step]


def _side_by_side(panels: list[NDArray[np.uint8]]) -> bytes:
    from PIL import Image

    longest = max(panels[0].shape[:2])
    zoom = math.ceil(_SMALLEST / longest) if longest <= _LARGEST else _LARGEST / longest
    height, width = (math.ceil(side * zoom) for side in panels[0].shape[:2])
    sheet = Image.new("RGB", (len(panels) * (width + _MARGIN) - _MARGIN, height), "white")
    for index, panel in enumerate(panels):
        resized = Image.fromarray(panel).resize((width, height), Image.Resampling.BOX)
        sheet.paste(resized, (index * (width + _MARGIN), 0))
    stream = io.BytesIO()
    sheet.save(stream, "PNG")
    return stream.getvalue()
