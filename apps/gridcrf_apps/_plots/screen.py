"""Any image as a screen can show it."""

import colorsys

import numpy as np

from gridcrf.io._depth import Pixels, rescale, value_range
from gridcrf.io._picture import Picture

Limits = list[tuple[float, float]]  # Black and white, for each channel.

_SAMPLE_SIDE = 512
_SATURATED = 0.1  # Per cent of the pixels, at each end.
_TWO_TINTS = [(0, 1, 0), (1, 0, 1)]  # Green and magenta, which the colour-blind can tell apart.


def contrast_limits(image: Pixels, stretch: bool | None = None) -> Limits:
    """By default 8-bit data keeps its range. Deeper data seldom fills it, and is stretched."""
    pixels = np.atleast_3d(image)
    sample = pixels[tuple(slice(None, None, n // _SAMPLE_SIDE + 1) for n in pixels.shape[:2])]
    usual = value_range(np.ma.compressed(sample))
    if not (pixels.itemsize > 1 if stretch is None else stretch):
        return [usual] * pixels.shape[2]

    def limits(values: Pixels) -> tuple[float, float]:
        values = np.ma.compressed(values)
        values = values[np.isfinite(values)].astype(np.float64)
        low, high = np.percentile(values, [_SATURATED, 100 - _SATURATED]) if values.size else usual
        return (float(low), float(high)) if low < high else usual

    if pixels.shape[2] == 3:  # Colours keep their balance.
        return [limits(sample)] * 3
    return [limits(sample[..., c]) for c in range(pixels.shape[2])]


def for_screen(image: Pixels, limits: Limits | None = None) -> Pixels:
    """Return 8-bit RGB. Channels that are not grey or RGB get a tint each, and are added up."""
    pixels = np.atleast_3d(image)
    count, limits = pixels.shape[2], limits or contrast_limits(pixels)
    if np.ma.is_masked(pixels):
        shown = for_screen(np.ma.getdata(pixels), limits)
        return shown * ~np.ma.getmaskarray(pixels).all(axis=2, keepdims=True)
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


def telling_page(picture: Picture) -> tuple[int, ...]:
    """The index of the page that shows the most."""

    def contrast(index: tuple[int, ...]) -> float:
        page = picture.part(index)
        step = max(page.shape) // 128 + 1
        sample, absent = page.pixels[::step, ::step], page.absent()
        values = sample if absent is None else sample[~absent[::step, ::step]]
        values = values[np.isfinite(values)].astype(np.float64)
        return float(values.std()) if values.size else 0.0

    return max(np.ndindex(picture.grid[:-2]), key=contrast) if picture.leading else ()


def page_name(picture: Picture, index: tuple[int, ...]) -> str:
    """For a title: nothing, or a comma and which page this is."""
    nouns = ({"Z": "slice", "T": "time point"}.get(axis, "page") for axis in picture.leading)
    return "".join(f", {noun} {at + 1}" for noun, at in zip(nouns, index, strict=True))
