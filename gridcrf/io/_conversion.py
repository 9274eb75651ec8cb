"""Convert an image to what a format can hold, and log each change and each loss."""

import math
from dataclasses import replace

import numpy as np

from gridcrf._image.levels import full_scale, rescale, value_range
from gridcrf.io._axes import Array
from gridcrf.io._image import Image, calibrated_values
from gridcrf.io._messages import warn
from gridcrf.io._registry import FORMATS, TIFF, Format
from gridcrf.io._stored import Target

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def contents(image: Image) -> list[str]:
    """Name each kind of metadata that the image has, as `Format.keeps` does."""
    metadata, transform = image.metadata, image.transform
    has_code = image.nodata is not None and math.isfinite(image.nodata)
    has_mask = image.hidden is not None and image.alpha is None
    is_scan = transform is not None and transform.space == "patient"
    present = {
        "georeference": image.is_map,
        "patient coordinates": is_scan,
        "pixel size": image.unit and not image.is_map and not is_scan,
        "time step": metadata.time_step and "T" in image.axes,
        "mark for no data": (has_code or has_mask) and not image.storage.is_derived,
        "channel names": any(metadata.channel_names),
        "pyramid levels": metadata.levels,
        "colour profile": metadata.icc,
        "EXIF": metadata.exif,
        "XMP": metadata.xmp,
        "IPTC": metadata.iptc,
        "text": metadata.text,
    }
    return [name for name, value in present.items() if value]


def log_losses(target: Target, form: Format, image: Image) -> None:
    """Say what the image's source held, and the new file does not."""
    is_same_format = form.name == image.storage.format
    for name in [] if is_same_format else contents(image):
        if name not in form.keeps:
            keeper = next(each for each in (TIFF, *FORMATS) if name in each.keeps)
            target.warn(f"holds no {name}, so that was left out; a {keeper.suffixes[0]} keeps it")
    lost = list(image.metadata.unread)
    for name, native in image.metadata.native.items():
        lost += [] if name == form.name or image.storage.is_derived else native.contents()
    if lost:
        warn(target.path, f"the input's {' and '.join(lost)} were not copied")


def for_array_format(target: Target, form: Format, image: Image) -> Image:
    """Only its own format can say how an image's colours are coded and its values calibrated."""
    if form is not TIFF and image.storage.coding == "premultiplied":
        image = image.displayed()
    is_own_format = form.name == image.storage.format and not (target.is_ome and form is TIFF)
    if not image.metadata.calibration or is_own_format:
        return image
    target.warn("holds calibrated values here, since it cannot take the input's slope and offset")
    values, absent = calibrated_values(image), image.nodata_values()
    image = image.astype(values.dtype)
    return replace(
        image,
        array=values if absent is None else np.where(absent, np.nan, values),
        nodata=None if absent is None else math.nan,
        metadata=replace(image.metadata, calibration=()),
    )


def for_picture_format(target: Target, form: Format, image: Image) -> Image:
    """Fit one page's colours, transparency and depth to the format."""
    if image.storage.coding != "plain" and (image.storage.coding, form.name) != ("cmyk", "JPEG"):
        if image.storage.coding == "cmyk":
            target.warn("holds no CMYK, so the colours were converted to RGB")
        image = image.displayed()
    if image.metadata.calibration:
        target.warn("holds no calibration, so that was left out; a .tif keeps it")
    if image.array.shape[2:] == (1,):
        image = replace(image, array=image.array[..., 0])
    image = _with_channels(target, form, image)
    if image.alpha is not None and not form.has_alpha:
        image = _on_white(target, image, image.alpha)
    return with_depth(target, form.dtypes, image)


def _with_channels(target: Target, form: Format, image: Image) -> Image:
    if image.channels in form.channels or image.storage.coding == "cmyk":
        return image
    if image.channels == 1:
        return replace(image, array=np.dstack([image.array] * 3))
    target.warn("holds no colour, so the picture was converted to grey")
    return replace(image, array=_in_dtype_of(image.array, image.array @ _LUMA))


def _on_white(target: Target, image: Image, alpha: Array) -> Image:
    array = image.array
    clear = 1 - alpha / np.float32(full_scale(alpha.dtype))
    if clear.any():
        target.warn("holds no transparency, so the picture was laid on white")
        clear = clear if array.ndim == 2 else clear[..., None]
        white = 0 if image.storage.coding == "cmyk" else value_range(array, image.white)[1]
        array = _in_dtype_of(array, array * (1 - clear) + white * clear)
    return replace(image, array=array, alpha=None)


def _in_dtype_of(like: Array, values: Array) -> Array:
    return (values if like.dtype.kind == "f" else values.round()).astype(like.dtype)


def with_depth(target: Target, dtypes: tuple[str, ...], image: Image) -> Image:
    """Convert to one of `dtypes`. Integers that fit are kept, and other values are scaled."""
    array, alpha, white = image.array, image.alpha, image.white
    is_one_bit = array.dtype == np.bool_
    if array.dtype.name in dtypes and not (
        is_one_bit and (image.has_channels or alpha is not None)
    ):
        return image
    dtype = np.dtype("uint8" if is_one_bit and "uint8" in dtypes else dtypes[-1])
    absent = image.nodata_values()
    known = array if absent is None else array[~absent]
    low, high = value_range(known) if white is None else (image.storage.black, white)
    lacks = f"holds no {array.dtype} values, so"
    if dtype.kind == "b":
        target.warn(f"{lacks} those above {(low + high) / 2:g} became white and the rest black")
        array = array > (low + high) / 2
    elif dtype.kind == "f" or (array.dtype.kind in "iu" and 0 <= low < high <= full_scale(dtype)):
        target.warn(f"{lacks} they were stored as {dtype}")
        array = (array if dtype.kind == "f" else array.clip(0, high)).astype(dtype)
    else:
        target.warn(f"{lacks} {low:g} to {high:g} was scaled to {dtype}, 0 to {full_scale(dtype)}")
        array, white = rescale(array, (low, high), dtype), None
    if absent is not None:
        array = np.where(absent, dtype.type(0), array)
    if alpha is not None:
        alpha = rescale(alpha, (0, full_scale(alpha.dtype)), dtype)
    return replace(image, array=array, alpha=alpha, storage=replace(image.storage, white=white))
